"""Measure the slices of many dates together, and judge each date as a run of its own would."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from checkmill.compute.catalog import Catalog
from checkmill.entries.slices import Slice
from checkmill.entries.virtual import VirtualSource
from checkmill.errors import CheckmillError
from checkmill.history import History
from checkmill.job.loading import Setup
from checkmill.job.model import Job
from checkmill.metrics.across_sources import FoundApart
from checkmill.results import RunResult
from checkmill.runs.measure import Measuring
from checkmill.runs.runner import explained, judge_run, keeps_errors, open_sources, plan_metrics, run_result
from checkmill.runs.slices import Periods

_log = logging.getLogger(__name__)

_MOST_DATES = 1000
_MOST_VALUES = 2_000_000


class NotInOnePassError(CheckmillError):
    """The dates have to be run one by one. The message says why, as a clause."""


def most_dates(setup: Setup) -> int:
    """Of one pass, whose answers are all held in memory. 1 if no pass can stand in for runs of this job."""
    job = setup.job
    saves_sources = any(each.is_written for each in job.sources)
    if saves_sources or setup.settings.engine.timeout or not any(each.slice for each in job.sources):
        return 1
    values = sum(each.max_groups if each.group_by else 1 for each in job.regular_metrics)
    return max(min(_MOST_VALUES // max(values, 1), _MOST_DATES), 1)


def measure_alike(one: Job, other: Job) -> bool:
    parts = ("id", "sources", "schemas", "connections", "load_checks", "regular_metrics")
    return all(getattr(one, each) == getattr(other, each) for each in parts)


class OnePass:
    """Every step raises `NotInOnePassError` where its answer could differ from that of single runs."""

    def __init__(self, catalog: Catalog, setups: Sequence[Setup], errors_wanted: int | None, deliver: bool) -> None:
        """Measures. The setups are in order of their dates, and `measure_alike`."""
        first, dates = setups[0], [each.reference_date for each in setups]
        self._catalog, self._setups, self._errors_wanted = catalog, setups, errors_wanted
        self._fetches_rows = deliver or errors_wanted != 0 or keeps_errors(first)
        self._load_checks = open_sources(first, catalog, {}, dates)
        if catalog.causes:
            raise NotInOnePassError(f"the source {next(iter(catalog.causes))} cannot be read for all of them")
        slices = _slices_by_source(first.job, catalog)
        self._periods: dict[int, tuple[Measuring, int]] = {}
        earlier: Measuring | None = None
        for places in _apart([*slices.values()], dates):
            periods = Periods(slices, [dates[each] for each in places])
            if earlier:
                measuring = earlier.for_other_dates(periods)
            else:
                measuring = earlier = Measuring(catalog, first.job, first.facts, periods)
            self._ask(measuring)
            self._periods.update((place, (measuring, period)) for period, place in enumerate(places))
        self.holds_snapshot = self._fetches_rows and any(
            catalog[each.id].relation.in_database for each in first.job.sources
        )
        """Whether rows are still to be fetched from a database, which must show them as they were counted."""

    def results(self, history: History | None) -> Iterator[RunResult]:
        """Each is judged when it is asked for, against the history as it then is."""
        for place, setup in enumerate(self._setups):
            measuring, period = self._periods[place]
            measured = measuring.finish(setup.facts, period)
            judged = judge_run(setup, measured.records, self._load_checks, history)
            fetched = measured if self._fetches_rows else replace(measured, sources=())
            result = run_result(setup, judged, fetched, self._errors_wanted, self._catalog.problems)
            if measured.late_failures:
                raise NotInOnePassError("rows in error cannot be fetched")
            yield explained(result, judged, setup, self._catalog, {}, measured)

    def _ask(self, measuring: Measuring) -> None:
        """A fault that the plan of a single run has too is that of every date. Another may be that of a few."""
        known = plan_metrics(self._setups[0], self._catalog).problems if measuring.problems else []
        if measuring.problems != known:
            raise NotInOnePassError("a metric cannot be planned for so many")
        measuring.ask(_log.info)
        if self._catalog.causes or measuring.problems != known:
            raise NotInOnePassError("a source or a metric fails on some of them")


def _slices_by_source(job: Job, catalog: Catalog) -> Mapping[str, Slice]:
    """As `Periods` takes them."""
    sliced: set[str] = set()
    for source in job.sources:
        if source.slice or (isinstance(source, VirtualSource) and sliced.intersection(source.parent_sources)):
            sliced.add(source.id)
    for entry in job.regular_metrics:
        if sliced.intersection(entry.sources if isinstance(entry.params, FoundApart) else entry.params.other_sources):
            raise NotInOnePassError(f"{entry.id} sets the rows of one date beside another source")
    needed = {each.source for each in job.regular_metrics}
    for source in reversed(job.sources):
        needed.update(catalog.parents(source.id) if source.id in needed else ())
    slices: dict[str, Slice] = {}
    for source in job.sources:
        if source.slice and catalog.columns_vary(source.id):
            raise NotInOnePassError(f"the files of {source.id} may not all have the same columns")
        if source.id not in needed:
            continue
        if parent := next((each for each in catalog.parents(source.id) if each in slices), None):
            column = None if source.slice else catalog.copy_of(source.id, slices[parent].column)
            if not column:
                raise NotInOnePassError(f"the rows of {source.id} do not each keep the date of one row of {parent}")
            slices[source.id] = slices[parent].by(column)
        elif source.slice:
            slices[source.id] = source.slice
    return slices


def _apart(slices: Sequence[Slice], dates: Sequence[datetime]) -> list[list[int]]:
    """The places of the dates, in few lists. In each, every slice ends before the next one starts."""
    spans = [[each.on(date) for each in slices] for date in dates]
    lists: list[list[int]] = []
    for place, own in enumerate(spans):
        for each in lists:
            if all(last.end <= span.start for last, span in zip(spans[each[-1]], own, strict=True)):
                each.append(place)
                break
        else:
            lists.append([place])
    return lists
