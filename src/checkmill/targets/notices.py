"""The parameters of a message to people."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from checkmill.results import RunResult, Status
from checkmill.settings import DateTimeOptions
from checkmill.targets.alerts import News
from checkmill.targets.unified import summary
from checkmill.wording import counted, listing

_MOST_CHECKS_SHOWN = 25
_MOST_PROBLEMS_SHOWN = 5
_LONGEST_SHOWN, _LONGEST_GROUP = 600, 200
_MOST_GROUPS_IN_A_SECTION = 100
_GROUPS_SHOWN = 10
"""Of each kind, shared among the checks that have any."""
_FEWEST_GROUPS_SHOWN = 2
_FIT_FOR_A_SUBJECT = re.compile(r"(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,=-]){1,60}")
"""Services escape a title each in its own way, so a group is named there only if none needs to."""
_LABELS = {
    "newGroups": "New",
    "recoveredGroups": "Recovered",
    "newLevelGroups": "At a new level",
    "stillFailingGroups": "Still failing",
}


def parameters(
    run: RunResult, dates: DateTimeOptions, failing: Sequence[News], ended: Sequence[News]
) -> dict[str, Any]:
    """Those that are documented, and more that only the default templates use."""
    failing = sorted(failing, key=lambda news: (not news.check.is_critical, news.check.is_warning, _is_stale(news)))
    new_levels = [news for news in ended if news.check.is_new_level]
    recovered = [news for news in ended if not news.check.is_new_level]
    learning = [News(check) for check in run.checks if check.passed and check.is_learning]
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
    learners = listing((news.check.check_id for news in learning), _MOST_CHECKS_SHOWN)
    passes = sum(check.passed and not check.is_learning and not check.is_new_level for check in run.checks)
    passed = f"{passes:,} of the job's {counted(len(run.checks), 'check')} passed. "
    most = max(_GROUPS_SHOWN // (sum(bool(news.groups) for news in (*failing, *ended)) or 1), _FEWEST_GROUPS_SHOWN)
    return common | {
        "failedChecks": [_item(news, dates) for news in failing],
        "recoveredChecks": [_item(news, dates) for news in recovered],
        "newLevelChecks": [_item(news, dates) for news in new_levels],
        "learningChecks": [_item(news, dates) for news in learning],
        "headline": _headline(run, failing, new_levels, recovered, learning),
        "shownNewLevels": [_shown(news, run, dates, most) for news in shown_levels],
        "learning": f"Still learning, so not judged: {learners}." if learning else "",
        "shownProblems": [_shortened(problem) for problem in run.problems[:_MOST_PROBLEMS_SHOWN]],
        "shownFailedChecks": [_shown(news, run, dates, most) for news in shown_failing],
        "shownRecoveredChecks": [_shown(news, run, dates, most) for news in shown_recovered],
        "notShown": f"Left out of this message: {not_shown}." if not_shown else "",
        "tally": f"{passed if run.checks else ''}Run by Checkmill at {common['executionDate']}.",
    }


def group_counts(news: News) -> dict[str, int]:
    counts = {f"num{kind[0].upper()}{kind[1:]}": len(groups) for kind, groups in _by_kind(news).items()}
    return counts | {"numUnjudgedGroups": news.unjudged_groups}


def show_since(since: datetime, dates: DateTimeOptions) -> str:
    return dates.reference_date_format.format(since.astimezone(dates.time_zone))


def _by_kind(news: News) -> dict[str, list[News]]:
    """Its groups, under the names of their sections. Failures that are not remembered follow those known to be new."""
    found: dict[str, list[News]] = {kind: [] for kind in _LABELS}
    for group in sorted(news.groups, key=lambda group: not group.since):
        if group.check.passed:
            found["newLevelGroups" if group.check.is_new_level else "recoveredGroups"].append(group)
        else:
            found["newGroups" if group.is_new else "stillFailingGroups"].append(group)
    return found


def _is_stale(news: News) -> bool:
    """Whether it has groups, all known to be failing. It then goes last, where a chat may cut it off."""
    return bool(news.groups) and not any(group.is_new or group.check.passed for group in news.groups)


def _headline(
    run: RunResult,
    failing: Sequence[News],
    new_levels: Sequence[News],
    recovered: Sequence[News],
    learning: Sequence[News],
) -> str:
    def subject(told: Sequence[News]) -> str:
        return told[0].check.check_id if len(told) == 1 else f"{len(told):,} checks"

    def clause(told: Sequence[News], verb: str, verb_if_known: str) -> str:
        groups = [group for group in told[0].groups if not group.check.passed] if len(told) == 1 else []
        new = [group for group in groups if group.is_new]
        if not groups:
            return f"{subject(told)} {verb}"
        return (
            f"{subject(told)} {verb if new else verb_if_known} for {_named(new or groups, 0 < len(new) < len(groups))}"
        )

    if run.problems and not run.checks and not run.metric_records:
        return "the job could not run"
    warnings = [news for news in failing if news.check.is_warning]
    failing = [news for news in failing if not news.check.is_warning]
    critical = sum(news.check.is_critical for news in failing)
    weight = "" if not critical else " (critical)" if len(failing) == 1 else f" ({critical:,} critical)"
    parts = [clause(failing, "failed", "still fails") + weight] if failing else []
    parts += [clause(warnings, "warned", "still warns")] if warnings else []
    passing = [group for news in (*failing, *warnings) for group in news.groups if group.check.passed]
    for words, told, is_new_level in (("reached a new level", new_levels, True), ("recovered", recovered, False)):
        own = [group for news in told for group in news.groups if group.check.is_new_level == is_new_level]
        parts += (
            [f"{subject(told)} {words}" + (f" for {_named(own)}" if own and len(told) == 1 else "")] if told else []
        )
        if groups := [group for group in passing if group.check.is_new_level == is_new_level]:
            parts.append(f"{_named(groups)} {words}")
    parts += [] if run.complete else ["the run is incomplete"]
    if learning and not parts:
        return f"no check failed, {subject(learning)} still learning"
    return ", ".join(parts) or ("all checks passed" if run.checks else "the job ran, with no checks")


def _named(groups: Sequence[News], are_more: bool = False) -> str:
    """Several checks may tell of the same group."""
    name, count = str(groups[0].check.group), len({each.check.group for each in groups})
    if count == 1 and _FIT_FOR_A_SUBJECT.fullmatch(name):
        return name
    return counted(count, "more group" if are_more else "group")


def _item(news: News, dates: DateTimeOptions) -> dict[str, Any]:
    check, by_kind = news.check, _by_kind(news)
    return {
        "id": check.check_id,
        "description": check.description or "",
        "message": ". ".join([check.message.removesuffix("."), *changes])
        if (changes := _changes(news))
        else check.message,
        "status": str(check.status),
        "isCritical": check.is_critical,
        "isWarning": check.is_warning,
        **group_counts(news),
        **{
            kind: [_group_item(group, dates) for group in groups[:_MOST_GROUPS_IN_A_SECTION]]
            for kind, groups in by_kind.items()
        },
    }


def _changes(news: News) -> list[str]:
    """For templates that know no groups. A check's message names the worst, which may all be known already."""
    by_kind = _by_kind(news)
    if not by_kind.pop("stillFailingGroups") and len(news.groups) == len(by_kind["newGroups"]):
        return list(_group_notes(news))

    def names(groups: Sequence[News]) -> str:
        more = f" and {len(groups) - _GROUPS_SHOWN:,} more" if len(groups) > _GROUPS_SHOWN else ""
        return "; ".join(map(_name, groups[:_GROUPS_SHOWN])) + more

    return [*(f"{_LABELS[kind]}: {names(groups)}" for kind, groups in by_kind.items() if groups), *_group_notes(news)]


