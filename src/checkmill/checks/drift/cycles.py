"""Which runs to compare each with: those just before it, and those at the same place in a day or a week."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from checkmill.checks.anomaly.steps import DAY, WEEK, usual_step
from checkmill.checks.drift.curves import Floats

REMEMBERED = 5
"""A median of so many runs ignores two incidents."""

_FEWEST_WITH_PEERS = 10
_SORTING = ((0, 3), (1, 4), (0, 2), (1, 3), (0, 1), (2, 4), (1, 2), (3, 4), (2, 3))
"""Putting these pairs in order sorts any five, and is many times quicker than sorting each column."""


class Choice:
    """Some runs for each run."""

    def __init__(self, chosen: Sequence[Sequence[int]]) -> None:
        self.chosen, self.sizes = chosen, np.array([*map(len, chosen)])
        self._places = np.array([[*each, *[-1] * (REMEMBERED - len(each))] for each in chosen]).T

    def medians(self, values: Floats) -> Floats:
        """`values` and the answer have a row for each run. It is 0 for a run that has no others."""
        ordered = np.vstack([values, np.full(values.shape[1], np.inf)])[self._places]
        for low, high in _SORTING:
            least = np.minimum(ordered[low], ordered[high])
            np.maximum(ordered[low], ordered[high], out=ordered[high])
            ordered[low] = least
        runs = np.arange(len(values))
        middle: Floats = (ordered[(self.sizes - 1) // 2, runs] + ordered[self.sizes // 2, runs]) / 2
        middle[self.sizes == 0] = 0
        return middle


class Cycle:
    """The last run is the one being judged, and is nobody's peer."""

    def __init__(self, steps: Sequence[int], length: int) -> None:
        """`steps` count from the last run to each. The cycle has `length` of them."""
        places: dict[int, list[int]] = {}
        rounds: dict[int, list[int]] = {}
        ranks = []
        for run, step in enumerate(steps):
            ranks.append(len(own := places.setdefault(step % length, [])))
            if run < len(steps) - 1:
                own.append(run)
                rounds.setdefault(step // length, []).append(run)
        nearest = (places[step % length][max(rank - REMEMBERED, 0) :] for step, rank in zip(steps, ranks, strict=True))
        self.peers = Choice([[each for each in own if each != run][:REMEMBERED] for run, own in enumerate(nearest)])
        """The latest before it at its place, made up with later ones."""
        self._rounds = [slice(own[0], own[-1] + 1) for own in rounds.values()]
        if len(self._rounds) > 1 and self._rounds[0].stop < self._rounds[1].stop - self._rounds[1].start:
            self._rounds[:2] = [slice(self._rounds[1].stop)]  # a part of a round may be all weekend

    def offsets(self, values: Floats) -> Floats:
        """For each run, how far its peers were from the middle of their rounds."""
        apart = values.copy()
        for each in self._rounds:
            apart[each] -= middle_of(values[each])
        return self.peers.medians(apart)


class Timeline:
    """Of the runs that train the check, oldest first, and then of the one being judged."""

    def __init__(self, steps: Sequence[int], step: float) -> None:
        self.before = Choice([range(max(run - REMEMBERED, 0), run) for run in range(len(steps))])
        cycles = (Cycle(steps, round(length / step)) for length in (DAY, WEEK) if length >= 2 * step)
        self.cycles = [each for each in cycles if each.peers.sizes[-1] and _has_enough_peers(each)]
        a_day = round(DAY / step)
        self.last_week = [run for run, own in enumerate(steps[:-1]) if -own <= 7 * a_day and not own % a_day]
        """The runs of the last seven days, at this time of day."""


def timeline_of(earlier: Sequence[datetime], date: datetime) -> Timeline:
    """`date` is in the job's zone, whose clock people keep to when it is moved."""
    clock = [_on_the_clock(each.astimezone(date.tzinfo)) for each in (*earlier, date)]
    step = min(usual_step([each.timestamp() for each in earlier]), DAY)
    return _timeline(tuple(round((each - clock[-1]) / step) for each in clock), step)


def middle_of(values: Floats) -> Floats:
    """The median of each column. NumPy's own takes several times as long on so few rows."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2  # type: ignore[no-any-return]


_timeline = lru_cache(maxsize=32)(Timeline)


def _on_the_clock(moment: datetime) -> float:
    return moment.timestamp() + (moment.utcoffset() or timedelta()).total_seconds()


def _has_enough_peers(cycle: Cycle) -> bool:
    return int(np.count_nonzero(cycle.peers.sizes)) >= max(_FEWEST_WITH_PEERS, len(cycle.peers.sizes) // 2)
