"""A run as the history tools see it, whether it comes from a store or has just been made."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, Self

from checkmill.groups import Group
from checkmill.model import as_mapping
from checkmill.results import PROFILE, RunResult, Status, storable
from checkmill.secrets import masked, masked_text
from checkmill.storage.details import Details
from checkmill.storage.evidence import decode_marks
from checkmill.storage.excerpts import CHECK_TABLES, Tally, state_of
from checkmill.storage.group_rows import parse_group
from checkmill.storage.rows import ResultSet, Row, StoredRun, job_in
from checkmill.storage.tables import COMPOSED_METRICS, JOB_STATE, REGULAR_METRICS, TREND_METRICS, rank_of
from checkmill.syntax.formulas import Formula, metrics_named, parse_formula

METRIC_TABLES = (REGULAR_METRICS, COMPOSED_METRICS, TREND_METRICS)

STATES = ("incomplete", "failed", "error", "late", "warned", "muted", "unchecked", "learning", "passed", "removed")
"""Of checks, runs and jobs, gravest first."""
TROUBLES = ("failed", "error", "warned", "muted")
"""Those of a check that did not succeed."""

_SUCCESS = Status.SUCCESS.value
_PHRASES = {"error": "could not be judged", "learning": "still learning"}


@dataclass(frozen=True)
class RunView:
    """Its rows have only the columns that were read."""

    job_id: str
    stored: StoredRun
    checks: Mapping[str, Row]
    metrics: Mapping[str, Sequence[Row]]
    """A row for each rank of a `topN`, in order."""
    state: Row = field(default_factory=dict)
    stored_details: str | None = None

    @classmethod
    def from_store(cls, results: ResultSet) -> Self:
        marks = decode_marks(results.check_marks)
        rows = (row for table in CHECK_TABLES for row in results.rows.get(table.name, ()))
        checks = ({**row, **marks[row["check_id"]]} if row["check_id"] in marks else row for row in rows)
        metrics = (row for table in METRIC_TABLES for row in results.rows.get(table.name, ()))
        state = next(iter(results.rows.get(JOB_STATE.name, ())), {})
        return cls(results.job_id, results.run, _by_check(checks), _by_metric(metrics), state, results.details)

    @classmethod
    def from_result(cls, result: RunResult) -> Self:
        # Runs of one process share their job file, so there is no change of configuration to find.
        job = result.job_state.job
        config = {"jobDescription": job.get("jobDescription"), "checks": {"expression": _expressions(job)}}
        return cls(
            result.job_id,
            StoredRun(result.reference_date, result.execution_date, result.complete),
            _by_check(map(vars, result.checks)),
            _by_metric(map(vars, result.metric_records)),
            {"config": json.dumps(config)},
            Details.of(result).encode(),
        )

    @property
    def date(self) -> datetime:
        return self.stored.reference_date

    @cached_property
    def details(self) -> Details:
        return Details.decode(self.stored_details)

    @cached_property
    def counts(self) -> Counter[str]:
        """Of its checks, by state."""
        return Counter(map(state_of, self.checks.values()))

    @property
    def tally(self) -> Tally:
        return Tally.of(self.stored, self.counts)

    @cached_property
    def formulas(self) -> Mapping[str, Formula]:
        """Of its expression checks, by id. Only the configuration has them."""
        entries = _expressions(job_in(as_object(self.state.get("config"))))
        return {str(each.get("id")): found for each in entries if (found := _condition(str(each.get("formula"))))}

    @cached_property
    def failing(self) -> list[str]:
        return sorted(check_id for check_id, check in self.checks.items() if check["status"] != _SUCCESS)

    @property
    def failing_in_groups(self) -> set[str]:
        """The checks that may have groups which did not pass."""
        return {check_id for check_id in self.failing if may_have_groups(self.checks[check_id])}

    @property
    def learning(self) -> list[str]:
        return sorted(check_id for check_id, check in self.checks.items() if check.get("is_learning"))

    @property
    def description(self) -> str | None:
        description = job_in(as_object(self.state.get("config"))).get("jobDescription")
        return None if description is None else masked_text(str(description))

    def value(self, metric_id: str | None) -> float:
        """NaN if the run has no such metric."""
        ranks = self.metrics.get(metric_id or "")
        return ranks[0]["result"] if ranks else math.nan

    def metrics_at_fault(self, check_id: str) -> Sequence[str]:
        """Those that may have rows to show for a check. Where none is blamed, all that it rests on."""
        if check_id not in self.failing:
            return ()
        if blamed := self.details.blamed.get(check_id):
            return blamed
        found = metrics_of(self.checks[check_id])
        for metric_id in found:
            formula = next(iter(self.metrics.get(metric_id, ())), {}).get("formula")
            found += (each for each in dict.fromkeys(metrics_named(formula or "")) if each not in found)
        if self.stored_details is None:
            return found
        return [
            each for each in found if each in self.details.error_counts and not is_expression(self.checks[check_id])
        ]


def metrics_of(check: Row) -> list[str]:
    """The ids that it names."""
    return [each for each in (check.get("base_metric"), *as_list(check.get("compared_metric"))) if each]


def may_have_groups(check: Row) -> bool:
    """The result that sums up some groups has no bounds."""
    return bool(check.get("base_metric")) and check.get("lower_bound") is None and check.get("upper_bound") is None


def is_expression(check: Row) -> bool:
    return check.get("check_name") == "EXPRESSION"


def owner_of(check: Row) -> str | None:
    return _noted(check.get("metadata"), "owner")


def runbook_of(check: Row) -> str | None:
    """Only a web address may become a link."""
    url = _noted(check.get("metadata"), "runbook")
    return url if url and url.lower().startswith(("https://", "http://")) else None


def phrase(counts: Mapping[str, int]) -> str:
    """Such as `1 failed, 2 warned, 5 passed`, as the terminal has it."""
    return ", ".join(f"{counts[each]:,} {_PHRASES.get(each, each)}" for each in STATES if counts.get(each))


def written_group(group: Group) -> str:
    """As messages write it and `--group` reads it, but never cut."""

    def written(value: str | None) -> str:
        if value is None:
            return "null"
        is_plain = value not in ("", "null") and value == value.strip() and "," not in value and value[0] != "'"
        return value if is_plain else "'" + value.replace("'", "''") + "'"

    return ", ".join(f"{column}={written(value)}" for column, value in group.items())


def with_marks(row: Row) -> Row:
    """Of a group table. A check's marks become keys of its row, as in a `RunView`."""
    marks = row.get("marks")
    return row | dict.fromkeys(json.loads(marks), True) if marks else row


