"""One run's private DuckDB database and scratch folder."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any, Literal, TypeVar

import duckdb
from sqlglot import ErrorLevel, exp

from checkmill.background import Worker
from checkmill.compute.duckdb.failures import translated_errors
from checkmill.compute.tracebacks import log_query
from checkmill.errors import CheckmillError
from checkmill.scratch import ScratchFolder
from checkmill.settings import EngineSettings
from checkmill.syntax.deep import write_sql
from checkmill.syntax.sql import Expr, sql
from checkmill.syntax.zones import zone_id

_log = logging.getLogger(__name__)

_T = TypeVar("_T")


class Session:
    def __init__(self, settings: EngineSettings, zone: tzinfo) -> None:
        try:
            self._scratch = ScratchFolder(settings.temp_directory)
        except OSError as error:
            raise CheckmillError(f"no scratch folder can be made ({error}); set engine.tempDirectory") from error
        self.scratch, self.zone = self._scratch.path, zone
        options: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(self.scratch / "spill"),
            "threads": settings.threads,
            "memory_limit": settings.memory_limit and f"{settings.memory_limit}B",
        }
        self.connection = duckdb.connect(config={key: value for key, value in options.items() if value is not None})
        # DuckDB is slow to notice a signal, and discards what its handler raised.
        self._worker = Worker("checkmill-duckdb", self.connection.interrupt)
        self.stopping = self._worker.stopping
        """Tells Python functions inside a query to give up."""
        self.has_sensitive_columns = False
        self.notice_level, self.rereads_briefly = logging.WARNING, False
        self.plain_files: set[Hashable] = set()
        """The versions of text files that DuckDB's own reader has read to their end."""
        self.run_script("set enable_progress_bar = false; set Calendar = 'gregorian'")
        self.fetch(sql("set TimeZone = $zone", zone=zone_id(zone)))

    def render(self, statement: Expr, *, pretty: bool = False) -> str:
        return write_sql(statement, "duckdb", pretty=pretty, unsupported_level=ErrorLevel.RAISE)

    def fetch(self, statement: Expr) -> list[tuple[Any, ...]]:
        return self._run(statement, lambda text: self.connection.execute(text).fetchall())

    def fetch_arrow(self, query: Expr) -> Any:
        return self._run(query, lambda text: self.connection.sql(text).to_arrow_table())

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """For copying any number of rows in order and in flat memory. Threads would queue up rows for each other.

        Without statistics, a file's column is not declared as required on the days when it has no null.
        """
        ((threads,),) = self.fetch(sql("select current_setting('threads')"))
        self.run_script("set threads = 1; set disabled_optimizers = 'statistics_propagation'")
        try:
            yield
        finally:
            self.run_script(f"set threads = {threads:d}; reset disabled_optimizers")

    def drop(self, kind: Literal["table", "view"], table: exp.Table) -> None:
        self.run_script(f"drop {kind} if exists {self.render(table)}")

    def run_script(self, statements: str) -> None:
        """For fixed SQL that holds nothing from a user."""
        with translated_errors():
            self.connection.execute(statements)

    def close(self) -> None:
        self._worker.close()
        self.connection.close()
        self._scratch.close()

    def _run(self, statement: Expr, execute: Callable[[str], _T]) -> _T:
        text = self.render(statement)
        log_query(_log, text, "duckdb")
        rows = self._worker.run(lambda: execute(text))
        with translated_errors(terse=self.has_sensitive_columns):
            return rows.result()
