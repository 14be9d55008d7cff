"""Rewrite the table at the end of in-database.md, by planning each metric on each type of column in each dialect."""

from datetime import UTC, datetime
from pathlib import Path

from sqlglot import exp

from checkmill.compute.catalog import OpenSource
from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.executor import open_database
from checkmill.compute.questions import DeclinedError
from checkmill.databases.mssql.dialect import MSSQLDialect
from checkmill.databases.mysql.dialect import MySQLDialect
from checkmill.databases.postgres.dialect import PostgresDialect
from checkmill.databases.sqlite.dialect import SQLiteDialect
from checkmill.metrics.across_sources import FoundApart
from checkmill.metrics.definition import DEFINITIONS, RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.model import Scope
from checkmill.runs.apart import RowsApart
from checkmill.runs.places import Place
from checkmill.runs.source_metrics import SourceMetrics
from checkmill.syntax.types import Column, parse_type

PAGE = Path(__file__).with_name("in-database.md")
HEADER = "| Metric | PostgreSQL | MySQL, MariaDB | SQLite | Portable core |\n|---|---|---|---|---|\n"
DIALECTS = (PostgresDialect, MySQLDialect, SQLiteDialect, MSSQLDialect)
TYPES = {
    "text": "string",
    "whole": "long",
    "decimal": "decimal(10, 2)",
    "double": "double",
    "date": "date",
    "timestamp": "timestamp",
}
PARAMS = {
    **dict.fromkeys(("compareValue", "lowerCompareValue", "upperCompareValue", "target", "threshold"), "1"),
    **dict.fromkeys(("length", "precision", "scale"), 1),
    "domain": ["1"],
    "regex": "[0-9]+",
    "compareRule": "eq",
    "values": ["1"],
    "type": "integer",
    "condition": "a is not null",
    **dict.fromkeys(("parent", "other", "query"), "t"),
}
# What the dialects ask of a server, by a word in the question.
SERVER = {
    "encoding": [("UTF8",)],
    "PRAGMA": [("UTF-8",)],
    "COLLATION": [("utf8mb4_nopad_bin",)],
    "sql_mode": [("", "10.11")],
}


def answer(statement):
    return next(rows for word, rows in reversed(SERVER.items()) if word in statement)


def runs_inside(dialect, name, kind):
    definition, now = DEFINITIONS[name], datetime(2026, 1, 1, tzinfo=UTC)
    params = {each.alias: PARAMS[each.alias] for each in definition.model_fields.values() if each.is_required()}
    columns = [StoredColumn(Column(each, parse_type(TYPES[kind])), each, "") for each in "ab"]
    executor, relation = open_database(dialect(UTC, False), answer, exp.select("*").from_("t"), columns, False, print)
    place = Place(OpenSource(relation, (), ()), executor, relation, relation, (), lambda _: place, dialect.name)
    if "high" in definition.model_fields:
        params["high"] = "2026-01-31" if name == "outOfRangeRows" and kind in ("date", "timestamp") else "1"
    params = definition.model_validate(params, context=Scope({"source": {"t": "table"}}))
    entry = RegularMetric.model_construct(
        id="m", source="t", columns=("a", "b")[: definition.fewest_columns], params=params
    )
    run = RunFacts(now, now, True, None)
    try:
        SourceMetrics("t", place, run, None).add(entry)
        if isinstance(params, FoundApart):
            RowsApart(entry, place, run, [])
    except DeclinedError:
        return False
    return True


def cell(dialect, name):
    inside = [kind for kind in TYPES if runs_inside(dialect, name, kind)]
    outside = [kind for kind in TYPES if kind not in inside]
    if not inside or not outside:
        return "yes" if inside else "no"
    return f"only {', '.join(inside)}" if len(inside) <= len(outside) else f"not {', '.join(outside)}"


def updated_page():
    prose = PAGE.read_text(encoding="utf-8").partition(HEADER)[0]
    rows = (f"| `{name}` | {' | '.join(cell(each, name) for each in DIALECTS)} |\n" for name in sorted(DEFINITIONS))
    return prose + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
