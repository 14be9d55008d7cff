"""The jobs that a command was given. Where there are several, one that is broken does not stop the rest."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from checkmill.cli import options
from checkmill.cli.console import ExitCode, logging_about, warn_only_once
from checkmill.cli.failures import Failure, watching_signals
from checkmill.errors import ConfigError
from checkmill.frozen import frozen
from checkmill.wording import did_you_mean, listing

if TYPE_CHECKING:
    from checkmill.compute.choice import EngineRequest
    from checkmill.job.loading import Setup
    from checkmill.job.redating import DatedJob
    from checkmill.settings import Settings


@frozen
class LoadedJob:
    files: Sequence[str]
    setup: "Setup"

    @property
    def name(self) -> str:
        return ", ".join(self.files)

    @property
    def check_ids(self) -> list[str]:
        return [check.id for check in (*self.setup.job.load_checks, *self.setup.job.checks)]


class Jobs:
    """All are loaded before any is run. The fault of a lone job is raised, and those of others are told and kept."""

    def __init__(
        self,
        paths: Sequence[str] | None,
        job_config: Sequence[str] | None,
        app_config: Sequence[str] | None,
        extra_vars: Sequence[str] | None,
        date: str | None = None,
        engine: "EngineRequest | None" = None,
    ) -> None:
        self.settings_files, self.variables = options.file_names(app_config), options.variables_of(extra_vars)
        self.loaded: list[LoadedJob] = []
        self.broken: dict[str, Failure] = {}
        """By the name of the file or folder."""
        self._given, faults = _find(paths, job_config, self.settings_files or ())
        self.is_single = len(self._given) + len(faults) == 1
        if not self.is_single:
            warn_only_once()  # the settings are read with each job
            self._refuse_shared_faults(date, engine)
        for name, fault in faults.items():
            self._fail(name, ConfigError(fault))
        self._load(date, engine)
        self._refuse_overwrites()

    @cached_property
    def settings(self) -> "Settings":
        """Their engine may not be every job's."""
        from checkmill.job.loading import load_settings

        return self.loaded[0].setup.settings if self.loaded else load_settings(self.settings_files, self.variables)

    @property
    def files_in_use(self) -> list[str]:
        setups = [job.setup for job in self.loaded]
        written = (path for each in setups for source in each.job.sources for path in source.row_files.values())
        given = (name for files in self._given for name in files)
        return [*given, *(self.settings_files or ()), *(name for each in setups for name in each.local_files), *written]

    @property
    def codes(self) -> set[ExitCode]:
        return {failure.code for failure in self.broken.values()}

    def prefix(self, job: LoadedJob) -> str:
        """For a message that does not name its job."""
        return "" if self.is_single else f"{job.name}: "

    def dated(self, job: LoadedJob) -> "DatedJob":
        """The same job, for other dates."""
        from checkmill.job.redating import DatedJob

        return DatedJob(job.files, self.variables, job.setup)

    def change(self, new_setup: Callable[["Setup"], "Setup"]) -> None:
        self.loaded = [LoadedJob(job.files, new_setup(job.setup)) for job in self.loaded]

    def each(self, action: Callable[[LoadedJob], object]) -> None:
        """A job for which `action` raises is broken from then on."""
        with watching_signals() as raise_if_stopped:
            for job in list(self.loaded):
                try:
                    with logging_about(self.prefix(job)):
                        action(job)
                except Exception as error:
                    raise_if_stopped()
                    self._fail(job.name, error)
                raise_if_stopped()

    def keep_those_with(self, check_ids: Sequence[str]) -> None:
        known = [check_id for job in self.loaded for check_id in job.check_ids]
        lacks = "the job has no" if self.is_single else f"no {'valid ' * bool(self.broken)}job has a"
        if unknown := [name for name in check_ids if name not in known]:
            raise ConfigError(*(f"--check: {lacks} check '{name}'{did_you_mean(name, known)}" for name in unknown))
        self.loaded = [job for job in self.loaded if not set(check_ids).isdisjoint(job.check_ids)]
        self.is_single = len(self.loaded) + len(self.broken) == 1

    def _refuse_shared_faults(self, date: str | None, engine: "EngineRequest | None") -> None:
        """Once, and not as a fault of every job."""
        from checkmill.compute.choice import as_requested

        settings = as_requested(self.settings, engine) if engine else self.settings
        if date is not None:
            options.date_of("the date", date, settings)

    def _load(self, date: str | None, engine: "EngineRequest | None") -> None:
        from checkmill.job.loading import load

        now = datetime.now(UTC)  # one for all, so that they have one reference date even at midnight
        for files in self._given:
            try:
                setup = load(files, self.settings_files, date, self.variables, engine=engine, now=now)
            except Exception as error:
                self._fail(", ".join(files), error)
            else:
                self.loaded.append(LoadedJob(files, setup))

    def _refuse_overwrites(self) -> None:
        """Neither of two such jobs runs, since nothing tells whose results those are."""
        users: dict[tuple[str, str], dict[str, None]] = {}
        for job in self.loaded:
            for claim in _claims(job):
                users.setdefault(claim, {})[job.name] = None
        for (clash, remedy), names in users.items():
            for name in names if len(names) > 1 else ():
                others = listing((each for each in names if each != name), 3)
                if name not in self.broken:
                    fault = f"{clash} is also that of {others}, so one would overwrite the other's results; {remedy}"
                    self._fail(name, ConfigError(fault))

    def _fail(self, name: str, error: Exception) -> None:
        if self.is_single:
            raise error
        self.loaded = [job for job in self.loaded if job.name != name]
        self.broken[name] = Failure.of(error, name)
        self.broken[name].tell(name)


def _find(
    paths: Sequence[str] | None, job_config: Sequence[str] | None, settings_files: Sequence[str]
) -> tuple[list[list[str]], dict[str, str]]:
    """The files of each job, and the faults of folders."""
    if not paths:
        return [options.job_files(job_config)], {}
    if job_config:
        raise ConfigError(
            f"{paths[0]} is given beside -j; name files without -j to run each as a job of its own, "
            "or all with -j to merge them into one"
        )
    from checkmill.cli.paths import job_files_in

    names, faults = job_files_in(paths, settings_files)
    if not names and not faults:
        raise ConfigError("only settings are named, and no job")
    return [[name] for name in names], faults


def _claims(job: LoadedJob) -> Iterator[tuple[str, str]]:
    """What the job must have to itself, and what to do if it has not."""
    example = f", as in job: eu_{job.setup.job.id}" if job.setup.job.origins else ""
    yield f"the job id '{job.setup.job.id}'", f"give each an id of its own{example}"
    for path in (path for source in job.setup.job.sources for path in source.row_files.values()):
        yield f"the output file {path if '://' in path else os.path.realpath(path)}", "give each a file of its own"
