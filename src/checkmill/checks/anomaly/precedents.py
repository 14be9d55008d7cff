"""What sets some of a series' runs apart, holidays and marks, and which levels they make plausible besides the usual.

Such a level is always taken beside the ordinary results of its time, and carried over to those of today, so that it
keeps up with growth.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from checkmill.calendars import Calendar
from checkmill.checks.anomaly.arrays import Flags, Floats, Indexes, medians, only
from checkmill.checks.anomaly.collapses import TENTH
from checkmill.checks.anomaly.cycles import Cycle, Timeline
from checkmill.checks.anomaly.occasions import Occasion, occasion_on
from checkmill.checks.anomaly.scales import SMALL_COUNT
from checkmill.checks.anomaly.steps import DAY
from checkmill.feedback import Mark

_EPOCH = date(1970, 1, 1)
_WORKING_DAYS, _REST_DAYS, _HOLIDAYS, _PEERS = 5, 3, 5, 3
_LAST_YEAR = timedelta(400)


class Runs:
    """The runs that a check looks back on, and then the one being judged. Groups with the same marks share them.

    A run is known by its place, which counts back from the end: -1 is the one being judged.
    """

    def __init__(self, timeline: Timeline, calendar: Calendar | None, marks: Sequence[Mark], step: float) -> None:
        self.timeline, self._step = timeline, step
        count = len(timeline.seconds)
        self.is_incident = np.zeros(count, bool)
        self.marked_together = np.zeros(count, int)
        """For each marked run, how many its mark holds for."""
        for mark in marks:
            own = (timeline.seconds >= mark.first.timestamp()) & (timeline.seconds <= mark.last.timestamp())
            self.is_incident[own], self.marked_together[own] = mark.kind == "incident", own.sum()
        self._days: list[date] = []
        self._occasions: list[Occasion | None] = [None] * count
        self._is_weekend = np.zeros(count, bool)
        if calendar:
            numbers, each = np.unique(timeline.clock // DAY, return_inverse=True)
            days = [_EPOCH + timedelta(number) for number in numbers.tolist()]
            occasions = [occasion_on(calendar, day, step) for day in days]
            self._days, self._occasions = ([own[place] for place in each.tolist()] for own in (days, occasions))
            self._is_weekend = np.array([calendar.is_weekend(day) for day in days])[each]
        self.occasion = self._occasions[-1]
        self.has_occasion = np.array([each is not None for each in self._occasions])
        self.is_holiday = np.array([bool(each and each.is_holiday) for each in self._occasions])
        self.is_untrained = self.is_incident | (self.is_holiday if step > DAY else self.has_occasion)
        self._is_ordinary = ~(self.has_occasion | self.is_incident)

    def at_the_time_of(self, place: int) -> Flags:
        """The runs at its time of day. With one run a day or fewer, that is all of them."""
        slots = max(round(DAY / self._step), 1)
        return np.rint((self.timeline.clock - self.timeline.clock[place]) * slots / DAY) % slots == 0  # type: ignore[no-any-return]

    @cached_property
    def rest_days(self) -> dict[int, list[int]]:
        """For each run on a holiday: those at its time of day on the last ordinary weekend."""
        holidays = _places(self.is_holiday).tolist()
        return {place: [each[-1] for each in self._weekends_before(place)] for place in holidays}

    @cached_property
    def comparisons(self) -> "_Comparisons | None":
        """For the run being judged, if a holiday bears on it."""
        if not self.occasion:
            return None
        at_this_time = self.at_the_time_of(-1)
        at_this_time[-1] = False
        ordinary = at_this_time & self._is_ordinary
        working = _places(ordinary & ~self._is_weekend if (ordinary & ~self._is_weekend).any() else ordinary)
        if not len(working):
            return None
        weekends = [each[-_REST_DAYS:] for each in self._weekends_before(-1)]
        holidays = self._earlier_holidays(self.occasion, _places(at_this_time & self.has_occasion & ~self.is_incident))
        places = np.array([*(place for each in weekends for place in each), *holidays, -1])
        # The working days before each, made up with later ones.
        count = min(_WORKING_DAYS, len(working))
        beside = working[np.maximum(working.searchsorted(places) - count, 0)[:, None] + np.arange(count)]
        seen = [each for place in holidays if (each := self._occasions[place]) and each.is_holiday]
        is_first = self.occasion.is_holiday and not any(self.occasion.was(each) for each in seen)
        rest_share = 1.0 if self.occasion.is_near or self._is_weekend[-1] else 0.5
        return _Comparisons(places[:-1], beside, list(map(len, weekends)), is_first, rest_share)

    def _weekends_before(self, place: int) -> list[list[int]]:
        """For each day of the weekend, its ordinary runs at this one's time of day."""
        by_weekday: dict[int, list[int]] = {}
        for each in _places(self.at_the_time_of(place) & self._is_weekend & self._is_ordinary).tolist():
            if each < place:
                by_weekday.setdefault(self._days[each].weekday(), []).append(each)
        return list(by_weekday.values())

    def _earlier_holidays(self, today: Occasion, places: Indexes) -> list[int]:
        """The runs of the latest few, and of the same one last year.

        The days around them count only for their like, and they themselves only on and next to a holiday.
        """
        found = {place: each for place in places.tolist() if (each := self._occasions[place])}
        if self._step <= DAY and not today.is_holiday:
            is_like = np.where(self.is_holiday, today.is_near, self._is_weekend == self._is_weekend[-1])
            found = {place: each for place, each in found.items() if is_like[place]}
        latest = sorted({each.holiday for each in found.values()})[-_HOLIDAYS:]
        return [
            place
            for place, each in found.items()
            if today.holiday - each.holiday <= _LAST_YEAR and (each.holiday in latest or today.was(each))
        ]


