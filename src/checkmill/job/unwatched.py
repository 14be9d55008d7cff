"""Failures that would reach nobody, in a job that has alerts."""

from collections.abc import Iterator

from checkmill.checks.base import Check
from checkmill.checks.limits import WithinLimits
from checkmill.job.model import Job
from checkmill.targets.pointers import owner_in
from checkmill.targets.selections import Alert
from checkmill.targets.watching import Level
from checkmill.wording import counted, did_you_mean, listing

_MOST_NAMED = 10
_NOUNS = {"fail": "critical failures", "warn": "warnings"}


def unwatched(job: Job) -> Iterator[str]:
    """Warnings, each with its remedy."""
    alerts = [each.selection for each in job.targets if isinstance(each.selection, Alert)]
    checks: list[Check] = [*job.load_checks, *job.checks] if alerts else []
    gaps: dict[tuple[str, Level | None], list[str]] = {}
    for check in checks:
        levels = _levels(check)
        heard = [each.watch.level for each in alerts if each.watch.covers(check.id, check.shown_metadata)]
        missed = [level for level in levels if None not in heard and level not in heard] if heard else [None]
        origin = job.origins.get(("check", check.id))
        for level in missed:
            named = f"{check.id} ({origin})" if origin else check.id
            gaps.setdefault((owner_in(check.shown_metadata), level), []).append(named)
    for (owner, level), names in gaps.items():
        what = f"the {_NOUNS[level]} of " if level else ""
        remedy = _remedy(job, owner, level, is_one=len(names) == 1)
        yield f"No alert watches {what}{counted(len(names), 'check')}: {listing(names, _MOST_NAMED)}. {remedy}."
    owners = {owner_in(check.shown_metadata) for check in checks}
    for alert in alerts:
        if alert.owner and not any(alert.watch.covers(check.id, check.shown_metadata) for check in checks):
            if alert.owner in owners:
                yield f"The alert {alert.id} watches nothing, since none of its checks has the owner '{alert.owner}'."
            else:
                hint = did_you_mean(alert.owner, owners) or "."
                yield f"The alert {alert.id} watches nothing, since no check has the owner '{alert.owner}'{hint}"


def _levels(check: Check) -> list[Level]:
    """Those at which it can fail."""
    if check.criticality is False:
        return ["warn"]
    return ["fail", "warn"] if isinstance(check, WithinLimits) and check.warn else ["fail"]


def _remedy(job: Job, owner: str, level: Level | None, *, is_one: bool) -> str:
    them = "it" if is_one else "them"
    if not any(family == "alert" for family, _ in job.origins):
        return f"Add an alert with level: {level}" if level else f"Name {them} in an alert's checks, or add an alert"
    if not owner:
        return f"Give {them} an owner"
    return f"Give the owner {owner} a {level} address"
