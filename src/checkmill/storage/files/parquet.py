"""A result set as a Parquet file for each table, and those as one archive with the run's evidence."""

import io
import secrets
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from checkmill.storage.excerpts import Part
from checkmill.storage.rows import ResultSet, Row
from checkmill.storage.tables import GROUP_METRICS, GROUP_TABLES, TABLES, Column, Kind, Table
from checkmill.stored_dates import from_millis, to_millis

UNREADABLE = (pa.ArrowException, OSError, ValueError, KeyError, zipfile.BadZipFile)

_EVIDENCE = ("check_marks", "metrics_seen", "details")
_TYPES = {
    Kind.DOUBLE: pa.float64(),
    Kind.INTEGER: pa.int64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.TIMESTAMP: pa.timestamp("ms", "UTC"),
}


def arrow_type(column: Column) -> Any:
    return _TYPES.get(column.kind, pa.string())


def table_files(results: ResultSet) -> dict[str, bytes]:
    """A table without rows gets a file too, so that a rerun only ever replaces files."""
    # S3 tags a file by its content, and a conditional write must tell every two saves apart.
    metadata = {"checkmill.save": secrets.token_hex(16)}
    files, millis = {}, cache(to_millis)
    for table in TABLES:
        rows = results.rows.get(table.name, ())
        values = {column.name: [row[column.name] for row in rows] for column in table.columns}
        values["reference_date"] = [to_millis(results.run.reference_date)] * len(rows)
        values["execution_date"] = [millis(row["execution_date"]) for row in rows]
        schema = pa.schema([(column.name, arrow_type(column)) for column in table.file_columns], metadata)
        sink = io.BytesIO()
        # INT96 is the one timestamp encoding that every version of Hive reads.
        pq.write_table(pa.table(values, schema), sink, compression="snappy", use_deprecated_int96_timestamps=True)
        files[table.name] = sink.getvalue()
    return files


def archive(files: Mapping[str, bytes], results: ResultSet) -> bytes:
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as zipped:
        for table, data in files.items():
            zipped.writestr(zipfile.ZipInfo(f"{table}.parquet"), data)
        for name in _EVIDENCE:
            if text := getattr(results, name):
                zipped.writestr(zipfile.ZipInfo(f"{name}.json"), text)
    return sink.getvalue()


def archived_evidence(data: bytes, *, with_seen: bool) -> dict[str, str]:
    """By field of `ResultSet`."""
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        names = (name for name in _EVIDENCE[: None if with_seen else 1] if f"{name}.json" in zipped.namelist())
        return {name: zipped.read(f"{name}.json").decode() for name in names}


def archived_rows(data: bytes) -> dict[str, Sequence[Row]]:
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        return {table.name: rows_of(table, _archived(zipped, table)) for table in TABLES}


def archived_parts(data: bytes, parts: Sequence[Part]) -> dict[str, Sequence[Row]]:
    def rows(part: Part, zipped: zipfile.ZipFile) -> Sequence[Row]:
        found = _archived(zipped, part.table, list({*part.names, *part.conditions}))
        for column, wanted in part.conditions.items():
            found = found.filter(pa.array([value in wanted for value in found[column].to_pylist()], pa.bool_()))
        return list(found.select(part.names).to_pylist())

    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        return {part.table.name: rows(part, zipped) for part in parts}


def archived_groups(data: bytes) -> Any:
    """What a series needs of `results_metric_group`, with each text once, in a dictionary."""
    texts = ["metric_id", "group_values"]
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        file = pq.ParquetFile(pa.BufferReader(zipped.read(f"{GROUP_METRICS.name}.parquet")), read_dictionary=texts)
    return file.read([*texts, "result", "group_rows"], use_threads=False)


def _archived(zipped: zipfile.ZipFile, table: Table, columns: list[str] | None = None) -> Any:
    name = f"{table.name}.parquet"
    if table in GROUP_TABLES and name not in zipped.namelist():  # an older release wrote it
        return pa.table({column.name: pa.nulls(0, arrow_type(column)) for column in table.file_columns})
    return read_parquet(zipped.read(name), columns)


def read_parquet(data: bytes, columns: list[str] | None = None) -> Any:
    return pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="ms").read(columns, use_threads=False)


def rows_of(table: Table, data: Any) -> list[Row]:
    rows = data.select([column.name for column in table.columns]).to_pylist()
    executed = data["execution_date"].cast(pa.int64()).to_pylist()
    dates = {millis: from_millis(millis) for millis in set(executed)}
    return [row | {"execution_date": dates[date]} for row, date in zip(rows, executed, strict=True)]
