"""From findings and declared constraints to rules about rows, with limits for the rows that fail them today."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context

from checkmill.suggest.days import Days
from checkmill.suggest.findings import ENOUGH_ROWS, Findings, allowed_share, is_calendar_part
from checkmill.suggest.formats import Format
from checkmill.suggest.probe import Metric, Probe, Subject, Tree, metric
from checkmill.suggest.profile import Profile
from checkmill.suggest.tables import Constraints, ForeignKey
from checkmill.wording import counted, listing

_log = logging.getLogger(__name__)

_RARE = 0.001
_MOST_IN_AN_ID = 3
_ORDINARY_DAYS, _DAYS_WITHOUT_OUTLIERS = 0.98, 0.9
"""The share of past days on which a rule must not even warn."""
_ROOM = 1.5
_LEAST_FAIL, _MOST_ALLOWED = 0.05, 0.95


@dataclass(frozen=True)
class Rule:
    written: Tree
    failing: Metric
    """It counts the rows that fail."""
    remark: str = ""
    is_guess: bool = False
    """Whether good data may well break it one day, so that it only warns."""
    has_slack: bool = False
    id: str = ""
    """To follow the table's name, where the default id would not do."""

    def __str__(self) -> str:
        return f"{next(iter(self.written))} of {listing(self.failing.columns, 5)}"


@dataclass(frozen=True)
class Reference:
    key: ForeignKey
    parent: str
    """Its name in the rules file."""
    source_id: str
    """Its id among the subject's parents."""

    def is_in(self, rule: Rule) -> bool:
        return ("parent", self.source_id) in rule.failing.params


def key_holds(found: Findings, probe: Probe) -> bool:
    """A declared one may not: SQLite allows nulls in it, and warehouses do not enforce it."""
    failing = metric("repeatedRows", *found.key, countNulls=True)
    return probe.measure(found.subject, [failing]).number(failing) == 0


def propose(found: Findings, declared: Constraints, references: Sequence[Reference], days: Days | None) -> list[Rule]:
    """All but the rules of the key and of nulls."""
    rules = [unique_rule(each) for each in declared.unique if set(each) != set(found.key)]
    places = {each.name: place for place, each in enumerate(found.columns)}
    ordered = sorted(references, key=lambda each: [places.get(own, 0) for own in each.key.columns])
    for place, each in enumerate(ordered):
        is_second = any(set(other.key.columns) == set(each.key.columns) for other in ordered[:place])
        rules.append(replace(_reference(each), id=f"references.{each.parent}.{place}" * is_second))
    # A parent says which values there are, and the slice's date what its month and hour are.
    settled = {name for each in references for name in each.key.columns}
    settled |= {name for name in places if days and (name == days.column or is_calendar_part(name))}
    for column in found.columns:
        if column.name not in settled and not column.is_partition:
            rules += _of_values(column, found)
    return rules


def unique_rule(columns: Sequence[str]) -> Rule:
    return Rule({"unique": _one_or_many(columns)}, metric("repeatedRows", *columns))


def null_rules(found: Findings, declared: Constraints, settled: Sequence[str], probe: Probe) -> Iterator[Rule]:
    """One for the columns that are never null, and one for each set of columns that are null together."""
    columns = [each for each in found.columns if each.name not in settled]
    whole = [
        each.name for each in columns if each.present == found.rows and (found.rows or each.name in declared.not_null)
    ]
    if whole:
        is_guess = found.rows < ENOUGH_ROWS and not declared.not_null.issuperset(whole)
        yield replace(_not_null(whole), is_guess=is_guess, id="notNull" * (len(whole) > _MOST_IN_AN_ID))
    nulls = {each.name: found.rows - each.present for each in columns if found.rows / 2 <= each.present < found.rows}
    sets: list[list[str]] = []
    for name in sorted(nulls, key=nulls.__getitem__):
        if sets and nulls[name] <= max(1.25 * nulls[sets[-1][0]], _RARE * found.rows):
            sets[-1].append(name)
        else:
            sets.append([name])
    rules = [_not_null([name for name in nulls if name in each]) for each in sets]
    answers = probe.measure(found.subject, [each.failing for each in rules if each.failing.columns[1:]])
    for names, rule in zip(sets, rules, strict=True):
        most = max(1.25 * nulls[names[-1]], 3 * _RARE * found.rows)
        if rule.failing in answers and answers.number(rule.failing) <= most:
            yield rule
        else:
            yield from (_not_null([name]) for name in rule.failing.columns)


