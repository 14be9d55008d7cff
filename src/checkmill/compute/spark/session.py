"""One run's private Spark session. It starts as a copy of the process's, and so changes nothing there."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from uuid import uuid4

from sqlglot import exp

from checkmill.background import Worker
from checkmill.compute.spark.dialect import render
from checkmill.compute.tracebacks import log_query
from checkmill.deadline import within_deadline
from checkmill.errors import DataError
from checkmill.filesystems.partitions import masked_folders
from checkmill.scratch import remove_abandoned
from checkmill.secrets import secrets_among
from checkmill.settings import Settings
from checkmill.spark import SparkError, given_session, has_jvm, spark_cause, spark_session
from checkmill.syntax.sql import Expr, identifier, sql
from checkmill.syntax.zones import zone_id

_log = logging.getLogger(__name__)

Frame: TypeAlias = Any
"""A DataFrame, of a classic session or of Spark Connect."""

_T = TypeVar("_T")

_REQUIRED = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.legacy.castComplexTypesToString.enabled": "false",
    # With these two, any character set can be named, and bytes that are not of it can be found and reported.
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.codingErrorAction": "true",
}
_PREFERRED = {
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.legacy.ctePrecedencePolicy": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    # It takes time and memory that double with each value that a query shares.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.optimizer.windowGroupLimitThreshold": "10000",
}
_FOR_STARTING = ("spark.remote", "spark.app.name")
_ISOLATION = "spark.sql.artifact.isolation.enabled"
THREAD = "checkmill-spark"


class Session:
    """It starts on first use, so that a cluster that cannot be reached fails the sources, and alerts still go out."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._secrets: set[str] = set()
        self.notice_level = logging.WARNING
        self.sensitive: set[str] = set()
        """Columns whose values Spark's messages must not show, as cells or in the names of folders."""
        self.spark: Any = None
        self._given = given_session()  # now, since the first use may be on another thread
        self._loggers: list[logging.Logger] = []
        self._key, self._numbers = uuid4().hex, count(1)
        self._worker = Worker(THREAD, self._cancel_jobs)
        self._failure = ""
        remove_abandoned(settings.engine.temp_directory)

    def run(self, work: Callable[[], _T]) -> _T:
        """All that touches Spark goes through here. This thread only waits, so that a signal can cancel the jobs."""
        if threading.current_thread().name.startswith(THREAD):
            with self.translated_errors(terse=bool(self.sensitive)):
                return work()
        if self.spark is None and not self._failure:
            try:
                shared = self._given or spark_session(self.settings)
                self._wait_for(lambda: self._branch_from(shared))
            except (SparkError, DataError) as error:
                self._failure = str(error)
        if self._failure:
            raise DataError(self._failure)
        return self._wait_for(work)

    def frame(self, query: Expr) -> Frame:
        if self._worker.stopping.is_set():
            raise DataError("the run was stopped")
        text = render(query)
        log_query(_log, text, "spark")
        return self.spark.sql(text)

    def fetch(self, query: Expr) -> list[Any]:
        return self.run(lambda: list(self.frame(query).collect()))

    def hide(self, options: Mapping[str, str]) -> None:
        """Keep the secrets among a connector's options out of messages."""
        self._secrets.update(secrets_among(options))

    def resolve(self, path: str) -> str:
        """A JVM keeps the working directory that it started in, while this process may have moved on."""
        if self.is_remote or re.match(r"/|[A-Za-z][\w+.-]*:/", path):
            return path
        default = self.spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS")
        return f"{Path.cwd()}/{path}" if default.startswith("file:") else path

    def new_name(self, stem: str) -> exp.Table:
        return exp.Table(this=identifier(f"{stem}#{next(self._numbers)}"))

    def unique(self, frame: Frame) -> Frame:
        """The same rows, by a plan that equals no other.

        All sessions share one cache, which goes by plans. Dropping a view or a cache must not drop someone else's.
        """
        return frame.where(render(sql("$tag is not null", tag=f"{self._key} {next(self._numbers)}")))

    def adopt(self, frame: Frame) -> Frame:
        """A frame of another session of the same Spark application, as one of this."""
        name = f"checkmill_{uuid4().hex}"
        self.unique(frame).createGlobalTempView(name)
        try:
            database = self.spark.conf.get("spark.sql.globalTempDatabase", "global_temp")
            own = render(self.new_name("frame"))
            self.unique(self.spark.table(f"{database}.{name}")).createTempView(own)
            return self.spark.table(own)
        finally:
            self.spark.catalog.dropGlobalTempView(name)

    @property
    def is_remote(self) -> bool:
        return not has_jvm(self.spark)

    @contextmanager
    def translated_errors(self, *, terse: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # PySpark's, Py4J's and gRPC's have no common base, and a JVM that has died gives a socket's.
            is_sparks = type(error).__module__.startswith(("pyspark", "py4j", "grpc"))
            if not is_sparks and not isinstance(error, ConnectionError):
                raise
            # Even to learn a source's columns, a task may read its rows.
            terse |= bool(self.sensitive) and "TaskRunner" in f"{error}{getattr(error, '_stackTrace', '')}"
            cause = spark_cause(error, self.settings, self._secrets, terse=terse)
            raise DataError(masked_folders(cause, self.sensitive)) from None

    def close(self) -> None:
        if self.spark is not None and self.is_remote:
            # `stop` would also end a local server that the shared session still needs.
            for step in ("release_session", "close"):
                with suppress(Exception):  # the server forgets an idle session anyway
                    getattr(self.spark.client, step)()
        self._worker.close()
        for logger in self._loggers:
            logger.removeFilter(self._is_not_ours)

    def _is_not_ours(self, record: logging.LogRecord) -> bool:
        """A method, so that each run adds and removes a filter of its own."""
        return not (record.threadName or "").startswith(THREAD)

    @within_deadline
    def _wait_for(self, work: Callable[[], _T]) -> _T:
        return self._worker.run(lambda: self.run(work)).result()

    def _cancel_jobs(self) -> None:
        with suppress(Exception):  # the JVM may have had the signal too
            self.spark.interruptAll() if self.is_remote else self.spark.sparkContext.cancelJobGroup(self._key)

    def _branch_from(self, shared: Any) -> None:
        # PySpark 4 prints each failure, with its stack and the cell that caused it.
        with suppress(ImportError):
            from pyspark.logger import PySparkLogger

            for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
                self._loggers.append(PySparkLogger.getLogger(name))
                self._loggers[-1].addFilter(self._is_not_ours)
        self.spark = _copy_of(shared)
        if not self.is_remote:
            # Both hold for this thread alone.
            self.spark._jvm.org.apache.spark.sql.SparkSession.setActiveSession(self.spark._jsparkSession)
            self.spark.sparkContext.setJobGroup(self._key, self.settings.application_name, interruptOnCancel=True)
        self._configure()

    def _configure(self) -> None:
        given, conf = self.settings.spark_options, self.spark.conf
        required = _REQUIRED | {
            "spark.sql.session.timeZone": zone_id(self.settings.date_time_options.time_zone),
            "spark.sql.caseSensitive": str(self.settings.enablers.enable_case_sensitivity).lower(),
        }
        for key, value in (_PREFERRED | given | required).items():
            if key in given and given[key].lower() != value.lower():
                _log.warning("The Spark option %s is ignored: this run needs it to be %s", key, value)
            if key in _FOR_STARTING or (key in given and conf.get(key, None) == value):
                continue
            try:
                with self.translated_errors():
                    conf.set(key, value)
            except DataError as error:
                if "modify" not in str(error).lower():
                    raise DataError(f"the Spark option {key} cannot be set: {error}") from None
                _log.warning("The Spark option %s has no effect on a session that is already running", key)


def _copy_of(shared: Any) -> Any:
    """With its settings, catalogs and functions."""
    if ".connect." not in type(shared).__module__:
        clone = shared._jsparkSession.cloneSession()
        if shared.conf.get(_ISOLATION, None) != "false" and _has_no_artifacts(shared):
            # An isolated session has its own class loader, so each run would compile and warm up its code anew.
            clone.conf().set(_ISOLATION, "false")
            clone = clone.cloneSession()
        return type(shared)(shared.sparkContext, clone)
    with suppress(Exception):  # it takes Spark 4.1 at both ends
        return shared.cloneSession()
    channel = copy(shared.client._builder)
    for name in {"params", "_params"} & vars(channel).keys():
        setattr(channel, name, {key: value for key, value in vars(channel)[name].items() if key != "session_id"})
    own = type(shared)(connection=channel)
    for key, value in shared.sql("SET").collect():
        if "(redacted)" not in value and own.conf.get(key, None) != value:
            own.conf.set(key, value)
    return own


def _has_no_artifacts(shared: Any) -> bool:
    """Jars that were added to this session alone must stay its own. Spark 3 has no such thing."""
    try:
        return bool(shared._jsparkSession.artifactManager().getAddedJars().isEmpty())
    except Exception:
        return False
