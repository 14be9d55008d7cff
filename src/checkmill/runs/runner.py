"""A run, from top to bottom."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime

from checkmill.checks.load import ColumnsUnchanged, compared_with_previous
from checkmill.compute.catalog import Catalog
from checkmill.compute.choice import engine_ahead, start_engine
from checkmill.compute.tracebacks import safe_message
from checkmill.deadline import Deadline
from checkmill.errors import StorageError, UnexplainedError
from checkmill.feedback import Feedback
from checkmill.history import History, SeenColumns
from checkmill.job.dependencies import (
    checks_needing_history,
    column_checks,
    measurable,
    ranked_metrics,
    source_contexts,
    windows,
)
from checkmill.job.loading import Setup
from checkmill.job.model import Job
from checkmill.metrics.past import Past, read_past
from checkmill.results import CheckResult, ErrorRow, Finding, MetricResult, RunResult, Status, by_series
from checkmill.runs.empty_result import empty_result
from checkmill.runs.explaining.columns import refused_columns
from checkmill.runs.failure_alerts import alerting_on_failure
from checkmill.runs.judge import Judged, judge
from checkmill.runs.measure import Measured, Measuring
from checkmill.runs.namesakes import warn_of_a_namesake
from checkmill.runs.outputs import save_sources
from checkmill.runs.rule_terms import in_terms_of_rules
from checkmill.storage.backends import open_store
from checkmill.storage.protocol import LedgerChange, NotCreatedError, Store
from checkmill.storage.rows import result_set
from checkmill.targets.dispatch import Dispatch

_log = logging.getLogger(__name__)

Progress = Callable[[str], None]
OnUnexplained = Callable[[str, Exception], None]
"""It is told the id of a failed check, and why it has no explanation."""

KEPT_COMPLETE = "This run is incomplete, so the complete results of its date are kept; see --replace"

_MOST_FINDINGS = 3
_ROWS_OF_A_FINDING = 20
_NO_STORAGE = "the settings have no storage, which appConfig.storage would give"


def log_unexplained(check_id: str, cause: Exception) -> None:
    if isinstance(cause, UnexplainedError):
        _log.info("No segment is named for %s, since %s", check_id, cause)
    else:
        _log.warning("The failure of %s could not be explained: %s", check_id, safe_message(cause))


class Runner:
    """The storage and the engine, open for any number of runs that have the same settings."""

    def __init__(self, setup: Setup, *, migrate: bool, progress: Progress = _log.info, saves: bool = True) -> None:
        """Raises and alerts if the storage or the engine cannot be used. No data has been read by then.

        Unless it `saves`, it only reads the storage, and that only for a check that needs the history.
        """
        self._progress, self._saves = progress, saves
        self._deadline = Deadline(None)
        with alerting_on_failure(setup, progress), ExitStack() as stack:
            self.store: Store | None = None
            with engine_ahead(setup.settings) as engine:
                if setup.settings.storage:
                    self.store = stack.enter_context(closing(open_store(setup.settings, may_upgrade=saves)))
                if self.store and saves:
                    _make_ready(self.store, setup, migrate, progress)
                    warn_of_a_namesake(self.store, setup.job)
                would_create = not saves and (migrate or setup.has_default_storage)
                self._is_yet_to_be_made = bool(self.store and would_create and _is_absent(self.store))
                self._catalog: Catalog | None = Catalog(engine())
            stack.callback(self._close_engine)
            self._open = stack.pop_all()

    def next_job(self, setup: Setup, progress: Progress) -> None:
        """Let go of the last job's sources: that job may have written a file that this one reads."""
        self._progress = progress
        if self.store and self._saves:
            warn_of_a_namesake(self.store, setup.job)
        if self._catalog:
            self._catalog.open((), {}, {})

    def run(
        self,
        setup: Setup,
        frames: Mapping[str, object],
        *,
        replace_complete: bool,
        errors_wanted: int | None = None,
        deliver: bool = True,
        on_unexplained: OnUnexplained = log_unexplained,
    ) -> RunResult:
        """Failures become the result's `problems`.

        With `errors_wanted`, the caller reads only so many rows of each finding, and no error rows.
        Without `deliver`, the targets, the outbox and the state of the alerts are left alone.
        """
        history: History | None = self.store
        if self._is_yet_to_be_made:
            from checkmill.runs.memory_history import MemoryHistory

            history = MemoryHistory(None, setup.job.id, setup.reference_date, setup.reference_date)
        with self.timed(setup) as deadline:
            result = evaluate(
                setup, self.catalog(setup), frames, history, errors_wanted, self._progress, on_unexplained
            )
        result = cut_short(result, deadline) if deadline.cost_results else result
        if not self._saves:
            return result
        if deliver:
            return save_and_deliver(result, self.store, setup, replace_complete, self._progress)
        return save(result, self.store, setup, replace_complete)[0] if self.store else result

    def refused_columns(self, setup: Setup) -> list[str]:
        """Why each column of an `explainBy` cannot be used, if any cannot. No rows are read."""
        with self.timed(setup):
            catalog, job = self.catalog(setup), setup.job
            catalog.open(job.sources, source_contexts(job), {}, [setup.reference_date])
            return [cause for _, cause in refused_columns(job, catalog)]

    @property
    def has_sources_open(self) -> bool:
        """Those of the last run, unless it ran out of time."""
        return self._catalog is not None

    def catalog(self, setup: Setup) -> Catalog:
        """With a new engine, if the last one ran out of time."""
        self._catalog = self._catalog or Catalog(start_engine(setup.settings))
        return self._catalog

    @contextmanager
    def timed(self, setup: Setup) -> Iterator[Deadline]:
        """`engine.timeout` holds for what is asked of the engine inside."""
        self.catalog(setup)  # its start does not count
        deadline = self._deadline = Deadline(setup.settings.engine.timeout)
        with deadline.in_force():
            yield deadline
        if deadline.was_reached:
            self._close_engine()  # cancelled work may have left it in any state

    def close(self) -> None:
        self._open.close()

    def _close_engine(self) -> None:
        if self._catalog:
            engine, self._catalog = self._catalog.engine, None
            self._deadline.after_the_work(engine.close)


