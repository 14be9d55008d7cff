"""The current SQL schema. A test holds it equal to what the migrations build."""

from typing import Any

import sqlalchemy as sa

from checkmill.databases.base import Database
from checkmill.storage.sql.doubles import has_result
from checkmill.storage.tables import CHECKITA_TABLES, GROUP_TABLES, RUN_COLUMNS, Column, Kind

REVISIONS = ("0001", "0002", "0003", "0004", "0005")
"""Oldest first. Listed here so that a current store is recognised without loading Alembic."""
VERSION_TABLE = "checkmill_version"


class Schema:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.metadata = sa.MetaData(database.schema)
        # Keys start with the job and date, so that a save finds its own rows without reading the others.
        run = ("job_id", "reference_date")
        self.results, self.groups = (
            {each.name: self._table(each.name, (*RUN_COLUMNS, *each.columns), (*run, *each.key)) for each in tables}
            for tables in (CHECKITA_TABLES, GROUP_TABLES)
        )
        self.tables = self.results | self.groups
        self.metrics = {kind: self.results[f"results_metric_{kind}"] for kind in ("regular", "composed", "trend")}
        for kind, table in self.metrics.items():
            options = database.partial_index(has_result(database, table))
            self._index_history(kind, table, ("job_id", "metric_id"), **options)
        metric = (Column("metric_id", Kind.ID), Column("metric_kind", Kind.ID))
        self.grouped = self._table("checkmill_grouped", (*RUN_COLUMNS, *metric), (*run, "metric_id"), "group_count")
        # With the job first, PostgreSQL would take this index for a save's delete until it has statistics.
        self._index_history("grouped", self.grouped, ("metric_id", "job_id", "metric_kind"))

        job = Column("job_id", Kind.ID)
        names = ("exact_values", "metrics_seen", "check_marks", "details")
        notes = (Column(name, Kind.OBJECT, nullable=True) for name in names)
        self.runs = self._table("checkmill_runs", (*RUN_COLUMNS, Column("is_complete", Kind.BOOLEAN), *notes), run)
        self.jobs = self._table("checkmill_jobs", (job, Column("alerts", Kind.OBJECT)), ("job_id",), "changes")
        self.jobs.append_column(self._column(Column("feedback", Kind.OBJECT, nullable=True), in_key=False))
        message = (job, Column("message_id", Kind.ID), Column("delivery", Kind.OBJECT), Column("body", Kind.TEXT))
        self.outbox = self._table("checkmill_outbox", message, ("job_id", "message_id"), "position")
        # As Alembic makes it, and a column that is null unless the store was adopted.
        version = sa.Column("version_num", sa.String(32), nullable=False)
        key = sa.PrimaryKeyConstraint(version, name=f"{VERSION_TABLE}_pkc")
        zone = sa.Column("checkita_zone", database.id_type, quote=True)
        self.version = sa.Table(VERSION_TABLE, self.metadata, version, zone, key, quote=True)
        self.by_run = (self.runs, self.grouped, *self.tables.values())
        """All that has a run's rows."""

    def _index_history(self, name: str, table: sa.Table, metric: tuple[str, ...], **options: Any) -> None:
        date = table.c.reference_date if self._database.reads_indexes_backwards else table.c.reference_date.desc()
        sa.Index(f"checkmill_{name}_history", *table.c[metric], date, quote=True, **options)

    def _table(self, name: str, columns: tuple[Column, ...], key: tuple[str, ...], *counters: str) -> sa.Table:
        table = sa.Table(
            name,
            self.metadata,
            *(self._column(column, column.name in key) for column in columns),
            *(sa.Column(counter, sa.BigInteger, nullable=False, quote=True) for counter in counters),
            sa.PrimaryKeyConstraint(*key),
            quote=True,
        )
        self._database.tune(table)
        return table

    def _column(self, column: Column, in_key: bool) -> sa.Column[Any]:
        database = self._database
        text_may_be_null = not database.holds_empty_text and not in_key
        stored, may_be_null = {
            Kind.ID: (database.id_type, text_may_be_null),
            Kind.DOUBLE: (database.double_type, not database.holds_nan),
            Kind.INTEGER: (sa.BigInteger(), False),
            Kind.BOOLEAN: (database.boolean_type, False),
            Kind.TIMESTAMP: (database.timestamp_type, False),
        }.get(column.kind, (database.text_type, text_may_be_null))
        return sa.Column(column.name, stored, nullable=column.nullable or may_be_null, quote=True)
