"""What httpx's errors mean, for the Schema Registry and for the targets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx

Failure = Callable[[str], Exception]


@contextmanager
def explained(server: str, *, late: str, to_trust: str, passing: Failure, lasting: Failure) -> Iterator[None]:
    """`passing` is raised where another attempt may do better. No message holds the URL."""
    try:
        yield
    except httpx.TimeoutException:
        raise passing(late) from None
    except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
        raise lasting(f"the URL or a header for {server} holds a character that HTTP does not allow") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise lasting(f"{server} has a certificate that is not trusted; {to_trust}") from None
        raise passing(f"{server} cannot be reached: {error}") from None
