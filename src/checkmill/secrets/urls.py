"""URLs without their secrets. Each is read by the parser that connects, and masked whole if that cannot read it."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, unquote

from checkmill.secrets.keys import SECRET_NAME, is_harmless
from checkmill.syntax.addresses import (
    AddressError,
    is_descriptor,
    parameters_in,
    parse_any_address,
    parse_sqlalchemy_url,
    parse_web_url,
    read_descriptor,
    split_parameters,
)

MASK = "***"

_WEB = re.compile(r"\s*(https?|thrift|sc)://", re.IGNORECASE)
_ANY_URL = re.compile(r"[\w+]+://")
_JDBC_PLACE = re.compile(r"jdbc:[\w+-]+:(?:thin:@)?[\w.:/\\~,\[\]$-]*(?=[?;]|\Z)")
_JDBC_PARAMETER = re.compile(r"[?&;]([\w.-]+)=([^&;]*)")
# HDFS has no passwords, and Kerberos puts an @ in the names of users' folders.
_LOGIN = re.compile(r"://(?:(?<!hdfs://)(?<!viewfs://)[^/\s:]*:|[^/\s:]*:(?![0-9]+/))|jdbc:oracle:\w+:[\w$#]+/")
_SECRET_KEY = re.compile(
    rf"(?<![\w./-])[\w.-]{{0,80}}(?:{SECRET_NAME.pattern})[\w.-]{{0,80}}="
    r"""|(?:password|pwd)(?:\s*=|["']\s*:)|[?&](?:sig|[\w-]*signature)=""",
    re.IGNORECASE,
)
_PORT = re.compile(r"[0-9]{1,5}[.,;)]?[/\s]")
_MAIL_ADDRESS = re.compile(r"\s[(<]?[\w.+-]+@[\w-]+(?:\.[\w-]+)+(?=[.,;)>]*(?:\s|\Z))")
_SQL_QUOTED = re.compile(r"""(?:'[^']*'?)+|(?:"[^"]*"?)+|`[^`]*`?""")
_SQL_OTHER_QUOTING = re.compile(r"[$\\#\[]|--|/\*|\b[qQ]'")
_SQL_UP_TO_OPERAND = re.compile(r"[\s=]*[\w(]*")


def masked_text(text: str) -> str:
    """A path, a note or a library's message. No parser says where a secret in it ends, so all that follows goes."""
    key, login, last_at = _SECRET_KEY.search(text), _first_login(text), text.rfind("@")
    end, mask = (key.end(), MASK) if key else (len(text), "")
    if login and login.end() <= min(last_at, end):
        return text[: login.end()] + MASK + (text[last_at:end] + mask if last_at < end else "")
    return text[:end] + mask


def masked_sql(text: str) -> str:
    """A secret in SQL stands in quotes. Outside them, `token_count=0` only compares a column."""
    if _SQL_OTHER_QUOTING.search(text):  # dialects differ on where such quotes and comments end
        return masked_text(text)
    shown, end = "", 0
    for quoted in _SQL_QUOTED.finditer(text):
        before, literal = text[end : quoted.start()], quoted[0]
        if masked_text(literal) != literal:
            return shown + before + masked_text(text[quoted.start() :])
        if len(literal) > 2 and any(
            _SQL_UP_TO_OPERAND.fullmatch(before, k.end()) for k in _SECRET_KEY.finditer(before)
        ):
            literal = literal[0] + MASK + literal[0]
        shown, end = shown + before + literal, quoted.end()
    return shown + text[end:]


def masked_url(url: str) -> str:
    """A whole URL: of the web, of JDBC or of SQLAlchemy."""
    try:
        if url.startswith("jdbc:"):
            return _masked_jdbc(url)
        if _WEB.match(url):
            return _masked_web(url)
        return _masked_sqlalchemy(url) if _ANY_URL.match(url) else masked_text(url)
    except AddressError:
        return MASK


def masked_address(url: str, *, may_be_file: bool = False) -> str:
    """The `url` of a database that has a type of its own."""
    url = url.strip()
    try:
        place, _ = split_parameters(url)
        if not may_be_file or "@" in place or is_descriptor(place):
            parse_any_address(url)
    except AddressError:
        return MASK
    rest = url[len(place) :]
    shown = _shown((each.name, each.written) for each in parameters_in(rest))
    place = _masked_descriptor(place) if is_descriptor(place) else place
    return place + rest[:1] + ("&" if rest.startswith("?") else ";").join(shown)


def secrets_in_url(url: str) -> Iterator[tuple[str, str]]:
    """What a library that fails may quote apart from the rest of the URL, each with its key."""
    try:
        if url.startswith("jdbc:"):
            pieces = set(re.findall(r"[^?&;=,@:/(){}]{4,}", url))
            hidden = (each for each in pieces if each not in _masked_jdbc(url) and not SECRET_NAME.fullmatch(each))
            yield from (("password", each) for each in hidden if not is_harmless(each))
        elif is_descriptor(url):
            yield from ((each.name, each.value) for each in read_descriptor(url)[0])
        elif _WEB.match(url):
            parts = parse_web_url(url)
            yield from [("password", unquote(parts.password or parts.username or "")), *parse_qsl(parts.query)]
        elif _ANY_URL.match(url):
            parsed = parse_sqlalchemy_url(url)
            yield "password", parsed.password or ""
            yield from ((name, value) for name, values in parsed.normalized_query.items() for value in values)
    except AddressError:
        yield "password", url


def _first_login(text: str) -> re.Match[str] | None:
    """In `see http://wiki:8080/a or ask ann@example.com` there is none."""
    only_mail = "@" not in _MAIL_ADDRESS.sub("", text)
    return next((each for each in _LOGIN.finditer(text) if not (only_mail and _PORT.match(text, each.end()))), None)


def _shown(parameters: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each comes as its name and its `name=value`."""
    follows_secret = False
    for name, written in parameters:
        if is_harmless(name) and masked_text(written) == written:
            follows_secret = False
            yield written
        elif not follows_secret:  # or else it may be the rest of a password that holds a separator
            follows_secret = True
            yield f"{name}={MASK}"


def _with_query(place: str, parameters: Iterable[tuple[str, str]]) -> str:
    query = "&".join(_shown((name, f"{name}={value}") for name, value in parameters))
    return masked_text(place) + (f"?{query}" if query else "")


def _masked_descriptor(descriptor: str) -> str:
    for name, value, _, (start, end) in reversed(read_descriptor(descriptor)[0]):
        if value and not (is_harmless(name) and masked_text(value) == value):
            descriptor = descriptor[:start] + MASK + descriptor[end:]
    return descriptor


def _masked_web(url: str) -> str:
    parts = parse_web_url(url)
    login = f"{parts.username}:{MASK}@" if parts.password else f"{MASK}@" if parts.username else ""  # a bare token
    return _with_query(f"{parts.scheme}://{login}{parts.netloc.rpartition('@')[2]}{parts.path}", parse_qsl(parts.query))


def _masked_sqlalchemy(url: str) -> str:
    parsed = parse_sqlalchemy_url(url)
    query = ((name, value) for name, values in parsed.normalized_query.items() for value in values)
    login = f"{parsed.username}{'' if parsed.password is None else f':{MASK}'}@" if parsed.username is not None else ""
    server = parsed.create(parsed.drivername, host=parsed.host, port=parsed.port).render_as_string()
    place = server.replace("://", f"://{login}", 1) + ("" if parsed.database is None else f"/{parsed.database}")
    return _with_query(place, query)


def _masked_jdbc(url: str) -> str:
    """Each driver has a grammar of its own, and its parser is in Java. So only a start that is plain is shown."""
    protocol = re.match(r"jdbc:[\w+-]+:|", url)
    assert protocol
    if not (place := _JDBC_PLACE.match(url)):
        return protocol[0] + MASK
    end = place.end()
    while (found := _JDBC_PARAMETER.match(url, end)) and is_harmless(found[1]) and masked_text(found[0]) == found[0]:
        end = found.end()
    if end == len(url):
        return url
    if found and SECRET_NAME.search(found[1]):
        return url[: found.start(2)] + MASK
    return protocol[0] + MASK if "@" in url[end:] else url[: end + 1] + MASK  # the place may be the start of a login
