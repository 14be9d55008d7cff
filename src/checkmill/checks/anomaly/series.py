"""Judge the last result of one series: by its collapses first, then by the range that the other results give.

The reasoning is a generator, which yields a `Question` whenever it needs a range.
"""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

from checkmill.checks.anomaly.collapses import TENTH, Collapse, Collapses
from checkmill.checks.anomaly.groups import Grouping
from checkmill.checks.anomaly.precedents import Accepted, Precedents
from checkmill.checks.anomaly.ranges import Expectation, Observed, Question, Range
from checkmill.checks.anomaly.scales import SMALL_COUNT
from checkmill.checks.marks import MARKED_AS_NORMAL
from checkmill.results import MetricResult
from checkmill.wording import counted

if TYPE_CHECKING:
    from checkmill.checks.anomaly.check import Anomaly

_SHORTEST_LEFT_OUT = 3
"""The model passes over a shorter incident by itself."""
_LONGEST_UNWATCHED = 14
"""After so many results, a fall in a direction that is not watched is the level. It may be a fault that was mended."""
_LONGEST_CHANGE = 12
_SHORT_HISTORY = 42
"""With fewer results, a change can alter the whole model, whose errors then do not show it."""
_MOST_ACCEPTED = 100
_AS_BUSY = 1.5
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


Reasoning: TypeAlias = Generator[Question, Expectation, Judgement]


