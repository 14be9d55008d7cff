"""One verdict for a check that is judged on many groups."""

import math
from collections.abc import Sequence
from dataclasses import replace

from checkmill.checks.base import Evidence, MetricCheck
from checkmill.checks.mutes import failing_groups
from checkmill.results import CheckResult, Status
from checkmill.wording import counted

Verdict = tuple[CheckResult, Evidence]

_MOST_NAMED = 3


def worst_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Failures by how far they miss their bounds and then by size, errors, and the passes in their own order.

    Warnings come after other failures, and those that are muted after all others that do not pass.
    """

    def order(verdict: Verdict) -> tuple[float, ...]:
        result = verdict[0]
        kind = (result.is_muted, result.status is Status.ERROR, result.is_warning)
        return (2,) if result.passed else (*kind, *_miss(*verdict))

    return sorted(verdicts, key=order)


def summary(check: MetricCheck, results: Sequence[CheckResult], left_out: Sequence[str]) -> CheckResult:
    """`results` are worst first. `left_out` has a phrase on each kind of group that was not judged."""
    worst, total, failing = results[0], counted(len(results), "group"), failing_groups(results)
    if failed := [each for each in results if not each.passed]:
        message = f"{len(failed):,} of {total}: {_some_of(failed)}"
    elif len(results) == 1:
        message = f"The only group passes: {_some_of(results)}"
    else:
        learning = sum(each.is_learning for each in results)
        message = f"All {total} are still learning" if learning == len(results) else f"All {total} pass"
        if 0 < learning < len(results):
            message += f", of which {learning:,} {_is(learning)} still learning"
        if changed := [each for each in results if each.is_new_level]:
            message += f"; {len(changed):,} {_is(len(changed))} at a new level: {_some_of(changed)}"
    # It has no bounds, since readers set those beside the value of the whole source.
    thresholds = {each.compared_threshold for each in results}
    result = check.verdict(
        worst.passed or (False if failing else None),
        f"{message}. Not judged: {' and '.join(left_out)}" if left_out else message,
        worst.source_id,
        is_learning=all(each.is_learning for each in results),
        is_new_level=worst.passed and any(each.is_new_level for each in results),
        is_idle=all(each.is_idle for each in results),
        compared_threshold=worst.compared_threshold if len(thresholds) == 1 else None,
    )
    deciding = [each for each in failed if not each.is_muted] or failed or results
    mutes = [each.muted_at for each in results if each.muted_at]
    return replace(
        result,
        is_critical=any(each.is_critical for each in deciding),
        is_warning=all(each.is_warning for each in deciding),
        is_muted=all(each.is_muted for each in deciding),
        outgrew_mute=any(each.outgrew_mute for each in deciding),
        muted_at=min(mutes) if len(mutes) == len(results) else None,
        badness=failing,
    )


def naming_only(named: Sequence[CheckResult], groups: Sequence[CheckResult]) -> str:
    """A grouped check's message, for those who are to hear of only some of its failing groups."""
    failed = sum(not each.passed for each in groups)
    others = f"{failed - len(named):,} {_is(failed - len(named))} muted or at another level"
    return f"{failed:,} of {counted(len(groups), 'group')}: {'; '.join(filter(None, [_some_of(named), others]))}."


def _miss(result: CheckResult, evidence: Evidence) -> tuple[float, float]:
    """The less, the worse. A miss counts in widths of the range or, without one, as a share of the bound.

    Among equal misses, as all of a formula's are, a group with no rows comes before the largest.
    """
    value = evidence.metrics[result.base_metric or ""].result
    bounds = [bound for bound in (result.lower_bound, result.upper_bound) if bound is not None]
    miss = min((abs(value - bound) for bound in bounds), default=0.0)
    miss /= (bounds[-1] - bounds[0] or abs(bounds[0]) or 1) if bounds else 1
    rows = max(each.group_rows or 0 for each in evidence.metrics.values())
    return 0 if math.isnan(miss) else -miss, -(rows or math.inf)


def _some_of(results: Sequence[CheckResult]) -> str:
    more = [f"and {len(results) - _MOST_NAMED:,} more"] if len(results) > _MOST_NAMED else []
    return "; ".join([*map(_told, results[:_MOST_NAMED]), *more])


def _told(result: CheckResult) -> str:
    """The group takes the place of the metric in `rows is 0`, where there is only one."""
    name, message = str(result.group), result.message.removesuffix(".")
    message += " (muted)" if result.is_muted and not result.passed else ""
    subject, verb, rest = message.partition(" is ")
    return name + verb + rest if subject == result.base_metric and not result.compared_metric else f"{name}: {message}"


def _is(count: int) -> str:
    return "is" if count == 1 else "are"
