"""A Kafka stream. Its offsets are in the checkpoint, and never in a consumer group."""

import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache, partial

import pyarrow as pa
from sqlglot import exp

from checkmill.background import Worker, ends_within
from checkmill.compute.duckdb.staging import (
    Workspace,
)
from checkmill.entries.sources import SourceContext
from checkmill.errors import CheckmillError, DataError
from checkmill.sources.kafka.client import Client, SilenceError
from checkmill.sources.kafka.connection import KafkaConnection
from checkmill.sources.kafka.decoding import Decoder
from checkmill.sources.kafka.entry import KafkaStream
from checkmill.sources.kafka.positions import EARLIEST, LATEST, Partition, parse_offsets
from checkmill.sources.kafka.ranges import chosen_partitions, for_each_partition, rows_by_partition
from checkmill.streaming.clock import Clock
from checkmill.streaming.feed import ORIGIN, Accept, Batch, Feed
from checkmill.streaming.landmarks import (
    FIRST,
    LAST,
    Landmarks,
    changes,
    landmarks_before,
    landmarks_in,
    latest,
    made_anew,
)
from checkmill.streaming.state import Position
from checkmill.syntax.sql import any_of, call, column, named, select, sql
from checkmill.syntax.types import Column, ColumnType

_MOST_RECORDS = 200_000
_MOST_BYTES = 32 << 20
_SHORT_FETCHES = ("fetch.wait.max.ms=10", "fetch.min.bytes=1", "fetch.message.max.bytes=65536", "queued.min.messages=1")
_PARTS = ("key", "value")
_TIMESTAMP = Column("timestamp", ColumnType("timestamp"))


@dataclass
class _Haul:
    offsets: dict[Partition, int]
    """The next to read after these batches."""
    batches: list[pa.RecordBatch] = field(default_factory=list)
    first: Landmarks = field(default_factory=dict)
    last: Landmarks = field(default_factory=dict)
    error: DataError | None = None


