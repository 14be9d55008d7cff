"""A muted check is judged like any other, and counts again if it gets twice as bad."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from checkmill.checks.badness import is_twice_as_bad
from checkmill.feedback import Feedback, Mute
from checkmill.groups import WHOLE
from checkmill.results import CheckResult, RunResult, Status

_MOST_GROUPS = 1000


def with_mutes(results: Sequence[CheckResult], feedback: Feedback, date: datetime) -> Sequence[CheckResult]:
    """`results` are one check's: its verdict on the whole source, or those on all of its groups."""
    check_id = results[0].check_id if results else None
    mutes = {each.group: each for each in feedback.mutes if each.check_id == check_id and date <= each.until}
    if not mutes:
        return results
    of_all = mutes.get(WHOLE)
    known = of_all.badness if of_all else {}
    # A group that was not failing then is held to the worst that was.
    worst = max((each for key, each in known.items() if key), default=None)
    has_spread = bool(results[0].group) and is_twice_as_bad(failing_groups(results), known.get(WHOLE.key))

    def muted(result: CheckResult) -> CheckResult:
        covering = filter(None, (mutes.get(result.group), of_all))
        if not (mute := max(covering, key=lambda each: each.when, default=None)):
            return result
        before = mute.badness.get(result.group.key)
        if result.status is Status.ERROR:
            outgrew = before is not None  # the failure that was muted may have become any amount worse
        elif mute is of_all:
            outgrew = not result.passed and (has_spread or is_twice_as_bad(result.badness, before or worst))
        else:
            outgrew = is_twice_as_bad(result.badness, before)
        return replace(result, is_muted=not outgrew, outgrew_mute=outgrew, muted_at=mute.when)

    return [muted(each) for each in results]


def failing_groups(results: Iterable[CheckResult]) -> float | None:
    """The badness of a grouped check."""
    return sum(each.status is Status.FAILURE for each in results) or None


def badness_by_group(run: RunResult) -> dict[str, dict[str, float]]:
    """By check id and `Group.key`: of each failure, and of its worst groups."""
    found: dict[str, dict[str, float]] = {}
    for each in (*run.checks, *run.group_checks):
        if each.badness is not None and len(own := found.setdefault(each.check_id, {})) <= _MOST_GROUPS:
            own[each.group.key] = each.badness
    return found


def with_first_failures(feedback: Feedback, run: RunResult) -> Feedback:
    """A check that was muted while it passed is held to the first failure that it has under the mute."""

    def measured(mute: Mute) -> Mute:
        if mute.badness or run.reference_date > mute.until:
            return mute
        if not mute.group:
            return replace(mute, badness=badness_by_group(run).get(mute.check_id, {}))
        own = (each for each in run.group_checks if mute.is_for(each.check_id, each.group))
        return replace(mute, badness={each.group.key: each.badness for each in own if each.badness is not None})

    return replace(feedback, mutes=tuple(map(measured, feedback.mutes)))
