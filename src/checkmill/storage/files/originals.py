"""Read the Parquet files that Checkita wrote, of any schema version."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any

import pyarrow as pa

from checkmill.errors import StorageError
from checkmill.storage.files.layout import from_millis, job_of_partition
from checkmill.storage.files.parquet import UNREADABLE, arrow_type, read_parquet, rows_of
from checkmill.storage.rows import ResultSet, Row, StoredRun
from checkmill.storage.tables import BLANKS, RUN_COLUMNS, TABLES, Kind, Table

_TABLES = {table.name: table for table in TABLES}
_FILLERS = {**BLANKS, Kind.DOUBLE: math.nan}


def conformed(table_name: str, name: str, content: bytes) -> Any:
    """The file with exactly today's columns. `name` is relative to the table's folder."""
    try:
        return _conformed(_TABLES[table_name], job_of_partition(name.partition("/")[0]), read_parquet(content))
    except UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise StorageError(f"{table_name}/{name} cannot be adopted; repair it or move it away. {cause}") from None


def _conformed(table: Table, job_id: str | None, data: Any) -> Any:
    found = {name.lower().replace("_", ""): data[name] for name in data.column_names}
    if job_id is not None:
        found["jobid"] = pa.repeat(job_id, len(data))
    columns: dict[str, Any] = {}
    for column in (*RUN_COLUMNS, *table.columns):
        values = found.get(column.name.replace("_", ""), pa.nulls(len(data)))
        values = values.cast(arrow_type(column), safe=False)
        if values.null_count and column.name in ("job_id", "reference_date", *table.key[:1]):
            raise ValueError(f"It has rows without {column.name}")
        if column.name == "execution_date":
            values = values.fill_null(columns["reference_date"])
        elif not column.nullable and values.null_count:
            values = values.fill_null(_FILLERS[column.kind])
        columns[column.name] = values
    return pa.table(columns)


class Originals:
    """Rows by job and date. They stay in Arrow's compact form until their run is asked for."""

    def __init__(self, written_in_zone: tzinfo) -> None:
        self._zone = written_in_zone
        self._parts: dict[str, dict[datetime, list[tuple[Table, Any]]]] = defaultdict(lambda: defaultdict(list))

    def add(self, table_name: str, data: Any) -> None:
        positions = defaultdict(list)
        dates = data["reference_date"].cast(pa.int64())
        for position, run in enumerate(zip(data["job_id"].to_pylist(), dates.to_pylist(), strict=True)):
            positions[run].append(position)
        for (job_id, date), rows in positions.items():
            self._parts[job_id][self._corrected(from_millis(date))].append((_TABLES[table_name], data.take(rows)))

    def jobs(self) -> list[str]:
        return sorted(self._parts)

    def sets(self, job_id: str) -> Iterator[ResultSet]:
        """Oldest first."""
        for date, parts in sorted(self._parts[job_id].items()):
            rows: dict[str, list[Row]] = {name: [] for name in _TABLES}
            for table, data in parts:
                for row in rows_of(table, data):
                    rows[table.name].append(row | {"execution_date": self._corrected(row["execution_date"])})
            executed = max(row["execution_date"] for each in rows.values() for row in each)
            yield ResultSet(job_id, StoredRun(date, executed, complete=True), rows)

    def _corrected(self, stored: datetime) -> datetime:
        """Checkita took UTC's wall clock for the JVM's."""
        return stored.astimezone(self._zone).replace(tzinfo=UTC, fold=0)
