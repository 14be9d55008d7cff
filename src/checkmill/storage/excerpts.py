"""What the history tools ask of a store: a few columns of many runs, of any number of jobs."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Self

from checkmill.frozen import frozen
from checkmill.groups import Group
from checkmill.history import Point, Profiles, SeenColumns, columns_in
from checkmill.results import PROFILE, Status
from checkmill.storage.evidence import decode_marks
from checkmill.storage.group_rows import parse_group
from checkmill.storage.rows import ResultSet, StoredRun
from checkmill.storage.tables import CHECKS, GROUP_CHECKS, GROUP_METRICS, LOAD_CHECKS, REGULAR_METRICS, Table

CHECK_TABLES = (LOAD_CHECKS, CHECKS)
_LONGEST_LIST = 900  # within SQLite's 999 parameters
_MOST_RUNS_AT_ONCE = 256


@frozen
class Span:
    """The runs from `start` to `end`, both included; of those, each job's `latest` few."""

    jobs: Collection[str] | None = None
    """At most 1,000, which is what Oracle takes in a list. None is every job."""
    start: datetime | None = None
    end: datetime | None = None
    latest: int | None = None

    def holds(self, date: datetime) -> bool:
        return (self.start is None or self.start <= date) and (self.end is None or date <= self.end)


@frozen
class Part:
    """Some columns and rows of a table."""

    table: Table
    columns: tuple[str, ...] | None = None
    """Besides the table's key. None is all of them."""
    only: tuple[str, Collection[str]] | None = None
    """An id column, and at most 1,000 values, of which a row must have one."""
    also: tuple[str, Collection[str]] | None = None
    """A second such condition."""

    @property
    def conditions(self) -> dict[str, set[str]]:
        return {column: set(values) for column, values in filter(None, (self.only, self.also))}

    @property
    def names(self) -> list[str]:
        if self.columns is None:
            return [column.name for column in self.table.columns]
        # Some databases keep an infinite result in its note.
        note = ("additional_result",) if "result" in self.columns else ()
        return list(dict.fromkeys((*self.table.key, *self.columns, *note)))


@frozen
class Tally:
    run: StoredRun
    failed: int | None
    """The checks, load checks too, that did not succeed. None if the run has no checks."""
    errors: int = 0
    warned: int = 0
    muted: int = 0
    """These three are among those, and no check is in two of them."""

    @classmethod
    def of(cls, run: StoredRun, states: Counter[str]) -> Self:
        failed = states.total() - states["passed"] - states["learning"]
        return cls(run, failed if states else None, states["error"], states["warned"], states["muted"])

    @property
    def troubles(self) -> dict[str, int]:
        """How many checks are in each state of those that did not succeed, gravest first."""
        others = {"error": self.errors, "warned": self.warned, "muted": self.muted}
        return {"failed": (self.failed or 0) - sum(others.values()), **others}


STATUSES = tuple(Part(table, ("status",)) for table in CHECK_TABLES)


def thresholds_of(
    excerpts: Callable[[Span, Sequence[Part]], Sequence[ResultSet]],
    job_id: str,
    date: datetime,
    check_ids: Collection[str],
) -> dict[str, float | None]:
    """`History.thresholds`, from a store's `excerpts`."""
    runs = excerpts(Span([job_id], date, date), [Part(CHECKS, ("compared_threshold",))])
    stored = {row["check_id"]: row["compared_threshold"] for run in runs for row in run.rows[CHECKS.name]}
    return {check_id: stored[check_id] for check_id in check_ids if check_id in stored}


def group_thresholds_of(
    excerpts: Callable[[Span, Sequence[Part]], Sequence[ResultSet]],
    job_id: str,
    date: datetime,
    check_ids: Collection[str],
) -> dict[str, dict[Group, float]]:
    """`History.group_thresholds`, from a store's `excerpts`."""
    wanted, group_of = set(check_ids), cache(parse_group)
    only = ("check_id", wanted) if len(wanted) <= _LONGEST_LIST else None
    part = Part(GROUP_CHECKS, ("group_values", "compared_threshold"), only)
    found: dict[str, dict[Group, float]] = {}
    for row in (row for run in excerpts(Span([job_id], date, date), [part]) for row in run.rows[GROUP_CHECKS.name]):
        if row["check_id"] in wanted and row["compared_threshold"] is not None:
            found.setdefault(row["check_id"], {})[group_of(row["group_values"])] = row["compared_threshold"]
    return found


