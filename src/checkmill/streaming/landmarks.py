"""Tell a topic from a new one of the same name, by reading a few of its messages again.

Retention and compaction remove messages, but in one topic an offset never comes to hold another message.
"""

from collections.abc import Mapping
from typing import TypeAlias
from zlib import crc32

import pyarrow as pa

from checkmill.sources.kafka.client import Client
from checkmill.sources.kafka.positions import Partition
from checkmill.sources.kafka.ranges import read_ranges, rows_by_partition

Landmarks: TypeAlias = dict[Partition, dict[int, int]]
"""Checksums of messages, by offset."""

_KEPT = 4
"""One would not do, since the new topic may have a transaction's marker at that offset."""
_DELETED = -1
"""No message has this checksum."""
FIRST, LAST = slice(_KEPT), slice(-_KEPT, None)


def landmarks_in(messages: pa.RecordBatch, which: slice) -> Landmarks:
    """Of the messages that `which` picks from each partition's."""
    found = {}
    for partition, rows in rows_by_partition(messages):
        own = messages.take(rows[which])
        columns = own["offset"], own["timestamp"].cast(pa.int64()), own["key"], own["value"]
        found[partition] = {
            offset: crc32(value or b"", crc32(key or b"", crc32(str(time).encode())))
            for offset, time, key, value in zip(*(each.to_pylist() for each in columns), strict=True)
        }
    return found


def latest(earlier: Mapping[int, int], later: Mapping[int, int]) -> dict[int, int]:
    return dict(sorted({**earlier, **later}.items())[LAST])


def landmarks_before(client: Client, starts: Mapping[Partition, int], lows: Mapping[Partition, int]) -> Landmarks:
    """For partitions of which nothing has been read. `lows` are their first offsets."""
    found = _read(client, {each: range(max(start - _KEPT, lows[each]), start) for each, start in starts.items()})
    return found | {each: {start - 1: _DELETED} for each, start in starts.items() if 0 < start == lows[each]}


def changes(client: Client, landmarks: Landmarks) -> dict[Partition, bool]:
    """Whether each partition now has other messages there. One that has none there is left out."""
    ranges = {}
    for partition, own in landmarks.items():
        low, high = client.span(partition)
        ranges[partition] = range(max(min(own), low), min(max(own) + 1, high))
    verdicts = {}
    for partition, found in _read(client, ranges).items():
        if shared := found.keys() & landmarks[partition].keys():
            verdicts[partition] = any(found[offset] != landmarks[partition][offset] for offset in shared)
    return verdicts


def made_anew(client: Client, landmarks: Landmarks) -> dict[str, bool]:
    """For each topic that can be told. The first partition that can tell speaks for it, which saves fetches."""
    verdicts: dict[str, bool] = {}
    left = sorted(landmarks)
    while left:
        turn = {each.topic: each for each in reversed(left)}.values()
        found = changes(client, {each: landmarks[each] for each in turn})
        verdicts |= {each.topic: has_changed for each, has_changed in found.items()}
        left = [each for each in left if each not in turn and each.topic not in verdicts]
    return verdicts


def _read(client: Client, ranges: Mapping[Partition, range]) -> Landmarks:
    found: Landmarks = {}
    for messages in read_ranges(client, ranges, turn=0.005):
        for partition, own in landmarks_in(messages, slice(None)).items():
            found.setdefault(partition, {}).update(own)
    return found
