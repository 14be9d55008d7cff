"""A library's message, without the secrets that the library was given or that it found."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus

from checkmill.secrets.keys import SECRET_NAME, is_harmless
from checkmill.secrets.urls import MASK, masked_text, secrets_in_url

_SHORTEST_UNKNOWN = 8
"""Under a key that is not known, a shorter value such as `1` or `true` would be found all over a message."""


def secrets_among(options: Mapping[str, str]) -> list[str]:
    """The values that are not known to be harmless, and the secrets in URLs."""
    in_urls = (each for value in options.values() for each in secrets_in_url(value.strip()))
    return [
        value
        for name, value in (*options.items(), *in_urls)
        if not is_harmless(name) and (SECRET_NAME.search(name) or len(value) >= _SHORTEST_UNKNOWN)
    ]


def without_secrets(message: str, secrets: Iterable[str]) -> str:
    spellings = {spelling for secret in secrets for spelling in _spellings(secret) if spelling.strip()}
    pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return "\n".join(map(masked_text, (re.sub(pattern, MASK, message) if pattern else message).split("\n")))


def without_partitions(message: str) -> str:
    """For a source with sensitive columns. A partition folder may have any name, whichever column it is made from."""
    return re.sub(r"(/[^/=]+=)[^/]*(?=/)", rf"\1{MASK}", message)


def _spellings(secret: str) -> tuple[str, ...]:
    """As libraries quote it, and as it is left when a message is cut to one line."""
    encoded = secret.encode(errors="replace")
    escaped = (quote(encoded, safe=""), quote_plus(encoded), repr(secret)[1:-1], repr(encoded)[2:-1])
    return (secret, secret.strip(), *secret.splitlines(), *escaped)
