"""A run, from top to bottom."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace

from checkmill.checks.base import Evidence
from checkmill.config.dependencies import ranked_metrics, sources_of_trends, windows, without_history
from checkmill.config.loading import Setup
from checkmill.engines.catalog import Catalog
from checkmill.engines.choice import start_engine
from checkmill.engines.protocol import Engine
from checkmill.errors import StorageError
from checkmill.history import History
from checkmill.metrics.composed import compose
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.measuring import RegularMetrics
from checkmill.metrics.past import Past, read_past
from checkmill.results import ErrorRow, JobState, MetricResult, RunResult, Status, first_by_id
from checkmill.secrets import masked
from checkmill.storage.backends import open_store
from checkmill.storage.protocol import Store
from checkmill.storage.rows import result_set
from checkmill.version import CONFIG_API_VERSION, __version__
from checkmill.wording import listing

_log = logging.getLogger(__name__)

Progress = Callable[[str], None]


def run_job(
    setup: Setup,
    frames: Mapping[str, object],
    *,
    migrate: bool,
    replace_complete: bool,
    progress: Progress = _log.info,
    errors_wanted: int | None = None,
) -> RunResult:
    """Raises only before any data is read. From then on, failures become the result's `problems`.

    `errors_wanted` is the most error rows of a metric that the caller will read. Others may still need more.
    """
    error_limit = setup.settings.enablers.error_dump_size
    if errors_wanted is not None and not (setup.settings.storage and setup.settings.storage.save_errors_to_storage):
        error_limit = min(error_limit, errors_wanted)
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(setup.settings))) if setup.settings.storage else None
        if store:
            progress("Opening the storage")
            if migrate or setup.has_default_storage:
                store.migrate()
            store.verify()
        with closing(start_engine(setup.settings)) as engine:
            result = evaluate(setup, engine, frames, store, error_limit, progress)
        if store:
            progress("Saving the results")
            result = _saved(result, store, setup, replace_complete)
        return result


def evaluate(
    setup: Setup,
    engine: Engine,
    frames: Mapping[str, object],
    history: History | None,
    error_limit: int,
    progress: Progress,
) -> RunResult:
    job, skipped_metrics, skipped_checks = (setup.job, [], []) if history else without_history(setup.job)
    if skipped := [*skipped_metrics, *skipped_checks]:
        _log.warning("With no storage there is no history, so these are skipped: %s", listing(skipped))

    progress("Opening the sources")
    catalog = Catalog(engine, job.sources, job.schemas, frames)
    load_checks = [check.judge(catalog, job.schemas) for check in job.load_checks]
    regular = _plan(setup, engine, catalog).compute(error_limit, progress)

    past = _read_past(setup, history)
    trend_sources = sources_of_trends(job)
    records = [*regular.records, *(metric.compute(past, trend_sources[metric.id]) for metric in job.trend_metrics)]
    metrics = first_by_id(records)
    for metric in job.composed_metrics:
        metrics[metric.id] = compose(metric, metrics)
        records.append(metrics[metric.id])

    checks = [check.judge(Evidence(metrics, records, past)) for check in job.checks]
    encryption = setup.settings.encryption
    return RunResult(
        job_id=job.id,
        reference_date=setup.reference_date,
        execution_date=setup.execution_date,
        metric_records=tuple(records),
        checks=(*load_checks, *checks),
        errors=(*_causes_of_broken(records), *regular.errors),
        problems=(*catalog.problems, *regular.problems, *([past.failure] if past.failure else [])),
        skipped_checks=tuple(skipped_checks),
        source_ids=tuple(source.id for source in job.sources),
        job_state=JobState(
            config=masked(job.config, encryption.key_fields if encryption else ()),
            version_info={"appVersion": __version__, "configAPIVersion": CONFIG_API_VERSION},
        ),
    )


def explain(setup: Setup) -> tuple[list[tuple[str, str]], list[str]]:
    """The queries that a run would make, by source, and the problems that show without a scan."""
    with closing(start_engine(setup.settings)) as engine:
        catalog = Catalog(engine, setup.job.sources, setup.job.schemas, {})
        plan = _plan(setup, engine, catalog)
        return list(plan.queries()), [*catalog.problems, *plan.problems]


def _plan(setup: Setup, engine: Engine, catalog: Catalog) -> RegularMetrics:
    full_match = setup.settings.enablers.metric_engine_api == "rdd"
    run = RunFacts(setup.reference_date, setup.execution_date, full_match)
    return RegularMetrics(engine, catalog, setup.job.regular_metrics, run)


def _read_past(setup: Setup, history: History | None) -> Past:
    if history is None:
        return Past(setup.reference_date)
    try:
        return read_past(history, setup.job.id, setup.reference_date, windows(setup.job), ranked_metrics(setup.job))
    except StorageError as error:
        return Past(setup.reference_date, failure=str(error))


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


def _saved(result: RunResult, store: Store, setup: Setup, replace_complete: bool) -> RunResult:
    try:
        saved = store.save(result_set(result, setup.job.config, setup.settings), replace=replace_complete)
    except StorageError as error:
        return replace(result, problems=(*result.problems, f"The results were not saved. {error}"))
    if not saved:
        _log.warning(
            "This run is incomplete, so the complete results stored for its date are kept; --replace overrides that"
        )
    return replace(result, saved=saved)
