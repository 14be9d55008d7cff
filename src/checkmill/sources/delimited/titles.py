"""Tell a file's header from title lines above it."""

import re
from collections import Counter
from collections.abc import Sequence, Set

from checkmill.frozen import frozen
from checkmill.sources.delimited.tokenizer import Record
from checkmill.sources.files.spelling import is_null_marker

_MOST_TITLE_LINES = 30
_NAME = re.compile(r"\s*(?:[^\W\d]|#|$)")
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?[$€£]?\.?[0-9][-+0-9.,:/ TZeE%]*\s*")


@frozen
class Heading:
    index: int = 0
    """Of the header, among the records that are not blank."""
    is_certain: bool = True
    rival: int | None = None
    """The index of a later record that is less likely to be the header, but may be."""


def find_heading(records: Sequence[Record], declared: Set[str]) -> Heading:
    """`declared` has the schema's names in lower case, if there is a schema."""
    for index, record in enumerate(records[: _MOST_TITLE_LINES + 1]):
        if names_are(record, declared):
            return Heading(index)
        if _filled(record) >= len(declared) and not (len(declared) > 1 and _is_title(record)):
            break  # it may be a row
    return _by_shape(records)


def _by_shape(records: Sequence[Record]) -> Heading:
    widths = Counter(len(record.fields) for record in records if _filled(record) > 1)
    if not widths:
        return Heading()
    # A tie goes to the first line, and failing that to the wider.
    width = max(widths, key=lambda width: (widths[width], width == len(records[0].fields), width))
    most_filled = max((_filled(record) for record in records if len(record.fields) == width), default=0)
    full = (index for index, record in enumerate(records) if _is_full(record, width, most_filled))
    index = next(full, 0)
    later, signs = _below_wide_title(records, index, width)
    if signs > 2:
        return Heading(later)
    if signs and not index:
        return Heading(rival=later)
    if not 0 < index <= _MOST_TITLE_LINES:
        return Heading()
    above, header, below = records[:index], records[index], records[index + 1 :]
    fitting = [record for record in below if len(record.fields) == width]
    if not _could_be_header(header) or len(fitting) * 2 <= len(below):
        return Heading()
    if _filled(above[0]) == _filled(header) and not _is_title(above[0]):
        return Heading()
    is_set_apart = _is_set_apart(header, above[-1])
    stands_out = any(_heads_numbers(fitting, position) for position in range(width))
    if all(_is_title(record) for record in above):
        # A single word might be a header that names only its first column.
        is_padded = width > 2 and len(above[0].fields) == width and len(above[0].fields[0].split()) != 1
        return Heading(index, stands_out or is_padded or (is_set_apart and not _is_prose(header)))
    if len(above[0].fields) == width and not stands_out:  # a header that leaves columns unnamed
        return Heading()
    return Heading(index, stands_out and is_set_apart)


def _below_wide_title(records: Sequence[Record], top: int, width: int) -> tuple[int, int]:
    """The likeliest header if the record at `top` is a title as wide as the table, and how many signs say so.

    Ordinary files show any one of the signs, such as years as names, so one alone counts as none. Words right
    above numbers do count: they are a header or a row of units, and hardly data.
    """
    best = top, 0
    has_value = any(_NUMBER_OR_DATE.fullmatch(field) for field in records[top].fields)
    for index in range(top + 1, min(_MOST_TITLE_LINES + 1, len(records) - 1)):
        before, header, after = records[index - 1 : index + 2]
        is_after_gap = _is_set_apart(header, before)
        is_set_apart = is_after_gap and not _is_set_apart(after, header)
        is_under_prose = all(map(_is_title, records[:index])) and not _is_prose(header)
        signs = has_value + is_set_apart + is_under_prose
        is_next = index == top + 1 and not is_after_gap and all(map(_NAME.match, header.fields))
        if not (signs or is_next) or len(header.fields) != width or _filled(header) < 2 or not _could_be_header(header):
            continue
        between = [record for record in records[top + 1 : index] if len(record.fields) == width]
        fitting = [record for record in records[index + 1 :] if len(record.fields) == width]
        heads_numbers = any(
            not is_null_marker(name)
            and not any(_NUMBER_OR_DATE.fullmatch(record.fields[position]) for record in between)
            and _heads_numbers(fitting, position)
            for position, name in enumerate(header.fields)
            if name.strip()
        )
        signs += heads_numbers
        is_telling = signs > 1 or (heads_numbers and is_next)
        if is_telling and signs > best[1] and len(fitting) * 2 > len(records) - index - 1:
            best = index, signs
    return best


def holds_units(record: Record, below: Sequence[Record]) -> bool:
    """Whether all that it has is words or signs above columns of numbers."""
    rows = [row for row in below if len(row.fields) == len(record.fields) > 1]
    units = [at for at, field in enumerate(record.fields) if field.strip() and not is_null_marker(field)]
    return bool(units) and all(
        not re.search(r"(?<![^\W\d])\d", record.fields[at]) and _heads_numbers(rows, at) for at in units
    )


def _is_set_apart(record: Record, before: Record) -> bool:
    return record.line > before.last_line + 1 or not _filled(before)


def names_are(record: Record, declared: Set[str]) -> bool:
    return bool(declared) and {field.strip().lower() for field in record.fields} - {""} == declared


def _filled(record: Record) -> int:
    return sum(bool(field.strip()) for field in record.fields)


def _is_full(record: Record, width: int, most_filled: int) -> bool:
    """Spreadsheets pad a title with empty fields to the width of the table."""
    is_sparse = most_filled > 2 and _filled(record) * 2 <= most_filled
    return len(record.fields) == width and not is_sparse and any(map(str.strip, record.fields[1:]))


def _could_be_header(record: Record) -> bool:
    names = [field.strip() for field in record.fields]
    while not names[-1]:
        names.pop()
    are_words = not any(_NUMBER_OR_DATE.fullmatch(name) for name in names)
    return are_words and all(names[1:]) and len(set(names)) == len(names)


def _is_prose(record: Record) -> bool:
    """Whether any delimiters are punctuation, each with a space after it."""
    return all(field.startswith(" ") for field in record.fields[1:] if field)


def _is_title(record: Record) -> bool:
    return _is_prose(record) and not re.fullmatch(r"\s*[-+]?[0-9.]+\s*", record.fields[0])


def _heads_numbers(rows: Sequence[Record], position: int) -> bool:
    values = [row.fields[position] for row in rows if row.fields[position].strip()]
    return bool(values) and all(_NUMBER_OR_DATE.fullmatch(value) for value in values)
