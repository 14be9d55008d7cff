"""Compare the cells of two columns by what they mean, whatever types hold them."""

from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from decimal import Decimal
from functools import partial

from checkmill.compute.cells import DOUBLE, Cell, compare, only_if
from checkmill.compute.nested_texts import items_text
from checkmill.frozen import frozen
from checkmill.syntax.dates import EXPORTED_TIMESTAMP
from checkmill.syntax.numbers import PADDING
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, all_of, any_of, call, cast, extracted, negation, sql
from checkmill.syntax.types import STRING, WHOLE_BITS, ColumnType

TRUE_WORDS, FALSE_WORDS = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
AT_MIDNIGHT = r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]00:00(:00(\.0+)?)?)?"

_BOOLEAN, _LONG, _FLOAT, _TIMESTAMP = map(ColumnType, ("boolean", "long", "float", "timestamp"))
_PLAIN_PLACES, _FINEST = 6, 38
_FINE_DECIMAL = ColumnType("decimal", 38, _FINEST)
_PLAIN_WHOLE = "-?(0|[1-9][0-9]*)"
_FLOATING = rf"{_PLAIN_WHOLE}(\.[0-9]*)?([eE][+-]?[0-9]+)?|-?\.[0-9]+|(?i:nan|[+-]?inf(inity)?)"
_TIME_OF_DAY = "[0-9]{2}:[0-9]{2}:[0-9]{2}"
_CLOCK_TIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_TIME_OF_DAY}(\.[0-9]{{1,6}})?"


@frozen
class Side:
    """One of two columns that are compared."""

    cell: Cell
    is_untyped: bool
    """Whether its source has nothing but text, as a CSV file does."""
    is_padded: bool
    """Whether its database fills it up with spaces, which its cells lack here, and which an export has."""


def is_spelt(cell: Cell, regex: str) -> Expr:
    return cell.primitives.matches(cell.text, parse_regex(regex), whole=True)


def truth(cell: Cell) -> Expr:
    """The cell as a boolean, or null."""
    if cell.type.kind == "boolean":
        return cell.value
    if cell.type.is_exact or cell.type.is_floating:
        is_true, is_false = (cell.number_in([Decimal(each)]) for each in (1, 0))
    else:
        regexes = (f"{PADDING}(?i:{'|'.join(each)}){PADDING}" for each in (TRUE_WORDS, FALSE_WORDS))
        is_true, is_false = (is_spelt(cell, each) for each in regexes)
    return cell.share(sql("case when $yes then true when $no then false end", yes=is_true, no=is_false))


def comparable(first: Side, second: Side, zone: tzinfo | None) -> tuple[Cell, Cell]:
    """Two cells of one type, which are equal where these mean the same, and null only where these are."""
    one, other = cells = _prepared(first, second), _prepared(second, first)
    if one.type.children and other.type.children:
        return _both(cells, STRING, lambda cell: cell.identity)
    if one.type == other.type == STRING:
        if "other" in (first.cell.type.kind, second.cell.type.kind):
            return _both(cells, STRING, _time_of_day)
        untyped = first.is_untyped, second.is_untyped
        read = _without_empty_fraction if all(untyped) else _null_if_empty if any(untyped) else lambda cell: cell.value
        return _both(cells, STRING, read)
    if STRING in (one.type, other.type):
        of = other.type if one.type == STRING else one.type
        if of == _TIMESTAMP and zone and zone.utcoffset(None) is None:
            return _both(cells, STRING, _time_where_clocks_change)
        return _both(cells, STRING, partial(_as_text, of=of))
    if not (common := _common_type(one.type, other.type)):
        are_exact = one.type.is_exact and other.type.is_exact
        return _both(cells, STRING, partial(_exact_text, scale=_FINEST) if are_exact else lambda cell: cell.text)
    return _both(cells, common, partial(_as_type, to=common))


def are_alike(one: Cell, other: Cell) -> Expr:
    """For two texts that have no type: whether they spell one number, boolean or time. Never null."""
    readings = [partial(_as_text, of=each) for each in (_FINE_DECIMAL, _BOOLEAN)] + [_moment]
    return sql("coalesce($same, false)", same=any_of([compare(read(one), "=", read(other)) for read in readings]))


