"""Create a Kafka client from settings that may have been written for the Java one."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaException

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
    """Of the settings `given` by the user, those that the client does not know are left out. Raises `ValueError`."""
    kept = {**settings, "logger": _client_log}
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
            on_unknown(named[0])
            del kept[named[0]]
