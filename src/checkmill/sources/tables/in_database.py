"""Offer a table source to be measured where it lies, or say why it cannot be."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.executor import Executor, InDatabase
from checkmill.compute.open_decimals import text_column
from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Relation
from checkmill.databases.columns import INSTANT, SourceColumn
from checkmill.databases.reader import Rows
from checkmill.sources.tables.table import LostError, OpenTable, RefusedError
from checkmill.syntax.types import Column

_UNSTEADY = re.compile(
    r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*(?s:.*?)\*/|(:=|\b(?:
    (?:rand\w*|newid|uuid(?:_short|_generate_v[14]\w*|v[47])?|gen\w*uuid\w*|(?:clock|statement)_timestamp|sysdate)(?=\s*\()
    |dbms_random|tablesample|rownum|(?:limit|offset|top|sample)(?=[\s(]+(?:[0-9]|select\b))|fetch\s+(?:first|next))\b)""",
    re.IGNORECASE | re.VERBOSE,
)
"""Its group is a word by which SQL may give other rows each time, even in one snapshot."""

LOCAL = "its compute is local"


def by_column(columns: Sequence[Column], table: OpenTable) -> dict[Column, SourceColumn]:
    """`columns` are the table's own, as an engine names them. A decimal with no scale gets a hidden one, its text."""
    fields = {
        replace(
            each, has_open_scale=field.has_open_scale, is_padded=field.is_padded or field.declared == "bpchar"
        ): field
        for each, field in zip(columns, table.fields, strict=True)
    }
    texts = {text_column(each): field.as_text() for each, field in fields.items() if field.text and each.has_open_scale}
    return fields | texts


def offered(table: OpenTable, fields: Mapping[Column, SourceColumn], *, case_sensitive: bool) -> InDatabase:
    def open_it() -> tuple[Executor, Relation]:
        client, request = table.client, table.client.request
        dialect = client.dialect
        if not request.is_required:
            _refuse_unsteady(f"{client.query.text or ''}\n{client.query.where or ''}")
        from checkmill.compute.database.executor import open_database

        retyped = {own.name for own, first in zip(table.fields, table.described, strict=True) if own != first}
        columns = [_stored(column, field, field.name in retyped) for column, field in fields.items()]
        run = table.rows if request.is_required else _declining(table)
        was_asked = table.was_asked
        try:
            return open_database(dialect, run, client.all_rows(table.fields), columns, case_sensitive, request.notify)
        finally:
            table.was_asked = was_asked  # what the dialect asks is about the server

    return InDatabase(table.client.title, table.client.request.is_required, open_it, table.end)


def declined(name: str, reason: str, end: Callable[[], bool]) -> InDatabase:
    def refuse() -> tuple[Executor, Relation]:
        raise DeclinedError(reason)

    return InDatabase(name, False, refuse, end)


def _refuse_unsteady(own_sql: str) -> None:
    if word := next((found[1] for found in _UNSTEADY.finditer(own_sql) if found[1]), None):
        raise DeclinedError(f"its SQL has {' '.join(word.upper().split())}, and so may give other rows each time")


def _declining(table: OpenTable) -> Callable[[str], Rows]:
    """Fetching may work where a query did not, and if not, it is the source that is found at fault."""
    has_told = False

    def run(statement: str) -> Rows:
        nonlocal has_told
        try:
            return table.rows(statement)
        except RefusedError as error:
            if not has_told:
                table.client.request.notify(f"metrics whose query fails are computed on fetched rows; {error}")
            has_told = True
            raise DeclinedError(str(error)) from None
        except LostError as error:
            raise DeclinedError(str(error)) from None

    return run


def _stored(column: Column, field: SourceColumn, is_retyped: bool) -> StoredColumn:
    return StoredColumn(
        column,
        field.name,
        field.declared,
        field.fetch,
        is_padded=field.is_padded,
        is_instant=field.type == INSTANT,
        is_retyped=is_retyped,
        is_repaired=field.repair is not None,
        has_nanoseconds=pa.types.is_timestamp(field.type) and bool(field.text),
    )