class KafkaFeed(Feed):
    declares_columns = True

    def __init__(
        self, stream: KafkaStream, context: SourceContext, position: Position, clock: Clock, workspace: Workspace
    ) -> None:
        super().__init__(stream.id, clock)
        connection = context.connections[stream.connection]
        assert isinstance(connection, KafkaConnection)
        self._stream, self._position = stream, position
        self._decoder = Decoder(workspace, stream, context.schemas)
        notify_once = lru_cache(self._notify)
        options = stream.client_options
        self._new_asker = partial(Client, connection, (*options, *_SHORT_FETCHES), True, lambda _: None)
        self._new_reader = partial(Client, connection, options, not stream.fails_on_data_loss, notify_once)
        self._clients: list[Client] = []
        """One asks and one reads: a broker answers in order, so a question would wait for each empty fetch."""
        self._reading: set[Partition] = set()
        self._ends: dict[Partition, int] = {}
        self._by_name: dict[str, Partition] = {}
        self._has_connected = self._is_closing = False
        self._thread = Worker()
        self._ahead: Future[_Haul] | None = None

    @property
    def has_backlog(self) -> bool:
        return any(self._offset(each) < end for each, end in self._ends.items())

    def look(self) -> None:
        looked = self._clock.now()
        try:
            spans, starts = self._survey()
        except DataError as error:
            # At the start, a wrong name or password is likelier than an outage, and waiting would not mend it.
            if not self._has_connected and not isinstance(error, SilenceError):
                raise DataError(f"Stream '{self.id}' cannot be read: {error}") from error
            self._lose_contact(error)
            return
        for partition, offset in starts.items():
            self._move(partition, offset)
        reader = self._clients[1]
        reader.stop(each for each in self._reading if each in starts or each not in spans)
        reader.start(starts)
        self._reading, self._ends = set(spans), {each: high for each, (_, high) in spans.items()}
        self._position.subscription = self._subscription
        self._by_name = {str(each): each for each in spans}
        self.partitions, self._looked, self._has_connected = list(self._by_name), looked, True
        self._set_trouble(None)

    def take(self, workspace: Workspace, accept: Accept) -> None:
        ends_within(reading := self._ahead or self._read_ahead())
        haul, self._ahead = reading.result(), None
        try:
            anew = self._made_anew_under(haul)
        except DataError as error:
            self._lose_contact(haul.error or error)  # the haul is read again
            return
        if anew:
            self._start_anew(anew)
            self.look()
            return
        for partition, offset in haul.offsets.items():
            self._move(partition, offset)
        self._remember(haul.last)
        if haul.error:
            self._lose_contact(haul.error)  # if messages were deleted, the next look finds it out
        elif self.has_backlog:
            self._ahead = self._read_ahead()
        for batch in self._decoded(workspace, haul.batches) if haul.batches else ():
            accept(batch)

    def sample(self, workspace: Workspace) -> Batch:
        return self._decoded(workspace, [])[0]

    def close(self) -> None:
        self._is_closing = True
        self._thread.close()
        self._disconnect()

    def _survey(self) -> tuple[dict[Partition, tuple[int, int]], dict[Partition, int]]:
        """The span of each partition, and where to start those that the reader is not in step with."""
        self._clients = self._clients or [self._new_asker(), self._new_reader()]
        asker = self._clients[0]
        topics = asker.topics()
        spans = {each: asker.span(each) for each in chosen_partitions(self._stream, topics)}
        # One that now ends before the position has no backlog, so the reader would never find it out.
        sound = {each for each in self._reading & spans.keys() if self._offset(each) <= spans[each][1]}
        wanted = self._starts([each for each in spans if each not in sound])
        suspect = {each.topic for each in wanted} | {each.topic for each in self._reading - spans.keys()}
        # A topic with a backlog is asked after the reading. One that was filled again to the same offsets has none.
        behind = {each.topic for each in sound if self._offset(each) < spans[each][1]}
        suspect |= {each.topic for each in sound} - behind
        verdicts = made_anew(asker, self._landmarks(each for each in spans if each.topic in suspect))
        if anew := [each for each in suspect if verdicts.get(each, self._has_shrunk(each, topics, spans))]:
            self._start_anew(anew)
            return self._survey()
        starts = {each: self._held(each, start, *spans[each]) for each, start in wanted.items()}
        for partition in (each for each, start in starts.items() if start != wanted[each]):
            self._position.landmarks.get(partition.topic, {}).pop(partition.number, None)
        unmarked = {each: starts[each] for each in starts.keys() - self._landmarks(starts).keys()}
        self._remember(landmarks_before(asker, unmarked, {each: low for each, (low, _) in spans.items()}))
        return spans, starts

    def _has_shrunk(
        self, topic: str, topics: Mapping[str, Sequence[int]], spans: Mapping[Partition, tuple[int, int]]
    ) -> bool:
        """Whether a partition is gone, or ends before the position."""
        for number, offset in self._position.offsets.get(topic, {}).items() if topics.get(topic) else ():
            _, high = spans.get(Partition(topic, number), (0, offset if number in topics[topic] else 0))
            if offset > high:
                return True
        return False

    def _made_anew_under(self, haul: _Haul) -> list[str]:
        """Asked after the reading, so that what has been read is known to come from one topic."""
        asker = self._clients[0]
        moved = {each.topic for each, offset in haul.offsets.items() if offset != self._offset(each)}
        verdicts = made_anew(asker, self._landmarks(each for each in self._reading if each.topic in moved))
        others = changes(asker, {each: own for each, own in haul.first.items() if each.topic not in verdicts})
        verdicts |= {each.topic: True for each, has_changed in others.items() if has_changed}
        return [topic for topic, is_new in verdicts.items() if is_new]

    def _start_anew(self, topics: Iterable[str]) -> None:
        for topic in sorted(topics):
            fault = f"the topic '{topic}' seems to have been deleted and made anew, so messages may be lost"
            self._admit_loss(fault, "reading goes on from its beginning")
            self._position.offsets[topic] = dict.fromkeys(self._position.offsets.get(topic, ()), EARLIEST)
            self._position.landmarks.pop(topic, None)
        self._disconnect()

    def _landmarks(self, partitions: Iterable[Partition]) -> Landmarks:
        known = self._position.landmarks
        return {each: own for each in partitions if (own := known.get(each.topic, {}).get(each.number))}

    def _remember(self, landmarks: Landmarks) -> None:
        for partition, own in landmarks.items():
            known = self._position.landmarks.setdefault(partition.topic, {})
            known[partition.number] = latest(known.get(partition.number, {}), own)

    def _read_ahead(self) -> Future[_Haul]:
        """While the last batch is decoded. The position moves only when a batch is taken."""
        return self._thread.submit(partial(self._read, _Haul({each: self._offset(each) for each in self._ends})))

    def _read(self, haul: _Haul) -> _Haul:
        reader, heard = self._clients[1], time.monotonic()
        records = size = 0
        try:
            while records < _MOST_RECORDS and size < _MOST_BYTES and not self._is_closing:
                if all(haul.offsets[each] >= end for each, end in self._ends.items()):
                    break
                messages, reached = reader.poll(0.02)
                offsets = messages["offset"].to_numpy()
                for partition, rows in rows_by_partition(messages):
                    reached[partition] = max(reached.get(partition, 0), int(offsets[rows[-1]]) + 1)
                if len(messages):
                    haul.batches.append(self._decoder.prepare(messages))
                    if not haul.first.keys() >= reached.keys():
                        haul.first = landmarks_in(messages, FIRST) | haul.first
                    for partition, own in landmarks_in(messages, LAST).items():
                        haul.last[partition] = latest(haul.last.get(partition, {}), own)
                    records, size = records + len(messages), size + messages.nbytes
                haul.offsets |= reached
                if reached:
                    heard = time.monotonic()
                elif time.monotonic() - heard > reader.timeout_seconds:
                    raise reader.silence()
        except DataError as error:
            haul.error = error
        return haul

    def _disconnect(self) -> None:
        while self._clients:
            self._clients.pop().close()
        self._reading, self._ends = set(), {}

    def _is_behind(self, partition: str) -> bool:
        own = self._by_name.get(partition)
        return own is not None and own in self._ends and self._offset(own) < self._ends[own]

    def _decoded(self, workspace: Workspace, batches: Sequence[pa.RecordBatch]) -> list[Batch]:
        """Messages that do not decode come apart from the rest, so that only their own windows are incomplete."""
        prepared = workspace.register(pa.Table.from_batches(batches, self._decoder.prepared_schema))
        decoded = workspace.store(self._decoder.decode(prepared, _PARTS))
        self._decoder.report_failures(decoded, _PARTS)
        columns = (*self._decoder.columns, _TIMESTAMP)
        origin = named(call("concat", column("topic"), "@[", column("partition"), "]"), ORIGIN)
        outputs, stream = [*(column(each.name) for each in columns), origin], self._stream
        # Keys are often bytes that nobody looks at, so they count only where their format is stated.
        parts = _PARTS if "key_format" in stream.model_fields_set else ("value",)
        failed = any_of([column(f"{each}_failed") for each in parts])
        [(count,)] = workspace.session.fetch(select([call("count", exp.Star())], decoded, failed))
        if not count or not stream.fails_on_bad_messages:
            return [Batch(columns, select(outputs, decoded))]
        return [
            Batch(columns, select(outputs, decoded, sql("not ($failed)", failed=failed))),
            Batch(columns, select(outputs, decoded, failed), undecoded=count),
        ]

    @property
    def _subscription(self) -> str:
        return self._stream.topic_pattern or " ".join(self._stream.topics)

    def _starts(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """A partition that appears later is read from its beginning, whatever `startingOffsets` says."""
        known, given = self._position.offsets, parse_offsets(self._stream.starting_offsets)
        if not self._position.subscription:
            return dict(for_each_partition(partitions, given, "startingOffsets"))

        def start(partition: Partition) -> int:
            if partition.number in known.get(partition.topic, ()):
                return self._offset(partition)
            if self._position.subscription == self._subscription:
                return EARLIEST
            return given if isinstance(given, int) else given.get(partition, EARLIEST)

        return {each: start(each) for each in partitions}

    def _held(self, partition: Partition, start: int, low: int, high: int) -> int:
        start = {EARLIEST: low, LATEST: high}.get(start, start)
        if low <= start <= high:
            return start
        cause = "messages were deleted before they were read" if start < low else "the topic may have been made anew"
        fault = f"{partition} runs from offset {low} to {high}, but the stream is at {start}: {cause}"
        self._admit_loss(fault, f"reading goes on at {low}")
        return low

    def _admit_loss(self, fault: str, outcome: str) -> None:
        if self._stream.fails_on_data_loss:
            raise CheckmillError(
                f"Stream '{self.id}': {fault}; to read what there is, set the option failOnDataLoss=false"
            )
        self._notify(f"{fault}; {outcome}")

    def _lose_contact(self, error: DataError) -> None:
        self._disconnect()
        self._set_trouble(str(error))

    def _offset(self, partition: Partition) -> int:
        return self._position.offsets[partition.topic][partition.number]

    def _move(self, partition: Partition, offset: int) -> None:
        self._position.offsets.setdefault(partition.topic, {})[partition.number] = offset
