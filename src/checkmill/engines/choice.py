"""Which engine runs a job."""

import os

from checkmill.engines.protocol import Engine
from checkmill.errors import ConfigError, not_built
from checkmill.model import as_mapping, choose
from checkmill.settings import ENGINES, UNBUILT_ENGINES, Settings


def check_engine(settings: Settings, asked: str | None) -> None:
    """Refuse a run that `auto` would give to Spark, rather than run it on one machine unasked.

    `asked` overrides the settings.
    """
    try:
        name = choose(asked or settings.engine.name, ENGINES, UNBUILT_ENGINES)
    except ValueError as error:
        raise ConfigError(f"the engine {error}") from None
    if name != "auto":
        return
    options = as_mapping(settings.default_spark_options)
    reasons = [f"defaultSparkOptions sets {key}" for key in ("spark.master", "spark.remote") if key in options]
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        reasons.append("the program runs under spark-submit")
    if reasons:
        raise ConfigError(f"{reasons[0]}, but {not_built('the Spark engine')}; pass --engine duckdb to run without it")


def start_engine(settings: Settings) -> Engine:
    from checkmill.engines.duckdb.engine import DuckDBEngine

    return DuckDBEngine(settings)
