"""Posts to Mattermost users and channels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from checkmill.targets.channels.base import DeliveryError, QueuedMessage, TargetContext
from checkmill.targets.channels.people import Letter, ToRecipients


def _check_recipient(text: str) -> str:
    if not re.fullmatch(r"@\w[\w.-]*|#(\w[\w-]*/)?\w[\w-]*", text):
        raise ValueError(f"{'a URL' if '://' in text else repr(text)} is not @user, #channel or #team/channel")
    return text


class Mattermost(ToRecipients):
    most_attached_bytes = 25_000_000
    recipients: tuple[Annotated[str, AfterValidator(_check_recipient)], ...] = Field(min_length=1)

    def faults(self, context: TargetContext) -> Iterator[tuple[str, str]]:
        yield from super().faults(context)
        if not context.settings.mattermost:
            yield "", "it needs a mattermost section in the settings, with host and token"

    def send(
        self, queued: QueuedMessage, recipients: Sequence[str], context: TargetContext
    ) -> Mapping[str, DeliveryError]:
        from checkmill.targets.clients.mattermost import post

        if not context.settings.mattermost:
            raise DeliveryError("the settings have no mattermost section")
        posted = post(context.settings.mattermost, queued.message.id, Letter.from_body(queued.body), recipients[0])
        queued.cuts[:] = posted.cuts
        return {}


CHANNEL = Mattermost
