"""A metric's `result` where the database cannot hold it: NULL, with an infinity named in `additional_result`."""

import math

import sqlalchemy as sa

from checkmill.databases.base import Database

_NAMES = ("Infinity", "-Infinity", "NaN")


def holds(database: Database, number: float) -> bool:
    return math.isfinite(number) or (database.holds_nan if math.isnan(number) else database.holds_infinity)


def name_of(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def stored_result(database: Database, result: float, note: str | None) -> tuple[float | None, str | None]:
    if holds(database, result):
        return result, note
    # NaN is named only when its note could be taken for a name.
    if database.holds_infinity or (math.isnan(result) and not (note or "").startswith(_NAMES)):
        return None, note
    return None, name_of(result) + ("" if note is None else f": {note}")


def read_result(database: Database, result: float | None, note: str | None) -> tuple[float, str | None]:
    if result is not None:
        return result, note
    name, separator, rest = (note or "").partition(": ")
    if database.holds_infinity or name not in _NAMES:
        return math.nan, note
    return float(name), rest if separator else None


def has_result(database: Database, table: sa.Table) -> sa.ColumnElement[bool]:
    """True for a row of a metric table whose result is not NaN."""
    if database.holds_infinity:
        return database.is_number(table.c.result)
    named = (table.c.additional_result.like(sa.literal_column(f"'{name}%'")) for name in _NAMES[:2])
    return sa.or_(database.is_number(table.c.result), *named)
