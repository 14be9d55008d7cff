"""Read across runs and jobs: one query for the runs and one for each table, whatever their number."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import NullType

from checkmill.databases.base import Database
from checkmill.results import Status
from checkmill.storage.excerpts import CHECK_TABLES, Part, Span, Tally
from checkmill.storage.ledger import Message
from checkmill.storage.rows import ResultSet, Row, StoredRun
from checkmill.storage.sql.codec import decode
from checkmill.storage.sql.schema import Schema

# PostgreSQL would take longer to compile the query of tallies than to run it. Before version 11 it cannot.
_WITHOUT_JIT = "SELECT set_config('jit', 'off', true) WHERE current_setting('jit', true) = 'on'"


class Excerpts:
    def __init__(self, database: Database, schema: Schema, span: Span) -> None:
        self._database, self._schema, self._span = database, schema, span

    def tallies(self, connection: sa.Connection) -> dict[str, list[Tally]]:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(_WITHOUT_JIT)
        runs, columns = self._schema.runs, []
        for table in (self._schema.results[each.name] for each in CHECK_TABLES):
            # A subquery for each run walks the key. Given a join, PostgreSQL would scan the whole table.
            fails = sa.case(
                (table.c.status == Status.SUCCESS.value, sa.literal_column("0")), else_=sa.literal_column("1")
            )
            columns.append(sa.select(sa.func.sum(fails)).where(_same_run(table, runs)).scalar_subquery())
        found: dict[str, list[Tally]] = {}
        for job_id, run, counts in self._runs(connection, *columns):
            known = [int(count) for count in counts if count is not None]
            found.setdefault(job_id, []).append(Tally(run, sum(known) if known else None))
        return found

    def sets(self, connection: sa.Connection, parts: Sequence[Part]) -> list[ResultSet]:
        runs = self._runs(connection, *self._schema.runs.c["exact_values", "check_marks"])
        rows: dict[tuple[str, datetime], dict[str, list[Row]]] = {
            (job_id, run.reference_date): {part.table.name: [] for part in parts} for job_id, run, _ in runs
        }
        for part in parts if runs else ():
            for key, found in self._rows(connection, part):
                if key in rows:  # rows that Checkita wrote after the adoption have no run
                    rows[key][part.table.name] += found
        for job_id, run, (exact_values, _) in runs:
            decode(self._database, rows[job_id, run.reference_date], exact_values)
        return [ResultSet(job, run, rows[job, run.reference_date], check_marks=marks) for job, run, (_, marks) in runs]

    def _rows(self, connection: sa.Connection, part: Part) -> Iterator[tuple[tuple[str, datetime], list[Row]]]:
        """By job and date. A date is converted once for its run, since doing so for each row takes much of the time."""
        table, names = self._schema.results[part.table.name], part.names
        date = table.c.reference_date
        query = self._within(sa.select(*table.c[(*names, "job_id")], sa.type_coerce(date, NullType())), table)
        if part.only:
            query = query.where(table.c[part.only[0]].in_(part.only[1]) if part.only[1] else sa.false())
        convert: Any = date.type.dialect_impl(connection.dialect).result_processor(connection.dialect, None)
        by_run: defaultdict[Any, list[Row]] = defaultdict(list)
        for key, rows in groupby(connection.execute(query).all(), itemgetter(-2, -1)):
            by_run[key] += map(dict, map(zip, repeat(names), rows))
        for (job_id, stored), found in by_run.items():
            yield (job_id, convert(stored) if convert else stored), found

    def _runs(self, connection: sa.Connection, *more: Any) -> list[tuple[str, StoredRun, Sequence[Any]]]:
        runs = self._schema.runs
        query = self._within(
            sa.select(*runs.c["job_id", "reference_date", "execution_date", "is_complete"], *more), runs
        )
        # Sorted here, since a database's order of text depends on its collation.
        rows: Sequence[Sequence[Any]] = sorted(connection.execute(query).all(), key=itemgetter(0, 1))
        return [(row[0], StoredRun(*row[1:4]), row[4:]) for row in rows]

    def _within(self, query: sa.Select[Any], table: sa.Table) -> sa.Select[Any]:
        if self._span.latest is None:
            return query.where(*self._limits(table))
        runs = self._schema.runs.alias()
        job, date = runs.c.job_id, runs.c.reference_date
        if self._span.latest == 1:
            # A planner can tell how few rows this gives, which it cannot of a rank.
            last = (
                sa.select(job, sa.func.max(date).label(date.name)).where(*self._limits(runs)).group_by(job).subquery()
            )
            return query.join_from(table, last, _same_run(table, last))
        age = sa.func.row_number().over(partition_by=job, order_by=date.desc()).label("age")
        ranked = sa.select(job, date, age).where(*self._limits(runs)).subquery()
        return query.join_from(table, ranked, _same_run(table, ranked)).where(ranked.c.age <= self._span.latest)

    def _limits(self, table: sa.FromClause) -> list[sa.ColumnElement[bool]]:
        span = self._span
        limits: list[sa.ColumnElement[bool]] = []
        if span.jobs is not None:
            limits.append(table.c.job_id.in_(span.jobs) if span.jobs else sa.false())
        if span.start:
            limits.append(table.c.reference_date >= span.start)
        if span.end:
            limits.append(table.c.reference_date <= span.end)
        return limits


def outboxes(connection: sa.Connection, schema: Schema) -> dict[str, list[Message]]:
    found: dict[str, list[Message]] = {}
    outbox = schema.outbox.c
    for job_id, delivery in connection.execute(sa.select(outbox.job_id, outbox.delivery).order_by(outbox.position)):
        found.setdefault(job_id, []).append(Message.from_json(json.loads(delivery)))
    return found


def _same_run(one: sa.FromClause, other: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(one.c.job_id == other.c.job_id, one.c.reference_date == other.c.reference_date)
