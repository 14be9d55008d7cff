"""The checks that rules become: how many rows may fail, and the range that a value must be in."""

import math
import re
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Self

from pydantic import field_validator, model_validator

from checkmill.checks.base import Evidence, MetricCheck
from checkmill.frozen import frozen
from checkmill.metrics.composed import value_of
from checkmill.model import MetricRef, parsed_by
from checkmill.results import CheckResult, MetricResult
from checkmill.syntax.formulas import UndefinedError
from checkmill.wording import counted

_LIMIT = re.compile(r"\s*(?:(?P<count>[0-9]{1,18})|(?P<percent>[0-9]{1,3}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*%)\s*")


@frozen
class Limit:
    """The most rows that may fail."""

    amount: Decimal
    is_share: bool = False

    def rows(self, of: int) -> int:
        return math.floor(self.amount * of / 100 if self.is_share else self.amount)

    def __str__(self) -> str:
        return f"{self.amount.normalize():f}%" if self.is_share else f"{self.amount:,}"


def parse_limit(text: str) -> Limit:
    if not (found := _LIMIT.fullmatch(text)):
        raise ValueError(f"'{text[:60]}' is no limit; give a number of rows, such as 10, or a share, such as 0.5%")
    limit = Limit(Decimal(found["count"] or found["percent"]), is_share=not found["count"])
    if limit.is_share and limit.amount > 100:
        raise ValueError("a share is at most 100%")
    return limit


LimitField = Annotated[Limit, parsed_by(parse_limit)]


class WithinLimits(MetricCheck):
    """Past `fail` it is a critical failure, and past only `warn` a warning."""

    name = "withinLimits"
    metric: MetricRef
    warn: LimitField | None = None
    fail: LimitField | None = None

    @field_validator("is_critical")
    @classmethod
    def _follows_the_limits(cls, given: bool) -> bool:
        raise ValueError("the limits decide this: past fail it is critical, and past only warn it is not")

    @model_validator(mode="after")
    def _warns_first(self) -> Self:
        warn, fail = self.warn, self.fail
        if warn and fail and warn.is_share == fail.is_share and warn.amount > fail.amount:
            raise ValueError(f"warn ({warn}) is above fail ({fail}), so it could never warn; swap them")
        return self

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return (self.metric,)

    @property
    def criticality(self) -> bool:
        return bool(self.fail or not self.warn)

    def expectation(self, evidence: Evidence) -> str:
        return "a number of failing rows"

    def judge(self, evidence: Evidence) -> CheckResult:
        record = evidence.metrics[self.metric]
        try:
            failing = value_of(record)
            limits = self._limits(record)
        except UndefinedError as undefined:
            cause = undefined if record.computed else record.additional_result
            return self._verdict(evidence, None, f"The failing rows cannot be counted, since {cause}")
        broken = [each for each in limits if failing > each[1]]
        limit, most, is_critical = broken[0] if broken else min(limits, key=lambda each: each[1])
        allowed = f"at most {limit} may" if limit.amount else "none may"
        if broken and not is_critical and self.fail:
            allowed = f"{f'more than {limit}' if limit.amount else 'any'} is a warning, and at most {self.fail} may"
        is_share = any(each[0].is_share for each in limits)
        message = f"{_found(record, is_share=is_share)}; {allowed}"
        result = self._verdict(evidence, not broken, message, compared_threshold=most, upper_bound=most)
        if not broken:
            return result
        badness = failing / (_rows(record) or 1) if is_share else failing
        return replace(result, is_critical=is_critical, is_warning=not is_critical, badness=badness)

    def _limits(self, record: MetricResult) -> list[tuple[Limit, int, bool]]:
        """Each with the rows that it allows, and whether it is critical. `fail` comes first."""
        given = [(self.fail or Limit(Decimal(0)), True)] if self.criticality else []
        given += [(self.warn, False)] if self.warn else []
        if (rows := _rows(record)) is None and any(limit.is_share for limit, _ in given):
            raise UndefinedError(f"a share needs the rows of a regular metric, which {record.metric_id} is not")
        return [(limit, limit.rows(rows or 0), is_critical) for limit, is_critical in given]


def _rows(record: MetricResult) -> int | None:
    return record.seen.rows if record.seen else record.group_rows


def _found(record: MetricResult, *, is_share: bool) -> str:
    rows, failing = _rows(record), record.result
    if rows is None or failing > rows or not failing.is_integer():
        told = f"{counted(int(failing), 'row')} {_fail(failing)}" if failing.is_integer() else record.statement()
    else:
        share = f" ({_percent(failing / rows)})" if is_share and failing else ""
        told = f"{int(failing):,} of {counted(rows, 'row')}{share} {_fail(failing)}"
    return f"{told} ({record.note})" if record.note else told


def _fail(rows: float) -> str:
    return "fails" if rows == 1 else "fail"


def _percent(share: float) -> str:
    return f"{Decimal(f'{100 * share:.3g}').normalize():f}%"


class InRange(MetricCheck):
    """Both ends are allowed."""

    name = "inRange"
    metric: MetricRef
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give atLeast, atMost or both")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("atLeast is above atMost, so no value could pass")
        return self

    @property
    def metric_ids(self) -> tuple[str, ...]:
        return (self.metric,)

    def expectation(self, evidence: Evidence) -> str:
        record = evidence.metrics[self.metric]
        ends = [record.show(each, record.result) for each in self._ends]
        if len(ends) == 1:
            return f"{'at most' if self.at_least is None else 'at least'} {ends[0]}"
        return f"exactly {ends[0]}" if self.at_least == self.at_most else f"from {ends[0]} to {ends[1]}"

    def examine(self, evidence: Evidence) -> tuple[bool, str]:
        value = value_of(record := evidence.metrics[self.metric])
        is_out = (self.at_least is not None and value < self.at_least) or (
            self.at_most is not None and value > self.at_most
        )
        return not is_out, record.statement(*self._ends)

    def bounds(self, evidence: Evidence) -> dict[str, float | None]:
        return {"lower_bound": self.at_least, "upper_bound": self.at_most}

    @property
    def _ends(self) -> list[float]:
        return [each for each in (self.at_least, self.at_most) if each is not None]