def are_within(one: Cell, other: Cell, tolerance: Decimal) -> Expr:
    """Whether both are numbers, at most so far apart. Never null."""
    if one.type.is_exact:
        wide = ColumnType("decimal", 38, one.type.scale)
        gap = sql("abs($a - $b)", a=cast(one.value, wide), b=cast(other.value, wide))
        near = replace(one, value=gap, type=wide, own_text=None).number_is("<=", tolerance)
    else:
        # As doubles, 1.01 and 1 are a little more than 0.01 apart. Text may be an id, whose last digits they lack.
        rounding = sql("abs($a) * $unit", a=one.double, unit=cast(repr(2**-51), DOUBLE))
        gap = sql("abs($a - $b) - $rounding", a=one.double, b=other.double, rounding=rounding)
        near = compare(gap, "<=", cast(repr(float(tolerance)), DOUBLE))
        near = all_of([near, compare(sql("abs($a)", a=one.double), "<", 2**50)]) if one.type == STRING else near
    return sql("coalesce($near, false)", near=near)


def _prepared(side: Side, beside: Side) -> Cell:
    """A type that jobs have no name for, such as a time of day or an interval, goes by its text."""
    cell = side.cell
    if cell.type.kind == "other":
        return Cell(cell.text, STRING, cell.primitives, cell.share)
    if cell.type == STRING and beside.is_padded and not side.is_padded:
        return replace(cell, value=cell.share(sql("trim(trailing ' ' from $text)", text=cell.value)))
    return cell


def _both(cells: tuple[Cell, Cell], common: ColumnType, read: Callable[[Cell], Expr]) -> tuple[Cell, Cell]:
    one, other = (Cell(each.share(read(each)), common, each.primitives, each.share) for each in cells)
    return one, other


def _common_type(one: ColumnType, other: ColumnType) -> ColumnType | None:
    """None if they are best compared as text."""
    if one.is_temporal and other.is_temporal:
        return one if one == other else _TIMESTAMP
    if _BOOLEAN in (one, other) and one != other:
        one, other = (_LONG if each == _BOOLEAN else each for each in (one, other))
    if not all(each.is_exact or each.is_floating for each in (one, other)):
        return None
    if one.is_floating or other.is_floating:
        return _FLOAT if _FLOAT in (one, other) and one.is_floating and other.is_floating else DOUBLE
    if one == other or (one.kind in WHOLE_BITS and other.kind in WHOLE_BITS):
        return one if one == other else _LONG
    scale = max(one.scale, other.scale)
    digits = max(19 if each.kind in WHOLE_BITS else each.precision - each.scale for each in (one, other))
    return ColumnType("decimal", digits + scale, scale) if digits + scale <= 38 else None


def _as_type(cell: Cell, to: ColumnType) -> Expr:
    value = cell.number if cell.type == _BOOLEAN else cell.value
    if cell.type == to or (to == _LONG and cell.number_type.kind in WHOLE_BITS):
        return value
    if cell.type == _FLOAT:  # which is the 0.1 that it prints as
        return cast(cell.text, to)
    return cast(value, to, or_null=to == _FLOAT)


def _as_text(cell: Cell, of: ColumnType) -> Expr:
    """One spelling for each value of that type. Text that is no such value stays as it is."""
    if of.is_exact:
        return _exact_text(cell, of.scale)
    is_text, value = cell.type == STRING, cell.value
    if of.is_floating:
        value = only_if(is_spelt(cell, _FLOATING), cast(value, of, or_null=True)) if is_text else value
        value = sql("case when $x = 0 then abs($x) else $x end", x=cell.share(value))
    elif of == _BOOLEAN:
        value = truth(cell)
    elif of == _TIMESTAMP:
        value = _moment(cell)
    elif of.kind == "binary" and is_text:  # as PostgreSQL exports it
        digits = only_if(is_spelt(cell, r"\\x([0-9a-f]{2})*"), sql("substring($text, 3)", text=value))
        printed = cell.primitives.text(cell.share(call("unhex", digits)), of)
        return sql("nullif(coalesce($printed, $text), '')", printed=printed, text=value)
    elif of.kind == "array" and not (item := of.children[0].type).children:
        return items_text(cell, item, partial(_as_text, of=item))
    elif of.kind == "date" and is_text:
        return _where_spelt(cell, AT_MIDNIGHT, sql("substring($text, 1, 10)", text=value))
    else:
        return _null_if_empty(cell)
    printed = cell.primitives.text(cell.share(value), of)
    return sql("coalesce($printed, $text)", printed=printed, text=cell.value) if is_text else printed


