"""What all checks share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from checkmill.metrics.past import Past
from checkmill.model import Entry
from checkmill.results import CheckResult, MetricResult, Status, sources_beneath
from checkmill.syntax.formulas import UndefinedError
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
