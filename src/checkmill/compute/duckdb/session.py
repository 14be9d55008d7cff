"""One run's private DuckDB database and scratch folder."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import Any, Literal, TypeVar
from uuid import uuid4

import duckdb
from sqlglot import ErrorLevel, exp

from checkmill.background import Worker, raise_if_cancelled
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
_Item = TypeVar("_Item")

# Beside DuckDB's own. More would wait for the one that feeds them, and each holds some rows.
_MOST_THREADS, _BYTES_OF_THREAD = 8, 128 << 20


class Session:
    def __init__(self, settings: EngineSettings, zone: tzinfo) -> None:
        try:
            self._scratch = ScratchFolder(settings.temp_directory)
        except OSError as error:
            raise CheckmillError(f"no scratch folder can be made ({error}); set engine.tempDirectory") from error
        self.scratch, self.zone, self.memory_limit = self._scratch.path, zone, settings.memory_limit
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
        self.notice_level = logging.WARNING
        self.run_script("set enable_progress_bar = false; set Calendar = 'gregorian'")
        ((self._threads,),) = self.connection.execute("select current_setting('threads')").fetchall()
        affordable = settings.memory_limit // _BYTES_OF_THREAD if settings.memory_limit else _MOST_THREADS
        self._python_threads = max(min(self._threads, affordable, _MOST_THREADS), 1)
        self.fetch(sql("set TimeZone = $zone", zone=zone_id(zone)))

    def render(self, statement: Expr, *, pretty: bool = False) -> str:
        return write_sql(statement, "duckdb", pretty=pretty, unsupported_level=ErrorLevel.RAISE)

    def fetch(self, statement: Expr) -> list[tuple[Any, ...]]:
        return self._run(statement, lambda text: self.connection.execute(text).fetchall())

    def fetch_arrow(self, query: Expr) -> Any:
        return self._run(query, lambda text: self.connection.sql(text).to_arrow_table())

    def stream(self, query: Expr, rows: int, take: Callable[[Iterator[Any]], None]) -> None:
        """`take` is given Arrow batches of so many rows. A failure among them is an `OSError` that may quote a cell."""
        self._run(query, lambda text: take(self.connection.sql(text).to_arrow_reader(rows)))

    def in_parallel(self, action: Callable[[_Item], _T], items: Iterable[_Item]) -> Iterator[_T]:
        """As `map`, for short work that lets go of the GIL. An item is taken only when a thread is about to be free."""
        from concurrent.futures import Future, ThreadPoolExecutor

        waiting = deque[Future[_T]]()
        with ThreadPoolExecutor(self._python_threads) as pool:
            for item in items:
                raise_if_cancelled()
                waiting.append(pool.submit(action, item))
                if len(waiting) > self._python_threads:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """It does not exist yet, and is removed afterwards."""
        path = self.scratch / uuid4().hex
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """For copying any number of rows in order and in flat memory. Threads would queue up rows for each other.

        Without statistics, a file's column is not declared as required on the days when it has no null.
        """
        self.run_script("set threads = 1; set disabled_optimizers = 'statistics_propagation'")
        try:
            yield
        finally:
            self.run_script(f"set threads = {self._threads:d}; reset disabled_optimizers")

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
