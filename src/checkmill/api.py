"""The Python API."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace as changed
from datetime import date
from typing import Any

from checkmill.results import RunResult

_Path = str | os.PathLike[str]

# Without a handler, Python would print warnings for a program that has not set up logging.
logging.getLogger("checkmill").addHandler(logging.NullHandler())


def run(
    job: _Path | Sequence[_Path] | Mapping[str, Any],
    settings: _Path | Sequence[_Path] | Mapping[str, Any] | None = None,
    *,
    reference_date: str | date | None = None,
    sources: Mapping[str, object] | None = None,
    variables: Mapping[str, str] | None = None,
    engine: str | None = None,
    migrate: bool = False,
    replace: bool = False,
) -> RunResult:
    """Run a job, save its results and return them. A failed check does not raise.

    Args:
        job: A rules file, or rules as a mapping with `tables`. Or a job file, job files that merge with the later one
            winning, or the `jobConfig` section as a mapping.
        settings: Likewise for `appConfig`. With None, results go to `.checkmill/results.db`; with `{}`, nowhere.
        reference_date: A date, or text in `referenceDateFormat` or ISO 8601. The default is now.
        sources: pandas, Polars, Arrow or Spark frames by table or source id. Each supplies a source or replaces one.
        variables: Values for substitutions in the files.
        engine: Overrides `engine.name` of the settings. `spark` runs in the active session, if there is one.
        migrate: Create or upgrade the storage first.
        replace: Let an incomplete run replace a complete one of the same date.

    Raises:
        ConfigError: The job, the settings or an argument is wrong. Nothing was read or written.
        StorageError: The storage cannot be used. No data was scanned.
    """
    # Imported here so that `import checkmill` stays quick, as in a scheduler that parses its files often.
    from checkmill.compute.choice import EngineRequest
    from checkmill.job.loading import load
    from checkmill.runs.failure_alerts import alerting_on_failure
    from checkmill.runs.runner import Runner
    from checkmill.spark import in_session_of

    frames = dict(sources or {})
    setup = load(job, settings, reference_date, _as_texts(variables), frames, EngineRequest(engine))
    setup.job.refuse_streams(frames)
    with in_session_of(frames.values()), closing(Runner(setup, migrate=migrate)) as runner, alerting_on_failure(setup):
        result = runner.run(setup, frames, replace_complete=replace)
    return changed(result, most_error_rows=setup.settings.enablers.error_dump_size)


def check(
    frame: object,
    rules: _Path | Sequence[Mapping[str, Any]] | Mapping[str, Any],
    settings: _Path | Sequence[_Path] | Mapping[str, Any] | None = None,
    *,
    table: str | None = None,
    tables: Mapping[str, object] | None = None,
    reference_date: str | date | None = None,
    variables: Mapping[str, str] | None = None,
    engine: str | None = None,
) -> RunResult:
    """Check a frame against rules. Nothing is stored or sent, and a failed rule does not raise.

    Args:
        frame: A pandas, Polars, Arrow, DuckDB or Spark frame.
        rules: A list of rules, one rule, a table's mapping with `rules` or `key`, a mapping with `tables`, or the path
            of a rules file. Of the last two, only the rules of the tables that are given as frames are run.
        settings: As for `run`, but that any storage is left alone.
        table: The frame's name, with which the ids of its rules start. The default is that of the only table with
            rules, or else `frame`.
        tables: More frames by name, for `references`, `sameAs` and `noRows`.
        reference_date: As for `run`. A `slice` takes the rows of this date.
        variables: Values for substitutions in the rules.
        engine: As for `run`. A Spark frame is checked in its own session.

    Raises:
        ConfigError: The rules, the settings or an argument is wrong. Nothing was read.
    """
    from checkmill.checking import check_frame

    return check_frame(frame, rules, settings, table, tables or {}, reference_date, _as_texts(variables), engine)


def _as_texts(variables: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (variables or {}).items()}
