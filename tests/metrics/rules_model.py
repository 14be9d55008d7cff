"""Each rule in plain Python, written from its description. It gives the rows that fail."""

import re
from collections import Counter
from datetime import date
from decimal import Decimal

from tests.metrics.model import number, text


def _cells(test, column):
    return lambda rows, other: [row for row in rows if row[column] is not None and not test(row[column])]


def _day(cell):
    if isinstance(cell, date):
        return cell
    try:
        return date.fromisoformat(cell) if re.fullmatch(r"\d{4}-\d\d-\d\d", text(cell)) else None
    except ValueError:
        return None


def _within(read, low, high):
    return lambda cell: (value := read(cell)) is not None and low <= value <= high


def _is_integer(cell):
    if isinstance(cell, str):
        return bool(re.fullmatch(r"\s*[+-]?\d+(\.0*)?\s*", cell))
    return cell == int(cell)


def _repeated(columns, nulls_fail):
    def failing(rows, other):
        keys = [tuple(row[each] for each in columns) for row in rows]
        times = Counter(keys)
        return [row for row, key in zip(rows, keys, strict=True) if (nulls_fail if None in key else times[key] > 1)]

    return failing


def meaning(cell):
    """Text is a number only if it is written as the number would be."""
    is_plain = not isinstance(cell, str) or re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*)?", cell)
    return Decimal(str(cell)) if cell is not None and is_plain else cell


def _orphans(columns, parent_columns, read=lambda cell: cell):
    def failing(rows, other):
        parents = {tuple(read(row[each]) for each in parent_columns) for row in other}
        keys = (tuple(read(row[each]) for each in columns) for row in rows)
        return [row for row, key in zip(rows, keys, strict=True) if None not in key and key not in parents]

    return failing


def _over_one(rows, other):
    return [row for row in rows if row["s"] is not None and not (number(row["s"]) or 0) > 1]


def _in_order(rows, other):
    return [row for row in rows if None not in (row["i"], row["k"]) and row["i"] > row["k"]]


RULES = {
    "nulls": ("nullRows", ["s", "i"], {}, lambda rows, other: [row for row in rows if None in (row["s"], row["i"])]),
    "unique_text": ("repeatedRows", ["s"], {}, _repeated("s", False)),
    "unique_pair": ("repeatedRows", ["i", "x"], {}, _repeated("ix", False)),
    "key": ("repeatedRows", ["k", "d"], {"countNulls": True}, _repeated("kd", True)),
    "listed_text": ("unlistedRows", ["s"], {"values": ["a", "7", "жук"]}, _cells({"a", "7", "жук"}.__contains__, "s")),
    "listed_whole": ("unlistedRows", ["i"], {"values": ["1.0", 7, "a"]}, _cells({1, 7}.__contains__, "i")),
    "listed_double": ("unlistedRows", ["x"], {"values": [1, 2.5]}, _cells({1, 2.5}.__contains__, "x")),
    "whole_range": ("outOfRangeRows", ["i"], {"low": 0.5, "high": 7}, _cells(_within(number, 0.5, 7), "i")),
    "text_range": ("outOfRangeRows", ["s"], {"high": 2}, _cells(_within(number, -1e9, 2), "s")),
    "date_range": (
        "outOfRangeRows",
        ["d"],
        {"low": "2024-02-29"},
        _cells(_within(_day, date(2024, 2, 29), date.max), "d"),
    ),
    "written_dates": (
        "outOfRangeRows",
        ["s"],
        {"high": "2024-02-28", "format": "yyyy-MM-dd"},
        _cells(_within(_day, date.min, date(2024, 2, 28)), "s"),
    ),
    "matches": ("mismatchedRows", ["s"], {"regex": "[a-z]|0+7"}, _cells(re.compile("[a-z]|0+7").fullmatch, "s")),
    "length": ("wrongLengthRows", ["s"], {"low": 1, "high": 3}, _cells(_within(len, 1, 3), "s")),
    "integer_text": ("wrongTypeRows", ["s"], {"type": "integer"}, _cells(_is_integer, "s")),
    "integer_double": ("wrongTypeRows", ["x"], {"type": "integer"}, _cells(_is_integer, "x")),
    "number": ("wrongTypeRows", ["s"], {"type": "number"}, _cells(lambda cell: number(cell) is not None, "s")),
    "boolean": ("wrongTypeRows", ["s"], {"type": "boolean"}, _cells(lambda cell: cell.lower() in ("no", "1"), "s")),
    "date": ("wrongTypeRows", ["s"], {"type": "date"}, _cells(_day, "s")),
    "email": ("wrongTypeRows", ["s"], {"type": "email"}, _cells("a@b.c".__eq__, "s")),
    "in_order": ("failingRows", [], {"condition": "i <= k"}, _in_order),
    "over_one": ("failingRows", [], {"condition": "s > 1"}, _over_one),
    "text_parent": ("orphanRows", ["s"], {"parent": "other"}, _orphans("s", "s")),
    "pair_parent": ("orphanRows", ["i", "d"], {"parent": "other", "parentColumns": ["k", "d"]}, _orphans("id", "kd")),
    "double_parent": ("orphanRows", ["i"], {"parent": "other", "parentColumns": ["x"]}, _orphans("i", "x")),
    "whole_parent": ("orphanRows", ["s"], {"parent": "other", "parentColumns": ["i"]}, _orphans("s", "i", meaning)),
}
"""By id: the metric, its columns, its parameters, and the model, which takes the rows of the table and of `other`."""


def differences(rows, other, key, compared):
    """The number of failing rows of each kind."""
    found = Counter()
    sides = [{}, {}]
    for side, own in zip(sides, (rows, other), strict=True):
        for row in own:
            side.setdefault(tuple(row[each] for each in key), []).append([row[each] for each in compared])
    for each in {*sides[0], *sides[1]}:
        mine, theirs = (side.get(each, []) for side in sides)
        if len(mine) > 1 or len(theirs) > 1:
            found["with a repeated key"] += sum(len(own) for own in (mine, theirs) if len(own) > 1)
        elif mine != theirs:
            found["changed" if mine and theirs else "missing from other" if mine else "extra in other"] += 1
    return found