def _group_notes(news: News) -> Iterator[str]:
    if news.is_judged_again:
        yield "It no longer fails as a whole"
    if news.unjudged_groups:
        groups = counted(news.unjudged_groups, "failing group")
        yield f"Not judged in this run, so not known to have recovered: {groups}"


def _name(group: News) -> str:
    return _shortened(str(group.check.group), _LONGEST_GROUP)


def _group_item(group: News, dates: DateTimeOptions) -> dict[str, Any]:
    return {
        "group": _name(group),
        "message": _shortened(group.check.message),
        "status": str(group.check.status),
        "since": show_since(group.since, dates) if group.since else "",
    }


def _shown(news: News, run: RunResult, dates: DateTimeOptions, most_groups: int) -> dict[str, Any]:
    check, since = news.check, ""
    if news.since:
        date = show_since(news.since, dates)
        since = f"It had been failing since {date}." if check.passed else f"Failing since {date}."
        if news.since == run.reference_date and not check.passed:
            since = f"New: failing since {date}."
        if news.was_warning:
            since = f"New: it is no longer only a warning. Failing since {date}."
    labels = ("Warning, could not be judged", "Warning") if check.is_warning else ("Could not be judged", "Failed")
    failed = sum(not group.check.passed for group in news.groups)
    # The check's own message would name some of the groups again.
    count = f"{failed:,} of {counted(news.judged_groups, 'group')} did not pass."
    return _item(news, dates) | {
        "label": labels[check.status is not Status.ERROR],
        "description": _shortened(check.description or ""),
        "message": count if failed else _shortened(check.message),
        "groupLines": list(_group_lines(news, run, dates, most_groups)),
        "groupNotes": [f"{note}." for note in _group_notes(news)],
        "evidence": [_shortened(finding.text) for finding in run.findings.get(check.check_id, ())],
        "since": since,
    }


def _group_lines(news: News, run: RunResult, dates: DateTimeOptions, most: int) -> Iterator[dict[str, Any]]:
    for kind, groups in _by_kind(news).items():
        for group in groups[:most]:
            item, is_old = _group_item(group, dates), group.since and group.since != run.reference_date
            since = (
                f"{'It had been failing since' if group.check.passed else 'Since'} {item['since']}." if is_old else ""
            )
            label = _LABELS[kind] if group.since else "Failing"
            yield item | {"label": label, "since": since, "isNew": group.is_new, "isOver": group.check.passed}
        if rest := groups[most:]:
            label = _LABELS[kind] if rest[-1].since else "Failing"
            more = {"label": label, "group": "", "message": counted(len(rest), "more group"), "since": ""}
            yield more | {"isNew": rest[0].is_new, "isOver": rest[0].check.passed}


def _shortened(text: str, longest: int = _LONGEST_SHOWN) -> str:
    excess = len(text) - longest
    return f"{text[:longest]}… ({counted(excess, 'more character')})" if excess > 0 else text
