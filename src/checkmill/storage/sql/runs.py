"""Which runs a store has. Checkmill records its own in `checkmill_runs`; Checkita's show only in their rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from checkmill.storage.excerpts import Span
from checkmill.storage.sql.schema import Schema
from checkmill.storage.tables import JOB_STATE, LOAD_CHECKS, REGULAR_METRICS

_RUN = ("job_id", "reference_date", "execution_date")


def checkita_zone(connection: sa.Connection, schema: Schema) -> str | None:
    """By which Checkita's dates are shifted. None unless the store was adopted."""
    zone: str | None = connection.scalar(sa.select(schema.version.c.checkita_zone))
    return zone


def every_job(connection: sa.Connection, schema: Schema) -> list[str]:
    tables = (schema.jobs, schema.results[JOB_STATE.name], *_of_checkita_1_0(connection, schema))
    query = sa.union_all(*(sa.select(table.c.job_id).group_by(table.c.job_id) for table in tables))
    return sorted(set(connection.scalars(query)))


def every_run(connection: sa.Connection, schema: Schema, span: Span) -> sa.FromClause:
    """With the columns of `checkmill_runs`. It is that table itself unless Checkita has added to the span."""
    runs, states = schema.runs, schema.results[JOB_STATE.name]
    added = [sa.select(*states.c[_RUN]).where(*limits_of(span, states), ~is_recorded(states, runs))]
    for table in _of_checkita_1_0(connection, schema):
        # This reads an index alone, and only once for each run that is known.
        key = table.c[_RUN[:2]]
        dates = sa.select(*key).where(*limits_of(span, table)).group_by(*key).subquery()
        executed = sa.select(sa.func.max(table.c.execution_date)).where(same_run(table, dates)).scalar_subquery()
        is_new = (~sa.exists().where(same_run(each, dates)) for each in (runs, states))
        added.append(sa.select(*dates.c, executed.label("execution_date")).where(*is_new))
    # Mostly there are none. Asked for the first, PostgreSQL would look the runs up one by one.
    added = [query for query in added if connection.scalar(sa.select(sa.func.count()).select_from(query.subquery()))]
    if not added:
        return runs
    latest = _latest([sa.select(*runs.c[_RUN]).where(*limits_of(span, runs)), *added])
    is_complete = sa.func.coalesce(runs.c.is_complete, sa.true()).label("is_complete")
    notes = runs.c["exact_values", "metrics_seen", "check_marks", "details"]
    is_own = sa.and_(same_run(runs, latest), runs.c.execution_date >= latest.c.execution_date)
    return sa.select(*latest.c, is_complete, *notes).outerjoin_from(latest, runs, is_own).subquery()


def record_runs(connection: sa.Connection, results: Iterable[sa.Table], runs: sa.Table) -> int:
    """Record Checkita's, in place of any that it has run again. The answer is their number."""
    added = _latest([sa.select(*table.c[_RUN]).where(~is_recorded(table, runs)) for table in results])
    if found := [dict(row) for row in connection.execute(sa.select(added)).mappings()]:
        connection.execute(sa.delete(runs).where(*(runs.c[name] == sa.bindparam(name) for name in _RUN[:2])), found)
        connection.execute(sa.insert(runs), [row | {"is_complete": True} for row in found])
    return len(found)


def is_recorded(table: sa.FromClause, runs: sa.Table) -> sa.ColumnElement[bool]:
    """Of a row. Checkita's reruns leave rows of earlier executions behind, which belong to the run too."""
    return sa.exists().where(same_run(runs, table), runs.c.execution_date >= table.c.execution_date)


def same_run(one: sa.FromClause, other: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(one.c.job_id == other.c.job_id, one.c.reference_date == other.c.reference_date)


def limits_of(span: Span, table: sa.FromClause) -> list[sa.ColumnElement[bool]]:
    """All but `latest`."""
    limits: list[sa.ColumnElement[bool]] = []
    if span.jobs is not None:
        limits.append(table.c.job_id.in_(span.jobs) if span.jobs else sa.false())
    if span.start:
        limits.append(table.c.reference_date >= span.start)
    if span.end:
        limits.append(table.c.reference_date <= span.end)
    return limits


def _of_checkita_1_0(connection: sa.Connection, schema: Schema) -> list[sa.Table]:
    """It had no `job_state`, but each run has a row in one of these. They are large, so other stores are spared."""
    names = (REGULAR_METRICS.name, LOAD_CHECKS.name) if checkita_zone(connection, schema) else ()
    return [schema.results[name] for name in names]


def _latest(executions: Sequence[sa.Select[Any]]) -> sa.Subquery:
    every = sa.union_all(*executions).subquery()
    key = every.c[_RUN[:2]]
    return sa.select(*key, sa.func.max(every.c.execution_date).label("execution_date")).group_by(*key).subquery()
