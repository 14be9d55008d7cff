"""Read across runs and jobs: one query for the runs and one for each table, whatever their number."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import NullType

from checkmill.databases.base import Database
from checkmill.results import Status
from checkmill.storage.evidence import decode_marks
from checkmill.storage.excerpts import CHECK_TABLES, STATUSES, Part, Span, Tally, tally_of
from checkmill.storage.ledger import Message
from checkmill.storage.rows import ResultSet, Row, StoredRun
from checkmill.storage.sql.codec import decode
from checkmill.storage.sql.runs import every_run, limits_of, same_run
from checkmill.storage.sql.schema import Schema
from checkmill.storage.tables import GROUP_TABLES, TABLES

# PostgreSQL would take longer to compile the query of tallies than to run it. Before version 11 it cannot.
_WITHOUT_JIT = "SELECT set_config('jit', 'off', true) WHERE current_setting('jit', true) = 'on'"
_MOST_JOBS_LISTED = 900
_ERROR_WEIGHT = 10**10
"""More than a run has checks, so that one sum counts those that did not succeed and the errors among them."""


class Excerpts:
    """Within one transaction."""

    def __init__(self, connection: sa.Connection, database: Database, schema: Schema, span: Span) -> None:
        self.connection, self._database, self._schema, self._span = connection, database, schema, span
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(_WITHOUT_JIT)
        self._every_run = every_run(connection, schema, span)

    def narrowed(self, span: Span) -> "Excerpts":
        """To some of these runs. It spares another search for those that Checkita has added."""
        narrow = copy(self)
        narrow._span = span
        return narrow

    def tallies(self) -> dict[str, list[Tally]]:
        runs, columns = self._every_run, []
        passed, failed, in_error = (sa.literal_column(str(each), sa.BigInteger) for each in (0, 1, _ERROR_WEIGHT + 1))
        for table in (self._schema.results[each.name] for each in CHECK_TABLES):
            # A subquery for each run walks the key. Given a join, PostgreSQL would scan the whole table.
            status = table.c.status
            weight = sa.case(
                (status == Status.SUCCESS.value, passed), (status == Status.FAILURE.value, failed), else_=in_error
            )
            columns.append(sa.select(sa.func.sum(weight)).where(same_run(table, runs)).scalar_subquery())
        tallies: dict[tuple[str, datetime], Tally] = {}
        unclear = []
        for job_id, run, (marks, *sums) in self.runs(runs.c.check_marks, *columns):
            weights = [int(each) for each in sums if each is not None]
            errors, troubles = divmod(sum(weights), _ERROR_WEIGHT)
            flags = decode_marks(marks).values() if troubles else ()
            warned = sum("is_warning" in each for each in flags)
            tallies[job_id, run.reference_date] = Tally(run, troubles if weights else None, errors, warned)
            # Only the checks' own rows tell whether an error is that of a warning, or a muted check passed.
            if (warned and errors) or any("is_muted" in each for each in flags):
                unclear.append((job_id, run.reference_date))
        found: dict[str, list[Tally]] = {}
        for (job_id, _), tally in (tallies | self._tallies_by_rows(unclear)).items():
            found.setdefault(job_id, []).append(tally)
        return found

    def _tallies_by_rows(self, wanted: Sequence[tuple[str, datetime]]) -> dict[tuple[str, datetime], Tally]:
        """Of runs that have a check which did not succeed."""
        if not wanted:
            return {}
        jobs, dates, keys = {job_id for job_id, _ in wanted}, [date for _, date in wanted], set(wanted)
        span = Span(jobs if len(jobs) <= _MOST_JOBS_LISTED else self._span.jobs, min(dates), max(dates))
        parts = [replace(part, only=("status", [Status.FAILURE.value, Status.ERROR.value])) for part in STATUSES]
        sets = self.narrowed(span).sets(parts, with_seen=False)
        return {key: tally_of(each) for each in sets if (key := (each.job_id, each.run.reference_date)) in keys}

    def whole_sets(self) -> list[ResultSet]:
        columns = {table: (*(column.name for column in table.columns), "execution_date") for table in TABLES}
        return self.sets([Part(table, names) for table, names in columns.items()], with_seen=True)

    def sets(self, parts: Sequence[Part], *, with_seen: bool) -> list[ResultSet]:
        evidence = ("check_marks", "metrics_seen", "details") if with_seen else ("check_marks",)
        runs = self.runs(*self._every_run.c[("exact_values", *evidence)])
        rows: dict[tuple[str, datetime], dict[str, list[Row]]] = {
            (job_id, run.reference_date): {part.table.name: [] for part in parts} for job_id, run, _ in runs
        }
        executed = {(job_id, run.reference_date): run.execution_date for job_id, run, _ in runs}
        for part in parts if runs else ():
            for key, execution_date, found in self._rows(part):
                # Checkita may be halfway through a run, or may have run a date again and left its groups behind.
                if key in rows and not (part.table in GROUP_TABLES and execution_date < executed[key]):
                    rows[key][part.table.name] += found
        for job_id, run, (exact_values, *_) in runs:
            decode(self._database, rows[job_id, run.reference_date], exact_values)
        return [
            ResultSet(job_id, run, rows[job_id, run.reference_date], **dict(zip(evidence, found, strict=True)))
            for job_id, run, (_, *found) in runs
        ]

    def _rows(self, part: Part) -> Iterator[tuple[tuple[str, datetime], datetime, list[Row]]]:
        """By job, date and execution. Dates are converted once for a run, since for each row it would take long."""
        connection, table, names = self.connection, self._schema.tables[part.table.name], part.names
        date = table.c.reference_date
        # Only the rows of groups need their execution, and a driver takes its time over each date.
        dated = ("reference_date", "execution_date")[: 2 if part.table in GROUP_TABLES else 1]
        dates = (sa.type_coerce(table.c[name], NullType()).label(f"stored_{name}") for name in dated)
        chosen = [*dict.fromkeys([*names, *part.conditions])]
        query = self._within(sa.select(*table.c[tuple(chosen)], table.c.job_id, *dates), table)
        for name, wanted in part.conditions.items():
            query = query.where(table.c[name].in_(sorted(wanted)) if wanted else sa.false())
        found: Sequence[Sequence[Any]] = connection.execute(query).all()
        for name, wanted in part.conditions.items():  # an adopted column may ignore letter case
            place = chosen.index(name)
            found = [row for row in found if row[place] in wanted]
        convert: Any = date.type.dialect_impl(connection.dialect).result_processor(connection.dialect, None)
        by_run: defaultdict[Any, list[Row]] = defaultdict(list)
        for key, rows in groupby(found, itemgetter(*range(-1 - len(dated), 0))):
            by_run[key] += map(dict, map(zip, repeat(names), rows))
        for (job_id, *stored), own in by_run.items():
            converted = [convert(each) for each in stored] if convert else stored
            yield (job_id, converted[0]), converted[-1], own

    def runs(self, *more: Any) -> list[tuple[str, StoredRun, Sequence[Any]]]:
        """By job and date, each with the values of more columns."""
        runs = self._every_run
        query = self._within(
            sa.select(*runs.c["job_id", "reference_date", "execution_date", "is_complete"], *more), runs
        )
        # Sorted here, since a database's order of text depends on its collation.
        rows: Sequence[Sequence[Any]] = sorted(self.connection.execute(query).all(), key=itemgetter(0, 1))
        return [(row[0], StoredRun(*row[1:4]), row[4:]) for row in rows]

    def _within(self, query: sa.Select[Any], table: sa.FromClause) -> sa.Select[Any]:
        if self._span.latest is None:
            return query.where(*limits_of(self._span, table))
        runs = self._every_run.alias()
        job, date = runs.c.job_id, runs.c.reference_date
        if self._span.latest == 1:
            # A planner can tell how few rows this gives, which it cannot of a rank.
            last = (
                sa.select(job, sa.func.max(date).label(date.name))
                .where(*limits_of(self._span, runs))
                .group_by(job)
                .subquery()
            )
            return query.join_from(table, last, same_run(table, last))
        age = sa.func.row_number().over(partition_by=job, order_by=date.desc()).label("age")
        ranked = sa.select(job, date, age).where(*limits_of(self._span, runs)).subquery()
        return query.join_from(table, ranked, same_run(table, ranked)).where(ranked.c.age <= self._span.latest)


def outboxes(connection: sa.Connection, schema: Schema) -> dict[str, list[Message]]:
    found: dict[str, list[Message]] = {}
    outbox = schema.outbox.c
    for job_id, delivery in connection.execute(sa.select(outbox.job_id, outbox.delivery).order_by(outbox.position)):
        found.setdefault(job_id, []).append(Message.from_json(json.loads(delivery)))
    return found
