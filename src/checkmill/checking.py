"""Check frames against rules, with nothing stored or sent."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import date
from os import PathLike
from typing import Any

from checkmill.compute.choice import EngineRequest
from checkmill.compute.frames import rereadable
from checkmill.entries.virtual import FilterSource
from checkmill.errors import ConfigError
from checkmill.job.dependencies import only_checks, writing_nothing
from checkmill.job.documents import Given
from checkmill.job.loading import is_rules, job_document, load
from checkmill.job.model import Job
from checkmill.results import RunResult
from checkmill.runs.kept_rows import with_kept_rows
from checkmill.runs.runner import Runner, open_sources
from checkmill.spark import in_session_of
from checkmill.wording import listing

_UNNAMED = "frame"


def check_frame(
    frame: object,
    rules: Any,
    settings: Given | None,
    table: str | None,
    others: Mapping[str, object],
    reference_date: str | date | None,
    variables: Mapping[str, str],
    engine: str | None,
) -> RunResult:
    """See `checkmill.check`."""
    is_whole = _are_whole(rules)
    name = table or (_table_with_rules(rules, others, variables) if is_whole else _UNNAMED)
    if name in others:
        raise ConfigError(f"'{name}' is the table that the frame stands for, so it cannot be among tables too")
    if not is_whole:
        rules = {"job": name, "tables": {name: _as_table(rules), **{each: {} for each in others}}}
    elif "owners" in job_document(rules).resolve(variables):  # nobody is told, so no server needs settings
        variables = {**variables, "appConfig.enablers.allowNotifications": "false"}
    frames = {name: frame, **others}
    setup = load(rules, settings or {}, reference_date, variables, frames, EngineRequest(engine))
    job = _of_frames(writing_nothing(setup.job), frames) if is_whole else setup.job
    setup = replace(setup, job=job, settings=setup.settings.model_copy(update={"storage": None}))
    frames = {each.id: rereadable(frames[each.id]) for each in job.sources if each.id in frames}
    with in_session_of(frames.values()), closing(Runner(setup, migrate=False)) as runner:
        result = runner.run(setup, frames, replace_complete=False, deliver=False)
        result = replace(result, most_error_rows=setup.settings.enablers.error_dump_size)
        if result.timed_out:  # and so the engine is closed
            return result
        are_open = runner.has_sources_open  # explaining may have run out of time
        with runner.timed(setup):
            if not are_open:
                open_sources(setup, runner.catalog(setup), frames)
            return with_kept_rows(result, setup, runner.catalog(setup), frames)


def _are_whole(rules: object) -> bool:
    """Whether they are all that a rules file has, and not those of one table."""
    if not isinstance(rules, str | PathLike):
        return isinstance(rules, Mapping) and "tables" in rules
    if not is_rules(rules):
        raise ConfigError(
            f"{rules} is not a rules file, which ends in .yml or .yaml, or is JSON with tables; "
            "give rules as in [{'notNull': 'id'}], or run a job file with checkmill.run"
        )
    return True


def _as_table(rules: object) -> object:
    if not isinstance(rules, Mapping):
        return {"rules": rules}
    return rules if "rules" in rules or "key" in rules else {"rules": [rules]}


def _table_with_rules(rules: Given, others: Mapping[str, object], variables: Mapping[str, str]) -> str:
    tables = job_document(rules).resolve(variables).get("tables")
    free = {name: each for name, each in tables.items() if name not in others} if isinstance(tables, dict) else {}
    names = [name for name, each in free.items() if isinstance(each, dict) and (each.get("rules") or each.get("key"))]
    if len(names) > 1:
        raise ConfigError(f"the rules are about {listing(names)}; say which the frame is, as in table='{names[0]}'")
    return next(iter(names or free), _UNNAMED)


def _of_frames(job: Job, frames: Mapping[str, object]) -> Job:
    """Without the rules of the other tables, which are read only as far as these refer to them.

    The first frame is the one to check.
    """
    tables = {each.id: each.id for each in job.sources if each.id in frames}
    for source in job.sources:
        if isinstance(source, FilterSource) and source.parent_sources[0] in tables:
            tables[source.id] = tables[source.parent_sources[0]]
    sources = {each.id: each.source for each in job.regular_metrics}
    sources |= {each.id: each.source for each in job.load_checks}
    ids = [rule_id for rule_id, source_id in sources.items() if source_id in tables]
    if (name := next(iter(frames))) not in {tables[sources[each]] for each in ids}:
        raise ConfigError(f"the table '{name}' has no rules and no key, so nothing of the frame would be checked")
    return only_checks(job, ids)
