"""When an alert speaks, given what it remembers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from checkmill.results import CheckResult, RunResult
from checkmill.storage.ledger import AlertState, Ledger
from checkmill.syntax.durations import Duration

States = Mapping[str, AlertState]
"""By check id."""

_MOST_QUEUED = 10


@dataclass(frozen=True)
class Memory:
    states: States
    underway: Mapping[str, datetime] = field(default_factory=dict)
    """By id: the reference date of each message that may yet reach one of the alert's recipients."""
    is_kept: bool = True
    """False if this run cannot store what it learns."""

    def told_on(self, state: AlertState) -> datetime | None:
        """The date of the latest message about this spell that somebody has received, or is about to."""
        dates = [state.alerted_on, *map(self.underway.get, state.queued)]
        return max(filter(None, dates), default=None)


def recall(ledger: Ledger, key: str, target_name: str, addressees: Collection[str], *, is_kept: bool) -> Memory:
    own = [message for message in ledger.messages if message.target == target_name]
    unreceived = {each.reference_date: each.id for each in own if {*each.waiting, *each.dead}.issuperset(addressees)}

    def corrected(state: AlertState) -> AlertState:
        """A state that an earlier release stored takes a message for told from the time that it was queued."""
        message_id = state.alerted_on and unreceived.get(state.alerted_on)
        if not message_id or message_id in state.queued:
            return state
        return replace(state, alerted_on=None, queued=(*state.queued, message_id))

    states = {check_id: corrected(state) for check_id, state in ledger.alerts.get(key, {}).items()}
    underway = {each.id: each.reference_date for each in own if not set(each.waiting).isdisjoint(addressees)}
    return Memory(states, underway, is_kept)


def with_queued(states: States, check_ids: Collection[str], message_id: str) -> States:
    """Once a message that tells of these checks' failures is in the outbox."""
    return {
        check_id: replace(state, queued=(*state.queued, message_id)[-_MOST_QUEUED:]) if check_id in check_ids else state
        for check_id, state in states.items()
    }


@dataclass(frozen=True)
class Spell:
    """A check, and the reference date from which it has been failing, if that is known."""

    check: CheckResult
    since: datetime | None


@dataclass(frozen=True)
class Verdict:
    failing: Sequence[Spell]
    ended: Sequence[Spell]
    """Of the checks that have recovered, or are at a new level."""
    is_due: bool
    states: States
    remembered: Collection[str]
    """Ids of the failing checks whose spells are in `states`."""


def weigh(
    run: RunResult,
    watched: Sequence[CheckResult],
    before: Memory | None,
    *,
    on_change: bool = False,
    remind_after: Duration | None = None,
    on_recovery: bool = False,
) -> Verdict:
    """`before` is None where there is no memory, and then every failure is news."""
    date, ids = run.reference_date, {check.check_id for check in watched}
    # A check that is no longer watched is forgotten: if it returns, its old failure must not hide a new one.
    states = {
        check_id: state
        for check_id, state in (before.states if before else {}).items()
        if check_id in ids or not state.as_of <= date <= run.execution_date
    }
    failing, ended, remembered, is_due = [], [], set(), False
    for check in watched:
        state = states.get(check.check_id, AlertState(as_of=date))
        if before is None or date > run.execution_date or date < state.as_of:
            failing += [] if check.passed else [Spell(check, None)]
            is_due |= not check.passed
            continue
        told = before.told_on(state)
        if check.passed and check.is_idle:
            states[check.check_id] = replace(state, as_of=date)
        elif check.passed:
            # After a recovery that is told and not stored, the next failure would pass for an old one.
            if on_recovery and told and before.is_kept and not check.is_learning:
                ended.append(Spell(check, state.failing_since))
            states[check.check_id] = AlertState(as_of=date)
        else:
            is_forgotten = not told or bool(remind_after and date >= remind_after.after(told.astimezone(date.tzinfo)))
            is_due |= not on_change or is_forgotten
            states[check.check_id] = replace(state, as_of=date, failing_since=state.failing_since or date)
            failing.append(Spell(check, state.failing_since or date))
            remembered.add(check.check_id)
    return Verdict(failing, ended, is_due or bool(ended), states, remembered)
