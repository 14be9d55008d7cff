"""Which offsets of which partitions a source reads, and reading exactly those."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import regex

from checkmill.background import raise_if_cancelled
from checkmill.errors import DataError
from checkmill.sources.kafka.client import Client
from checkmill.sources.kafka.entry import KafkaSource
from checkmill.sources.kafka.positions import EARLIEST, LATEST, Offsets, Partition, parse_offsets, parse_topics
from checkmill.syntax.regex import parse_regex
from checkmill.wording import did_you_mean, listing


def chosen_partitions(source: KafkaSource, topics: Mapping[str, Sequence[int]]) -> list[Partition]:
    chosen = parse_topics(source.topics)
    if source.topic_pattern:
        pattern = regex.compile(parse_regex(source.topic_pattern).backtracking)
        chosen = {name: None for name in sorted(topics) if pattern.fullmatch(name) and not name.startswith("__")}
        if not chosen:
            raise DataError(f"no topic's whole name matches the topicPattern '{source.topic_pattern}'")
    for name, numbers in chosen.items():
        if not topics.get(name):
            raise DataError(f"there is no topic '{name}' that this login may see{did_you_mean(name, topics)}")
        if absent := sorted(set(numbers or ()) - set(topics[name])):
            raise DataError(f"the topic '{name}' has no partition {absent[0]}, only {listing(topics[name])}")
    return [Partition(name, number) for name, numbers in chosen.items() for number in sorted(numbers or topics[name])]


def offset_ranges(client: Client, source: KafkaSource, notify: Callable[[str], None]) -> dict[Partition, range]:
    partitions, ranges = chosen_partitions(source, client.topics()), {}
    starts = for_each_partition(partitions, parse_offsets(source.starting_offsets), "startingOffsets")
    ends = for_each_partition(partitions, parse_offsets(source.ending_offsets), "endingOffsets")
    for partition in partitions:
        low, high = client.span(partition)
        start, end = ({EARLIEST: low, LATEST: high}.get(each[partition], each[partition]) for each in (starts, ends))
        if not (low <= start <= high and low <= end <= high):
            fault = f"{partition} runs from offset {low} to {high}, but the source asks for {start} to {end}"
            if source.fails_on_data_loss:
                raise DataError(f"{fault}; to read what there is, set the option failOnDataLoss=false")
            notify(fault)
        elif start > end:
            raise DataError(f"the starting offset of {partition}, {start}, is after its ending offset, {end}")
        ranges[partition] = range(max(start, low), min(end, high))
    return ranges


def for_each_partition(partitions: Sequence[Partition], offsets: Offsets, key: str) -> Mapping[Partition, int]:
    if isinstance(offsets, int):
        return dict.fromkeys(partitions, offsets)
    if absent := [each for each in partitions if each not in offsets]:
        raise DataError(f"{key} must name each partition that is read, and lacks {listing(absent)}")
    if others := sorted(offsets.keys() - set(partitions)):
        raise DataError(f"{key} names {listing(others)}, which the source does not read")
    return offsets


def read_ranges(client: Client, ranges: Mapping[Partition, range], turn: float = 0.1) -> Iterator[pa.RecordBatch]:
    """A range's last offsets may hold a transaction's marker, or nothing after compaction, so none is waited for.

    Each batch is what arrives in a `turn` of so many seconds.
    """
    ends = {partition: offsets.stop for partition, offsets in ranges.items() if offsets}
    client.start({partition: ranges[partition].start for partition in ends})
    heard = time.monotonic()
    while ends:
        raise_if_cancelled()
        batch, reached = client.poll(turn)
        wanted = np.zeros(len(batch), bool)
        offsets = batch["offset"].to_numpy()
        for partition, rows in rows_by_partition(batch):
            wanted[rows] = offsets[rows] < ends.get(partition, 0)
            reached[partition] = max(reached.get(partition, 0), int(offsets[rows[-1]]) + 1)
        if done := [each for each, offset in reached.items() if each in ends and offset >= ends[each]]:
            client.stop(done)
            ends = {each: end for each, end in ends.items() if each not in done}
        if wanted.any():
            yield batch.filter(wanted)
        if done or wanted.any():
            heard = time.monotonic()
        elif time.monotonic() - heard > client.timeout_seconds:
            raise DataError(f"{listing(ends)} could not be read to the end: {client.silence()}")


def rows_by_partition(batch: pa.RecordBatch) -> Iterator[tuple[Partition, "np.ndarray[tuple[int], np.dtype[np.intp]]"]]:
    """The numbers of each partition's rows, in order."""
    topics = batch["topic"].dictionary_encode()
    keys = topics.indices.to_numpy().astype(np.int64) << 32 | batch["partition"].to_numpy()
    for key in np.unique(keys).tolist():
        yield Partition(topics.dictionary[key >> 32].as_py(), key & 0xFFFFFFFF), np.flatnonzero(keys == key)
