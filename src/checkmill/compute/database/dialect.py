"""The portable core: SQL that no collation or setting can change. A dialect states only how it differs from this."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar

from sqlglot import ErrorLevel, UnsupportedError, exp

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.terms import (
    DOUBLE,
    LONG,
    TIMESTAMP,
    Guard,
    Term,
    as_instant,
    converted,
    printed,
)
from checkmill.compute.questions import DeclinedError
from checkmill.syntax.sql import Expr, cast, identifier, literal, sql
from checkmill.syntax.types import STRING, WHOLE_BITS, ColumnType

Run = Callable[[str], Sequence[Sequence[Any]]]
"""Gives the rows of one statement, in the source's snapshot."""

WIDEST_WHOLE = ColumnType("decimal", 38, 0)
MOST_SORT_KEYS = 250
"""Of a window. The rows that repeat others take two for each column."""

_PORTABLE = {
    "and": "({0} AND {1})",
    "or": "({0} OR {1})",
    "not": "(NOT {0})",
    "is_null": "({0} IS NULL)",
    "is_not_null": "({0} IS NOT NULL)",
    "in": "({0} IN ({1}))",
    **{sign: f"({{0}} {sign} {{1}})" for sign in ("=", "<>", "<", "<=", ">", ">=", "+", "-", "*")},
    "negative": "(-{0})",
    "nullif": "NULLIF({0}, {1})",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "ceil": "(-FLOOR(-{0}))",
    "round": "ROUND({0}, {1})",
    "nearest": "ROUND({0}, 0)",
    "count": "COUNT({0})",
    "count_if": "COUNT(CASE WHEN {0} THEN 1 END)",
    "min": "MIN({0})",
    "max": "MAX({0})",
    "sum": "SUM({0})",
    "avg": "AVG({0})",
    "row_number": "ROW_NUMBER()",
    "fraction": "({0} - SIGN({0}) * FLOOR(ABS({0})))",
    "narrowed": "{0}",
    "floating_key": "{0}",
    "floating_stand_in": "{0}",
}
SHARED_SPELLINGS = {
    "remainder": "({0} % {1})",
    "length": "LENGTH({0})",
    "substring": "SUBSTR({0}, {1}, {2})",
    "concat": "({0} || {1})",
    "trim": "TRIM({0}, {1})",
    "trim_end": "RTRIM({0}, {1})",
    "pad_right": "RPAD({0}, {1}, {2})",
    "contains": "(INSTR({0}, {1}) > 0)",
    "ascii_lower": "LOWER({0})",
    "ascii_upper": "UPPER({0})",
}
"""Common ones, for a dialect whose text is exact."""
_BY_SQLGLOT = {
    "days_between": sql("date_diff('day', $b, $a)", a=exp.var("{0}"), b=exp.var("{1}")),
    "length": sql("length($a)", a=exp.var("{0}")),
    "rtrim": exp.Trim(this=exp.var("{0}"), position="TRAILING"),
    "date": exp.DateStrToDate(this=literal("{0}")),
    "timestamp": exp.TimeStrToTime(this=literal("{0}")),
    "instant": exp.TimeStrToTime(this=literal("{0}+00:00"), zone=literal("UTC")),
}
_FOR_USERS = {
    **dict.fromkeys(("is_nan", "not_finite"), "tell NaN from a number"),
    "matches": "match a regex or read text as Java does",
    "extract": "take text apart as Java does",
    "wall_clock": "tell the time in the job's zone",
    **dict.fromkeys(("levenshtein", "replace", "div"), "compute an edit distance as Spark does"),
    **dict.fromkeys(("year", "quarter", "date arithmetic"), "read a quarter or a day of the year"),
}
_GRID = 2**30


