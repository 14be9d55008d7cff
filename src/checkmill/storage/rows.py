"""A run as the rows that every backend stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from checkmill.results import RunResult, compact_json
from checkmill.storage.tables import METRIC_ERRORS, TABLES, Kind, Table

Row = dict[str, Any]


@dataclass(frozen=True)
class ResultSet:
    """All that is stored for one job and reference date."""

    job_id: str
    reference_date: datetime
    execution_date: datetime
    complete: bool
    rows: Mapping[str, Sequence[Row]]
    """By table name, without the columns that are fields here."""


def result_set(run: RunResult, *, with_errors: bool) -> ResultSet:
    tables = [table for table in TABLES if with_errors or table is not METRIC_ERRORS]
    rows = {table.name: [_encode(table, record) for record in table.records(run)] for table in tables}
    return ResultSet(
        run.job_id, run.reference_date.astimezone(UTC), run.execution_date.astimezone(UTC), run.complete, rows
    )


def _encode(table: Table, record: object) -> Row:
    row = table.values(record)
    for column in table.columns:
        value = row[column.name]
        if value is not None and column.kind in (Kind.LIST, Kind.OBJECT):
            value = compact_json(value)
        # A message may quote a file name that is not valid Unicode.
        row[column.name] = value.encode(errors="replace").decode() if isinstance(value, str) else value
    return row
