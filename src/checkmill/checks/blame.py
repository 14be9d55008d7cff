"""Which rows explain a check that did not pass: that depends on whether each metric is too high or too low."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Literal, NamedTuple

from checkmill.checks.base import Evidence, MetricCheck
from checkmill.checks.snapshot import ExpressionResult
from checkmill.groups import Group
from checkmill.results import CheckResult, MetricResult, Status

Blame = Literal["too high", "too low", "unknown", "unreadable"]
"""What a check holds against a metric."""


class Blamed(NamedTuple):
    metric_id: str
    blame: Blame
    groups: tuple[Group, ...] = ()
    """Only the rows of these are at fault. With none, any of the source's may be."""


_MOST_TRIED_TOGETHER = 4
_MOST_BLAMED = 20
_NUDGE = 1e-6


def blames(check: MetricCheck, verdicts: Sequence[tuple[CheckResult, Evidence]]) -> list[Blamed]:
    """The regular metrics that the check rests on, nearest first. A grouped check has a verdict for each group."""
    groups: dict[tuple[str, Blame], list[Group]] = {}
    for result, evidence in verdicts:
        for metric_id, blame in _blames(check, result, evidence):
            metric = evidence.metrics[metric_id]
            if metric.group_rows != 0:
                groups.setdefault((metric_id, blame), []).extend(filter(None, [metric.group]))
    return [Blamed(metric_id, blame, tuple(own)) for (metric_id, blame), own in groups.items()]


def _blames(check: MetricCheck, result: CheckResult, evidence: Evidence) -> list[tuple[str, Blame]]:
    if result.passed:
        return []
    metrics = [each for each in evidence.beneath(_suspects(check, result)) if each.seen][:_MOST_BLAMED]
    if result.status is Status.ERROR:
        return [(each.metric_id, "unreadable") for each in metrics if each.seen and each.seen.unreadable]
    # Rows are no explanation of their own number, unless none would have been right.
    counts = [each for each in metrics if each.metric_name == "ROW_COUNT"]
    unwanted = [each for each in counts if each.result and _passes(check, evidence, {each.metric_id: 0})]
    metrics = [each for each in metrics if each.metric_name != "ROW_COUNT"]
    if result.lower_bound is None and result.upper_bound is None:
        found = _by_trying(check, evidence, metrics)
        if found:  # an empty source would pass `rows - valid < 5` too
            unwanted = [each for each in unwanted if each.seen and each.seen.rows != each.seen.source_rows]
    else:
        is_high = result.upper_bound is not None and evidence.metrics[check.metric_ids[0]].result >= result.upper_bound
        found = _by_slope(check, evidence, metrics, is_high)
    return found + [(each.metric_id, "too high") for each in unwanted]


def _suspects(check: MetricCheck, result: CheckResult) -> Sequence[str]:
    """Of a formula's comparisons, those that hold are not at fault."""
    sides = result.sides if isinstance(result, ExpressionResult) and result.status is Status.FAILURE else ()
    return [metric_id for each in sides if each.holds is False for metric_id in each.metrics] or check.metric_ids


def _by_slope(
    check: MetricCheck, evidence: Evidence, metrics: Sequence[MetricResult], is_high: bool
) -> list[tuple[str, Blame]]:
    """A metric that raises what is too high is too high itself."""

    def lead(values: Mapping[str, float]) -> float:
        supposed = evidence.supposing(check.metric_ids, values).metrics
        base, *compared = (supposed[metric_id].result for metric_id in check.metric_ids)
        return base - sum(compared)

    found: list[tuple[str, Blame]] = []
    for each in metrics:
        slope = lead({each.metric_id: each.result + max(abs(each.result), 1) * _NUDGE}) - lead({})
        way: Blame = "too high" if (slope > 0) == is_high else "too low"
        found.append((each.metric_id, way if abs(slope) > 0 else "unknown"))
    return found


def _by_trying(check: MetricCheck, evidence: Evidence, metrics: Sequence[MetricResult]) -> list[tuple[str, Blame]]:
    """A formula has no bounds. The metrics at fault are the fewest that make it pass at their least or their most."""
    for ways in sorted(_ways(len(metrics)), key=lambda ways: sum(map(bool, ways))):
        moved = [(each, way) for each, way in zip(metrics, ways, strict=True) if way]
        if moved and _passes(check, evidence, {each.metric_id: _extreme(each, way) for each, way in moved}):
            return [(each.metric_id, way) for each, way in moved]
    return [(each.metric_id, "unknown") for each in metrics]


def _ways(count: int) -> Sequence[tuple[Blame | None, ...]]:
    ways: tuple[Blame | None, ...] = (None, "too high", "too low")
    return list(product(ways, repeat=count)) if count <= _MOST_TRIED_TOGETHER else [(way,) * count for way in ways]


def _extreme(metric: MetricResult, way: Blame) -> float:
    """Its least value if it is too high; if not, that of a share or a count that leaves nothing out."""
    if way == "too high" or not metric.seen:
        return 0
    if metric.metric_name in ("COMPLETENESS", "EMPTINESS"):
        return 1
    return metric.seen.rows * len(metric.column_names)


def _passes(check: MetricCheck, evidence: Evidence, values: Mapping[str, float]) -> bool:
    return check.judge(evidence.supposing(check.metric_ids, values)).passed
