"""One run's private DuckDB database and scratch folder."""

import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import Any, Literal

import duckdb
from sqlglot import ErrorLevel, exp

from checkmill.errors import CheckmillError, DataError, OutOfMemoryError
from checkmill.settings import EngineSettings
from checkmill.syntax.sql import Expr, sql
from checkmill.syntax.zones import zone_id

_log = logging.getLogger(__name__)

_QUOTED_CELL = re.compile(r"""\b(value|string) (?:".*"|'.*'|"[^"]*$|'[^']*$)""")


class Session:
    def __init__(self, settings: EngineSettings, zone: tzinfo) -> None:
        try:
            if settings.temp_directory:
                Path(settings.temp_directory).mkdir(parents=True, exist_ok=True)
            self._scratch = tempfile.TemporaryDirectory(prefix="checkmill-", dir=settings.temp_directory)
        except OSError as error:
            raise CheckmillError(f"no scratch folder can be made ({error}); set engine.tempDirectory") from error
        self.scratch, self.zone = Path(self._scratch.name), zone
        options: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(self.scratch / "spill"),
            "threads": settings.threads,
            "memory_limit": settings.memory_limit and f"{settings.memory_limit}B",
        }
        self.connection = duckdb.connect(config={key: value for key, value in options.items() if value is not None})
        self.stopping = threading.Event()
        """Tells Python functions inside a query to give up."""
        self._runner = ThreadPoolExecutor(1)
        self.run_script("set enable_progress_bar = false; set Calendar = 'gregorian'")
        self.fetch(sql("set TimeZone = $zone", zone=zone_id(zone)))

    def render(self, statement: Expr, *, pretty: bool = False) -> str:
        return statement.sql("duckdb", pretty=pretty, unsupported_level=ErrorLevel.RAISE)

    def fetch(self, statement: Expr) -> list[tuple[Any, ...]]:
        text = self.render(statement)
        _log.debug("SQL: %s", text)
        # DuckDB is slow to notice a signal and discards what its handler raised, so this thread only waits.
        try:
            rows = self._runner.submit(lambda: self.connection.execute(text).fetchall())
            while not rows.done():
                wait([rows], timeout=0.2)  # a signal that lands on another thread does not end a wait
        except BaseException:
            self._abandon_query()
            raise
        with translated_errors():
            return rows.result()

    def drop(self, kind: Literal["table", "view"], table: exp.Table) -> None:
        self.run_script(f"drop {kind} if exists {self.render(table)}")

    def _abandon_query(self) -> None:
        self.stopping.set()
        after_it = self._runner.submit(self.stopping.clear)
        while not after_it.done():
            self.connection.interrupt()
            wait([after_it], timeout=0.05)

    def run_script(self, statements: str) -> None:
        """For fixed SQL that holds nothing from a user."""
        with translated_errors():
            self.connection.execute(statements)

    def close(self) -> None:
        self._runner.shutdown()
        self.connection.close()
        self._scratch.cleanup()


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise OutOfMemoryError(
            "the engine ran out of memory; raise engine.memoryLimit or lower engine.threads"
        ) from error
    except (duckdb.Error, RuntimeError) as error:
        # Later lines quote the SQL or the data.
        first_line = _QUOTED_CELL.sub(r"\1", str(error).partition("\n")[0])
        raise DataError(re.sub(r"^[\w ]*Error: (Python exception .*?DataError: )?", "", first_line)) from error
