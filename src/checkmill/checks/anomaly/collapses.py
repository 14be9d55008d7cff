"""Find where a series fell to under a tenth of what was expected of it.

The expectation is a few medians, not the fitted model: it is needed for every result, and from the third one on.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import gt
from typing import TYPE_CHECKING

from checkmill.checks.anomaly.cycles import PEERS_REMEMBERED
from checkmill.checks.anomaly.groups import Grouping, with_heavy_tails
from checkmill.checks.anomaly.ranges import Observed
from checkmill.checks.anomaly.scales import SMALL_COUNT

if TYPE_CHECKING:
    from checkmill.checks.anomaly.precedents import Runs

TENTH = 0.1
_FEWEST_BEFORE = 2
_LEVEL_WINDOW, _PEERS_TRUSTED = 28, 3
_PACE_WINDOW, _MOST_PACE = 7, 2
_NOISE_WINDOW = 56
_DEVIATIONS = 4
_STEADY, _STEADY_FOR_LONG = 0.2, 0.4
"""The most noise, on the logarithm, at which a small count or a share does not come to 0 by chance."""
_COUNT_PER_RARITY = 1.5
"""A count that is this much larger falls to a tenth by chance e times more rarely, if it has Poisson's noise."""
_RARELY_0, _KNOWN_WELL = 7, 14
"""Such a count of 7 is 0 once in a thousand runs, and e times more rarely for each one more."""


@dataclass
class Collapse:
    start: int
    end: int
    """Just past its last result."""
    level: float
    """What was expected of its first result."""
    peak: float
    """The most that was expected in the cycle before it."""

    def __len__(self) -> int:
        return self.end - self.start


@dataclass(slots=True)
class _Place:
    """The results so far at one place in a cycle, without those of long collapses."""

    values: list[float] = field(default_factory=list)
    latest: int = -1


