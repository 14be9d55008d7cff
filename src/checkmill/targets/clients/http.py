"""HTTP for channels: timeouts, what each status means for a message, and no URL in any log."""

import logging
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpx

from checkmill.targets.channels import base
from checkmill.targets.channels.base import DeliveryError, PassingError, RefusedError, UnreachableError

_TRUST_SECONDS = 60


@contextmanager
def connected(server: str, headers: Mapping[str, str]) -> Iterator[httpx.Client]:
    """`server` names it in messages, none of which holds the URL."""
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    trust = _trust(ssl.get_default_verify_paths(), time.monotonic() // _TRUST_SECONDS)
    try:
        with unlogged("httpx"), httpx.Client(headers=encoded, timeout=base.TIMEOUT_SECONDS, verify=trust) as client:
            yield client
    except httpx.TimeoutException:
        raise UnreachableError(f"{server} did not answer within {base.TIMEOUT_SECONDS:g} seconds") from None
    except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
        raise DeliveryError(f"the URL or a header for {server} holds a character that HTTP does not allow") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "to trust a private authority, name its certificate in SSL_CERT_FILE"
            raise DeliveryError(f"{server} has a certificate that is not trusted; {remedy}") from None
        raise UnreachableError(f"{server} cannot be reached: {error}") from None


def failure_for(status: int, reason: str, retry_after: str | None = None) -> DeliveryError:
    if status in (408, 425, 429) or status >= 500:
        return PassingError(reason, _seconds(retry_after))
    # A failed login, or a redirect, is for the user to mend, and then the message can go.
    return DeliveryError(reason) if status in (401, 403, 407) or status < 400 else RefusedError(reason)


@lru_cache(maxsize=1)
def _trust(*valid_for: object) -> ssl.SSLContext:
    """Loading the certificates takes longer than sending a message, and a megabyte."""
    return ssl.create_default_context()


def _seconds(retry_after: str | None) -> float:
    if retry_after and retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after or "") - datetime.now(UTC)).total_seconds()
    return 0


@contextmanager
def unlogged(*loggers: str) -> Iterator[None]:
    """Drop what these libraries log from this thread, since they log whole URLs."""
    thread = threading.get_ident()

    def from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    for name in loggers:
        logging.getLogger(name).addFilter(from_another_thread)
    try:
        yield
    finally:
        for name in loggers:
            logging.getLogger(name).removeFilter(from_another_thread)
