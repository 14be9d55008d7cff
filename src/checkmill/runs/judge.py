"""From the regular metrics of a run to its verdicts. Nothing here reads a source or a storage.

Runs, backfills, backtests and streams are all judged by `judge_all`. `judge` is that function for a single run.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from checkmill.checks.base import Evidence, MetricCheck, TrendCheck
from checkmill.checks.blame import Blamed, blames
from checkmill.checks.evidence import (
    EvidenceRules,
    Gap,
    gap_that_blocks,
    may_be_empty,
    unless_incomplete,
    unproven,
)
from checkmill.checks.groups import Verdict, summary, worst_first
from checkmill.checks.mutes import with_mutes
from checkmill.frozen import frozen
from checkmill.groups import WHOLE, Group, SeriesKey
from checkmill.job.dependencies import beneath, sources_of
from checkmill.job.model import Job
from checkmill.metrics.composed import compose, why_nan
from checkmill.metrics.past import Past
from checkmill.results import CheckResult, MetricResult, Status, Values, sources_beneath
from checkmill.runs.group_values import GroupValues
from checkmill.wording import counted, listing

_MOST_GROUPS_BLAMED = 20


@frozen
class RunToJudge:
    """The fields are the arguments of `judge`."""

    job: Job
    values: Values
    past: Past
    allow_empty: bool = False
    gaps: Sequence[Gap] = ()
    load_checks: Sequence[CheckResult] = ()


@frozen(kw_only=True)
class Judged:
    metrics: tuple[MetricResult, ...]
    """Regular, trend and composed ones, of the whole sources."""
    group_metrics: tuple[MetricResult, ...]
    checks: tuple[CheckResult, ...]
    """Load checks, then the others."""
    group_checks: tuple[CheckResult, ...]
    """Check by check, worst first."""
    warnings: tuple[str, ...]
    """Of unreadable cells that no verdict tells of."""
    past: Past
    by_check: Sequence[tuple[MetricCheck, Sequence[Verdict]]]
    """What each check was judged on: the whole source, or its groups, worst first."""

    @property
    def verdicts(self) -> Iterator[tuple[MetricCheck, Sequence[Verdict]]]:
        """Those in which to look for a cause. A muted group's would hide that of a group which needs attention."""
        for check, own in self.by_check:
            yield check, [each for each in own if each[0].needs_attention] or own

    def blamed(self) -> Mapping[str, Sequence[Blamed]]:
        """By check id: the metrics whose rows would explain why it did not pass."""
        return {check.id: blames(check, verdicts[:_MOST_GROUPS_BLAMED]) for check, verdicts in self.verdicts}

    def base_values(self) -> Mapping[tuple[str, Group], float]:
        """The result of each check's base metric, by check id and group."""
        wholes = {each.metric_id: each.result for each in self.metrics if each.rank in (None, 1)}
        found = {(each.check_id, WHOLE): wholes[each.base_metric] for each in self.checks if each.base_metric in wholes}
        for check, verdicts in self.by_check:
            of_groups = (evidence for _, evidence in verdicts if evidence.group)
            found.update(((check.id, each.group), each.metrics[check.metric_ids[0]].result) for each in of_groups)
        return found


def judge(
    job: Job,
    values: Values,
    past: Past,
    *,
    allow_empty: bool = False,
    gaps: Sequence[Gap] = (),
    load_checks: Sequence[CheckResult] = (),
) -> Judged:
    """Compute the trend and composed metrics, and judge the checks as far as the evidence supports a verdict.

    Args:
        values: The records of the regular metrics. A trend metric that is among them is taken as it is. Whatever
            rests on a metric that is not is left out, unless a gap explains why.
        allow_empty: That of the settings.
        load_checks: What they found when the sources were opened.
    """
    return judge_all([RunToJudge(job, values, past, allow_empty, gaps, load_checks)])[0]


def judge_all(runs: Sequence[RunToJudge]) -> list[Judged]:
    """Each run as if it were alone. A check gets its cases of all groups and dates together, which is quicker."""
    trials = [_Judging(run) for run in runs]
    cases: dict[MetricCheck, list[Evidence]] = {}
    for each in (each for trial in trials for each in trial.checks):
        cases.setdefault(each.check, []).extend(each.cases)
    results = {check: iter(check.judge_each(own)) for check, own in cases.items()}
    return [trial.finish(results) for trial in trials]


@frozen
class _Cases:
    """What one check is to judge in one run: the whole source, its groups, or nothing."""

    check: MetricCheck
    cases: Sequence[Evidence] = ()
    verdict: CheckResult | None = None
    """If there is no case."""
    left_out: Sequence[str] = ()
    """A phrase on each kind of group that is not judged."""


