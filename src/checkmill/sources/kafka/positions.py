"""Topics, partitions and offsets, as Spark spells them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

EARLIEST, LATEST = -2, -1
_TOPIC = re.compile(r"\s*([A-Za-z0-9._-]{1,249})\s*(?:@\s*\[(\s*[0-9]{1,9}\s*(?:,\s*[0-9]{1,9}\s*)*)\]\s*)?")


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}@[{self.number}]"


Offsets: TypeAlias = int | Mapping[Partition, int]
"""`EARLIEST` or `LATEST` for all partitions, or one of those or an offset for each."""


def parse_topics(texts: Sequence[str]) -> dict[str, set[int] | None]:
    """The chosen partitions of each topic, or None for all."""
    chosen: dict[str, set[int] | None] = {}
    for text in texts:
        if not (found := _TOPIC.fullmatch(text)):
            raise ValueError(f"'{text}' is neither a topic's name nor one with its partitions, as in orders@[0,1]")
        earlier = chosen.get(found[1], set())
        chosen[found[1]] = {*earlier, *map(int, found[2].split(","))} if found[2] and earlier is not None else None
    return chosen


def parse_offsets(text: str) -> Offsets:
    if word := {"earliest": EARLIEST, "latest": LATEST}.get(text.strip().lower()):
        return word
    try:
        by_topic = json.loads(text).items()
        offsets = {Partition(topic, int(key)): offset for topic, each in by_topic for key, offset in each.items()}
    except (ValueError, AttributeError, RecursionError):
        offsets = {}
    if not offsets or not all(type(offset) is int and EARLIEST <= offset < 1 << 63 for offset in offsets.values()):
        raise ValueError(
            'expected earliest, latest, or JSON such as {"orders": {"0": 23, "1": -2}}, '
            "where -2 is the earliest offset and -1 the latest"
        )
    return offsets
