"""What a source's profile says of it, with room for ordinary variation. Jobs and rules files are written from this."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from checkmill.compute.privacy import may_be_listed, words_of
from checkmill.compute.relation import Relation
from checkmill.suggest.keys import find_key
from checkmill.suggest.probe import Probe, Subject
from checkmill.suggest.profile import MOST_CATEGORIES, Profile, profile
from checkmill.suggest.segments import segment_columns
from checkmill.syntax.types import STRING
from checkmill.wording import listing, show_number

_log = logging.getLogger(__name__)

_CALENDAR = {"month": (1, 12), "day": (1, 31), "week": (0, 53), "quarter": (1, 4), "weekday": (0, 7)}
_CALENDAR |= {"hour": (0, 24), "minute": (0, 59), "second": (0, 60)}
_PERIODS = {*_CALENDAR, "year", "date", "period", "batch", "run", "version"}
ENOUGH_ROWS = 30
"""With fewer, it says little that a column has no missing value."""
_LEAST_STAMP = 19_000_101
"""Whole numbers from here up may be dates or times, which only grow."""
_EPOCH_SECONDS = (9e8, 4.2e9)
"""From 1998 to 2103."""
_COUNTERS = {"seq", "sequence", "serial", "counter", "offset", "idx", "invoice", "ticket", "receipt", "revision"}
_COUNTERS |= {"batch", "run", "version", "epoch", "timestamp", "ts", "odometer"}
_ACCUMULATED = {"year", "cumulative", "cum", "running", "ytd"}


@dataclass(frozen=True)
class Domain:
    values: tuple[str, ...]
    may_be_listed: bool


@dataclass(frozen=True)
class Range:
    low: Decimal
    high: Decimal
    outliers: tuple[float, ...] = ()
    """The furthest value beyond each end that has any."""

    @property
    def remark(self) -> str:
        return f"Outliers reach {' and '.join(map(show_number, self.outliers))}." if self.outliers else ""


@dataclass(frozen=True)
class Findings:
    subject: Subject
    """With a note on each column that cannot be measured."""
    relation: Relation
    rows: int
    columns: Sequence[Profile]
    key: Sequence[str]
    domains: Mapping[str, Domain]
    """By column, as the ranges are."""
    ranges: Mapping[str, Range]
    explain_by: Sequence[str]

    @property
    def personal(self) -> list[str]:
        return [each.name for each in self.columns if each.is_personal]

    @property
    def notes_on_columns(self) -> list[str]:
        dressed = [each.name for each in self.columns if each.has_dressed_numbers]
        empty = [each.name for each in self.columns if self.rows and not each.present]
        notes = {
            "Units or separators keep these from being checked as numbers": dressed,
            "These columns have no value, and so no check": empty,
        }
        return [f"{text}: {listing(names)}." for text, names in notes.items() if names]


def examine(subject: Subject, probe: Probe, declared_key: Sequence[str] = ()) -> Findings:
    relation = probe.open(subject)
    rows, columns, left_out = profile(subject, relation, probe)
    for note in left_out:
        _log.warning("%s", note)
    key = list(declared_key) or [each.name for each in find_key(subject, rows, columns, probe)]
    own = [each for each in columns if each.present and not each.is_partition]
    domains = {each.name: found for each in own if (found := _domain(each))}
    ranges = {each.name: bounds for each in own if [each.name] != key and (bounds := _range(each))}
    explain_by = segment_columns(subject, [each for each in columns if [each.name] != key], rows, probe)
    noted = replace(subject, notes=[*subject.notes, *left_out])
    return Findings(noted, relation, rows, columns, key, domains, ranges, explain_by)


def slug(name: str, otherwise: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")[:60] or otherwise


def allowed_share(seen: int, among: int, *, has_slack: bool = True) -> float:
    """A few times what was seen, but never all. The slack is for what comes and goes by chance, as nulls do."""
    share = seen / among
    return min(3 * share + (0.02 + 3 / among) * has_slack, (1 + share) / 2)


def is_calendar_part(name: str) -> bool:
    return "".join(words_of(name)) in _CALENDAR


def _domain(column: Profile) -> Domain | None:
    counts = column.commonest
    if column.type != STRING or column.is_number or column.is_date or column.is_personal or _is_period(column):
        return None
    # The share of rows with a value seen only once estimates how often the next row has a new one.
    is_settled = sum(count == 1 for count in counts.values()) <= column.present / 50
    if not (0 < len(counts) <= min(MOST_CATEGORIES, column.present / 3) and is_settled):
        return None
    return Domain(tuple(sorted(counts)), may_be_listed(column.name, counts))


def _range(column: Profile) -> Range | None:
    if not column.spread or column.is_named_as_id or column.is_personal:
        return None
    least, median, greatest = column.spread.least, column.spread.median, column.spread.greatest
    calendar = _CALENDAR.get("".join(words_of(column.name)))
    if not calendar and _CALENDAR.get("".join(words_of(column.name)[-1:])) == (least, greatest):  # as birth_month is
        calendar = int(least), int(greatest)
    if calendar and calendar[0] <= least and greatest <= calendar[1]:
        lower, upper = map(Decimal, calendar)
    elif (least == greatest and not column.spread.outliers) or _only_grows(column, least, greatest):
        return None
    else:
        # As far again from the middle as the extremes are: a long tail gets much room, and a short one little.
        some = (greatest - least) / 4 or abs(median)
        low, high = least - max(median - least, some), greatest + max(greatest - median, some)
        if least >= 0:
            low, high = max(low, 0), min(high, 1) if greatest <= 1 else high
        lower, upper = _rounded(low, ROUND_FLOOR, some), _rounded(high, ROUND_CEILING, some)
    return Range(lower, upper, tuple(each for each in column.spread.outliers if not lower <= each <= upper))


def _only_grows(column: Profile, least: float, greatest: float) -> bool:
    """Whether it seems to be a time, a serial number or a running total, which the next batch takes further."""
    words, (first, last) = words_of(column.name), _EPOCH_SECONDS
    if not (_COUNTERS.isdisjoint(words[-1:]) and _ACCUMULATED.isdisjoint(words)):
        return True
    if not column.is_whole:
        return any(first * unit <= least and greatest <= last * unit for unit in (1, 1e3, 1e6, 1e9))
    span = greatest - least + 1
    # Measurements this close together would have about present² / 2 span repeats by chance.
    never_repeats = max(column.commonest.values(), default=0) == 1 and column.present**2 >= 8 * span
    is_far_along = len(column.commonest) > MOST_CATEGORIES and least >= 20 * span
    return least >= _LEAST_STAMP or never_repeats or is_far_along


def _is_period(column: Profile) -> bool:
    return not _PERIODS.isdisjoint(words_of(column.name)[-1:])


def _rounded(number: float, direction: str, precision: float) -> Decimal:
    """To the first digit of `precision`."""
    step = Decimal(1).scaleb(Decimal(precision or 1).adjusted())
    return Decimal(repr(number)).quantize(step, direction, Context(700)).normalize(Context(700))