class _Judging:
    def __init__(self, run: RunToJudge) -> None:
        job, self._run = run.job, run
        wholes = (record for key, own in run.values.items() if not key.group for record in own)
        self._records = [each for each in wholes if each.kind == "regular"]
        self._metrics = {key.metric_id: own[0] for key, own in run.values.items() if not key.group}
        self._add_derived_metrics()
        self._groups = GroupValues(job, run.values, self._metrics, run.past)
        self._whole = Evidence(self._metrics, [each for each in self._records if each.rank], run.past)
        self._may_be_empty = may_be_empty(job.regular_metrics, job.sources, run.allow_empty)
        records = (own[0] for own in run.values.values())
        self._rules = EvidenceRules(job.regular_metrics, self._may_be_empty, records, are_rules=bool(job.origins))
        self.checks = [cases for check in job.checks if (cases := self._cases_of(check))]

    def finish(self, results: Mapping[MetricCheck, Iterator[CheckResult]]) -> Judged:
        """It takes the results of its own cases from the front of `results`."""
        checks, group_checks, by_check = [self._muted([each])[0] for each in self._load_checks()], [], []
        for each in self.checks:
            check, own = each.check, zip(islice(results[each.check], len(each.cases)), each.cases, strict=True)
            found = [check.with_badness(self._rules.applied(check, result, case), case) for result, case in own]
            verdicts = list(zip(self._muted(found), each.cases, strict=True))
            if verdicts and verdicts[0][1].group:
                verdicts = worst_first(verdicts)
                group_checks += [result for result, _ in verdicts]
                checks.append(self._summary(each, [result for result, _ in verdicts]))
            else:
                checks.append(self._muted([each.verdict])[0] if each.verdict else verdicts[0][0])
            by_check.append((check, verdicts))
        return Judged(
            metrics=tuple(self._records),
            group_metrics=tuple(self._groups.records()),
            checks=tuple(unless_incomplete(each, self._run.gaps) for each in checks),
            group_checks=tuple(unless_incomplete(each, self._run.gaps) for each in group_checks),
            warnings=tuple(self._rules.unexplained(self._metrics.values())),
            past=self._run.past,
            by_check=by_check,
        )

    def _muted(self, results: Sequence[CheckResult]) -> Sequence[CheckResult]:
        return with_mutes(results, self._run.past.feedback, self._run.past.reference_date)

    def _add_derived_metrics(self) -> None:
        job, metrics = self._run.job, self._metrics
        unmeasured = {each.id for each in job.regular_metrics if each.id not in metrics}
        sources = sources_of(job, (trend.id for trend in job.trend_metrics))
        for trend in job.trend_metrics:
            if SeriesKey(trend.id) in self._run.values:
                self._records.append(metrics[trend.id])
            elif not unmeasured or unmeasured.isdisjoint(beneath(job, [trend.id])):
                metrics[trend.id] = trend.compute(self._run.past, sources[trend.id])
                self._records.append(metrics[trend.id])
        for formula in job.composed_metrics:
            if all(metric_id in metrics for metric_id in formula.formula.metrics):
                metrics[formula.id] = compose(formula, metrics)
                self._records.append(metrics[formula.id])

    def _load_checks(self) -> Iterator[CheckResult]:
        found = {each.check_id: each for each in self._run.load_checks}
        for check in self._run.job.load_checks:
            if gap := gap_that_blocks([check.source], self._run.gaps, allows_empty=False):
                yield replace(check.verdict(None, gap.cause), is_in_empty_window=gap.kind == "empty")
            elif check.id in found:
                yield found[check.id]

    def _cases_of(self, check: MetricCheck) -> _Cases | None:
        job, is_measured = self._run.job, all(metric_id in self._metrics for metric_id in check.metric_ids)
        if self._run.gaps:
            sources = tuple(dict.fromkeys(each for own in sources_of(job, check.metric_ids).values() for each in own))
            regular = {each for each in beneath(job, check.metric_ids) if each not in job.inputs}
            if gap := gap_that_blocks(sources, self._run.gaps, is_measured and regular <= self._may_be_empty):
                blocked = check.verdict(None, gap.cause, sources, is_in_empty_window=gap.kind == "empty")
                return _Cases(check, verdict=blocked)
        if not is_measured:
            return None
        if not job.grouping_of(check):
            return _Cases(check, [self._whole])
        if broken := self._groups.broken(check.metric_ids):
            return self._without_groups(check, None, f"No group can be judged, since {why_nan(broken)}")
        return self._cases_by_group(check)

    def _cases_by_group(self, check: MetricCheck) -> _Cases:
        groupings, values, named = self._run.job.groupings, self._groups, check.metric_ids
        columns = self._run.job.grouping_of(check)
        used = [each.metric_id for each in self._whole.beneath(named)]
        grouped = {each: values.evidence_of(each, columns) for each in used if each in groupings}
        ungrouped = {each: self._metrics[each] for each in used if each not in grouped}
        fewest, usual_rows = check.fewest_rows(self._metrics[named[0]]), values.usual_rows(named, columns)
        judged, small, without, lacking = {}, 0, 0, set[str]()
        for group in values.groups_of(named, columns):
            own = {metric_id: each[group] for metric_id, each in grouped.items() if group in each}
            rows, absent = max(each.group_rows or 0 for each in own.values()), grouped.keys() - own.keys()
            if (absent or not rows) and not self._can_tell(check, group, ungrouped | own, absent):
                without += 1
                lacking.update(each for each in named if each in (absent or grouped))
            elif (rows or usual_rows.get(group, 0)) < fewest:
                small += 1
            else:
                judged[group] = ungrouped | own | self._blanks(absent, group)
        left_out = [f"{counted(small, 'group')} with fewer than {counted(fewest, 'row')} (minRows)"] if small else []
        if without:
            left_out.append(f"{counted(without, 'group')} with no rows for {listing(sorted(lacking))}")
        if not judged:
            return self._with_no_group_to_judge(check, left_out)
        cases = [Evidence(metrics, (), self._run.past, group, len(judged)) for group, metrics in judged.items()]
        return _Cases(check, cases, left_out=left_out)

    def _can_tell(
        self, check: MetricCheck, group: Group, metrics: dict[str, MetricResult], absent: Collection[str]
    ) -> bool:
        """For a group that has no rows, or none for the `absent` metrics. That is never an `Error`.

        A formula may fail before it needs an absent metric, as `rows > 0 && mean > 5` does.
        """
        if isinstance(check, TrendCheck):
            return not absent
        status = check.judge(Evidence(metrics | self._blanks(absent, group), (), self._run.past, group)).status
        return status is Status.FAILURE or (status is Status.SUCCESS and not absent)

    def _blanks(self, metric_ids: Collection[str], group: Group) -> dict[str, MetricResult]:
        blank: dict[str, Any] = {"result": math.nan, "seen": None, "group": group, "group_rows": 0}
        return {metric_id: replace(self._metrics[metric_id], **blank) for metric_id in metric_ids}

    def _with_no_group_to_judge(self, check: MetricCheck, left_out: Sequence[str]) -> _Cases:
        """The rule on empty sources: nothing passes on no evidence, unless the job allows it."""
        measured = self._groups.measured(check.metric_ids)
        empty = [each for each in measured if each.seen and each.seen.source_rows == 0]
        if left_out:
            found = f"No group is judged: it has only {' and '.join(left_out)}"
        elif empty:
            found = f"There is no group to judge, since the source {empty[0].source_id[0]} has no rows"
        elif all(each.metric_name == "ROW_COUNT" and not each.result for each in measured):
            return _Cases(check, [self._whole])  # no rows is the answer, and every group would have the same
        else:
            without_rows = [each.metric_id for each in measured if each.seen and not each.seen.rows]
            found = f"There is no group to judge, since no row passes the filter of {listing(without_rows)}"
            found = found if without_rows else "No group has rows for all of the metrics"
        if all(each.metric_id in self._may_be_empty for each in measured):
            return self._without_groups(check, True, f"{found}, which allowEmpty permits")
        cause_or_remedy = self._rules.unreadable_cells(check, self._whole) or f" {self._rules.if_in_order}"
        return self._without_groups(check, None, f"{found}.{cause_or_remedy}")

    def _without_groups(self, check: MetricCheck, passed: bool | None, message: str) -> _Cases:
        verdict = check.verdict(passed, message, sources_beneath(self._metrics[each] for each in check.metric_ids))
        return _Cases(check, verdict=self._rules.applied(check, verdict, self._whole) if passed else verdict)

    def _summary(self, cases: _Cases, results: Sequence[CheckResult]) -> CheckResult:
        result, past = summary(cases.check, results, cases.left_out), self._run.past
        counts_rows = any(each.metric_name == "ROW_COUNT" for each in self._groups.measured(cases.check.metric_ids))
        if result.passed and counts_rows and past.failure and past.has_storage:
            cause = past.failure.removesuffix(".")
            return unproven(result, f"a group may have vanished, and the history cannot be read: {cause}.")
        return result
