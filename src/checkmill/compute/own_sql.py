"""A source of kind `query` over the tables of one connection, which is that database's own SQL."""

import re
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Located, Relation
from checkmill.compute.slices import sliced
from checkmill.entries.slices import Span
from checkmill.entries.sources import Source, SourceContext
from checkmill.errors import DataError


@runtime_checkable
class DatabaseTable(Protocol):
    """What is needed here of a table source."""

    id: str
    connection: str

    def name_in_database(self, context: SourceContext) -> str | None:
        """Quoted, if the source is all of a table."""

    def statement(self, context: SourceContext) -> str:
        """The query for its rows, before any slice is taken."""

    def selecting(self, source: Source, query: str) -> Source:
        """That source, as a query on this one's connection."""


def table_names(
    tables: Sequence[tuple[DatabaseTable, Relation, Span | None]], context: SourceContext
) -> tuple[dict[str, str], list[str]]:
    """What the query calls each source, and the definitions of a WITH clause for those that are part of a table."""
    names, definitions = {}, list[str]()
    for table, relation, span in tables:
        if not span and (name := table.name_in_database(context)):
            names[table.id] = name
            continue
        names[table.id] = f"checkmill_{len(definitions)}"
        rows = _slice_of(table, relation, span) if span else table.statement(context)
        definitions.append(f"{names[table.id]} AS ({rows})")
    return names, definitions


def possible_secrets(
    query: str, result: Relation, parents: Sequence[tuple[Relation, Sequence[Located]]]
) -> list[Located]:
    """Such SQL cannot be traced. So a column is shown only if it has a harmless one's name, and no secret is named."""
    columns = [(each, {one.path[0] for one in own}) for parent, own in parents for each in parent.columns]
    secret = {each.name.lower() for each, hidden in columns if each.sql_name in hidden}
    if not secret:
        return []
    is_named = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query.lower()) for name in secret)
    harmless = set() if is_named else {each.name.lower() for each, _ in columns} - secret
    return [result.located(each) for each in result.columns if each.name.lower() not in harmless]


def _slice_of(table: DatabaseTable, relation: Relation, span: Span) -> str:
    assert relation.in_database
    try:
        executor, own = relation.in_database.open()
        return executor.whole_rows(sliced(own, executor.primitives, span).rows)
    except DeclinedError as declined:
        raise DataError(f"the slice of {table.id} cannot be written in the database's SQL, since {declined}") from None