def with_limits(rules: Sequence[Rule], subject: Subject, rows: int, days: Days | None, probe: Probe) -> list[Rule]:
    """Tries them. One that cannot be judged, or that no limit suits, is left out with a warning."""
    probe.progress("Trying the rules")
    answers = probe.measure(subject, [each.failing for each in rules])
    failing = [each for each in answers if answers.number(each) > 0]
    daily: Mapping[Metric, list[float]] = days.shares(subject, failing, probe) if days and failing else {}
    limited = []
    for rule in rules:
        if (seen := answers.number(rule.failing)) == 0:
            limited.append(replace(rule, written=rule.written | ({"warn": 0} if rule.is_guess else {})))
        elif seen > 0 and (limits := _limits(rule, int(seen), rows, daily.get(rule.failing, ()), subject)):
            count = "1 row fails" if seen == 1 else f"{counted(int(seen), 'row')} fail"
            share = f" ({_percent(seen / rows)})" * (seen / rows >= _RARE)
            remark = f"{count}{share}. {rule.remark}".strip()
            limited.append(replace(rule, written=rule.written | limits, remark=remark))
        else:
            why = answers[rule.failing][0].additional_result or "at times nearly all rows fail it"
            _log.warning("The rule %s in %s is left out: %s", rule, subject.name, why)
    return limited


def _limits(rule: Rule, seen: int, rows: int, daily: Sequence[float], subject: Subject) -> Tree:
    """It warns of an unusual day, and fails on one that is worse than any so far. Empty if neither can be told."""
    worst = max(daily, default=seen / rows)
    if daily:
        ordinary = _DAYS_WITHOUT_OUTLIERS if rule.is_guess else _ORDINARY_DAYS
        warn = _with_room(sorted(daily)[int(ordinary * len(daily))], _ROOM)
    elif subject.family == "file":  # the next one may have none of these rows
        warn = allowed_share(seen, rows, has_slack=rule.has_slack)
    else:
        warn = _with_room(min(seen + 1, rows) / rows, _ROOM)
    shares = {"warn": warn, "fail": max(_with_room(warn, 3), _with_room(worst, _ROOM), _LEAST_FAIL)}
    return {
        key: _percent(share, ROUND_CEILING) if share else 0 for key, share in shares.items() if share <= _MOST_ALLOWED
    }


def _with_room(share: float, factor: float) -> float:
    return min(factor * share, (1 + share) / 2)


def _percent(share: float, rounding: str | None = None) -> str:
    digits = 1 if rounding and share < 0.1 else 2
    return f"{Context(digits, rounding).create_decimal(f'{100 * share:.9g}').normalize():f}%"


def _one_or_many(columns: Sequence[str]) -> str | list[str]:
    return list(columns) if columns[1:] else columns[0]


def _not_null(columns: Sequence[str]) -> Rule:
    return Rule({"notNull": _one_or_many(columns)}, metric("nullRows", *columns), has_slack=True)


def _reference(reference: Reference) -> Rule:
    own, theirs = reference.key.columns, reference.key.parent_columns
    pairs = {name: f"{reference.parent}.{other}" for name, other in zip(own, theirs, strict=False)}
    return Rule({"references": pairs}, metric("orphanRows", *own, parent=reference.source_id, parentColumns=theirs))


def _of_values(column: Profile, found: Findings) -> Iterator[Rule]:
    name, domain, bounds = column.name, found.domains.get(column.name), found.ranges.get(column.name)
    if domain and domain.may_be_listed:
        failing = metric("unlistedRows", name, values=domain.values)
        yield Rule({"oneOf": {name: list(domain.values)}}, failing, is_guess=True)
    elif bounds and column.present >= ENOUGH_ROWS:  # which a value that is no number fails too
        failing = metric("outOfRangeRows", name, low=bounds.low, high=bounds.high)
        yield Rule({"between": {name: [bounds.low, bounds.high]}}, failing, bounds.remark, is_guess=True)
    elif column.format:
        rival = f"The values fit {column.rival.text} as well. Check which is meant." if column.rival else ""
        yield replace(_of_format(name, column.format), remark=rival)


def _of_format(name: str, found: Format) -> Rule:
    if not found.type:
        return Rule({"matches": {name: found.text}}, metric("mismatchedRows", name, regex=found.text), is_guess=True)
    pattern: Tree = {"format": found.text} if found.kind == "date" and found.text != "yyyy-MM-dd" else {}
    return Rule({"type": {name: found.type}, **pattern}, metric("wrongTypeRows", name, type=found.type, **pattern))
