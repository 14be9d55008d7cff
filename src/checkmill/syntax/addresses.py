"""Where a server is. What connects and what masks both read it here. No error quotes it: it may hold a password."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

if TYPE_CHECKING:
    import sqlalchemy as sa

_FORM = "write it as host:port/database, perhaps followed by ?name=value&name=value"
_PLACE = re.compile(
    r"(?://)?(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+(?:\\[\w$]+)?))"
    r"(?::(?P<port>[^:/]*)(?::(?P<sid>[\w$#.]+)\Z)?)?(?:/(?P<database>.*))?"
)
_NAME = r"\s*([A-Za-z][\w.-]*)\s*="
_AFTER_QUESTION_MARK = re.compile(rf"&+|{_NAME}([^&]*)")
_AFTER_SEMICOLON = re.compile(rf"[;\s]+|{_NAME}(?:\{{((?:[^}}]|\}}\}})*)\}}(?=;|\Z)|([^;]*))")
_STRAY_PASSWORD = re.compile(r"(password|pwd)\s*=", re.IGNORECASE)

# A second @ after the password's; or a first one that stands in a parameter, after a host or after its port.
_AMBIGUOUS_AT = re.compile(r"[\w+]+://[^:/]*(:[^@]*@.*|\?[^:/]*(:[^@]*)?|:[0-9]+(/[^?@]*)?\?[^@=]*=[^@]*)@", re.DOTALL)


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


class Parameter(NamedTuple):
    name: str
    value: str
    written: str
    """Both, as they stand in the URL."""


def parse_address(url: str) -> Address:
    """`host:port/database` and its JDBC-style parameters."""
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
    place = re.split("[?;]", url, maxsplit=1)[0]
    if _STRAY_PASSWORD.search(place):  # it would be shown as a part of the database's name
        raise AddressError(f"a ? or a ; must come before the parameters; {_FORM}")
    return place, {each.name: each.value for each in parameters_in(url[len(place) :])}


def parameters_in(text: str) -> Iterator[Parameter]:
    """After a first `?`, values are percent-encoded. After a `;` they are literal, or in braces if they hold a `;`."""
    is_query, position, count = text.startswith("?"), 1, 0
    while position < len(text):
        found = (_AFTER_QUESTION_MARK if is_query else _AFTER_SEMICOLON).match(text, position)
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
    if _AMBIGUOUS_AT.match(text):
        raise AddressError("write an @ in a password as %40 and a ? as %3F, or give the password in the key password")
    if "\n" in text or _STRAY_PASSWORD.search(url.host or ""):
        raise AddressError("write it on one line, as dialect+driver://host:port/database?name=value")
    return url


def parse_web_url(text: str) -> SplitResult:
    """It refuses one in which the start of a password that holds a `/`, `?` or `#` may be taken for the host."""
    with suppress(ValueError):  # its words may quote a password
        parts = urlsplit(text)
        if parts.hostname and parts.port != 0 and text.count("@") == parts.netloc.count("@") and "\\" not in text:
            return parts
    raise AddressError("expected a URL such as https://host:8081, with any login in it percent-encoded")
