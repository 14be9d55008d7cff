"""Read JSON as declared types, by the rules for text in any other format.

Spark's parser alone would wrap 200 into a byte, round a decimal, take "1,5" for 15 and 1e40 for an infinite float.
So it gives each value as text. It would also pass a number through a double, so numbers are first made strings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from checkmill.compute.nanoseconds import digits_cut
from checkmill.compute.primitives import Primitives
from checkmill.compute.scan import Scan
from checkmill.compute.spark.columns import schema_text
from checkmill.compute.spark.dialect import spark_sql
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.options import ReadOptions
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.sql import Expr, any_of, call, identifier, sql
from checkmill.syntax.types import STRING, Column, ColumnType

BROKEN = "checkmill_broken_record"

_MARK = "\ufdd0"  # a noncharacter, which starts each string that was a number
_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_NEXT_NUMBER = rf"""\G((?:{_QUOTED}|[^"'0-9IN-]++)*+)(-?[0-9][0-9.eE+-]*+|-?Infinity|NaN)"""
_AS_PARSED = ("binary", "void", "other")


@dataclass(frozen=True)
class Read:
    value: Expr
    is_bad: Expr
    """Never null."""
    digits: Expr | None = None
    """Those that were cut off a timestamp."""


def with_numbers_as_strings(text: Expr) -> Expr:
    return call("regexp_replace", text, _NEXT_NUMBER, f'$1"{_MARK}$2"')


def with_numbers_restored(text: Expr) -> Expr:
    return call("regexp_replace", text, rf'"{_MARK}([\w.+-]+)"', "$1")


def parsed_as(text: Expr, columns: Sequence[Column], kind: str = "json") -> Expr:
    """A struct of the columns, and of `BROKEN`, which is not null if Spark cannot read one of them."""
    options = call("map", "columnNameOfCorruptRecord", BROKEN)
    return call(f"from_{kind}", text, schema_text([*columns, Column(BROKEN, STRING)]), options)


def is_broken(parsed: Expr, text: Expr) -> Expr:
    template = "$flag is not null or ($parsed is null and $text is not null)"
    return sql(template, flag=field_of(parsed, BROKEN), parsed=parsed, text=text)


def field_of(record: Expr, name: str) -> Expr:
    return exp.Dot(this=record, expression=identifier(name))


def as_texts(own: Column) -> Column:
    """Of the same shape, with text for each value."""
    if own.type.children:
        return replace(own, type=replace(own.type, children=tuple(map(as_texts, own.type.children))))
    return own if own.type.kind in _AS_PARSED else replace(own, type=STRING)


class DeclaredReader:
    def __init__(self, options: ReadOptions, primitives: Primitives) -> None:
        self._options, self._primitives = options, primitives

    def record(self, text: Expr, columns: Sequence[Column], scan: Scan) -> tuple[list[Read], Expr]:
        """The value of each column, and whether the text is no record or one of its values does not fit."""
        parsed = scan.share(parsed_as(with_numbers_as_strings(text), [as_texts(each) for each in columns]))
        fields = [self._read(field_of(parsed, each.name), each.type, scan, 0) for each in columns]
        return fields, any_of([is_broken(parsed, text), *(each.is_bad for each in fields)])

    def _read(self, raw: Expr, to: ColumnType, scan: Scan, depth: int) -> Read:
        if to.kind == "struct":
            fields = {each.name: self._read(field_of(raw, each.name), each.type, scan, depth) for each in to.children}
            record = call("named_struct", *(part for name, each in fields.items() for part in (name, each.value)))
            value = spark_sql("if($raw is null, null, $record)", raw=raw, record=record)
            return Read(value, any_of([each.is_bad for each in fields.values()]))
        if to.children:
            name = exp.Var(this=f"item{depth}")
            item = self._read(name, to.children[-1].type, _Unshared(), depth + 1)
            each = "transform($raw, $name -> $item)"
            each = each if to.kind == "array" else "transform_values($raw, (unused, $name) -> $item)"
            items = raw if to.kind == "array" else call("map_values", raw)
            bad_value = spark_sql("exists($items, $name -> $test) is true", items=items, name=name, test=item.is_bad)
            return Read(spark_sql(each, raw=raw, name=name, item=item.value), bad_value)
        if to.kind in _AS_PARSED:
            return Read(raw, exp.false())
        if to == STRING:
            return Read(_text(scan.share(raw)), exp.false())
        value = scan.share(self._scalar(scan.share(raw), to, scan))
        digits = digits_cut(value, raw) if to.kind == "timestamp" else None
        return Read(value, sql("$value is null and $raw is not null", value=value, raw=raw), digits)

    def _scalar(self, raw: Expr, to: ColumnType, scan: Scan) -> Expr:
        text = scan.share(call("replace", raw, _MARK, ""))
        value = Converter(self._options, self._primitives, scan).declared(text, to)
        if to.kind != "timestamp" or self._options.timestamp_format is not ISO_TIMESTAMP:
            return value
        # A whole number counts seconds. More digits than these would be milliseconds, or worse.
        return spark_sql(
            "if($raw rlike $seconds, timestamp_seconds(bigint($text)), $value)",
            raw=raw,
            seconds=rf"\A{_MARK}-?[0-9]{{1,11}}\z",
            text=text,
            value=value,
        )


def _text(raw: Expr) -> Expr:
    """As Spark's parser gives it: a number with a fraction as its double prints, and a container as JSON."""
    return spark_sql(
        """case when not contains($raw, $mark) then $raw when not startswith($raw, $mark) then $container
            when $raw rlike '[.eE]' then string(double(substr($raw, 2))) else substr($raw, 2) end""",
        raw=raw,
        mark=_MARK,
        container=with_numbers_restored(raw),
    )


class _Unshared(Scan):
    """Within a lambda, a value cannot become a column."""

    def __init__(self) -> None:
        pass

    def share(self, value: Expr) -> Expr:
        return value
