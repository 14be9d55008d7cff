"""Create a Kafka client from settings that may have been written for the Java one."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from checkmill.syntax.tls import about_tls, cannot_honour

_client_log = logging.getLogger(f"{__name__}.librdkafka")
_client_log.propagate = False  # it repeats each failed attempt to connect
_client_log.addHandler(logging.NullHandler())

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
    # Java must be told these. This client reads a key store as PKCS#12, and all else as PEM.
    key_store = "PKCS12" if "ssl.keystore.location" in kept else "PEM"
    for name, form in (("ssl.keystore.type", key_store), ("ssl.truststore.type", "PEM")):
        if kept.get(name, "").upper() == form:
            del kept[name]
    unused = [name for name in given if name.startswith("ssl.")]
    if unused and "ssl" not in kept.get("security.protocol", "").lower():
        raise ValueError(cannot_honour(unused, "TLS is off; set security.protocol to SSL or SASL_SSL"))
    while True:
        try:
            return kind(kept)
        except KafkaException as refusal:
            reason = refusal.args[0].str()
            named = [name for name in given if name in kept and name in re.findall(r"[\w.]*\w", reason)]
            if not named or not re.search("No such configuration property|Java", reason):
                # Not its words, which may quote a value.
                faulty = ", ".join(named) or reason
                raise ValueError(f"the Kafka client does not accept its settings: {faulty}") from None
            if about_tls(named[:1]):
                why = "the Kafka client has no such setting; use librdkafka's name for it, or remove it"
                raise ValueError(cannot_honour(named[:1], why)) from None
            on_unknown(named[0])
            del kept[named[0]]
