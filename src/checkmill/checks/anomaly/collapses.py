"""Find where a series fell to under a tenth of what was expected of it.

The expectation is a few medians, not the fitted model: it is needed for every result, and from the third one on.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from checkmill.checks.anomaly.cycles import Cycle
from checkmill.checks.anomaly.scales import SMALL_COUNT

TENTH = 0.1
_FEWEST_BEFORE = 2
_LEVEL_WINDOW, _PEERS_REMEMBERED, _PEERS_TRUSTED = 28, 5, 3
_PACE_WINDOW, _MOST_PACE = 7, 2
_NOISE_WINDOW = 56
_DEVIATIONS = 4
_STEADY, _STEADY_FOR_LONG = 0.2, 0.4
"""The most noise, on the logarithm, at which a small count or a share does not come to 0 by chance."""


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


class Survey:
    """One pass over the results, oldest first. Nothing that is expected of a result depends on a later one."""

    def __init__(self, values: Sequence[float], cycles: Sequence[Cycle]) -> None:
        self.collapses: list[Collapse] = []
        self.expected: list[float] = []
        self.recurring: set[int] = set()
        """Results that looked like a collapse, until the next cycle had the same."""
        self._values = values
        self._phases = [cycle.phases for cycle in reversed(cycles)]
        self._period = len(set(self._phases[0])) if cycles else _PACE_WINDOW
        self._sound: list[float] = []
        self._peers: list[defaultdict[int, list[int]]] = [defaultdict(list) for _ in cycles]
        self._brief: set[int] = set()
        """The results of collapses that ended within a cycle. They may be part of it, so they count as peers."""
        self._paces = [1.0] * _PACE_WINDOW
        sizes = [abs(value) for value in values]
        if min(sizes) < TENTH * max(sizes) or min(values) < 0 < max(values):
            for index in range(len(values)):
                self._take(index)

    def is_quiet(self, index: int) -> bool:
        """Whether next to nothing is expected and found there, as at the weekend of a weekly series."""
        if not self.expected:
            return False
        return max(abs(self.expected[index]), abs(self._values[index])) < TENTH * abs(self._peak(index))

    def limit(self, collapse: Collapse, index: int) -> float:
        """What a result must reach to end the collapse."""
        return TENTH * max(collapse.level, self.expected[index], key=lambda each: each / collapse.level)

    def _take(self, index: int) -> None:
        value, usual = self._values[index], self._usual(index)
        self.expected.append(usual * min(median_low(self._paces[-_PACE_WINDOW:]), _MOST_PACE))
        if self.collapses and (last := self.collapses[-1]).end == index:
            if self._goes_on(last, index):
                last.end += 1
                return
            if len(last) < self._period:
                self._brief.update(range(last.start, last.end))
                for each in range(last.start, last.end):
                    self._remember(each)
        elif self._starts(index):
            self.collapses.append(Collapse(index, index + 1, self.expected[index], self._peak(index)))
            return
        for peers in self._peers_of(index):
            if peers and peers[-1] in self._brief and _is_under(value, TENTH * self.expected[peers[-1]]):
                self.recurring.add(peers[-1])
        self._remember(index)
        self._sound.append(value)
        if usual and value / usual >= TENTH:
            self._paces.append(value / usual)

    def _remember(self, index: int) -> None:
        for peers in self._peers_of(index):
            peers.append(index)

    def _peers_of(self, index: int) -> list[list[int]]:
        """The earlier results at its place in each cycle, the longest cycle first."""
        return [peers[phases[index]] for peers, phases in zip(self._peers, self._phases, strict=True)]

    def _usual(self, index: int, *, lately: bool = True) -> float:
        """By the longest cycle. Where that has few peers, the least of what it and the shorter ones say."""
        found = []
        for peers in self._peers_of(index):
            if peers:
                found.append(_middle([self._values[each] for each in peers[-_PEERS_REMEMBERED * lately :]]))
            if len(peers) >= _PEERS_TRUSTED:
                break
        else:
            found.append(_middle(self._sound[-_LEVEL_WINDOW * lately :] or [0.0]))
        return min(found, key=abs)

    def _peak(self, index: int) -> float:
        return max(self.expected[max(index - self._period, 0) : index + 1], key=abs)

    def _starts(self, index: int) -> bool:
        value, expected = self._values[index], self.expected[index]
        if len(self._sound) < _FEWEST_BEFORE or not _is_under(value, TENTH * expected) or self.is_quiet(index):
            return False
        # The end of a few weeks far above the usual is no collapse.
        return not _is_under(self._usual(index, lately=False), TENTH * expected) and not self._may_be_chance(index)

    def _may_be_chance(self, index: int) -> bool:
        """Small counts, shares and metrics of either sign come near 0 easily, so they must have been steadier."""
        value, expected, first = self._values[index], self.expected[index], max(index - _NOISE_WINDOW, 0)
        recent = [each for each in self.collapses if each.end > first]
        left_out = {each for collapse in recent for each in range(max(collapse.start, first), collapse.end)}
        left_out -= self._brief - self.recurring
        earlier = [each for each in range(first, index) if each not in left_out]
        ratios = [
            self._values[each] / self.expected[each]
            for each in earlier
            if self.expected[each] and abs(self.expected[each]) >= TENTH * abs(expected)
        ]
        lows = [ratio < TENTH for ratio in ratios]
        dips = sum(is_low and not was_low for was_low, is_low in zip([False, *lows], lows, strict=False))
        noise = 1.48 * median_low([abs(math.log(ratio)) if ratio > 0 else math.inf for ratio in ratios] or [0.0])
        values = [self._values[each] for each in earlier] or [expected]
        is_small_count = abs(expected) < SMALL_COUNT and all(each % 1 == 0 for each in values)
        is_fickle = is_small_count or 0 <= min(values) <= max(values) <= 1 or min(values) < 0 < max(values)
        is_known = len(ratios) >= _PACE_WINDOW
        if dips >= (2 if is_fickle else 3) and sum(lows) >= len(lows) / 5:
            return True
        if not is_fickle:
            return is_known and value / expected > math.exp(-_DEVIATIONS * noise)
        if not is_known and any(_is_under(each, TENTH * expected) for each in values):
            return True
        return noise > (_STEADY_FOR_LONG if len(lows) >= _LEVEL_WINDOW and not any(lows) else _STEADY)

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


def _middle(values: Sequence[float]) -> float:
    return sorted(values, key=abs)[(len(values) - 1) // 2]
