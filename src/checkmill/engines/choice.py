"""Which engine runs a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from checkmill.engines.protocol import Engine
from checkmill.errors import ConfigError
from checkmill.model import choose
from checkmill.settings import ENGINES, Settings
from checkmill.sources.entries import Connection, Schema, Source


@dataclass(frozen=True)
class EngineRequest:
    """What the caller asks for, over the settings."""

    name: str | None = None
    local: bool = False
    shared: bool = False


def choose_engine(
    settings: Settings,
    request: EngineRequest,
    entries: Sequence[Source | Schema],
    connections: Mapping[str, Connection],
    frames: Mapping[str, object],
) -> Settings:
    """The settings, with `engine.name` no longer `auto`."""
    try:
        name = choose(request.name or settings.engine.name, ENGINES)
    except ValueError as error:
        raise ConfigError(f"the engine {error}") from None
    engine = settings.engine.model_copy(update={"name": "duckdb" if name == "auto" else name})
    return settings.model_copy(update={"engine": engine})


def start_engine(settings: Settings) -> Engine:
    from checkmill.engines.duckdb.engine import DuckDBEngine

    return DuckDBEngine(settings)
