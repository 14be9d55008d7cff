"""Say why text does not fit a type, without showing the text: it may be personal."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC
from typing import NamedTuple

from checkmill.sources.files.options import ReadOptions
from checkmill.syntax.dates import ISO_TIMESTAMP, DatePattern, date_pattern
from checkmill.syntax.types import WHOLE_BITS, ColumnType

DECIMAL_COMMA = r"\s*[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)?\s*"
IN_COMMA_STYLE = rf"{DECIMAL_COMMA}|\s*[+-]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}\s*"
"""What changes its marks under `decimalSeparator=,`. Left as it is, `1.200` would be read as 1.2."""
_DECIMAL_POINT = DECIMAL_COMMA.replace(",", r"\.")
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
GROUPED = r"\s*[+-]?[1-9][0-9]{0,2}(?:[,.' \xa0\u202f][0-9]{3})+(?:[.,][0-9]+)?\s*"
_IP_ADDRESS = r"\s*[0-9]+(?:\.[0-9]+){3}\s*"
_NULL_MARKERS = ("na", "n/a", "#n/a", "null", "none", "nil", "nan", "\\n", "-", "--", "?", ".")
_DIGITS = r"[0-9][0-9.,' \xa0\u202f]*"
_SIGNS = r"(?:[A-Z]{0,3}[$€£¥₹₽₩₪₺¢])"
_MEND = "which replace() in a select source can mend"
_NUMBERS = (
    (
        rf"(?={DECIMAL_COMMA}$){GROUPED}",
        "with a mark between thousands, which cannot be read, unless it is a decimal comma: see decimalSeparator",
    ),
    (DECIMAL_COMMA, "with a decimal comma, which needs the option decimalSeparator=, on a delimited file"),
    (rf"(?![0-9]+(?:\.[0-9]+){{3}}$){GROUPED}", f"with separators between their thousands, {_MEND}"),
    (rf"\({_SIGNS}?{_DIGITS}{_SIGNS}?\)", "in brackets, as accountants write negative amounts"),
    (rf"{_DIGITS}-", "with a trailing minus sign"),
    (rf"[−–]\s*{_DIGITS}", f"with a dash for a minus sign, {_MEND}"),
    (rf"[-+]?{_SIGNS}\s*[-+]?{_DIGITS}|[-+]?{_DIGITS}{_SIGNS}", f"with a currency sign, {_MEND}"),
    (rf"[-+]?{_DIGITS}%", f"with a percent sign, {_MEND}"),
    (rf"[-+]?{_DIGITS}[^\W\d]{{1,8}}\.?|[A-Z]{{3}}\s*[-+]?{_DIGITS}", f"with a unit or a currency code, {_MEND}"),
    (r"(?=.*[^\x00-\x7f])[-+.,\uff0e]*\d[\d.,\uff0e]*", "in full-width digits, or those of another script"),
    (r"#[A-Z/0]+[!?]|#{3,}", "as a spreadsheet's error"),
    ("(?i)true|false", "as true and false, which count as 1 and 0 once a schema declares the column a boolean"),
)
_DAYS = (
    *(
        f"{first}{mark}{second}{mark}{year}"
        for year in ("yyyy", "yy")
        for mark in "/.-"
        for first, second in ("dM", "Md")
    ),
    *("yyyy-MM-dd", "yyyy-M-d", "yyyy/M/d", "yyyy.M.d", "yyyyMMdd"),
    *("d MMM yyyy", "d MMMM yyyy", "d-MMM-yyyy", "d-MMM-yy", "MMM d, yyyy", "MMMM d, yyyy"),
)
_TIMES = ("", " H:mm", " H:mm:ss", " H:mm[:ss]", " H:mm:ss.SSS", " h:mm[:ss] a", "'T'HH:mm:ss", "HHmmss")


class DateSpelling(NamedTuple):
    order: str
    """In words, such as "day first"."""
    patterns: Sequence[str]


def is_null_marker(text: str) -> bool:
    return text.strip().lower() in _NULL_MARKERS


def number_style(text: str) -> str | None:
    """How text that is no plain number is written."""
    return next((words for regex, words in _NUMBERS if re.fullmatch(regex, text.strip())), None)


def explain_bad_value(bad_value: str, sample: Sequence[str], column_type: ColumnType, options: ReadOptions) -> str:
    """`sample` has the column's first values that are not null, whether or not they fit."""
    if not bad_value.strip():
        return "it is only white space"
    if is_null_marker(bad_value):
        return "it looks like a marker for a missing value, which the option nullValue can name"
    if column_type.kind == "boolean":
        return "a boolean is true or false, in any letter case"
    if column_type.is_temporal:
        return _explain_date(bad_value.strip(), [value.strip() for value in sample], column_type, options)
    return _explain_number(bad_value.strip(), sample, column_type, options.decimal_separator)


def advice_for_json(sample: Sequence[str], column_type: ColumnType, options: ReadOptions) -> str | None:
    """For the values at one key. JSON has no option for the spelling of numbers."""
    if column_type.is_temporal:
        return _advice_for_dates(sample, column_type, options)
    if not (column_type.is_exact or column_type.is_floating):
        return None
    if _other_separator(sample, "."):
        fault = "most values have a decimal comma or one between thousands, which cannot be read"
    elif not (fault := _thousands(sample) or ""):
        return None
    return f"{fault}; declare it a string, and mend it with replace() in a select source"


