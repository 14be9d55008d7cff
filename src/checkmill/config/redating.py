"""One job on many reference dates."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from checkmill.config.documents import Document, Given
from checkmill.config.faults import Faults
from checkmill.config.job import build_job
from checkmill.config.loading import Setup, resolve_job
from checkmill.config.variables import built_in_variables, to_millisecond
from checkmill.errors import ConfigError


class DatedJob:
    """The files are parsed once, so an edit in the middle of a backfill does not reach its later dates."""

    def __init__(self, given: Given, variables: Mapping[str, str], setup: Setup) -> None:
        """`setup` is what the same files and variables gave for any one date."""
        self._document, self._variables, self._setup = Document(given, "jobConfig"), {**os.environ, **variables}, setup

    def on(self, reference_date: datetime, execution_date: datetime | None = None) -> Setup:
        """It is executed now, by default. Raises `ConfigError` if this date's substitutions make the job invalid."""
        settings, faults = self._setup.settings, Faults(self._document)
        options = settings.date_time_options
        date = reference_date.astimezone(options.time_zone)
        now = to_millisecond((execution_date or datetime.now(UTC)).astimezone(options.time_zone))
        tree, _ = resolve_job(self._document, self._variables | built_in_variables(date, now, options), date, faults)
        job = build_job(tree, (), settings, faults)
        if self._document.unset or not job:
            raise ConfigError(*self._document.unset.values(), *faults.messages)
        return replace(self._setup, job=job, reference_date=date, execution_date=now)
