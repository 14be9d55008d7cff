"""Readers of rows that DuckDB can query as they are, such as those of a frame."""

from collections.abc import Sequence
from dataclasses import replace

from checkmill.compute.duckdb.columns import describe
from checkmill.compute.duckdb.workspace import Reader, Workspace
from checkmill.frozen import frozen
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import Column


@frozen
class QueryReader:
    """For rows that can be queried where they are."""

    columns: tuple[Column, ...]
    rows: Expr
    is_partial: bool = False

    def read(self, wanted: Sequence[Column]) -> Expr:
        return self.rows


def open_frame(workspace: Workspace, frame: object) -> Reader:
    from checkmill.compute.frames import ArrowFrame

    arrow = frame if isinstance(frame, ArrowFrame) else ArrowFrame(frame)
    columns, rows = describe(workspace.session, workspace.register(arrow), arrow.names)
    return QueryReader(tuple(replace(each, refusal=arrow.refusals.get(n, "")) for n, each in enumerate(columns)), rows)
