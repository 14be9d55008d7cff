"""When an alert speaks, given what it remembers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, Context
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from checkmill.checks.badness import is_twice_as_bad
from checkmill.checks.groups import naming_only
from checkmill.frozen import frozen
from checkmill.groups import WHOLE
from checkmill.results import CheckResult, RunResult, Status
from checkmill.storage.ledger import AlertState, Ledger
from checkmill.syntax.durations import Duration

States = Mapping[str, AlertState]
"""By check id."""

_MOST_QUEUED = 10
# To forget a failing group is safe: its next failure is told as if it were the first.
_MOST_GROUPS = 20_000
_KEPT_UNJUDGED = timedelta(days=30)
_ONLY_ERRORS = "?"
# Groups with equal states share their room. Rounded down, a failure that doubles is never missed.
_ROUGHLY = Context(3, ROUND_DOWN)


@frozen
class Memory:
    states: States
    underway: Mapping[str, datetime] = field(default_factory=dict)
    """By id: the reference date of each message that may yet reach one of the alert's recipients."""
    is_kept: bool = True
    """False if this run cannot store what it learns."""

    def told_on(self, state: AlertState) -> datetime | None:
        """The date of the latest message about this failure that somebody has received, or is about to."""
        dates = [state.alerted_on, *map(self.underway.get, state.queued)]
        return max(filter(None, dates), default=None)

    def knows_of(self, state: AlertState) -> bool:
        """Whether anybody has been told of this failure, though perhaps not as it is now."""
        return state.was_told or bool(self.told_on(state))

    def told_badness(self, state: AlertState) -> float | None:
        is_underway = state.queued and state.queued[-1] in self.underway
        return (state.queued_badness if is_underway else None) or state.badness


def without_other_alerts(ledger: Ledger, keys: Collection[str]) -> Ledger:
    """An alert that the job has lost is forgotten: if it returns, what it told once must not hide a new failure."""
    own = {key: states for key, states in ledger.alerts.items() if key in keys or " " in key}  # no id has a space
    return replace(ledger, alerts=own)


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


@frozen
class News:
    """What a message says of a check, or of one of its groups."""

    check: CheckResult
    since: datetime | None = None
    """The reference date from which it has been failing, if that is known."""
    is_new: bool = False
    """Whether the failure has not been told before, or only as a warning."""
    groups: Sequence["News"] = ()
    """Those that fail, worst first, and those whose failure has ended."""
    judged_groups: int = 0
    unjudged_groups: int = 0
    """Those that were failing, and of which this run says nothing."""
    is_judged_again: bool = False
    """The check was failing as a whole, as when its source is broken, and now only some of its groups are."""
    was_warning: bool = False
    """It was only a warning before this run, and is no longer one."""
    is_worse: bool = False
    """It is twice as bad as when it was last told."""
    is_unmuted: bool = False
    """Its mute has ended since the last run."""


@dataclass
class Decision:
    states: dict[str, AlertState]
    failing: list[News] = field(default_factory=list)
    ended: list[News] = field(default_factory=list)
    """Of the checks that pass, and have recovered or are at a new level."""
    is_due: bool = False
    told: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """By check id and group key, which is empty for the check itself: how bad each failure is that it tells of."""

    def states_once_queued(self, message_id: str) -> States:
        """Once the message that tells of this run's failures is in the outbox."""

        @cache
        def queued(state: AlertState, badness: float | None) -> AlertState:
            ids = (*state.queued, message_id)[-_MOST_QUEUED:]
            return replace(state, queued=ids, badness=state.badness or state.queued_badness, queued_badness=badness)

        states = dict(self.states)
        for check_id, told in self.told.items():
            state = states[check_id]
            groups = {key: queued(each, told[key]) if key in told else each for key, each in state.by_group().items()}
            states[check_id] = (queued(state, told[WHOLE.key]) if WHOLE.key in told else state).with_groups(groups)
        return states


@frozen
class Rules:
    on_change: bool = False
    remind_after: Duration | None = None
    on_recovery: bool = False
    level: Literal["warn", "fail"] | None = None
    """Failures of the other level are followed, and not told."""


def _is_heard(failure: CheckResult, rules: Rules | None) -> bool:
    """A summary tells of every failure."""
    return not rules or (not failure.is_muted and rules.level in (None, "warn" if failure.is_warning else "fail"))


