"""What a source's reader works with, and all that it leaves in the database and on disk."""

import glob
import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from sqlglot import exp

from checkmill.compute.duckdb.failures import translated_errors
from checkmill.compute.duckdb.session import Session
from checkmill.compute.executor import InDatabase
from checkmill.compute.primitives import Primitives
from checkmill.compute.versions import Watch
from checkmill.errors import DataError
from checkmill.syntax.sql import Expr, call, identifier, sql, to_parquet
from checkmill.syntax.types import Column
from checkmill.wording import did_you_mean

_log = logging.getLogger(__name__)

_CELLS_OF_GROUP = 1_000_000


class Reader(Protocol):
    """A source whose columns are known, and whose rows have not been read."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def is_partial(self) -> bool:
        """Whether what it reads depends on the filters that it was opened with."""

    def read(self, wanted: Sequence[Column]) -> Expr:
        """A table or query with at least these columns, by their SQL names. It gives the same rows each time."""


class Workspace:
    def __init__(self, session: Session, primitives: Primitives, source_id: str, case_sensitive: bool) -> None:
        self.session, self.primitives = session, primitives
        self.source_id, self.case_sensitive = source_id, case_sensitive
        self._key, self._numbers = uuid4().hex, count()
        self.nanoseconds: dict[str, list[Expr]] = {}
        """By SQL name, the parts of `Engine.nanoseconds` for the columns that their reader has cut itself."""
        self.watches: list[Watch] = []
        self.explain: Callable[[DataError], DataError | None] = lambda _: None
        """For a query's failure, a better error. A reader sets it if its files are still being read by then."""
        self.columns_vary = False
        """See `Relation.columns_vary`. It is set for any partitioned source, and cleared by a format that can tell."""
        self.in_database: InDatabase | None = None
        self._tables: list[exp.Table] = []
        self._registered: list[str] = []

    def notify(self, notice: str) -> None:
        _log.log(self.session.notice_level, "Source '%s': %s", self.source_id, notice)

    def warn_of_options(self, ignored: Iterable[str], known: Sequence[str] = ()) -> None:
        for name in ignored:
            self.notify(f"the option {name} has no effect on the DuckDB engine{did_you_mean(name, known)}")

    def new_path(self, suffix: str = "") -> Path:
        """For a scratch file or folder, which does not exist yet."""
        folder = self.session.scratch / self._key
        folder.mkdir(exist_ok=True)
        return folder / f"{next(self._numbers)}{suffix}"

    def store(self, query: Expr) -> exp.Table:
        """Keep a query's rows in a new table."""
        table = self._new_table()
        self.session.fetch(exp.Create(this=table, kind="TABLE", expression=query))
        self._tables.append(table)
        return table

    def spool(self, queries: Iterable[Expr], width: int) -> Expr:
        """Keep the rows of these queries on disk, in order. Memory may hold all those of one, but not of the next."""
        paths, rows = [], min(max(_CELLS_OF_GROUP // max(width, 1), 2048), 100_000)
        options = "compression uncompressed", "write_bloom_filter false", f"row_group_size {rows}"
        for query in queries:
            paths.append(path := self.new_path(".parquet"))
            self.session.fetch(to_parquet(query, path, *options))
        return rows_in(*paths)

    def register(self, arrow: object) -> exp.Table:
        """Give a name to an object that offers an Arrow stream."""
        table = self._new_table()
        with translated_errors():
            self.session.connection.register(table.name, arrow)
        self._registered.append(table.name)
        return table

    def release(self) -> None:
        while self._registered:
            self.session.connection.unregister(self._registered.pop())
        while self._tables:
            self.session.drop("table", self._tables.pop())
        shutil.rmtree(self.session.scratch / self._key, ignore_errors=True)

    def _new_table(self) -> exp.Table:
        return exp.Table(this=identifier(f"{self._key} {next(self._numbers)}"))


def rows_in(*spools: Path) -> Expr:
    """Of Parquet files in the scratch folder."""
    template = "read_parquet($paths, hive_partitioning = false, can_have_nan = true)"
    return exp.Table(this=sql(template, paths=call("list_value", *(glob.escape(str(each)) for each in spools))))
