"""The parameters of a message to people."""

from collections.abc import Sequence
from typing import Any

from checkmill.results import RunResult, Status
from checkmill.settings import DateTimeOptions
from checkmill.targets.alerts import Spell
from checkmill.targets.unified import summary
from checkmill.wording import counted, listing

_MOST_CHECKS_SHOWN = 25
_MOST_PROBLEMS_SHOWN = 5
_LONGEST_SHOWN = 600


def parameters(
    run: RunResult, dates: DateTimeOptions, failing: Sequence[Spell], ended: Sequence[Spell]
) -> dict[str, Any]:
    """Those that are documented, and more that only the default templates use."""
    failing = sorted(failing, key=lambda spell: (not spell.check.is_critical, spell.check.is_warning))
    new_levels = [spell for spell in ended if spell.check.is_new_level]
    recovered = [spell for spell in ended if not spell.check.is_new_level]
    learning = [Spell(check, None) for check in run.checks if check.passed and check.is_learning]
    shown_failing = failing[:_MOST_CHECKS_SHOWN]
    shown_levels = new_levels[: _MOST_CHECKS_SHOWN - len(shown_failing)]
    shown_recovered = recovered[: _MOST_CHECKS_SHOWN - len(shown_failing) - len(shown_levels)]
    hidden = {
        "more failed check": len(failing) - len(shown_failing),
        "more new level": len(new_levels) - len(shown_levels),
        "more recovered check": len(recovered) - len(shown_recovered),
        "more problem": max(len(run.problems) - _MOST_PROBLEMS_SHOWN, 0),
    }
    not_shown = ", ".join(counted(count, noun) for noun, count in hidden.items() if count)
    common = summary(run, dates)
    learners = listing((spell.check.check_id for spell in learning), _MOST_CHECKS_SHOWN)
    passes = sum(check.passed and not check.is_learning and not check.is_new_level for check in run.checks)
    passed = f"{passes:,} of the job's {counted(len(run.checks), 'check')} passed. "
    return common | {
        "failedChecks": [_item(spell) for spell in failing],
        "recoveredChecks": [_item(spell) for spell in recovered],
        "newLevelChecks": [_item(spell) for spell in new_levels],
        "learningChecks": [_item(spell) for spell in learning],
        "headline": _headline(run, failing, new_levels, recovered, learning),
        "shownNewLevels": [_shown(spell, run, dates) for spell in shown_levels],
        "learning": f"Still learning, so not judged: {learners}." if learning else "",
        "shownProblems": [_shortened(problem) for problem in run.problems[:_MOST_PROBLEMS_SHOWN]],
        "shownFailedChecks": [_shown(spell, run, dates) for spell in shown_failing],
        "shownRecoveredChecks": [_shown(spell, run, dates) for spell in shown_recovered],
        "notShown": f"Left out of this message: {not_shown}." if not_shown else "",
        "tally": f"{passed if run.checks else ''}Run by Checkmill at {common['executionDate']}.",
    }


def _headline(
    run: RunResult,
    failing: Sequence[Spell],
    new_levels: Sequence[Spell],
    recovered: Sequence[Spell],
    learning: Sequence[Spell],
) -> str:
    def subject(spells: Sequence[Spell]) -> str:
        return spells[0].check.check_id if len(spells) == 1 else f"{len(spells):,} checks"

    if run.problems and not run.checks and not run.metric_records:
        return "the job could not run"
    warnings = [spell for spell in failing if spell.check.is_warning]
    failing = [spell for spell in failing if not spell.check.is_warning]
    critical = sum(spell.check.is_critical for spell in failing)
    weight = "" if not critical else " (critical)" if len(failing) == 1 else f" ({critical:,} critical)"
    parts = [f"{subject(failing)} failed{weight}"] if failing else []
    parts += [f"{subject(warnings)} warned"] if warnings else []
    parts += [f"{subject(new_levels)} reached a new level"] if new_levels else []
    parts += [f"{subject(recovered)} recovered"] if recovered else []
    parts += [] if run.complete else ["the run is incomplete"]
    if learning and not parts:
        return f"no check failed, {subject(learning)} still learning"
    return ", ".join(parts) or ("all checks passed" if run.checks else "the job ran, with no checks")


def _item(spell: Spell) -> dict[str, Any]:
    check = spell.check
    return {
        "id": check.check_id,
        "description": check.description or "",
        "message": check.message,
        "status": str(check.status),
        "isCritical": check.is_critical,
        "isWarning": check.is_warning,
    }


def _shown(spell: Spell, run: RunResult, dates: DateTimeOptions) -> dict[str, Any]:
    check, since = spell.check, ""
    if spell.since:
        date = dates.reference_date_format.format(spell.since.astimezone(dates.time_zone))
        since = f"It had been failing since {date}." if check.passed else f"Failing since {date}."
        if spell.since == run.reference_date and not check.passed:
            since = f"New: failing since {date}."
    labels = ("Warning, could not be judged", "Warning") if check.is_warning else ("Could not be judged", "Failed")
    return _item(spell) | {
        "label": labels[check.status is not Status.ERROR],
        "description": _shortened(check.description or ""),
        "message": _shortened(check.message),
        "evidence": [_shortened(finding.text) for finding in run.findings.get(check.check_id, ())],
        "since": since,
    }


def _shortened(text: str) -> str:
    excess = len(text) - _LONGEST_SHOWN
    return f"{text[:_LONGEST_SHOWN]}… ({counted(excess, 'more character')})" if excess > 0 else text
