"""A run as the rows that every backend stores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from checkmill.frozen import frozen
from checkmill.results import ErrorRow, RunResult, compact_json, json_and_hash, storable
from checkmill.secrets import masked
from checkmill.settings import Settings
from checkmill.storage.details import Details
from checkmill.storage.encryption import Cipher
from checkmill.storage.evidence import encode_marks, encode_seen
from checkmill.storage.group_rows import rows_of_groups
from checkmill.storage.tables import CHECKITA_TABLES, METRIC_ERRORS, Kind, Table
from checkmill.stored_dates import to_millis

Row = dict[str, Any]
"""A table's own columns and `execution_date`. Lists and objects are JSON text, and NaN is a float."""


@frozen
class StoredRun:
    reference_date: datetime
    execution_date: datetime
    complete: bool


@frozen
class ResultSet:
    """All that is stored for one job and reference date."""

    job_id: str
    run: StoredRun
    rows: Mapping[str, Sequence[Row]]
    """By table name. In an adopted set, rows may be from different executions."""
    metrics_seen: str | None = None
    """This and the next are as `storage.evidence` writes them."""
    check_marks: str | None = None
    details: str | None = None
    """As `storage.details` writes them."""


def result_set(run: RunResult, config: Mapping[str, Any], settings: Settings) -> ResultSet:
    """`config` is the job with its secrets, each of which is stored encrypted or masked."""
    encryption = settings.encryption
    cipher = Cipher(encryption.secret.get_secret_value()) if encryption else None
    protected = masked(config, encryption.key_fields, cipher.encrypt) if encryption and cipher else masked(config)
    errors = run.errors if settings.storage and settings.storage.save_errors_to_storage else ()
    run = replace(run, job_state=replace(run.job_state, job=protected), errors=())
    stored = StoredRun(run.reference_date.astimezone(UTC), run.execution_date.astimezone(UTC), run.complete)
    rows = {table.name: [_encoded(table, each, stored) for each in table.records(run)] for table in CHECKITA_TABLES}
    rows |= rows_of_groups(run, stored.execution_date)
    conceal = cipher.encrypt if cipher and encryption and encryption.encrypt_error_data else str
    rows[METRIC_ERRORS.name] = list(_error_rows(errors, stored, conceal))
    seen, marks = encode_seen(run.metrics.values()), encode_marks(run.checks)
    return ResultSet(run.job_id, stored, rows, seen, marks, Details.of(run).encode())


def sets_to_save(sets: Sequence[ResultSet], is_complete: Callable[[int], bool], replace: bool) -> list[bool]:
    """Whether each may take its date's place, if they come in this order.

    `is_complete` tells of what is stored on a date, which is in milliseconds.
    """
    taken: dict[int, bool] = {}
    answers = []
    for run in (each.run for each in sets):
        date = to_millis(run.reference_date)
        answers.append(run.complete or replace or not (taken[date] if date in taken else is_complete(date)))
        if answers[-1]:
            taken[date] = run.complete
    return answers


def job_in(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Of a stored `config`. An adopted one may hold anything."""
    job = config.get("jobConfig", config)
    return job if isinstance(job, Mapping) else {}


def _encoded(table: Table, record: object, run: StoredRun) -> Row:
    row = table.values(record)
    for column in table.columns:
        value = row[column.name]
        if value is not None and column.kind in (Kind.LIST, Kind.OBJECT):
            value = compact_json(value)
        row[column.name] = storable(value) if isinstance(value, str) else value
    return row | {"execution_date": run.execution_date}


def _error_rows(errors: Iterable[ErrorRow], run: StoredRun, conceal: Callable[[str], str]) -> Iterator[Row]:
    """There may be millions, and those of one metric and message differ only in their data."""
    for _, alike in groupby(errors, attrgetter("metric_id", "status", "message")):
        shared: Row = {}
        for error in alike:
            shared = shared or _encoded(METRIC_ERRORS, error, run)
            data, error_hash = json_and_hash(error)
            yield shared | {"row_data": conceal(storable(data)), "error_hash": error_hash}
