"""PostgreSQL's SQL. Text is given the collation "C", which compares UTF-8 by code points."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta, tzinfo
from typing import Any, ClassVar

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.dialect import SHARED_SPELLINGS, Dialect, Run, at_calendars_end
from checkmill.compute.database.regexes import as_unicode_escape, respelt
from checkmill.compute.database.terms import DOUBLE, Guard, Term
from checkmill.compute.questions import DeclinedError
from checkmill.syntax.types import STRING, WHOLE_BITS
from checkmill.syntax.zones import zone_id

_AS_TEXT = "CAST({0} AS text)"
_WHOLE = ("int2", "int4", "int8")
_MOST_REPEATS = 255
# Compiling saves a tenth of a short query's time. For a long one it takes longer than the scan.
_LONGEST_COMPILED = 4000
_NO_COMPILING = "SELECT set_config(name, 'off', true) FROM pg_catalog.pg_settings WHERE name = 'jit'"
_TIME = "HH24:MI:SS.US"


def _text(template: str) -> str:
    return f'({template} COLLATE "C")'


class PostgresDialect(Dialect):
    name = "PostgreSQL"
    sqlglot = "postgres"
    has_booleans = True
    session_statements = ("SET LOCAL extra_float_digits = 3",)
    spellings: ClassVar[Mapping[str, str | None]] = {
        **SHARED_SPELLINGS,
        "count_if": "COUNT(*) FILTER (WHERE {0})",
        "not_exists": "(NOT EXISTS (SELECT 1 FROM ({0}) AS {1} WHERE {2}))",
        "sum_of_wholes": "SUM({0})",
        "variance": "VAR_POP({0})",
        "covariance": "COVAR_POP({0}, {1})",
        "quantile": "PERCENTILE_CONT({1}) WITHIN GROUP (ORDER BY {0})",
        "is_nan": "({0} = 'NaN')",
        "nearest": "ROUND({0})",
        "floating_stand_in": _text(_AS_TEXT),
        "narrowed": "CAST({0} AS float4)",
        "not_finite": "'{0}'",
        "hex": _text("UPPER(ENCODE({0}, 'hex'))"),
        "fingerprint": "HASHTEXT({0})",
        "matches": "({0} ~ {1})",
        "extract": "COALESCE((REGEXP_MATCH({0}, {1}))[{2}], LEFT({0}, 0))",
        "trim": "BTRIM({0}, {1})",
        "contains": "(STRPOS({0}, {1}) > 0)",
        "cut": "CASE WHEN LENGTH({0}) > {1} THEN LEFT({0}, {1}) || '… [cut from ' || LENGTH({0}) "
        "|| ' characters; MD5 ' || MD5({0}) || ']' ELSE {0} END",
        "text_to_double": "CAST({0} AS float8)",
        "text_to_whole": "CAST({0} AS numeric)",
        "text_of_whole": _text(_AS_TEXT),
        "text_of_boolean": _text(_AS_TEXT),
        "text_of_decimal": _text("CAST(ROUND({0}, {1}) AS text)"),
        "text_of_date": _text("TO_CHAR(CAST({0} AS timestamp), 'YYYY-MM-DD')"),
        "text_of_timestamp": _text(
            "RTRIM(RTRIM(TO_CHAR({0}, CASE WHEN {0} < '0001-01-01' "
            f"""THEN 'YYYY-MM-DD "(BC)" {_TIME}' ELSE 'YYYY-MM-DD {_TIME}' END), '0'), '.')"""
        ),
        "date": "DATE '{0}'",
        "timestamp": "TIMESTAMP '{0}'",
        "instant": "TIMESTAMPTZ '{0}Z'",
        "days_between": "({0} - {1})",
        "day_of": "CAST({0} AS date)",
        "make_date": "MAKE_DATE(CAST({0} AS int), CAST({1} AS int), CAST({2} AS int))",
        "add_microseconds": "(CAST({0} AS timestamp) + {1} * INTERVAL '1 microsecond')",
        "utc_instant": "({0} AT TIME ZONE 'UTC')",
    }
    types: ClassVar[Mapping[str, str]] = {"double": "float8"}

    def __init__(self, zone: tzinfo, is_required: bool) -> None:
        super().__init__(zone, is_required)
        self._is_unicode = True
        # A bare offset would count westwards, and a name such as CET would lose its summer time.
        if (fixed := self.fixed_offset) is not None:
            named = f"INTERVAL '{fixed // timedelta(seconds=1)} seconds'"
        else:
            named = self.string(zone_id(zone)) if "/" in zone_id(zone) else ""
        if named:
            self.learn(dict.fromkeys(("wall_clock", "zoned_instant"), f"({{0}} AT TIME ZONE {named})"))

    def prepare(self, run: Run) -> None:
        ((encoding,),) = run("SELECT current_setting('server_encoding')")
        self._is_unicode = encoding == "UTF8"

    def fetch(self, run: Run, statement: str) -> Sequence[Sequence[Any]]:
        if len(statement) > _LONGEST_COMPILED:
            run(_NO_COMPILING)
        return run(statement)

    def column(self, stored: StoredColumn) -> Term:
        bare, kind, name = self.quoted(stored.name), stored.column.type, stored.name
        value = Term(self.value_of(stored), kind)
        if kind == STRING and (not stored.is_retyped or stored.fetch == _AS_TEXT or stored.declared in _WHOLE):
            if not self._is_unicode:
                return replace(value, limit="the database's encoding is not UTF-8")
            is_text = stored.declared in ("text", "varchar", "bpchar")
            text = _AS_TEXT.format(bare) if stored.is_retyped else value.sql
            return Term(_text(text), kind, indexed=bare if is_text else "")
        if stored.is_retyped and not (stored.declared in ("numeric", *_WHOLE) and kind.kind in ("double", "decimal")):
            raise self.retyped(stored)
        if kind == DOUBLE and stored.is_retyped:
            return Term(self.cast(bare, DOUBLE), kind)
        if kind.kind == "decimal":
            return self.fitted_decimal(stored, bare if stored.declared == "numeric" else f"CAST({bare} AS numeric)")
        if stored.declared in ("date", "timestamp", "timestamptz"):
            outcome = f"of the column '{name}' held infinity or -infinity, read as 9999-12-31 or 0001-01-01"
            zone = " 00:00Z" if stored.is_instant else ""
            is_beyond = f"(({bare} < '0001-01-01{zone}' OR {bare} >= '10000-01-01{zone}') AND ISFINITE({bare}))"
            guards = [
                Guard(f"(NOT ISFINITE({bare}))", outcome, is_notice=True),
                Guard(is_beyond, f"the column '{name}' has dates before the year 1 or after 9999"),
            ]
            if stored.is_instant and not self.has("wall_clock"):
                guards.append(at_calendars_end(stored, f"({bare} NOT BETWEEN '0001-01-03' AND '9999-12-30')"))
            return replace(value, is_instant=stored.is_instant, indexed=bare, guards=tuple(guards))
        if kind.children:
            guard = Guard(f"(ARRAY_NDIMS({bare}) > 1)", f"the column '{name}' has arrays of several dimensions")
            return replace(self.only_shown(value, stored), guards=(guard,))
        return replace(value, is_instant=stored.is_instant)

    def text(self, value: Term) -> Term:
        if self._has_plain_items(value):
            return Term(_text(f"('[' || ARRAY_TO_STRING({value.sql}, ', ', 'null') || ']')"), STRING)
        return super().text(value)

    def nested_text(self, value: Term) -> Term:
        if self._has_plain_items(value):
            return Term(_text(f"CAST(TO_JSON({value.sql}) AS text)"), STRING)
        return super().nested_text(value)

    def has(self, operation: str) -> bool:
        return super().has(operation) and (self._is_unicode or operation != "cut")

    def string(self, text: str) -> str:
        """With an E, a backslash means the same whatever `standard_conforming_strings` is."""
        quoted = "'" + text.replace("'", "''") + "'"
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def double(self, number: float) -> str:
        return f"CAST('{number!r}' AS float8)"

    def regex(self, pattern: str) -> str:
        own = respelt(pattern, as_unicode_escape, r"\Z")
        if any(int(each) > _MOST_REPEATS for each in re.findall(r"(?<=[{,])[0-9]+", own)):
            raise DeclinedError(f"PostgreSQL repeats a part of a regex at most {_MOST_REPEATS} times")
        return self.string(own)

    def _has_plain_items(self, value: Term) -> bool:
        """Whether it is an array of values that PostgreSQL prints as Spark does."""
        return self._is_unicode and any(each.type.kind in ("string", *WHOLE_BITS) for each in value.type.children)


DIALECT = PostgresDialect
