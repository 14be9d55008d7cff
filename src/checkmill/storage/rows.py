"""A run as the rows that every backend stores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from checkmill.results import RunResult, compact_json, storable
from checkmill.secrets import masked
from checkmill.settings import Settings
from checkmill.storage.encryption import Cipher
from checkmill.storage.tables import METRIC_ERRORS, TABLES, Kind, Table

Row = dict[str, Any]
"""A table's own columns and `execution_date`. Lists and objects are JSON text, and NaN is a float."""


@dataclass(frozen=True)
class StoredRun:
    reference_date: datetime
    execution_date: datetime
    complete: bool


@dataclass(frozen=True)
class ResultSet:
    """All that is stored for one job and reference date."""

    job_id: str
    run: StoredRun
    rows: Mapping[str, Sequence[Row]]
    """By table name. In an adopted set, rows may be from different executions."""


def result_set(run: RunResult, config: Mapping[str, Any], settings: Settings) -> ResultSet:
    """`config` is the job with its secrets, each of which is stored encrypted or masked."""
    encryption = settings.encryption
    cipher = Cipher(encryption.secret.get_secret_value()) if encryption else None
    protected = masked(config, encryption.key_fields, cipher.encrypt) if encryption and cipher else masked(config)
    keeps_errors = settings.storage and settings.storage.save_errors_to_storage
    run = replace(run, job_state=replace(run.job_state, config=protected), errors=run.errors if keeps_errors else ())
    stored = StoredRun(run.reference_date.astimezone(UTC), run.execution_date.astimezone(UTC), run.complete)
    rows = {table.name: list(_encoded(table, table.records(run), stored)) for table in TABLES}
    if cipher and encryption and encryption.encrypt_error_data:
        for row in rows[METRIC_ERRORS.name]:
            row["row_data"] = cipher.encrypt(row["row_data"])
    return ResultSet(run.job_id, stored, rows)


def _encoded(table: Table, records: Iterable[object], run: StoredRun) -> Iterator[Row]:
    texts, lists, objects = (
        (*table.named(Kind.ID), *table.named(Kind.TEXT)),
        *map(table.named, (Kind.LIST, Kind.OBJECT)),
    )
    for record in records:
        row = table.values(record)
        for name in texts:
            if row[name] is not None:
                row[name] = storable(row[name])
        for name in lists:
            if row[name] is not None:
                row[name] = _list_text(row[name])
        for name in objects:
            if row[name] is not None:
                row[name] = storable(compact_json(row[name]))
        row["execution_date"] = run.execution_date
        yield row


@lru_cache(maxsize=64)
def _list_text(names: tuple[str, ...]) -> str:
    """Cached because all error rows of a metric have the same lists."""
    return storable(compact_json(names))
