"""What there is to explain of a failed check: some rows at fault, or a count or sum that moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from checkmill.checks.base import MetricCheck
from checkmill.checks.blame import Blame, blames
from checkmill.checks.groups import Verdict
from checkmill.compute.catalog import Catalog
from checkmill.groups import Group
from checkmill.job.model import Job
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.statistics import RowCount, SumNumber
from checkmill.results import MetricResult
from checkmill.runs.measure import Measured

_MOST_TRIED, _MOST_GROUPS = 3, 1000
_FAR = 1000


@dataclass(frozen=True)
class Trouble:
    check: MetricCheck
    verdicts: Sequence[Verdict]
    """Those that failed, worst first."""
    entry: RegularMetric
    blame: Blame | None = None
    """What is held against its rows. None if it moved."""

    @property
    def records(self) -> list[MetricResult]:
        """Of the metric, in each failing group or in the whole source."""
        records = (evidence.metrics[self.entry.id] for _, evidence in self.verdicts)
        return [*{each.group: each for each in records}.values()]

    @property
    def groups(self) -> list[Group]:
        return [each.group for each in self.records if each.group]

    @property
    def rows(self) -> int:
        return sum(each.seen.rows if each.seen else 0 for each in self.records)

    @property
    def metrics(self) -> list[MetricResult]:
        """All the regular ones that the check rests on."""
        return [each for each in self.verdicts[0][1].beneath(self.check.metric_ids) if each.kind == "regular"]

    @property
    def is_of_a_filter(self) -> bool:
        """Whether the rows at fault are all that it sees, so that the passing ones are those that it does not."""
        return bool(self.blame) and isinstance(self.entry.params, RowCount)

    def comes_of(self, now: float, usual: float) -> bool:
        """Whether the check could have failed because the metric moved so."""
        direction = 1 if now > usual else -1
        if now == usual or (bounded := self._direction(self.verdicts[0])):
            return now != usual and direction == bounded
        own = self.records[0].result
        if self.passes_at(own + (usual - now) / len(self.records)):
            return True
        are_totals = all(each.metric_name in ("ROW_COUNT", "SUM_NUMBER") for each in self.metrics)
        return are_totals and not self.passes_at(own + direction * _FAR * max(abs(own), 1))

    def passes_at(self, value: float) -> bool:
        evidence = self.verdicts[0][1].supposing(self.check.metric_ids, {self.entry.id: value})
        return self.check.judge(evidence).passed

    def in_one_direction(self) -> "Trouble":
        """Groups that rose would hide those that fell, so only those that went as the worst did are kept."""
        worst = self._direction(self.verdicts[0])
        return replace(self, verdicts=[each for each in self.verdicts if self._direction(each) == worst])

    def _direction(self, verdict: Verdict) -> int:
        """1 if the metric is above its bounds, -1 if it is below them, and 0 if it has none."""
        result, evidence = verdict
        if result.base_metric != self.entry.id or (result.lower_bound is None and result.upper_bound is None):
            return 0
        is_high = result.upper_bound is not None and evidence.metrics[self.entry.id].result >= result.upper_bound
        return 1 if is_high else -1


def troubles_of(
    check: MetricCheck, failed: Sequence[Verdict], job: Job, catalog: Catalog, measured: Measured
) -> list[Trouble]:
    """In the order in which they are to be tried."""
    failed, entries = failed[:_MOST_GROUPS], {each.id: each for each in job.regular_metrics}

    def can_move(entry: RegularMetric) -> bool:
        return isinstance(entry.params, RowCount | SumNumber) and bool(catalog[entry.source].slice)

    found = []
    for each in blames(check, failed):
        own = [verdict for verdict in failed if not each.groups or verdict[1].group in each.groups]
        trouble = Trouble(check, own, entry := entries[each.metric_id], each.blame)
        if not own or not measured.has_rows_at_fault(each):
            continue
        if trouble.is_of_a_filter:
            found += [trouble] if entry.filter and not (can_move(entry) and trouble.passes_at(1)) else []
        elif not can_move(entry):
            found.append(trouble)
    if not found:
        beneath = failed[0][1].beneath(check.metric_ids)
        totals = (entries[each.metric_id] for each in beneath if each.kind == "regular" and each.computed)
        found = [Trouble(check, failed, each).in_one_direction() for each in totals if can_move(each)]
    return found[:_MOST_TRIED]