def _as_heard(check: CheckResult, groups: Sequence[CheckResult], rules: Rules | None) -> CheckResult:
    """A grouped check, without the groups that are muted or fail at a level that the alert does not watch."""
    failed = [each for each in groups if not each.passed]
    heard = [each for each in failed if _is_heard(each, rules)]
    if len(heard) == len(failed):
        return check
    check = replace(check, message=naming_only(heard, groups))
    if not heard:
        return replace(check, explanation=())
    is_critical, is_warning = any(each.is_critical for each in heard), all(each.is_warning for each in heard)
    outgrew_mute = any(each.outgrew_mute for each in heard)
    return replace(check, is_critical=is_critical, is_warning=is_warning, outgrew_mute=outgrew_mute)


def decide(run: RunResult, watched: Sequence[CheckResult], before: Memory | None, rules: Rules | None) -> Decision:
    """`before` is None where there is no memory, and then every failure is news.

    `rules` is None for a summary. That goes out after every run, so it keeps no note of what it has told.
    """
    date, ids = run.reference_date, {check.check_id for check in watched}
    # A check that is no longer watched is forgotten: if it returns, its old failure must not hide a new one.
    states = {
        check_id: state
        for check_id, state in (before.states if before else {}).items()
        if check_id in ids or not state.as_of <= date <= run.execution_date
    }
    decision, groups_of = Decision(states), defaultdict(list)
    for group in run.group_checks:
        groups_of[group.check_id].append(group)
    for check in watched:
        state, groups = states.get(check.check_id, AlertState(as_of=date)), groups_of[check.check_id]
        if before and state.as_of <= date <= run.execution_date:
            _Following(decision, date, before, rules, state).follow(check, groups)
        elif heard := [each for each in _failures(check, groups) if _is_heard(each, rules)]:
            failing = [News(each, is_new=True) for each in heard if each.group]
            decision.failing.append(News(_as_heard(check, groups, rules), groups=failing, judged_groups=len(groups)))
            decision.is_due = True
    return decision


def _failures(check: CheckResult, groups: Sequence[CheckResult]) -> list[CheckResult]:
    return [each for each in groups if not each.passed] or ([] if check.passed else [check])


def _has_outgrown(state: AlertState, result: CheckResult) -> bool:
    """Whether it has been told in spite of the mute that covers it now."""
    return state.outgrew_mute and state.muted_at == result.muted_at


class _Seen(NamedTuple):
    """What an `AlertState` keeps of a failure as it last was."""

    is_warning: bool
    is_error: bool
    muted_at: datetime | None
    outgrew_mute: bool


