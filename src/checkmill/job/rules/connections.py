"""Lower a URL to the connection of its database's own kind, which both engines can use."""

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from checkmill.job.rules.lowered import From, Lowered
from checkmill.job.rules.model import Connection
from checkmill.job.sections import section_at
from checkmill.model import choose
from checkmill.syntax.addresses import Server, parse_sqlalchemy_url

if TYPE_CHECKING:
    import sqlalchemy as sa

_WITH_WHOLE_URLS = ("sqlalchemy", "jdbc")
_SHARED_PARAMETERS = {
    "postgres": "sslmode sslcert sslkey sslrootcert sslpassword options connect_timeout application_name user password",
    "mysql": "user password",
    "mssql": "",
    "clickhouse": "",
}
"""By kind, those that mean in its own URL what they do in SQLAlchemy's. A URL with another stays SQLAlchemy's."""


def lower_connection(name: str, connection: Connection, job: Lowered) -> str | None:
    """The answer is its kind, unless it has a fault."""
    at = ("connections", name)
    url_at = (*at, "url") if job.written(at) is None else at
    entry: dict[str, Any] = {
        "id": From(name, at),
        "parameters": connection.parameters,
        **(connection.model_extra or {}),
    }
    try:
        kind = connection.kind and choose(connection.kind, tuple(section_at("connections")))
    except ValueError as error:
        job.faults.append(((*at, "kind"), str(error)))
        return None
    try:
        kind, found = _located(kind, job.url(url_at), job)
    except ValueError as error:
        job.faults.append((url_at, str(error)))
        return None
    own = {key: From(value, url_at) for key, value in found.items() if entry.get(key) is None}
    job.add("connection", f"connections.{kind}", entry | own, at)
    return kind


def _located(kind: str | None, text: str, job: Lowered) -> tuple[str, dict[str, str | None]]:
    """The kind, and the keys that the URL gives."""
    text = text.strip()
    if kind and (kind in _WITH_WHOLE_URLS or "://" not in text):
        return kind, {"url": (job.path(text) if kind == "sqlite" else text) or None}
    if text.startswith("jdbc:"):
        return "jdbc", {"url": text}
    if "://" not in text:
        raise ValueError("expected a URL, such as postgresql://user@host:5432/database or sqlite:///shop.db")
    from checkmill.databases.connections import for_sqlalchemy

    text = re.sub(r"\Apostgres(?=[:+])", "postgresql", text)
    url = parse_sqlalchemy_url(text)
    own = for_sqlalchemy(url.drivername).db_type
    if kind and kind != own and (kind, own) != ("greenplum", "postgres"):
        raise ValueError(f"this is no URL of {kind}; leave kind out, since the URL tells it")
    if own == "sqlite":
        if url.host or not url.database:
            raise ValueError(
                "write three slashes before a relative path and four before an absolute one: sqlite:///a.db"
            )
        return own, {"url": job.path(url.database.removeprefix("file:"))}
    if address := _address(own, url):
        return kind or own, {"url": address, "username": url.username, "password": url.password}
    return "sqlalchemy", {"url": text}


def _address(kind: str, url: "sa.URL") -> str | None:
    """None if the kind's own URL could not say the same."""
    query = {name: values[-1] for name, values in url.normalized_query.items()}
    database = url.database
    if kind == "mysql" and query.get("charset", "").startswith("utf8"):  # which it always uses
        del query["charset"]
    if kind == "oracle" and not database and list(query) == ["service_name"]:
        database = query.pop("service_name")
    elif kind not in _SHARED_PARAMETERS or not query.keys() <= set(_SHARED_PARAMETERS[kind].split()):
        return None
    if kind == "clickhouse" and url.port in (443, 8443):  # which in SQLAlchemy's URL mean TLS
        query["ssl"] = "true"
    if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f:.]+", url.host or ""):
        return None
    parameters = "&".join(f"{name}={quote(value)}" for name, value in query.items())
    return f"{Server(str(url.host), url.port)}/{quote(database or '', safe='')}{'?' * bool(query)}{parameters}"
