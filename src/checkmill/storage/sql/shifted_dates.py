"""Correct the dates that Checkita wrote to SQLite."""

from collections.abc import Iterable
from datetime import UTC, tzinfo
from typing import Any

import sqlalchemy as sa

from checkmill.storage.dates import corrected, from_millis, to_millis
from checkmill.storage.sql.runs import is_recorded

# A row may be bound for a date that another has yet to leave, so all first move beyond every real one.
_FAR = 2**60


def correct_dates(connection: sa.Connection, results: Iterable[sa.Table], runs: sa.Table, zone: tzinfo) -> None:
    """Of the rows whose runs are not recorded. Where two rows then have one key, the later execution stays."""
    if zone == UTC:
        return
    driver: Any = connection.connection.driver_connection
    driver.create_function("corrected", 1, lambda stored: to_millis(corrected(from_millis(stored), zone)))
    for table in results:
        # To a user's trigger this would look like new results.
        triggers = definitions(connection, table.name, "trigger")
        for name in triggers:
            connection.exec_driver_sql(f"DROP TRIGGER {connection.dialect.identifier_preparer.quote_identifier(name)}")
        date, executed = (sa.type_coerce(each, sa.BigInteger) for each in table.c["reference_date", "execution_date"])
        away = {
            "reference_date": sa.func.corrected(date, type_=date.type) + _FAR,
            "execution_date": sa.func.corrected(executed),
        }
        connection.execute(sa.update(table).where(~is_recorded(table, runs)).values(away))
        is_away = date > _FAR // 2
        is_superseded = sa.exists().where(
            runs.c.job_id == table.c.job_id, date - _FAR == runs.c.reference_date, runs.c.execution_date > executed
        )
        connection.execute(sa.delete(table).where(is_away, is_superseded))
        connection.execute(sa.update(table).prefix_with("OR REPLACE").where(is_away).values(reference_date=date - _FAR))
        for statement in triggers.values():
            connection.exec_driver_sql(statement)


def definitions(connection: sa.Connection, table: str, kind: str) -> dict[str, str]:
    """By name: the statements that made the table itself, its indexes or its triggers."""
    query = "SELECT name, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type = ? AND sql IS NOT NULL"
    return {row.name: row.sql for row in connection.exec_driver_sql(query, (str(table), kind))}
