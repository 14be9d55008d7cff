"""DuckDB's spelling of the primitives."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from sqlglot import exp

from checkmill.compute.dates import DateReader
from checkmill.compute.duckdb.regexes import Regexes
from checkmill.compute.duckdb.session import Session
from checkmill.compute.nested_texts import as_json
from checkmill.compute.questions import Aggregate
from checkmill.compute.relation import Relation
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.numbers import NUMBER
from checkmill.syntax.regex import JavaRegex, parse_regex
from checkmill.syntax.sql import Expr, Value, call, cast, identifier, literal, sql
from checkmill.syntax.types import STRING, ColumnType

# Java switches to scientific notation at other sizes than DuckDB, but both print the shortest digits.
_MACROS = """
create macro scientific_text(mantissa, exponent, digits) as
    digits[1] || '.' || coalesce(nullif(digits[2:], ''), '0') || 'E' || (
        coalesce(try_cast(exponent as int), 0) + length(split_part(mantissa, '.', 1)) - 1
        - length(replace(mantissa, '.', '')) + length(ltrim(replace(mantissa, '.', ''), '0')));
create macro tiny_decimal_text(digits, scale) as
    digits[1] || if(length(digits) > 1, '.' || digits[2:], '') || 'E' || (length(digits) - 1 - scale);
create macro decimal_text(plain, scale) as case
    when plain is null or not starts_with(ltrim(plain, '-'), '0.000000') then plain
    else if(plain[1] = '-', '-', '') || tiny_decimal_text(coalesce(nullif(ltrim(plain, '-0.'), ''), '0'), scale) end;
create macro floating_text(x) as case
    when abs(x) >= 1e-3 and abs(x) < 1e7 or x = 0 then x::varchar
    when isnan(x) then 'NaN'
    when isinf(x) then if(x > 0, 'Infinity', '-Infinity')
    else if(x < 0, '-', '') || scientific_text(
        split_part(abs(x)::varchar, 'e', 1),
        split_part(abs(x)::varchar, 'e', 2),
        trim(replace(split_part(abs(x)::varchar, 'e', 1), '.', ''), '0')) end;
"""
_LONGEST_SEARCHED = 32
_SAFE_DIGITS = 26  # a trillion such numbers add up within DuckDB's 38 digits


class DuckDBPrimitives:
    def __init__(self, session: Session) -> None:
        session.run_script(_MACROS)
        self._regexes = Regexes(session)

    def text(self, value: Expr, column_type: ColumnType) -> Expr:
        kind = column_type.kind
        if column_type.is_floating:
            return call("floating_text", value)
        if kind == "decimal":
            plain = cast(value, STRING)
            plain = call("replace", plain, ".", "0.") if column_type.precision == column_type.scale else plain
            return call("decimal_text", plain, column_type.scale) if column_type.scale > 6 else plain
        if kind == "timestamp":
            return sql("cast(cast($value as timestamp) as text)", value=value)
        if kind == "binary":
            return call("coalesce", call("try", call("decode", value)), cast(value, STRING))
        return self._printed(value, column_type) if column_type.children else cast(value, STRING)

    def nested_text(self, value: Expr, column_type: ColumnType) -> Expr:
        return as_json(self, value, column_type)

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        return self._regexes.matches(text, regex, whole=whole)

    def number(self, text: Expr) -> Expr:
        """The regex is for the few texts that DuckDB's cast may take wrongly, such as 1_0, +-1 and inf."""
        return sql(
            "case when isfinite($number) and $text >= '-' and not contains($text, '_') then $number "
            "when $number is not null and $is_spelt then $number end",
            number=cast(text, ColumnType("double"), or_null=True),
            text=text,
            is_spelt=self.matches(text, parse_regex(NUMBER), whole=True),
        )

    def is_among(self, value: Expr, domain: Sequence[Value]) -> Expr:
        """Outside a filter, `in` compares each row with each item."""
        items = call("list_value", *domain)
        if len(domain) > _LONGEST_SEARCHED:
            return sql("$value in (select $items)", value=value, items=call("unnest", items))
        # This looks at each entry of a column's dictionary once.
        place = call("list_position", items, value)
        return sql("$place is not null or ($value is null and null)", place=place, value=value)

    def date_reader(self, text: Expr, pattern: DatePattern, share: Callable[[Expr], Expr]) -> DateReader:
        return DateReader(text, pattern, self, share)

    def make_date(self, year: Expr, month: Expr, day: Expr) -> Expr:
        return call("try", call("make_date", year, month, day))

    def make_timestamp(self, day: Expr, microseconds: Expr, offset_seconds: Expr | None) -> Expr:
        wall = sql("cast($day as timestamp) + $time", day=day, time=call("to_microseconds", microseconds))
        if offset_seconds is None:
            return wall
        in_utc = call("timezone", "UTC", sql("$wall - $offset", wall=wall, offset=call("to_seconds", offset_seconds)))
        return sql("coalesce($in_utc, cast($wall as timestamptz))", in_utc=in_utc, wall=wall)

    def epoch_microseconds(self, moment: Expr) -> Expr:
        return call("epoch_us", sql("cast($moment as timestamptz)", moment=moment))

    def sum(self, number: Expr, column_type: ColumnType) -> Aggregate:
        if column_type.is_floating:
            return Aggregate(partial(call, "fsum"), number)
        if column_type.precision <= _SAFE_DIGITS:
            return Aggregate(partial(call, "sum"), number)
        unscaled = sql("cast(replace(cast($number as text), '.', '') as bignum)", number=number)
        return Aggregate(partial(call, "sum"), unscaled, lambda total: Fraction(total) / 10**column_type.scale)

    def fingerprint(self, value: Expr) -> Expr:
        return call("hash", value)

    def condition(self, condition: Condition, relation: Relation) -> Expr:
        from checkmill.compute.duckdb.expressions import translate_condition

        return translate_condition(condition, relation, self)

    def _printed(self, value: Expr, column_type: ColumnType) -> Expr:
        def inner(item: Expr, item_type: ColumnType) -> Expr:
            return call("coalesce", self.text(item, item_type), "null")

        children = column_type.children
        if column_type.kind == "struct":
            fields = [inner(call("struct_extract_at", value, n), child.type) for n, child in enumerate(children, 1)]
            texts = call("list_value", *fields)
        else:
            item = identifier("item")
            if column_type.kind == "map":
                key, entry = (inner(call("struct_extract", item, child.name), child.type) for child in children)
                items, body = call("map_entries", value), call("concat", key, " -> ", entry)
            else:
                items, body = value, inner(item, children[0].type)
            texts = call("list_transform", items, exp.Lambda(this=body, expressions=[item], colon=True))
        opening, closing = "[]" if column_type.kind == "array" else "{}"
        joined = call("concat", literal(opening), call("list_aggregate", texts, "string_agg", ", "), literal(closing))
        return sql("case when $value is not null then $joined end", value=value, joined=joined)
