"""How an error becomes a message and an exit code."""

import logging
import signal
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Self

from checkmill.cli.console import ExitCode, complain
from checkmill.compute.tracebacks import log_failure, safe_message
from checkmill.errors import CheckmillError, ConfigError
from checkmill.frozen import frozen
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_WORST_FIRST = (ExitCode.COULD_NOT_RUN, ExitCode.BAD_CONFIGURATION, ExitCode.TOLERANCE_VIOLATED, ExitCode.NOT_DELIVERED)


@frozen
class Failure:
    """What ended a command, or one of its jobs."""

    messages: Sequence[str]
    code: ExitCode

    @classmethod
    def of(cls, error: Exception, subject: str) -> Self:
        log_failure(_log, subject, error)
        if isinstance(error, ConfigError):
            return cls(error.faults, ExitCode.BAD_CONFIGURATION)
        message = safe_message(error)
        message = message if isinstance(error, CheckmillError) else message[0].upper() + message[1:]
        return cls([message], ExitCode.COULD_NOT_RUN)

    def tell(self, name: str | None = None) -> None:
        """`name` is that of the job's file, where the command has others."""
        first = self.messages[0]
        if self.messages[1:]:
            complain(f"{name or 'The configuration'} has {counted(len(self.messages), 'fault')}:", *self.messages)
        else:
            complain(f"{name}: {first}" if name and not first.startswith(name) else first)


def worst(codes: Collection[ExitCode]) -> ExitCode:
    return next((code for code in _WORST_FIRST if code in codes), ExitCode.OK)


@contextmanager
def watching_signals() -> Iterator[Callable[[], None]]:
    """A library may turn Ctrl-C into an error of its own, which would end only one date or job."""
    raised: list[BaseException] = []
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    watched = {number: handler for number, handler in handlers.items() if callable(handler)}

    def watch(number: int, frame: FrameType | None) -> None:
        try:
            watched[signal.Signals(number)](number, frame)
        except BaseException as stop:
            raised.append(stop)
            raise

    def raise_if_stopped() -> None:
        if raised:
            raise raised[0]

    for number in watched:
        signal.signal(number, watch)
    try:
        yield raise_if_stopped
    finally:
        for number, handler in watched.items():
            signal.signal(number, handler)
