"""The parameters of a message to people."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from checkmill.results import CheckResult, RunResult, Status
from checkmill.settings import DateTimeOptions
from checkmill.targets.alerts import News
from checkmill.targets.pointers import pointers
from checkmill.targets.templates import Prose
from checkmill.targets.unified import explanation_of, summary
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
    "worseGroups": "Twice as bad",
    "recoveredGroups": "Recovered",
    "newLevelGroups": "At a new level",
    "stillFailingGroups": "Still failing",
    "mutedGroups": "Muted",
}
_COLOURS = {
    "red": {"edge": "#cf222e", "ground": "#fff5f5", "ink": "#b31d28"},
    "amber": {"edge": "#9a6700", "ground": "#fff8e5", "ink": "#7d4e00"},
    "blue": {"edge": "#0969da", "ground": "#f0f7ff", "ink": "#0550ae"},
    "green": {"edge": "#1a7f37", "ground": "#f1faf3", "ink": "#116329"},
    "grey": {"edge": "#818b98", "ground": "#f6f8fa", "ink": "#59636e"},
}
"""A mail has no style sheet."""


def parameters(
    run: RunResult,
    dates: DateTimeOptions,
    failing: Sequence[News],
    ended: Sequence[News],
    dashboard_url: str | None = None,
    *,
    is_whole_again: bool = False,
) -> dict[str, Any]:
    """Those that are documented, and more that only the default templates use."""
    muted = [news for news in failing if news.check.is_muted]
    failing = [news for news in failing if not news.check.is_muted]
    failing.sort(key=lambda news: (not news.check.is_critical, news.check.is_warning, _is_stale(news, run)))
    new_levels = [news for news in ended if news.check.is_new_level]
    recovered = [news for news in ended if not news.check.is_new_level]
    learning = [News(check) for check in run.checks if check.passed and check.is_learning]
    shown_failing = failing[:_MOST_CHECKS_SHOWN]
    shown_levels = new_levels[: _MOST_CHECKS_SHOWN - len(shown_failing)]
    shown_recovered = recovered[: _MOST_CHECKS_SHOWN - len(shown_failing) - len(shown_levels)]
    shown_muted = muted[: _MOST_CHECKS_SHOWN - len(shown_failing) - len(shown_levels) - len(shown_recovered)]
    hidden = {
        "more failed check": len(failing) - len(shown_failing),
        "more new level": len(new_levels) - len(shown_levels),
        "more recovered check": len(recovered) - len(shown_recovered),
        "more muted check": len(muted) - len(shown_muted),
        "more problem": max(len(run.problems) - _MOST_PROBLEMS_SHOWN, 0),
    }
    not_shown = ", ".join(counted(count, noun) for noun, count in hidden.items() if count)
    common = summary(run, dates)
    learners = listing((news.check.check_id for news in learning), _MOST_CHECKS_SHOWN)
    passes = sum(check.passed and not check.is_learning and not check.is_new_level for check in run.checks)
    passed = f"{passes:,} of the job's {counted(len(run.checks), 'check')} passed. "
    most = max(_GROUPS_SHOWN // (sum(bool(news.groups) for news in (*failing, *ended)) or 1), _FEWEST_GROUPS_SHOWN)
    failed_groups = Counter(each.check_id for each in run.group_checks if not each.passed)

    def item(news: News) -> dict[str, Any]:
        return _item(news, dates) | pointers(news.check, run.job_id, dashboard_url)

    def shown(news: News) -> dict[str, Any]:
        return _shown(news, item(news), run, dates, most, failed_groups[news.check.check_id])

    return common | {
        **({"jobDescription": Prose(common["jobDescription"])} if "jobDescription" in common else {}),
        "failedChecks": [*map(item, failing)],
        "recoveredChecks": [*map(item, recovered)],
        "newLevelChecks": [*map(item, new_levels)],
        "learningChecks": [*map(item, learning)],
        "mutedChecks": [*map(item, muted)],
        "headline": _headline(run, failing, new_levels, recovered, learning, muted, is_whole_again),
        "learning": f"Still learning, so not judged: {learners}." if learning else "",
        "shownProblems": [_shortened(problem) for problem in run.problems[:_MOST_PROBLEMS_SHOWN]],
        "shownChecks": [
            *(shown(news) | _failure_label(news.check) for news in shown_failing),
            *(shown(news) | _label("At a new level", "blue") for news in shown_levels),
            *(shown(news) | _label(_recovered(news).capitalize(), "green") for news in shown_recovered),
            *(shown(news) | _label("Muted", "grey") for news in shown_muted),
        ],
        "notShown": f"Left out of this message: {not_shown}." if not_shown else "",
        "tally": f"{passed if run.checks else ''}Run by Checkmill at {common['executionDate']}.",
    }


def group_counts(news: News) -> dict[str, int]:
    counts = {f"num{kind[0].upper()}{kind[1:]}": len(groups) for kind, groups in _by_section(news).items()}
    return counts | {"numUnjudgedGroups": news.unjudged_groups}


def is_worse(news: News) -> bool:
    """Whether the check, or any of its groups, is twice as bad as when it was last told."""
    return any(each.is_worse for each in (news, *news.groups))


def show_since(since: datetime, dates: DateTimeOptions) -> str:
    return dates.reference_date_format.format(since.astimezone(dates.time_zone))


def _by_kind(news: News) -> dict[str, list[News]]:
    """Its groups, under the names of their sections. Failures that are not remembered follow those known to be new."""
    found: dict[str, list[News]] = {kind: [] for kind in _LABELS}
    for group in sorted(news.groups, key=lambda group: (not group.since, not group.is_unmuted)):
        if group.check.passed:
            found["newLevelGroups" if group.check.is_new_level else "recoveredGroups"].append(group)
        elif group.check.is_muted:
            found["mutedGroups"].append(group)
        elif group.is_new:
            found["newGroups"].append(group)
        else:
            found["worseGroups" if group.is_worse else "stillFailingGroups"].append(group)
    return found


def _by_section(news: News) -> dict[str, list[News]]:
    """For templates and webhooks, where a group that is worse or muted is one that is still failing, with a flag."""
    found = _by_kind(news)
    found["stillFailingGroups"] = found.pop("worseGroups") + found["stillFailingGroups"] + found.pop("mutedGroups")
    return found


def _is_stale(news: News, run: RunResult) -> bool:
    """Whether all that it says is known already. It then goes last, where a chat may cut it off."""
    if any(each.is_worse or each.is_unmuted or each.check.outgrew_mute for each in (news, *news.groups)):
        return False
    if news.groups:
        return not any(group.is_new or group.check.passed for group in news.groups)
    return news.since not in (None, run.reference_date) and not news.was_warning


def _recovered(news: News) -> str:
    """A check may go on failing in groups that are muted, or at a level that the alert does not watch."""
    if news.check.passed:
        return "recovered"
    return "partly recovered" if news.groups else "can be judged again"


def _headline(
    run: RunResult,
    failing: Sequence[News],
    new_levels: Sequence[News],
    recovered: Sequence[News],
    learning: Sequence[News],
    muted: Sequence[News],
    is_whole_again: bool,
) -> str:
    def subject(told: Sequence[News]) -> str:
        return told[0].check.check_id if len(told) == 1 else f"{len(told):,} checks"

    def clause(told: Sequence[News], verb: str, verb_if_known: str) -> str:
        groups = [group for group in told[0].groups if group.check.needs_attention] if len(told) == 1 else []
        new = [group for group in groups if group.is_new]
        worse = [group for group in groups if group.is_worse]
        if not groups:
            if len(told) > 1:
                return f"{subject(told)} {verb}"
            how = ", twice as bad" if told[0].is_worse and not told[0].was_warning else ""
            how = " and outgrew its mute" if told[0].check.outgrew_mute else how
            return f"{subject(told)} {verb}{how}"
        if worse and not new:
            return f"{subject(told)} {verb}, twice as bad for {_named(worse)}"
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
    if worse := sum(is_worse(news) for told in (failing, warnings) if len(told) > 1 for news in told):
        parts.append(f"{worse:,} twice as bad")
    passing = [group for news in (*failing, *warnings) for group in news.groups if group.check.passed]
    ways = {_recovered(news) for news in recovered}
    how = ways.pop() if len(ways) == 1 else "recovered, wholly or in part"
    endings = (("reached a new level", new_levels, True), (how, recovered, False))
    for words, told, is_new_level in endings:
        own = [group for news in told for group in news.groups if group.check.is_new_level == is_new_level]
        parts += (
            [f"{subject(told)} {words}" + (f" for {_named(own)}" if own and len(told) == 1 else "")] if told else []
        )
        if groups := [group for group in passing if group.check.is_new_level == is_new_level]:
            parts.append(f"{_named(groups)} {'reached a new level' if is_new_level else 'recovered'}")
    parts += ["the run is complete again"] if is_whole_again else [] if run.complete else ["the run is incomplete"]
    if muted:
        return ", ".join([*(parts or ["nothing needs attention"]), f"{counted(len(muted), 'check')} muted"])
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
    check = news.check
    return {
        "id": check.check_id,
        "description": Prose(check.description or ""),
        "message": ". ".join([check.message.removesuffix("."), *changes])
        if (changes := _changes(news))
        else check.message,
        "status": str(check.status),
        "isCritical": check.is_critical,
        "isWarning": check.is_warning,
        "isWorse": is_worse(news),
        "isMuted": check.is_muted,
        "outgrewMute": _outgrew_mute(news),
        "explanation": [each | {"segment": str(each["segment"])} for each in explanation_of(check)],
        **group_counts(news),
        **{
            kind: [_group_item(group, dates) for group in groups[:_MOST_GROUPS_IN_A_SECTION]]
            for kind, groups in _by_section(news).items()
        },
    }


def _outgrew_mute(news: News) -> bool:
    return any(each.check.outgrew_mute for each in (news, *news.groups))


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
        "isWorse": group.is_worse,
        "isMuted": group.check.is_muted,
        "outgrewMute": group.check.outgrew_mute,
        "since": show_since(group.since, dates) if group.since else "",
    }


def _label(words: str, colour: str) -> dict[str, Any]:
    return {"label": words, "isCritical": False, **_COLOURS[colour]}


def _failure_label(check: CheckResult) -> dict[str, Any]:
    labels = ("Warning, could not be judged", "Warning") if check.is_warning else ("Could not be judged", "Failed")
    label = _label(labels[check.status is not Status.ERROR], "amber" if check.is_warning else "red")
    return label | {"isCritical": check.is_critical}


def _shown(
    news: News, item: dict[str, Any], run: RunResult, dates: DateTimeOptions, most_groups: int, failed_groups: int
) -> dict[str, Any]:
    """`failed_groups` counts those too that are not for this message."""
    check, since, notes = news.check, "", list(_group_notes(news))
    if news.since:
        date = show_since(news.since, dates)
        since = f"It had been failing since {date}." if check.passed else f"Failing since {date}."
        if news.since == run.reference_date and not check.passed:
            since = f"New: failing since {date}."
        if news.was_warning:
            since = f"New: it is no longer only a warning. Failing since {date}."
    if unlisted := failed_groups - sum(not group.check.passed for group in news.groups):
        notes.append(f"Not listed, as muted or failing at another level: {counted(unlisted, 'group')}")
    # The check's own message would name some of the groups again.
    count = f"{failed_groups:,} of {counted(news.judged_groups, 'group')} did not pass."
    facts = {
        "Tables" if len(check.source_id) > 1 else "Table": item["table"],
        "Owner": item["owner"],
        "Runbook": "" if item["runbookUrl"] else item["runbook"],
    }
    # A check that has partly recovered fails only in groups that are not for this message.
    is_failing = any(each.check.needs_attention for each in (news.groups if failed_groups else [news]))
    links = {"Runbook": item["runbookUrl"] if is_failing else "", "Dashboard": item["pageUrl"]}
    return item | {
        "description": Prose(_shortened(check.description or "")),
        "facts": " · ".join(f"{name}: {_shortened(text, _LONGEST_GROUP)}" for name, text in facts.items() if text),
        "message": count if failed_groups else _shortened(check.message),
        "change": _change(news),
        "causes": [_shortened(each.text) for each in check.explanation],
        "groupLines": list(_group_lines(news, run, dates, most_groups)),
        "groupNotes": [f"{note}." for note in notes],
        "evidence": [_shortened(each.text) for each in run.findings.get(check.check_id, ()) if is_failing],
        "since": since,
        "hasLinks": any(links.values()),
        "links": [
            {"name": name, "url": url, "isFirst": not place}
            for place, (name, url) in enumerate(each for each in links.items() if each[1])
        ],
    }


def _change(news: News) -> str:
    """Why it is told again, unless its groups show that."""
    if outgrown := [each.check for each in news.groups or [news] if each.check.outgrew_mute]:
        if all(each.status is Status.ERROR for each in outgrown):
            return "The failure that was muted can no longer be judged, so it may be any amount worse."
        return "It has outgrown its mute, and is at least twice as bad as when it was muted."
    unmuted = ["Its mute has ended."] if news.is_unmuted else []
    worse = ["It is at least twice as bad as when it was last told."] if news.is_worse else []
    return " ".join(unmuted + worse)


def _group_lines(news: News, run: RunResult, dates: DateTimeOptions, most: int) -> Iterator[dict[str, Any]]:
    for kind, groups in _by_kind(news).items():
        for group in groups[:most]:
            item, is_old = _group_item(group, dates), group.since and group.since != run.reference_date
            since = (
                f"{'It had been failing since' if group.check.passed else 'Since'} {item['since']}." if is_old else ""
            )
            yield item | _group_label(kind, group) | {"since": since}
        if rest := groups[most:]:
            more = {"group": "", "message": counted(len(rest), "more group"), "since": ""}
            yield more | _group_label(kind, rest[-1])


def _group_label(kind: str, group: News) -> dict[str, str]:
    colour = "green" if group.check.passed else "red" if kind in ("newGroups", "worseGroups") else "grey"
    label = _LABELS[kind] if group.since or group.check.is_muted else "Failing"
    if kind == "stillFailingGroups" and group.is_unmuted:
        label, colour = "No longer muted", "red"
    return {"label": label, "ink": _COLOURS[colour]["ink"]}


def _shortened(text: str, longest: int = _LONGEST_SHOWN) -> str:
    excess = len(text) - longest
    return f"{text[:longest]}… ({counted(excess, 'more character')})" if excess > 0 else text