class _Following:
    """Takes one check from its state to the next date.

    A check's own state is of a failure that no group accounts for. So a failing group hides neither another group
    nor a broken source, and neither of those hides it.
    """

    def __init__(self, decision: Decision, date: datetime, before: Memory, rules: Rules | None, state: AlertState):
        self.decision, self.date, self.before, self.rules, self._state = decision, date, before, rules, state
        self._next, self._is_due = cache(self._next_state), cache(self._is_to_be_told)

    def follow(self, check: CheckResult, groups: Sequence[CheckResult]) -> None:
        decision, state, failures = self.decision, self._state, _failures(check, groups)
        group_news, group_states, unjudged = self._follow_groups(groups, state.by_group())
        news, has_ended = News(check), False
        if check.passed and check.is_idle:
            state = replace(state, as_of=self.date)
        elif check.passed or failures[0].group:
            has_ended = bool(self.rules) and self._tells_the_end(state, check)
            since = state.failing_since if has_ended and check.passed else None
            news = replace(news, since=since, is_judged_again=has_ended and not check.passed)
            state = AlertState(as_of=self.date)
        else:
            state, news = self._failing(state, check, WHOLE.key)
        decision.states[check.check_id] = state.with_groups(group_states)
        decision.is_due |= has_ended
        heard = _as_heard(check, groups, self.rules)
        news = replace(news, check=heard, groups=group_news, judged_groups=len(groups), unjudged_groups=unjudged)
        if any(_is_heard(each, self.rules) for each in failures):
            decision.failing.append(news)
        elif has_ended or group_news:
            decision.ended.append(news)

    def _follow_groups(
        self, groups: Sequence[CheckResult], known: dict[str, AlertState]
    ) -> tuple[list[News], dict[str, AlertState], int]:
        """The news of the groups, the states to keep, and how many of those this run did not judge."""
        fresh = AlertState(as_of=self.date)
        keyed = [(self._key(each, known), each) for each in groups if not each.passed or (known and not each.is_idle)]
        room = _MOST_GROUPS - sum(key in known for key, group in keyed if not group.passed)
        news, kept = [], {}
        for key, group in keyed:
            state, plain = known.get(key), key.removesuffix(_ONLY_ERRORS)
            known.pop(plain, None)
            known.pop(plain + _ONLY_ERRORS, None)
            if group.passed:
                if state and self._tells_the_end(state, group):
                    news.append(News(group, state.failing_since))
                    self.decision.is_due = True
                continue
            is_heard = _is_heard(group, self.rules)
            if not state and (room := room - 1) < 0:
                news += [News(group, is_new=True)] if is_heard else []
                self.decision.is_due |= is_heard
                continue
            kept[key], own = self._failing(state or fresh, group, key)
            news += [own] if is_heard else []
        recent = (each for each in known.items() if self.date - each[1].as_of <= _KEPT_UNJUDGED)
        unjudged = dict(islice(sorted(recent, key=lambda each: each[1].as_of, reverse=True), max(room, 0)))
        return news, kept | unjudged, len(unjudged)

    def _key(self, group: CheckResult, known: Mapping[str, AlertState]) -> str:
        """A group that is known only for its errors has another key, so that its first `Failure` is news.

        One late record or unreadable cell gives every group an `Error`, which would otherwise hide them all.
        """
        key = group.group.key
        has_failed = key in known and (not self.rules or self.before.knows_of(known[key]))
        return key if has_failed or group.status is Status.FAILURE else key + _ONLY_ERRORS

    def _failing(self, state: AlertState, failure: CheckResult, key: str) -> tuple[AlertState, News]:
        """Its next state, and what there is to say of it."""
        is_heard, had_outgrown = _is_heard(failure, self.rules), _has_outgrown(state, failure)
        is_error = failure.status is Status.ERROR and not failure.group  # a group's key tells that
        # What it turns into under a mute is news only once it counts again.
        kind = (state.is_warning, state.is_error) if failure.is_muted else (failure.is_warning, is_error)
        seen = _Seen(*kind, failure.muted_at, had_outgrown or (is_heard and failure.outgrew_mute))
        if not is_heard:
            return self._next(state, seen, False), News(failure)
        badness = failure.badness
        badness = float(_ROUGHLY.create_decimal(str(badness))) if badness and failure.group else badness
        self.decision.told.setdefault(failure.check_id, {})[key] = badness
        was_known = self.before.knows_of(state)
        is_worse = was_known and is_twice_as_bad(failure.badness, self.before.told_badness(state))
        was_warning = state.is_warning and not seen.is_warning
        is_unmuted = bool(state.muted_at) and not seen.muted_at
        # Who was told of a warning has not been told of the failure that it becomes, nor of one that an error hid.
        is_other = was_warning or state.is_error != seen.is_error
        state = self._next(state, seen, is_worse or is_other or is_unmuted or seen.outgrew_mute != had_outgrown)
        if self.before.told_on(state) and not self.before.told_badness(state):  # an earlier release told of it
            state = replace(state, badness=badness)
        self.decision.is_due |= self._is_due(state)
        is_told_again = was_known and not was_warning and (is_worse or is_unmuted or failure.outgrew_mute)
        is_new = not (self.before.told_on(state) or is_told_again) if self.rules else state.failing_since == self.date
        since = state.failing_since
        return state, News(failure, since, is_new, was_warning=was_warning, is_worse=is_worse, is_unmuted=is_unmuted)

    def _next_state(self, state: AlertState, seen: _Seen, is_news: bool) -> AlertState:
        if is_news:
            was_told, badness = self.before.knows_of(state), self.before.told_badness(state)
            state = AlertState(as_of=self.date, failing_since=state.failing_since, was_told=was_told, badness=badness)
        return replace(state, as_of=self.date, failing_since=state.failing_since or self.date, **seen._asdict())

    def _is_to_be_told(self, state: AlertState) -> bool:
        """Whether a failure with this state is to be told now."""
        told, rules = self.before.told_on(state), self.rules
        if not told or not rules or not rules.on_change:
            return True
        return bool(rules.remind_after and self.date >= rules.remind_after.after(told.astimezone(self.date.tzinfo)))

    def _tells_the_end(self, state: AlertState, result: CheckResult) -> bool:
        is_wanted = self.rules is None or (self.rules.on_recovery and self.before.knows_of(state))
        if self.rules and result.muted_at and not _has_outgrown(state, result):
            return False
        # After a recovery that is told and not stored, the next failure would pass for an old one.
        return is_wanted and self.before.is_kept and not result.is_learning