class Collapses:
    """One pass over the results, oldest first. Nothing that is expected of a result depends on a later one."""

    def __init__(self, observed: Observed, grouping: Grouping, runs: "Runs | None") -> None:
        self.found: list[Collapse] = []
        self.expected: list[float] = []
        self.recurring: set[int] = set()
        """Results that looked like a collapse, until the next cycle had the same."""
        self._values: list[float] = observed.results.tolist()
        least, most = min(self._values), max(self._values)
        if least >= TENTH * most >= 0 or most <= TENTH * least <= 0:
            return
        self._rows, self._grouping = observed.rows, grouping
        cycles = observed.timeline.cycles[::-1]
        self.period = cycles[0].length if cycles else _PACE_WINDOW
        self._places: list[tuple[_Place, ...]] = [()] * len(self._values)
        """For each result, its place in each cycle, the longest cycle first."""
        if cycles:
            self._places = list(zip(*(_places(each.places.tolist(), each.length) for each in cycles), strict=True))
        self._size = abs if least < 0 else None
        self._sound: list[float] = []
        self._brief: set[int] = set()
        """The results of collapses that ended within a cycle. They may be part of it, so they count as peers."""
        self._untrained: Collection[int] = ()
        self._around_holidays: Collection[int] = ()
        self._rest_days: Mapping[int, Sequence[int]] = {}
        """For each result on a holiday, those of the weekend before."""
        if runs:
            self._untrained = set(runs.is_untrained[observed.places].nonzero()[0].tolist())
            self._around_holidays = set(runs.has_occasion[observed.places].nonzero()[0].tolist())
            indexes = {place: index for index, place in enumerate(observed.places.tolist())}
            self._rest_days = {
                indexes[place]: [indexes[each] for each in rests if each in indexes]
                for place, rests in runs.rest_days.items()
                if place in indexes
            }
        self._go_through()

    def is_quiet(self, index: int) -> bool:
        """Whether next to nothing is expected and found there, as at the weekend of a weekly series."""
        if not self.expected:
            return False
        return max(abs(self.expected[index]), abs(self._values[index])) < TENTH * abs(self._peak(index))

    def limit(self, collapse: Collapse, index: int) -> float:
        """What a result must reach to end the collapse."""
        return TENTH * max(collapse.level, self.expected[index], key=lambda each: each / collapse.level)

    def _go_through(self) -> None:
        paces, collapse = [1.0] * _PACE_WINDOW, None
        for index, value in enumerate(self._values):
            usual, pace = self._usual(index), sorted(paces[-_PACE_WINDOW:])[_PACE_WINDOW // 2]
            expected = usual * (pace if pace < _MOST_PACE else _MOST_PACE)
            if index in self._rest_days:
                rests = (own[each] for each in self._rest_days[index] for own in (self.expected, self._values))
                expected = min([expected, *rests], key=abs)
            self.expected.append(expected)
            if collapse is not None:
                if self._goes_on(collapse, index):
                    collapse.end += 1
                    continue
                self._end(collapse)
                collapse = None
            elif _is_under(value, TENTH * expected) and self._starts(index):
                self.found.append(collapse := Collapse(index, index + 1, expected, self._peak(index)))
                continue
            if index in self._untrained:
                continue
            for place in self._places[index]:
                if place.latest in self._brief and _is_under(value, TENTH * self.expected[place.latest]):
                    self.recurring.add(place.latest)
                place.values.append(value)
                place.latest = index
            self._sound.append(value)
            if usual and value / usual >= TENTH:
                paces.append(value / usual)

    def _end(self, collapse: Collapse) -> None:
        if len(collapse) < self.period:
            for index in (each for each in range(collapse.start, collapse.end) if each not in self._untrained):
                self._brief.add(index)
                for place in self._places[index]:
                    place.values.append(self._values[index])
                    place.latest = index

    def _usual(self, index: int, lately: bool = True) -> float:
        """By the longest cycle. Where that has few peers, the least of what it and the shorter ones say."""
        least = None
        for place in self._places[index]:
            if peers := sorted(place.values[-PEERS_REMEMBERED:] if lately else place.values, key=self._size):
                middle = peers[(len(peers) - 1) // 2]
                if least is None or abs(middle) < abs(least):
                    least = middle
                if len(peers) >= _PEERS_TRUSTED:
                    return least
        sound = sorted(self._sound[-_LEVEL_WINDOW:] if lately else self._sound, key=self._size)
        middle = sound[(len(sound) - 1) // 2] if sound else 0.0
        return middle if least is None or abs(middle) < abs(least) else least

    def _peak(self, index: int) -> float:
        return max(self.expected[max(index - self.period, 0) : index + 1], key=self._size)

    def _starts(self, index: int) -> bool:
        """For a result under a tenth of what was expected."""
        if len(self._sound) < _FEWEST_BEFORE or self.is_quiet(index):
            return False
        # The end of a few weeks far above the usual is no collapse.
        is_a_return = _is_under(self._usual(index, lately=False), TENTH * self.expected[index])
        return not is_a_return and not self._may_be_chance(index)

    def _may_be_chance(self, index: int) -> bool:
        """Small counts, shares and metrics of either sign come near 0 easily, so they must have been steadier."""
        value, expected, rarity = self._values[index], self.expected[index], self._grouping.rarity
        small_count = SMALL_COUNT + _COUNT_PER_RARITY * rarity
        if index in self._around_holidays and abs(expected) < SMALL_COUNT and _are_whole(self._values):
            return True  # however steady it is on other days
        rows = self._rows[index] if self._rows is not None and self._grouping.kind == "share of rows" else 0
        if rows and rows * expected < small_count * (1 - expected):
            return True
        values, expecteds = self._before(index)
        least = TENTH * abs(expected)
        ratios = [each / usual for each, usual in zip(values, expecteds, strict=True) if usual and abs(usual) >= least]
        lows = [ratio < TENTH for ratio in ratios]
        dips = sum(map(gt, lows, [False, *lows])) if sum(lows) >= len(lows) / 5 else 0
        if dips >= 3:
            return True
        values = values or [expected]
        lowest, highest, is_known = min(values), max(values), len(ratios) >= _PACE_WINDOW
        if not value and len(ratios) >= _KNOWN_WELL:
            small_count = max(SMALL_COUNT, _RARELY_0 + rarity)
        is_small_count = abs(expected) < small_count and _are_whole(values)
        noise = _noise(ratios)
        if not (is_small_count or 0 <= lowest <= highest <= 1 or lowest < 0 < highest):
            # Among many groups even a few results must tell the noise, or one of them would collapse every day.
            farthest = math.exp(-with_heavy_tails(_DEVIATIONS, rarity) * noise)
            return (is_known or rarity > 0) and value / expected > farthest
        if dips >= 2 or (not is_known and any(_is_under(each, TENTH * expected) for each in values)):
            return True
        if is_small_count and rarity:
            # Among many groups, some look steady by luck. Each must outweigh a few results with Poisson's noise.
            doubted = 2 * rarity
            noise = math.sqrt((len(ratios) * noise * noise + doubted / abs(expected)) / (len(ratios) + doubted))
        steady = _STEADY_FOR_LONG if len(lows) >= _LEVEL_WINDOW and not any(lows) else _STEADY
        # A count with this noise is 0 with a chance of exp(-1 / noise ** 2).
        return noise > steady / math.sqrt(1 + _COUNT_PER_RARITY * rarity * steady**2)

    def _before(self, index: int) -> tuple[list[float], list[float]]:
        """The latest results that show the series' noise, and what was expected of them."""
        first = max(index - _NOISE_WINDOW, 0)
        values, expected = self._values[first:index], self.expected[first:index]
        collapsed = (each for collapse in self.found for each in range(max(collapse.start, first), collapse.end))
        left_out = {each for each in collapsed if each not in self._brief or each in self.recurring}
        for each in sorted(left_out.union(each for each in self._untrained if first <= each < index), reverse=True):
            del values[each - first], expected[each - first]
        return values, expected

    def _goes_on(self, collapse: Collapse, index: int) -> bool:
        value, expected = self._values[index], self.expected[index]
        if not _is_under(value, self.limit(collapse, index)):
            return False
        # At a quiet time the data may be back, yet small. Only a clear rise shows that.
        is_usual = bool(expected) and value / expected >= 0.5
        return not (is_usual and abs(value) > 3 * max(map(abs, self._values[collapse.start : index])))


def _is_under(value: float, limit: float) -> bool:
    """For a negative limit, under is above."""
    return value < limit if limit > 0 else limit < 0 and value > limit


def _are_whole(values: list[float]) -> bool:
    return all(map(float.is_integer, values))


def _places(numbers: list[int], length: int) -> list[_Place]:
    places = [_Place() for _ in range(length)]
    return [places[number] for number in numbers]


def _noise(ratios: list[float]) -> float:
    """Their standard deviation on the logarithm, by the median."""
    sizes = sorted([abs(math.log(ratio)) if ratio > 0 else math.inf for ratio in ratios])
    return 1.48 * sizes[(len(sizes) - 1) // 2] if sizes else 0.0
