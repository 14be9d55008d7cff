"""What people have answered to a job's alerts: mutes, and marks on dates. They are kept in the storage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from checkmill.frozen import frozen
from checkmill.groups import WHOLE, Group

MarkKind = Literal["normal", "incident"]

_Reply = TypeVar("_Reply", bound="Reply")


@frozen(kw_only=True)
class Reply:
    check_id: str
    group: Group = WHOLE
    """With no columns, it is for the check and all of its groups."""
    who: str
    when: datetime
    why: str

    def is_for(self, check_id: str, group: Group) -> bool:
        return self.check_id == check_id and self.group in (WHOLE, group)

    def to_json(self) -> dict[str, Any]:
        return {name: each.isoformat() if isinstance(each, datetime) else each for name, each in vars(self).items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        dates = {
            name: datetime.fromisoformat(data[name]) for name in ("when", "until", "first", "last") if name in data
        }
        return cls(**{**data, **dates, "group": Group(data["group"].items())})


@frozen(kw_only=True)
class Mute(Reply):
    until: datetime
    """The last reference date on which it holds."""
    badness: Mapping[str, float] = field(default_factory=dict)
    """By `Group.key`: how bad each failure was when it was muted, or when it first came under the mute."""


@frozen(kw_only=True)
class Mark(Reply):
    kind: MarkKind
    first: datetime
    last: datetime
    """Both are reference dates, and included."""
    accepted: Mapping[str, Mapping[str, float | str]] = field(default_factory=dict, hash=False)
    """By ISO date, and then by `Group.key`: what was stored when it was marked as normal, as far as there is room.

    That is a result, or a text: a drift check's profile, or the values of a `topN` as a JSON list.
    """


@frozen
class Feedback:
    mutes: tuple[Mute, ...] = ()
    """At most one for a check and group. One that has ended stays until the next takes its place."""
    marks: tuple[Mark, ...] = ()
    """Oldest first. Where two hold for a date, the later one counts."""

    def marks_of(self, check_id: str, group: Group = WHOLE) -> tuple[Mark, ...]:
        return tuple(each for each in self.marks if each.is_for(check_id, group))

    def with_mute(self, mute: Mute) -> Self:
        others = (each for each in self.mutes if (each.check_id, each.group) != (mute.check_id, mute.group))
        return replace(self, mutes=(*others, mute))

    def with_mark(self, mark: Mark) -> Self:
        """It takes the place of those that it covers."""

        def is_covered(each: Mark) -> bool:
            return mark.is_for(each.check_id, each.group) and mark.first <= each.first and each.last <= mark.last

        return replace(self, marks=(*(each for each in self.marks if not is_covered(each)), mark))

    def without(self, replies: Sequence[Reply]) -> Self:
        gone = {(each.check_id, each.group, each.when) for each in replies}

        def others(own: Sequence[_Reply]) -> tuple[_Reply, ...]:
            return tuple(each for each in own if (each.check_id, each.group, each.when) not in gone)

        return replace(self, mutes=others(self.mutes), marks=others(self.marks))

    def merged(self, other: "Feedback") -> Self:
        """Of two mutes of one check and group, the later stays."""
        both = replace(self, mutes=(), marks=tuple(_in_order({*self.marks, *other.marks})))
        for mute in _in_order((*other.mutes, *self.mutes)):
            both = both.with_mute(mute)
        return both

    def to_json(self) -> dict[str, Any]:
        return {"mutes": [each.to_json() for each in self.mutes], "marks": [each.to_json() for each in self.marks]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(tuple(map(Mute.from_json, data.get("mutes", ()))), tuple(map(Mark.from_json, data.get("marks", ()))))


def mark_on(marks: Sequence[Mark], date: datetime) -> Mark | None:
    """The one that counts on a reference date, among those of one check and group."""
    return next((each for each in reversed(marks) if each.first <= date <= each.last), None)


def accepted_values(marks: Sequence[Mark], group: Group) -> dict[datetime, float | str]:
    """By date in UTC, oldest first: what is marked as normal, among the marks of one check and group."""
    key = group.key
    found = (
        (datetime.fromisoformat(date), own[key], mark)
        for mark in marks
        for date, own in mark.accepted.items()
        if key in own
    )
    return dict(sorted((date, value) for date, value, mark in found if mark_on(marks, date) is mark))


def _in_order(replies: Iterable[_Reply]) -> list[_Reply]:
    return sorted(replies, key=lambda each: each.when)
