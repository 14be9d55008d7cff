"""The stored profiles that drift checks look back on."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from checkmill.feedback import Mark
from checkmill.groups import WHOLE
from checkmill.history import History, Profiles, Reach
from checkmill.metrics.groupings import Columns, respelt
from checkmill.model import Entry


class ProfileLookback(Entry):
    """A `Lookback` that needs the profiles of its metric, and not its results."""

    def runs_wanted(self, dates: Sequence[datetime], marks: Sequence[Mark]) -> int:
        """The latest so many hold all that it needs, if `dates` go back far enough."""
        raise NotImplementedError


def read_profiles(
    history: History,
    job_id: str,
    date: datetime,
    checks: Sequence[tuple[str, ProfileLookback]],
    groupings: Mapping[str, Columns],
) -> dict[str, Profiles]:
    """By check id. `checks` have their metrics' ids. A check may ask for more once it has seen some."""
    all_marks = history.feedback(job_id).marks
    marks = {check.id: [each for each in all_marks if each.check_id == check.id] for _, check in checks}
    counts: dict[str, int] = {}
    stored: dict[str, Profiles] = {}
    while True:
        wanted = {check.id: check.runs_wanted([*stored.get(each, ())], marks[check.id]) for each, check in checks}
        deeper: dict[str, int] = {}
        for metric_id, check in checks:
            if len(stored.get(metric_id, ())) >= counts.get(metric_id, 0) < wanted[check.id]:
                deeper[metric_id] = max(wanted[check.id], deeper.get(metric_id, 0))
        if not deeper:
            break
        stored |= history.profiles(job_id, date, {each: Reach("regular", count) for each, count in deeper.items()})
        counts |= deeper
    return {
        check.id: _spelt(dict([*stored[each].items()][-wanted[check.id] :]), groupings.get(each, ()))
        for each, check in checks
    }


def _spelt(profiles: Profiles, columns: Columns) -> Profiles:
    """With the groups as the present `groupBy` spells them."""
    if not columns:
        return profiles
    return {date: {WHOLE: own[WHOLE], **respelt(own, columns)} for date, own in profiles.items()}
