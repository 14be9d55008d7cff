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
from checkmill.targets.channels.base import (
    DeliveryError,
    PassingError,
    QueuedMessage,
    RefusedError,
    TargetContext,
    UnreachableError,
    lacking,
    url_name,
)
from checkmill.targets.channels.people import Letter, ToPeople

_URL_LOGGERS = ("apprise", "urllib3.connectionpool")
# Retry-After is not in Apprise's log, so a server that asks for a pause is left alone for this run.
_PAUSE_SECONDS = 3600

# The bot API gives its code in JSON, and an incoming webhook gives it bare.
_SLACK_CODE = re.compile(r"""Response Details:\s+b'(?:.*?"error": ?"(\w{1,60})"|([a-z_]{1,60})'\Z)""")
_SLACK_BUSY = ("ratelimited", "rate_limited")
_SLACK_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org")
_SLACK_FOR_GOOD = (
    *("channel_not_found", "is_archived", "user_not_found", "users_not_found"),
    *("msg_too_long", "msg_blocks_too_long", "no_text", "too_many_attachments"),
    *("invalid_arguments", "invalid_attachments", "invalid_blocks", "invalid_blocks_format"),
)
"""The recipient is gone, or the message is at fault. Any other, such as a bad token, is for the user to mend."""


class Apprise(ToPeople):
    most_attached_bytes = 7_000_000
    urls: tuple[Text, ...] = Field(min_length=1, repr=False)

    def faults(self, context: TargetContext) -> Iterator[tuple[str, str]]:
        yield from super().faults(context)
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

    def send(
        self, queued: QueuedMessage, recipients: Sequence[str], context: TargetContext
    ) -> Mapping[str, DeliveryError]:
        url = self.urls[self.addressees().index(recipients[0])]
        service, letter = _service(url), Letter.from_body(queued.body)
        # Only if asked: Apprise takes some services that do render Markdown for plain ones.
        if re.search(r"[?&]format=text\b", url):
            letter = replace(letter, text=_as_plain_text(letter.text))
        if not service.attachment_support:
            letter = letter.without_attachments("this service takes no attachments")
        queued.cuts[:] = letter.cuts
        log = _Log()
        if _notify(service, letter, log):
            return {}
        # Slack takes the text before the files. Each retry would post it again, and fail on them again.
        is_posted = log.find(re.compile("Sent Slack notification"), logging.INFO)
        failure = _failure(str(service.service_name), "the files" if is_posted else "the message", log)
        if is_posted and not isinstance(failure, PassingError):
            queued.cuts[:] = letter.without_attachments(str(failure)).cuts
            return {}
        raise failure


def _as_plain_text(markdown: str) -> str:
    markdown = re.sub(r"(?<!\\)\[([^][\n]+)\]\((https?://[^\s()]+)\)", r"\1: \2", markdown)
    return re.sub(r"\\([^\w\s]|_)|\*\*", r"\1", markdown)


class _Log(logging.Logger):
    """One service's own. Apprise tells why it failed only in its log, whose lines may hold parts of the URL."""

    def __init__(self) -> None:
        super().__init__("apprise")
        self._records: list[logging.LogRecord] = []

    def isEnabledFor(self, level: int) -> bool:
        return True

    def handle(self, record: logging.LogRecord) -> None:
        self._records.append(record)

    def find(self, start: re.Pattern[str], *levels: int) -> re.Match[str] | None:
        lines = (record.getMessage() for record in self._records if record.levelno in levels)
        return next(filter(None, map(start.match, lines)), None)


def _failure(service: str, what: str, log: _Log) -> DeliveryError:
    from checkmill.targets.clients.http import failure_for

    answered = log.find(re.compile(r"(?s).*error=([0-9]{3})"), logging.WARNING, logging.ERROR)
    if not answered:
        return UnreachableError(f"{service} cannot be reached, or did not take {what}")
    status, named = int(answered[1]), log.find(_SLACK_CODE, logging.DEBUG) if service == "Slack" else None
    code = named and (named[1] or named[2])
    if status != 200:
        reason = f"{service} answered {status}" + (f" ({code})" if code else "")
        return failure_for(status, reason, str(_PAUSE_SECONDS) if status == 429 else None)
    reason = f"{service} refused {what}" + (f" ({code})" if code else "")
    if code in _SLACK_BUSY or code in _SLACK_PASSING:
        return PassingError(reason, _PAUSE_SECONDS if code in _SLACK_BUSY else 0)
    return RefusedError(reason) if code in _SLACK_FOR_GOOD else DeliveryError(reason)


def _service(url: str) -> Any:
    import apprise

    from checkmill.targets.clients.http import unlogged

    with unlogged(*_URL_LOGGERS):
        # With these it sends, and logs, in this thread. Its sockets have timeouts of their own.
        asset = apprise.AppriseAsset(app_id="Checkmill", async_mode=False, service_timeout=0)
        return apprise.Apprise.instantiate(url, asset=asset)


def _notify(service: Any, letter: Letter, log: _Log) -> bool:
    import apprise

    from checkmill.targets.clients.http import unlogged

    service.logger = log
    service.socket_connect_timeout = service.socket_read_timeout = base.TIMEOUT_SECONDS
    title = letter.subject if service.title_maxlen else ""
    with closing(ScratchFolder()) as scratch, unlogged(*_URL_LOGGERS):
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
