"""The page of a backtest: each check as it is now written, beside what was stored."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from itertools import islice
from typing import Any

from markupsafe import Markup

from checkmill.report.charts import Chart
from checkmill.report.findings import reading
from checkmill.report.links import FileLinks
from checkmill.report.pages import Pages
from checkmill.report.rendering import document
from checkmill.report.runs import state_of, verdict
from checkmill.report.timeline import Timeline
from checkmill.results import Replay, groups_to_look_at
from checkmill.wording import listing

_MOST_GROUPS = 20
_WORDS = {
    "passed": "passed",
    "learning": "still learning",
    "failed": "failed",
    "error": "could not be judged",
    None: "no result",
}


def backtest_page(by_job: Mapping[str, Sequence[Replay]], zone: tzinfo) -> str:
    """Each job's page leads to those of the others."""
    pages = [_page(job_id, replays, zone, list(by_job)) for job_id, replays in by_job.items()]
    return document(f"Backtest of {listing(by_job, 3) or 'no job'}", pages)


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
            "is_grouped": any(each.groups for each in own),
            "groups": [compared(each) for each in islice(groups.values(), _MOST_GROUPS)],
            "more_groups": max(len(groups) - _MOST_GROUPS, 0),
        }

    checks = [compared(own) for own in by_check.values()]
    checks.sort(key=lambda each: (-each["changed"], -each["failures"]))
    return Pages(zone, FileLinks(("backtest",)), False).page(
        ("backtest", job_id),
        dates=[dates[moment] for moment in moments],
        timeline=timeline,
        checks=checks,
        others=[each for each in job_ids if each != job_id],
    )


def _compared(timeline: Timeline, replays: Sequence[Replay | None]) -> dict[str, Any]:
    now = [verdict(each.check.status) if each else None for each in replays]
    shown = [state_of(vars(each.check)) if each else None for each in replays]
    then = [verdict(each.stored_status) if each and each.stored_status else None for each in replays]
    rows = [(each, new, old) for each, new, old in zip(replays, now, then, strict=True) if each]
    return {
        "check": rows[-1][0].check,
        "failures": now.count("failed"),
        "errors": now.count("error"),
        "stored_failures": then.count("failed"),
        "changed": sum(each.changes for each, _, _ in rows),
        "listed": [(each, new, old) for each, new, old in rows if new != "passed" or old not in ("passed", None)],
        "now": timeline.cells(shown),
        "then": timeline.cells(then),
        "tips": timeline.tips(
            f"Now: {_WORDS[new]}\nStored: {_WORDS[old]}" for new, old in zip(shown, then, strict=True)
        ),
        "chart": Chart(timeline, [reading(each.value, [vars(each.check)]) if each else None for each in replays]),
    }
