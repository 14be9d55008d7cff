"""Judge many series at once. Each reasons by itself, and their questions are answered together, where the time goes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from checkmill.checks.anomaly.cycles import Timeline, Timelines
from checkmill.checks.anomaly.groups import grouping_of
from checkmill.checks.anomaly.precedents import Precedents, Runs
from checkmill.checks.anomaly.ranges import Expectation, Observed, Question, expectations
from checkmill.checks.anomaly.series import Judgement, Reasoning, SeriesJudge
from checkmill.checks.marks import accepted_results, past_incidents
from checkmill.feedback import Mark

if TYPE_CHECKING:
    from checkmill.checks.anomaly.check import Anomaly, Case

_RESULTS_AT_ONCE = 20_000
"""Enough that NumPy's cost for each call is small, and few enough that the arrays stay in the processor's cache."""
_NARROWEST = 128
_TIMELINES_KEPT = 512


def judge_cases(check: "Anomaly", cases: Sequence["Case"], deviations: float, long_collapse: int) -> list[Judgement]:
    """The cases' metrics are not NaN."""
    shared = _Shared(check)

    def reasoning(case: "Case") -> Reasoning:
        depth = shared.depth(case)
        observed = _observed(case, shared.timeline(case, depth), depth)
        precedents = None
        if check.calendar or case.marks:
            accepted = accepted_results(case.marks, case.metric.group, case.date)
            precedents = Precedents(shared.runs(case, depth), case.results, accepted)
        grouping = grouping_of(case.metric, case.groups, observed.results, observed.rows)
        judge = SeriesJudge(check, case.metric, case.date, grouping, deviations, precedents)
        return judge.judge(observed, long_collapse)

    with np.errstate(all="ignore"):
        return _judge_together(map(reasoning, cases))


class _Shared:
    """What depends only on the dates and marks of a case, and so is the same for most groups of a date."""

    def __init__(self, check: "Anomaly") -> None:
        self._check, self._maker = check, Timelines(check.season)
        self._depths: dict[tuple[int, tuple[Mark, ...]], int] = {}
        self._timelines: dict[tuple[int, int, int], Timeline] = {}
        self._runs: dict[tuple[int, int, int, tuple[Mark, ...]], Runs] = {}

    def depth(self, case: "Case") -> int:
        """How many of the latest runs the range is learnt from."""
        key = id(case.dates), case.marks
        if case.threshold or key not in self._depths:
            depth = self._check.runs_to_learn_from(case.dates, case.results, case.threshold)
            depth = past_incidents(case.marks, case.dates, depth)
            if case.threshold:
                return depth
            self._depths[key] = depth
        return self._depths[key]

    def timeline(self, case: "Case", depth: int) -> Timeline:
        if (key := (id(case.dates), id(case.date), depth)) not in self._timelines:
            if len(self._timelines) >= _TIMELINES_KEPT:
                self._timelines.clear()
                self._runs.clear()
            self._timelines[key] = self._maker.timeline(case.dates[-depth:], case.date)
        return self._timelines[key]

    def runs(self, case: "Case", depth: int) -> Runs:
        if (key := (id(case.dates), id(case.date), depth, case.marks)) not in self._runs:
            check, dates = self._check, case.dates
            deeper = max(depth, check.runs_for_holidays(dates), check.runs_for_marks(case.marks, dates, 0))
            step = self.timeline(case, depth).step
            self._runs[key] = Runs(self.timeline(case, deeper), check.calendar, case.marks, step)
        return self._runs[key]


def _observed(case: "Case", timeline: Timeline, depth: int) -> Observed:
    results, rows = np.concatenate((case.results[-depth:], [case.metric.result])), None
    if case.rows is not None and case.metric.group_rows is not None:
        rows = np.concatenate((case.rows[-depth:], [case.metric.group_rows]), dtype=float)
    is_kept = np.isfinite(results)
    is_kept[-1] = True
    return Observed(timeline, results, rows, np.arange(-len(results), 0)).part(is_kept.nonzero()[0])


def _judge_together(reasonings: Iterable[Reasoning]) -> list[Judgement]:
    """A series that has a further question joins those that have their first, so that batches stay full."""
    judgements: dict[int, Judgement] = {}
    waiting: dict[int, list[tuple[int, Reasoning, Question]]] = {}
    """By the width that their arrays may have, so that one long series does not pad many short ones."""

    def go_on(index: int, reasoning: Reasoning, answer: Expectation | None) -> None:
        try:
            question = reasoning.send(answer) if answer else next(reasoning)
        except StopIteration as finished:
            judgements[index] = finished.value
        else:
            width = max(_NARROWEST, 1 << len(question.observed.results).bit_length())
            waiting.setdefault(width, []).append((index, reasoning, question))

    def answer(width: int) -> None:
        asked = waiting.pop(width)
        for (index, reasoning, _), found in zip(asked, expectations([each[2] for each in asked]), strict=True):
            go_on(index, reasoning, found)

    for index, reasoning in enumerate(reasonings):
        go_on(index, reasoning, None)
        for width in [width for width, asked in waiting.items() if width * len(asked) >= _RESULTS_AT_ONCE]:
            answer(width)
    while waiting:
        answer(max(waiting))
    return [judgements[index] for index in range(len(judgements))]
