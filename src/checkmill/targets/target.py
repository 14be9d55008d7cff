"""A target is a selection times a channel."""

from collections.abc import Mapping
from dataclasses import dataclass

from checkmill.targets.channels.apprise import Apprise
from checkmill.targets.channels.base import Channel, Sender, Writer
from checkmill.targets.channels.email import Email
from checkmill.targets.channels.file import File
from checkmill.targets.channels.hive import Hive
from checkmill.targets.channels.kafka import Kafka
from checkmill.targets.channels.mattermost import Mattermost
from checkmill.targets.channels.webhook import Webhook
from checkmill.targets.selections import Alert, Errors, Results, Selection, Summary, SummaryRecord

ALERTS = "checkAlerts"

_TO_PEOPLE = (Email, Mattermost, Apprise)

SECTIONS: Mapping[str, Mapping[type[Channel], type[Selection]]] = {
    "results": dict.fromkeys((File, Hive, Kafka, Webhook), Results),
    "errorCollection": dict.fromkeys((File, Hive, Kafka), Errors),
    "summary": {**dict.fromkeys(_TO_PEOPLE, Summary), Kafka: SummaryRecord, Webhook: SummaryRecord},
    ALERTS: dict.fromkeys((*_TO_PEOPLE, Webhook), Alert),
}
"""The channels that each section of `targets` takes, and what each then carries."""

CHANNELS = {channel.channel_name: channel for channels in SECTIONS.values() for channel in channels}


@dataclass(frozen=True)
class Target:
    name: str
    """`section.channel`, and then an alert's id. The outbox and the alert state know a target by it."""
    selection: Selection
    channel: Channel

    @property
    def memory_key(self) -> str:
        """An alert keeps its state when it moves to another channel. No id has a space."""
        return self.selection.id if isinstance(self.selection, Alert) else f"the {self.name}"

    def __str__(self) -> str:
        if isinstance(self.channel, Writer):
            return f"{self.name} to {self.channel.destination()}"
        assert isinstance(self.channel, Sender)
        return f"{self.name} to {', '.join(self.channel.addressees())}"


def channel_of(target_name: str) -> type[Channel]:
    return CHANNELS[target_name.split(".")[1]]
