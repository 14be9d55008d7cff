"""A stream's rounds: look at what there is, spool it, and run each window that closes."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from checkmill.entries.virtual import VirtualSource
from checkmill.errors import CheckmillError, DataError
from checkmill.job.loading import Setup
from checkmill.results import RunResult
from checkmill.runs.failure_alerts import alert_of_failure
from checkmill.sources.json.entry import JsonSource
from checkmill.sources.kafka.entry import KafkaStream
from checkmill.streaming.checkpoint import open_checkpoint
from checkmill.streaming.clock import SECOND, Clock, as_date
from checkmill.streaming.closing import ALLOW_DROPPING, forget_losses, losses, watermark
from checkmill.streaming.intake import Intake
from checkmill.streaming.rules import Rules
from checkmill.streaming.saving import Saving, WindowRunner
from checkmill.streaming.spool import AHEAD, LATE
from checkmill.streaming.state import State
from checkmill.streaming.windowed import WindowedStream
from checkmill.streaming.windows import StreamWindow, window_setup
from checkmill.targets.channels.base import Writer
from checkmill.wording import counted, listing

_log = logging.getLogger(__name__)

_LONGEST_GAP = 1000
"""In empty windows. One record dated 1970 would otherwise be followed by millions."""


@dataclass(frozen=True)
class ClosedWindow:
    start: int
    records: Mapping[str, int]
    """By stream."""
    result: RunResult


class Streaming:
    def __init__(
        self,
        setup: Setup,
        dated: Callable[[datetime, datetime], Setup],
        rules: Rules,
        clock: Clock,
        report: Callable[[str], None],
    ) -> None:
        """`dated` is `DatedJob.on`. `report` is told of problems that do not stop the stream."""
        self._setup, self._dated, self._rules, self._clock, self._report = setup, dated, rules, clock, report
        fresh, temporary = State(clock.now(), rules.window), setup.settings.engine.temp_directory
        setup = setup if rules.checkpoint_dir else _from_the_beginning(setup)
        with ExitStack() as stack:
            self.checkpoint = stack.enter_context(open_checkpoint(rules.checkpoint_dir, temporary, setup.job.id, fresh))
            self._intake = stack.enter_context(closing(Intake(setup, rules, self.checkpoint, clock, report)))
            self._open = stack.pop_all()
        self._state, self._feeds, self.spool = self.checkpoint.state, self._intake.feeds.values(), self._intake.spool

    def windows(self, saving: Saving, *, until_idle: bool) -> Iterator[ClosedWindow]:
        """Each as it is saved. Raises `Stopped` when the clock is stopped."""
        rules, clock = self._rules, self._clock
        _warn_of_coarse_dates(self._setup, rules)
        for feed in (each for each in self._feeds if each.declares_columns):
            self._intake.learn_columns(feed)
        with closing(WindowRunner(self._setup, saving, self._state.id, clock, is_patient=not until_idle)) as runner:
            runner.is_ready()  # a storage that needs -m is refused before anything is read
            while True:
                started = clock.now()
                yield from self._round(runner, looks_again=not until_idle)
                if not until_idle:
                    self._pause(min(started + rules.trigger - clock.now(), rules.trigger))
                elif any(feed.is_unsettled for feed in self._feeds):
                    self._pause(min(rules.trigger, SECOND))
                else:
                    yield from self._finish(runner)
                    return

    @contextmanager
    def empty_window(self) -> Iterator[Setup]:
        """The job as it would run now with no records, for a look at its SQL."""
        for feed in self._feeds:
            self._intake.learn_columns(feed)
        start = self._rules.start_of(self._clock.now())
        with self._parts_of(start) as parts:
            yield window_setup(self._job_at(start), parts, allows_empty=True)[0]

    def close(self) -> None:
        self._open.close()

    def _round(self, runner: WindowRunner, *, looks_again: bool) -> Iterator[ClosedWindow]:
        looked = self._look()
        while True:
            for feed in (each for each in self._feeds if each.has_backlog):
                self._intake.take(feed)
            intake = self._intake
            self._close_until(watermark(self._state, intake.streams, intake.feeds, self._rules, self._clock.now()))
            yield from self._run_closed(runner)
            if not any(feed.has_backlog for feed in self._feeds):
                return
            # One stream's long backlog must not leave the others unread, and their windows empty.
            if looks_again and self._clock.now() - looked >= self._rules.trigger:
                looked = self._look()

    def _look(self) -> int:
        """The answer is when it was done."""
        for feed in (each for each in self._feeds if not each.has_backlog):
            with self._clock.interruptible():
                feed.look()
        self.checkpoint.commit()  # `latest` must not come to mean a later offset
        return self._clock.now()

    def _finish(self, runner: WindowRunner) -> Iterator[ClosedWindow]:
        troubled = [feed for feed in self._feeds if feed.trouble]
        problems = [f"Stream '{feed.id}' cannot be read: {feed.trouble}" for feed in troubled]
        problems += self._unchecked()
        for problem in problems:
            self._report(problem)
        if problems:  # no window will tell of them
            now = as_date(self._clock.now(), self._rules.zone)
            setup = replace(self._setup, reference_date=now, execution_date=now)
            alert_of_failure(setup, CheckmillError("\n".join(problems)))
        if not self.checkpoint.is_kept and not troubled:
            last = max(self._credible_windows(), default=None)
            self._close_until(None if last is None else self._rules.end_of(last))
        yield from self._run_closed(runner)
        while self._next_closed() is not None:
            self._pause(SECOND)
            yield from self._run_closed(runner)

    def _unchecked(self) -> Iterator[str]:
        """Why a stream that is now idle ends without a look at its records."""
        fates, rules, is_kept = self.spool.fates, self._rules, self.checkpoint.is_kept
        if fates.keys() - {LATE} and not any(stream.records for stream in self._state.streams.values()):
            yield (
                "Nothing was checked, since no record has a usable time. "
                "For text that is not ISO 8601, try windowBy: \"custom(to_timestamp(column, 'dd.MM.yyyy HH:mm'))\""
            )
        if is_kept or any(feed.trouble for feed in self._feeds):
            return
        if not fates and self._state.done_until is None and not rules.allows_empty_windows:
            yield "Nothing was checked, since the streams have no records; to allow that, set allowEmptyWindows"
        if fates[AHEAD] and not rules.allows_dropped_records:
            ahead = counted(fates[AHEAD], "record")
            yield f"Left out as ahead of the clock: {ahead}; set streaming.checkpointDir to keep them, {ALLOW_DROPPING}"

    def _close_until(self, mark: int | None) -> None:
        """Until a first window closes no record is late, so windows begin with the earliest."""
        state, rules = self._state, self._rules
        first = state.done_until
        if first is None:
            first = min(self._credible_windows(), default=rules.start_of(state.started))
        if mark is not None and mark >= rules.end_of(first):
            state.done_until, state.closed_until = first, max(rules.start_of(mark), state.closed_until or 0)
        self.checkpoint.commit()

    def _credible_windows(self) -> list[int]:
        """Those with records, but for any that are too far ahead of the clock."""
        latest = self._clock.now() + self._rules.max_future_skew
        return [each for each in self._state.windows() if each <= latest]

    def _next_closed(self) -> int | None:
        start, closed = self._state.done_until, self._state.closed_until
        return start if start is not None and closed is not None and self._rules.end_of(start) <= closed else None

    def _run_closed(self, runner: WindowRunner) -> Iterator[ClosedWindow]:
        state, rules = self._state, self._rules
        while (start := self._next_closed()) is not None and runner.is_ready():
            self._clock.raise_if_stopped()
            if self._skips_gap(start):
                continue
            with self._parts_of(start) as parts:
                result = runner.run(*window_setup(self._job_at(start), parts, rules.allows_empty_windows))
            if result is None:
                return
            records = {stream_id: part.records for stream_id, part in parts.items()}
            self.spool.forget(start)
            forget_losses(state)
            state.done_until = rules.end_of(start)
            state.empty_since = None if any(records.values()) else state.empty_since or start
            self.checkpoint.commit()
            yield ClosedWindow(start, records, result)

    def _job_at(self, start: int) -> Setup:
        date = as_date(start, self._rules.zone)
        return self._dated(date, date)

    def _skips_gap(self, start: int) -> bool:
        """The first window of a gap always runs, so that its alert is raised."""
        state, rules = self._state, self._rules
        if state.empty_since is None or state.closed_until is None:
            return False
        near = state.closed_until + rules.watermark + rules.window
        following = min((each for each in state.windows() if each <= near), default=None)
        end = min(state.closed_until, state.closed_until if following is None else following)
        # An outage whose windows close one by one, as time passes, is stored in full.
        length = end - start if following is None else following - state.empty_since
        if end <= start or length <= _LONGEST_GAP * rules.window:
            return False
        windows = counted((end - start) // rules.window, "empty window")
        _log.warning("Skipped in a long gap: %s from %s to %s", windows, rules.show(start), rules.show(end))
        state.done_until = end
        self.checkpoint.commit()
        return True

    @contextmanager
    def _parts_of(self, start: int) -> Iterator[dict[str, StreamWindow]]:
        parts: dict[str, StreamWindow] = {}
        try:
            for number, stream in enumerate(self._intake.streams):
                parts[stream.id] = self._part_of(stream, number, start)
            yield parts
        finally:
            for file in filter(None, (part.file for part in parts.values())):
                file.unlink(missing_ok=True)

    def _part_of(self, stream: WindowedStream, number: int, start: int) -> StreamWindow:
        stream_id = stream.id
        state, window = self._state.streams[stream_id], self._rules.start_of(start)
        records, gaps = state.count(window), tuple(losses(self._state, stream, window, self._rules))
        if not state.shape:
            return StreamWindow(records, None, gaps=gaps)
        path = self.checkpoint.scratch_file(f"{start}-{number}.parquet")
        try:
            self.spool.extract(stream_id, start, self._rules.end_of(start), path)
        except DataError as error:
            path.unlink(missing_ok=True)
            self._clock.raise_if_stopped()
            if not self.spool.differ_in_columns(stream_id, start):
                raise CheckmillError(f"A window cannot be read from {self.checkpoint.spool}: {error}") from error
            fault = f"Stream '{stream_id}' has records whose columns do not match: {error}"
            return StreamWindow(records, None, fault=fault, gaps=gaps)
        # In JSON, a key that is left out stands for null.
        if not isinstance(stream.chain[0], JsonSource) and (absent := self.spool.absent_from_some(stream_id, start)):
            gaps += (f"Stream '{stream_id}' has records whose columns do not match: some lack {listing(absent)}",)
        return StreamWindow(records, path, state.sensitive(window), gaps=gaps)

    def _pause(self, length: int) -> None:
        with self._clock.interruptible():
            self._clock.sleep(max(length, 0))


def _from_the_beginning(setup: Setup) -> Setup:
    """With no checkpoint to go on from, the latest offsets would give nothing to read."""
    sources = [
        each.model_copy(update={"starting_offsets": "earliest"})
        if isinstance(each, KafkaStream) and "starting_offsets" not in each.model_fields_set
        else each
        for each in setup.job.sources
    ]
    return replace(setup, job=replace(setup.job, sources=sources))


def _warn_of_coarse_dates(setup: Setup, rules: Rules) -> None:
    job, options = setup.job, setup.settings.date_time_options
    writes = any(isinstance(each.channel, Writer) for each in job.targets)
    writes |= any(isinstance(each, VirtualSource) and each.save for each in job.sources)
    starts = [as_date(number * rules.window, rules.zone) for number in range(3)]
    names = {
        (options.reference_date_format.format(each), options.execution_date_format.format(each)) for each in starts
    }
    if writes and len(names) < len(starts):
        _log.warning("The date formats do not tell windows apart, so one window's files may replace another's")
