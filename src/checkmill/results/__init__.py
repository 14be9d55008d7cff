"""What a run finds. A record's fields are named after the columns that store them."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from json.encoder import encode_basestring as _quoted
from typing import Any

from checkmill.errors import CheckmillError, ChecksFailedError, ConfigError
from checkmill.frozen import frozen
from checkmill.groups import WHOLE, Group, SeriesKey
from checkmill.history import MetricKind
from checkmill.wording import counted, did_you_mean, listing, show_age, show_number

PROFILE = "PROFILE"
"""The name of the metric whose `additional_result` is a distribution, as JSON."""


class Status(StrEnum):
    SUCCESS = "Success"
    FAILURE = "Failure"
    ERROR = "Error"
    """It could not be judged or computed."""


compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def storable(text: str) -> str:
    """Text as every backend can hold it. PostgreSQL refuses NUL, and a file name may not be valid Unicode."""
    return text.encode(errors="replace").decode().replace("\0", "\N{SYMBOL FOR NULL}")


@frozen(kw_only=True)
class Unreadable:
    """The cells of one column that are neither null nor NaN, and that a metric cannot read as it needs."""

    column: str
    cells: int
    wanted: str
    """Such as "a number"."""
    spelling: str | None = None
    """How they seem to be written, and what reads that. It quotes no cell."""
    in_filter: bool = False
    """Whether it is a filter that reads them, and so cannot tell if their rows belong."""
    slice_of: str | None = None
    """The id of a source, if it is its slice that reads them."""

    def told_of(self, metric_id: str) -> str:
        reader = f"The filter of metric '{metric_id}'" if self.in_filter else f"Metric '{metric_id}'"
        reader = f"The slice of source '{self.slice_of}'" if self.slice_of else reader
        spelling = f" ({self.spelling})" if self.spelling else ""
        return f"{reader} cannot read {counted(self.cells, 'cell')} of '{self.column}' as {self.wanted}{spelling}"


@frozen(kw_only=True)
class Seen:
    """What a regular metric looked at. A check passes only on this evidence."""

    rows: int
    """Those that pass its filter."""
    source_rows: int | None = None
    """None if it has some, and the filters spared it from reading all of them."""
    unreadable: tuple[Unreadable, ...] = ()
    at_most: float | None = None
    """For a count with unreadable cells: its result if they all met the condition."""
    latest: str | None = None
    """The date that `freshness` measures from, unless its column is sensitive."""


@frozen(kw_only=True)
class MetricResult:
    kind: MetricKind
    metric_id: str
    metric_name: str
    result: float
    additional_result: str | None = None
    """The value at a `topN` rank, or why the result is NaN."""
    description: str | None = None
    metadata: tuple[str, ...] = ()
    source_id: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    params: Mapping[str, Any] | None = None
    formula: str | None = None
    error_count: int | None = None
    """The exact number of rows in error, for a regular metric."""
    computed: bool = True
    """False if a fault, rather than a lack of data, made the result NaN."""
    seen: Seen | None = None
    """For a regular metric that was computed."""
    has_nan_input: bool = False
    """It is NaN because a metric in its formula is, and `additional_result` names the first of those."""
    is_learning: bool = False
    """A group's result is NaN only because the group has too little history."""
    rank: int | None = None
    """Of a `topN`'s record, from 1."""
    group: Group = WHOLE
    group_rows: int | None = None
    """For a group: how many rows the result rests on. For a formula, that is the most among its grouped metrics."""

    def show(self, number: float, *apart_from: float) -> str:
        """A number that this metric is compared with, in the metric's unit."""
        return (show_age if self.metric_name == "FRESHNESS" else show_number)(number, *apart_from)

    def statement(self, *apart_from: float) -> str:
        """Such as `rows is 12`."""
        latest = f" (the latest value is {self.seen.latest})" if self.seen and self.seen.latest else ""
        return f"{self.metric_id} is {self.show(self.result, *apart_from)}{latest}"

    @property
    def note(self) -> str | None:
        """The `additional_result`, if it is for people to read."""
        return None if self.metric_name == PROFILE and not math.isnan(self.result) else self.additional_result

    @property
    def is_rank(self) -> bool:
        """Whether this is a rank of a `topN` that holds a value."""
        return self.rank is not None and not math.isnan(self.result)

    def at_rank(self, rank: int, **fields: Any) -> "MetricResult":
        """One record of a `topN`. Checkita's table has no column for the rank, so the name shows it too."""
        return replace(self, metric_name=f"TOP_N_{rank}", rank=rank, **fields)


@frozen(kw_only=True)
class Explanation:
    """A segment of the rows that holds most of a check's trouble, and few of the other rows."""

    segment: Group
    text: str
    """A whole sentence, such as `Mostly where carrier = EV: 97% of the failing rows, and 14% of all.`"""
    share_of_trouble: float
    share_of_rows: float


