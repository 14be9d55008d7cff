"""Run a job for each date of a range, with the storage and the engine opened once."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from itertools import takewhile
from time import monotonic

from checkmill.compute.tracebacks import log_failure, safe_message
from checkmill.errors import ConfigError
from checkmill.job.loading import Setup
from checkmill.job.variables import to_millisecond
from checkmill.results import RunResult
from checkmill.runs.failure_alerts import alerting_on_failure
from checkmill.runs.memory_history import MemoryHistory
from checkmill.runs.one_pass import NotInOnePassError, OnePass, measure_alike, most_dates
from checkmill.runs.runner import KEPT_COMPLETE, Runner, save_and_deliver
from checkmill.storage.rows import result_set
from checkmill.syntax.durations import Duration
from checkmill.wording import counted

_log = logging.getLogger(__name__)

_MOST_DATES = 1_000_000
_MILLISECOND = timedelta(milliseconds=1)
_BATCH_DATES, _BATCH_ROWS, _BATCH_SECONDS = 100, 50_000, 5
"""Results are saved when one of these is reached."""
_MOST_ROWS_HELD = 300_000


@dataclass(frozen=True)
class Attempt:
    """What became of one date. With neither a result nor a failure, it was skipped."""

    reference_date: datetime
    result: RunResult | None = None
    failure: str | None = None


def reference_dates(first: datetime, last: datetime, step: Duration) -> list[datetime]:
    """Both ends included, in the zone of `first`."""
    zone, end = first.tzinfo, last.astimezone(UTC)
    span = end - first.astimezone(UTC)
    if step.length < _MILLISECOND:
        raise ConfigError(f"--step must be at least a millisecond, not {step}")
    if span < timedelta():
        raise ConfigError("--to is before --from")
    if span // step.length >= _MOST_DATES:
        raise ConfigError(f"the range has more than the limit of {_MOST_DATES:,} dates; take a longer --step")
    # Short steps visit both of the hours that a clock shows twice. Longer ones keep to the clock.
    start = _on_the_clock(first) if step.length > timedelta(hours=1) else first.astimezone(UTC)
    moments = {first.astimezone(UTC)}
    for count in range(1, span // step.length + 3):
        try:
            moments.add(to_millisecond((start + count * step.length).astimezone(UTC)))
        except OverflowError:
            break
    return [moment.astimezone(zone) for moment in sorted(moments) if moment <= end]


def _on_the_clock(moment: datetime) -> datetime:
    """Where a day starts at 01:00 because the clock was moved, that stands for midnight."""
    just_before = (moment.astimezone(UTC) - _MILLISECOND).astimezone(moment.tzinfo)
    return datetime.combine(moment, time(), moment.tzinfo) if just_before.date() < moment.date() else moment


def without_targets(setup: Setup) -> Setup:
    return replace(setup, job=replace(setup.job, targets=()))


class Backfill:
    """`load` gives the job as it reads on a date. A date that fails does not stop the rest."""

    def __init__(
        self,
        runner: Runner,
        load: Callable[[datetime], Setup],
        *,
        deliver: bool,
        skip_existing: bool,
        replace_complete: bool,
        errors_wanted: int | None,
    ) -> None:
        self._runner, self._store, self._load = runner, runner.store, load
        self._deliver, self._skip_existing = deliver, skip_existing
        self._replace, self._errors_wanted = replace_complete, errors_wanted
        self._complete: dict[str, set[datetime]] = {}

    def attempts(self, dates: Sequence[datetime]) -> Iterator[Attempt]:
        """One for each date, in order. It has been saved when it is given."""
        start = 0
        while start < len(dates):
            alike = self._alike(dates, start)
            done = 0
            for attempt in self._together(alike):
                done += 1
                yield attempt
            end = start + max(len(alike), 1)
            yield from map(self._alone, dates[start + done : end])
            start = end

    def _setup(self, date: datetime) -> Setup:
        setup = self._load(date)
        return setup if self._deliver else without_targets(setup)

    def _is_stored_complete(self, setup: Setup) -> bool:
        """As it was before the backfill, which comes to each date once."""
        if (job_id := setup.job.id) not in self._complete:
            runs = self._store.runs(job_id) if self._store else ()
            self._complete[job_id] = {run.reference_date for run in runs if run.complete}
        return setup.reference_date.astimezone(UTC) in self._complete[job_id]

    def _is_skipped(self, setup: Setup) -> bool:
        return self._skip_existing and self._is_stored_complete(setup)

    def _alone(self, date: datetime) -> Attempt:
        try:
            if self._is_skipped(setup := self._setup(date)):
                return Attempt(date)
            with alerting_on_failure(setup):
                result = self._runner.run(
                    setup, {}, replace_complete=self._replace, errors_wanted=self._errors_wanted, deliver=self._deliver
                )
        except Exception as error:
            return _failed(date, error)
        return Attempt(date, result)

    def _alike(self, dates: Sequence[datetime], start: int) -> list[Setup]:
        """From `start` on, as many as one pass could measure."""
        setups: list[Setup] = []
        with suppress(Exception):  # which that date's own run tells
            setups.append(first := self._setup(dates[start]))
            later = map(self._setup, dates[start + 1 : start + most_dates(first)])
            for setup in takewhile(lambda each: measure_alike(first.job, each.job), later):
                setups.append(setup)
        return setups

    def _together(self, setups: Sequence[Setup]) -> Iterator[Attempt]:
        """For the first of the setups, until something calls for single runs."""
        waiting = deque(setups)
        try:
            while len(wanted := [each for each in waiting if not self._is_skipped(each)]) > 1:
                for attempt in self._in_one_pass(wanted):
                    while self._is_skipped(setup := waiting.popleft()):
                        yield Attempt(setup.reference_date)
                    yield attempt
        except Exception as error:
            log_failure(_log, "Measuring many dates in one pass", error)
            _log.warning("%s will be run one by one, since %s", counted(len(waiting), "date"), safe_message(error))

    def _in_one_pass(self, setups: Sequence[Setup]) -> Iterator[Attempt]:
        """It may end early, when a database's snapshot has to end so that the results can be saved."""
        first, catalog = setups[0], self._runner.catalog(setups[0])
        history = MemoryHistory(self._store, first.job.id, first.reference_date, setups[-1].reference_date)
        batch: list[tuple[Setup, RunResult]] = []
        try:
            _log.info("Measuring %s in one pass", counted(len(setups), "date"))
            one_pass = OnePass(catalog, setups, self._errors_wanted, self._deliver)
            started, rows = monotonic(), 0
            for setup, result in zip(setups, one_pass.results(history if self._store else None), strict=True):
                if self._will_be_saved(setup, result):
                    history.add(setup.job, result)
                batch.append((setup, result))
                rows += len(result.metric_records) + len(result.group_metrics) + len(result.errors)
                if one_pass.holds_snapshot:
                    if rows > _MOST_ROWS_HELD:
                        break
                elif len(batch) >= _BATCH_DATES or rows > _BATCH_ROWS or monotonic() - started > _BATCH_SECONDS:
                    catalog.end_snapshots()
                    yield from self._saved(batch)
                    batch, started, rows = [], monotonic(), 0
        finally:
            catalog.end_snapshots()
        yield from self._saved(batch)

    def _will_be_saved(self, setup: Setup, result: RunResult) -> bool:
        return bool(self._store) and (result.complete or self._replace or not self._is_stored_complete(setup))

    def _saved(self, batch: Sequence[tuple[Setup, RunResult]]) -> Iterator[Attempt]:
        """Raises unless the storage then has the history that later dates were judged on."""
        if self._deliver:
            for setup, result in batch:
                yield (attempt := self._delivered(setup, result))
                if not attempt.result or attempt.result.saved != self._will_be_saved(setup, result):
                    raise NotInOnePassError("a date was not saved")
            return
        sets = [result_set(result, setup.job.config, setup.settings) for setup, result in batch if self._store]
        saved = self._store.save_many(sets, replace=self._replace) if self._store and sets else [False] * len(batch)
        if self._store and not all(saved):
            _log.warning(KEPT_COMPLETE)
        for (setup, result), is_saved in zip(batch, saved, strict=True):
            yield Attempt(setup.reference_date, replace(result, saved=is_saved))

    def _delivered(self, setup: Setup, result: RunResult) -> Attempt:
        try:
            with alerting_on_failure(setup):
                result = save_and_deliver(result, self._store, setup, self._replace, _log.info)
        except Exception as error:
            return _failed(setup.reference_date, error)
        return Attempt(setup.reference_date, result)


def _failed(date: datetime, error: Exception) -> Attempt:
    log_failure(_log, f"The date {date.isoformat()}", error)
    return Attempt(date, failure="; ".join(safe_message(error).splitlines()))
