"""What all checks share."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from typing import Any, ClassVar

from pydantic import Field

from checkmill.checks.badness import badness
from checkmill.frozen import frozen
from checkmill.groups import WHOLE, Group
from checkmill.metrics.composed import recompose
from checkmill.metrics.past import LearningError, Past
from checkmill.model import Entry
from checkmill.results import CheckResult, MetricResult, Status, sources_beneath
from checkmill.syntax.formulas import UndefinedError, metrics_named
from checkmill.wording import upper_snake

_stored_name = cache(upper_snake)


class Check(Entry):
    name: ClassVar[str]
    is_critical: bool | None = None

    @property
    def criticality(self) -> bool | None:
        return self.is_critical

    def _result(self, passed: bool | None, message: str, **fields: Any) -> CheckResult:
        """`passed` is None for a check that cannot be judged."""
        return CheckResult(
            check_id=self.id,
            check_name=_stored_name(self.name),
            status=Status.ERROR if passed is None else Status.SUCCESS if passed else Status.FAILURE,
            message=message if message.endswith((".", "?")) else f"{message}.",
            is_critical=bool(self.criticality),
            is_warning=self.criticality is False,
            description=self.description,
            metadata=self.metadata and self.shown_metadata,
            **fields,
        )


@frozen
class Evidence:
    """What a check of metrics is judged on, for the whole source or for one group."""

    metrics: Mapping[str, MetricResult]
    ranks: Sequence[MetricResult]
    """Every rank of each `topN`."""
    past: Past
    group: Group = WHOLE
    groups: int = 1
    """How many groups the check judges in this run."""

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
    min_rows: int | None = Field(None, ge=0)

    @property
    def metric_ids(self) -> tuple[str, ...]:
        """The base metric, then those that it is compared with."""
        raise NotImplementedError

    def fewest_rows(self, base: MetricResult) -> int:
        """That a group needs to be judged. `base` is the record of the base metric."""
        return self.min_rows or 0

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
        except LearningError as learning:
            return self._learning(evidence, learning)
        except UndefinedError as undefined:
            passed, message = None, f"Expected {self.expectation(evidence)}, but {undefined}"
        return self._verdict(evidence, passed, message, **self.bounds(evidence))

    def judge_each(self, cases: Sequence[Evidence]) -> list[CheckResult]:
        """Of any groups and dates. A kind of check that is quicker on many at once overrides this."""
        return [self.judge(evidence) for evidence in cases]

    def with_badness(self, result: CheckResult, evidence: Evidence) -> CheckResult:
        """A failure is measured by its bounds, unless the check has done that itself."""
        if result.status is not Status.FAILURE or result.badness is not None or not self.metric_ids:
            return result
        value = evidence.metrics[self.metric_ids[0]].result
        return replace(result, badness=badness(value, result.lower_bound, result.upper_bound))

    def verdict(self, passed: bool | None, message: str, source_id: tuple[str, ...], **fields: Any) -> CheckResult:
        base, *compared = self.metric_ids or ("",)
        return self._result(
            passed, message, source_id=source_id, base_metric=base, compared_metric=tuple(compared), **fields
        )

    def _verdict(self, evidence: Evidence, passed: bool | None, message: str, **bounds: float | None) -> CheckResult:
        sources = sources_beneath(evidence.metrics[metric_id] for metric_id in self.metric_ids)
        known = {name: bound for name, bound in bounds.items() if bound is not None and not math.isnan(bound)}
        return self.verdict(passed, message, sources, group=evidence.group, **known)

    def _learning(self, evidence: Evidence, cause: LearningError) -> CheckResult:
        base = evidence.metrics[self.metric_ids[0]]
        start = "The" if math.isnan(base.result) else f"{base.statement()}; the"
        return replace(self._verdict(evidence, True, f"{start} check is still learning, as {cause}"), is_learning=True)


class TrendCheck(MetricCheck):
    """It needs a storage."""

    metric: str

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return (self.metric,)
