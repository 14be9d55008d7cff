"""Which engine runs a job."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from checkmill.background import started
from checkmill.compute.protocol import Engine
from checkmill.entries.output import clashes
from checkmill.entries.sources import Connection, Schema, Source
from checkmill.entries.virtual import SqlSource
from checkmill.errors import ConfigError
from checkmill.filesystems import FolderError
from checkmill.frozen import frozen
from checkmill.model import choose
from checkmill.settings import ENGINES, Settings
from checkmill.spark import PLACES, is_spark_frame, runs_on_spark
from checkmill.syntax.queries import no_parent
from checkmill.wording import did_you_mean, listing


@frozen
class EngineRequest:
    """What the caller asks for, over the settings."""

    name: str | None = None
    local: bool = False
    shared: bool = False


def as_requested(settings: Settings, request: EngineRequest) -> Settings:
    """With the engine, as far as it is known without the job."""
    try:
        name = choose(request.name or settings.engine.name, ENGINES)
    except ValueError as error:
        raise ConfigError(f"the engine {error}") from None
    settings = _with_engine(settings, "spark" if name == "auto" and request.shared else name)
    return _with_engine(settings, "spark") if runs_on_spark(settings) else settings


def choose_engine(
    settings: Settings,
    request: EngineRequest,
    entries: Sequence[Source | Schema],
    connections: Mapping[str, Connection],
    frames: Mapping[str, Any],
) -> Settings:
    """The settings, with `engine.name` no longer `auto`, and with the Spark master that is to be used."""
    name = as_requested(settings, request).engine.name
    spark_frames = [source_id for source_id, frame in frames.items() if is_spark_frame(frame)]
    only_spark = [*(each.id for each in entries if _needs_spark(each, connections)), *spark_frames]
    queries = [each for each in entries if isinstance(each, SqlSource)]
    if name == "auto":
        # A name with no database is more likely a misspelt parent, and no reason to start Spark.
        has_hive_table = any("." in table for each in queries for table in each.hive_tables)
        name = "spark" if only_spark or has_hive_table else "duckdb"
    elif name == "duckdb" and only_spark:
        raise ConfigError(f"only Spark reads {listing(only_spark)}, so the engine must be spark or auto, not duckdb")
    if name == "duckdb" and (unknown := list(_unknown_tables(queries))):
        raise ConfigError(*unknown)
    sources = [each for each in entries if isinstance(each, Source)]
    if faults := [*_faults_on(name, sources, connections), *_unwritable(sources, _with_engine(settings, name))]:
        raise ConfigError(*faults)
    options = _with_local_master(settings) if request.local else settings.default_spark_options
    return _with_engine(settings, name).model_copy(update={"default_spark_options": options})


def start_engine(settings: Settings) -> Engine:
    if settings.engine.name == "spark":
        from checkmill.compute.spark.engine import SparkEngine

        return SparkEngine(settings)
    from checkmill.compute.duckdb.engine import DuckDBEngine

    return DuckDBEngine(settings)


@contextmanager
def engine_ahead(settings: Settings) -> Iterator[Callable[[], Engine]]:
    """Gives a function that hands over the engine. DuckDB starts meanwhile, on another core; Spark only then."""
    if settings.engine.name == "spark":
        yield lambda: start_engine(settings)
        return
    from checkmill.compute.duckdb.engine import DuckDBEngine  # here, so that two threads do not import at once

    starting = started(lambda: DuckDBEngine(settings))
    try:
        yield starting.result
    except BaseException:
        if not starting.exception():
            starting.result().close()
        raise


def _with_engine(settings: Settings, name: str) -> Settings:
    return settings.model_copy(update={"engine": settings.engine.model_copy(update={"name": name})})


def _needs_spark(entry: Source | Schema, connections: Mapping[str, Connection]) -> bool:
    connection = connections.get(getattr(entry, "connection", ""))
    return entry.needs_spark or bool(connection and connection.needs_spark)


def _unknown_tables(sources: Sequence[SqlSource]) -> Iterator[str]:
    for source in sources:
        for name, table in source.hive_tables.items():
            hint = "" if "." in name else did_you_mean(name, source.parent_sources)
            remedy = hint or "; only Spark reads Hive tables, so use --engine spark"
            yield f"in the query of '{source.id}', {no_parent(source.query, table, source.parent_sources)}{remedy}"


def _unwritable(sources: Sequence[Source], settings: Settings) -> Iterator[str]:
    has_streams = any(each.is_endless for each in sources)
    for source in sources:
        yield from clashes(source, sources)
        for key, path in source.row_files.items():
            from checkmill.filesystems.hadoop import check_output

            if has_streams:
                yield f"'{source.id}' has {key}, which a job with streams cannot write: each window would replace it"
            try:
                check_output(path, settings)
            except FolderError as error:
                yield f"the file for {key} of '{source.id}' cannot be written: {error}"


def _faults_on(engine: str, sources: Sequence[Source], connections: Mapping[str, Connection]) -> Iterator[str]:
    for source in sources:
        yield from source.faults_on(engine, connections)
    used = {getattr(each, "connection", None) for each in sources}
    for connection in connections.values():
        if connection.id not in used:
            yield from connection.faults_on(engine)


def _with_local_master(settings: Settings) -> tuple[str, ...]:
    master = settings.spark_options.get("spark.master", "")
    master = master if master.startswith("local") else f"local[{settings.engine.threads or '*'}]"
    others = [pair for pair in settings.default_spark_options if pair.partition("=")[0].strip() not in PLACES]
    return (*others, f"spark.master={master}")
