"""Where a server is. What connects and what masks both read it here. No error quotes it: it may hold a password."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from checkmill.frozen import frozen

if TYPE_CHECKING:
    import sqlalchemy as sa

_FORM = "write it as host:port/database, perhaps followed by ?name=value&name=value"
_DESCRIPTOR_FORM = "write it as (DESCRIPTION=(ADDRESS=(HOST=host)(PORT=1521))(CONNECT_DATA=(SERVICE_NAME=service)))"
# Most runs connect to no server, so these are compiled where they are used.
_SERVER = r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+(?:\\[\w$]+)?))(?::(?P<port>[^:]*)(?::(?P<sid>[\w$#.]+))?)?"
_DESCRIPTOR_PART = r'\s*(?:\(\s*([A-Za-z][\w.]*)\s*=\s*("[^"]*"|[^()"]*)|\))'
_NAME = r"\s*([A-Za-z][\w.-]*)\s*="
_AFTER_QUESTION_MARK = rf"&+|{_NAME}([^&]*)"
_AFTER_SEMICOLON = rf"[;\s]+|{_NAME}(?:\{{((?:[^}}]|\}}\}})*)\}}(?=;|\Z)|([^;]*))"
_STRAY_PASSWORD = r"(?i)(password|pwd)\s*="

# A second @ after the password's; or a first one that stands in a parameter, after a host or after its port.
_AMBIGUOUS_AT = r"(?s)[\w+]+://[^:/]*(:[^@]*@.*|\?[^:/]*(:[^@]*)?|:[0-9]+(/[^?@]*)?\?[^@=]*=[^@]*)@"


class AddressError(ValueError):
    """The URL is wrong."""


class Server(NamedTuple):
    host: str
    port: int | None = None

    def __str__(self) -> str:
        return (f"[{self.host}]" if ":" in self.host else self.host) + (f":{self.port}" if self.port else "")


@frozen
class Address:
    host: str
    port: int | None = None
    database: str | None = None
    sid: str | None = None
    """Oracle's older form is `host:port:SID`."""
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)
    fallbacks: tuple[Server, ...] = ()
    """The servers after the first."""
    descriptor: str | None = field(default=None, repr=False)
    """Oracle's `(DESCRIPTION=...)`, if the rest was read from one."""

    @property
    def servers(self) -> tuple[Server, ...]:
        return (Server(self.host, self.port), *self.fallbacks)

    def __str__(self) -> str:
        parts = ((":", self.sid), ("/", self.database))
        return ",".join(map(str, self.servers)) + "".join(f"{mark}{part}" for mark, part in parts if part)


class Setting(NamedTuple):
    """One `(NAME=value)` of a descriptor."""

    name: str
    """In upper case, as is `parent`."""
    value: str
    """Empty if it holds other settings."""
    parent: str
    span: tuple[int, int]
    """Where the value is written."""


class Parameter(NamedTuple):
    name: str
    value: str
    written: str
    """Both, as they stand in the URL."""


def parse_address(url: str) -> Address:
    """`host:port/database` and its JDBC-style parameters."""
    address = parse_any_address(url)
    if address.descriptor:
        raise AddressError(f"only Oracle takes a descriptor; {_FORM}")
    if address.fallbacks:
        raise AddressError(f"it can name only one host; {_FORM}")
    return address


def parse_any_address(url: str) -> Address:
    """Also one with several hosts, or with a descriptor in place of the host and the database."""
    if re.match(r"\s*(jdbc:|[\w+]+://)", url, re.IGNORECASE):
        raise AddressError(f"leave the protocol out, since the type of database gives it; {_FORM}")
    place, parameters = split_parameters(url.strip())
    if is_descriptor(place):
        return _described(place, parameters)
    if "@" in place:
        raise AddressError(f"give the login in username and password, not before an @; {_FORM}")
    hosts, slash, database = place.removeprefix("//").partition("/")
    found = [each for host in hosts.split(",") if (each := re.fullmatch(_SERVER, host))]
    sid = found[-1]["sid"] if found and not slash else None
    if len(found) <= hosts.count(",") or any(each["sid"] for each in found[: -1 if sid else None]) or "\n" in database:
        raise AddressError(f"it does not start with a host; {_FORM}")
    first, *others = (Server(each["ipv6"] or each["host"], _port(each["port"], _FORM)) for each in found)
    return Address(*first, unquote(database) or None, sid, parameters, tuple(others))


def _port(text: str | None, form: str) -> int | None:
    if text is not None and not (re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 65536):
        raise AddressError(f"the port must be a number from 1 to 65535; {form}")
    return int(text) if text else None