def group_name(row: Row) -> str:
    """Of a row of a group table, or of a result that has just been made."""
    return written_group(row["group"] if "group" in row else parse_group(row["group_values"]))


def holds_cell(metric: Row) -> bool:
    """Whether its `additional_result` is a value of the data, as that of a `topN` is."""
    return bool(rank_of(metric) or is_profile(metric)) and not math.isnan(metric["result"])


def is_profile(metric: Row) -> bool:
    return metric.get("metric_name") == PROFILE


def outcome(tally: Tally) -> str:
    if not tally.run.complete:
        return "incomplete"
    return "unchecked" if tally.failed is None else next((each for each, n in tally.troubles.items() if n), "passed")


def run_status(tally: Tally) -> str:
    """For programs. Unlike its outcome, it is `failed` for any check that did not succeed."""
    return "failed" if (state := outcome(tally)) in TROUBLES else state


def as_list(value: str | Sequence[str] | None) -> list[str]:
    """A stored list is a JSON array, or in Checkita's older stores `[a,b]` or a bare name."""
    if not isinstance(value, str):
        return list(value or ())
    if not (value.startswith("[") and value.endswith("]")):
        return [value] if value else []
    try:
        return [str(item) for item in json.loads(value)]
    except (ValueError, RecursionError):
        return [name.strip() for name in value[1:-1].split(",")]


def shown_metadata(stored: str | Sequence[str] | None) -> list[str]:
    """Checkita stores it unmasked."""
    return list(masked(as_list(stored)))


def as_object(value: str | Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Empty for anything but an object. JSON has no NaN, so one that was stored is read as text."""
    try:
        found = json.loads(value, parse_constant=str, parse_float=_finite) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, Mapping) else {}


@lru_cache(4096)
def _noted(metadata: str | tuple[str, ...] | None, key: str) -> str | None:
    value = as_mapping(tuple(shown_metadata(metadata))).get(key)
    return value and storable(value.strip())


def _expressions(job: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """An adopted configuration may hold anything."""
    checks = job.get("checks")
    entries = checks.get("expression") if isinstance(checks, Mapping) else None
    return [each for each in entries if isinstance(each, Mapping)] if isinstance(entries, list | tuple) else []


@lru_cache(4096)
def _condition(text: str) -> Formula | None:
    with suppress(ValueError):
        return parse_formula(text, condition=True)
    return None


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _by_check(rows: Iterable[Row]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        # Checkita lets a load check share its id with another check. The one that passed must not hide the other.
        if row["check_id"] not in found or row["status"] != _SUCCESS:
            found[row["check_id"]] = row
    return found


def _by_metric(rows: Iterable[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row["metric_id"], []).append(row)
    for ranks in found.values():
        if len(ranks) > 1:
            ranks.sort(key=rank_of)
    return found
