"""The Spark session through which Hive is reached."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from checkmill.errors import CheckmillError, missing_extra
from checkmill.secrets import MASK, SECRET_NAME, masked_url
from checkmill.settings import Settings

_STARTING = threading.Lock()


class SparkError(CheckmillError):
    """Spark cannot be started, or has no Hive catalog."""


def hive_session(settings: Settings) -> Any:
    """The process's active session, untouched, or a new one. A start is slow, so it stays until the process ends."""
    try:
        from pyspark.errors import PySparkRuntimeError
        from pyspark.sql import SparkSession
    except ImportError:
        raise SparkError(missing_extra("Hive", "hive")) from None

    with _STARTING:
        try:
            session = SparkSession.active()
        except PySparkRuntimeError:
            session = _start(SparkSession.builder, settings)
    if session.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise SparkError("The active Spark session has no Hive catalog; build it with enableHiveSupport()")
    return session


def spark_cause(error: Exception, settings: Settings) -> str:
    """The first line of a failure in Spark, without the Java stack or a secret from the options."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    # Py4J's own first line names only the method that was called.
    cause = lines[1].removeprefix(": ") if lines[0].startswith("An error occurred while") and lines[1:] else lines[0]
    for key, value in _options(settings).items():
        if value and SECRET_NAME.search(key):
            cause = cause.replace(value, MASK)
    return masked_url(cause)


def _options(settings: Settings) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in settings.default_spark_options)
    return {key.strip(): value.strip() for key, _, value in pairs}


def _start(builder: Any, settings: Settings) -> Any:
    options = {"spark.ui.showConsoleProgress": "false", **_options(settings)}
    is_remote = "SPARK_REMOTE" in os.environ or "spark.remote" in options
    home = os.environ.get("JAVA_HOME")
    if not is_remote and not shutil.which("java", path=f"{home}/bin" if home else None):
        raise SparkError("Hive needs Java, which was not found; install Java 17 or later, or correct JAVA_HOME")
    try:
        with _output_to_stderr():
            return builder.appName(settings.application_name).enableHiveSupport().config(map=options).getOrCreate()
    except Exception as error:
        raise SparkError(f"Spark did not start: {spark_cause(error, settings)}") from None


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """The JVM keeps the standard output that it starts with, and ours may carry JSON."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
