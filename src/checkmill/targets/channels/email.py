"""Mail over SMTP."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from checkmill.targets.channels.base import DeliveryError, QueuedMessage, TargetContext
from checkmill.targets.channels.people import Template, ToRecipients
from checkmill.targets.templates import escape_html, render

_ADDRESS = re.compile(r"[^\s\x00-\x1f<>()\[\],;:\\\"@]+@[\w.-]+")


def _check_address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError(f"{'a URL' if '://' in text else repr(text)} is not a mail address such as name@example.com")
    return text


class Email(ToRecipients):
    default_name = "message.html"
    sends_to_all_at_once = True
    most_attached_bytes = 7_000_000  # once encoded, that is within the 10 MB that many servers take
    recipients: tuple[Annotated[str, AfterValidator(_check_address)], ...] = Field(min_length=1)
    subject_template: Template | None = None

    def faults(self, context: TargetContext) -> Iterator[tuple[str, str]]:
        yield from super().faults(context)
        if not context.settings.email:
            yield "", "it needs an email section in the settings, with host, port, address and name"
        elif not _ADDRESS.fullmatch(context.settings.email.address):
            yield "", "email.address of the settings is not a mail address such as name@example.com"

    def fill(self, template: str, parameters: Mapping[str, Any]) -> str:
        return render(template, parameters, escape_html)

    def subject_source(self) -> str | None:
        return self.subject_template

    def send(
        self, queued: QueuedMessage, recipients: Sequence[str], context: TargetContext
    ) -> Mapping[str, DeliveryError]:
        from checkmill.targets.clients.smtp import send_mail

        if not context.settings.email:
            raise DeliveryError("the settings have no email section")
        return send_mail(context.settings.email, queued, recipients)


CHANNEL = Email
