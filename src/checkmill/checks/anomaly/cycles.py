"""Where each run falls in a daily, weekly or given cycle.

The groups of one date share a timeline, so it is worked out once.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property, lru_cache

import numpy as np

from checkmill.checks.anomaly.arrays import Floats, Indexes
from checkmill.checks.anomaly.steps import DAY, WEEK, usual_step
from checkmill.syntax.durations import Duration

PEERS_REMEMBERED = 5
NO_PEER = -1
"""This is the last date, which is being judged, and so is nobody's peer."""
_FEWEST_WITH_PEERS = 10
_PARTS_KEPT = 16


class Cycle:
    """A date's peers are the others at the same place in the cycle. Their positions count back from the end."""

    def __init__(self, name: str, places: Indexes) -> None:
        self.name = name
        order = places.argsort(kind="stable")
        is_first = np.concatenate(([True], np.diff(places[order]) > 0))
        self.places = np.empty_like(order)
        """For each date, its place, numbered from 0."""
        self.places[order] = is_first.cumsum() - 1
        self._order, self._starts = order, np.flatnonzero(is_first)
        self.length = len(self._starts)
        """How many places have a date."""
        self._sizes = np.bincount(self.places[:-1], minlength=self.length)
        shared = self._sizes[self._sizes > 1]
        self.places_with_peers = len(shared)
        self.can_forecast = bool(self._sizes[self.places[-1]] and shared.sum() >= _FEWEST_WITH_PEERS)

    @cached_property
    def nearest(self) -> Indexes:
        """A row for each date: the latest peers before it, made up with later ones."""
        ranks = np.maximum(self._ranks - PEERS_REMEMBERED, 0)[:, None] + np.arange(PEERS_REMEMBERED)
        return self._peers(ranks + (ranks >= self._ranks[:, None]))

    @cached_property
    def latest(self) -> Indexes:
        """A row for each date: the peer before last, and the last."""
        return self._peers(self._ranks[:, None] - np.array([2, 1]))

    @cached_property
    def _ranks(self) -> Indexes:
        """For each date, how many peers are before it."""
        return self._order.argsort() - self._starts[self.places]

    def _peers(self, ranks: Indexes) -> Indexes:
        found = self._order.take(self._starts[self.places, None] + ranks, mode="clip") - len(self.places)
        return np.where((ranks >= 0) & (ranks < self._sizes[self.places, None]), found, NO_PEER)


@lru_cache(maxsize=64)
def _cycle(name: str, places: bytes) -> Cycle:
    """Regular runs have the same places on every date."""
    return Cycle(name, np.frombuffer(places, np.intp))


class Timeline:
    """The dates of some results, oldest first, and then the date being judged."""

    def __init__(self, seconds: Floats, clock: Floats, season: str | Duration) -> None:
        """`seconds` are since the epoch. `clock` has them as the clock of the job's zone shows them."""
        self.seconds, self.clock, self._season = seconds, clock, season
        self._parts: dict[bytes, Timeline] = {}

    def part(self, positions: Indexes) -> "Timeline":
        """With only these dates, the last of which is then the one being judged."""
        key = positions.tobytes()
        if key not in self._parts:
            if len(self._parts) >= _PARTS_KEPT:  # each group may lack other dates
                self._parts.clear()
            self._parts[key] = Timeline(self.seconds[positions], self.clock[positions], self._season)
        return self._parts[key]

    @cached_property
    def step(self) -> float:
        return usual_step(self.seconds[:-1].tolist())

    @cached_property
    def steps(self) -> Floats:
        """For each date, how many usual steps it is from the last. They are negative."""
        return (self.seconds - self.seconds[-1]) / self.step  # type: ignore[no-any-return]

    @cached_property
    def cycles(self) -> list[Cycle]:
        """Those that runs this frequent could show, shortest first."""
        if isinstance(self._season, Duration):
            lengths = {f"a cycle of {self._season}": self._season.length.total_seconds()}
        else:
            lengths = {"a daily cycle": DAY, "a weekly cycle": WEEK} if self._season == "auto" else {}
        shown = {name: length for name, length in lengths.items() if length >= 1.5 * self.step}
        return [_cycle(name, self._places(length).tobytes()) for name, length in shown.items()]

    def _places(self, length: float) -> Indexes:
        # Runs on some days of the week only still fall on whole days.
        slots = float(round(length / (DAY if length == WEEK and self.step > DAY else self.step)))
        # People keep to the clock when it is moved.
        times = self.seconds if isinstance(self._season, Duration) and not self._season.in_days else self.clock
        return (np.rint((times - times[-1]) * slots / length) % slots).astype(np.intp)  # type: ignore[no-any-return]


class Timelines:
    """Makes the timelines of one batch, whose cases have most of their dates in common."""

    def __init__(self, season: str | Duration) -> None:
        self._season = season
        self._offsets: dict[int, dict[float, float]] = {}

    def timeline(self, earlier: Sequence[datetime], date: datetime) -> Timeline:
        """`date` is in the job's zone."""
        dates = [*earlier, date]
        moments = [each.timestamp() for each in dates]
        seconds = np.array(moments)
        offsets = self._offsets.setdefault(id(date.tzinfo), {})
        for each, moment in zip(dates, moments, strict=True):
            if moment not in offsets:
                offsets[moment] = (each.astimezone(date.tzinfo).utcoffset() or timedelta()).total_seconds()
        return Timeline(seconds, seconds + [offsets[moment] for moment in moments], self._season)
