"""What a check had judged when its dates were marked as normal. The mark keeps it, since a rerun replaces it."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from typing import NamedTuple

from checkmill.errors import ConfigError
from checkmill.feedback import Mark
from checkmill.groups import WHOLE
from checkmill.results import Status
from checkmill.storage.excerpts import Part, Span
from checkmill.storage.group_rows import parse_group
from checkmill.storage.protocol import Store
from checkmill.storage.rows import ResultSet, Row
from checkmill.storage.tables import (
    CHECKS,
    COMPOSED_METRICS,
    GROUP_CHECKS,
    GROUP_METRICS,
    REGULAR_METRICS,
    TREND_METRICS,
    rank_of,
)

_ROOM, _ROOM_IF_PASSED = 300_000, 30_000
"""In characters of the ledger, which every run reads. A result that passed needs its mark only if the check changes."""
_METRIC_TABLES = (REGULAR_METRICS, COMPOSED_METRICS, TREND_METRICS)


class _Judged(NamedTuple):
    date: str
    group_key: str
    value: float | str
    has_passed: bool


def with_accepted(store: Store, job_id: str, mark: Mark) -> Mark:
    """With every failure, and then the latest of the other results for which there is room."""
    span, of_check = Span([job_id], mark.first, mark.last), ("check_id", [mark.check_id])
    checks = Part(CHECKS, ("check_name", "base_metric", "status"), of_check)
    bases = {row["base_metric"] for run in store.excerpts(span, [checks]) for row in run.rows.get(CHECKS.name, ())}
    parts = [checks, Part(GROUP_CHECKS, ("group_values", "status"), of_check)]
    parts += [Part(table, ("result",), ("metric_id", bases)) for table in (*_METRIC_TABLES, GROUP_METRICS)]
    found = [each for run in reversed(store.excerpts(span, parts)) for each in _judged_in(run, mark)]
    accepted: dict[str, dict[str, float | str]] = {}
    size = 0
    for each in sorted(found, key=lambda it: it.has_passed):
        size += len(json.dumps({each.group_key: each.value})) + len(each.date) * (each.date not in accepted)
        if size <= (_ROOM_IF_PASSED if each.has_passed else _ROOM):
            accepted.setdefault(each.date, {})[each.group_key] = each.value
        elif not each.has_passed:
            raise ConfigError("that is more failures than one mark can keep; mark a shorter period, or one --group")
    return replace(mark, accepted=accepted)


def _judged_in(run: ResultSet, mark: Mark) -> Iterator[_Judged]:
    date = run.run.reference_date.astimezone(UTC).isoformat()
    for check in run.rows.get(CHECKS.name, ()):
        metrics: dict[str | None, list[Row]] = {}
        for row in (row for table in (*_METRIC_TABLES, GROUP_METRICS) for row in run.rows.get(table.name, ())):
            if row["metric_id"] == check["base_metric"]:
                metrics.setdefault(row.get("group_hash"), []).append(row)
        for verdict in run.rows.get(GROUP_CHECKS.name) or [check]:
            group = WHOLE if verdict is check else parse_group(verdict["group_values"])
            value = _value(check["check_name"], metrics.get(verdict.get("group_hash"), ()))
            if value is not None and mark.is_for(mark.check_id, group):
                yield _Judged(date, group.key, value, verdict["status"] == Status.SUCCESS.value)


def _value(check_name: str, rows: Sequence[Row]) -> float | str | None:
    if not rows or not math.isfinite(rows[0]["result"]):
        return None
    if check_name == "TOP_N_RANK":
        return json.dumps([row["additional_result"] or "" for row in sorted(rows, key=rank_of)])
    value: float | str | None = rows[0]["additional_result" if check_name == "DRIFT" else "result"]
    return value
