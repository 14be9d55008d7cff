"""Create a Kafka client from settings that may have been written for the Java one."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import KafkaException, Producer

from checkmill.sources.kafka.connection import JAVA_KEY_STORE, STORE_TYPES
from checkmill.syntax.tls import about_tls, cannot_honour

_client_log = logging.getLogger(f"{__name__}.librdkafka")
_client_log.propagate = False  # it repeats each failed attempt to connect
_client_log.addHandler(logging.NullHandler())

_UNKNOWN = "No such configuration property|Java"
_USE_ITS_NAME = "the Kafka client has no such setting; use librdkafka's name for it, or remove it"
_NO_KERBEROS = (
    "this build of confluent-kafka lacks Kerberos (GSSAPI), which is also the default sasl.mechanism; "
    "set another mechanism, or install a build that has it, such as conda-forge's python-confluent-kafka"
)
_JAVA_STORE_SIGNATURES = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")
_LAST = "checkmill.no.such.setting"

_Client = TypeVar("_Client")


def create_client(
    kind: Callable[[dict[str, Any]], _Client],
    settings: Mapping[str, Any],
    given: Iterable[str],
    on_unknown: Callable[[str], None],
) -> _Client:
    """Of the settings `given` by the user, those that the client does not know are left out.

    Raises `ValueError` for a wrong one, and for any about TLS that would have no effect.
    """
    kept = {**settings, "logger": _client_log}
    for name in STORE_TYPES:  # Java must be told what this client takes for granted
        if kept.get(name, "").upper() == "PEM":
            del kept[name]
    unused = [name for name in given if name.startswith("ssl.")]
    if unused and "ssl" not in kept.get("security.protocol", "").lower():
        raise ValueError(cannot_honour(unused, "TLS is off; set security.protocol to SSL or SASL_SSL"))
    while True:
        try:
            return kind(kept)
        except KafkaException as refusal:
            reason = refusal.args[0].str()
            if "No provider for SASL mechanism GSSAPI" in reason:
                raise ValueError(_NO_KERBEROS) from None
            if "ssl.keystore.location" in reason and _is_java_store(kept["ssl.keystore.location"]):
                raise ValueError(JAVA_KEY_STORE) from None
            named = [name for name in given if name in kept and name in re.findall(r"[\w.]*\w", reason)]
            if not named or not re.search(_UNKNOWN, reason):
                # Not its words, which may quote a value.
                faulty = ", ".join(named) or reason
                raise ValueError(f"the Kafka client does not accept its settings: {faulty}") from None
            if about_tls(named[:1]):
                raise ValueError(cannot_honour(named[:1], _USE_ITS_NAME)) from None
            on_unknown(named[0])
            del kept[named[0]]


def require_kerberos() -> None:
    """Raises `ValueError` if this build of the client lacks it, as those on PyPI for Linux do."""
    if _refusal("builtin.features", "sasl_gssapi"):
        raise ValueError(_NO_KERBEROS)


def require_tls_settings(names: Iterable[str]) -> None:
    """Raises `ValueError` for those that the client does not know."""
    if unknown := [name for name in names if re.search(_UNKNOWN, _refusal(name, ""))]:
        raise ValueError(cannot_honour(unknown, _USE_ITS_NAME))


def _refusal(name: str, value: str) -> str:
    """What the client has against one setting. It reads them in order and stops at `_LAST`, so it never starts."""
    reason = ""
    try:
        Producer({name: value, _LAST: ""})
    except KafkaException as refusal:
        reason = refusal.args[0].str()
    return "" if _LAST in reason else reason


def _is_java_store(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(4) in _JAVA_STORE_SIGNATURES
    return False
