"""A target is a selection times a channel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from checkmill.frozen import frozen
from checkmill.targets.channels import channel_named
from checkmill.targets.channels.base import Channel, Sender, Writer

if TYPE_CHECKING:
    from checkmill.targets.selections import Selection


@frozen
class Target:
    name: str
    """`section.channel`, and then an alert's id. The outbox and the alert state know a target by it."""
    selection: "Selection"
    channel: Channel
    is_allowed: bool = True
    """False for one that `allowNotifications` bars. It sends nothing, but its state follows the checks."""

    @property
    def memory_key(self) -> str:
        """An alert keeps its state when it moves to another channel. No id has a space."""
        return self.selection.alert_id or f"the {self.name}"

    def __str__(self) -> str:
        if isinstance(self.channel, Writer):
            return f"{self.name} to {self.channel.destination()}"
        assert isinstance(self.channel, Sender)
        return f"{self.name} to {', '.join(self.channel.addressees())}" + (
            "" if self.is_allowed else " (not sent without allowNotifications)"
        )


def folders_of(targets: Sequence[Target], job_id: str, dates: Sequence[str]) -> dict[str, str]:
    """The names of those that write files in this run, by the `place` of their folders."""
    return {
        folder.place: each.name
        for each in targets
        if isinstance(each.channel, Writer) and (folder := each.channel.folder(job_id, each.selection.kind, *dates))
    }


def channel_of(target_name: str) -> type[Channel] | None:
    """None for a message that another release queued, on a channel that this one lacks."""
    return channel_named(target_name.split(".")[1])
