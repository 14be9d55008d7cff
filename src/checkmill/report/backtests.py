"""The page of a backtest: each check as it is now written, beside what was stored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from itertools import islice
from typing import Any

from markupsafe import Markup

from checkmill.checks.snapshot import ExpressionResult
from checkmill.replays import Replay, groups_to_look_at
from checkmill.report.charts import Chart, Reading
from checkmill.report.distributions import is_drift
from checkmill.report.findings import reading, side_readings
from checkmill.report.links import FileLinks
from checkmill.report.pages import Pages
from checkmill.report.rendering import document
from checkmill.report.runs import TROUBLES
from checkmill.report.timeline import Timeline
from checkmill.storage.excerpts import state_of
from checkmill.wording import listing

_MOST_GROUPS = 20


def backtest_page(by_job: Mapping[str, Sequence[Replay]], zone: tzinfo) -> str:
    """Each job's page leads to those of the others."""
    pages = [_page(job_id, replays, zone, list(by_job)) for job_id, replays in by_job.items()]
    return document(f"Backtest of {listing(by_job, 3) or 'no job'}", pages)


def state_now(replay: Replay) -> str:
    """A backtest is about what a check finds, so a mute does not count."""
    return state_of(vars(replay.check) | {"is_muted": False})


def state_as_stored(replay: Replay) -> str | None:
    """A result that was not critical is taken for a warning if the check, as now written, gives warnings."""
    if replay.stored_status is None:
        return None
    warns = replay.check.is_warning or replay.check.check_name == "WITHIN_LIMITS"
    return state_of({"status": replay.stored_status, "is_warning": warns and not replay.was_critical})


def _page(job_id: str, replays: Sequence[Replay], zone: tzinfo, job_ids: Sequence[str]) -> Markup:
    dates = {each.reference_date.timestamp(): each.reference_date for each in replays}
    moments = sorted(dates)
    timeline = Timeline([dates[moment] for moment in moments], zone)
    by_check: dict[str, list[Replay]] = {}
    for replay in replays:
        by_check.setdefault(replay.check.check_id, []).append(replay)

    def compared(own: Sequence[Replay]) -> dict[str, Any]:
        by_moment, groups = {each.reference_date.timestamp(): each for each in own}, groups_to_look_at(own)
        return _compared(timeline, [by_moment.get(moment) for moment in moments]) | {
            "groups": [compared(each) for each in islice(groups.values(), _MOST_GROUPS)],
            "more_groups": max(len(groups) - _MOST_GROUPS, 0),
        }

    checks = [compared(own) for own in by_check.values()]
    checks.sort(key=lambda each: (-each["changed"], -len(each["listed"])))
    return Pages(zone, FileLinks(("backtest",)), False).page(
        ("backtest", job_id),
        dates=[dates[moment] for moment in moments],
        timeline=timeline,
        checks=checks,
        counts=Counter(map(state_now, replays)),
        stored=_troubles(list(map(state_as_stored, replays))),
        others=[each for each in job_ids if each != job_id],
    )


def _compared(timeline: Timeline, replays: Sequence[Replay | None]) -> dict[str, Any]:
    now = [state_now(each) if each else None for each in replays]
    then = [state_as_stored(each) if each else None for each in replays]
    rows = [(each, new, old) for each, new, old in zip(replays, now, then, strict=True) if each]
    readings = [_readings(each) if each else {} for each in replays]
    subjects = next((each for each in reversed(readings) if each), {})
    return {
        "check": rows[-1][0].check,
        "counts": Counter(now),
        "stored": _troubles(then),
        "changed": sum(each.changes for each, _, _ in rows),
        "listed": [(each, new, old) for each, new, old in rows if new in TROUBLES or old in TROUBLES],
        "now": timeline.cells(now),
        "then": timeline.cells(then),
        "tips": timeline.spread(
            f"Now: {new or 'no result'}\nStored: {old or 'no result'}" for new, old in zip(now, then, strict=True)
        ),
        "charts": [(name, Chart(timeline, [each.get(name) for each in readings])) for name in subjects],
    }


def _troubles(states: Sequence[str | None]) -> Counter[str]:
    return Counter(state for state in states if state in TROUBLES and state)


def _readings(replay: Replay) -> dict[str, Reading]:
    check = vars(replay.check) | {"is_muted": False}
    if replay.groups or is_drift(check):
        return {}
    if isinstance(replay.check, ExpressionResult) and (replay.check.sides or replay.check.compared_metric):
        return side_readings(check, replay.check.sides)
    return {"": reading(replay.value, [check])}
