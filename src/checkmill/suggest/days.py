"""Whether a table is best checked a day at a time, and by which column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median

from checkmill.compute.privacy import words_of
from checkmill.runs.one_pass import NotInOnePassError
from checkmill.suggest.findings import Findings
from checkmill.suggest.probe import ROWS, Metric, Probe, Subject, Tree
from checkmill.suggest.profile import Profile

_DAY = timedelta(days=1)
_MOST_DAYS, _FEWEST_DAYS = 365, 7
_FEWEST_ROWS, _FEWEST_A_DAY = 1000, 20
_LARGE = 100_000
"""A smaller table whose date says only when a row was made is a list of things, and is cheap to check whole."""
_MOST_CANDIDATES = 3
_MADE = re.compile(r"creat\w+|insert\w*|added|load\w*|ingest\w*|import\w*|regist\w+|signup|joined")
_NOT_ITS_DAY = re.compile(r"updat\w+|modif\w+|chang\w+|edit\w*|delet\w+|last|due|expir\w+|valid|until|end|ends|to")
_ISO = re.compile(r"yyyy-MM-dd(('T'| )HH:mm:ss.*)?")


@dataclass(frozen=True)
class Days:
    column: str
    date_format: str | None
    rows: dict[date, int]
    """Of each day of the last year, from the first that has any. Today is left out, since it is not over."""
    today: date

    @property
    def has_gaps(self) -> bool:
        """As at weekends."""
        return sum(not count for count in self.rows.values()) > 0.05 * len(self.rows)

    @property
    def is_current(self) -> bool:
        return self.today - max(self.rows) <= (4 if self.has_gaps else 1) * _DAY

    @property
    def run_dates(self) -> set[date]:
        """The reference dates on which a run finds a fair part of a day's rows."""
        usual = median(self.rows.values())
        full = {day for day, count in self.rows.items() if count >= usual / 2}
        return {self.today, *(day + _DAY for day in full)} if self.is_current else full

    @property
    def slice(self) -> str | Tree:
        """While rows keep coming, the last whole day is the one before the run's."""
        more = _format_key(self.date_format) | ({"offset": "-1d"} if self.is_current else {})
        return {"column": self.column, **more} if more else self.column

    def shares(self, subject: Subject, asked: Sequence[Metric], probe: Probe) -> dict[Metric, list[float]]:
        """Each count as a share of the rows, on the days that have enough of them to tell."""
        days = [day for day, count in self.rows.items() if count >= _FEWEST_A_DAY]
        try:
            answers = probe.measure_days(_sliced(subject, self.column, self.date_format), asked, days)
        except NotInOnePassError:
            return {}
        pairs = list(zip(days, answers, strict=True))
        return {each: [own.number(each) / self.rows[day] for day, own in pairs] for each in asked}


def find_days(found: Findings, probe: Probe) -> Days | None:
    if found.rows < _FEWEST_ROWS:
        return None
    candidates = [each for each in found.columns if _could_slice(each, found)]
    candidates.sort(key=lambda each: (not each.is_partition, each.name not in found.key, _says_when_made(each)))
    probe.progress("Counting the rows of each day")
    return next(filter(None, (_days_by(each, found.subject, probe) for each in candidates[:_MOST_CANDIDATES])), None)


def _could_slice(column: Profile, found: Findings) -> bool:
    """A row with no date would be in no slice, and so never be checked."""
    if not (column.is_date or _is_date_number(column)) or column.is_personal:
        return False
    if column.present < found.rows or column.bad_values or column.rival:
        return False
    if any(map(_NOT_ITS_DAY.fullmatch, words_of(column.name))):
        return False
    return column.name in found.key or not _says_when_made(column) or found.rows >= _LARGE


def _says_when_made(column: Profile) -> bool:
    return any(map(_MADE.fullmatch, words_of(column.name)))


def _is_date_number(column: Profile) -> bool:
    is_named_so = not {"date", "day", "dt", "ds"}.isdisjoint(words_of(column.name))
    looks_so = all(re.fullmatch("(19|20)[0-9]{2}[01][0-9][0-3][0-9]", each) for each in column.commonest)
    return is_named_so and column.is_whole and looks_so


def _days_by(column: Profile, subject: Subject, probe: Probe) -> Days | None:
    pattern = "yyyyMMdd" if not column.is_date else column.format.text if column.format else None
    pattern = None if pattern and _ISO.fullmatch(pattern) else pattern
    latest, today = probe.latest_day(subject, column.name, **_format_key(pattern))
    if not latest or latest.year < 1900:
        return None
    days = [min(latest, today - _DAY) - back * _DAY for back in reversed(range(_MOST_DAYS))]
    try:
        answers = probe.measure_days(_sliced(subject, column.name, pattern), [ROWS], days)
    except NotInOnePassError:
        return None
    counts = [int(each.number(ROWS)) for each in answers]
    first = next((place for place, count in enumerate(counts) if count), len(counts))
    rows = dict(zip(days[first:], counts[first:], strict=True))
    is_daily = len(rows) >= _FEWEST_DAYS and median(rows.values()) >= _FEWEST_A_DAY
    return Days(column.name, pattern, rows, today) if is_daily else None


def _format_key(pattern: str | None) -> dict[str, str]:
    return {"dateFormat": pattern} if pattern else {}


def _sliced(subject: Subject, column: str, pattern: str | None) -> Subject:
    return replace(subject, entry=subject.entry | {"slice": {"column": column, **_format_key(pattern)}})