class Runners:
    """For one job after another. Those on the same engine share it, and the storage with its compiled statements."""

    def __init__(self, *, migrate: bool, saves: bool = True) -> None:
        self._migrate, self._saves = migrate, saves
        self._by_engine: dict[str, Runner] = {}

    @contextmanager
    def for_job(self, setup: Setup, progress: Progress = _log.info) -> Iterator[Runner]:
        engine = setup.settings.engine.name
        with ExitStack() as on_failure:  # which may leave the engine in any state
            used = self._by_engine.pop(engine, None)
            runner = used or Runner(setup, migrate=self._migrate, progress=progress, saves=self._saves)
            on_failure.callback(runner.close)
            if used:
                with alerting_on_failure(setup, progress):
                    used.next_job(setup, progress)
            yield runner
            on_failure.pop_all()
        self._by_engine[engine] = runner

    def close(self) -> None:
        while self._by_engine:
            self._by_engine.popitem()[1].close()


def evaluate(
    setup: Setup,
    catalog: Catalog,
    frames: Mapping[str, object],
    history: History | None,
    errors_wanted: int | None,
    progress: Progress,
    on_unexplained: OnUnexplained = log_unexplained,
) -> RunResult:
    """All of a run but saving and delivering."""
    progress("Opening the sources")
    if frames and any(each.explain_by for each in setup.job.sources):
        from checkmill.compute.frames import rereadable

        frames = {source_id: rereadable(each) for source_id, each in frames.items()}
    try:
        load_checks = open_sources(setup, catalog, frames)
        measuring = plan_metrics(setup, catalog)
        measuring.ask(progress)
        measured = measuring.finish(setup.facts)
        files = save_sources(setup, catalog)
        judged = judge_run(setup, measured.records, _after_reading(setup, load_checks, catalog), history)
        result = replace(run_result(setup, judged, measured, errors_wanted, catalog.problems), files=files)
        return explained(result, judged, setup, catalog, frames, measured, on_unexplained)
    finally:
        catalog.end_snapshots()


