"""A check passes only on evidence: not on no rows, and not because some cells could not be read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

from checkmill.checks.base import Evidence, MetricCheck
from checkmill.entries.sources import Source
from checkmill.frozen import frozen
from checkmill.metrics.entries import RegularMetric
from checkmill.results import CheckResult, MetricResult, Seen, Status, Unreadable
from checkmill.wording import show_number

_MOST_COMBINED = 8
_MOST_NAMED = 3


@frozen
class Gap:
    """Something that is known to be missing from the data, such as records that a stream left out."""

    cause: str
    source_ids: frozenset[str]
    """It bears on the checks that rest on all of these."""
    kind: Literal["incomplete", "unreadable", "empty"] = "incomplete"
    """On incomplete data a check can fail but not pass. On the others it is not judged, unless it allows no rows."""


class EvidenceRules:
    """They can turn a `Success` into an `Error`, and change no other status."""

    def __init__(
        self,
        metrics: Sequence[RegularMetric],
        may_be_empty: set[str],
        records: Iterable[MetricResult],
        *,
        are_rules: bool,
    ):
        """`records` are all of the run's, of the whole sources and of the groups. `are_rules` is for the remedies."""
        self._owner, source = ("rule", "table") if are_rules else ("metric", "source")
        self.if_in_order = f"If that is in order, set allowEmpty: true on the {self._owner} or its {source}."
        self._entries, self._may_be_empty = {entry.id: entry for entry in metrics}, may_be_empty
        self._explained: set[str] = set()
        self._apply = any(
            each.seen and (each.seen.unreadable or not each.seen.rows) and each.metric_id in self._entries
            for each in records
        )

    def applied(self, check: MetricCheck, result: CheckResult, evidence: Evidence) -> CheckResult:
        """`result` is what the check itself makes of `evidence`."""
        beneath = evidence.beneath(check.metric_ids) if self._apply else []
        unreadable = [each for each in beneath if self._unreadable(each)]
        if empty := next(filter(None, map(self._emptiness, beneath)), None):
            cause = f"{empty}.{self._causes(unreadable)}"
            if not result.passed:
                return replace(result, message=f"{result.message} {cause}")
            return unproven(result, f"{cause} {self.if_in_order}")
        if not unreadable:
            return result
        if not result.passed:
            return replace(result, message=result.message + self._causes(unreadable))
        if reason := _why_it_could_fail(check, evidence, unreadable):
            remedy = f"Mend the cells, or set skipUnreadable: true on the {self._owner}."
            return unproven(result, f"{reason}.{self._causes(unreadable)} {remedy}")
        return result

    def unreadable_cells(self, check: MetricCheck, evidence: Evidence) -> str:
        """Sentences on those beneath a check, each after a space."""
        return self._causes([each for each in evidence.beneath(check.metric_ids) if self._unreadable(each)])

    def unexplained(self, metrics: Iterable[MetricResult]) -> Iterator[str]:
        """What is to be said of these metrics' unreadable cells, and was not in the message of any check."""
        for metric in (each for each in metrics if each.metric_id not in self._explained):
            yield from (each.told_of(metric.metric_id) for each in self._unreadable(metric))

    def _unreadable(self, metric: MetricResult) -> Sequence[Unreadable]:
        cells = metric.seen.unreadable if metric.seen else ()
        return () if not cells or self._entries[metric.metric_id].skip_unreadable else cells

    def _emptiness(self, metric: MetricResult) -> str | None:
        if not metric.seen or metric.metric_id in self._may_be_empty:
            return None
        cause = _why_empty(self._entries[metric.metric_id], metric.seen)
        return cause and f"{metric.metric_id} looked at no rows, since {cause}"

    def _causes(self, metrics: Sequence[MetricResult]) -> str:
        self._explained.update(each.metric_id for each in metrics[:_MOST_NAMED])
        found = dict.fromkeys(cells.told_of(each.metric_id) for each in metrics for cells in self._unreadable(each))
        return "".join(f" {sentence}." for sentence in [*found][:_MOST_NAMED])


def _why_it_could_fail(check: MetricCheck, evidence: Evidence, unreadable: Sequence[MetricResult]) -> str | None:
    """Counts may pull a check in opposite ways, so it must pass whichever of them their cells belong to."""
    at_most: dict[str, float] = {}
    for metric in unreadable:
        if not metric.seen or metric.seen.at_most is None:
            return f"{metric.metric_id} does not account for all of the data"
        if metric.seen.at_most != metric.result:
            at_most[metric.metric_id] = metric.seen.at_most
    sizes = range(len(at_most), 0, -1) if len(at_most) <= _MOST_COMBINED else (len(at_most), 1)
    for raised in (each for size in sizes for each in combinations(at_most, size)):
        values = {metric_id: at_most[metric_id] for metric_id in raised}
        if not check.judge(evidence.supposing(check.metric_ids, values)).passed:
            could_be = (f"{each} could be {show_number(values[each])}" for each in raised[:_MOST_NAMED])
            return f"{' and '.join(could_be)}, which would fail"
    return None


def may_be_empty(metrics: Sequence[RegularMetric], sources: Sequence[Source], in_settings: bool) -> set[str]:
    """Ids of the metrics with `allowEmpty`. A metric's own word comes first, and then its source's."""
    by_source: Mapping[str, bool | None] = {source.id: source.allow_empty for source in sources}
    return {
        metric.id
        for metric in metrics
        if next(said for said in (metric.allow_empty, by_source.get(metric.source), in_settings) if said is not None)
    }


def unless_incomplete(result: CheckResult, gaps: Sequence[Gap]) -> CheckResult:
    """What is missing might have failed the check."""
    for gap in gaps:
        if gap.kind != "empty" and gap.source_ids.issubset(result.source_id):
            result = replace(result, lacks_records=True)
            return unproven(result, f"the data is incomplete. {gap.cause}.") if result.passed else result
    return result


def gap_that_blocks(source_ids: Sequence[str], gaps: Sequence[Gap], allows_empty: bool) -> Gap | None:
    """What keeps a check of these sources from being judged at all."""
    kinds = ("unreadable",) if allows_empty else ("unreadable", "empty")
    return next((gap for kind in kinds for gap in gaps if gap.kind == kind and gap.source_ids <= {*source_ids}), None)


def _why_empty(entry: RegularMetric, seen: Seen) -> str | None:
    counts_rows = entry.params.name == "rowCount"
    if seen.source_rows == 0:
        return None if counts_rows and not entry.filter else f"the source {entry.source} has none"
    of_all = "those" if seen.source_rows is None else f"the {seen.source_rows:,}"
    return None if counts_rows or seen.rows else f"its filter matches none of {of_all} in {entry.source}"


def unproven(result: CheckResult, why: str) -> CheckResult:
    """For a check that passed."""
    message = f"{result.message.removesuffix('.')}, but {why}"
    return replace(result, status=Status.ERROR, message=message, is_learning=False, is_new_level=False)
