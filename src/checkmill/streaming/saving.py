"""Run windows so that none is lost while the storage is away, and none speaks twice after a kill."""

import logging
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, cast

from checkmill.errors import StorageError
from checkmill.job.loading import Setup
from checkmill.results import RunResult
from checkmill.runs.failure_alerts import alert_without_a_run
from checkmill.runs.runner import Runner
from checkmill.storage.ledger import AlertState, Ledger
from checkmill.storage.protocol import LedgerChange, NotMigratedError, Store
from checkmill.storage.rows import ResultSet
from checkmill.streaming.clock import MINUTE, SECOND, Clock, as_date

_log = logging.getLogger(__name__)

_MARK = "the stream"
"""In the ledger, beside the alerts, whose ids have no space: the last window whose messages were queued."""
_LONGEST_PAUSE = MINUTE
_TELLS_AFTER = MINUTE
_GIVES_UP_AFTER = 2 * MINUTE


@dataclass(frozen=True)
class Saving:
    migrate: bool = False
    replace_complete: bool = False
    errors_wanted: int | None = None


class _AwayError(Exception):
    """Not a `StorageError`, after which a run would go on and send its alerts from results that are not kept."""


class _WindowStore:
    """The store, as one window's run sees it."""

    def __init__(self, store: Store, apply_once: Callable[[LedgerChange, Ledger], Ledger]) -> None:
        self._store, self._apply_once = store, apply_once
        self.series = partial(_or_away, store.series)
        self.feedback = partial(_or_away, store.feedback)
        self.profiles = partial(_or_away, store.profiles)
        self.thresholds = partial(_or_away, store.thresholds)
        self.group_series = partial(_or_away, store.group_series)
        self.group_thresholds = partial(_or_away, store.group_thresholds)
        self.previous_columns = partial(_or_away, store.previous_columns)
        self.previous_ranks = partial(_or_away, store.previous_ranks)

    def save(self, results: ResultSet, *, replace: bool, change: LedgerChange) -> Any:
        return _or_away(self._store.save, results, replace=replace, change=partial(self._apply_once, change))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


class WindowRunner:
    def __init__(self, setup: Setup, saving: Saving, checkpoint_id: str, clock: Clock, *, is_patient: bool) -> None:
        """Unless it `is_patient`, a long outage raises `StorageError`."""
        self._setup, self._saving, self._checkpoint_id = setup, saving, checkpoint_id
        self._clock, self._is_patient = clock, is_patient
        self._runner: Runner | None = None
        self._away_since: int | None = None
        self._retry_at, self._pause, self._has_told = 0, SECOND, False

    def is_ready(self) -> bool:
        """Open the storage, unless it is too soon after a failure."""
        if self._clock.now() < self._retry_at:
            return False
        try:
            # With its targets, each failed attempt would send them word.
            quiet = replace(self._setup, job=replace(self._setup.job, targets=()))
            self._runner = self._runner or Runner(quiet, migrate=self._saving.migrate, progress=_log.debug)
        except StorageError as error:
            if _waiting_cannot_mend(error) and self._away_since is None:
                self._tell(str(error))
                raise
            self._back_off(str(error))
        return self._runner is not None

    def run(self, setup: Setup, skipped: Set[str]) -> RunResult | None:
        """Once it `is_ready`. None if the storage is away, and then nothing was sent."""
        assert self._runner
        runner, store = self._runner, self._runner.store
        if store:
            runner.store = cast(Store, _WindowStore(store, partial(self._once, setup.reference_date, skipped)))
        try:
            wishes = self._saving
            result = runner.run(setup, {}, replace_complete=wishes.replace_complete, errors_wanted=wishes.errors_wanted)
        except _AwayError as error:
            self._back_off(str(error))
            return None
        finally:
            runner.store = store
        if self._away_since is not None:
            _log.warning("The storage is back")
        self._away_since, self._pause, self._has_told = None, SECOND, False
        return result

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _once(self, start: datetime, skipped: Set[str], queue: LedgerChange, ledger: Ledger) -> Ledger:
        """The mark is committed with the messages, so it knows of a save that the checkpoint never heard of."""
        mark = ledger.alerts.get(_MARK, {}).get(self._checkpoint_id)
        if not self._setup.job.targets:
            return queue(ledger)
        if mark and mark.as_of >= start:
            return ledger
        changed = queue(ledger)
        alerts = {**changed.alerts, _MARK: {self._checkpoint_id: AlertState(as_of=start)}}
        # An alert forgets a check that a run lacks. One that is only skipped has neither recovered nor failed anew.
        for key in ledger.alerts.keys() & alerts.keys():
            kept = {check: state for check, state in ledger.alerts[key].items() if check in skipped}
            alerts[key] = {**alerts[key], **kept}
        return replace(changed, alerts=alerts)

    def _back_off(self, cause: str) -> None:
        now = self._clock.now()
        self._away_since = now if self._away_since is None else self._away_since
        if now - self._away_since >= _TELLS_AFTER and not self._has_told:
            self._has_told = True
            self._tell(cause)
        if now - self._away_since >= _GIVES_UP_AFTER and not self._is_patient:
            raise StorageError(cause)
        _log.warning("Windows wait for the storage, which is tried again in %d s. %s", self._pause // SECOND, cause)
        self._retry_at, self._pause = now + self._pause, min(2 * self._pause, _LONGEST_PAUSE)

    def _tell(self, cause: str) -> None:
        now = as_date(self._clock.now(), self._setup.settings.date_time_options.time_zone)
        setup = replace(self._setup, reference_date=now, execution_date=now)
        alert_without_a_run(setup, cause, "Windows cannot be saved", _log.debug)


def _waiting_cannot_mend(error: BaseException | None) -> bool:
    """Whether it comes of a storage that needs a migration, or of a library that is not installed."""
    if error is None:
        return False
    return isinstance(error, NotMigratedError | ImportError) or _waiting_cannot_mend(error.__context__)


def _or_away(action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return action(*arguments, **options)
    except StorageError as error:
        raise _AwayError(str(error)) from error
