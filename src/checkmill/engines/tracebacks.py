"""Messages and tracebacks that are safe to log."""

import logging
import traceback

from checkmill.errors import CheckmillError


def safe_message(error: Exception) -> str:
    """A library's own words may quote a cell or a secret, so of an unexpected error only the kind is told."""
    return str(error) if isinstance(error, CheckmillError) else f"unexpected {type(error).__name__}; see -v debug"


def log_failure(log: logging.Logger, subject: str, error: Exception) -> None:
    """Where it and its causes arose, without the causes' messages."""
    log.debug("%s failed: %s", subject, safe_message(error))
    cause: BaseException | None = error
    while cause and log.isEnabledFor(logging.DEBUG):
        for frame, line in traceback.walk_tb(cause.__traceback__):
            log.debug("  %s passed %s:%d", type(cause).__name__, frame.f_code.co_filename, line)
        cause = cause.__cause__
