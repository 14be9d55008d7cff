"""The two output streams: results on standard output, logs and progress on standard error."""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TextIO

from checkmill.wording import printable

_log = logging.getLogger("checkmill")

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "cyan": "36"}
ERASE_LINE = "\r\x1b[2K"

bar_is_drawn = threading.Event()
_prefixes: list[str] = []


class ExitCode(IntEnum):
    OK = 0
    TOLERANCE_VIOLATED = 1
    BAD_CONFIGURATION = 2
    COULD_NOT_RUN = 3
    NOT_DELIVERED = 4


def use_safe_streams() -> None:
    """Text that the locale cannot encode is escaped, rather than ending the run."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_lively(stream: TextIO) -> bool:
    """Whether colour and animation are welcome."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str, stream: TextIO) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if is_lively(stream) else text


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    try:
        if bar_is_drawn.is_set():  # it is drawn again below the text
            sys.stderr.write(ERASE_LINE)
            sys.stderr.flush()
        stream.write(f"{text}\n")
        stream.flush()
    except OSError as error:
        # As with `| head`, or a full disk. The exit code must still tell of the checks.
        silence(stream)
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            _log.warning("Standard output cannot be written: %s", error.strerror)


def silence(stream: TextIO) -> None:
    """Keep a broken stream from failing again, as it would when Python flushes it on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(first: str, *details: str) -> None:
    lines = [
        f"{styled('error:', 'red', sys.stderr)} {printable(first)}",
        *(f"  - {printable(each)}" for each in details),
    ]
    say("\n".join(lines), sys.stderr)


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = styled(f"{record.levelname.lower()}:", "yellow" if record.levelno > logging.INFO else "dim", sys.stderr)
        say(f"{label} {printable(_message(record))}", sys.stderr)


def _message(record: logging.LogRecord) -> str:
    return "".join([*_prefixes, record.getMessage()])


@contextmanager
def logging_about(prefix: str) -> Iterator[None]:
    """Each line of the log starts with it, from whichever thread."""
    _prefixes.append(prefix)
    try:
        yield
    finally:
        _prefixes.pop()


def start_logging(level: int) -> None:
    _log.setLevel(level)
    _log.addHandler(_LogLines())


def warn_only_once() -> None:
    """For a command that runs a job many times, and would repeat each of its warnings."""
    seen: set[str] = set()

    def is_news(record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        known = _message(record) in seen
        seen.add(_message(record))
        return not known

    for handler in _log.handlers:
        handler.addFilter(is_news)
