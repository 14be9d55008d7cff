"""Load the settings and the job together, listing the faults of both at once."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from checkmill.calendars import OnCalendar
from checkmill.checks.evidence import Gap
from checkmill.compute.choice import EngineRequest, as_requested, choose_engine
from checkmill.entries.sources import Schema, Source
from checkmill.errors import ConfigError
from checkmill.filesystems import local_path
from checkmill.frozen import frozen
from checkmill.job.documents import Document, Given, file_names, read_text
from checkmill.job.faults import Faults
from checkmill.job.model import JOB_KEYS, Job, build_job
from checkmill.job.slips import slips_of_job, slips_of_settings
from checkmill.job.tree import lookup
from checkmill.job.variables import (
    DateVariable,
    Occasion,
    built_in_variables,
    reference_date_from,
    render_date_variables,
    to_millisecond,
)
from checkmill.metrics.definition import RunFacts
from checkmill.model import Scope
from checkmill.secrets import masked
from checkmill.settings import DEFAULT_STORE, DateTimeOptions, Settings
from checkmill.sources.files.entry import FileSource
from checkmill.storage.backends import db_types
from checkmill.targets.channels.base import TargetContext
from checkmill.wording import did_you_mean

if TYPE_CHECKING:
    from checkmill.job.rules.document import RulesDocument

JobDocument: TypeAlias = "Document | RulesDocument"

DEFAULT_SETTINGS = {"storage": {"dbType": "sqlite", "url": DEFAULT_STORE}}

_T = TypeVar("_T")


@frozen
class Setup:
    """All that is known before a run starts."""

    job: Job
    settings: Settings
    """With the engine chosen."""
    reference_date: datetime
    execution_date: datetime
    has_default_storage: bool
    """Nothing names a storage, so the default one is created and migrated as needed."""
    gaps: Sequence[Gap] = ()
    window: timedelta | None = None
    """The length of a stream's window, where the settings give one."""

    @property
    def facts(self) -> RunFacts:
        full_match = self.settings.enablers.metric_engine_api == "rdd"
        return RunFacts(self.reference_date, self.execution_date, full_match, self.window)

    @property
    def target_context(self) -> TargetContext:
        return TargetContext(self.settings, self.job.connections)

    @property
    def local_files(self) -> list[str]:
        """Those of the sources and the storage."""
        paths = [source.path for source in self.job.sources if isinstance(source, FileSource)]
        return [str(local_path(path)) for path in (*paths, self.settings.storage.url if self.settings.storage else "")]


def load(
    job: Given,
    settings: Given | None,
    reference_date: str | date | None,
    variables: Mapping[str, str],
    frames: Mapping[str, object] | None = None,
    engine: EngineRequest | None = None,
    now: datetime | None = None,
) -> Setup:
    faults: list[str] = []
    frames, request = frames or {}, engine or EngineRequest()

    def attempt(step: Callable[[], _T]) -> _T | None:
        try:
            return step()
        except ConfigError as error:
            faults.extend(error.faults)
            return None

    loaded = attempt(lambda: as_requested(load_settings(settings, variables), request))
    options = loaded.date_time_options if loaded else DateTimeOptions()
    now = to_millisecond((now or datetime.now(UTC)).astimezone(options.time_zone))
    # Faulty settings leave the date's format unknown, so the date is not judged.
    reference = attempt(lambda: reference_date_from(reference_date if loaded else None, now, options)) or now
    dates = built_in_variables(reference, now, options)
    occasion = Occasion(frames, has_date=reference_date is not None)
    built = attempt(lambda: _load_job(job, {**variables, **dates}, reference, occasion, loaded, settings is not None))
    if faults or not loaded or not built:
        raise ConfigError(*faults)
    entries: list[Source | Schema] = [each for each in built.sources if each.id not in frames]
    entries += built.schemas.values()
    loaded = choose_engine(loaded, request, entries, built.connections, frames)
    return Setup(built, loaded, reference, now, has_default_storage=_takes_default_storage(settings, variables))


def load_settings(given: Given | None, variables: Mapping[str, str]) -> Settings:
    if given is None:
        given = DEFAULT_SETTINGS if _takes_default_storage(given, variables) else {}
    document = Document(given, "appConfig")
    faults = Faults(document)
    settings = validate_settings(document, variables, faults)
    if document.unset or faults.messages or not settings:
        raise ConfigError(*document.unset.values(), *faults.messages)
    return settings


def validate_settings(document: Document, variables: Mapping[str, str], faults: Faults) -> Settings | None:
    tree = document.resolve(variables)
    faults.messages += slips_of_settings(document, tree, Settings.known_keys())
    return faults.validate(Settings, tree, (), Scope(db_types=db_types))


