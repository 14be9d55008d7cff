"""What marks mean to any check that learns from history."""

from collections.abc import Sequence
from datetime import datetime

from checkmill.feedback import Mark, MarkKind, accepted_values, mark_on
from checkmill.groups import Group

MARKED_AS_NORMAL = "but the date is marked as normal"


def is_marked(marks: Sequence[Mark], date: datetime, kind: MarkKind) -> bool:
    mark = mark_on(marks, date)
    return mark is not None and mark.kind == kind


def accepted_results(marks: Sequence[Mark], group: Group, until: datetime) -> dict[datetime, float]:
    """By date, oldest first: what the results were when they were marked as normal."""
    accepted = accepted_values(marks, group) if marks else {}
    return {date: value for date, value in accepted.items() if date <= until and not isinstance(value, str)}


def past_incidents(marks: Sequence[Mark], dates: Sequence[datetime], count: int) -> int:
    """How many of the latest runs hold `count` that are no incidents. It is more than there are, if they do not."""
    if not any(mark.kind == "incident" for mark in marks):
        return count
    depth = 0
    while depth < min(count, len(dates)):
        depth += 1
        count += is_marked(marks, dates[-depth], "incident")
    return count