@dataclass(frozen=True)
class SeriesJudge:
    check: "Anomaly"
    metric: MetricResult
    date: datetime
    grouping: Grouping
    deviations: float
    precedents: Precedents | None
    """If the check has a calendar or marks."""

    def judge(self, observed: Observed, long_collapse: int) -> Reasoning:
        """Once `long_collapse` results have collapsed, the answer has their threshold."""
        runs = self.precedents.runs if self.precedents else None
        collapses = Collapses(observed, self.grouping, runs)
        while start := self._accepted_for_good(observed, collapses):
            observed = observed.part(range(start, len(observed.results)))
            collapses = Collapses(observed, self.grouping, runs)
        watched = [each for each in collapses.found if self.check.direction != ("up" if each.level > 0 else "down")]
        found = yield from self._by_history(observed, collapses, watched)
        if not found.passed and self.precedents and not math.isnan(marked := float(self.precedents.marked[-1])):
            found = self._marked_as_normal(found, marked)
        if watched and sum(map(len, watched)) >= long_collapse:
            return replace(found, compared_threshold=TENTH * max(watched, key=len).peak)
        return found

    def _by_history(self, observed: Observed, collapses: Collapses, watched: Sequence[Collapse]) -> Reasoning:
        last = len(observed.results) - 1
        left_out = {
            index
            for each in collapses.found
            if len(each) >= _SHORTEST_LEFT_OUT and (each in watched or len(each) <= _LONGEST_UNWATCHED)
            for index in range(each.start, each.end)
        } - collapses.recurring
        if self.precedents:
            left_out.update(self.precedents.runs.is_untrained[observed.places].nonzero()[0].tolist())
        kept = [index for index in range(last) if index not in left_out] if left_out else range(last)
        sound = observed.part([*kept, last]) if left_out else observed
        collapse = watched[-1] if watched else None
        if collapse and collapse.end > last:
            return self._accepted_collapse(observed, collapses) or (
                yield from self._collapsed(observed, sound, collapses)
            )
        if len(kept) < self.check.min_history:
            return self._learning(len(kept), collapses.expected[last] if collapse and collapse.end == last else 0)
        busy = (place for place in reversed(range(len(kept))) if not collapses.is_quiet(kept[place]))
        return (yield from self._by_range(sound, collapses.is_quiet(last), busy))

    def _marked_in(self, observed: Observed, collapse: Collapse) -> list[int]:
        """Its results that are marked as normal. That a holiday may be empty says nothing of the days after it."""
        if not self.precedents:
            return []
        runs, places = self.precedents.runs, observed.places[collapse.start : collapse.end]
        is_marked = self.precedents.is_normal[places] & ~(runs.is_holiday[places] & runs.has_occasion[places[0]])
        return [collapse.start + index for index in is_marked.nonzero()[0].tolist()]

    def _accepted_for_good(self, observed: Observed, collapses: Collapses) -> int:
        """The start of a collapse that is marked as normal and has lasted long enough to learn from, or 0."""
        for each in collapses.found:
            sizes = abs(observed.results[:-1][each.start : each.end])
            is_long = len(sizes) >= max(self.check.min_history, 2 * collapses.period)
            if is_long and (marked := self._marked_in(observed, each)):
                level = abs(observed.results[marked[-1]])
                has_collapsed_again = level >= SMALL_COUNT and sizes[-collapses.period :].max() < TENTH * level
                if not has_collapsed_again:
                    return each.start
        return 0

    def _accepted_collapse(self, observed: Observed, collapses: Collapses) -> Judgement | None:
        """Until there is enough of it to learn from, all of it passes, unless it collapses again."""
        collapse = collapses.found[-1]
        if not (marked := self._marked_in(observed, collapse)) or self._is_incident:
            return None
        last = len(observed.results) - 1
        usual = collapses.expected[marked[-1]]
        level = collapses.expected[last] * observed.results[marked[-1]] / usual if usual else 0
        is_steady = abs(level) >= SMALL_COUNT and level * collapse.level > 0 and not collapses.is_quiet(last)
        least = TENTH * float(level) if is_steady else -math.copysign(math.inf, collapse.level)
        lower, upper = sorted((least, collapses.limit(collapse, last)))
        since = self._date_of(observed.timeline.seconds[marked[0]]).date()
        if lower <= self.metric.result <= upper:
            words = f"{self._value()}, a new level, since its collapse is marked as normal on {since}"
            return Judgement(True, words, *self._bounds(lower, upper), is_new_level=True)
        words = f"{self._value()}, a collapse to under a tenth of the level that is marked as normal on {since}"
        return Judgement(False, words, *self._bounds(lower, upper))

    def _collapsed(self, observed: Observed, sound: Observed, collapses: Collapses) -> Reasoning:
        collapse = collapses.found[-1]
        limit = collapses.limit(collapse, len(observed.results) - 1)
        value, level = self._value(), self.metric.show(float(f"{limit / TENTH:.3g}"))
        words = f"{value}, a collapse to under a tenth of the usual {level}"
        if len(collapse) > 1:
            since = self._date_of(observed.timeline.seconds[collapse.start])
            words = f"{value}, still in its collapse from about {level}, which began on {since.date()}"
            words += f" and has lasted {counted(len(collapse), 'result')}"
        lower, upper = (-math.inf, math.inf)
        if len(sound.results) > self.check.min_history:
            expected = yield self._question(sound)
            excuses = [each for each in self._accepted(expected) if self._excuses(each, observed, collapses, limit)]
            if like := (yield from self._like_one_of(excuses, sound, expected)):
                return replace(like, is_idle=True)  # it may as well be a failure that goes on
            lower, upper, _ = expected.ranges[0]
        if limit > 0:
            lower, upper = max(lower, limit), upper if upper >= limit else limit / TENTH
        else:
            lower, upper = lower if lower <= limit else limit / TENTH, min(upper, limit)
        return Judgement(False, words, *self._bounds(lower, upper))

    def _excuses(self, accepted: Accepted, observed: Observed, collapses: Collapses, limit: float) -> bool:
        """A brief collapse that is marked as normal excuses another that is no longer, on a day that is no busier."""
        assert self.precedents
        runs, (*earlier, collapse) = self.precedents.runs, collapses.found
        if accepted.level / limit >= 1 or abs(self.metric.result) < TENTH * abs(accepted.level):
            return False
        if runs.has_occasion[accepted.place]:
            return bool(runs.has_occasion[observed.places[collapse.start :]].all())
        own = (len(each) for each in earlier if accepted.place in observed.places[each.start : each.end])
        lasted = next(own, runs.marked_together[accepted.place])
        is_busier = abs(limit) / TENTH > _AS_BUSY * abs(accepted.usual)
        return bool(len(collapse) <= lasted < collapses.period and not is_busier)

    def _learning(self, count: int, awaited: float) -> Judgement:
        """`awaited` is what was expected of the result, if it ends a collapse."""
        progress = f"it has {count:,} of the {counted(self.check.min_history, 'earlier result')} that it needs"
        value = self._value()
        if awaited and 0.5 <= self.metric.result / awaited <= 2:
            return Judgement(
                True, f"{value}, back from its collapse; otherwise the check is still learning, as {progress}"
            )
        return Judgement(True, f"{value}; the check is still learning, as {progress}", is_learning=True)

    def _by_range(self, sound: Observed, is_quiet: bool, busy: Iterable[int]) -> Reasoning:
        value, count = self.metric.result, len(sound.results) - 1
        question = self._question(sound)
        if self.precedents:
            rest_days, extremes = self.precedents.holiday_levels
            question = question._replace(levels=rest_days, extremes=extremes, since_mark=self._since_mark(sound))
        expected = yield question
        if is_quiet and not expected.cycle and not self._holding(expected.ranges, value):
            # Noisy weekends near 0 can hide from the model that they are a cycle.
            cyclic = yield question._replace(needs_cycle=True)
            expected = cyclic if self._holding(cyclic.ranges, value) else expected
        found = self._compared(expected, count)
        if not found.passed:
            return (yield from self._like_one_of(self._accepted(expected), sound, expected)) or found
        if found.is_new_level or found.is_idle:
            return found
        if is_quiet and expected.cycle:
            return replace(found, is_idle=True)
        if expected.is_unsettled or count < _SHORT_HISTORY:
            return (yield from self._after_a_change(found, sound, busy))
        return found

    def _compared(self, expected: Expectation, count: int) -> Judgement:
        value, (usual, *others) = self.metric.result, expected.ranges
        new_levels = [each for each in (expected.changed_place, *expected.marked_levels) if each]
        ranges = [_hull([usual, *expected.around]), *(each for each in others if each not in new_levels)]
        holding = self._holding(ranges if self._is_incident else [*ranges, *new_levels], value)
        lower, upper, basis = chosen = holding or ranges[0]
        is_new_level = any(chosen is each for each in new_levels)
        words = (
            f"{self._value(lower, upper)}{', a new level' * is_new_level}; "
            f"expected {self._limits(chosen)}, going by {counted(count, 'earlier result')}{basis}"
        )
        # What passes only for the holiday may as well be a failure that goes on.
        is_idle = holding is ranges[0] and not self._holding(expected.ranges, value)
        return Judgement(bool(holding), words, *self._bounds(lower, upper), is_new_level=is_new_level, is_idle=is_idle)

    def _since_mark(self, sound: Observed) -> int:
        assert self.precedents
        latest = self.precedents.is_normal[sound.places[-2 : -2 - _LONGEST_CHANGE : -1]]
        return int(latest.argmax()) + 1 if latest.any() else 0

    def _accepted(self, expected: Expectation) -> list[Accepted]:
        """The marked results that were out of the ordinary on the side that this one is."""
        if not self.precedents or self._is_incident:
            return []
        side = self.metric.result - expected.ranges[0].upper
        accepted = (each for each in self.precedents.accepted(expected.cycle) if (each.level - each.usual) * side > 0)
        return list(islice(accepted, _MOST_ACCEPTED))

    def _like_one_of(
        self, accepted: Sequence[Accepted], sound: Observed, expected: Expectation
    ) -> Generator[Question, Expectation, Judgement | None]:
        """Each has a range of its own, so that the usual one stays as narrow as it is."""
        if not accepted:
            return None
        assert self.precedents
        levels = [level for each in accepted for level in _about(each, self.metric.result.is_integer())]
        around = (yield self._question(sound)._replace(levels=levels)).around
        usual = expected.ranges[0]
        for each, low, own, high in zip(accepted, around[::3], around[1::3], around[2::3], strict=True):
            # A mark on all groups, or on a period, holds for ordinary results too.
            if (each.level + own.lower) / 2 <= each.usual <= (each.level + own.upper) / 2:
                continue
            # Of faults, which are usually next to none, fewer than were accepted are fine too.
            is_of_faults = usual.lower == 0 or (usual.upper == 1 and each.level < each.usual)
            like = _hull([low, high, usual] if is_of_faults else [low, high])
            if self._holding([like], self.metric.result):
                date = self._date_of(self.precedents.runs.timeline.seconds[each.place]).date()
                words = f"{self._value(like.lower, like.upper)}, as on {date}, which is marked as normal"
                return Judgement(True, f"{words}; otherwise expected {self._limits(usual)}", *self._bounds(*like[:2]))
        return None

    def _marked_as_normal(self, failure: Judgement, marked: float) -> Judgement:
        """For a date that is judged again. `marked` is what its result was."""
        value, lower, upper = self.metric.result, failure.lower_bound, failure.upper_bound
        bounds = (each for each in (lower, upper) if each is not None)
        nearest = min(bounds, key=lambda each: abs(each - marked), default=marked)
        least, _, most = _about(Accepted(-1, marked, nearest), value.is_integer())
        if not least <= value <= most:
            was = f"the date was marked as normal when it had {self.metric.show(marked, value)}"
            return replace(failure, message=f"{failure.message}; {was}")
        return Judgement(
            True,
            f"{failure.message}, {MARKED_AS_NORMAL}",
            None if lower is None else min(lower, value),
            None if upper is None else max(upper, value),
        )

    def _after_a_change(self, found: Judgement, sound: Observed, busy: Iterable[int]) -> Reasoning:
        """A result that passes after some that failed is at a new level, unless it would have passed before them.

        `busy` has the places of the results that were not expected to be near 0, latest first.
        """
        start = last = len(sound.results) - 1
        for place in islice(busy, _LONGEST_CHANGE):
            if place < self.check.min_history:
                break
            if self._holding((yield self._question(sound.part(range(place + 1)))).ranges, sound.results[place]):
                break
            start = place
        if start == last:
            return found
        before = self._question(sound.part([*range(start), last]))._replace(allows_for_gap=False)
        strict = yield before._replace(narrowed=_WELL_INSIDE if last - start > 1 else 1)
        if self._holding(strict.ranges, self.metric.result):
            return found
        former = (yield before).ranges[0]
        if self._is_incident:
            return found if self._holding([former], self.metric.result) else self._no_new_level(former)
        now = Range(found.lower_bound or 0.0, found.upper_bound or 0.0, "")
        words = (
            f"{self._value()}, a new level, which the check takes for normal from here on: it expects "
            f"{self._limits(now)}, and before the change {self._limits(former)}"
        )
        return replace(found, message=words, is_new_level=True)

    def _no_new_level(self, former: Range) -> Judgement:
        words = f"{self._value(former.lower, former.upper)}; expected {self._limits(former)}, as before the change"
        return Judgement(False, f"{words}, since the date is marked as an incident", *self._bounds(*former[:2]))

    @property
    def _is_incident(self) -> bool:
        return bool(self.precedents and self.precedents.runs.is_incident[-1])

    def _value(self, *apart_from: float) -> str:
        """Such as `rows is 12 on Labor Day`."""
        statement, occasion = self.metric.statement(*apart_from), self.precedents and self.precedents.runs.occasion
        return f"{statement} {occasion}" if occasion else statement

    def _date_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.date.tzinfo)

    def _question(self, observed: Observed) -> Question:
        """The range must not grow over a marked incident until it holds it."""
        has_given_season = self.check.season != "auto"
        return Question(
            observed, self.deviations, self.grouping, has_given_season, allows_for_gap=not self._is_incident
        )

    def _holding(self, ranges: Sequence[Range], value: float) -> Range | None:
        """The first of the ranges that holds the value."""
        up, down = self.check.direction == "up", self.check.direction == "down"
        return next((each for each in ranges if (up or each.lower <= value) and (down or value <= each.upper)), None)

    def _limits(self, expected: Range) -> str:
        lower, upper, _ = expected
        if self.check.direction != "both":
            return f"at most {self._shown(upper)}" if self.check.direction == "up" else f"at least {self._shown(lower)}"
        if math.isclose(lower, upper):
            return self._shown((lower + upper) / 2)
        return f"{self._shown(lower)} to {self._shown(upper)}"

    def _shown(self, bound: float) -> str:
        """Without the slack that it has for rounding, unless the result lies in there."""
        value, tidy = self.metric.result, float(f"{bound:.11g}")
        is_needed = bound.is_integer() or (value != tidy and min(bound, tidy) <= value <= max(bound, tidy))
        return self.metric.show(bound if is_needed else tidy, value)

    def _bounds(self, lower: float, upper: float) -> tuple[float | None, float | None]:
        """Those that are stored."""
        return (
            None if self.check.direction == "up" or lower == -math.inf else lower,
            None if self.check.direction == "down" or upper == math.inf else upper,
        )


def _hull(ranges: Sequence[Range]) -> Range:
    if len(ranges) == 1:
        return ranges[0]
    return Range(min(each.lower for each in ranges), max(each.upper for each in ranges), ranges[0].basis)


def _about(accepted: Accepted, is_whole: bool) -> tuple[float, float, float]:
    """Its level, between two that are a little off. An event is less regular than an ordinary day."""
    size, distance = abs(accepted.level), abs(accepted.level - accepted.usual)
    slack = max(TENTH * min(size, distance), min(math.sqrt(size), distance / 2) * is_whole)
    return accepted.level - slack, accepted.level, accepted.level + slack
