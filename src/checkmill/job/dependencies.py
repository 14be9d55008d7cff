"""What the entries of a valid job need from each other and from the history."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from checkmill.checks.base import MetricCheck, TrendCheck
from checkmill.checks.load import ColumnsUnchanged
from checkmill.entries.sources import ALL_ROWS, SourceContext
from checkmill.entries.virtual import FilterSource, VirtualSource
from checkmill.history import MetricKind
from checkmill.job.model import Job
from checkmill.metrics.past import Lookback
from checkmill.metrics.vanishing import RecentRuns
from checkmill.syntax.expressions import Condition

_MOST_FILTERS = 1000


def windows(job: Job) -> Iterator[tuple[str, MetricKind, Lookback]]:
    """Each window over the history, with the id and kind of the metric that it looks at."""
    kinds: dict[str, MetricKind] = {metric.id: "composed" for metric in job.composed_metrics}
    kinds.update((metric.id, "trend") for metric in job.trend_metrics)
    for entry in job.regular_metrics:
        if entry.group_by and entry.params.name == "rowCount":
            yield entry.id, "regular", RecentRuns(entry.id)
    for metric in job.trend_metrics:
        yield metric.lookup_metric, kinds.get(metric.lookup_metric, "regular"), metric
    for check in job.checks:
        if isinstance(check, TrendCheck) and isinstance(check, Lookback):
            yield check.metric, kinds.get(check.metric, "regular"), check


def ranked_metrics(job: Job) -> list[str]:
    return [check.metric for check in job.checks if isinstance(check, TrendCheck) and check.name == "topNRank"]


def column_checks(job: Job) -> list[str]:
    """Ids of the load checks that look back on the previous run."""
    return [check.id for check in job.load_checks if isinstance(check, ColumnsUnchanged)]


def needed_by(job: Job, checks: Sequence[MetricCheck]) -> Job:
    """The job with only these checks, and only the metrics that they rest on."""
    needed = beneath(job, [metric_id for check in checks for metric_id in check.metric_ids])
    return replace(
        job,
        checks=checks,
        regular_metrics=[metric for metric in job.regular_metrics if metric.id in needed],
        trend_metrics=[metric for metric in job.trend_metrics if metric.id in needed],
        composed_metrics=[metric for metric in job.composed_metrics if metric.id in needed],
    )


def only_checks(job: Job, check_ids: Collection[str]) -> Job:
    """The job with only these checks, of either kind, and only the metrics and sources that they rest on."""
    job = needed_by(job, [check for check in job.checks if check.id in check_ids])
    job = replace(job, load_checks=[check for check in job.load_checks if check.id in check_ids])
    needed = sources_in_use(job)
    if any(isinstance(each, VirtualSource) and each.id in needed and each.hive_tables for each in job.sources):
        return job  # any other source may say which columns of those tables are sensitive
    return replace(job, sources=[source for source in job.sources if source.id in needed])


def sources_in_use(job: Job) -> set[str]:
    """Ids of those that its metrics and load checks rest on."""
    used = {each for metric in job.regular_metrics for each in metric.sources}
    used.update(check.source for check in job.load_checks)
    for source in reversed(job.sources):
        if isinstance(source, VirtualSource) and source.id in used:
            used.update(source.parent_sources)
    return used


def writing_nothing(job: Job) -> Job:
    """With no target, and with no source that writes its rows to files."""
    keys = ("save", "rejects", "accepted")
    sources = [
        source.model_copy(update={key: None for key in keys if hasattr(source, key)}) if source.is_written else source
        for source in job.sources
    ]
    return replace(job, sources=sources, targets=())


def beneath(job: Job, metric_ids: Sequence[str]) -> Collection[str]:
    """These metrics and all that they rest on, nearest first."""
    found, waiting = dict.fromkeys(metric_ids), list(metric_ids)
    for metric_id in waiting:
        unseen = [each for each in job.inputs.get(metric_id, ()) if each not in found]
        found.update(dict.fromkeys(unseen))
        waiting += unseen
    return found


def sources_of(job: Job, metric_ids: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each of these metrics, the sources of the regular metrics that it is or rests on."""
    sources = {metric.id: metric.sources for metric in job.regular_metrics}
    return {
        metric_id: tuple(dict.fromkeys(one for each in beneath(job, [metric_id]) for one in sources.get(each, ())))
        for metric_id in metric_ids
    }


def measurable(job: Job) -> Job:
    """Without the regular metrics and load checks of sources that the job lacks, as a stream's window may."""
    present = {source.id for source in job.sources}
    return replace(
        job,
        regular_metrics=[each for each in job.regular_metrics if present.issuperset(each.sources)],
        load_checks=[each for each in job.load_checks if each.source in present],
    )


def source_contexts(job: Job) -> dict[str, SourceContext]:
    """By source id."""
    filters: dict[str, list[tuple[Condition, ...]]] = {source.id: [] for source in job.sources}
    for metric in job.regular_metrics:
        filters[metric.source].append((metric.filter,) if metric.filter else ())
        for other in metric.params.other_sources:
            filters[other].append(())
    contexts = {}
    for source in reversed(job.sources):
        own = tuple(dict.fromkeys(filters[source.id]))
        if () in own or not own or len(own) > _MOST_FILTERS or source.is_written:
            own = ALL_ROWS
        contexts[source.id] = SourceContext(job.schemas, job.connections, own)
        for parent in source.parent_sources if isinstance(source, VirtualSource) else ():
            filters[parent] += [(*source.expr, *each) for each in own] if isinstance(source, FilterSource) else [()]
    return contexts


def checks_needing_history(job: Job) -> list[str]:
    metrics = {metric.id for metric in job.trend_metrics}
    for metric in job.composed_metrics:
        if not metrics.isdisjoint(metric.formula.metrics):
            metrics.add(metric.id)
    checks = (each for each in job.checks if isinstance(each, TrendCheck) or not metrics.isdisjoint(each.metric_ids))
    return [*column_checks(job), *(each.id for each in checks)]
