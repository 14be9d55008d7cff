"""Read `host:port/database` and its JDBC-style parameters. No error quotes the URL, which may hold a password."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

_log = logging.getLogger(__name__)

_FORM = "write it as host:port/database, perhaps followed by ?name=value&name=value"
_PLACE = re.compile(
    r"(?://)?(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+(?:\\[\w$]+)?))"
    r"(?::(?P<port>[^:/]*)(?::(?P<sid>[\w$#.]+)\Z)?)?(?:/(?P<database>.*))?"
)
_NAME = r"\s*([A-Za-z][\w.-]*)\s*="
_AFTER_QUESTION_MARK = re.compile(rf"&+|{_NAME}([^&]*)")
_AFTER_SEMICOLON = re.compile(rf"[;\s]+|{_NAME}(?:\{{((?:[^}}]|\}}\}})*)\}}(?=;|\Z)|([^;]*))")

Translation = Callable[[str], Mapping[str, Any]]
"""From a parameter's value to arguments for the driver. Raises `ValueError`, saying what the value must be."""


class AddressError(ValueError):
    """The URL is wrong."""


@dataclass(frozen=True)
class Address:
    host: str
    port: int | None = None
    database: str | None = None
    sid: str | None = None
    """Oracle's older form is `host:port:SID`."""
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        parts = ((":", self.port), (":", self.sid), ("/", self.database))
        return host + "".join(f"{mark}{part}" for mark, part in parts if part)


def parse_address(url: str) -> Address:
    if re.match(r"\s*(jdbc:|[\w+]+://)", url, re.IGNORECASE):
        raise AddressError(f"leave the protocol out, since the type of database gives it; {_FORM}")
    place, parameters = split_parameters(url.strip())
    if "@" in place:
        raise AddressError(f"give the login in username and password, not before an @; {_FORM}")
    if "," in place.partition("/")[0]:
        raise AddressError(f"it can name only one host; {_FORM}")
    found = _PLACE.fullmatch(place)
    if not found:
        raise AddressError(f"it does not start with a host; {_FORM}")
    port = found["port"]
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise AddressError(f"the port must be a number from 1 to 65535; {_FORM}")
    database = unquote(found["database"] or "") or None
    return Address(found["ipv6"] or found["host"], int(port) if port else None, database, found["sid"], parameters)


def split_parameters(url: str) -> tuple[str, dict[str, str]]:
    """After `?`, values are percent-encoded. After `;` they are literal, or in braces if they hold a `;`."""
    place = re.split("[?;]", url, maxsplit=1)[0]
    is_query = url.startswith("?", len(place))
    parameters: dict[str, str] = {}
    position = len(place) + 1
    while position < len(url):
        found = (_AFTER_QUESTION_MARK if is_query else _AFTER_SEMICOLON).match(url, position)
        if not found:
            raise AddressError(f"parameter {len(parameters) + 1} is not of the form name=value")
        if found[1] and is_query:
            parameters[found[1]] = unquote(found[2])
        elif found[1]:
            parameters[found[1]] = found[3] if found[2] is None else found[2].replace("}}", "}")
        position = found.end()
    return place, parameters


def driver_arguments(parameters: Mapping[str, str], translations: Mapping[str, Translation]) -> dict[str, Any]:
    """Names match in any letter case."""
    by_name = {name.lower(): translation for name, translation in translations.items()}
    arguments: dict[str, Any] = {}
    for name, value in parameters.items():
        if name.lower() not in by_name:
            _log.warning("The URL parameter %s has no meaning for this database's Python driver, and is ignored", name)
            continue
        try:
            arguments |= by_name[name.lower()](value)
        except ValueError as error:
            raise AddressError(f"the parameter {name} must be {error}") from None
    return arguments


def text(argument: str) -> Translation:
    return lambda value: {argument: value}


def seconds(argument: str, per_second: int = 1) -> Translation:
    """Rounded up. Zero means no limit in JDBC, and leaves the default here."""

    def translate(value: str) -> Mapping[str, Any]:
        if not re.fullmatch("[0-9]{1,9}", value):
            raise ValueError("a whole number")
        return {argument: -(-int(value) // per_second)} if int(value) else {}

    return translate


def choice(argument: str, meanings: Mapping[str, Any]) -> Translation:
    def translate(value: str) -> Mapping[str, Any]:
        if value.lower() not in meanings:
            raise ValueError(f"one of {', '.join(meanings)}")
        return {argument: meanings[value.lower()]}

    return translate


def switch(argument: str, on: Any = True, off: Any = False) -> Translation:
    return choice(argument, {"true": on, "false": off})
