"""A job's outbox, alert state and feedback. Backends store a ledger; the rules for changing one are all here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime
from typing import Any, Self

from checkmill.feedback import Feedback
from checkmill.frozen import frozen

LEAVING, ARRIVING = "leaving", "arriving"
"""Owners of the lease, which has no end, on a message that `storage copy` is moving. No sender can then take it."""
_FLAGS = ("was_told", "is_warning", "is_error", "outgrew_mute")


@frozen(kw_only=True)
class Message:
    """A message that some recipient is yet to get. It holds no credentials."""

    id: str
    target: str
    """Names the target in the job, which has the credentials."""
    created: datetime
    reference_date: datetime
    waiting: tuple[str, ...]
    """Recipients."""
    dead: Mapping[str, str] = field(default_factory=dict)
    """Recipients that refused it for good, with the reason."""
    last_error: str | None = None
    lease_owner: str | None = None
    lease_until: datetime | None = None

    @property
    def is_moving(self) -> bool:
        return self.lease_owner in (LEAVING, ARRIVING)

    def is_leased(self, now: datetime) -> bool:
        return self.lease_until is not None and self.lease_until > now

    def to_json(self) -> dict[str, Any]:
        return _to_json(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        dates = _dates(data, "created", "reference_date", "lease_until")
        return cls(**{**data, **dates, "waiting": tuple(data["waiting"])})


@frozen(kw_only=True)
class AlertState:
    """What one alert knows of one check as a whole, or of some of its groups. All its dates are reference dates."""

    as_of: datetime
    failing_since: datetime | None = None
    alerted_on: datetime | None = None
    """Of the last message about this failure that somebody received."""
    queued: tuple[str, ...] = ()
    """Ids of messages about this failure that nobody has received. They may be waiting, dead or dropped."""
    was_told: bool = False
    """It was told before it last changed. The two fields above know only of messages since then."""
    is_warning: bool = False
    """The failure was only a warning when it last counted."""
    is_error: bool = False
    """The check could not be judged when it last counted."""
    muted_at: datetime | None = None
    """When the mute was made under which it was last seen."""
    outgrew_mute: bool = False
    """It has been told in spite of that mute, so its end is told too."""
    badness: float | None = None
    """How bad it was in the last message that somebody received or, until then, in the first."""
    queued_badness: float | None = None
    """How bad it was in the last message of `queued`."""
    groups: tuple[tuple[str, "AlertState"], ...] = ()
    """The check's failing groups. Most have the same state as many others, so each state comes once, after the keys
    of its groups with spaces between them."""

    def by_group(self) -> dict[str, "AlertState"]:
        return {key: state for keys, state in self.groups for key in keys.split()}

    def with_groups(self, by_group: Mapping[str, "AlertState"]) -> Self:
        alike: dict[AlertState, list[str]] = {}
        for key in sorted(by_group):
            alike.setdefault(by_group[key], []).append(key)
        return replace(self, groups=tuple((" ".join(keys), state) for state, keys in alike.items()))

    def after_delivery(self, message: Message) -> Self:
        state = self
        if self.groups:
            state = replace(self, groups=tuple((keys, each.after_delivery(message)) for keys, each in self.groups))
        if message.id not in self.queued:
            return state
        alerted_on = max(message.reference_date, self.alerted_on or message.reference_date)
        if message.id == self.queued[-1] and self.queued_badness:
            state = replace(state, badness=self.queued_badness, queued_badness=None)
        return replace(state, alerted_on=alerted_on, queued=tuple(each for each in self.queued if each != message.id))

    def to_json(self) -> dict[str, Any]:
        data = _to_json(self)
        data["groups"] = [[keys, state.to_json()] for keys, state in self.groups]
        optional = ("groups", "muted_at", "badness", "queued_badness", *_FLAGS)
        return {key: value for key, value in data.items() if value or key not in optional}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            **_dates(data, "as_of", "failing_since", "alerted_on", "muted_at"),
            queued=tuple(data.get("queued", ())),
            **{flag: data.get(flag, False) for flag in _FLAGS},
            badness=data.get("badness"),
            queued_badness=data.get("queued_badness"),
            groups=tuple((keys, cls.from_json(state)) for keys, state in data.get("groups", ())),
        )


Alerts = Mapping[str, Mapping[str, AlertState]]
"""By alert id and check id."""


def alerts_to_json(alerts: Alerts) -> dict[str, Any]:
    return {alert: {check: state.to_json() for check, state in states.items()} for alert, states in alerts.items()}


def alerts_from_json(data: Mapping[str, Any]) -> Alerts:
    return {
        alert: {check: AlertState.from_json(state) for check, state in states.items()} for alert, states in data.items()
    }


@frozen
class Ledger:
    messages: tuple[Message, ...] = ()
    """Oldest first. Backends keep this order."""
    alerts: Alerts = field(default_factory=dict)
    feedback: Feedback = field(default_factory=Feedback)
    new_bodies: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By message id, for the messages that a change adds. Bodies can be large, so a ledger is read without them."""

    def with_message(self, message: Message, body: str) -> Self:
        return replace(self, messages=(*self.messages, message), new_bodies={**self.new_bodies, message.id: body})

    def message(self, message_id: str) -> Message | None:
        return next((message for message in self.messages if message.id == message_id), None)

    def leased(self, message_id: str, owner: str, now: datetime, until: datetime) -> Self:
        """Give the message to this sender, unless another's lease on it is still running."""
        message = self.message(message_id)
        if not message or not message.waiting or (message.is_leased(now) and message.lease_owner != owner):
            return self
        return self._updated([replace(message, lease_owner=owner, lease_until=until)])

    def settled(
        self, message_id: str, owner: str, delivered: Collection[str], dead: Mapping[str, str], error: str | None
    ) -> Self:
        """Record an attempt, and end its sender's lease. A message that everyone has received leaves."""
        message = self.message(message_id)
        if not message:
            return self
        if message.lease_owner == owner:
            message = replace(message, lease_owner=None, lease_until=None)
        waiting = tuple(each for each in message.waiting if each not in delivered and each not in dead)
        ledger = self._updated([replace(message, waiting=waiting, dead={**message.dead, **dead}, last_error=error)])
        if not delivered:
            return ledger
        alerts = {
            alert: {check: state.after_delivery(message) for check, state in states.items()}
            for alert, states in self.alerts.items()
        }
        return replace(ledger, alerts=alerts)

    def released(self, owner: str) -> Self:
        """End this owner's leases."""
        held = (message for message in self.messages if message.lease_owner == owner)
        return self._updated(replace(message, lease_owner=None, lease_until=None) for message in held)

    def changing(self, message_ids: Collection[str], change: Callable[[Self], Self]) -> Self:
        """Apply rules that concern only these messages, at a cost that the others do not raise."""
        part = change(replace(self, messages=tuple(each for each in self.messages if each.id in message_ids)))
        gone = set(message_ids) - {each.id for each in part.messages}
        return replace(self._updated(part.messages).without(gone), alerts=part.alerts)

    def revived(self, message_ids: Collection[str]) -> Self:
        """Let them be tried again, whether they were refused or are held for a move."""
        freed = self.changing(message_ids, lambda part: part.released(LEAVING).released(ARRIVING))
        chosen = [message for message in freed.messages if message.id in message_ids]
        return freed._updated(replace(each, waiting=(*each.waiting, *each.dead), dead={}) for each in chosen)

    def without(self, message_ids: Collection[str]) -> Self:
        return replace(self, messages=tuple(message for message in self.messages if message.id not in message_ids))

    def _updated(self, changed: Iterable[Message]) -> Self:
        by_id = {message.id: message for message in (*self.messages, *changed)}
        return replace(self, messages=tuple(message for message in by_id.values() if message.waiting or message.dead))


def _to_json(record: object) -> dict[str, Any]:
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in vars(record).items()}


def _dates(data: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: data.get(name) and datetime.fromisoformat(data[name]) for name in names}
