"""How far a run's shares are from the usual ones, and how far they may be.

Shares are compared as angles, arcsin √share. On that scale the noise of a sample depends on its size alone.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from checkmill.checks.drift.aspects import Aspect
from checkmill.checks.drift.curves import Floats
from checkmill.checks.drift.cycles import REMEMBERED, Cycle, Timeline, middle_of

_PADDING = 0.25
"""Added to each count, since a count of 0 is more likely than its angle makes it seem."""
_RUNS_WITHOUT, _IF_UNHEARD_OF = 10, 0.7
"""Rows that only one run in so many has at all need less room for chance: four of them are then too many."""
_SURELY_NORMAL = 0.8
"""The share of the runs that the limit starts from."""
_SPREAD_OF_CHANCE = 0.15
"""The least variance of the distances that sampling alone gives, as a part of an angle's."""
_LEAST_ROOM = 0.5
"""Above the mean distance, as a part of it. Values that come and go, as batch ids do, are equally far on every run."""
_LASTING, _LASTING_AT_ONE_PLACE = 3, 2
_TIME_TO_RETURN = 7
_RUNS_FOLLOWED = 28
_HOLIDAY = 0.3
"""The least limit on one: from a third of the rows to nearly two thirds."""


class Tolerance(NamedTuple):
    of_sampling: float
    """In standard deviations."""
    of_history: float
    """In standard deviations of the past distances, above their mean."""
    least_angle: float
    least_share: float

    def among(self, groups: int) -> "Tolerance":
        """So that false alarms do not add up: with normal tails for sampling, and exponential ones otherwise."""
        more = math.log(groups)
        return self._replace(of_sampling=math.sqrt(self.of_sampling**2 + 2 * more), of_history=self.of_history + more)


TOLERANCES = {
    "low": Tolerance(5, 9, 0.1, 0.05),
    "medium": Tolerance(3.9, 6, 0.06, 0.02),
    "high": Tolerance(3.3, 4, 0.03, 0.005),
}


@dataclass(frozen=True)
class Setting:
    """What all aspects of a case share. The runs are those of the timeline, with the accepted ones before the last."""

    timeline: Timeline
    accepted: int = 0
    """How many runs are there because someone has marked them as normal."""
    tolerance: Tolerance = TOLERANCES["medium"]
    is_holiday: bool = False
    is_next_to_holiday: bool = False


@dataclass(frozen=True)
class Departure:
    gap: float
    """Between a share and the usual one, where that is greatest."""
    text: str


