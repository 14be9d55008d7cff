"""The stored profiles that drift checks look back on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from checkmill.feedback import Mark, mark_on
from checkmill.groups import WHOLE, Group
from checkmill.history import History, Profiles, Reach
from checkmill.metrics.groupings import Columns, respelt
from checkmill.model import Entry

_MOST_MARKS, _RUNS_OF_A_MARK = 20, 7
_MOST_RUNS = 5000
_MILLISECOND = timedelta(milliseconds=1)


class ProfileLookback(Entry):
    """A `Lookback` that needs the profiles of its metric, and not its results."""

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class PastProfiles:
    recent: Profiles
    marked: Profiles
    """Of the latest dates that are marked as normal, however old."""


def read_profiles(
    history: History,
    job_id: str,
    date: datetime,
    checks: Sequence[tuple[str, ProfileLookback]],
    groupings: Mapping[str, Columns],
) -> dict[str, PastProfiles]:
    """By check id. `checks` have their metrics' ids. Runs that are marked as incidents do not count towards a reach."""
    all_marks = history.feedback(job_id).marks
    marks = {check.id: [each for each in all_marks if each.check_id == check.id] for _, check in checks}
    counts: dict[str, int] = {}
    stored: dict[str, Profiles] = {}
    while True:
        wanted = {check.id: _runs_wanted(check, [*stored.get(each, ())], marks[check.id]) for each, check in checks}
        deeper: dict[str, int] = {}
        for metric_id, check in checks:
            if len(stored.get(metric_id, ())) >= counts.get(metric_id, 0) < wanted[check.id]:
                deeper[metric_id] = max(wanted[check.id], deeper.get(metric_id, 0))
        if not deeper:
            break
        stored |= history.profiles(job_id, date, {each: Reach("regular", count) for each, count in deeper.items()})
        counts |= deeper
    found = {}
    for metric_id, check in checks:
        recent = dict([*stored[metric_id].items()][-wanted[check.id] :])
        marked = _marked_normal(history, job_id, date, metric_id, marks[check.id], recent)
        columns = groupings.get(metric_id, ())
        found[check.id] = PastProfiles(_spelt(recent, columns), _spelt(marked, columns))
    return found


def _runs_wanted(check: ProfileLookback, dates: Sequence[datetime], marks: Sequence[Mark]) -> int:
    """The latest so many hold all that the check needs, if `dates` go back far enough."""
    needed = check.runs_needed(dates, (), None)
    incidents = [each for each in marks if each.kind == "incident"]
    if not incidents:
        return needed
    sound = [place for place, each in enumerate(reversed(dates), 1) if not mark_on(incidents, each)]
    return min(sound[needed - 1] if len(sound) >= needed else 2 * len(dates) + needed, _MOST_RUNS)


def _marked_normal(
    history: History, job_id: str, date: datetime, metric_id: str, marks: Sequence[Mark], recent: Profiles
) -> Profiles:
    found: dict[datetime, Mapping[Group, str]] = {}
    for mark in [each for each in marks if each.kind == "normal" and each.first < date][-_MOST_MARKS:]:
        runs, end = recent, min(mark.last + _MILLISECOND, date)
        if recent and mark.first < next(iter(recent)):
            reach = Reach("regular", 1 if mark.first == mark.last else _RUNS_OF_A_MARK)
            runs = history.profiles(job_id, end, {metric_id: reach})[metric_id]
        found.update([each for each in runs.items() if mark.first <= each[0] < end][-_RUNS_OF_A_MARK:])
    return found


def _spelt(profiles: Profiles, columns: Columns) -> Profiles:
    """With the groups as the present `groupBy` spells them."""
    if not columns:
        return profiles
    return {date: {WHOLE: own[WHOLE], **respelt(own, columns)} for date, own in profiles.items()}