class Dialect:
    """Every method raises `DeclinedError` for what it cannot spell exactly."""

    name: str = "the database"
    sqlglot: str = ""
    """The dialect that writes names, casts, constants and the clauses of a query."""
    spellings: ClassVar[Mapping[str, str | None]] = {}
    """By operation, SQL around the operands that needs no brackets; None for one that is lacking.

    Beyond those of the portable core, the operations are in `values.py`, and `text_of_KIND` prints a type.
    """
    types: ClassVar[Mapping[str, str]] = {}
    """By kind, the name in a cast, which may have a `{precision}` and a `{scale}`."""
    has_booleans: ClassVar[bool] = False
    """Whether a condition is a value, and a boolean value a condition."""
    session_statements: ClassVar[Sequence[str]] = ()
    functions: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    """Those of Python that an embedded database is given."""

    def __init__(self, zone: tzinfo, is_required: bool) -> None:
        self.zone, self.is_required = zone, is_required
        self._templates: dict[str, str | None] = {**_PORTABLE, **self.spellings}

    def prepare(self, run: Run) -> None:
        """Ask the server whatever the SQL depends on."""

    def fetch(self, run: Run, statement: str) -> Sequence[Sequence[Any]]:
        return run(statement)

    def learn(self, spellings: Mapping[str, str | None]) -> None:
        """Those that depend on the server or on the job's zone."""
        self._templates |= spellings

    def has(self, operation: str) -> bool:
        if operation not in self._templates and operation in _BY_SQLGLOT:
            self._templates[operation] = f"({self.written(_BY_SQLGLOT[operation])})"
        return self._templates.get(operation) is not None

    def spell(self, operation: str, *operands: object) -> str:
        if not self.has(operation):
            raise self.lacks(operation)
        return str(self._templates[operation]).format(*operands)

    def lacks(self, operation: str) -> DeclinedError:
        wanted = _FOR_USERS.get(operation, f"compute {operation.replace('_', ' ')} as Spark does")
        return DeclinedError(f"{self.name} cannot {wanted}")

    def written(self, node: Expr, *, pretty: bool = False) -> str:
        try:
            return node.sql(self.sqlglot, pretty=pretty, unsupported_level=ErrorLevel.RAISE)
        except UnsupportedError:
            raise DeclinedError(f"its query cannot be written for {self.name}") from None

    def quoted(self, name: str) -> str:
        return self.written(identifier(name))

    def cast(self, value: str, to: ColumnType) -> str:
        if to.kind in self.types:
            return f"CAST({value} AS {self.types[to.kind].format(precision=to.precision, scale=to.scale)})"
        if not self.has(operation := f"cast to {to}"):
            self.learn({operation: self.written(cast(exp.var("{0}"), to))})
        return self.spell(operation, value)

    def value_of(self, stored: StoredColumn) -> str:
        bare = self.quoted(stored.name)
        return bare if stored.fetch == "{0}" else f"({stored.fetch.format(bare)})"

    def column(self, stored: StoredColumn) -> Term:
        """Its value as the reader would give it. A dialect says which types mean what they do to Spark."""
        if stored.is_retyped:
            raise self.retyped(stored)
        bare = self.quoted(stored.name)
        value = Term(bare if stored.fetch == "{0}" else f"({stored.fetch.format(bare)})", stored.column.type)
        if value.type != STRING:
            return self.only_shown(replace(value, is_instant=stored.is_instant), stored)
        if self.is_required:
            return replace(value, sql=self.spell("rtrim", value.sql)) if stored.is_padded else value
        limit = f"what {self.name} takes for equal text depends on its collation"
        return replace(value, limit=limit, finish=_without_padding if stored.is_padded else None)

    def fitted_decimal(self, stored: StoredColumn, number: str) -> Term:
        """For a column that may hold more than its type here can."""
        kind, name = stored.column.type, stored.name
        value = self.spell("round", number, kind.scale) if stored.is_repaired else number
        is_unfit = f"(NOT (ABS({value}) < 1{'0' * (kind.precision - kind.scale)}))"
        guards = [Guard(is_unfit, f"the column '{name}' has NaN or a number that does not fit {kind}")]
        if stored.is_repaired:
            outcome = f"of the column '{name}' had to be rounded to {kind.scale} decimal places"
            guards.append(Guard(f"({value} <> {number})", outcome, is_notice=True))
        return Term(value, kind, guards=tuple(guards))

    def only_shown(self, value: Term, stored: StoredColumn) -> Term:
        kind = stored.declared or stored.column.type
        return replace(value, limit=f"{self.name} cannot compare the {kind} column '{stored.name}' as Spark does")

    def nested_text(self, value: Term) -> Term:
        raise DeclinedError(f"{self.name} cannot compare values of the type {value.type} as Spark does")

    def retyped(self, stored: StoredColumn) -> DeclinedError:
        return DeclinedError(f"customSchema converts the column '{stored.name}' after it is fetched")

    def constant(self, value: Any, of: ColumnType) -> str:
        """A timestamp with a zone is an instant."""
        if isinstance(value, str):
            if any(each == "\0" or "\ud800" <= each <= "\udfff" for each in value):
                raise DeclinedError(f"one of its texts has a character that cannot be sent to {self.name}")
            return self.string(value)
        if isinstance(value, datetime):
            plain = (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None)
            return self.spell("instant" if value.tzinfo else "timestamp", plain.isoformat(" "))
        if isinstance(value, date):
            return self.spell("date", value.isoformat())
        if isinstance(value, float):
            if not math.isfinite(value):
                raise DeclinedError("one of its numbers is beyond the range of a double")
            return self.double(value)
        return self.decimal(value, of) if of.kind == "decimal" else f"({value})" if value < 0 else str(value)

    def string(self, text: str) -> str:
        return self.written(literal(text))

    def indexed_string(self, text: str) -> str:
        """One that takes the collation of the column that it is compared with."""
        return self.string(text)

    def double(self, number: float) -> str:
        return self.cast(repr(number) if "e" in repr(number) else f"{number!r}e0", DOUBLE)

    def decimal(self, number: Decimal, of: ColumnType) -> str:
        return self.cast(f"'{number:f}'", of)

    def regex(self, pattern: str) -> str:
        """As a constant, for a pattern in the part of RE2's syntax that `parse_regex` writes."""
        raise self.lacks("matches")

    def extract(self, text: str, pattern: str, group: int) -> str:
        """The group of the first match, or else the empty text."""
        return self.spell("extract", text, self.string(pattern), group)

    def text(self, value: Term) -> Term:
        """Where the database prints a value otherwise than Spark, it stands in for its text."""
        kind = value.type
        if value.is_instant and self.has("wall_clock"):
            value = Term(self.spell("wall_clock", value.sql), TIMESTAMP)
        has_exponent = kind.kind == "decimal" and kind.scale > 6
        operation = f"text_of_{'whole' if kind.kind in WHOLE_BITS else kind.kind}"
        if self.has(operation) and not (value.limit or value.is_instant or has_exponent):
            return Term(self.spell(operation, value.sql, kind.scale), STRING)
        if kind.children or kind.kind in ("other", "void"):
            raise DeclinedError(value.limit or f"{self.name} cannot print {kind} as Spark does")

        def finish(fetched: Any) -> str | None:
            if fetched is None:
                return None
            own: Any = bytes.fromhex(converted(fetched, STRING)) if is_hex else converted(fetched, kind)
            return printed(as_instant(own).astimezone(self.zone) if value.is_instant else own, kind)

        is_hex = kind.kind == "binary" and self.has("hex")
        stand_in = self.spell("hex", value.sql) if is_hex else self.stand_in(value)
        # Two instants print alike in the hour that the clock repeats.
        is_ambiguous = value.is_instant and self.fixed_offset is None
        limit = value.limit or (str(self.lacks("wall_clock")) if is_ambiguous else "")
        return Term(stand_in, STRING, finish=finish, stands_for=value, limit=limit)

    def sorting_guards(self, value: Term) -> tuple[Guard, ...]:
        """For values that the database would not keep apart when it sorts or groups them."""
        return ()

    def overflow_guards(self, number: Term) -> tuple[Guard, ...]:
        """For numbers whose sum or square the database would get wrong without failing."""
        return ()

    def stand_in(self, value: Term) -> str:
        return self.spell("floating_stand_in", value.sql) if value.type.is_floating else value.sql

    def stand_in_for(self, constant: Any, of: ColumnType) -> str:
        if isinstance(constant, bytes):
            if not self.has("hex"):
                raise self.lacks("hex")
            return self.string(constant.hex().upper())
        if isinstance(constant, float) and not math.isfinite(constant):
            return self.spell("not_finite", printed(constant, DOUBLE))
        value = self.constant(constant, of)
        return self.stand_in(Term(self.spell("narrowed", value) if of.kind == "float" else value, of))

    @property
    def fixed_offset(self) -> timedelta | None:
        return self.zone.utcoffset(None)

    def from_text(self, text: Term, to: ColumnType) -> Term:
        """The text is spelt as such a number wherever this is evaluated."""
        return Term(self.spell("text_to_double" if to == DOUBLE else "text_to_whole", text.sql), to)

    def whole_of_double(self, number: Term) -> Term:
        is_small = f"(ABS({number.sql}) < {2**53})"
        guard = Guard(f"(NOT {is_small})", f"it has numbers past 2^53, whose digits {self.name} would round")
        return Term(f"CASE WHEN {is_small} THEN {self.cast(number.sql, LONG)} END", LONG, guards=(guard,))

    def difference(self, left: Term, right: Term, of: ColumnType) -> str:
        return self.spell("-", left.sql, right.sql)

    def sum(self, number: Term) -> Term:
        if number.type.is_floating:
            return self._sum_of_doubles(number.sql)
        if number.type.kind == "decimal":
            return Term(self.spell("sum", number.sql), number.type)
        return self.sum_of_wholes(number.sql)

    def sum_of_wholes(self, whole: str) -> Term:
        if self.has("sum_of_wholes"):
            return Term(self.spell("sum_of_wholes", whole), LONG)
        return Term(self.spell("sum", self.cast(whole, WIDEST_WHOLE)), LONG)

    def _sum_of_doubles(self, number: str) -> Term:
        """Each is split into a whole number and steps of 2^-30, which add up exactly, and a tiny rest."""

        def if_small(value: str, otherwise: str = "NULL") -> str:
            return f"CASE WHEN ABS({number}) < {2**53} THEN {value} ELSE {otherwise} END"

        whole = self.spell("nearest", number)
        fraction = f"(({number} - {whole}) * {_GRID})"
        steps = self.spell("nearest", fraction)
        wholes, all_steps = (self.sum_of_wholes(if_small(self.cast(each, LONG))) for each in (whole, steps))
        rests, larges = if_small(f"({fraction} - {steps})"), if_small("0", f"COALESCE({number}, 0)")
        outputs = [self.spell("count", number), *(self.spell("sum", each) for each in (larges, rests))]
        outputs += [wholes.sql, all_steps.sql]

        def finish(count: Any, large: Any, rest: Any, *exact: Any) -> float | None:
            if not int(count):
                return None
            large = math.nan if large is None else float(large)  # SQLite has null for NaN
            if rest is None or not math.isfinite(large):
                return float(large)
            small = Fraction(all_steps.read(*exact[wholes.width :])) + Fraction(float(rest))
            return float(Fraction(large) + wholes.read(*exact[: wholes.width]) + small / _GRID)

        return Term(", ".join(outputs), DOUBLE, finish=finish, width=3 + wholes.width + all_steps.width)


def at_calendars_end(instant: StoredColumn, condition: str) -> Guard:
    """Where Python tells the time in the job's zone, which may be in a year that it lacks."""
    return Guard(condition, f"the column '{instant.name}' has instants at the start of the year 1 or the end of 9999")


def _without_padding(text: Any) -> str | None:
    return None if text is None else str(converted(text, STRING)).rstrip(" ")
