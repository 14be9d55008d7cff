"""Forecast each result of a series from the others: growth, plus a place in a cycle, plus a level.

Arrays of dates and forecasts are one longer than the results: their last item is for the run being judged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from checkmill.checks.anomaly.cycles import Cycle
from checkmill.checks.anomaly.scales import Floats, quantile

INCIDENT = 4.0
"""An error of more standard deviations than this teaches nothing."""
_RUNS_TO_ACCEPT = 3
_RUNS_TO_RETURN = 7
_LEVEL_WINDOW = 7
_CYCLES_REMEMBERED = 5

Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Pace:
    """The shares of an error by which the level and its drift follow it, as in Holt's smoothing."""

    level: float
    drift: float


@dataclass(frozen=True)
class Pattern:
    added: Floats
    """For each date, what growth and the cycle add to the level."""
    lately: tuple[float, ...] = ()
    """How far above that the last date's two latest peers were."""


@dataclass(frozen=True)
class Forecast:
    expected: Floats
    """NaN for a date that is alone at its place in the cycle."""
    former: float | None
    """Just after a change of level: what the last date would be at the level before it."""


class Peers:
    """For each date, the others at the same place in a cycle."""

    def __init__(self, cycle: Cycle) -> None:
        self.name = cycle.name
        _, self.phases, self._sizes = np.unique(cycle.phases, return_inverse=True, return_counts=True)
        self._order = np.argsort(self.phases, kind="stable")
        self._starts = (np.cumsum(self._sizes) - self._sizes)[self.phases]
        self._ranks = np.argsort(self._order) - self._starts
        self.count = len(self._sizes)

    def nearest(self, most: int) -> Indexes:
        """A row for each date: the latest peers before it, made up with later ones. -1 stands for none."""
        ranks = np.maximum(self._ranks - most, 0)[:, None] + np.arange(most)
        ranks += ranks >= self._ranks[:, None]
        exists = ranks < self._sizes[self.phases][:, None]
        found = np.where(exists, self._order[np.where(exists, self._starts[:, None] + ranks, 0)], -1)
        return np.where(found == len(found) - 1, -1, found)

    @cached_property
    def previous(self) -> Indexes:
        return np.where(self._ranks > 0, self.nearest(1)[:, 0], -1)[:-1]


def spread(errors: Floats, floor: float, trusted: float = 0.75) -> float:
    """The standard deviation without incidents. The `trusted` share of the errors, and all within `floor`, are none."""
    if not len(errors):
        return 0.0
    sizes = np.sort(np.abs(errors))
    squares = np.cumsum(sizes**2)
    kept, last = 0, int(trusted * (len(sizes) - 1))
    deviation = float(sizes[last]) / (1.5 * trusted)  # near a normal distribution's, for shares up to 0.8
    while (within := int(sizes.searchsorted(max(INCIDENT * deviation, floor), "right"))) > kept:
        kept, deviation = within, float(squares[within - 1] / within) ** 0.5
    return deviation


def pattern(values: Floats, steps: Floats, peers: Peers | None) -> Pattern:
    lag = max(min(_LEVEL_WINDOW, len(values) // 3), 1)
    growth = _slope(values, steps, peers.previous if peers else np.arange(len(values)) - lag) * steps
    if not peers:
        return Pattern(growth)
    flat = values - growth[:-1]
    # A whole cycle's median is a rough level. Without the rough cycle, a short median follows the level closely.
    rough = flat - _cycle_medians(flat, peers.count)
    nearest = peers.nearest(_CYCLES_REMEMBERED)
    level = _running_median(flat - _medians(rough, np.c_[nearest, np.arange(len(steps))])[:-1])
    cycle, latest = _medians(flat - level, nearest), nearest[-1][nearest[-1] >= 0][-2:]
    return Pattern(growth + cycle, tuple((flat - level)[latest] - cycle[-1]))


def forecast(values: Floats, added: Floats, pace: Pace, floor: float) -> Forecast:
    """The level ignores an incident, and jumps once a few results in a row agree."""
    known = np.flatnonzero(~np.isnan(added[:-1]))
    rest = (values - added[:-1])[known]
    gate = max(3 * spread(np.diff(rest), floor, trusted=0.5), floor)
    level, drift, age = quantile(rest[:_LEVEL_WINDOW], 0.5), 0.0, _RUNS_TO_ACCEPT
    jump, jumped_at, returns_until = 0.0, 0, -1
    levels: list[float] = []
    strays: list[float] = []
    for index, value in enumerate(rest.tolist()):
        level += drift
        if index <= returns_until and abs(value - level + jump) <= gate < abs(value - level):
            # One odd result must not undo a level that has lasted: the next may take it up again.
            returns_until = index + 1 if index - jumped_at > _RUNS_TO_ACCEPT else -1
            level, jump, jumped_at = level - jump, -jump, index
        levels.append(level)
        error = value - level
        if abs(error) <= gate / 2:
            strays.clear()
        else:
            strays.append(value)
            if _have_settled(strays, level, gate):
                jump = sorted(strays[-_RUNS_TO_ACCEPT:])[_RUNS_TO_ACCEPT // 2] - level
                # An incident that came back a few runs later must not pass as a return.
                returns_until = index + _RUNS_TO_RETURN if abs(jump) > gate else -1
                level, jumped_at, age, strays = level + jump, index, _RUNS_TO_ACCEPT, []
                continue
        if abs(error) <= gate:
            age += 1
            level += error * (pace.level if pace.level * age > 1 else 1 / age)
            drift += error * pace.drift
    expected = added.copy()
    expected[known] += levels
    expected[-1] += level + drift
    return Forecast(expected, float(expected[-1] - jump) if len(rest) <= returns_until else None)


def _have_settled(strays: list[float], level: float, gate: float) -> bool:
    if len(strays) < _RUNS_TO_ACCEPT:
        return False
    low, high = min(strays[-_RUNS_TO_ACCEPT:]), max(strays[-_RUNS_TO_ACCEPT:])
    distance = max(low - level, level - high)
    return distance > 0 and (high - low <= max(gate, distance / 2) or len(strays) >= 2 * _RUNS_TO_ACCEPT)


def _slope(values: Floats, steps: Floats, earlier: Indexes) -> float:
    """The median growth per step between each result and an earlier one, if it stands out from their noise."""
    later = np.flatnonzero(earlier >= 0)
    if len(later) < 2:
        return 0.0
    slopes = (values[later] - values[earlier[later]]) / (steps[later] - steps[earlier[later]])
    slope = quantile(slopes, 0.5)
    return slope if abs(slope) * len(slopes) ** 0.5 > 3 * quantile(np.abs(slopes - slope), 0.5) else 0.0


def _medians(values: Floats, rows: Indexes) -> Floats:
    """Of the values at each row's indexes. An index of -1, or just past the end, is left out."""
    table = np.sort(np.append(values, np.nan)[rows])
    counts, each = (~np.isnan(table)).sum(axis=1), np.arange(len(table))
    return (table[each, (counts - 1) // 2] + table[each, counts // 2]) / 2  # type: ignore[no-any-return]


def _cycle_medians(values: Floats, length: int) -> Floats:
    length = min(length, len(values))
    starts = np.maximum(np.arange(len(values) - length, -length, -length), 0)
    return np.repeat(_medians(values, starts[::-1, None] + np.arange(length)), length)[-len(values) :]


def _running_median(values: Floats) -> Floats:
    width = min(_LEVEL_WINDOW, len(values))
    starts = np.clip(np.arange(len(values)) - width // 2, 0, len(values) - width)
    return _medians(values, starts[:, None] + np.arange(width))