def open_sources(
    setup: Setup, catalog: Catalog, frames: Mapping[str, object], dates: Sequence[datetime] = ()
) -> list[CheckResult]:
    """The answer is what the load checks find. With `dates`, a slice spans them all, and not the setup's date."""
    job = measurable(setup.job)
    catalog.open(job.sources, source_contexts(job), frames, dates or [setup.reference_date])
    for fault in _faults_of_explain_by(job, catalog):
        _log.warning("%s", fault)
    return [check.judge(catalog) for check in job.load_checks]


def _faults_of_explain_by(job: Job, catalog: Catalog) -> list[str]:
    refused = ((job.table_names.get(source_id, source_id), cause) for source_id, cause in refused_columns(job, catalog))
    return [*dict.fromkeys(f"The explainBy of {name} has a column that is refused: {cause}" for name, cause in refused)]


def _after_reading(setup: Setup, found: Sequence[CheckResult], catalog: Catalog) -> list[CheckResult]:
    """The columns of a source whose rows then proved unreadable must not be what the next run expects."""
    pairs = zip(measurable(setup.job).load_checks, found, strict=True)
    return [check.judge(catalog) if isinstance(check, ColumnsUnchanged) else result for check, result in pairs]


def plan_metrics(setup: Setup, catalog: Catalog) -> Measuring:
    return Measuring(catalog, measurable(setup.job), setup.facts)


def judge_run(
    setup: Setup, records: Iterable[MetricResult], load_checks: Sequence[CheckResult], history: History | None
) -> Judged:
    """`records` are those of the regular metrics and their groups."""
    (past, columns), allow_empty = _read_past(setup, history), setup.settings.enablers.allow_empty
    load_checks = compared_with_previous(setup.job.load_checks, load_checks, columns, past.failure)
    judged = judge(
        setup.job, by_series(records), past, allow_empty=allow_empty, gaps=setup.gaps, load_checks=load_checks
    )
    for warning in judged.warnings:
        _log.warning("%s", warning)
    return judged


def run_result(
    setup: Setup, judged: Judged, measured: Measured, errors_wanted: int | None, source_problems: Sequence[str]
) -> RunResult:
    """With the error rows and the rows at fault, as far as anything will read them."""
    error_limit, past = setup.settings.enablers.error_dump_size, judged.past
    errors = measured.error_rows(error_limit) if errors_wanted is None or keeps_errors(setup) else ()
    shown = min(error_limit, _ROWS_OF_A_FINDING, error_limit if errors_wanted is None else errors_wanted)
    findings = _findings(judged, measured, shown)
    gaps = dict.fromkeys(gap.cause for gap in setup.gaps if gap.kind != "empty")
    unread_history = [past.failure] if past.has_storage and past.failure else []
    result = replace(
        empty_result(setup),
        metric_records=judged.metrics,
        group_metrics=judged.group_metrics,
        checks=judged.checks,
        group_checks=judged.group_checks,
        errors=(*_causes_of_broken(judged.metrics), *errors),
        findings=findings,
        problems=(*gaps, *source_problems, *measured.problems, *unread_history),
        skipped_checks=() if past.has_storage else tuple(checks_needing_history(setup.job)),
    )
    return in_terms_of_rules(result, setup.job)


def explained(
    result: RunResult,
    judged: Judged,
    setup: Setup,
    catalog: Catalog,
    frames: Mapping[str, object],
    measured: Measured,
    on_unexplained: OnUnexplained = log_unexplained,
) -> RunResult:
    """It comes last, so that it cannot use up the time of anything else."""
    has_failed = any(each.status is Status.FAILURE for each in result.checks)
    if not has_failed or not any(each.explain_by for each in setup.job.sources):
        return result
    from checkmill.runs.explaining.checks import Explaining

    found = Explaining(setup, catalog, frames, measured, on_unexplained).of(judged)
    return replace(
        result, checks=tuple(replace(each, explanation=found.get(each.check_id, ())) for each in result.checks)
    )


def cut_short(result: RunResult, deadline: Deadline) -> RunResult:
    return replace(result, problems=(deadline.problem, *result.problems), timed_out=True)


