"""What all checks share."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any, ClassVar

from checkmill.metrics.composed import recompose
from checkmill.metrics.past import Past
from checkmill.model import Entry
from checkmill.results import CheckResult, MetricResult, Status, sources_beneath
from checkmill.syntax.formulas import UndefinedError, metrics_named
from checkmill.wording import upper_snake


class Check(Entry):
    name: ClassVar[str]
    is_critical: bool | None = None

    def _result(self, passed: bool | None, message: str, **fields: Any) -> CheckResult:
        """`passed` is None for a check that cannot be judged."""
        return CheckResult(
            check_id=self.id,
            check_name=upper_snake(self.name),
            status=Status.ERROR if passed is None else Status.SUCCESS if passed else Status.FAILURE,
            message=message if message.endswith((".", "?")) else f"{message}.",
            is_critical=bool(self.is_critical),
            is_warning=self.is_critical is False,
            description=self.description,
            metadata=self.shown_metadata,
            **fields,
        )


@dataclass(frozen=True)
class Evidence:
    """What checks of metrics are judged on."""

    metrics: Mapping[str, MetricResult]
    records: Sequence[MetricResult]
    """With every rank of a `topN`."""
    past: Past

    def beneath(self, metric_ids: Sequence[str]) -> list[MetricResult]:
        """These metrics, and those that their formulas rest on, nearest first."""
        return [self.metrics[metric_id] for metric_id in self._inputs(metric_ids)]

    def supposing(self, metric_ids: Sequence[str], values: Mapping[str, float]) -> "Evidence":
        """As `metric_ids` would be if some of the metrics beneath them had other values."""
        changed = {metric_id: replace(self.metrics[metric_id], result=value) for metric_id, value in values.items()}
        metrics = ChainMap(changed, self.metrics)  # type: ignore[arg-type]  # only the first is written to
        inputs = self._inputs(metric_ids)
        for metric_id in TopologicalSorter(inputs).static_order():
            if any(each in changed for each in inputs[metric_id]):
                changed[metric_id] = recompose(metrics[metric_id], metrics)
        return replace(self, metrics=metrics)

    def _inputs(self, metric_ids: Sequence[str]) -> dict[str, list[str]]:
        inputs: dict[str, list[str]] = {}
        waiting = list(metric_ids)
        for metric_id in waiting:
            if metric_id not in inputs:
                inputs[metric_id] = metrics_named(self.metrics[metric_id].formula or "")
                waiting += inputs[metric_id]
        return inputs


class MetricCheck(Check):
    @property
    def metric_ids(self) -> tuple[str, ...]:
        """The base metric, then those that it is compared with."""
        raise NotImplementedError

    def expectation(self, evidence: Evidence) -> str:
        raise NotImplementedError

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        """Whether the metrics pass, and what was found. Raises `UndefinedError` if they cannot be judged."""
        raise NotImplementedError

    def bounds(self, evidence: Evidence) -> dict[str, float | None]:
        """The stored threshold and bounds."""
        return {}

    def judge(self, evidence: Evidence) -> CheckResult:
        passed: bool | None
        try:
            passed, found = self.examine(evidence)
            message = f"{found}; expected {self.expectation(evidence)}"
        except UndefinedError as undefined:
            passed, message = None, f"Expected {self.expectation(evidence)}, but {undefined}"
        return self._verdict(evidence, passed, message, **self.bounds(evidence))

    def _verdict(self, evidence: Evidence, passed: bool | None, message: str, **bounds: float | None) -> CheckResult:
        base, *compared = self.metric_ids or ("",)
        return self._result(
            passed,
            message,
            source_id=sources_beneath(evidence.metrics[metric_id] for metric_id in self.metric_ids),
            base_metric=base,
            compared_metric=tuple(compared),
            **{name: bound for name, bound in bounds.items() if bound is not None and not math.isnan(bound)},
        )


class TrendCheck(MetricCheck):
    """It needs a storage."""

    metric: str

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return (self.metric,)
