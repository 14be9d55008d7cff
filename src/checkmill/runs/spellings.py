"""Say how unreadable cells seem to be written, and what reads that, without quoting any."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from checkmill.sources.files.spelling import is_null_marker, number_style, other_date_spelling
from checkmill.syntax.dates import DatePattern

_MOST_NAMED = 2
# Each spans the years from about 1973 to 2200.
_COUNTS_OF_TIME = (
    (2.6e4, 1.1e5, "as a spreadsheet's serial dates, which date_add('1899-12-30', int({}))"),
    (1e8, 7e9, "as seconds since 1970, which timestamp_seconds(long({}))"),
    (1e11, 7e12, "as milliseconds since 1970, which timestamp_millis(long({}))"),
    (1e14, 7e15, "as microseconds since 1970, which timestamp_micros(long({}))"),
    (1e17, 7e18, "as nanoseconds since 1970, which timestamp_micros(long({}) div 1000)"),
)


def number_spelling(sample: Sequence[str]) -> str | None:
    return _commonest([_gap(text) or number_style(text) for text in sample])


def date_spelling(sample: Sequence[str], pattern: DatePattern, column: str, key: str | None) -> str | None:
    """`key` sets the pattern. A condition has none."""
    written = column if re.fullmatch(r"[\w.]+", column) else f"`{column}`"
    kinds = [_gap(text) for text in sample]
    dates = [text for text, kind in zip(sample, kinds, strict=True) if not kind]
    if found := other_date_spelling(dates, pattern):
        patterns = [f'"{each}"' if key else f'to_timestamp({written}, "{each}")' for each in found.patterns]
        remedy = f"{f'set {key} to' if key else 'use'} {' or '.join(patterns)}"
        return f"they seem to be written {found.order}; {remedy}"
    return _commonest([kind or _count_of_time(text, written) for text, kind in zip(sample, kinds, strict=True)])


def _gap(text: str) -> str | None:
    if not text.strip():
        return "as blank text, which is not null"
    return "as markers of a missing value, which the option nullValue can name" if is_null_marker(text) else None


def _count_of_time(text: str, column: str) -> str | None:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    found = next((words for least, most, words in _COUNTS_OF_TIME if least <= number <= most), None)
    return found and f"{found.format(column)} in a select source converts"


def _commonest(kinds: Sequence[str | None]) -> str | None:
    named = [kind for kind, _ in Counter(filter(None, kinds)).most_common(_MOST_NAMED)]
    return f"they seem to be written {'; and '.join(named)}" if named else None