def profiles_of(
    excerpts: Callable[[Span, Sequence[Part]], Sequence[ResultSet]], job_id: str, series: Mapping[str, Sequence[Point]]
) -> dict[str, Profiles]:
    """`History.profiles`, from a store's `series` and `excerpts`. Metrics with the same runs are read together."""
    found: dict[str, dict[datetime, dict[Group, str]]] = {each: {} for each in series}
    dates = {metric_id: {each.reference_date for each in points} for metric_id, points in series.items()}
    ids_by_span: dict[tuple[datetime, datetime], set[str]] = {}
    for metric_id in filter(dates.get, dates):
        ids_by_span.setdefault((min(dates[metric_id]), max(dates[metric_id])), set()).add(metric_id)
    group_of = cache(parse_group)
    for (first, last), ids in ids_by_span.items():
        only, columns = ("metric_id", ids) if len(ids) <= _LONGEST_LIST else None, ("metric_name", "additional_result")
        parts = [Part(REGULAR_METRICS, columns, only), Part(GROUP_METRICS, (*columns, "group_values"), only)]
        for results in excerpts(Span([job_id], first, last), parts):
            date = results.run.reference_date
            for row in (row for part in parts for row in results.rows[part.table.name]):
                metric_id, group = row["metric_id"], group_of(row.get("group_values", "{}"))
                if metric_id in ids and date in dates[metric_id] and row["metric_name"] == PROFILE:
                    found[metric_id].setdefault(date, {})[group] = row["additional_result"]
    return {**found}


def columns_part(check_ids: Collection[str]) -> Part:
    """What `columns_seen` takes."""
    only = ("check_id", check_ids) if len(check_ids) <= _LONGEST_LIST else None
    return Part(LOAD_CHECKS, ("check_name", "expected"), only)


def columns_seen(results: ResultSet) -> dict[str, SeenColumns]:
    """By the id of each `columnsUnchanged` check that could read its source."""
    rows = (row for row in results.rows.get(LOAD_CHECKS.name, ()) if row["check_name"] == "COLUMNS_UNCHANGED")
    return {row["check_id"]: columns for row in rows if (columns := columns_in(row["expected"]))}


def previous_columns_of(
    excerpts: Callable[[Span, Sequence[Part]], Sequence[ResultSet]],
    job_id: str,
    before: datetime,
    check_ids: Collection[str],
) -> dict[str, SeenColumns]:
    """`History.previous_columns`, from a store's `excerpts`. The last run nearly always has them."""
    found: dict[str, SeenColumns] = {}
    count = 1
    while lacking := set(check_ids) - found.keys():
        runs = excerpts(Span([job_id], end=before - timedelta(milliseconds=1), latest=count), [columns_part(lacking)])
        for run in runs:
            found.update((each, columns) for each, columns in columns_seen(run).items() if each in lacking)
        if len(runs) < count:
            break
        before, count = runs[0].run.reference_date, min(16 * count, _MOST_RUNS_AT_ONCE)
    return found


def state_of(check: Mapping[str, Any]) -> str:
    """Of a row with its marks as keys. An adopted store may hold any status, and none but `Success` passes."""
    if check["status"] == "Success":
        return "learning" if check.get("is_learning") else "passed"
    if check.get("is_muted"):
        return "muted"
    return "warned" if check.get("is_warning") else "failed" if check["status"] == Status.FAILURE else "error"


def tally_of(results: ResultSet) -> Tally:
    marks = decode_marks(results.check_marks)
    checks = (check for table in CHECK_TABLES for check in results.rows[table.name])
    return Tally.of(results.run, Counter(state_of({**each, **marks.get(each["check_id"], {})}) for each in checks))