def _moment(cell: Cell) -> Expr:
    """A database's time of day is read as a timestamp on 1970-01-01, and so is text for one."""
    if cell.type == STRING:
        dated = "case when substring($text, 3, 1) = ':' then '1970-01-01 ' || $text else $text end"
        cell = replace(cell, value=cell.share(sql(dated, text=cell.value)))
    return cell.moment(EXPORTED_TIMESTAMP)


def _time_where_clocks_change(cell: Cell) -> Expr:
    """One of the two hours that print alike gets a mark. One that the clocks skip fares alike on both sides."""
    primitives, moment = cell.primitives, cell.share(_moment(cell))
    printed = cell.share(primitives.text(moment, _TIMESTAMP))
    is_repeated = negation(compare(primitives.epoch_microseconds(moment), "=", primitives.epoch_microseconds(printed)))
    marked = only_if(is_repeated, sql("$text || ' (repeated hour)'", text=printed))
    on_the_clock = only_if(is_spelt(cell, _CLOCK_TIME), cast(cell.text, _TIMESTAMP, or_null=True))
    written = primitives.text(cell.share(on_the_clock), _TIMESTAMP)
    choices = [written, marked, printed, cell.text] if cell.type == STRING else [marked, written, printed]
    return sql("coalesce($first, $others)", first=choices[0], others=choices[1:])


def _time_of_day(cell: Cell) -> Expr:
    """Other text stays as it is."""
    return _where_spelt(cell, rf"{_TIME_OF_DAY}\.[0-9]*", _without_last_zeros(cell))


def _without_last_zeros(cell: Cell) -> Expr:
    return sql("trim(trailing '.' from trim(trailing '0' from $text))", text=cell.text)


def _exact_text(cell: Cell, scale: int) -> Expr:
    """With no zeros at the end of its fraction. `007` stays as it is, and so is not 7."""
    if cell.type.kind in WHOLE_BITS and scale <= _PLAIN_PLACES:
        return cell.text
    plain = _where_spelt(cell, rf"{_PLAIN_WHOLE}\.[0-9]*", _without_last_zeros(cell))
    if scale <= _PLAIN_PLACES:
        return plain
    # Some writers give such small numbers an exponent, and others do not.
    is_tiny = compare(sql("abs($x)", x=cell.double), "<", cast("1e-6", DOUBLE))
    tiny = sql(
        "case when $x = 0 then '0' else $text end", x=cell.double, text=cell.primitives.text(cell.double, DOUBLE)
    )
    is_tiny = all_of([is_tiny, is_spelt(cell, _FLOATING)]) if cell.type == STRING else is_tiny
    return sql("case when $is_tiny then $tiny else $plain end", is_tiny=is_tiny, tiny=tiny, plain=plain)


def _without_empty_fraction(cell: Cell) -> Expr:
    """A frame with nulls among its whole numbers writes 7 as `7.0`."""
    return _where_spelt(cell, rf"{_PLAIN_WHOLE}\.0+", extracted(cell.text, "^([^.]*)", 1))


def _null_if_empty(cell: Cell) -> Expr:
    """A CSV file cannot tell the two apart."""
    return sql("nullif($text, '')", text=cell.text)


def _where_spelt(cell: Cell, regex: str, value: Expr) -> Expr:
    return sql("case when $spelt then $value else $text end", spelt=is_spelt(cell, regex), value=value, text=cell.text)
