"""Keep secrets out of whatever is stored or shown."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

MASK = "***"

SECRET_NAME = re.compile(
    r"password|passwd|passphrase|pwd|secret|token|credential|authorization|jaas|keystore.key|ssl.key.pem|user\.info"
    r"|odbc_connect|webhook.?url|^webhook$|(?:api|access|private)[._-]?key|account[.-]?key",
    re.IGNORECASE,
)
SECRET_PARENTS = frozenset({"webhook", "apprise"})
"""Under these keys, a URL is itself a secret, and so may any header be."""
_URL_PASSWORD = re.compile(r"(://[^/\s:]*:(?![0-9]+[/\s])|jdbc:oracle:\w+:\w+/).*(@)")
_LOGIN = re.compile(r"(://[^/:]*:).*(@)", re.DOTALL)
"""For a text that is one URL, where what looks like a port may be the start of a password."""
_URL_PARAMETER = re.compile(
    rf"((?:^|[?&;=\s])[\w.-]{{0,80}}(?:{SECRET_NAME.pattern})[\w.-]{{0,80}}=)(?:\{{(?:[^}}]|}}}})*)?[^&;]*",
    re.IGNORECASE,
)
_URL_KEY = re.compile(r"ur[il]s?$", re.IGNORECASE)
_ENTRY = re.compile(r"([\w .-]+)=(.*)", re.DOTALL)


def masked(tree: Any, key_fields: Sequence[str] = (), conceal: Callable[[str], str] = lambda _: MASK) -> Any:
    """A configuration tree without its secrets, those in `key=value` entries and URLs included.

    The values of keys whose names contain one of `key_fields` go through `conceal`. Other secrets are masked.
    """

    def concealer(key: str, parent: str = "") -> Callable[[str], str] | None:
        if any(field.lower() in key.lower() for field in key_fields):
            return conceal
        is_secret = SECRET_NAME.search(key) or (parent in SECRET_PARENTS and key in ("url", "urls", "headers"))
        return (lambda _: MASK) if is_secret or (parent, key) == ("schemas", "headers") else None

    def walk(value: Any, name: str, hide: Callable[[str], str] | None, in_list: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {
                key: walk(item, key, hide if key in SECRET_PARENTS else concealer(key, name) or hide)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [walk(item, name, hide, in_list=True) for item in value]
        if hide:
            return hide(str(value).lower() if isinstance(value, bool) else str(value))
        if not isinstance(value, str):
            return value
        if in_list and (entry := _ENTRY.fullmatch(value)) and (hide := concealer(entry[1])):
            return f"{entry[1]}={hide(entry[2])}"
        return masked_url(_LOGIN.sub(rf"\1{MASK}\2", value) if _URL_KEY.search(name) else value)

    return walk(tree, "", None)


def masked_url(text: str) -> str:
    return _URL_PARAMETER.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}\2", text))
