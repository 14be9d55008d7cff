"""Load the settings and the job together, listing the faults of both at once."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

from checkmill.checks.evidence import Gap
from checkmill.compute.choice import EngineRequest, as_requested, choose_engine
from checkmill.entries.sources import Schema, Source
from checkmill.errors import ConfigError
from checkmill.filesystems import local_path
from checkmill.job.documents import Document, Given
from checkmill.job.faults import Faults
from checkmill.job.model import JOB_KEYS, Job, build_job
from checkmill.job.slips import slips_of_job, slips_of_settings
from checkmill.job.tree import lookup
from checkmill.job.variables import (
    DateVariable,
    built_in_variables,
    reference_date_from,
    render_date_variables,
    to_millisecond,
)
from checkmill.metrics.definition import RunFacts
from checkmill.model import Scope
from checkmill.settings import DEFAULT_STORE, DateTimeOptions, Settings
from checkmill.sources.files.entry import FileSource
from checkmill.storage.backends import db_types
from checkmill.targets.channels.base import TargetContext

DEFAULT_SETTINGS = {"storage": {"dbType": "sqlite", "url": DEFAULT_STORE}}

_T = TypeVar("_T")


@dataclass(frozen=True)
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
    now = to_millisecond(datetime.now(options.time_zone))
    # Faulty settings leave the date's format unknown, so the date is not judged.
    reference = attempt(lambda: reference_date_from(reference_date if loaded else None, now, options)) or now
    dates = built_in_variables(reference, now, options)
    built = attempt(lambda: _load_job(job, {**variables, **dates}, reference, frames, loaded, settings is not None))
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


def resolve_job(document: Document, variables: Mapping[str, str], reference_date: datetime, faults: Faults) -> Any:
    """The `jobConfig` section, with its `dateVariables` substituted."""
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
    frames: Collection[str],
    settings: Settings | None,
    has_settings: bool,
) -> Job:
    document = Document(given, "jobConfig")
    faults = Faults(document)
    tree = resolve_job(document, variables, reference_date, faults)
    faults.messages += slips_of_job(document, tree, [*JOB_KEYS, *(() if has_settings else ("appConfig",))])
    job = build_job(tree, frames, settings, faults)
    if document.unset or not job:
        raise ConfigError(*document.unset.values(), *faults.messages)
    return job