class _Comparisons(NamedTuple):
    places: Indexes
    """Of rest days, and then of earlier holidays."""
    beside: Indexes
    """A row of ordinary working days for each of them, and one for the run being judged."""
    weekends: Sequence[int]
    """How many of the places are of each day of the weekend."""
    is_first_of_its_name: bool
    """The run being judged is on a holiday that none of them is on."""
    rest_share: float
    """How much of the way from a working day to a rest day it may go."""


class HolidayLevels(NamedTuple):
    rest_days: Sequence[float] = ()
    extremes: Sequence[float] = ()
    """The least and the most that earlier holidays make plausible."""


class Accepted(NamedTuple):
    """A result that was out of the ordinary, and is marked as normal."""

    place: int
    level: float
    """What it would be today."""
    usual: float
    """What is usual today at its place in the cycle."""


class Precedents:
    """Of one series. `results` has one for each earlier run, or NaN. It may go further back than `runs`."""

    def __init__(self, runs: Runs, results: Floats, accepted: Mapping[datetime, float]) -> None:
        self.runs, self._earlier = runs, results
        self.marked = np.full(len(runs.is_incident), np.nan)
        """By place: what the result was when it was marked as normal, or NaN."""
        for moment, value in accepted.items():
            self.marked[runs.timeline.seconds == moment.timestamp()] = value

    @cached_property
    def is_normal(self) -> Flags:
        """The earlier runs that are marked as normal, unless a rerun has changed them by more than a tenth."""
        return np.abs(self._results - self.marked) <= TENTH * np.abs(self.marked)  # type: ignore[no-any-return]

    @cached_property
    def _results(self) -> Floats:
        """By place. The one being judged has no say."""
        results = np.append(self._earlier, np.nan)[-len(self.marked) :]
        return only(results, np.isfinite(results))

    @cached_property
    def holiday_levels(self) -> HolidayLevels:
        """None, unless a holiday bears on the run being judged."""
        if not (compared := self.runs.comparisons):
            return HolidayLevels()
        *usual, today = medians(self._results[compared.beside]).tolist()
        values = self._results[compared.places].tolist()
        carried = [self._carried(value, then, today) for value, then in zip(values, usual, strict=True)]
        levels, start = [], 0
        for count in compared.weekends:
            if known := [each for each in carried[start : start + count] if math.isfinite(each)]:
                levels.append(median(known))
            start += count
        rest = min([today, *levels], key=abs)
        # Nobody has to say that a collapse was an incident. Nor is the return from one what holidays do.
        least, most = TENTH * abs(rest), abs(today) / TENTH if self._is_amount else math.inf
        levels = [each + (today - each) * (1 - compared.rest_share) for each in levels]
        seen = [*levels, *(each for each in carried[start:] if least <= abs(each) <= most and math.isfinite(each))]
        ends = [min(seen), max(seen)] if seen else []
        return HolidayLevels(levels, [_beyond(each, today) for each in ends] if compared.is_first_of_its_name else ends)

    def accepted(self, cycle: Cycle | None) -> Iterator[Accepted]:
        """The latest first. One that has become usual at its place in the cycle is left to the model.

        What was accepted on or around a holiday holds only for such days.
        """
        runs, count = self.runs, len(self._results)
        is_marked = ~np.isnan(self.marked)
        if not (runs.occasion and runs.occasion.is_holiday):
            is_marked &= ~(runs.is_holiday if runs.occasion else runs.has_occasion)
        if not is_marked.any():
            return
        is_ordinary = ~(np.isnan(self._results) | self.is_normal | runs.is_incident | runs.has_occasion)
        in_cycle = np.zeros(count, int)
        if cycle:
            is_marked &= runs.at_the_time_of(-1)
            in_cycle = next((each.places for each in runs.timeline.cycles if each.name == cycle.name), in_cycle)
        for place in _places(is_marked)[::-1].tolist():
            peers = _places(is_ordinary & (in_cycle == in_cycle[place]))
            value, results, split = float(self.marked[place]), self._results[peers].tolist(), peers.searchsorted(place)
            if not results:
                continue
            then, today = median(results[max(split - _PEERS, 0) :][:_PEERS]), median(results[-_PEERS:])
            alike = sum(abs(each - value) < abs(each - then) for each in results[split:][:_PEERS])
            if alike <= _PEERS // 2:
                yield Accepted(place, self._carried(value, then, today), today)

    def _carried(self, value: float, then: float, today: float) -> float:
        """A value that went with the ordinary level `then`, at that of `today`."""
        if self._is_amount and then > 0:
            return value * today / then
        return value + (today - then)

    @cached_property
    def _is_amount(self) -> bool:
        """Whether it moves in proportion to its level. A share, a small count or a signed metric does not."""
        known = self._results[~np.isnan(self._results)]
        if not len(known) or known.min() < 0 or known.max() <= 1:
            return False
        return bool(np.sort(known)[3 * len(known) // 4] >= SMALL_COUNT or (known != np.rint(known)).any())


def _beyond(level: float, usual: float) -> float:
    """Holidays differ, so one that was never seen may go half as far again as the others, but by a fifth at most."""
    return level + math.copysign(min(abs(level - usual) / 2, abs(level) / 5), level - usual)


def _places(flags: Flags) -> Indexes:
    return np.flatnonzero(flags) - len(flags)