class Comparison:
    """Of one aspect. Its last run has `departure` if it fails, and may otherwise be at a new level."""

    def __init__(self, aspect: Aspect, setting: Setting) -> None:
        self._aspect, self._setting, self._tolerance = aspect, setting, setting.tolerance
        rows = aspect.rows[:, None]
        counts = np.maximum(aspect.counts, aspect.resolution * rows)
        angles = np.arcsin(np.sqrt((counts + _PADDING) / (rows + 2 * _PADDING)))
        self._last = last = len(angles) - setting.accepted - 1
        if last >= _RUNS_WITHOUT and np.count_nonzero(counts[:last].any(axis=1)) * _RUNS_WITHOUT <= last:
            self._tolerance = setting.tolerance._replace(of_sampling=_IF_UNHEARD_OF * setting.tolerance.of_sampling)
        self._shares = counts[-1] / rows[-1]
        self._accepted = list(zip(angles[last:-1], aspect.rows[last:-1].tolist(), strict=True))
        self._angles = np.vstack([angles[:last], angles[-1]])
        self._rows = np.append(aspect.rows[:last], aspect.rows[-1])
        self._usual_rows = float(middle_of(self._rows[:-1]))
        self._offsets, self._cycle, distances = self._best_fit()
        self._limits = self._learnt_limits(distances)
        self._is_odd = distances > self._limits[:-1]
        kept, former, changed = self._follow_the_level()
        self._usual = self._forecast(kept, last)
        self.is_new_level = False
        self.departure = self._judge(kept, former, changed)

    @property
    def usual(self) -> Floats:
        """The shares that were expected of the last run, to the nearest half row where that is all or nothing."""
        shares, half = _as_shares(self._usual, self._usual_rows), 0.5 / self._usual_rows
        return np.where(np.minimum(shares, 1 - shares) < half, shares.round(), shares.round(6))

    def _best_fit(self) -> tuple[Floats, Cycle | None, Floats]:
        """With the cycle that would have forecast the history best: each run's offset, and its distance."""
        timeline = self._setting.timeline

        def fit(cycle: Cycle | None) -> tuple[Floats, Cycle | None, Floats]:
            offsets = cycle.offsets(self._angles) if cycle else np.zeros_like(self._angles)
            levels = self._angles - offsets
            distances = np.abs(levels - timeline.before.medians(levels)).max(axis=1)[:-1]
            distances[0] = 0
            return offsets, cycle, distances

        return min(map(fit, (None, *timeline.cycles)), key=lambda each: float(each[2] ** 2 @ self._rows[:-1]))

    def _learnt_limits(self, distances: Floats) -> Floats:
        """For each run. Distances are taken in from the smallest up, so that incidents stay out."""
        tolerance, noise, usual_noise = self._tolerance, 0.25 / self._rows, 0.25 / self._usual_rows
        of_forecast = usual_noise / min(self._last, REMEMBERED)
        least = max(tolerance.of_sampling * math.sqrt(usual_noise + of_forecast), tolerance.least_angle)
        ordered = np.sort((distances * np.sqrt(np.minimum(usual_noise / noise[:-1], 1)))[1:])
        learnt = least
        if len(ordered) > 1:
            taken = np.arange(1, len(ordered) + 1)
            means = ordered.cumsum() / taken
            variances = (ordered**2).cumsum() / taken - means**2 - _SPREAD_OF_CHANCE * usual_noise
            deviations = np.sqrt(np.maximum(variances, 0))
            room = np.maximum(tolerance.of_history * (1 + 4 / taken) * deviations, _LEAST_ROOM * means)
            limits = np.maximum(means + room, least)
            ends = (np.append(ordered[1:], np.inf) > limits) & (taken >= _SURELY_NORMAL * len(ordered))
            learnt = float(limits[ends.argmax()])
        return np.hypot(learnt, tolerance.of_sampling * np.sqrt(np.maximum(noise - usual_noise, 0)))

    def _judge(self, kept: Sequence[int], former: Sequence[int], changed: int) -> Departure | None:
        last, limit, usual = self._last, float(self._limits[-1]), self._usual
        if self._is_near(last, usual) or (changed and self._is_near(last, self._plain(kept))):
            self.is_new_level = changed == last - 1
            return None
        if self._may_return(last, former, changed):
            return None
        if any(self._is_near(last, angles, room) for angles, room in self._also_normal(kept, usual, limit)):
            return None
        peers = self._cycle.peers.chosen[last][-_LASTING_AT_ONE_PLACE:] if self._cycle else ()
        if len(peers) == _LASTING_AT_ONE_PLACE and all(self._is_near(last, self._angles[each]) for each in peers):
            self.is_new_level = True
            return None
        return self._departure(limit)

    def _follow_the_level(self) -> tuple[list[int], list[int], int]:
        """The runs at the present level, those at the one before it, and the run that settled the change, or 0."""
        first = max(self._last - _RUNS_FOLLOWED, 0)
        odd = np.flatnonzero(self._is_odd[first:])
        start = first + int(odd[0]) if len(odd) else self._last
        kept, former, streak, changed = [*range(max(start - REMEMBERED, 0), start)], list[int](), list[int](), 0
        for run in range(start, self._last):
            if self._is_near(run, self._forecast(kept, run)) or (changed and self._is_near(run, self._plain(kept))):
                kept, streak = [*kept[1 - REMEMBERED :], run], []
            elif self._may_return(run, former, changed):
                kept, former, streak, changed = [*former[1 - REMEMBERED :], run], [], [], 0
            elif self._is_a_level(streak := [*streak[1 - _LASTING :], run]):
                kept, former, streak, changed = streak, kept, [], run
        return kept, former, changed

    def _is_a_level(self, runs: Sequence[int]) -> bool:
        return len(runs) == _LASTING and (
            all(self._is_near(run, self._forecast(runs, run)) for run in runs)
            or all(self._is_near(run, self._plain(runs)) for run in runs)
        )

    def _may_return(self, run: int, former: Sequence[int], changed: int) -> bool:
        return bool(former) and run - changed <= _TIME_TO_RETURN and self._is_near(run, self._forecast(former, run))

    def _forecast(self, kept: Sequence[int], run: int) -> Floats:
        return middle_of(self._angles[kept] - self._offsets[kept]) + self._offsets[run]  # type: ignore[no-any-return]

    def _plain(self, kept: Sequence[int]) -> Floats:
        """A new level need not have the cycle of the old."""
        return middle_of(self._angles[kept])

    def _also_normal(self, kept: Sequence[int], usual: Floats, limit: float) -> Iterator[tuple[Floats, float]]:
        """Other angles that the last run may have, each with its limit."""
        setting = self._setting
        for angles, rows in self._accepted:  # a run of a few rows must not let everything pass
            yield angles, math.hypot(limit, min(self._tolerance.of_sampling / math.sqrt(4 * rows), limit))
        if self._cycle and len(peers := self._cycle.peers.chosen[-1]) < _LASTING:  # any of them may be an incident
            yield from ((angles, limit) for angles in (self._plain(kept), *self._angles[peers]))
        if setting.is_holiday or setting.is_next_to_holiday:
            week = np.array(
                [usual, *(self._angles[run] for run in setting.timeline.last_week if not self._is_odd[run])]
            )
            nearest = np.clip(self._angles[-1], week.min(axis=0), week.max(axis=0))
            yield nearest, max(2 * limit, _HOLIDAY) if setting.is_holiday else 1.5 * limit

    def _is_near(self, run: int, usual: Floats, limit: float | None = None) -> bool:
        is_far = np.abs(self._angles[run] - usual) > (limit or self._limits[run])
        if not is_far.any():
            return True
        gaps = _as_shares(self._angles[run], self._rows[run]) - _as_shares(usual, self._usual_rows)
        return not (is_far & (np.abs(gaps) >= self._tolerance.least_share)).any()

    def _departure(self, limit: float) -> Departure:
        shares = self.usual
        gaps = self._shares - shares
        far = np.where(np.abs(self._angles[-1] - self._usual) > limit, gaps, 0)
        gap, moved = float(np.abs(far).max()), [int(gaps.argmax()), int(gaps.argmin())]
        named = [each for each in dict.fromkeys(moved) if abs(gaps[each]) >= 0.75 * np.abs(gaps).max()]
        told = (self._aspect.tell(each, float(self._shares[each]), float(shares[each])) for each in named)
        return Departure(gap, "; ".join(told) if self._aspect.values else next(told))


def _as_shares(angles: Floats, rows: float) -> Floats:
    padded = np.sin(np.clip(angles, 0, np.pi / 2)) ** 2
    return np.clip((padded * (rows + 2 * _PADDING) - _PADDING) / rows, 0, 1)  # type: ignore[no-any-return]
