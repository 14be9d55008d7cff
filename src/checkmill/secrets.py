"""Keep secrets out of whatever is stored or shown."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "***"

SECRET_NAME = re.compile(
    r"password|passwd|pwd|secret|token|credential|authorization|jaas|(?:api|access|private)[._-]?key", re.I
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)\S*(@)")
_URL_PARAMETER = re.compile(rf"([?&;][\w.-]{{0,80}}(?:{SECRET_NAME.pattern})[\w.-]{{0,80}}=)[^&;]*", re.I)


def masked(value: Any) -> Any:
    """A configuration tree without the values of secret keys, `key=value` entries and URLs included."""
    if isinstance(value, Mapping):
        return {key: MASK if SECRET_NAME.search(key) else masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_masked_entry(item) if isinstance(item, str) else masked(item) for item in value)
    return masked_url(value) if isinstance(value, str) else value


def masked_url(text: str) -> str:
    return _URL_PARAMETER.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}\2", text))


def _masked_entry(entry: str) -> str:
    key, separator, _ = entry.partition("=")
    is_secret = separator and re.fullmatch(r"\s*[\w.-]+\s*", key) and SECRET_NAME.search(key)
    return f"{key}={MASK}" if is_secret else masked_url(entry)