def is_descriptor(url: str) -> bool:
    return bool(re.match(r"\(\s*\w+\s*=", url))


def _described(descriptor: str, parameters: Mapping[str, str]) -> Address:
    settings, _ = read_descriptor(descriptor)
    places = addresses_in(settings)
    if settings[0].name not in ("DESCRIPTION", "DESCRIPTION_LIST") or not places:
        raise AddressError(f"it is not a DESCRIPTION with an ADDRESS; {_DESCRIPTOR_FORM}")
    for place in places:
        # With other protocols, Oracle's client starts a program that the descriptor names.
        is_tcp = place.get("PROTOCOL", "tcp").lower() in ("tcp", "tcps")
        if not (is_tcp and re.fullmatch(r"[\w.:-]+", place.get("HOST", ""))):
            raise AddressError(f"each ADDRESS needs a HOST, and the PROTOCOL TCP or TCPS; {_DESCRIPTOR_FORM}")
    first, *others = (Server(place["HOST"], _port(place.get("PORT"), _DESCRIPTOR_FORM)) for place in places)
    data = {each.name: each.value for each in reversed(settings) if each.parent == "CONNECT_DATA"}
    return Address(*first, data.get("SERVICE_NAME"), data.get("SID"), parameters, tuple(others), descriptor)


def read_descriptor(text: str) -> tuple[list[Setting], int]:
    """The settings of the descriptor that the text starts with, in their order, and where it ends."""
    settings: list[Setting] = []
    opened: list[str] = []
    position = 0
    while opened or not settings:
        found = re.compile(_DESCRIPTOR_PART).match(text, position)
        if not found or not (found[1] or opened):
            raise AddressError(f"its brackets do not pair up around NAME=value; {_DESCRIPTOR_FORM}")
        if found[1]:
            parent = opened[-1] if opened else ""
            opened.append(found[1].upper())
            settings.append(Setting(opened[-1], found[2].strip().strip('"'), parent, found.span(2)))
        else:
            opened.pop()
        position = found.end()
    return settings, position


def addresses_in(settings: Sequence[Setting]) -> list[dict[str, str]]:
    """The settings of each `ADDRESS`."""
    places: list[dict[str, str]] = []
    for each in settings:
        if each.name == "ADDRESS":
            places.append({})
        elif each.parent == "ADDRESS":
            places[-1][each.name] = each.value
    return places


def split_parameters(url: str) -> tuple[str, dict[str, str]]:
    place = url[: read_descriptor(url)[1]] if is_descriptor(url) else re.split("[?;]", url, maxsplit=1)[0]
    rest = url[len(place) :]
    # A password would be shown as a part of the database's name.
    if re.search(_STRAY_PASSWORD, place) or rest[:1] not in "?;":
        form = "they go after the descriptor's last bracket" if is_descriptor(url) else _FORM
        raise AddressError(f"a ? or a ; must come before the parameters; {form}")
    return place, {each.name: each.value for each in parameters_in(rest)}


def parameters_in(text: str) -> Iterator[Parameter]:
    """After a first `?`, values are percent-encoded. After a `;` they are literal, or in braces if they hold a `;`."""
    is_query, position, count = text.startswith("?"), 1, 0
    while position < len(text):
        found = re.compile(_AFTER_QUESTION_MARK if is_query else _AFTER_SEMICOLON).match(text, position)
        if not found:
            raise AddressError(f"parameter {count + 1} is not of the form name=value")
        if found[1]:
            value = unquote(found[2]) if is_query else found[3] if found[2] is None else found[2].replace("}}", "}")
            yield Parameter(found[1], value, found[0])
            count += 1
        position = found.end()


def parse_sqlalchemy_url(text: str) -> "sa.URL":
    """It refuses one in which SQLAlchemy would take a part of a password for the host, which errors show."""
    import sqlalchemy as sa

    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise AddressError("write it as dialect+driver://host:port/database") from None
    if re.match(_AMBIGUOUS_AT, text):
        raise AddressError("write an @ in a password as %40 and a ? as %3F, or give the password in the key password")
    if "\n" in text or re.search(_STRAY_PASSWORD, url.host or ""):
        raise AddressError("write it on one line, as dialect+driver://host:port/database?name=value")
    return url


def parse_web_url(text: str) -> SplitResult:
    """It refuses one in which the start of a password that holds a `/`, `?` or `#` may be taken for the host."""
    with suppress(ValueError):  # its words may quote a password
        parts = urlsplit(text)
        if parts.hostname and parts.port != 0 and text.count("@") == parts.netloc.count("@") and "\\" not in text:
            return parts
    raise AddressError("expected a URL such as https://host:8081, with any login in it percent-encoded")
