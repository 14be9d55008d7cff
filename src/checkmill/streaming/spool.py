"""The records of open windows, in Parquet files that only ever are added or removed."""

import glob
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlglot import exp

from checkmill.compute.duckdb.staging import (
    Staging,
    Workspace,
)
from checkmill.errors import CheckmillError, DataError
from checkmill.streaming.checkpoint import Checkpoint
from checkmill.streaming.clock import DAY
from checkmill.streaming.feed import ORIGIN, Batch
from checkmill.streaming.rules import Rules
from checkmill.streaming.state import Progress, Segment, StreamState
from checkmill.streaming.windowed import WindowedStream
from checkmill.syntax.sql import Expr, call, column, literal, named, select, sql, to_parquet
from checkmill.syntax.types import Column
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_TIME, _NUMBER, _FATE = "checkmill time", "checkmill number", "checkmill fate"
_BOOKKEEPING = (ORIGIN, _TIME, _NUMBER)
ON_TIME, LATE, TIMELESS, AHEAD, FAR_AHEAD = "on time", "late", "without a time", "ahead of the clock", "far ahead"
UNDECODED = "undecoded"
_LONGEST_WAIT = DAY
"""Past `maxFutureSkew`. It covers a wrong time zone, and keeps a broken clock from filling the disk."""
_FATES = """case when $time is null or $time < 0 then $timeless when $time < $closed then $late
    when $time > $furthest then $far_ahead when $time > $latest then $ahead else $on_time end"""
_TALLY = """select $fate, $origin, case when $fate in ($kept) then $time // $window * $window end,
    count(*), max($time) from $rows group by all"""
_IN_MICROSECONDS = {"TIMESTAMP_NS": "TIMESTAMP", "TIMESTAMPTZ_NS": "TIMESTAMP WITH TIME ZONE"}


@dataclass(frozen=True)
class Arrival:
    """A stream's part of a batch, with each record's time and fate."""

    stream: WindowedStream
    columns: Sequence[Column]
    sensitive: list[str]
    rows: exp.Table
    now: int
    undecoded: int


