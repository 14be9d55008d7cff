"""What stored checks say when they are taken together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from checkmill.report.charts import Reading
from checkmill.report.runs import STATES, RunView, is_expression, metrics_of
from checkmill.results import Status
from checkmill.storage.excerpts import state_of
from checkmill.storage.rows import Row
from checkmill.syntax.formulas import Compared, Lookup, compare_sides

_PASSING = {"status": Status.SUCCESS.value}


@dataclass(frozen=True, order=True)
class Incident:
    """Runs in a row that had failures, by their indexes."""

    failures: int
    first: int
    last: int


def reading(value: float, checks: Sequence[Row]) -> Reading:
    """What all of the checks allow, and the worst of their verdicts. If no value suits all, what the worst allows."""
    each = [judged(value, check) for check in sorted(checks, key=worst_first)]
    lower = max((own.lower for own in each if own.lower is not None), default=None)
    upper = min((own.upper for own in each if own.upper is not None), default=None)
    if lower is not None and upper is not None and lower > upper:
        lower, upper = next((own.lower, own.upper) for own in each if own.allowed)
    return Reading(value, lower, upper, each[0].verdict if each else None)


def judged(value: float, check: Row) -> Reading:
    """By one check."""
    lower, upper = check.get("lower_bound"), check.get("upper_bound")
    lower = None if lower is None or math.isnan(lower) else lower
    upper = None if upper is None or math.isnan(upper) else upper
    if lower is not None and upper is not None and lower > upper:
        lower = upper = None
    return Reading(value, lower, upper, state_of(check))


def check_readings(run: RunView, check: Row, value: Lookup | None = None) -> dict[str, Reading]:
    """By what is charted: each thing that an expression compares, or with no name, the base metric.

    `value` looks up the metrics, if the check is a group's.
    """
    value = value or run.value
    if not is_expression(check):
        return {"": judged(value(check["base_metric"]), check)} if check.get("base_metric") else {}
    if found := side_readings(check, _sides(run, check, value)):
        return found
    named = metrics_of(check)
    return {each: Reading(value(each), verdict=state_of(check) if len(named) == 1 else None) for each in named}


def side_readings(check: Row, sides: Sequence[Compared]) -> dict[str, Reading]:
    return {
        each.subject.plain_text: judged(each.value, _as_check(check, each)) for each in sides if each.subject.metrics
    }


def checks_on(run: RunView, metric_id: str) -> Iterator[Row]:
    """The verdicts on a metric. An expression has one only where it holds something against this very metric."""
    for check in run.checks.values():
        if not is_expression(check):
            yield from [check] * (check.get("base_metric") == metric_id)
        elif metric_id in metrics_of(check):
            for side in (each for each in _sides(run, check, run.value) if each.metrics == (metric_id,)):
                is_bare = side.subject.plain_text == metric_id
                yield _as_check(check, side) | ({} if is_bare else {"lower_bound": None, "upper_bound": None})
            is_blamed = metric_id in run.details.blamed.get(check["check_id"], ())
            yield check if is_blamed or metrics_of(check) == [metric_id] else check | _PASSING


def _sides(run: RunView, check: Row, value: Lookup) -> Sequence[Compared]:
    if not (formula := run.formulas.get(check["check_id"])):
        return ()
    rows = (row for metric_id in formula.metrics for row in run.metrics.get(metric_id, ()))
    return compare_sides(formula, value, [row["metric_id"] for row in rows if row.get("metric_name") == "ROW_COUNT"])


def _as_check(check: Row, side: Compared) -> Row:
    is_cleared = side.holds and check["status"] == Status.FAILURE
    return check | {"lower_bound": side.lower, "upper_bound": side.upper} | (_PASSING if is_cleared else {})


def worst_first(check: Row) -> tuple[int, bool, str]:
    return STATES.index(state_of(check)), not check.get("is_critical"), check["check_id"]


def worst_incident(failures: Sequence[int]) -> Incident | None:
    stretches = (
        list(indexes) for failed, indexes in groupby(range(len(failures)), lambda n: failures[n] > 0) if failed
    )
    return max((Incident(sum(failures[n] for n in each), each[0], each[-1]) for each in stretches), default=None)


def failing_since(runs: Sequence[RunView], check_id: str) -> tuple[datetime | None, bool]:
    """The first of the results at the end that did not pass, and whether one that passed comes before it."""
    since = None
    for run in (run for run in reversed(runs) if check_id in run.checks):
        if run.checks[check_id]["status"] == Status.SUCCESS:
            return since, True
        since = run.date
    return since, False
