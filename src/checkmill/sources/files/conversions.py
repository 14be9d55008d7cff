"""Read text as a declared type, or as null where it does not fit.

An engine's casts alone would make 1.5 a whole number, round a decimal, and take 1_0, 0x10, 1d or 2023-2-3.
"""

from checkmill.compute.cells import DOUBLE, Cell, only_if
from checkmill.compute.primitives import Primitives
from checkmill.compute.scan import Scan
from checkmill.sources.files.options import ReadOptions
from checkmill.sources.files.spelling import IN_COMMA_STYLE
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.numbers import NUMBER
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, call, cast, extracted, sql
from checkmill.syntax.types import STRING, ColumnType

_NOT_FINITE = r"[ \t]*[+-]?(?:[Nn]a[Nn]|NAN|[Ii]nf(?:inity)?|INF(?:INITY)?)[ \t]*"
_SCIENTIFIC = r"[ \t]*[+-]?[0-9](?:\.[0-9]+)?[eE][+-]?[0-9]{1,3}[ \t]*"


class Converter:
    def __init__(self, options: ReadOptions, primitives: Primitives, scan: Scan) -> None:
        self._options, self._primitives, self._share = options, primitives, scan.share

    def text(self, field: Expr) -> Expr:
        field, nulls = self._share(field), list(dict.fromkeys(["", self._options.null_value]))
        return self._share(sql("case when $field not in ($nulls) then $field end", field=field, nulls=nulls))

    def undeclared(self, text: Expr) -> Expr:
        """With no schema to say which columns hold numbers, the option applies to whatever looks like one."""
        if self._options.decimal_separator == ".":
            return text
        return sql(
            "case when $is_number then $with_point else $text end",
            is_number=self._spelt(text, IN_COMMA_STYLE),
            with_point=call("translate", text, ",.", ".,"),
            text=text,
        )

    def declared(self, text: Expr, to: ColumnType) -> Expr:
        if to == STRING:
            return text
        if to.kind == "boolean":
            truth = "case lower($word) when 'true' then true when 'false' then false end"
            return self._share(sql(truth, word=self._trimmed(text)))
        if to.is_temporal:
            return self._share(self._temporal(text, to))
        if self._options.decimal_separator == ",":
            text = self._share(call("replace", call("replace", text, ".", "?"), ",", "."))
        value = self._share(cast(text, to, or_null=True))
        if to.is_floating:
            return self._share(self._floating(text, value, to))
        return self._share(only_if(self._is_exact(text, to), value))

    def _temporal(self, text: Expr, to: ColumnType) -> Expr:
        pattern = self._options.date_format if to.kind == "date" else self._options.timestamp_format
        is_padded = pattern.text != pattern.text.strip()
        cell = Cell(text if is_padded else self._trimmed(text), STRING, self._primitives, self._share)
        if to.kind == "date":
            return cell.day(pattern)
        if pattern is ISO_TIMESTAMP:  # the usual case, which a cast reads eight times faster
            return sql(  # Spark's takes a zone only after seconds
                """case when $fits and $text >= '0001' then coalesce(try_cast($text as timestamptz),
                    try_cast(left($text, 16) || ':00' || substring($text, 17) as timestamptz)) end""",
                fits=self._spelt(cell.text, pattern.regex),
                text=cell.text,
            )
        return sql("cast($moment as timestamptz)", moment=cell.moment(pattern))

    def _floating(self, text: Expr, value: Expr, to: ColumnType) -> Expr:
        return sql(
            "case when abs($value) < $infinity then $number when $is_word then coalesce($value, $nan) end",
            value=value,
            infinity=cast("Infinity", DOUBLE),
            number=only_if(self._spelt(text, NUMBER), value),
            is_word=self._spelt(text, _NOT_FINITE),
            nan=cast("NaN", to),
        )

    def _is_exact(self, text: Expr, to: ColumnType) -> Expr:
        fraction = rf"[0-9]{{1,{to.scale}}}0*" if to.scale else "0+"
        fits = self._spelt(text, rf"[ \t]*[+-]?(?:[0-9]+\.?|[0-9]*\.{fraction})[ \t]*")
        if to.kind != "decimal":
            return fits
        # Java prints small decimals as 1E-7 and 0E-8.
        return sql(
            """case when $fits then true when $is_scientific then
                length($places) - try_cast($exponent as int) <= $scale or $is_zero end""",
            fits=fits,
            is_scientific=self._spelt(text, _SCIENTIFIC),
            places=extracted(text, "[.]([0-9]*?)0*[eE]", 1),
            exponent=extracted(text, "[eE](.*)", 1),
            scale=to.scale,
            is_zero=self._spelt(text, "[^1-9]+[eE].*"),
        )

    def _trimmed(self, text: Expr) -> Expr:
        return self._share(sql("trim($text, $padding)", text=text, padding=" \t"))

    def _spelt(self, text: Expr, regex: str) -> Expr:
        return self._primitives.matches(text, parse_regex(regex), whole=True)
