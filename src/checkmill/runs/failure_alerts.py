"""Tell a job's alerts that it cannot run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from checkmill.compute.tracebacks import log_failure, safe_message
from checkmill.errors import ConfigError
from checkmill.job.loading import Setup
from checkmill.runs.empty_result import empty_result
from checkmill.targets.dispatch import Dispatch, Progress

_log = logging.getLogger(__name__)

_OUT_OF_MEMORY = "the process ran out of memory; give it more, or lower engine.memoryLimit so that the engine spills"


def alert_without_a_run(setup: Setup, cause: str, headline: str, progress: Progress) -> None:
    """Tell each check alert what keeps the job from running. `headline` starts the warnings."""
    dispatch = Dispatch(replace(empty_result(setup), problems=(cause,)), setup.job.targets, setup.target_context)
    for delivery in dispatch.report_failure_to_start(progress):
        outcome = f"could not be told: {delivery.error}" if delivery.error else "was told"
        _log.warning("%s, and %s %s", headline, delivery.destination, outcome)


def alert_of_failure(setup: Setup, error: Exception, progress: Progress = _log.debug) -> None:
    """For an error that ends a run, unless the job itself is at fault. It never raises one of its own."""
    if isinstance(error, ConfigError):
        return
    cause = _OUT_OF_MEMORY if isinstance(error, MemoryError) else safe_message(error)
    try:
        alert_without_a_run(setup, cause, "The job cannot run", progress)
    except Exception as failure:
        log_failure(_log, "Telling the alerts", failure)
        _log.warning("The job cannot run, and its alerts could not be told: %s", safe_message(failure))


@contextmanager
def alerting_on_failure(setup: Setup, progress: Progress = _log.debug) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        alert_of_failure(setup, error, progress)
        raise
