"""One job on many reference dates."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from checkmill.errors import ConfigError
from checkmill.job.dependencies import sources_in_use
from checkmill.job.documents import Document, Given
from checkmill.job.faults import Faults
from checkmill.job.loading import JobDocument, Setup, job_document, job_from, resolve_job
from checkmill.job.model import Job
from checkmill.job.sections import LAYOUT, Found, find_entries
from checkmill.job.tree import KeyPath
from checkmill.job.variables import BUILT_IN, built_in_variables, to_millisecond
from checkmill.metrics.entries import RegularMetric
from checkmill.model import Scope
from checkmill.secrets import masked_text

_log = logging.getLogger(__name__)

_UNLIKE_DATES = datetime(2001, 2, 3, 4, 5, 6, 7000, UTC), datetime(2012, 11, 22, 17, 18, 19, 920_000, UTC)
"""They differ in every field that a date pattern can show."""
_ROW_FILES = ("rejects", "accepted")
_CHOOSE_NO_ROWS = ("id", "description", "metadata", "save", *_ROW_FILES)

_M = TypeVar("_M", bound=BaseModel)
_Valid = dict[tuple[type[BaseModel], KeyPath], tuple[Any, Scope | None, Any]]
"""For each place in the job: what was last written there, what it could refer to, and the entry."""


class _RememberingFaults(Faults):
    """An entry that reads as it did on the last date is not validated again."""

    def __init__(self, document: JobDocument, valid: _Valid) -> None:
        super().__init__(document)
        self._valid = valid

    def validate(self, model: type[_M], data: Any, path: KeyPath, scope: Scope | None = None) -> _M | None:
        known = self._valid.get((model, path))
        if known and known[:2] == (data, scope):
            return cast(_M, known[2])
        if entry := super().validate(model, data, path, scope):
            self._valid[model, path] = data, scope, entry
        return entry


class DatedJob:
    """The files are parsed once, so an edit in the middle of a backfill does not reach its later dates."""

    def __init__(self, given: Given, variables: Mapping[str, str], setup: Setup) -> None:
        """`setup` is what the same files and variables gave for any one date."""
        self._document, self._variables, self._setup = job_document(given), dict(variables), setup
        self._substituted = self._document.substituted
        self._has_date_variables = bool(setup.job.config.get("dateVariables"))
        self._valid: _Valid = {}
        self._last: tuple[object, Job] | None = None

    def on(self, reference_date: datetime, execution_date: datetime | None = None) -> Setup:
        """It is executed now, by default. Raises `ConfigError` if this date's substitutions make the job invalid."""
        options = self._setup.settings.date_time_options
        zone = options.time_zone
        date = reference_date.astimezone(zone)
        now = to_millisecond((execution_date or datetime.now(UTC)).astimezone(zone))
        used: list[object] = [date.isoformat()] if self._has_date_variables else []
        if not self._substituted.isdisjoint(BUILT_IN):
            used += (text for name, text in built_in_variables(date, now, options).items() if name in self._substituted)
        if not self._last or self._last[0] != used:
            self._last = used, self._build(date, now)
        return replace(self._setup, job=self._last[1], reference_date=date, execution_date=now)

    def for_backfill(self, reference_date: datetime) -> Setup:
        """Without the files that every date would write in the same place, over those of the latest run."""
        setup = self.on(reference_date)
        sources = [
            each.model_copy(update=dict.fromkeys(keys)) if (keys := self._undated_files.get(each.id)) else each
            for each in setup.job.sources
        ]
        return replace(setup, job=replace(setup.job, sources=sources)) if self._undated_files else setup

    @cached_property
    def _undated_files(self) -> dict[str, list[str]]:
        """By source id, their keys."""
        first, second = (
            {each.id: each.data for each in self._entries(date) if each.family == "source"} for date in _UNLIKE_DATES
        )
        undated: dict[str, list[str]] = {}
        for source in self._setup.job.sources:
            for key, path in source.row_files.items():
                if first.get(source.id, {}).get(key) == second.get(source.id, {}).get(key):
                    undated.setdefault(source.id, []).append(key)
                    _log.warning("A backfill leaves %s alone, since its path has no reference date", masked_text(path))
        return undated

    def require_use_of_the_date(self) -> None:
        """Raise `ConfigError` if every reference date would measure the same rows."""
        first, second = (self._what_is_measured(date) for date in _UNLIKE_DATES)
        if first == second and not any(each.get("slice") for each in first):
            is_hocon = isinstance(self._document, Document)
            example = '"orders/"${referenceDate}".csv"' if is_hocon else "orders/${referenceDate}.csv"
            raise ConfigError(
                f"the job {self._setup.job.id} never uses the reference date to choose its rows, so a backfill would "
                "store today's data as the history of every date; give a source a slice, as in slice: order_date, or "
                "put ${referenceDate} or a date variable in a source's path or in a filter, "
                f"as in {example}, or use `checkmill run`"
            )

    def _build(self, date: datetime, now: datetime) -> Job:
        faults = _RememberingFaults(self._document, self._valid)
        return job_from(self._tree(date, now, faults), self._document, (), self._setup.settings, faults)

    def _tree(self, date: datetime, now: datetime, faults: Faults) -> Any:
        dates = built_in_variables(date, now, self._setup.settings.date_time_options)
        return resolve_job(self._document, self._variables | dates, date, faults)

    def _entries(self, date: datetime) -> list[Found]:
        faults = Faults(self._document)
        tree = self._tree(date, self._setup.execution_date, faults)
        return list(find_entries({key: tree[key] for key in tree if key in LAYOUT}, LAYOUT, (), faults))

    def _what_is_measured(self, date: datetime) -> list[dict[str, Any]]:
        """The regular metrics and the sources and connections that the job rests on, as they read on this date."""
        sources, found = sources_in_use(self._setup.job), self._entries(date)
        entries = [each.data for each in found if each.family == "source" and each.id in sources]
        connections = [each.get("connection") for each in entries]
        entries += [each.data for each in found if each.family == "connection" and each.id in connections]
        entries += [each.data for each in found if each.model is RegularMetric]
        return [{key: value for key, value in each.items() if key not in _CHOOSE_NO_ROWS} for each in entries]
