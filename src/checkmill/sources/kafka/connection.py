"""Kafka connections, with the Java client's settings translated for librdkafka."""

import re
from collections.abc import Mapping

from pydantic import Field

from checkmill.model import Host, as_mapping
from checkmill.sources.entries import Connection

_RENAMED = {
    "max.request.size": "message.max.bytes",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
_JAAS_OPTION = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))""")


def client_settings(pairs: tuple[str, ...]) -> dict[str, str]:
    """Raises `ValueError` for a setting that has no equivalent, where going on without it would fail obscurely."""
    given = {name.removeprefix("kafka."): value.strip() for name, value in as_mapping(pairs).items()}
    settings = {_RENAMED.get(name, name): value for name, value in given.items()}
    if "sasl.jaas.config" in settings:
        settings |= _login(settings.pop("sasl.jaas.config"))
    if settings.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    if store := settings.pop("ssl.truststore.location", None):
        if settings.pop("ssl.truststore.type", "").upper() != "PEM" and not store.endswith((".pem", ".crt")):
            raise ValueError("a Java trust store cannot be read; export it as PEM and set ssl.ca.location")
        settings["ssl.ca.location"] = store
    return settings


def untranslatable(pairs: tuple[str, ...]) -> str | None:
    """Why only the Java client, and so only Spark, can use these settings."""
    try:
        client_settings(pairs)
    except ValueError as error:
        return str(error)
    return None


def login_secrets(pairs: tuple[str, ...]) -> dict[str, str]:
    """The options inside a JAAS login, which Java's errors may quote one by one."""
    logins = [value for name, value in as_mapping(pairs).items() if name.endswith("sasl.jaas.config")]
    return {name: value for each in logins for name, value in _jaas_options(each).items() if value.lower() != "true"}


def _jaas_options(jaas: str) -> dict[str, str]:
    return {name: re.sub(r"\\(.)", r"\1", "".join(values)) for name, *values in _JAAS_OPTION.findall(jaas)}


def _login(jaas: str) -> Mapping[str, str]:
    options = _jaas_options(jaas)
    if not re.search("(Plain|Scram)LoginModule", jaas) or not {"username", "password"} <= options.keys():
        raise ValueError("sasl.jaas.config must be a PLAIN or SCRAM login with a username and a password")
    return {"sasl.username": options["username"], "sasl.password": options["password"]}


class KafkaConnection(Connection):
    servers: tuple[Host, ...] = Field(min_length=1)
