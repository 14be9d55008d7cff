"""Fetch a schema from a Confluent Schema Registry, with Confluent's client."""

import json
import logging
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from checkmill.background import SilenceError, awaited
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.sources.avro.registry_access import access_from
from checkmill.sources.avro.types import NAMED, full_name
from checkmill.syntax.tls import about_tls, cannot_honour
from checkmill.wording import counted

if TYPE_CHECKING:
    from checkmill.sources.avro.entry import RegistrySchema

_log = logging.getLogger(__name__)

_NOT_FOUND = (40401, 40402, 40403)

_Question = Callable[[SchemaRegistryClient], Schema]
_INNER = ("type", "fields", "items", "values")


class _PassingError(Exception):
    """Another server, or another attempt, may do better."""


def fetch_schema(entry: "RegistrySchema") -> str:
    """Its JSON, with the types that it takes from other subjects written into it."""
    registry = _Registry(entry)
    if (schema_id := entry.schema_id) is not None:
        schema = registry.get(lambda client: client.get_schema(schema_id), f"the schema id {schema_id}")
    else:
        schema = registry.version(str(entry.schema_subject), entry.version)
    if not schema.references:
        return str(schema.schema_str)
    references = [json.loads(str(each.schema_str)) for each in registry.referred_to(schema, set())]
    return json.dumps(with_references(json.loads(str(schema.schema_str)), references))


class _Registry:
    """The client's own retries wait a random time, and try a dead server again before the next."""

    def __init__(self, entry: "RegistrySchema") -> None:
        self._entry, access = entry, access_from(entry.properties)
        given = {name: value.strip() for name, value in as_mapping(entry.headers).items()}
        self._headers = {name.lower(): value for name, value in (access.headers | given).items()}
        self._login = access.login
        self._settings = {**access.settings, "timeout": entry.connection_timeout_ms / 1000, "max.retries": 0}
        if names := about_tls(access.ignored):
            raise DataError(cannot_honour(names, "the registry's client has no such property; remove it"))
        certificate, authority = access.settings["ssl.certificate.location"], access.settings["ssl.ca.location"]
        if (authority or certificate) and not all(url.lower().startswith("https:") for url in entry.base_urls):
            raise DataError(cannot_honour(["its certificates"], "not all of its baseUrls start with https://"))
        if access.settings["ssl.key.location"] and not certificate:
            raise DataError(cannot_honour(["ssl.key.location"], "it needs ssl.certificate.location"))
        system = ssl.get_default_verify_paths()  # the client would trust certifi's authorities instead
        self._settings["ssl.ca.location"] = authority or system.cafile or system.capath
        for name in access.ignored:
            _log.warning("Schema '%s': the property %s has no effect", entry.id, name)

    def version(self, subject: str, version: int | None, *, even_if_deleted: bool = False) -> Schema:
        if version is None or version == -1:
            return self.get(lambda client: client.get_latest_version(subject).schema, f"the subject '{subject}'")
        what = f"the subject '{subject}' in version {version}"
        return self.get(lambda client: client.get_version(subject, version, deleted=even_if_deleted).schema, what)

    def referred_to(self, schema: Schema, seen: set[tuple[str, int | None]]) -> Iterator[Schema]:
        """At any depth, each after those that it needs. A reference's name is only a label, so it plays no part."""
        for reference in schema.references or ():
            if (place := (str(reference.subject), reference.version)) not in seen:
                seen.add(place)
                other = self.version(*place, even_if_deleted=True)
                yield from self.referred_to(other, seen)
                yield other

    def get(self, question: _Question, what: str) -> Schema:
        attempts, pause = max(self._entry.retry_attempts, 1), wait_fixed(self._entry.retry_interval_ms / 1000)
        passing = retry_if_exception_type(_PassingError)
        retrying = Retrying(stop=stop_after_attempt(attempts), wait=pause, retry=passing, reraise=True)
        try:
            return retrying(self._ask_each, question, what)
        except _PassingError as error:
            raise DataError(f"{error} ({counted(attempts, 'attempt')})") from None

    def _ask_each(self, question: _Question, what: str) -> Schema:
        failures = []
        for base_url in self._entry.base_urls:
            try:
                return self._ask(base_url, question, what)
            except _PassingError as error:
                failures.append(str(error))
        raise _PassingError("; ".join(failures))

    def _ask(self, base_url: str, question: _Question, what: str) -> Schema:
        """No message holds the URL, or what the server said, which may repeat a login."""
        server = f"the registry at {urlsplit(base_url).netloc.rpartition('@')[2]}"
        milliseconds, schema, status = self._entry.connection_timeout_ms, None, 200
        try:
            with self._client(base_url) as client:
                # The client limits only a silence, and not an answer that trickles.
                schema = awaited(lambda: question(client), milliseconds / 1000, client.close)
        except (SilenceError, httpx2.TimeoutException):
            raise _PassingError(f"{server} did not answer within {milliseconds} ms") from None
        except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeEncodeError):
            raise DataError(f"the URL or a header for {server} holds a character that HTTP does not allow") from None
        except httpx2.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = "name its authority's PEM file in the property ssl.ca.location"
                raise DataError(f"{server} has a certificate that is not trusted; {remedy}") from None
            raise _PassingError(f"{server} cannot be reached: {error}") from None
        except SchemaRegistryError as error:
            status = error.http_status_code
            if status in (408, 429) or status >= 500:
                raise _PassingError(f"{server} answered with HTTP {status}") from None
            if status in (401, 403):
                remedy = "check the login in its properties or headers"
                raise DataError(f"{server} refused access (HTTP {status}); {remedy}") from None
            if error.error_code in _NOT_FOUND:
                raise DataError(f"{server} does not have {what}") from None
        except (ValueError, TypeError, AttributeError):
            pass  # the client takes any answer for a schema's JSON
        if schema is None or not isinstance(schema.schema_str, str):
            raise DataError(f"{server} answered with HTTP {status} and no schema for {what}; check baseUrls")
        if schema.schema_type != "AVRO":
            raise DataError(f"{what} is a {schema.schema_type} schema, and only Avro is read")
        return schema

    def _client(self, base_url: str) -> SchemaRegistryClient:
        parts, settings = urlsplit(base_url), dict(self._settings)
        login, _, host = parts.netloc.rpartition("@")  # each URL is logged, so the login goes apart
        settings["url"] = f"{parts.scheme}://{host}{parts.path}".replace(",", "%2C")  # a comma would start another
        if (login := self._login or unquote(login)) and "authorization" not in self._headers:
            settings["basic.auth.user.info"] = login if ":" in login else f"{login}:"
        try:
            client = SchemaRegistryClient(settings)
        except OSError as error:
            raise DataError(
                f"a certificate or key that its properties name cannot be loaded: {error.strerror}"
            ) from None
        # It has no setting for headers, and takes a token only with the id of a cluster in Confluent Cloud.
        if self._headers:
            client._rest_client.session.headers.update(self._headers)
        return client