def is_rules(path: str | os.PathLike[str], *, is_merged: bool = False) -> bool:
    """Whether this is a rules file, and not a job file. One that cannot be read is judged by its name.

    A JSON file that is merged with others may only set a variable named `tables`.
    """
    suffix = PurePath(path).suffix.lower()
    if suffix != ".json":
        return suffix in (".yml", ".yaml")
    try:
        text = read_text(os.fspath(path))
    except ConfigError:
        return False
    try:
        keys = json.loads(text)
    except (ValueError, RecursionError):  # so that the reader of rules gets to say what is wrong with them
        keys = dict.fromkeys(re.findall(r"\w+", text))
    if not isinstance(keys, dict) or "jobConfig" in keys:
        return False
    if '"rules"' in text or '"key"' in text:
        return bool(did_you_mean("tables", keys))
    return "tables" in keys and not is_merged


def job_document(given: Given) -> JobDocument:
    names = [] if isinstance(given, Mapping) else file_names(given)
    rules_files = [name for name in names if is_rules(name, is_merged=len(names) > 1)]
    if not rules_files and not (isinstance(given, Mapping) and "tables" in given):
        return Document(given, "jobConfig")
    from checkmill.job.rules.document import RulesDocument

    if isinstance(given, Mapping):
        return RulesDocument.of_mapping(given)
    if len(names) > 1:
        raise ConfigError(f"{rules_files[0]}: a rules file is a job of its own, and cannot be merged with other files")
    return RulesDocument.of_file(names[0])


def resolve_job(
    document: JobDocument,
    variables: Mapping[str, str],
    reference_date: datetime,
    faults: Faults,
    occasion: Occasion | None = None,
) -> Any:
    """The `jobConfig` section, with its `dateVariables` substituted. Rules are lowered to one."""
    tree = _with_date_variables(document, variables, reference_date, faults)
    if isinstance(document, Document):
        return tree
    if faults.messages:
        raise ConfigError(*faults.messages)
    return document.lower(occasion or Occasion())


def job_from(
    tree: Any, document: JobDocument, frames: Collection[str], settings: Settings | None, faults: Faults
) -> Job:
    """`tree` is what `resolve_job` gave. Raises `ConfigError` with all the faults so far."""
    if isinstance(document, Document):
        job = build_job(tree, frames, settings, faults)
        if document.unset or not job:
            raise ConfigError(*document.unset.values(), *faults.messages)
        return _with_calendar(job, settings)
    origins = document.origins
    used = [each for each in frames if ("source", each) in origins]  # a table that no rule touches has no source
    if not (job := build_job(tree, used, settings, faults)):
        raise ConfigError(*document.in_order(faults.messages))
    job = replace(job, origins=origins, table_names=document.table_names, named_after=document.named_after)
    return _with_calendar(job, settings)


def _with_calendar(job: Job, settings: Settings | None) -> Job:
    if not settings or not (calendar := settings.date_time_options.calendar):
        return job
    checks = [check.with_default(calendar) if isinstance(check, OnCalendar) else check for check in job.checks]
    return replace(job, checks=checks)


def show_job(setup: Setup) -> str:
    """The job as a job file, after substitution and without its secrets."""
    from checkmill.job.printing import as_job_file

    encryption = setup.settings.encryption
    return as_job_file(masked(setup.job.config, encryption.key_fields if encryption else ()))


def _with_date_variables(
    document: JobDocument, variables: Mapping[str, str], reference_date: datetime, faults: Faults
) -> Any:
    tree = document.resolve(variables)
    if not isinstance(listed := lookup(tree, "dateVariables"), list):
        return tree
    # Their faults are reported with the rest of the job's.
    valid = [Faults(document).validate(DateVariable, each, ()) for each in listed]
    dates = render_date_variables(valid, reference_date, faults)
    tree = document.resolve({**variables, **dates})
    for each in listed:
        document.unset.pop(str(lookup(each, "name")), None)
    return tree


def _takes_default_storage(settings: Given | None, variables: Mapping[str, str]) -> bool:
    return settings is None and variables.keys().isdisjoint(("appConfig.storage.dbType", "appConfig.storage.url"))


def _load_job(
    given: Given,
    variables: Mapping[str, str],
    reference_date: datetime,
    occasion: Occasion,
    settings: Settings | None,
    has_settings: bool,
) -> Job:
    document = job_document(given)
    faults = Faults(document)
    tree = resolve_job(document, variables, reference_date, faults, occasion)
    if isinstance(document, Document):
        faults.messages += slips_of_job(document, tree, [*JOB_KEYS, *(() if has_settings else ("appConfig",))])
    return job_from(tree, document, occasion.frames, settings, faults)
