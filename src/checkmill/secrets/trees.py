"""A job's configuration without its secrets."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from checkmill.secrets.keys import SECRET_NAME, is_harmless
from checkmill.secrets.urls import MASK, masked_address, masked_sql, masked_text, masked_url

_SECRET_PARENTS = frozenset({"webhook", "apprise"})
"""Under these keys, a URL is itself a secret, and so may any header be."""
_OPTION_LISTS = frozenset({"parameters", "options", "properties", "headers", "defaultSparkOptions"})
"""They go to libraries, which give their secrets any name."""
_SQL_KEYS = frozenset({"filter", "expr", "groupBy", "windowBy", "where", "query", "formula"})
_PROTOCOL = re.compile(r"jdbc:|[\w+]+://")
_URL_KEY = re.compile(r"(ur[il]s?|endpoint)$", re.IGNORECASE)
_ENTRY = re.compile(r"([\w .-]+)=(.*)", re.DOTALL)
_OPTION = re.compile(r"(\s*[\w.-]+\s*)=(.*)", re.DOTALL)


def masked(tree: Any, key_fields: Sequence[str] = (), conceal: Callable[[str], str] = lambda _: MASK) -> Any:
    """A configuration tree without its secrets, those in `key=value` entries and URLs included.

    The values of keys whose names contain one of `key_fields` go through `conceal`. Other secrets are masked.
    """

    def concealer(key: str, parent: str = "") -> Callable[[str], str] | None:
        if any(field.lower() in key.lower() for field in key_fields):
            return conceal
        if parent in _OPTION_LISTS:
            return None if is_harmless(key) else _mask
        is_secret = SECRET_NAME.search(key) or (parent in _SECRET_PARENTS and key in ("url", "urls", "headers"))
        return _mask if is_secret else None

    def walk(value: Any, name: str, parent: str, hide: Callable[[str], str] | None, in_list: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {
                key: walk(item, key, name, hide if key in _SECRET_PARENTS else concealer(key, name) or hide)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [walk(item, name, parent, hide, in_list=True) for item in value]
        if hide:
            return hide(str(value).lower() if isinstance(value, bool) else str(value))
        if not isinstance(value, str) or parent == "params":  # which describe cells, and are stored with each result
            return value
        if name in _SQL_KEYS or (name == "table" and value.lstrip().startswith("(")):
            return masked_sql(value)
        if name in _OPTION_LISTS:
            option = _OPTION.fullmatch(value)
            # A bare token that ends in = is no name.
            if not option or not (option[2].strip("=") or is_harmless(option[1])):
                return MASK
            return f"{option[1]}={walk(option[2], option[1].strip(), name, concealer(option[1], name))}"
        if in_list and (entry := _ENTRY.fullmatch(value)) and (hide := concealer(entry[1])):
            return f"{entry[1]}={hide(entry[2])}"
        if name == "url" and parent != "sqlite" and not _PROTOCOL.match(value):
            return masked_address(value, may_be_file=parent == "h2")
        return masked_url(value) if _URL_KEY.search(name) else masked_text(value)

    return walk(tree, "", "", None)


def may_be_secret(path: Sequence[object], text: str) -> bool:
    """For text that stands where something else belongs, so that its key does not tell what it is."""
    near_secrets = _SECRET_PARENTS | _OPTION_LISTS | {"connections", "storage", "baseUrls"}
    return not near_secrets.isdisjoint(path) or bool(SECRET_NAME.search(f"{path} {text}"))


def _mask(_: str) -> str:
    return MASK
