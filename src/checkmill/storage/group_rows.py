"""Between the results of groups and their rows. A metric may have 100,000, so each text is made or read once."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from checkmill.groups import Group
from checkmill.results import CheckResult, MetricResult, RunResult, Seen, Status, compact_json, storable
from checkmill.storage.evidence import MARKS, ascii_json, marks_to_keep, seen_from_json, seen_to_json
from checkmill.storage.tables import GROUP_CHECKS, GROUP_METRICS

if TYPE_CHECKING:
    from checkmill.storage.rows import Row


def parse_group(group_values: str) -> Group:
    return Group(json.loads(group_values).items())


def rows_of_groups(run: RunResult, execution_date: datetime) -> dict[str, list[Row]]:
    """By table name."""
    columns_of, text, evidence = cache(_columns_of), cache(_text), cache(_evidence)
    source_rows = {metric_id: _source_rows(whole) for metric_id, whole in run.metrics.items()}
    metrics = [
        {
            "metric_id": text(each.metric_id),
            "metric_name": each.metric_name,
            "metric_kind": each.kind,
            **columns_of(each.group),
            "group_rows": each.group_rows or 0,
            "result": each.result,
            "additional_result": text(each.additional_result),
            "error_count": each.error_count,
            "evidence": None
            if _is_usual(each, source_rows.get(each.metric_id))
            else evidence(each.computed, each.seen),
            "execution_date": execution_date,
        }
        for each in run.group_metrics
    ]
    checks = [
        {
            "check_id": text(each.check_id),
            **columns_of(each.group),
            "compared_threshold": each.compared_threshold,
            "lower_bound": each.lower_bound,
            "upper_bound": each.upper_bound,
            "status": each.status.value,
            "message": storable(each.message),
            "marks": ascii_json(marks) if (marks := marks_to_keep(each)) else None,
            "execution_date": execution_date,
        }
        for each in run.group_checks
    ]
    return {GROUP_METRICS.name: metrics, GROUP_CHECKS.name: checks}


def group_metrics(rows: Iterable[Row], wholes: Mapping[str, MetricResult]) -> list[MetricResult]:
    """The results of the metrics in `wholes`, which has each one's record for the whole source, by its id."""
    group_of = cache(parse_group)

    def rebuilt(row: Row) -> MetricResult:
        whole = wholes[row["metric_id"]]
        if row["evidence"]:
            evidence = json.loads(row["evidence"])
            computed, seen = evidence["computed"], evidence["seen"] and seen_from_json(evidence["seen"])
        else:
            usual = Seen(rows=row["group_rows"], source_rows=_source_rows(whole))
            computed, seen = True, usual if row["metric_kind"] == "regular" else None
        own = {name: row[name] for name in ("group_rows", "result", "additional_result", "error_count")}
        return replace(whole, group=group_of(row["group_values"]), computed=computed, seen=seen, **own)

    return [rebuilt(row) for row in rows if row["metric_id"] in wholes]


def group_checks(rows: Iterable[Row], wholes: Mapping[str, CheckResult]) -> list[CheckResult]:
    """The verdicts of the checks in `wholes`, which has the record that sums each one up, by its id."""
    group_of = cache(parse_group)

    def rebuilt(row: Row) -> CheckResult:
        whole, status, marks = wholes[row["check_id"]], Status(row["status"]), json.loads(row["marks"] or "[]")
        own: dict[str, Any] = {mark: mark in marks for mark in MARKS}
        own |= {name: row[name] for name in ("compared_threshold", "lower_bound", "upper_bound")}
        own["is_warning"] |= whole.is_warning
        return replace(whole, group=group_of(row["group_values"]), status=status, message=row["message"] or "", **own)

    return [rebuilt(row) for row in rows if row["check_id"] in wholes]


def _columns_of(group: Group) -> Row:
    values = compact_json(group)
    return {
        "group_hash": group.digest,
        "group_values": values if storable(values) == values else ascii_json(group),
    }


def _text(text: str | None) -> str | None:
    return text and storable(text)


def _source_rows(whole: MetricResult) -> int | None:
    return whole.seen.source_rows if whole.seen else None


def _is_usual(metric: MetricResult, source_rows: int | None) -> bool:
    """Whether the row's other columns and the whole source's record say all that its evidence would."""
    seen = metric.seen
    if seen is None or metric.kind != "regular":
        return metric.computed and seen is None and metric.kind != "regular"
    is_plain = not seen.unreadable and seen.at_most is None and seen.latest is None
    return metric.computed and is_plain and (seen.rows, seen.source_rows) == (metric.group_rows, source_rows)


def _evidence(computed: bool, seen: Seen | None) -> str:
    return ascii_json({"computed": computed, "seen": seen and seen_to_json(seen)})