class Spool:
    def __init__(self, checkpoint: Checkpoint, staging: Staging, rules: Rules) -> None:
        self._checkpoint, self._state, self._staging, self._rules = checkpoint, checkpoint.state, staging, rules
        self.fates: Counter[str] = Counter()
        """Of the records that this process took."""

    def judge(self, stream: WindowedStream, batch: Batch, workspace: Workspace, now: int) -> Arrival:
        """Raises `DataError` if the batch does not suit the stream. It changes nothing."""
        undecoded = batch.undecoded
        batch, sensitive = stream.records(batch, workspace)
        closed = self._state.closed_until or 0
        # A clock that is set back must not make records late.
        moment = stream.moment(batch, workspace) if stream.time else literal(max(now, closed))
        latest = now + self._rules.max_future_skew if stream.time else max(now, closed)
        fate = sql(
            _FATES,
            time=column(_TIME),
            closed=closed,
            latest=latest,
            furthest=latest + _LONGEST_WAIT,
            timeless=TIMELESS,
            late=LATE,
            far_ahead=FAR_AHEAD,
            ahead=AHEAD,
            on_time=ON_TIME,
        )
        outputs = [*_by_name(batch.columns), column(ORIGIN), named(sql("cast($it as bigint)", it=moment), _TIME)]
        rows = workspace.store(select([exp.Star(), named(fate, _FATE)], select(outputs, batch.rows)))
        return Arrival(stream, batch.columns, sensitive, rows, now, undecoded)

    def add(self, arrival: Arrival) -> None:
        """It lasts from the next commit."""
        stream, rules = self._state.streams[arrival.stream.id], self._rules
        self._keep_shape(stream, arrival)
        values = {"fate": column(_FATE), "origin": column(ORIGIN), "time": column(_TIME), "rows": arrival.rows.this}
        tally = self._fetch(sql(_TALLY, kept=[ON_TIME, AHEAD], window=rules.window, **values))
        for fate, origin, _, _, greatest in tally:
            if fate in (ON_TIME, LATE):
                before = stream.partitions.get(origin)
                stream.partitions[origin] = Progress(arrival.now, max(greatest, (before and before.greatest) or 0))
        # Records ahead of the clock wait long, so they share no file with the others.
        for fate in (ON_TIME, AHEAD):
            windows: Counter[int] = Counter()
            for _, _, window, count, _ in (row for row in tally if row[0] == fate):
                windows[window] += count
            if windows:
                name = self._write(arrival, stream, sql("$fate = $wanted", fate=column(_FATE), wanted=fate))
                stream.segments.append(Segment(name, dict(windows), arrival.sensitive, bool(arrival.undecoded)))
                stream.records += windows.total()
        for fate in dict.fromkeys(row[0] for row in tally):
            own = [row for row in tally if row[0] == fate]
            self.fates[fate] += (count := sum(row[3] for row in own))
            if fate not in (ON_TIME, AHEAD):
                stream.dropped[fate] = stream.dropped.get(fate, 0) + count
            if fate != ON_TIME:
                where = ", ".join(sorted({row[1] for row in own})[:5])
                notice = self._notice(fate, counted(count, "record") + (f" of {where}" if where else ""))
                _log.warning("Stream '%s': %s", arrival.stream.id, notice)
        if arrival.undecoded and not tally:  # a filter took them out before they had a window
            stream.dropped[UNDECODED] = stream.dropped.get(UNDECODED, 0) + arrival.undecoded

    def extract(self, stream_id: str, start: int, end: int, path: Path) -> None:
        """Write a window's records in an order that does not depend on how they arrived. Raises `DataError`."""
        stream, window = self._state.streams[stream_id], self._rules.start_of(start)
        names = [each.name for each in stream.segments if window in each.windows] or [stream.shape]
        within = sql("$time >= $start and $time < $end", time=column(_TIME), start=start, end=end)
        query = select([exp.Star(except_=[column(each) for each in _BOOKKEEPING])], self._scan(names), within)
        query.set("order", exp.Order(expressions=[column(ORIGIN), column(_NUMBER)]))
        self._staging.fetch(_copy(query, path))

    def differ_in_columns(self, stream_id: str, start: int) -> bool:
        return len(self._shapes(stream_id, start)) > 1

    def absent_from_some(self, stream_id: str, start: int) -> list[str]:
        """The columns that only some of a window's records have."""
        shapes = [{row[0].lower(): row[0] for row in shape} for shape in self._shapes(stream_id, start)]
        return sorted({name for one in shapes for key, name in one.items() if any(key not in each for each in shapes)})

    def mask_waiting(self, stream: StreamState) -> None:
        """In every column, since it is no longer known what each was made from."""
        for segment in stream.segments:
            segment.sensitive = [row[0] for row in self._described(segment.name) if row[0] not in _BOOKKEEPING]

    def forget(self, start: int) -> None:
        window = self._rules.start_of(start)
        for stream in self._state.streams.values():
            for segment in stream.segments:
                segment.windows.pop(window, None)
            stream.segments = [each for each in stream.segments if each.windows]

    def recount(self) -> None:
        """After the windows' length has changed."""
        query = "select $time // $window * $window, count(*) from placeholder where $time >= $done group by all"
        for segment in (each for stream in self._state.streams.values() for each in stream.segments):
            counts = sql(query, time=column(_TIME), window=self._rules.window, done=self._state.done_until or 0)
            counts.set("from_", exp.From(this=self._scan([segment.name])))
            segment.windows = dict(self._fetch(counts))

    def _keep_shape(self, stream: StreamState, arrival: Arrival) -> None:
        columns = ascii([(each.name, str(each.type)) for each in arrival.columns])
        if columns != stream.columns:
            stream.shape, stream.columns = self._write(arrival, stream, exp.false()), columns
            for each in (each for each in arrival.columns if each.refusal):
                _log.warning("Stream '%s': the column '%s' is left out: %s", arrival.stream.id, each.name, each.refusal)

    def _write(self, arrival: Arrival, stream: StreamState, condition: Expr) -> str:
        number = named(sql("$first + row_number() over ()", first=stream.records), _NUMBER)
        path = self._checkpoint.new_file()
        self._fetch(_copy(select([exp.Star(except_=[column(_FATE)]), number], arrival.rows, condition), path))
        return path.name

    def _shapes(self, stream_id: str, start: int) -> set[tuple[tuple[Any, ...], ...]]:
        window = self._rules.start_of(start)
        return {
            self._described(each.name) for each in self._state.streams[stream_id].segments if window in each.windows
        }

    def _described(self, name: str) -> tuple[tuple[Any, ...], ...]:
        described = self._fetch(exp.Describe(this=select([exp.Star()], self._scan([name]))))
        return tuple((name, _IN_MICROSECONDS.get(kind, kind), *rest) for name, kind, *rest in described)

    def _scan(self, names: Sequence[str]) -> exp.Table:
        paths = call("list_value", *(glob.escape(str(self._checkpoint.spool / name)) for name in names))
        return exp.Table(this=sql("read_parquet($paths, hive_partitioning = false, union_by_name = true)", paths=paths))

    def _fetch(self, query: Expr) -> list[tuple[Any, ...]]:
        try:
            return self._staging.fetch(query)
        except DataError as error:
            raise CheckmillError(f"Records cannot be kept in {self._checkpoint.spool}: {error}") from error

    def _notice(self, fate: str, records: str) -> str:
        if fate == LATE:
            closed = self._rules.show(self._state.closed_until or 0)
            return f"left out as late: {records}; windows are closed up to {closed}"
        if fate == TIMELESS:
            return f"left out for having no time: {records}; windowBy gives null, or a time before 1970"
        if fate == AHEAD:
            return f"ahead of the clock by more than maxFutureSkew, so the watermark stays: {records}"
        return f"left out as more than a day ahead of the clock: {records}; windowBy takes a number for seconds"


def _by_name(columns: Sequence[Column]) -> Iterator[Expr]:
    """Files may have their columns in any order, so only names match them."""
    names = Counter(each.name.lower() for each in columns)
    for each in (each for each in columns if not each.refusal):
        yield named(column(each.sql_name), each.name if each.name and names[each.name.lower()] == 1 else each.sql_name)


def _copy(query: Expr, path: Path) -> Expr:
    """Into a file that is there already, so that it keeps its permissions."""
    return to_parquet(query, path, "row_group_size 30720", "use_tmp_file false")
