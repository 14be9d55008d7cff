"""The properties of Confluent's Java client, as what its Python client takes."""

from dataclasses import dataclass

from checkmill.model import as_mapping

_HEADERS = {
    "bearer.auth.logical.cluster": "target-sr-cluster",
    "bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}


@dataclass(frozen=True, repr=False)
class Access:
    login: str
    headers: dict[str, str]
    settings: dict[str, str | None]
    """Those of TLS."""
    ignored: tuple[str, ...]


def access_from(properties: tuple[str, ...]) -> Access:
    """Raises `ValueError` for a property that has no equivalent, where going on without it would fail obscurely."""
    given = {name.removeprefix("schema.registry."): value.strip() for name, value in as_mapping(properties).items()}
    headers = {header: given.pop(name) for name, header in _HEADERS.items() if name in given}
    for scheme, sources in (("basic", ("USER_INFO", "URL")), ("bearer", ("STATIC_TOKEN",))):
        if given.pop(f"{scheme}.auth.credentials.source", sources[0]).upper() not in sources:
            raise ValueError(f"{scheme}.auth.credentials.source must be {' or '.join(sources)}")
    if token := given.pop("bearer.auth.token", None):
        headers["Authorization"] = f"Bearer {token}"
    authority, certificate = _pem_store(given, "truststore"), _pem_store(given, "keystore")
    certificate, password = given.pop("ssl.certificate.location", certificate), given.pop("ssl.key.password", "")
    settings = {
        "ssl.ca.location": given.pop("ssl.ca.location", authority),
        "ssl.certificate.location": certificate,
        "ssl.key.location": given.pop("ssl.key.location", None),
        "ssl.key.password": password if certificate else None,  # with None, OpenSSL would ask on the terminal
    }
    return Access(given.pop("basic.auth.user.info", ""), headers, settings, ignored=tuple(given))


def _pem_store(given: dict[str, str], store: str) -> str | None:
    path, kind = given.pop(f"ssl.{store}.location", None), given.pop(f"ssl.{store}.type", "")
    if path and kind.upper() != "PEM" and not path.endswith((".pem", ".crt")):
        raise ValueError(f"a Java {store} cannot be read; export it as PEM and set ssl.{store}.type=PEM")
    return path
