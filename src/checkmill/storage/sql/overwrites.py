"""Keep the rows of SQLite that Checkita overwrites by mistake.

Three hours east of UTC, it stores its run of 12:00 under 09:00, which is the key of a run that has been corrected.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

_EXECUTION = ("job_id", "reference_date", "execution_date")
_EVENTS = {"delete": "OLD", "update": "OLD", "insert": "NEW"}  # the last is for INSERT OR REPLACE
_TRIGGER = """
CREATE TRIGGER IF NOT EXISTS {kept}_{event} BEFORE {event} ON {table} BEGIN
    INSERT INTO {kept} SELECT {columns} FROM {table} WHERE {same_key} AND execution_date <= (
        SELECT execution_date FROM checkmill_runs WHERE job_id = {row}.job_id AND reference_date = {row}.reference_date
    );
END
"""


def start_keeping(connection: sa.Connection, results: Iterable[sa.Table]) -> None:
    for table in results:
        names = {"table": table.name, "kept": _kept(table).name, "columns": ", ".join(table.c.keys())}
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS {kept} ({columns})".format(**names))
        for event, row in _EVENTS.items():
            same_key = " AND ".join(f"{column.name} = {row}.{column.name}" for column in table.primary_key)
            connection.exec_driver_sql(_TRIGGER.format(**names, event=event, row=row, same_key=same_key))


def stop_keeping(connection: sa.Connection, results: Iterable[sa.Table]) -> None:
    for kept in map(_kept, results):
        for event in _EVENTS:
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {kept.name}_{event}")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {kept.name}")


def overwriters(connection: sa.Connection, results: Iterable[sa.Table]) -> list[tuple[Any, ...]]:
    """The job, reference date and execution date, as stored, of each run that has taken the key of a kept row."""

    def of(table: sa.Table) -> sa.Select[Any]:
        kept = _kept(table)
        same_key = (column == kept.c[column.name] for column in table.primary_key)
        is_taken = sa.and_(*same_key, table.c.execution_date != kept.c.execution_date)
        # With an inner join SQLite might read the large table first.
        return sa.select(*table.c[_EXECUTION]).outerjoin_from(kept, table, is_taken)

    return [tuple(row) for row in connection.execute(sa.union(*map(of, results))) if row.job_id is not None]


def is_of(table: sa.Table, executions: Iterable[tuple[Any, ...]]) -> sa.ColumnElement[bool]:
    return sa.tuple_(*table.c[_EXECUTION]).in_(list(executions))


def restore(connection: sa.Connection, table: sa.Table, executions: Iterable[tuple[Any, ...]]) -> None:
    """What these overwrote, once their rows are out of the way. Of several with one key, the first counts."""
    kept = _kept(table)
    is_lost = sa.tuple_(*kept.c[_EXECUTION[:2]]).in_([each[:2] for each in executions])
    lost = sa.select(kept).where(is_lost).order_by(sa.column("rowid"))
    connection.execute(sa.insert(table).prefix_with("OR IGNORE").from_select(table.c.keys(), lost))


def forget(connection: sa.Connection, results: Iterable[sa.Table]) -> None:
    for kept in map(_kept, results):
        connection.execute(sa.delete(kept))


def _kept(table: sa.Table) -> sa.TableClause:
    name = f"checkmill_kept_{table.name.removeprefix('results_')}"
    return sa.table(name, *(sa.column(column.name, column.type) for column in table.c))
