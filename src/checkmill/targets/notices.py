"""The parameters of a message to people."""

from collections.abc import Sequence
from typing import Any

from checkmill.results import RunResult, Status
from checkmill.settings import DateTimeOptions
from checkmill.targets.alerts import Spell
from checkmill.targets.unified import summary
from checkmill.wording import counted

_MOST_CHECKS_SHOWN = 25
_MOST_PROBLEMS_SHOWN = 5
_LONGEST_SHOWN = 600


def parameters(
    run: RunResult, dates: DateTimeOptions, failing: Sequence[Spell], recovered: Sequence[Spell]
) -> dict[str, Any]:
    """Those that are documented, and more that only the default templates use."""
    failing = sorted(failing, key=lambda spell: not spell.check.is_critical)
    shown_failing = failing[:_MOST_CHECKS_SHOWN]
    shown_recovered = recovered[: _MOST_CHECKS_SHOWN - len(shown_failing)]
    hidden = {
        "more failed check": len(failing) - len(shown_failing),
        "more recovered check": len(recovered) - len(shown_recovered),
        "more problem": max(len(run.problems) - _MOST_PROBLEMS_SHOWN, 0),
    }
    not_shown = ", ".join(counted(count, noun) for noun, count in hidden.items() if count)
    common = summary(run, dates)
    passed = f"{sum(check.passed for check in run.checks):,} of the job's {counted(len(run.checks), 'check')} passed. "
    return common | {
        "failedChecks": [_item(spell) for spell in failing],
        "recoveredChecks": [_item(spell) for spell in recovered],
        "headline": _headline(run, failing, recovered),
        "shownProblems": [_shortened(problem) for problem in run.problems[:_MOST_PROBLEMS_SHOWN]],
        "shownFailedChecks": [_shown(spell, run, dates) for spell in shown_failing],
        "shownRecoveredChecks": [_shown(spell, run, dates) for spell in shown_recovered],
        "notShown": f"Left out of this message: {not_shown}." if not_shown else "",
        "tally": f"{passed if run.checks else ''}Run by Checkmill at {common['executionDate']}.",
    }


def _headline(run: RunResult, failing: Sequence[Spell], recovered: Sequence[Spell]) -> str:
    def subject(spells: Sequence[Spell]) -> str:
        return spells[0].check.check_id if len(spells) == 1 else f"{len(spells):,} checks"

    if run.problems and not run.checks and not run.metric_records:
        return "the job could not run"
    critical = sum(spell.check.is_critical for spell in failing)
    weight = "" if not critical else " (critical)" if len(failing) == 1 else f" ({critical:,} critical)"
    parts = [f"{subject(failing)} failed{weight}"] if failing else []
    parts += [f"{subject(recovered)} recovered"] if recovered else []
    parts += [] if run.complete else ["the run is incomplete"]
    return ", ".join(parts) or ("all checks passed" if run.checks else "the job ran, with no checks")


def _item(spell: Spell) -> dict[str, Any]:
    check = spell.check
    return {
        "id": check.check_id,
        "description": check.description or "",
        "message": check.message,
        "status": str(check.status),
        "isCritical": check.is_critical,
    }


def _shown(spell: Spell, run: RunResult, dates: DateTimeOptions) -> dict[str, Any]:
    check, since = spell.check, ""
    if spell.since:
        date = dates.reference_date_format.format(spell.since.astimezone(dates.time_zone))
        since = f"It had been failing since {date}." if check.passed else f"Failing since {date}."
        if spell.since == run.reference_date and not check.passed:
            since = f"New: failing since {date}."
    return _item(spell) | {
        "label": "Could not be judged" if check.status is Status.ERROR else "Failed",
        "description": _shortened(check.description or ""),
        "message": _shortened(check.message),
        "evidence": [_shortened(finding.text) for finding in run.findings.get(check.check_id, ())],
        "since": since,
    }


def _shortened(text: str) -> str:
    excess = len(text) - _LONGEST_SHOWN
    return f"{text[:_LONGEST_SHOWN]}… ({counted(excess, 'more character')})" if excess > 0 else text
