"""A source of kind `query` over the tables of one connection, which is that database's own SQL."""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from typing import Protocol, runtime_checkable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Located, Relation
from checkmill.compute.slices import sliced
from checkmill.entries.slices import Span
from checkmill.entries.sources import Source, SourceContext
from checkmill.entries.virtual import QuerySource
from checkmill.errors import DataError
from checkmill.syntax.sql import Expr, identifier
from checkmill.wording import distinct_names

_WITH = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+with(?:\s+recursive)?\b", re.IGNORECASE | re.DOTALL)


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


def statement_for(
    source: QuerySource, tables: Sequence[tuple[DatabaseTable, Relation, Span | None]], context: SourceContext
) -> str:
    """Its query. A parent that is only part of a table is defined in a WITH clause."""
    names, definitions = {}, list[str]()
    for table, relation, span in tables:
        if not span and (name := table.name_in_database(context)):
            names[table.id] = name
            continue
        names[table.id] = f"checkmill_{len(definitions)}"
        rows = _slice_of(table, relation, span) if span else table.statement(context)
        definitions.append(f"{names[table.id]} AS ({rows})")
    query, listed = source.filled(names), ", ".join(definitions)
    if not definitions:
        return query
    if own := _WITH.match(query):  # in MariaDB, an inner WITH clause does not see an outer one
        return f"{own[0]} {listed}, {query[own.end() :]}"
    # The line break ends a comment on the query's last line.
    return f"WITH {listed} SELECT * FROM ({query}\n) q"


def with_distinct_names(query: str, names: Sequence[str]) -> str:
    """For one that selects a name twice, as `*` over a join does. MySQL refuses those, and SQLite renames them."""
    listed = ", ".join(identifier(each).sql() for each in distinct_names(names))
    return f"SELECT * FROM ({query}\n) q ({listed})"


def possible_secrets(
    source: QuerySource, result: Relation, parents: Sequence[tuple[Relation, Sequence[Located]]]
) -> list[Located]:
    """Such SQL is not traced. A column is shown only if it has a harmless one's name, and can be no other."""
    columns = [(each, {one.path[0] for one in own}) for parent, own in parents for each in parent.columns]
    secret = {each.name.lower() for each, hidden in columns if each.sql_name in hidden}
    if not secret:
        return []
    query = source.filled(dict.fromkeys(source.parent_sources, "checkmill_table"))
    harmless = _never_given(query, {each.name.lower() for each, _ in columns} - secret)
    return [result.located(each) for each in result.columns if each.name.lower() not in harmless]


def _never_given(query: str, names: Set[str]) -> set[str]:
    """Those that the query gives to no value: it spells them only to read a column."""
    for dialect in ("postgres", "mysql"):
        with suppress(SqlglotError, RecursionError):
            tree = sqlglot.parse_one(query, read=dialect)
            if any(map(_names_unseen, tree.walk())):
                break
            read = [each.name.lower() for each in tree.find_all(exp.Column)]
            read += [one.name.lower() for each in tree.find_all(exp.Join) for one in each.args.get("using") or ()]
            text = query.lower()
            return {
                each for each in names if len(re.findall(rf"(?<!\w){re.escape(each)}(?!\w)", text)) == read.count(each)
            }
    return set()


def _names_unseen(node: Expr) -> bool:
    """Whether it names values by their places, or as a function pleases."""
    if isinstance(node, exp.Table):
        return not isinstance(node.this, exp.Identifier)
    is_expanded = isinstance(node, exp.Dot) and node.expression.is_star
    lists_names = isinstance(node, exp.TableAlias) and bool(node.columns)
    return is_expanded or lists_names or isinstance(node, exp.SetOperation | exp.UDTF)


def _slice_of(table: DatabaseTable, relation: Relation, span: Span) -> str:
    assert relation.in_database
    try:
        executor, own = relation.in_database.open()
        return executor.whole_rows(sliced(own, executor.primitives, span).rows)
    except DeclinedError as declined:
        raise DataError(f"the slice of {table.id} cannot be written in the database's SQL, since {declined}") from None
