"""What the entries of a valid job need from each other and from the history."""

from collections.abc import Iterator
from dataclasses import replace

from checkmill.checks.anomaly.check import Anomaly
from checkmill.checks.base import TrendCheck
from checkmill.checks.trend import AverageBound, TopNRank
from checkmill.config.job import Job
from checkmill.history import MetricKind
from checkmill.metrics.past import Lookback
from checkmill.sources.entries import ALL_ROWS, SourceContext
from checkmill.sources.virtual import FilterSource, VirtualSource
from checkmill.syntax.expressions import Condition

_MOST_FILTERS = 1000


def windows(job: Job) -> Iterator[tuple[str, MetricKind, Lookback]]:
    """Each window over the history, with the id and kind of the metric that it looks at."""
    kinds: dict[str, MetricKind] = {metric.id: "composed" for metric in job.composed_metrics}
    kinds.update((metric.id, "trend") for metric in job.trend_metrics)
    for metric in job.trend_metrics:
        yield metric.lookup_metric, kinds.get(metric.lookup_metric, "regular"), metric
    for check in job.checks:
        if isinstance(check, AverageBound | Anomaly):
            yield check.metric, kinds.get(check.metric, "regular"), check


def ranked_metrics(job: Job) -> list[str]:
    return [check.metric for check in job.checks if isinstance(check, TopNRank)]


def sources_of_trends(job: Job) -> dict[str, tuple[str, ...]]:
    """By trend metric: the sources of the regular metrics beneath it."""
    sources = {metric.id: metric.source for metric in job.regular_metrics}
    inputs = {metric.id: metric.formula.metrics for metric in job.composed_metrics}
    inputs |= {metric.id: (metric.lookup_metric,) for metric in job.trend_metrics}
    found = {}
    for trend in job.trend_metrics:
        beneath = [trend.id]
        for metric_id in beneath:
            beneath += [each for each in inputs.get(metric_id, ()) if each not in beneath]
        found[trend.id] = tuple(dict.fromkeys(sources[each] for each in beneath if each in sources))
    return found


def source_contexts(job: Job) -> dict[str, SourceContext]:
    """By source id."""
    filters: dict[str, list[tuple[Condition, ...]]] = {source.id: [] for source in job.sources}
    for metric in job.regular_metrics:
        filters[metric.source].append((metric.filter,) if metric.filter else ())
    contexts = {}
    for source in reversed(job.sources):
        own = tuple(dict.fromkeys(filters[source.id]))
        if () in own or not own or len(own) > _MOST_FILTERS or (isinstance(source, VirtualSource) and source.save):
            own = ALL_ROWS
        contexts[source.id] = SourceContext(job.schemas, job.connections, own)
        for parent in source.parent_sources if isinstance(source, VirtualSource) else ():
            filters[parent] += [(*source.expr, *each) for each in own] if isinstance(source, FilterSource) else [()]
    return contexts


def without_history(job: Job) -> tuple[Job, list[str], list[str]]:
    """The job less all that needs a storage, and the ids of the metrics and of the checks left out."""
    metrics = dict.fromkeys(metric.id for metric in job.trend_metrics)
    for metric in job.composed_metrics:
        if not metrics.keys().isdisjoint(metric.formula.metrics):
            metrics[metric.id] = None
    checks = {
        check.id: None
        for check in job.checks
        if isinstance(check, TrendCheck) or not metrics.keys().isdisjoint(check.metric_ids)
    }
    rest = replace(
        job,
        trend_metrics=(),
        composed_metrics=[metric for metric in job.composed_metrics if metric.id not in metrics],
        checks=[check for check in job.checks if check.id not in checks],
    )
    return rest, list(metrics), list(checks)
