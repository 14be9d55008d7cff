"""Tracebacks that are safe to log."""

import logging
import traceback

from checkmill.errors import DataError


def log_failure(log: logging.Logger, subject: str, error: DataError) -> None:
    """Where it and its causes arose. The causes' messages are left out, since a library may quote a cell."""
    log.debug("%s failed: %s", subject, error)
    cause: BaseException | None = error
    while cause and log.isEnabledFor(logging.DEBUG):
        for frame, line in traceback.walk_tb(cause.__traceback__):
            log.debug("  %s passed %s:%d", type(cause).__name__, frame.f_code.co_filename, line)
        cause = cause.__cause__
