"""Evaluate formulas over metric results."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from checkmill.metrics.entries import ComposedMetric
from checkmill.results import MetricResult, sources_beneath
from checkmill.syntax.formulas import Formula, UndefinedError, parse_formula

_NAN_MARK = "the metric "
_NO_DATE = "no cell is a date that is at most a day after the execution date"


def value_of(metric: MetricResult) -> float:
    """The metric's number. Raises `UndefinedError` for NaN, with the cause."""
    if not math.isnan(metric.result):
        return metric.result
    has_no_date = metric.metric_name == "FRESHNESS" and metric.seen and metric.seen.rows
    cause = metric.additional_result or (_NO_DATE if has_no_date else "there is no usable data")
    if cause.startswith(_NAN_MARK):
        raise UndefinedError(cause)  # the first cause says it all, however long the chain of formulas
    raise UndefinedError(f"{_NAN_MARK}{metric.metric_id} is NaN because {cause}")


def require_computed(metrics: Iterable[MetricResult]) -> None:
    for metric in metrics:
        if not metric.computed:
            value_of(metric)


def evaluate(formula: Formula, metrics: Mapping[str, MetricResult]) -> Any:
    """A NaN for lack of data matters only on the branch taken; a metric that broke matters anywhere."""
    require_computed(metrics[metric_id] for metric_id in formula.metrics)
    return formula.evaluate(lambda metric_id: value_of(metrics[metric_id]))


def compose(metric: ComposedMetric, metrics: Mapping[str, MetricResult]) -> MetricResult:
    inputs = [metrics[metric_id] for metric_id in metric.formula.metrics]
    result, message = _outcome(metric.formula, metrics)
    return MetricResult(
        kind="composed",
        metric_id=metric.id,
        metric_name="COMPOSED",
        result=result,
        additional_result=message,
        description=metric.description,
        metadata=metric.shown_metadata,
        source_id=sources_beneath(inputs),
        formula=metric.formula.text,
        computed=all(each.computed for each in inputs),
    )


def recompose(record: MetricResult, metrics: Mapping[str, MetricResult]) -> MetricResult:
    """A composed metric's record, from other inputs."""
    result, message = _outcome(parse_formula(record.formula or "", condition=False), metrics)
    return replace(record, result=result, additional_result=message)


def _outcome(formula: Formula, metrics: Mapping[str, MetricResult]) -> tuple[float, str | None]:
    try:
        return evaluate(formula, metrics), None
    except UndefinedError as undefined:
        return math.nan, str(undefined)
