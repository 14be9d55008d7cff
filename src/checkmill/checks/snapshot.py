"""Checks of this run's metrics against thresholds, each other, or a formula."""

import math
from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field, ValidationInfo, field_validator

from checkmill.checks.base import Check
from checkmill.metrics.composed import evaluate, value_of
from checkmill.metrics.entries import ConditionFormula
from checkmill.model import MetricRef
from checkmill.results import CheckResult, MetricResult, sources_beneath
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import listing, show_number

Metrics = Mapping[str, MetricResult]


class MetricCheck(Check):
    @property
    def metric_ids(self) -> tuple[str, ...]:
        """The base metric, then those that it is compared with."""
        raise NotImplementedError

    def expectation(self, metrics: Metrics) -> str:
        raise NotImplementedError

    def examine(self, metrics: Metrics) -> tuple[bool, str]:
        """Whether the metrics pass, and what was found. Raises `UndefinedError` if they cannot be judged."""
        raise NotImplementedError

    def bounds(self, metrics: Metrics) -> dict[str, float]:
        """The stored threshold and bounds."""
        return {}

    def judge(self, metrics: Metrics) -> CheckResult:
        passed: bool | None
        try:
            passed, found = self.examine(metrics)
            message = f"{found}; expected {self.expectation(metrics)}"
        except UndefinedError as undefined:
            passed, message = None, f"Expected {self.expectation(metrics)}, but {undefined}"
        base, *compared = self.metric_ids or ("",)
        return self._result(
            passed,
            message,
            source_id=sources_beneath(metrics[metric_id] for metric_id in self.metric_ids),
            base_metric=base,
            compared_metric=tuple(compared),
            **{name: bound for name, bound in self.bounds(metrics).items() if not math.isnan(bound)},
        )


class Comparison(MetricCheck):
    wording: ClassVar[str]
    stored_bounds: ClassVar[tuple[str, ...]]
    metric: MetricRef
    compare_metric: MetricRef | None = None
    threshold: float | None = Field(None, validate_default=True)

    @field_validator("threshold")
    @classmethod
    def _one_thing_to_compare_with(cls, threshold: float | None, info: ValidationInfo) -> float | None:
        if "compare_metric" in info.data and (threshold is None) == (info.data["compare_metric"] is None):
            raise ValueError("give exactly one of threshold and compareMetric")
        return threshold

    def accepts(self, value: float, other: float) -> bool:
        raise NotImplementedError

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return (self.metric, self.compare_metric) if self.compare_metric else (self.metric,)

    def expectation(self, metrics: Metrics) -> str:
        other = show_number(self._other(metrics), metrics[self.metric].result)
        return (
            f"{self.wording} {self.compare_metric}, which is {other}"
            if self.compare_metric
            else f"{self.wording} {other}"
        )

    def examine(self, metrics: Metrics) -> tuple[bool, str]:
        value, *_ = [value_of(metrics[metric_id]) for metric_id in self.metric_ids]
        other = self._other(metrics)
        return self.accepts(value, other), f"{self.metric} is {show_number(value, other)}"

    def bounds(self, metrics: Metrics) -> dict[str, float]:
        return dict.fromkeys(("compared_threshold", *self.stored_bounds), self._other(metrics))

    def _other(self, metrics: Metrics) -> float:
        return metrics[self.metric_ids[-1]].result if self.threshold is None else self.threshold


class EqualTo(Comparison):
    name, wording, stored_bounds = "equalTo", "exactly", ("lower_bound", "upper_bound")

    def accepts(self, value: float, other: float) -> bool:
        return value == other


class LessThan(Comparison):
    name, wording, stored_bounds = "lessThan", "less than", ("upper_bound",)

    def accepts(self, value: float, other: float) -> bool:
        return value < other


class GreaterThan(Comparison):
    name, wording, stored_bounds = "greaterThan", "more than", ("lower_bound",)

    def accepts(self, value: float, other: float) -> bool:
        return value > other


class DifferByLT(MetricCheck):
    name = "differByLT"
    metric: MetricRef
    compare_metric: MetricRef
    threshold: float = Field(ge=0)

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return self.metric, self.compare_metric

    def expectation(self, metrics: Metrics) -> str:
        return f"a relative difference below {show_number(self.threshold)}"

    def examine(self, metrics: Metrics) -> tuple[bool, str]:
        value, other = (value_of(metrics[metric_id]) for metric_id in self.metric_ids)
        found = f"{self.metric} is {show_number(value, other)} and {self.compare_metric} is {show_number(other, value)}"
        difference = abs(value - other) / abs(other) if other else float(value != 0)
        if math.isnan(difference):
            raise UndefinedError(f"{found}, so it is undefined")
        return (
            difference < self.threshold,
            f"{found}, which differ by {show_number(difference, self.threshold)}",
        )

    def bounds(self, metrics: Metrics) -> dict[str, float]:
        other = metrics[self.compare_metric].result
        margin = self.threshold * abs(other)
        return {
            "compared_threshold": self.threshold,
            "lower_bound": other - margin,
            "upper_bound": other + margin,
        }


class ExpressionCheck(MetricCheck):
    name = "expression"
    formula: ConditionFormula

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return self.formula.metrics

    def expectation(self, metrics: Metrics) -> str:
        return self.formula.plain_text

    def examine(self, metrics: Metrics) -> tuple[bool, str]:
        passed = evaluate(self.formula, metrics)
        values = {metric_id: metrics[metric_id].result for metric_id in self.metric_ids}
        beside = (*values.values(), *self.formula.constants)
        found = listing(f"{metric_id} is {show_number(value, *beside)}" for metric_id, value in values.items())
        return passed, found or f"The formula is {str(passed).lower()}"


SNAPSHOT_CHECKS = (EqualTo, LessThan, GreaterThan, DifferByLT)
