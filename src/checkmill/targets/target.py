"""A target is a selection times a channel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from checkmill.targets.channels import channel_named
from checkmill.targets.channels.base import Channel, Sender, Writer

if TYPE_CHECKING:
    from checkmill.targets.selections import Selection


@dataclass(frozen=True)
class Target:
    name: str
    """`section.channel`, and then an alert's id. The outbox and the alert state know a target by it."""
    selection: "Selection"
    channel: Channel

    @property
    def memory_key(self) -> str:
        """An alert keeps its state when it moves to another channel. No id has a space."""
        return self.selection.alert_id or f"the {self.name}"

    def __str__(self) -> str:
        if isinstance(self.channel, Writer):
            return f"{self.name} to {self.channel.destination()}"
        assert isinstance(self.channel, Sender)
        return f"{self.name} to {', '.join(self.channel.addressees())}"


def channel_of(target_name: str) -> type[Channel] | None:
    """None for a message that another release queued, on a channel that this one lacks."""
    return channel_named(target_name.split(".")[1])
