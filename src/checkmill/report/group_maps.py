"""The groups of one check over time. There may be thousands, so they are put in order, and then a few are read."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from checkmill.groups import Group
from checkmill.report.charts import Reading
from checkmill.report.distributions import Distribution, distribution, is_drift
from checkmill.report.findings import check_readings, judged
from checkmill.report.links import Pager, Paging
from checkmill.report.runs import STATES, RunView, is_expression, may_have_groups, metrics_of
from checkmill.results import Status
from checkmill.storage.excerpts import Part, Span, state_of
from checkmill.storage.group_rows import parse_group
from checkmill.storage.rows import Row
from checkmill.storage.tables import GROUP_CHECKS, GROUP_METRICS

ReadGroups = Callable[[Span, Part], Iterable[tuple[datetime, Row]]]
"""As `Reader.group_rows`."""

_STATES = Part(GROUP_CHECKS, ("status", "marks"))
_VERDICTS = Part(GROUP_CHECKS, ("group_values", "status", "marks", "lower_bound", "upper_bound"))
_VALUES = Part(GROUP_METRICS, ("metric_name", "result"))
_MOST_ROWS_AT_ONCE = 10_000
_FEWEST_RUNS_COUNTED = 10


@dataclass(frozen=True)
class GroupHistory:
    group: Group
    readings: Sequence[Reading | None]
    """For each run."""
    verdict: Row | None
    """In the last of these runs that judged any group."""
    distribution: Distribution | None
    """For drift: when the group last did not pass, or else the latest."""


@dataclass(frozen=True)
class GroupMap:
    groups: Sequence[GroupHistory] = ()
    total: int = 0
    pager: Pager | None = None


def group_map(read: ReadGroups, runs: Sequence[RunView], check_id: str, paging: Paging) -> GroupMap:
    """Those that do not pass in the last run come first, and then those that have failed most often."""
    own = [run for run in runs if check_id in run.checks]
    clear = [run for run in own if run.checks[check_id]["status"] != Status.ERROR]
    if not own or not may_have_groups(own[-1].checks[check_id]):
        return GroupMap()
    span = Span([own[0].job_id], own[0].date, own[-1].date)

    def verdicts(
        part: Part, within: Span, also: tuple[str, Collection[str]] | None = None
    ) -> list[tuple[datetime, Row]]:
        return list(read(within, replace(part, only=("check_id", [check_id]), also=also)))

    def on(run: RunView) -> list[tuple[datetime, Row]]:
        return verdicts(_VERDICTS, replace(span, start=run.date, end=run.date))

    latest = on(own[-1]) or (on(clear[-1]) if clear and clear[-1] is not own[-1] else [])
    if not latest:
        return GroupMap()
    is_small = len(latest) * len(own) <= _MOST_ROWS_AT_ONCE
    if is_small:
        known = verdicts(_VERDICTS, span)
    else:
        count = max(_MOST_ROWS_AT_ONCE // len(latest), _FEWEST_RUNS_COUNTED)
        dates = [run.date for run in own if check_id in run.failing][-count:]
        bad = (Status.FAILURE.value, Status.ERROR.value)
        known = verdicts(_STATES, replace(span, start=dates[0], end=dates[-1]), ("status", bad)) if dates else []
    now = {row["group_hash"]: row for _, row in latest}
    hashes = _worst_first(now, [row for _, row in known])
    chosen, pager = paging("map", len(hashes))
    by_group: dict[str, dict[datetime, Row]] = {each: {} for each in hashes[chosen]}
    for date, row in known if is_small else verdicts(_VERDICTS, span, ("group_hash", by_group)):
        if row["group_hash"] in by_group:
            by_group[row["group_hash"]][date] = row
    metric_ids = {each for run in own for each in metrics_of(run.checks[check_id])}
    rows = read(span, replace(_VALUES, only=("metric_id", metric_ids), also=("group_hash", by_group)))
    values = {(row["metric_id"], row["group_hash"], date): row for date, row in rows}
    grouped = {metric_id for metric_id, _, _ in values}

    def value(run: RunView, group_hash: str, metric_id: str) -> float:
        if metric_id not in grouped:
            return run.value(metric_id)
        return row["result"] if (row := values.get((metric_id, group_hash, run.date))) else math.nan

    def drifted(group_hash: str, verdicts: Mapping[datetime, Row]) -> Distribution | None:
        check = own[-1].checks[check_id]
        date = max(verdicts, key=lambda date: (verdicts[date]["status"] == Status.FAILURE, date))
        keys = ((check["base_metric"], group_hash, run.date) for run in own if is_drift(check))
        found = [(key[2], values[key]) for key in keys if key in values]
        return distribution(found, date, verdicts[date]) if found else None

    def reading(run: RunView, row: Row | None) -> Reading | None:
        if row is None or check_id not in run.checks:
            return None
        whole = run.checks[check_id]
        if not is_expression(whole):
            return judged(value(run, row["group_hash"], whole["base_metric"]), row)
        check = {name: whole[name] for name in ("check_name", "base_metric", "compared_metric")} | row
        found = list(check_readings(run, check, partial(value, run, row["group_hash"])).values())
        first = found[0]
        return first if first.verdict == state_of(row) else replace(first, verdict=state_of(row))

    groups = [
        GroupHistory(
            parse_group(next(reversed(rows.values()))["group_values"]),
            [reading(run, rows.get(run.date)) for run in runs],
            now.get(group_hash),
            drifted(group_hash, rows),
        )
        for group_hash, rows in by_group.items()
        if rows
    ]
    return GroupMap(groups, len(hashes), pager)


def _worst_first(now: Mapping[str, Row], known: Sequence[Row]) -> list[str]:
    failures = Counter(row["group_hash"] for row in known if row["status"] != Status.SUCCESS)

    def place(group_hash: str) -> tuple[int, int, bool, str]:
        row = now.get(group_hash)
        state = state_of(row) if row and row["status"] != Status.SUCCESS else "passed"
        return STATES.index(state), -failures[group_hash], not row, row["group_values"] if row else group_hash

    return sorted({*now, *(row["group_hash"] for row in known)}, key=place)
