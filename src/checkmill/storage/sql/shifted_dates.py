"""Correct the dates that Checkita wrote to SQLite."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import Any

import sqlalchemy as sa

from checkmill.storage.excerpts import Span
from checkmill.storage.sql import overwrites
from checkmill.storage.sql.runs import checkita_zone, every_run, is_recorded, record_runs
from checkmill.storage.sql.schema import Schema
from checkmill.stored_dates import corrected, from_millis, to_millis
from checkmill.syntax.zones import parse_zone, zone_id

UNKNOWN_ZONE = "unknown"
"""The first release did not record the zone of a store that it adopted."""

# A row may be bound for a date that another has yet to leave, so all first move beyond every real one.
_FAR = 2**60
_LARGEST_SHIFT = timedelta(days=1)


class Additions:
    """The runs that Checkita has added since anything last looked. Within one transaction."""

    def __init__(self, connection: sa.Connection, schema: Schema) -> None:
        self._connection, self._schema, self._results = connection, schema, schema.results.values()
        self.zone = checkita_zone(connection, schema)

    def are_in(self, span: Span) -> bool:
        return every_run(self._connection, self._schema, span) is not self._schema.runs

    def are_shifted(self, span: Span) -> bool:
        """Whether any must be corrected before these runs are read."""
        if not self._shifts():
            return False
        around = replace(span, start=_moved(span.start, -_LARGEST_SHIFT), end=_moved(span.end, _LARGEST_SHIFT))
        return bool(overwrites.overwriters(self._connection, self._results)) or self.are_in(around)

    def correct(self) -> int:
        """The answer is the number of runs."""
        if self.zone is None or self.zone == UNKNOWN_ZONE:
            return 0
        correct_dates(self._connection, self._results, self._schema.runs, parse_zone(self.zone))
        return record_runs(self._connection, self._results, self._schema.runs)

    def change_zone(self, zone: tzinfo) -> int:
        """Those that wait are corrected by the zone on record, if there is one. The answer is their number."""
        count, self.zone = self.correct(), zone_id(zone)
        record_zone(self._connection, self._results, self._schema.version, zone)
        return count + self.correct()

    @contextmanager
    def out_of_the_way(self, span: Span) -> Iterator[None]:
        """While Checkmill changes these runs. What it deletes is not kept."""
        if self.are_shifted(span):
            self.correct()
        yield
        if self._shifts():
            overwrites.forget(self._connection, self._results)

    def _shifts(self) -> bool:
        return self.zone not in (None, UNKNOWN_ZONE, "UTC")


def record_zone(connection: sa.Connection, results: Collection[sa.Table], version: sa.Table, zone: tzinfo) -> None:
    connection.execute(sa.update(version).values(checkita_zone=zone_id(zone)))
    (overwrites.stop_keeping if zone_id(zone) == "UTC" else overwrites.start_keeping)(connection, results)


def correct_dates(connection: sa.Connection, results: Collection[sa.Table], runs: sa.Table, zone: tzinfo) -> None:
    """Of the rows whose runs are not recorded. Where two rows then have one key, the later execution stays."""
    if zone_id(zone) == "UTC":
        return
    driver: Any = connection.connection.driver_connection
    driver.create_function("corrected", 1, lambda stored: to_millis(corrected(from_millis(stored), zone)))
    overwrites.start_keeping(connection, results)
    overwriters = overwrites.overwriters(connection, results)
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
        is_new = sa.or_(~is_recorded(table, runs), overwrites.is_of(table, overwriters))
        connection.execute(sa.update(table).where(is_new).values(away))
        overwrites.restore(connection, table, overwriters)
        is_away = date > _FAR // 2
        is_superseded = sa.exists().where(
            runs.c.job_id == table.c.job_id, date - _FAR == runs.c.reference_date, runs.c.execution_date > executed
        )
        connection.execute(sa.delete(table).where(is_away, is_superseded))
        connection.execute(sa.update(table).prefix_with("OR REPLACE").where(is_away).values(reference_date=date - _FAR))
        for statement in triggers.values():
            connection.exec_driver_sql(statement)
    overwrites.forget(connection, results)


def _moved(limit: datetime | None, by: timedelta) -> datetime | None:
    return limit + by if limit and datetime.min.year < limit.year < datetime.max.year else None


def definitions(connection: sa.Connection, table: str, kind: str) -> dict[str, str]:
    """By name: the statements that made the table itself, its indexes or its triggers."""
    query = "SELECT name, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type = ? AND sql IS NOT NULL"
    return {row.name: row.sql for row in connection.exec_driver_sql(query, (str(table), kind))}