def other_date_spelling(sample: Sequence[str], pattern: DatePattern) -> DateSpelling | None:
    """If most values do not fit the pattern, and do fit another."""
    sample = [value.strip() for value in sample]
    bad_values = sorted((value for value in sample if not _parses(value, pattern)), key=len)
    if not bad_values or len(bad_values) * 2 < len(sample):
        return None
    if not (fitting := _likeliest_patterns(bad_values[len(bad_values) // 2], sample)):
        return None
    first = fitting[0][0] if len(fitting) == 1 else ""
    return DateSpelling({"d": "day first", "M": "month first"}.get(first, "in another pattern"), fitting)


def _thousands(sample: Sequence[str]) -> str | None:
    """Only the larger numbers have separators, so a few are enough, and they are those that weigh most."""
    others = [value for value in sample if not re.fullmatch(rf"\s*{_NUMBER}\s*", value)]
    grouped = [value for value in others if re.fullmatch(GROUPED, value) and not re.fullmatch(_IP_ADDRESS, value)]
    if len(grouped) * 2 <= len(others):
        return None
    if len(set(map(len, sample))) == 1 and not any("," in value for value in grouped):  # phone numbers and codes
        return None
    return "some values seem to have separators between their thousands, and are not read as numbers"


def _most(sample: Sequence[str], fits: Callable[[str], object]) -> bool:
    return sum(bool(fits(value)) for value in sample) * 2 > len(sample)


def _other_separator(sample: Sequence[str], separator: str) -> str | None:
    name, other, regex = ("comma", ",", DECIMAL_COMMA) if separator == "." else ("point", ".", _DECIMAL_POINT)
    # Whole numbers are spelt the same either way.
    telling = [value for value in sample if not re.fullmatch(r"\s*[+-]?[0-9]+\s*", value)]
    if not _most(telling, re.compile(regex).fullmatch):
        return None
    if all(re.fullmatch(GROUPED, value) for value in telling):
        return (
            f"most values have a {name}, either between thousands, which cannot be read, "
            f"or as a decimal {name}, which needs the option decimalSeparator={other}"
        )
    return f"most values are written with a decimal {name}; set the option decimalSeparator={other}"


def _explain_number(bad_value: str, sample: Sequence[str], column_type: ColumnType, separator: str) -> str:
    number = bad_value.translate(str.maketrans(",.", ".,")) if separator == "," else bad_value
    if not re.fullmatch(rf"{_NUMBER}(?:[eE][+-]?[0-9]+)?", number):
        if re.fullmatch(f"{DECIMAL_COMMA}|{_DECIMAL_POINT}", bad_value):
            return _other_separator(sample, separator) or "its decimal mark is not that of the option decimalSeparator"
        if re.fullmatch(GROUPED, bad_value):
            return "it has separators between its thousands, which cannot be read"
        style = number_style(bad_value)
        if style and style.endswith(_MEND):
            style += " once the column is declared a string"
        return f"it seems to be written {style}" if style else "it is not a plain number"
    if "e" in number.lower() and column_type.is_exact:
        return "it has an exponent" if column_type.kind in WHOLE_BITS else "it is too large, or would be rounded"
    places = len(number.partition(".")[2].rstrip("0"))
    if column_type.is_exact and places > column_type.scale:
        return "it has a fraction" if not column_type.scale else f"it has {places} decimal places"
    return "it is out of range"


def _date_option(column_type: ColumnType, options: ReadOptions) -> tuple[str, DatePattern]:
    is_date = column_type.kind == "date"
    return ("dateFormat", options.date_format) if is_date else ("timestampFormat", options.timestamp_format)


def _advice_for_dates(sample: Sequence[str], column_type: ColumnType, options: ReadOptions) -> str | None:
    option, pattern = _date_option(column_type, options)
    if _most(sample, lambda value: _parses(value, pattern)):
        return None
    is_date = column_type.kind == "date"
    if is_date and _most(sample, lambda value: ":" in value and re.fullmatch(ISO_TIMESTAMP.regex, value)):
        return "most values have a time of day; declare the column a timestamp"
    if not (found := other_date_spelling(sample, pattern)):
        return None
    choices = " or ".join(f"{option}={text}" for text in found.patterns)
    return f"most values are written {found.order}; set the option {choices}"


def _explain_date(bad_value: str, sample: Sequence[str], column_type: ColumnType, options: ReadOptions) -> str:
    if advice := _advice_for_dates(sample, column_type, options):
        return advice
    option, pattern = _date_option(column_type, options)
    if re.fullmatch(pattern.regex, bad_value):
        return "there is no such day"
    if re.fullmatch(r"[1-6][0-9]{4}(?:[.,][0-9]+)?", bad_value):
        return "it looks like a spreadsheet's serial date; format the column as dates there, and save the file again"
    return f"it does not fit {pattern.text}, which the option {option} can replace"


def _likeliest_patterns(bad_value: str, sample: Sequence[str]) -> list[str]:
    """Those that fit the most values, if that is most of them. Day and month may both come first."""
    scores: dict[str, tuple[int, str]] = {}
    for day in _DAYS:
        for text in (day + time for time in _TIMES):
            if _parses(bad_value, pattern := date_pattern(text)):
                score = sum(_parses(value, pattern) for value in sample)
                if score * 2 > len(sample) and score > scores.get(day, (0, ""))[0]:
                    scores[day] = score, text
    best = max((score for score, _ in scores.values()), default=0)
    fitting = [text for score, text in scores.values() if score == best]
    return fitting[:1] if fitting and fitting[0].startswith("y") else fitting


def _parses(text: str, pattern: DatePattern) -> bool:
    try:
        pattern.parse(text, UTC)
    except ValueError:
        return False
    return True
