"""`checkmill validate`."""

import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import say, warn_only_once
from checkmill.cli.failures import worst
from checkmill.cli.jobs import Jobs
from checkmill.errors import ConfigError
from checkmill.wording import counted, listing, printable

if TYPE_CHECKING:
    from checkmill.job.model import Job

_log = logging.getLogger(__name__)

_COLUMNS_UNSEEN = "No table was opened. To find misspelt columns without a scan, use `checkmill run` with --dry-run."


def validate(
    paths: options.Paths = None,
    job_config: options.JobFiles = None,
    app_config: options.SettingsFiles = None,
    date: options.ReferenceDate = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
    show_job: Annotated[
        bool, typer.Option("--show-job", help="Print each job as it is run, with rules lowered and secrets masked.")
    ] = False,
) -> None:
    """List every fault of jobs, of settings, or of both. It opens no source and no connection."""
    from checkmill.job import loading
    from checkmill.job.unwatched import unwatched

    options.set_verbosity(verbosity)
    if not (paths or job_config or app_config):
        raise ConfigError("name a rules file, a job file or a folder, or settings with -a FILE")
    if show_job and not (paths or job_config):
        raise ConfigError("--show-job needs a job; name its file")
    warn_only_once()
    jobs, faults = None, _settings_faults(app_config, extra_vars)
    try:
        jobs = Jobs(paths, job_config, app_config, extra_vars, date) if paths or job_config else None
    except ConfigError as error:
        faults += error.faults
    if faults:
        raise ConfigError(*dict.fromkeys(faults))
    if jobs is None:
        say("The settings are valid.")
        return
    stream = sys.stderr if show_job else sys.stdout
    for job in jobs.loaded:
        if show_job:
            heading = "" if jobs.is_single else printable(f"# {job.name}") + "\n"
            say(heading + loading.show_job(job.setup).rstrip("\n"))
        for warning in unwatched(job.setup.job):
            _log.warning("%s%s", jobs.prefix(job), warning)
        say(printable(jobs.prefix(job)) + _valid(job.setup.job), stream)
    if any(job.setup.job.origins for job in jobs.loaded):
        say(_COLUMNS_UNSEEN, sys.stderr)
    if jobs.broken:
        say(printable(f"Not valid: {listing(jobs.broken)}."), stream)
    raise typer.Exit(worst(jobs.codes))


def _valid(job: "Job") -> str:
    sizes = {
        "source": len(job.sources),
        "metric": len(job.regular_metrics) + len(job.trend_metrics) + len(job.composed_metrics),
        "check": len(job.load_checks) + len(job.checks),
    }
    return f"The job {job.id} is valid: {', '.join(counted(size, noun) for noun, size in sizes.items())}."


def _settings_faults(app_config: Sequence[str] | None, extra_vars: Sequence[str] | None) -> list[str]:
    from checkmill.settings import DEFAULT_STORE
    from checkmill.storage.backends import open_store

    try:
        settings = options.settings_of(app_config, extra_vars)
    except ConfigError as error:
        return list(error.faults)
    try:
        if settings.storage and settings.storage.url != DEFAULT_STORE:
            open_store(settings).close()  # this reads its URL, and connects to nothing
    except ConfigError as error:
        return [f"{', '.join(options.file_names(app_config) or ())}: {fault}" for fault in error.faults]
    return []
