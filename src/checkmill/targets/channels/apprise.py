"""Slack, Teams, Telegram and the other services of the Apprise library."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from checkmill.model import Text
from checkmill.scratch import ScratchFolder
from checkmill.targets.channels import base
from checkmill.targets.channels.base import DeliveryError, Parcel, Surroundings, UnreachableError, lacking, url_name
from checkmill.targets.channels.people import Letter, ToPeople

_URL_LOGGERS = ("apprise", "urllib3.connectionpool")


class Apprise(ToPeople):
    most_attached_bytes = 7_000_000
    urls: tuple[Text, ...] = Field(min_length=1, repr=False)

    def faults(self, around: Surroundings) -> Iterator[tuple[str, str]]:
        yield from super().faults(around)
        if absent := list(lacking("apprise", "Apprise", "apprise")):
            yield from absent
            return
        for number, url in enumerate(self.urls, 1):
            service = _service(url)
            if service is None:
                yield "urls", f"Apprise does not understand URL number {number}"
            elif len(service) > 1:  # Apprise does not say which of them failed, so all would get every retry
                yield "urls", f"URL number {number} has several recipients; give each a URL of its own"

    def addressees(self) -> Sequence[str]:
        return [url_name(url) for url in self.urls]

    def send(self, parcel: Parcel, recipients: Sequence[str], around: Surroundings) -> Mapping[str, DeliveryError]:
        from checkmill.targets.clients.http import failure_for

        url = self.urls[self.addressees().index(recipients[0])]
        service, letter = _service(url), Letter.from_body(parcel.body)
        # Only if asked: Apprise takes some services that do render Markdown for plain ones.
        if re.search(r"[?&]format=text\b", url):
            letter = replace(letter, text=re.sub(r"\\([^\w\s]|_)|\*\*", r"\1", letter.text))
        if not service.attachment_support:
            letter = letter.without_attachments("this service takes no attachments")
        parcel.cuts[:] = letter.cuts
        log: list[str] = []
        if _notify(service, letter, log):
            return {}
        # Apprise tells why only in its log, whose lines may hold parts of the URL.
        status = re.search(r"error=([0-9]{3})", " ".join(log))
        if status:
            # Retry-After is not among them, so a server that asks for a pause is left alone for this run.
            pause = "3600" if status[1] == "429" else None
            raise failure_for(int(status[1]), f"{service.service_name} answered {status[1]}", pause)
        raise UnreachableError(f"{service.service_name} cannot be reached, or did not take the message")


def _service(url: str) -> Any:
    import apprise

    from checkmill.targets.clients.http import unlogged

    with unlogged(*_URL_LOGGERS):
        # With these it sends, and logs, in this thread. Its sockets have timeouts of their own.
        asset = apprise.AppriseAsset(app_id="Checkmill", async_mode=False, service_timeout=0)
        return apprise.Apprise.instantiate(url, asset=asset)


def _notify(service: Any, letter: Letter, log: list[str]) -> bool:
    import apprise

    from checkmill.targets.clients.http import unlogged

    def keep(record: logging.LogRecord) -> None:
        log.append(record.getMessage())

    service.socket_connect_timeout = service.socket_read_timeout = base.TIMEOUT_SECONDS
    title = letter.subject if service.title_maxlen else ""
    with closing(ScratchFolder()) as scratch, unlogged(*_URL_LOGGERS, instead=keep):
        for attachment in letter.attachments:
            Path(scratch.path, attachment.name).write_bytes(attachment.content)
        return bool(
            apprise.Apprise(service, asset=service.asset).notify(
                # Room for the service's own escaping, since Apprise cuts without saying so.
                letter.markdown(service.body_maxlen * 4 // 5),
                title,
                notify_type=apprise.NotifyType.FAILURE if letter.is_bad_news else apprise.NotifyType.SUCCESS,
                body_format=apprise.NotifyFormat.MARKDOWN,
                attach=[str(Path(scratch.path, each.name)) for each in letter.attachments] or None,
            )
        )


CHANNEL = Apprise
