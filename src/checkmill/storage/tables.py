"""The result tables: Checkita's seven, and two for groups. SQL schemas and the unified JSON derive from these."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import Any

from checkmill.frozen import frozen
from checkmill.results import RunResult


class Kind(Enum):
    ID = auto()
    """Short text that can be part of a key."""
    TEXT = auto()
    LIST = auto()
    """Ids or names, as a compact JSON array."""
    OBJECT = auto()
    """A JSON object."""
    DOUBLE = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    TIMESTAMP = auto()


BLANKS = {Kind.ID: "", Kind.TEXT: "", Kind.LIST: "[]", Kind.OBJECT: "{}", Kind.INTEGER: 0, Kind.BOOLEAN: False}
"""What stands for a required value that an adopted row lacks."""


@frozen
class Column:
    name: str
    kind: Kind
    nullable: bool = False


@frozen
class Table:
    name: str
    entity_type: str
    columns: tuple[Column, ...]
    """Besides `RUN_COLUMNS`."""
    key: tuple[str, ...]
    """Unique together with `job_id` and `reference_date`."""
    records: Callable[[RunResult], Iterable[object]]
    fields: tuple[str, ...] = ()
    """What a record shows in the unified JSON, if not its columns."""

    def values(self, record: object) -> dict[str, Any]:
        """A record's value for each column, or for each of `fields`."""
        values = {name: getattr(record, name) for name in self.fields or (column.name for column in self.columns)}
        if "source_id" in self.named(Kind.ID):
            (values["source_id"],) = values["source_id"]  # a load check's source is stored bare
        return values

    @property
    def file_columns(self) -> tuple[Column, ...]:
        """Of a Parquet file or a Hive table, where the job's id is in the name of the folder."""
        return (*self.columns, *(column for column in RUN_COLUMNS if column.name != "job_id"))

    def named(self, kind: Kind) -> tuple[str, ...]:
        """The names of the columns of a kind."""
        return self._names[kind]

    @cached_property
    def _names(self) -> dict[Kind, tuple[str, ...]]:
        return {kind: tuple(column.name for column in self.columns if column.kind is kind) for kind in Kind}


RUN_COLUMNS = (
    Column("job_id", Kind.ID),
    Column("reference_date", Kind.TIMESTAMP),
    Column("execution_date", Kind.TIMESTAMP),
)
UNIFIED_COLUMNS = ("jobId", "referenceDate", "executionDate", "entityType", "data")
"""Of the one table in which targets hold every kind of record."""

_NOTES = (Column("description", Kind.TEXT, True), Column("metadata", Kind.LIST, True))
_METRIC = (
    Column("metric_id", Kind.ID),
    Column("metric_name", Kind.ID),
    *_NOTES,
    Column("source_id", Kind.LIST),
)
_RESULT = (Column("result", Kind.DOUBLE), Column("additional_result", Kind.TEXT, True))
_PARAMS = Column("params", Kind.OBJECT, True)
_CHECK = (Column("check_id", Kind.ID), Column("check_name", Kind.ID), *_NOTES)
_BOUNDS = tuple(Column(name, Kind.DOUBLE, True) for name in ("compared_threshold", "lower_bound", "upper_bound"))
_OUTCOME = (Column("status", Kind.ID), Column("message", Kind.TEXT, True))
_VERDICT = (*_OUTCOME, Column("is_critical", Kind.BOOLEAN))
_GROUP = (Column("group_hash", Kind.ID), Column("group_values", Kind.OBJECT))


def _metrics(kind: str) -> Callable[[RunResult], Iterable[object]]:
    return lambda run: (record for record in run.metric_records if record.kind == kind)


REGULAR_METRICS = Table(
    "results_metric_regular",
    "regularMetricResult",
    (*_METRIC, Column("column_names", Kind.LIST, True), _PARAMS, *_RESULT),
    ("metric_id", "metric_name"),
    _metrics("regular"),
)
COMPOSED_METRICS = Table(
    "results_metric_composed",
    "composedMetricResult",
    (*_METRIC, Column("formula", Kind.TEXT), *_RESULT),
    ("metric_id",),
    _metrics("composed"),
)
TREND_METRICS = Table(
    "results_metric_trend",
    "trendMetricResult",
    (*_METRIC, _PARAMS, *_RESULT),
    ("metric_id",),
    _metrics("trend"),
)
METRIC_ERRORS = Table(
    "results_metric_error",
    "metricError",
    (
        Column("metric_id", Kind.ID),
        *(Column(name, Kind.LIST, True) for name in ("source_id", "source_key_fields", "metric_columns")),
        Column("status", Kind.ID),
        Column("message", Kind.TEXT),
        Column("row_data", Kind.OBJECT),
        Column("error_hash", Kind.ID),
    ),
    ("error_hash",),
    lambda run: run.errors,
)
LOAD_CHECKS = Table(
    "results_check_load",
    "loadCheckResult",
    (*_CHECK, Column("source_id", Kind.ID), Column("expected", Kind.TEXT), *_VERDICT),
    ("check_id",),
    lambda run: (check for check in run.checks if check.is_load_check),
)
CHECKS = Table(
    "results_check",
    "checkResult",
    (
        *_CHECK,
        Column("source_id", Kind.LIST),
        Column("base_metric", Kind.ID),
        Column("compared_metric", Kind.LIST, True),
        *_BOUNDS,
        *_VERDICT,
    ),
    ("check_id",),
    lambda run: (check for check in run.checks if not check.is_load_check),
)
JOB_STATE = Table(
    "job_state",
    "jobState",
    (Column("config", Kind.OBJECT), Column("version_info", Kind.OBJECT)),
    (),
    lambda run: [run.job_state],
)
GROUP_METRICS = Table(
    "results_metric_group",
    "groupMetricResult",
    (
        *(Column(name, Kind.ID) for name in ("metric_id", "metric_name", "metric_kind")),
        *_GROUP,
        Column("group_rows", Kind.INTEGER),
        *_RESULT,
        Column("error_count", Kind.INTEGER, True),
        Column("evidence", Kind.OBJECT, True),
    ),
    ("metric_id", "group_hash"),
    lambda run: run.group_metrics,
    ("metric_id", "metric_name", "source_id", "group", "group_rows", "result", "additional_result"),
)
GROUP_CHECKS = Table(
    "results_check_group",
    "groupCheckResult",
    (Column("check_id", Kind.ID), *_GROUP, *_BOUNDS, *_OUTCOME, Column("marks", Kind.LIST, True)),
    ("check_id", "group_hash"),
    lambda run: run.group_checks,
    ("check_id", "check_name", "source_id", "base_metric", "group", *(each.name for each in (*_BOUNDS, *_VERDICT))),
)

CHECKITA_TABLES = (REGULAR_METRICS, COMPOSED_METRICS, TREND_METRICS, METRIC_ERRORS, LOAD_CHECKS, CHECKS, JOB_STATE)
GROUP_TABLES = (GROUP_METRICS, GROUP_CHECKS)
"""Checkita does not know of them. When it runs a date again, their rows of that date no longer count."""
TABLES = (*CHECKITA_TABLES, *GROUP_TABLES)


def rank_of(metric: Mapping[str, Any]) -> int:
    """Of a stored row: 0 for anything but a rank of a `topN`."""
    name, _, rank = metric.get("metric_name", "").rpartition("_")
    return int(rank) if name == "TOP_N" and rank.isdecimal() else 0