@frozen(kw_only=True)
class CheckResult:
    check_id: str
    check_name: str
    status: Status
    message: str
    is_critical: bool = False
    is_warning: bool = False
    """The job says `isCritical: false`, so by default its failure does not fail the run."""
    is_learning: bool = False
    """It passed only because it has too little history to judge by."""
    is_new_level: bool = False
    """It passed because a lasting change is now taken for normal, and not because the metric went back."""
    is_idle: bool = False
    """It passed at a time when its metric is usually near 0, which does not show that a failure is over."""
    is_in_empty_window: bool = False
    """It is an error because a stream had no records, whatever its metrics are."""
    lacks_records: bool = False
    """A stream left some of them out, or could not read them, so it cannot pass."""
    is_muted: bool = False
    """Somebody has muted it, so it sends nothing and does not count for the exit code."""
    outgrew_mute: bool = False
    """Somebody has muted it, but it has become twice as bad since, or can no longer be judged, and so counts again."""
    muted_at: datetime | None = None
    """When the mute that covers it was made, whether or not it has outgrown that."""
    badness: float | None = None
    """Of a failure that can be measured. It is above 0, and twice the number is twice as bad."""
    explanation: tuple[Explanation, ...] = ()
    """Where its trouble lies, best first."""
    description: str | None = None
    metadata: tuple[str, ...] = ()
    source_id: tuple[str, ...] = ()
    expected: str | None = None
    """Set for a load check, and for no other."""
    base_metric: str | None = None
    compared_metric: tuple[str, ...] = ()
    compared_threshold: float | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    group: Group = WHOLE

    @property
    def is_load_check(self) -> bool:
        return self.expected is not None

    @property
    def passed(self) -> bool:
        return self.status is Status.SUCCESS

    @property
    def needs_attention(self) -> bool:
        return not self.passed and not self.is_muted


@dataclass(frozen=True, kw_only=True, slots=True)
class ErrorRow:
    """A row that a metric found in error, or the reason that the metric could not be computed."""

    metric_id: str
    status: Status
    message: str
    row_data: Mapping[str, str]
    source_id: tuple[str, ...] = ()
    source_key_fields: tuple[str, ...] = ()
    metric_columns: tuple[str, ...] = ()

    @property
    def error_hash(self) -> str:
        return json_and_hash(self)[1]


def json_and_hash(error: ErrorRow) -> tuple[str, str]:
    """Its `row_data` as JSON, and its hash. `compact_json` gives the same text, but is slow to start on each row."""
    data = "{" + ",".join([f"{_quoted(name)}:{_quoted(cell)}" for name, cell in error.row_data.items()]) + "}"
    text = error.metric_id + error.status + error.message + data
    return data, hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


@frozen
class Delivery:
    """What became of one target for one recipient or destination."""

    target: str
    destination: str
    error: str | None
    is_waiting: bool
    """It is still in the outbox, and the next run will try again."""
    reference_date: datetime
    """Of the run that it tells of, which may be an earlier one."""
    cuts: tuple[str, ...] = ()
    """A sentence, with both numbers, for each limit that kept rows out of what was delivered."""


@frozen
class Finding:
    """The rows of one metric that are at fault for a check that did not pass."""

    metric_id: str
    count: int
    text: str
    rows: Sequence[ErrorRow]
    """The first few."""


@frozen
class WrittenFile:
    """A source's `rejects` or `accepted`."""

    path: str
    rows: int
    is_rejects: bool


@frozen
class KeptRows:
    """All the failing rows of one rule."""

    table: Any
    """In Arrow. The rules of a source share one."""
    are_own: Any = None
    """A boolean for each row of the table. None if all are."""


@frozen(kw_only=True)
class JobState:
    job: Mapping[str, Any]
    version_info: Mapping[str, str]

    @property
    def config(self) -> Mapping[str, Any]:
        """Under its key in a job file, where Checkita's consumers look for it."""
        return {"jobConfig": self.job}


