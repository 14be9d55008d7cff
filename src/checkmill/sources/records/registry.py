"""Fetch a schema from a Confluent Schema Registry."""

import json
import logging
import ssl
import time
from base64 import b64encode
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

import httpx

from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.sources.http import explained
from checkmill.sources.records.avro_types import NAMED, full_name
from checkmill.sources.records.registry_access import Access, access_from
from checkmill.syntax.tls import about_tls, cannot_honour
from checkmill.wording import counted

if TYPE_CHECKING:
    from checkmill.sources.records.entries import RegistrySchema

_log = logging.getLogger(__name__)

_ACCEPTED = "application/vnd.schemaregistry.v1+json, application/vnd.schemaregistry+json, application/json"
_MOST_BYTES = 32_000_000


class _PassingError(Exception):
    """Another server, or another attempt, may do better."""


def fetch_schema(entry: "RegistrySchema") -> str:
    """Its JSON, with the types that it takes from other subjects written into it."""
    access = access_from(entry.properties)
    is_encrypted = all(url.lower().startswith("https:") for url in entry.base_urls)
    if names := about_tls(access.ignored):
        raise DataError(cannot_honour(names, "the registry's client has no such property; remove it"))
    if (access.authority or access.certificate) and not is_encrypted:
        raise DataError(cannot_honour(["its certificates"], "not all of its baseUrls start with https://"))
    if access.key and not access.certificate:
        raise DataError(cannot_honour(["ssl.key.location"], "it needs ssl.certificate.location"))
    for name in access.ignored:
        _log.warning("Schema '%s': the property %s has no effect", entry.id, name)
    with httpx.Client(timeout=entry.connection_timeout_ms / 1000, verify=_trust(access)) as client:
        registry = _Registry(client, entry, access)
        if entry.schema_subject is None:
            answer = registry.get(f"/schemas/ids/{entry.schema_id}", f"the schema id {entry.schema_id}")
        else:
            answer = registry.version(entry.schema_subject, entry.version)
        if not answer.get("references"):
            return str(answer["schema"])
        return json.dumps(_inlined(json.loads(answer["schema"]), "", registry.referred_to(answer)))


class _Registry:
    def __init__(self, client: httpx.Client, entry: "RegistrySchema", access: Access) -> None:
        self._client, self._entry = client, entry
        given = {name: value.strip() for name, value in as_mapping(entry.headers).items()}
        self._headers = {
            name.lower(): value for name, value in {"Accept": _ACCEPTED, **access.headers, **given}.items()
        }

    def version(self, subject: str, version: int | None) -> dict[str, Any]:
        which = "latest" if version in (None, -1) else version
        what = f"the subject '{subject}'" + ("" if which == "latest" else f" in version {version}")
        return self.get(f"/subjects/{quote(subject, safe='')}/versions/{which}", what)

    def referred_to(self, answer: dict[str, Any]) -> dict[str, Any]:
        """The schemas that this one needs at any depth, by the name of their type."""
        found, references = {}, list(answer["references"])
        for reference in references:
            if reference["name"] not in found:
                other = self.version(reference["subject"], reference["version"])
                found[reference["name"]] = json.loads(other["schema"])
                references += other.get("references") or ()
        return found

    def get(self, path: str, what: str) -> dict[str, Any]:
        attempts, failures = max(self._entry.retry_attempts, 1), {}
        for attempt in range(attempts):
            time.sleep(self._entry.retry_interval_ms / 1000 if attempt else 0)
            for base_url in self._entry.base_urls:
                try:
                    return self._ask(base_url, path, what)
                except _PassingError as error:
                    failures[base_url] = str(error)
        raise DataError(f"{'; '.join(failures.values())} ({counted(attempts, 'attempt')})")

    def _ask(self, base_url: str, path: str, what: str) -> dict[str, Any]:
        parts, headers = urlsplit(base_url), self._headers
        login, _, host = parts.netloc.rpartition("@")
        if login:  # httpx logs each URL, so the login goes in a header
            headers = {"authorization": f"Basic {b64encode(unquote(login).encode()).decode()}", **headers}
        server = f"the registry at {host}"
        status, content = self._request(f"{parts.scheme}://{host}{parts.path.rstrip('/')}{path}", headers, server)
        if status in (408, 429) or status >= 500:
            raise _PassingError(f"{server} answered with HTTP {status}")
        if status in (401, 403):
            raise DataError(f"{server} refused access (HTTP {status}); check the login in its properties or headers")
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        if status == 404 and isinstance(answer, dict) and answer.get("error_code") in (40401, 40402, 40403):
            raise DataError(f"{server} does not have {what}")
        if status != 200 or not isinstance(answer, dict) or not isinstance(answer.get("schema"), str):
            raise DataError(f"{server} answered with HTTP {status} and no schema for {what}; check baseUrls")
        if answer.get("schemaType", "AVRO") != "AVRO":
            raise DataError(f"{what} is a {answer['schemaType']} schema, and only Avro is read")
        return answer

    def _request(self, url: str, headers: dict[str, str], server: str) -> tuple[int, bytes]:
        milliseconds, content = self._entry.connection_timeout_ms, bytearray()
        deadline, late = time.monotonic() + milliseconds / 1000, f"{server} did not answer within {milliseconds} ms"
        to_trust = "name its authority's PEM file in the property ssl.ca.location"
        with (
            explained(server, late=late, to_trust=to_trust, passing=_PassingError, lasting=DataError),
            self._client.stream("GET", url, headers=headers) as response,
        ):
            for piece in response.iter_bytes():
                content += piece
                if time.monotonic() > deadline or len(content) > _MOST_BYTES:
                    raise _PassingError(late)
            return response.status_code, bytes(content)


def _trust(access: Access) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=access.authority)
        if access.certificate:
            context.load_cert_chain(access.certificate, access.key, lambda: access.key_password)
    except OSError as error:
        raise DataError(f"a certificate or key that its properties name cannot be loaded: {error.strerror}") from None
    return context


def _inlined(schema: Any, namespace: str, others: dict[str, Any]) -> Any:
    """Avro has a type defined where it is first used. Each of `others` is taken out when that is done."""
    if isinstance(schema, list):
        return [_inlined(each, namespace, others) for each in schema]
    if isinstance(schema, str):
        name = next((each for each in (full_name(schema, namespace), schema) if each in others), None)
        return _inlined({"namespace": "", **others.pop(name)}, "", others) if name else schema
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") in NAMED:
        namespace = full_name(schema.get("name", ""), schema.get("namespace", namespace)).rpartition(".")[0]
    inner = ("type", "fields", "items", "values")
    return {key: _inlined(value, namespace, others) if key in inner else value for key, value in schema.items()}