def with_references(schema: Any, references: Sequence[Any]) -> Any:
    """The schema, with each type defined where it is first used. A reference comes after those that it needs.

    Raises `ValueError` if a type that is used has two definitions, since data could be in either.
    """
    types: dict[str, list[dict[str, Any]]] = {}
    for each in references:
        _taken_apart(each, "", types)
    return _put_together(_taken_apart(schema, "", types), types)


def _taken_apart(schema: Any, namespace: str, types: dict[str, list[dict[str, Any]]]) -> Any:
    """Each definition, at any depth, moves to `types` and leaves its full name in its place."""
    if isinstance(schema, list):
        return [_taken_apart(each, namespace, types) for each in schema]
    if isinstance(schema, str):
        return full_name(schema, namespace) if full_name(schema, namespace) in types else schema
    if not isinstance(schema, dict):
        return schema
    name = ""
    if schema.get("type") in NAMED and isinstance(schema.get("name"), str):
        name = full_name(schema["name"], schema.get("namespace", namespace))
        namespace, _, own = name.rpartition(".")
        schema = schema | {"name": own, "namespace": namespace}
        types.setdefault(name, [])
    flat = {key: _taken_apart(part, namespace, types) if key in _INNER else part for key, part in schema.items()}
    if name:
        types[name].append(flat)
    return name or flat


def _put_together(schema: Any, types: dict[str, list[dict[str, Any]]]) -> Any:
    if isinstance(schema, list):
        return [_put_together(each, types) for each in schema]
    if isinstance(schema, dict):
        return {key: _put_together(part, types) if key in _INNER else part for key, part in schema.items()}
    if not isinstance(schema, str) or schema not in types:
        return schema
    *others, last = types.pop(schema)
    if any(_without_docs(each) != _without_docs(last) for each in others):
        raise ValueError(f"it and the schemas that it refers to define the type {schema} in different ways")
    return _put_together(last, types)


def _without_docs(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _without_docs(part) for key, part in schema.items() if key != "doc"}
    return [_without_docs(each) for each in schema] if isinstance(schema, list) else schema