@frozen(kw_only=True)
class RunResult:
    job_id: str
    reference_date: datetime
    execution_date: datetime
    metric_records: tuple[MetricResult, ...]
    """Every metric record, with one for each rank of a `topN`."""
    checks: tuple[CheckResult, ...]
    """Load checks, then the others."""
    errors: tuple[ErrorRow, ...]
    group_metrics: tuple[MetricResult, ...] = ()
    """A record for each group of each grouped metric. `metric_records` has the whole source's."""
    group_checks: tuple[CheckResult, ...] = ()
    """A verdict on each group that was judged. `checks` has the one that sums them up."""
    problems: tuple[str, ...] = ()
    """Why the run is incomplete: each source, metric or save that failed."""
    skipped_checks: tuple[str, ...] = ()
    """Ids of the checks that need a storage, when there is none. They end in `Error`."""
    findings: Mapping[str, Sequence[Finding]] = field(default_factory=dict)
    """By check id."""
    timed_out: bool = False
    """Whether `engine.timeout` cut its measuring short."""
    saved: bool = False
    deliveries: tuple[Delivery, ...] = ()
    files: tuple[WrittenFile, ...] = ()
    source_ids: tuple[str, ...] = ()
    job_state: JobState = field(compare=False)
    kept_rows: Mapping[str, KeptRows] = field(default_factory=dict, compare=False)
    """By metric id, from `checkmill.check`."""
    most_error_rows: int = field(default=0, compare=False)
    """The `errorDumpSize`, where it is known."""

    @cached_property
    def metrics(self) -> Mapping[str, MetricResult]:
        """Records by metric id. A `topN` gives its first rank."""
        return {each.metric_id: each for each in self.metric_records if each.rank in (None, 1)}

    @property
    def complete(self) -> bool:
        return not self.problems

    @property
    def ok(self) -> bool:
        """Whether the run was complete and every check succeeded or is muted."""
        return self.complete and not any(check.needs_attention for check in self.checks)

    def raise_for_failures(self) -> None:
        """Raise `ChecksFailedError` unless the result is `ok`, whatever the tolerance."""
        if not self.ok:
            failed = [f"{check.check_id}: {check.message}" for check in self.checks if check.needs_attention]
            raise ChecksFailedError("\n- ".join([self._headline(), *self.problems, *failed]))

    def failing_rows(self, rule_id: str) -> Any:
        """All the rows that fail a rule, whatever its limits, as an Arrow table. Sensitive columns are masked.

        After `checkmill.check` they have every column, in its own type. After `checkmill.run`, and for `sameAs`,
        they are the error rows, whose cells are text.

        Raises:
            ConfigError: No rule, check or metric has this id.
            CheckmillError: The rule could not be computed, is not about rows, or has more rows than were kept.
        """
        import pyarrow as pa

        checks = {each.check_id: each for each in self.checks}
        check, metric = checks.get(rule_id), self.metrics.get(rule_id)
        if not check and not metric:
            known = [*dict.fromkeys([*checks, *self.metrics])]
            hint = did_you_mean(rule_id, known) or f"; the ids are {listing(known)}"
            raise ConfigError(f"there is no rule '{rule_id}'{hint}")
        if check:
            metric = self.metrics.get(check.base_metric or "") if check.check_name == "WITHIN_LIMITS" else None
        if metric and (kept := self.kept_rows.get(metric.metric_id)):
            return kept.table if kept.are_own is None else kept.table.filter(kept.are_own)
        if metric and metric.error_count:
            rows = self._error_rows(metric)
            names = dict.fromkeys(name for row in rows for name in row)
            return pa.table({name: pa.array([row.get(name) for row in rows], pa.string()) for name in names})
        if check and not check.passed:
            why = "could not be judged" if check.status is Status.ERROR else "is not a rule about rows"
            raise CheckmillError(f"'{rule_id}' {why}, so it has no failing rows to give. {check.message}")
        if metric and not metric.computed:
            raise CheckmillError(f"'{rule_id}' could not be computed: {metric.additional_result}")
        return pa.table({})

    def _error_rows(self, metric: MetricResult) -> list[Mapping[str, str]]:
        rows = [each.row_data for each in self.errors if each.metric_id == metric.metric_id]
        # A repeated key is one error row, and several failing rows.
        has_all_keys = metric.metric_name == "DIFFERING_ROWS" and 0 < len(rows) < self.most_error_rows
        if len(rows) != metric.error_count and not has_all_keys:
            raise CheckmillError(
                f"'{metric.metric_id}' has {counted(metric.error_count or 0, 'failing row')}, and this result holds "
                f"only {len(rows):,}, in its errors; checkmill.check and a table's rejects give all the rows of a "
                "rule about rows"
            )
        return rows

    def __repr__(self) -> str:
        return f"<RunResult {self._headline()}>"

    def _repr_html_(self) -> str:
        from checkmill.results.notebook import as_html

        return as_html(self, self._headline())

    def _headline(self) -> str:
        passed = sum(check.passed for check in self.checks)
        when = self.reference_date.isoformat()
        state = "" if self.complete else "; the run is incomplete"
        return f"{self.job_id} at {when}: {passed} of {len(self.checks)} checks passed{state}"


Values = Mapping[SeriesKey, Sequence[MetricResult]]
"""Each series has one record, except that of a `topN`, which has its ranks in order."""


def by_series(records: Iterable[MetricResult]) -> Values:
    values: dict[SeriesKey, list[MetricResult]] = {}
    for record in records:
        values.setdefault(SeriesKey(record.metric_id, record.group), []).append(record)
    return values


def sources_beneath(metrics: Iterable[MetricResult]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source for metric in metrics for source in metric.source_id))