def explain(setup: Setup) -> tuple[list[tuple[str, str]], list[str], list[str]]:
    """A run's queries, by source; where the metrics of tables run; and the problems that show without a scan."""
    with closing(start_engine(setup.settings)) as engine:
        catalog = Catalog(engine)
        catalog.open(setup.job.sources, source_contexts(measurable(setup.job)), {}, [setup.reference_date])
        try:
            plan = plan_metrics(setup, catalog)
            queries, places = list(plan.queries()), list(plan.places())
            found = replace(
                empty_result(setup),
                problems=(*catalog.problems, *plan.problems, *_faults_of_explain_by(setup.job, catalog)),
            )
            return queries, places, list(in_terms_of_rules(found, setup.job).problems)
        finally:
            catalog.end_snapshots()


def _make_ready(store: Store, setup: Setup, migrate: bool, progress: Progress) -> None:
    progress("Opening the storage")
    if migrate or setup.has_default_storage:
        for line in store.migrate():
            _log.warning("%s", line)
    store.verify()


def _is_absent(store: Store) -> bool:
    try:
        store.verify(writable=False)
    except StorageError as error:  # any other is told by the check that needs the history
        return isinstance(error, NotCreatedError)
    return False


def keeps_errors(setup: Setup) -> bool:
    storage, targets = setup.settings.storage, setup.job.targets
    return bool(storage and storage.save_errors_to_storage) or any(each.selection.takes_error_rows for each in targets)


def _findings(judged: Judged, measured: Measured, most_rows: int) -> dict[str, Sequence[Finding]]:
    by_check = judged.blamed()
    found = measured.findings(dict.fromkeys(each for own in by_check.values() for each in own), most_rows)
    own = {check_id: [found[each] for each in its if each in found] for check_id, its in by_check.items()}
    return {check_id: findings[:_MOST_FINDINGS] for check_id, findings in own.items() if findings}


def _read_past(setup: Setup, history: History | None) -> tuple[Past, Mapping[str, SeenColumns]]:
    """What the metrics look back on, and what the load checks do."""
    job, date = setup.job, setup.reference_date
    if history is None:
        return Past(date, failure=_NO_STORAGE, has_storage=False), {}
    try:
        feedback = _feedback(job, history)
        past = read_past(history, job.id, date, list(windows(job)), ranked_metrics(job), job.groupings, feedback)
        return past, history.previous_columns(job.id, date, ids) if (ids := column_checks(job)) else {}
    except StorageError as error:
        return Past(date, failure=str(error)), {}


def _feedback(job: Job, history: History) -> Feedback:
    """Without its mutes a run only says more, so a job that needs no history goes on."""
    try:
        return history.feedback(job.id)
    except StorageError:
        if checks_needing_history(job):
            raise
        return Feedback()


def _causes_of_broken(records: Iterable[MetricResult]) -> Iterator[ErrorRow]:
    for record in records:
        if not record.computed:
            yield ErrorRow(
                metric_id=record.metric_id,
                status=Status.ERROR,
                message=f"The metric could not be computed: {record.additional_result}",
                row_data={},
                source_id=record.source_id,
                metric_columns=record.column_names,
            )


def save(
    result: RunResult, store: Store, setup: Setup, replace_complete: bool, change: LedgerChange | None = None
) -> tuple[RunResult, bool]:
    """The result as it now stands, and whether `change` was committed."""
    results = result_set(result, setup.job.config, setup.settings)
    try:
        saved = store.save(results, replace=replace_complete, change=change)
    except StorageError as error:
        return replace(result, problems=(*result.problems, f"The results were not saved. {error}")), False
    if not saved:
        _log.warning(KEPT_COMPLETE)
    return replace(result, saved=saved), True


def save_and_deliver(
    result: RunResult, store: Store | None, setup: Setup, replace_complete: bool, progress: Progress
) -> RunResult:
    if store:
        progress("Saving the results")
        dispatch = Dispatch(result, setup.job.targets, setup.target_context)
        result, is_queued = save(result, store, setup, replace_complete, dispatch.queue)
        if is_queued:
            return replace(result, deliveries=tuple(dispatch.deliver(store, progress)))
    dispatch = Dispatch(result, setup.job.targets, setup.target_context)
    return replace(result, deliveries=tuple(dispatch.deliver_without_outbox(store, progress)))
