"""Judge the last result of a series: by its collapses first, then by the range that the other results give."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from checkmill.checks.anomaly.collapses import TENTH, Collapse, Survey
from checkmill.checks.anomaly.cycles import cycles, usual_step
from checkmill.checks.anomaly.ranges import Outlook, Range, outlook
from checkmill.history import Point
from checkmill.results import MetricResult
from checkmill.syntax.durations import Duration
from checkmill.wording import counted

_SHORTEST_LEFT_OUT = 3
"""The model passes over a shorter incident by itself."""
_LONGEST_UNWATCHED = 14
"""After so many results, a fall in a direction that is not watched is the level. It may be a fault that was mended."""
_LONGEST_CHANGE = 12
_SHORT_HISTORY = 42
"""With fewer results, a change can alter the whole model, whose errors then do not show it."""
_WELL_INSIDE = 0.6
"""Of the range before several failures: the part that a result must be in to have come back, noise and all."""


@dataclass(frozen=True)
class Judgement:
    passed: bool
    message: str
    lower_bound: float | None = None
    upper_bound: float | None = None
    compared_threshold: float | None = None
    is_learning: bool = False
    is_new_level: bool = False
    is_idle: bool = False


@dataclass(frozen=True)
class AnomalyJudge:
    metric: MetricResult
    season: str | Duration
    deviations: float
    direction: str
    min_history: int

    def judge(self, earlier: Sequence[Point], latest: Point, long_collapse: int) -> Judgement:
        """`earlier` are finite. Once `long_collapse` results have collapsed, the answer has their threshold."""
        dates, last = [point.reference_date for point in (*earlier, latest)], len(earlier)
        step = usual_step([date.timestamp() for date in dates[:-1]])
        survey = Survey([point.result for point in (*earlier, latest)], list(cycles(dates, step, self.season)))
        watched = [each for each in survey.collapses if self.direction != ("up" if each.level > 0 else "down")]
        left_out = {
            index
            for each in survey.collapses
            if (each in watched or len(each) <= _LONGEST_UNWATCHED) and len(each) >= _SHORTEST_LEFT_OUT
            for index in range(each.start, each.end)
        } - survey.recurring
        kept = [index for index in range(last) if index not in left_out]
        sound = [earlier[index] for index in kept]
        collapse = watched[-1] if watched else None
        if collapse and collapse.end > last:
            found = self._collapsed(sound, latest, collapse, survey.limit(collapse, last), earlier)
        elif len(sound) < self.min_history:
            found = self._learning(
                len(sound), latest, survey.expected[last] if collapse and collapse.end == last else 0
            )
        else:
            busy = (place for place in reversed(range(len(kept))) if not survey.is_quiet(kept[place]))
            found = self._by_range(sound, latest, survey.is_quiet(last), busy)
        if watched and sum(map(len, watched)) >= long_collapse:
            return replace(found, compared_threshold=TENTH * max(watched, key=len).peak)
        return found

    def _collapsed(
        self, sound: Sequence[Point], latest: Point, collapse: Collapse, limit: float, earlier: Sequence[Point]
    ) -> Judgement:
        value, level = self.metric.statement(), self.metric.show(float(f"{limit / TENTH:.3g}"))
        words = f"{value}, a collapse to under a tenth of the usual {level}"
        if len(collapse) > 1:
            since = earlier[collapse.start].reference_date.astimezone(latest.reference_date.tzinfo)
            words = f"{value}, still in its collapse from about {level}, which began on {since.date()}"
            words += f" and has lasted {counted(len(collapse), 'result')}"
        lower, upper = (-math.inf, math.inf)
        if len(sound) >= self.min_history:
            lower, upper, _ = self._outlook(sound, latest).ranges[0]
        if limit > 0:
            lower, upper = max(lower, limit), upper if upper >= limit else limit / TENTH
        else:
            lower, upper = lower if lower <= limit else limit / TENTH, min(upper, limit)
        return self._bounded(Judgement(False, words), lower, upper)

    def _learning(self, count: int, latest: Point, awaited: float) -> Judgement:
        """`awaited` is what was expected of the result, if it ends a collapse."""
        progress = f"it has {count:,} of the {counted(self.min_history, 'earlier result')} that it needs"
        value = self.metric.statement()
        if awaited and 0.5 <= latest.result / awaited <= 2:
            return Judgement(
                True, f"{value}, back from its collapse; otherwise the check is still learning, as {progress}"
            )
        return Judgement(True, f"{value}; the check is still learning, as {progress}", is_learning=True)

    def _by_range(self, sound: Sequence[Point], latest: Point, is_quiet: bool, busy: Iterable[int]) -> Judgement:
        seen = self._outlook(sound, latest)
        if is_quiet and not seen.has_cycle and not self._fitting(seen, latest.result):
            # Noisy weekends near 0 can hide from the model that they are a cycle.
            cyclic = outlook(sound, latest.reference_date, self.season, self.deviations, needs_cycle=True)
            seen = cyclic if self._fitting(cyclic, latest.result) else seen
        found = self._compared(seen, latest.result, len(sound))
        if not found.passed or found.is_new_level:
            return found
        if is_quiet and seen.has_cycle:
            return replace(found, is_idle=True)
        may_have_failed = seen.is_unsettled or len(sound) < _SHORT_HISTORY
        return self._after_a_change(found, sound, busy, latest) if may_have_failed else found

    def _compared(self, seen: Outlook, value: float, count: int) -> Judgement:
        fitting = self._fitting(seen, value)
        lower, upper, basis = chosen = fitting or seen.ranges[0]
        grounds = f"going by {counted(count, 'earlier result')}{basis}"
        is_new_level = chosen is seen.changed_place
        words = f"{self.metric.statement(lower, upper)}{', a new level' * is_new_level}; "
        found = Judgement(
            bool(fitting), f"{words}expected {self._limits(chosen, value)}, {grounds}", is_new_level=is_new_level
        )
        return self._bounded(found, lower, upper)

    def _after_a_change(
        self, found: Judgement, sound: Sequence[Point], busy: Iterable[int], latest: Point
    ) -> Judgement:
        """A result that passes after some that failed is at a new level, unless it would have passed before them.

        `busy` has the places of the results that were not expected to be near 0, latest first.
        """
        start = len(sound)
        for place in islice(busy, _LONGEST_CHANGE):
            if place < self.min_history or self._fitting(
                self._outlook(sound[:place], sound[place]), sound[place].result
            ):
                break
            start = place
        if start == len(sound):
            return found
        before = partial(outlook, sound[:start], latest.reference_date, self.season, allows_for_gap=False)
        strictness = _WELL_INSIDE if len(sound) - start > 1 else 1
        if self._fitting(before(self.deviations * strictness), latest.result):
            return found
        former = before(self.deviations).ranges[0]
        now = Range(found.lower_bound or 0, found.upper_bound or 0, "")
        words = (
            f"{self.metric.statement()}, a new level, which the check takes for normal from here on: it expects "
            f"{self._limits(now, latest.result)}, and before the change {self._limits(former, latest.result)}"
        )
        return replace(found, message=words, is_new_level=True)

    def _outlook(self, points: Sequence[Point], latest: Point) -> Outlook:
        return outlook(points, latest.reference_date, self.season, self.deviations)

    def _fitting(self, seen: Outlook, value: float) -> Range | None:
        up, down = self.direction == "up", self.direction == "down"
        return next(
            (each for each in seen.ranges if (up or each.lower <= value) and (down or value <= each.upper)), None
        )

    def _limits(self, expected: Range, value: float) -> str:
        lower, upper, _ = expected
        low, high = self.metric.show(lower, value), self.metric.show(upper, value)
        both = self.metric.show((lower + upper) / 2, value) if math.isclose(lower, upper) else f"{low} to {high}"
        return {"both": both, "up": f"at most {high}", "down": f"at least {low}"}[self.direction]

    def _bounded(self, found: Judgement, lower: float, upper: float) -> Judgement:
        return replace(
            found,
            lower_bound=None if self.direction == "up" or lower == -math.inf else lower,
            upper_bound=None if self.direction == "down" or upper == math.inf else upper,
        )
