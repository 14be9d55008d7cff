"""Spark's casts from text. They are lenient, but not in the ways that DuckDB's are."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cache

import duckdb

from checkmill.engines.duckdb.conditions.values import DATE, INTEGER, Scope, Typed, unsupported
from checkmill.syntax.sql import Expr, call, cast, sql
from checkmill.syntax.types import WHOLE_BITS, ColumnType

_BLANK, _BLANK_OR_DELETE = r"[\x00-\x20]*", r"[\x00-\x20\x7f]*"
_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_FLOATING = rf"^{_BLANK}(?:({_DECIMAL})[dDfF]?|([+-]?(?i:inf|infinity)|(?i:nan)|[+-]NaN)){_BLANK}$"
_DATE = r"([+-]?[0-9]{4,7})(?:-([0-9]{1,2})(?:-([0-9]{1,2})(?:[ T](?s:.*))?)?)?"
_TIME = r"([0-9]{1,2})(?::([0-9]{1,2})(?::([0-9]{1,2})(?:\.([0-9]*))?([^0-9](?s:.*?))??)?)?"
_TIMESTAMP = rf"([+-]?[0-9]{{4,6}})(?:-([0-9]{{1,2}})(?:-([0-9]{{1,2}})(?:[ T]{_TIME})?)?)?"
_OFFSET = (
    r"^(?:UTC|GMT|UT)?([+-])(?:([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}))?)?|([0-9]{2})([0-9]{2})([0-9]{2})?)$"
)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?")
_SPECIAL_MOMENT = re.compile(r"\s*(epoch|now|today|tomorrow|yesterday)\b", re.IGNORECASE)


def read_text(scope: Scope, text: Typed, to: ColumnType, *, strict: bool) -> Expr:
    """`strict` is for `try_cast`, which takes no fraction for a whole number."""
    if to.kind in WHOLE_BITS:
        return _whole(scope, text.value, to, strict)
    if to.is_floating:
        plain = call("regexp_extract", text.value, _FLOATING, 0)
        return cast(call("regexp_replace", plain, _FLOATING, r"\1\2"), to, or_null=True)
    if to.kind == "decimal":
        return cast(
            call("regexp_extract", text.value, f"^{_BLANK}({_DECIMAL}){_BLANK}$", 1), to, or_null=True
        )
    if to.is_temporal:
        return _moment(scope, text, to)
    word = call("regexp_extract", text.value, _padded("([A-Za-z01]+)"), 1)
    return scope.sql(
        """case when $word in ('t', 'true', 'y', 'yes', '1') then true
            when $word in ('f', 'false', 'n', 'no', '0') then false end""",
        word=call("lower", word),
    )


def _whole(scope: Scope, text: Expr, to: ColumnType, strict: bool) -> Expr:
    spelling = _padded("([+-]?[0-9]+)" if strict else r"([+-]?(?:[0-9]+\.?|\.))[0-9]*")
    digits = call("regexp_extract", text, spelling, 1)
    # With the fraction's digits gone, `-1.` and `.` become `-1.0` and `.0`, which DuckDB cannot round.
    return cast(digits if strict else call("replace", digits, ".", ".0"), to, or_null=True)


def _moment(scope: Scope, text: Typed, to: ColumnType) -> Expr:
    if isinstance(text.constant, str):
        if special := _SPECIAL_MOMENT.match(text.constant):
            raise unsupported(f"the special {to} '{special[1]}'")
        with suppress(ValueError):
            if _ISO.fullmatch(text.constant):
                moment = datetime.fromisoformat(text.constant)
                # A wall-clock constant suits both kinds of timestamp column, so the comparison is pushed down.
                wall = sql("cast($text as timestamp)", text=moment.isoformat(" "))
                return cast(moment.date().isoformat(), DATE) if to == DATE else wall
    if to == DATE:
        return scope.let(_groups(text.value, _padded(_DATE), 3), lambda groups: _day(scope, groups))
    # A time with no date is on the current day.
    today = sql("cast(current_date as text) || ' \\1\\2'")
    dated = call("regexp_replace", text.value, rf"^(?:T([0-9])|{_BLANK_OR_DELETE}([0-9]{{1,2}}:))", today)
    return scope.let(_groups(dated, _padded(_TIMESTAMP), 8), lambda groups: _timestamp(scope, groups))


def _day(scope: Scope, groups: Expr) -> Expr:
    return scope.primitives.make_date(_number(groups, 1, None), _number(groups, 2, 1), _number(groups, 3, 1))


def _timestamp(scope: Scope, groups: Expr) -> Expr:
    wall = scope.sql(
        """case when $hour < 24 and $minute < 60 and $second < 60 then try(cast($day as timestamp)
            + to_microseconds(cast($hour * 3600 + $minute * 60 + $second as bigint) * 1000000 + $fraction)) end""",
        day=_day(scope, groups),
        hour=_number(groups, 4, 0),
        minute=_number(groups, 5, 0),
        second=_number(groups, 6, 0),
        fraction=cast(call("rpad", _group(groups, 7), 6, "0"), INTEGER),
    )
    zone = call("regexp_replace", _group(groups, 8), f"^{_BLANK}", "")
    # Spark lets the minutes of an offset have one digit.
    zone = call("regexp_replace", zone, r"([+-][0-9]{1,2}):([0-9])$", r"\1:0\2")
    return scope.let(wall, lambda wall: scope.let(zone, lambda zone: _in_zone(scope, wall, zone)))


def _in_zone(scope: Scope, wall: Expr, zone: Expr) -> Expr:
    # An unknown zone fails the query even inside `try`, so the name is looked up first.
    return sql(
        """case when $zone = '' then try(cast($wall as timestamptz))
            when $zone in ('Z', 'UT', 'UTC') then try(timezone('UTC', $wall))
            when regexp_matches($zone, $offset) then try(timezone('UTC', $wall - to_seconds($seconds)))
            when list_contains(string_split($names, ' '), $zone) then try(timezone($zone, $wall)) end""",
        zone=zone,
        wall=wall,
        offset=_OFFSET,
        seconds=scope.let(_groups(zone, _OFFSET, 7), lambda groups: _offset_seconds(scope, groups)),
        names=_zone_names(),
    )


def _offset_seconds(scope: Scope, groups: Expr) -> Expr:
    hours, minutes, seconds = (
        sql("$a + $b", a=_number(groups, with_colons, 0), b=_number(groups, with_colons + 3, 0))
        for with_colons in (2, 3, 4)
    )
    return scope.sql(
        """case when $minutes < 60 and $seconds < 60 and $hours * 3600 + $minutes * 60 + $seconds <= 18 * 3600
            then ($hours * 3600 + $minutes * 60 + $seconds) * case when $sign = '-' then -1 else 1 end end""",
        sign=_group(groups, 1),
        hours=hours,
        minutes=minutes,
        seconds=seconds,
    )


@cache
def _zone_names() -> str:
    with duckdb.connect() as connection:
        rows = connection.execute("select name from pg_timezone_names() order by name").fetchall()
    return " ".join(name for (name,) in rows)


def _padded(regex: str) -> str:
    return f"^{_BLANK_OR_DELETE}{regex}{_BLANK_OR_DELETE}$"


def _groups(text: Expr, regex: str, count: int) -> Expr:
    """A struct of the groups' texts, which are empty where there is no match."""
    return call("regexp_extract", text, regex, call("list_value", *(f"g{n + 1}" for n in range(count))))


def _group(groups: Expr, number: int) -> Expr:
    return call("struct_extract", groups, f"g{number}")


def _number(groups: Expr, number: int, default: int | None) -> Expr:
    found = cast(_group(groups, number), INTEGER, or_null=True)
    return found if default is None else call("coalesce", found, default)
