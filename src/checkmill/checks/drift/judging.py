"""Compare one profile with those that it learns from."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from checkmill.checks.drift.aspects import aspects_of, sample_of
from checkmill.checks.drift.cycles import REMEMBERED, timeline_of
from checkmill.checks.drift.distances import TOLERANCES, Comparison, Departure, Setting

_MUCH_SMALLER, _ENOUGH_ROWS = 0.2, 300


class Case(NamedTuple):
    date: datetime
    """In the job's zone."""
    profile: str
    history: Sequence[tuple[datetime, str]]
    """The runs that train the check, oldest first. There is at least one."""
    accepted: Sequence[str] = ()
    """The profiles of dates that are marked as normal."""
    sensitivity: str = "medium"
    groups: int = 1
    is_holiday: bool = False
    is_next_to_holiday: bool = False


class Judgement(NamedTuple):
    departure: Departure | None
    is_new_level: bool = False
    is_accepted: bool = False
    """It passes only because it is like a date that is marked as normal."""


def judge_case(case: Case) -> Judgement:
    judgement = _judge(case._replace(accepted=()))
    if judgement.departure and case.accepted:
        departure = _judge(case).departure
        return Judgement(departure, is_accepted=not departure)
    return judgement


def large_enough(history: Sequence[tuple[datetime, str]], profile: str) -> Sequence[tuple[datetime, str]]:
    """A few rows say little of what to expect of many, so such runs are left out if enough others remain."""
    fewest = min(_MUCH_SMALLER * sample_of(profile).rows, _ENOUGH_ROWS)
    large = [each for each in history if sample_of(each[1]).rows >= fewest]
    return large if len(large) >= REMEMBERED else history


def _judge(case: Case) -> Judgement:
    dates, profiles = zip(*large_enough(case.history, case.profile), strict=True)
    samples = [*map(sample_of, (*profiles, *case.accepted, case.profile))]
    tolerance, timeline = TOLERANCES[case.sensitivity].among(case.groups), timeline_of(dates, case.date)
    setting = Setting(timeline, len(case.accepted), tolerance, case.is_holiday, case.is_next_to_holiday)
    moving = (each for each in aspects_of(samples, len(dates)) if each.moves)
    comparisons = [Comparison(each, setting) for each in moving]
    if not (found := [each.departure for each in comparisons if each.departure]):
        return Judgement(None, any(each.is_new_level for each in comparisons))
    gap = max(each.gap for each in found)
    plainest = next(each for each in found if each.gap >= 0.6 * gap)
    return Judgement(Departure(gap, plainest.text))
