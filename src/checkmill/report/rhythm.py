"""Whether a job has stopped. No schedule is stored, so its rhythm is learnt from its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median_high, median_low

from checkmill.storage.rows import StoredRun

FEW_RUNS, MANY_RUNS = 30, 400
"""A job that runs several times a day needs the second number to show its nights and weekends."""

_DAY, _WEEK = timedelta(days=1), timedelta(days=7)
_LEAST_GRACE, _MOST_GRACE = timedelta(minutes=15), timedelta(days=4)
_WAIT_WITHOUT_A_RHYTHM = timedelta(days=45)
_NIGHT = timedelta(hours=8)
_FRIDAY = 4

_Gap = tuple[datetime, timedelta]
"""When a run was, and how long after it the next one came."""


@dataclass(frozen=True)
class Lateness:
    silence: timedelta
    """Since the last run was executed."""
    step: timedelta | None
    """The usual time between runs, if there is one."""


def needs_many_runs(runs: Sequence[StoredRun], now: datetime) -> bool:
    """Whether the job runs several times a day, and has paused. `runs` are its latest, oldest first."""
    gaps = [other.reference_date - one.reference_date for one, other in pairwise(runs[-FEW_RUNS:])]
    return bool(gaps) and median_low(gaps) < min(_DAY - _NIGHT, now - runs[-1].execution_date)


def lateness(runs: Sequence[StoredRun], zone: tzinfo, now: datetime) -> Lateness | None:
    runs = runs[-(MANY_RUNS if needs_many_runs(runs, now) else FEW_RUNS) :]
    last, pairs = runs[-1], list(pairwise(runs))
    dated = [(one.reference_date, other.reference_date - one.reference_date) for one, other in pairs]
    executed = [(one.execution_date, other.execution_date - one.execution_date) for one, other in pairs]
    # A backfill executes many dates at once, which says nothing of when the job is started.
    scheduled = [own for own, (_, apart) in zip(executed, dated, strict=True) if own[1] >= apart / 4]
    if len(scheduled) > 2 and (step := _step(scheduled)):
        allowed = _allowed(scheduled, step, last.execution_date, zone)
    elif step := _step(dated):
        allowed = _allowed(dated, step, last.reference_date, zone)
        allowed = allowed if scheduled[-1:] == executed[-1:] else max(allowed, _DAY)
    else:
        allowed = max([_WAIT_WITHOUT_A_RHYTHM, *(2 * gap for _, gap in dated)])
    silence = now - last.execution_date
    return Lateness(silence, step) if silence > allowed else None


def _step(gaps: Sequence[_Gap]) -> timedelta | None:
    """The median gap, if half of them, and at least two, are much like it."""
    step = median_low(gap for _, gap in gaps) if gaps else None
    return step if step and len(_near(gaps, step)) >= max(len(gaps) / 2, 2) else None


def _near(gaps: Sequence[_Gap], step: timedelta) -> list[timedelta]:
    return [gap for _, gap in gaps if abs(gap - step) <= step / 4]


def _allowed(gaps: Sequence[_Gap], step: timedelta, last: datetime, zone: tzinfo) -> timedelta:
    wait = max(_near(gaps, step)) if step > _WEEK - _DAY else _wait(gaps, step, last.astimezone(zone))
    return wait + min(max(step / 2, _LEAST_GRACE), _MOST_GRACE)


def _wait(gaps: Sequence[_Gap], step: timedelta, last: datetime) -> timedelta:
    """What has followed a run at this time of the week."""
    local = [(moment.astimezone(last.tzinfo), gap) for moment, gap in gaps]
    by_day: dict[date, timedelta] = {}
    for moment, gap in local:
        is_alike = moment.weekday() == last.weekday() and (step >= _DAY - _NIGHT or moment.hour == last.hour)
        if is_alike and moment.date() != last.date():
            by_day[moment.date()] = max(gap, by_day.get(moment.date(), gap))
    if by_day:
        return median_high(by_day.values())
    longest = max(gap for _, gap in gaps)
    may_rest = last.weekday() == _FRIDAY and all(moment.weekday() <= _FRIDAY for moment, _ in local)
    return longest + 2 * _DAY if may_rest and longest >= _NIGHT else longest
