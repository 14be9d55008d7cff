"""When an alert speaks, given what it remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from checkmill.results import CheckResult, RunResult
from checkmill.storage.ledger import AlertState
from checkmill.syntax.durations import Duration

States = Mapping[str, AlertState]
"""By check id."""


@dataclass(frozen=True)
class Spell:
    """A check, and the reference date from which it has been failing, if that is known."""

    check: CheckResult
    since: datetime | None


@dataclass(frozen=True)
class Verdict:
    failing: Sequence[Spell]
    recovered: Sequence[Spell]
    is_due: bool
    states: States


def weigh(
    run: RunResult,
    watched: Sequence[CheckResult],
    before: States | None,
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
        for check_id, state in (before or {}).items()
        if check_id in ids or not state.as_of <= date <= run.execution_date
    }
    failing, recovered, remembered, is_due = [], [], [], False
    for check in watched:
        state = states.get(check.check_id, AlertState(as_of=date))
        if before is None or date > run.execution_date or date < state.as_of:
            failing += [] if check.passed else [Spell(check, None)]
            is_due |= not check.passed
        elif check.passed:
            recovered += [Spell(check, state.failing_since)] if on_recovery and state.alerted_on else []
            states[check.check_id] = AlertState(as_of=date)
        else:
            told = state.alerted_on and state.alerted_on.astimezone(date.tzinfo)
            is_due |= not on_change or not told or bool(remind_after and date >= remind_after.after(told))
            states[check.check_id] = replace(state, as_of=date, failing_since=state.failing_since or date)
            failing.append(Spell(check, state.failing_since or date))
            remembered.append(check.check_id)
    is_due |= bool(recovered)
    if is_due:  # the message names every failing check, so each has now been told of
        states |= {check_id: replace(states[check_id], alerted_on=date) for check_id in remembered}
    return Verdict(failing, recovered, is_due, states)
