"""Checks of this run's metrics against thresholds, each other, or a formula."""

import math
from dataclasses import replace
from typing import ClassVar

from pydantic import Field, ValidationInfo, field_validator

from checkmill.checks.badness import badness
from checkmill.checks.base import Evidence, MetricCheck
from checkmill.checks.limits import InRange, WithinLimits
from checkmill.frozen import frozen
from checkmill.metrics.composed import evaluate, value_of
from checkmill.metrics.entries import ConditionFormula
from checkmill.model import MetricRef
from checkmill.results import CheckResult, Status
from checkmill.syntax.formulas import Compared, UndefinedError, compare_sides
from checkmill.wording import listing, show_number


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

    def expectation(self, evidence: Evidence) -> str:
        metric = evidence.metrics[self.metric]
        other = metric.show(self._other(evidence), metric.result)
        return (
            f"{self.wording} {self.compare_metric}, which is {other}"
            if self.compare_metric
            else f"{self.wording} {other}"
        )

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        value, *_ = [value_of(evidence.metrics[metric_id]) for metric_id in self.metric_ids]
        other = self._other(evidence)
        return self.accepts(value, other), evidence.metrics[self.metric].statement(other)

    def bounds(self, evidence: Evidence) -> dict[str, float | None]:
        return dict.fromkeys(("compared_threshold", *self.stored_bounds), self._other(evidence))

    def _other(self, evidence: Evidence) -> float:
        return evidence.metrics[self.metric_ids[-1]].result if self.threshold is None else self.threshold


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

    def expectation(self, evidence: Evidence) -> str:
        return f"a relative difference below {show_number(self.threshold)}"

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        value, other = (value_of(evidence.metrics[metric_id]) for metric_id in self.metric_ids)
        found = " and ".join(evidence.metrics[metric_id].statement(value, other) for metric_id in self.metric_ids)
        difference = abs(value - other) / abs(other) if other else float(value != 0)
        if math.isnan(difference):
            raise UndefinedError(f"{found}, so it is undefined")
        return (
            difference < self.threshold,
            f"{found}, a relative difference of {show_number(difference, self.threshold)}",
        )

    def bounds(self, evidence: Evidence) -> dict[str, float | None]:
        other = evidence.metrics[self.compare_metric].result
        margin = self.threshold * abs(other)
        return {
            "compared_threshold": self.threshold,
            "lower_bound": other - margin,
            "upper_bound": other + margin,
        }


@frozen(kw_only=True)
class ExpressionResult(CheckResult):
    sides: tuple[Compared, ...]
    """They are not among the stored bounds, which readers set beside the value of the base metric."""


class ExpressionCheck(MetricCheck):
    name = "expression"
    formula: ConditionFormula

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return self.formula.metrics

    def expectation(self, evidence: Evidence) -> str:
        return self.formula.plain_text

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        passed = evaluate(self.formula, evidence.metrics)
        values = {metric_id: evidence.metrics[metric_id].result for metric_id in self.metric_ids}
        beside = (*values.values(), *self.formula.constants)
        found = listing(evidence.metrics[metric_id].statement(*beside) for metric_id in values)
        return passed, found or f"The formula is {str(passed).lower()}"

    def judge(self, evidence: Evidence) -> CheckResult:
        result = super().judge(evidence)
        counts = [each for each in self.metric_ids if evidence.metrics[each].metric_name == "ROW_COUNT"]
        sides = compare_sides(self.formula, lambda metric_id: evidence.metrics[metric_id].result, counts)
        is_measured = result.status is Status.FAILURE and len(sides) == 1
        how_bad = badness(sides[0].value, sides[0].lower, sides[0].upper) if is_measured else None
        return replace(ExpressionResult(**vars(result), sides=sides), badness=how_bad)


SNAPSHOT_CHECKS = (EqualTo, LessThan, GreaterThan, DifferByLT, WithinLimits, InRange)
