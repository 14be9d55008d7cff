"""The few conditions of Spark SQL whose meaning is sure in a database: plain tests of columns, against like values."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal

from sqlglot import exp

from checkmill.compute.cells import DOUBLE, Cell, Comparison, compare, missing, only_if, present
from checkmill.compute.database.terms import BOOLEAN, DATE, LONG, TIMESTAMP
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, all_of, any_of, call, cast, literal, negation, sql
from checkmill.syntax.types import STRING

Constant = str | bool | Decimal | date

_DEEPEST = 16
_SIGNS: dict[type[Expr], Comparison] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED: dict[Comparison, Comparison] = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MOMENT = re.compile(_DAY.pattern + r"(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?")
_NUMBER = re.compile(r"[0-9]{1,19}(?:\.[0-9]{1,18})?")
_READERS = {"date": DATE, "to_date": DATE, "timestamp": TIMESTAMP, "to_timestamp": TIMESTAMP}
_LIKE_PART = re.compile(r"\\[\\%_]|[^\\]")


def unless(value: Expr, is_unusual: Expr, reason: str) -> Expr:
    """A value that is right unless some row is unusual. Whatever rests on it is then declined."""
    return call("unless", value, is_unusual, reason)


class Conditions:
    def __init__(self, relation: Relation, primitives: Primitives, zone: tzinfo) -> None:
        self._relation, self._primitives, self._zone = relation, primitives, zone

    def translate(self, node: Expr, depth: int = 0) -> Expr:
        if depth > _DEEPEST:
            raise DeclinedError("its filter is nested too deeply")
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            operands = [self.translate(each, depth + 1) for each in node.flatten()]
            return all_of(operands) if isinstance(node, exp.And) else any_of(operands)
        if isinstance(node, exp.Not):
            return negation(self.translate(node.this, depth + 1))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            tested = self.translate(node.this, depth + 1)
            return sql("coalesce($test, false)", test=tested if node.expression.this else negation(tested))
        if isinstance(node, exp.Boolean):
            return literal(bool(node.this))
        if isinstance(node, exp.Column) and (flag := self._cell(node)).type == BOOLEAN:
            return flag.value
        if test := self._test(node):
            return negation(test) if node.args.get("negate") else test
        raise _unsure(node)

    def _test(self, node: Expr) -> Expr | None:
        if type(node) in _SIGNS:
            return self._comparison(node.this, _SIGNS[type(node)], node.expression)
        if isinstance(node, exp.NEQ):
            return negation(self._comparison(node.this, "=", node.expression))
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            low, high = node.args["low"], node.args["high"]
            return all_of([self._comparison(node.this, ">=", low), self._comparison(node.this, "<=", high)])
        if isinstance(node, exp.In) and node.expressions:
            return self._among(node)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return self._is_null(node.this)
        if isinstance(node, exp.NullSafeEQ):
            return self._is_same(node.this, node.expression)
        if isinstance(node, exp.Like | exp.RegexpLike) and node.expression.is_string:
            return self._match(node)
        return None

    def _cell(self, node: Expr) -> Cell:
        node = node.unnest()
        if isinstance(node, exp.Column) and not node.table:
            found = self._relation.locate(node.name)
            return Cell(found.value, found.type, self._primitives, lambda value: value)
        is_length = _name(node) in ("length", "char_length", "character_length") and len(node.expressions) == 1
        if is_length and (text := self._cell(node.expressions[0])).type == STRING:
            return Cell(sql("length($text)", text=text.value), LONG, self._primitives, text.share)
        raise _unsure(node)

    def _is_null(self, node: Expr) -> Expr:
        if _name(node) != "timestamp" or len(node.expressions) != 1:
            return missing(self._cell(node).value)
        # Text that is compared with a date in quotes is tested so, for cells that are no dates.
        if (text := self._cell(node.expressions[0])).type != STRING:
            raise _unsure(node)
        is_other = all_of([present(text.value), negation(text.is_date(ISO_TIMESTAMP))])
        return unless(missing(text.value), is_other, "its filter takes text for dates, and not all of it is ISO 8601")

    def _comparison(self, left: Expr, sign: Comparison, right: Expr) -> Expr:
        if _constant(left) is not None and _constant(right) is None:
            return self._comparison(right, _MIRRORED[sign], left)
        cell = self._cell(left)
        if (constant := _constant(right)) is None:
            other = self._cell(right)
            # A database that has NaN takes it for the greatest number, as Spark does.
            is_alike = cell.type == other.type and cell.type.kind in ("string", "date", "timestamp", "double")
            if is_alike or (cell.type.is_exact and other.type.is_exact):
                return compare(cell.value, sign, other.value)
        elif cell.type.is_exact and isinstance(constant, Decimal):
            return cell.number_is(sign, constant)
        elif cell.type == BOOLEAN and isinstance(constant, bool) and sign == "=":
            return cell.value if constant else negation(cell.value)
        elif value := self._like(cell, constant):
            return _with_nan(cell, sign, value) if cell.type.is_floating else compare(cell.value, sign, value)
        raise _unsure(left.parent or left)

    def _is_same(self, left: Expr, right: Expr) -> Expr:
        if isinstance(right, exp.Null):
            return missing(self._cell(left).value)
        are_null = [literal(False) if _constant(each) is not None else self._is_null(each) for each in (left, right)]
        return sql("coalesce($equal, $nulls)", equal=self._comparison(left, "=", right), nulls=all_of(are_null))

    def _among(self, node: Expr) -> Expr:
        cell = self._cell(node.this)
        constants = [_constant(each) for each in node.expressions if not isinstance(each, exp.Null)]
        numbers = [each for each in constants if isinstance(each, Decimal)]
        if not constants:
            raise _unsure(node)
        if cell.type.is_exact and len(numbers) == len(constants):
            found = cell.number_in(numbers)
        else:
            # In a list, Spark takes dates for text where they meet text, and 32-bit numbers for what they meet.
            is_sure = cell.type in (STRING, DOUBLE) or (cell.type == DATE and len(set(map(type, constants))) == 1)
            values = [self._like(cell, each) for each in constants]
            if not is_sure or None in values:
                raise _unsure(node)
            found = sql("$tested in ($values)", tested=cell.value, values=values)
        return found if len(constants) == len(node.expressions) else only_if(found, literal(True))

    def _like(self, cell: Cell, constant: Constant | None) -> Expr | None:
        """The constant in the cell's type, if that is how Spark compares them."""
        if cell.type == STRING:
            return literal(constant) if isinstance(constant, str) else None
        if cell.type.is_floating and isinstance(constant, Decimal):
            return cast(repr(float(constant)), DOUBLE) if cell.type == DOUBLE or abs(constant) < 2**24 else None
        if isinstance(constant, str) and cell.type.is_temporal:
            constant = _temporal(constant, is_day=cell.type == DATE)
        if cell.type == DATE and type(constant) is date:
            return cast(constant.isoformat(), DATE)
        if cell.type == TIMESTAMP and isinstance(constant, date):
            moment = constant if isinstance(constant, datetime) else datetime.combine(constant, time())
            return None if self._is_near_a_gap(moment) else cast(moment.isoformat(" "), TIMESTAMP)
        return None

    def _is_near_a_gap(self, moment: datetime) -> bool:
        """A time that the clock skips is read as a later one, which puts times out of their order."""
        if not 1 < moment.year < 9999:
            return False
        before, after = (moment + timedelta(hours=hours) for hours in (-2, 1))
        return (self._zone.utcoffset(before) or timedelta()) < (self._zone.utcoffset(after) or timedelta())

    def _match(self, node: Expr) -> Expr | None:
        cell, pattern = self._cell(node.this), node.expression.name
        parts = _LIKE_PART.findall(pattern)
        if cell.type != STRING or (isinstance(node, exp.Like) and "".join(parts) != pattern):
            return None
        try:
            regex = parse_regex(_like_as_regex(parts) if isinstance(node, exp.Like) else pattern)
        except ValueError as error:
            raise DataError(str(error)) from None
        return self._primitives.matches(cell.value, regex, whole=isinstance(node, exp.Like))


def _constant(node: Expr) -> Constant | None:
    node = node.unnest()
    if isinstance(node, exp.Neg):
        number = _constant(node.this)
        return number.copy_negate() if isinstance(number, Decimal) else None
    if isinstance(node, exp.Boolean):
        return bool(node.this)
    if isinstance(node, exp.Literal):
        return node.name if node.is_string else Decimal(node.name) if _NUMBER.fullmatch(node.name) else None
    if isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("date", "timestamptz"):
        return _temporal(node.this.name, is_day=node.to.is_type("date"))
    if _name(node) in _READERS and len(node.expressions) == 1 and node.expressions[0].is_string:
        return _temporal(node.expressions[0].name, is_day=_READERS[_name(node)] == DATE)
    return None


def _temporal(text: str, *, is_day: bool) -> date | None:
    try:
        if (_DAY if is_day else _MOMENT).fullmatch(text):
            return (date if is_day else datetime).fromisoformat(text)
    except ValueError:
        pass
    return None


def _with_nan(cell: Cell, sign: Comparison, constant: Expr) -> Expr:
    """To Spark, NaN is greater than any number."""
    is_nan, compared = sql("isnan($x)", x=cell.value), compare(cast(cell.value, DOUBLE), sign, constant)
    return any_of([is_nan, compared]) if sign in (">", ">=") else all_of([negation(is_nan), compared])


def _like_as_regex(parts: Sequence[str]) -> str:
    return "(?s)" + "".join({"%": ".*", "_": "."}.get(each, f"\\x{{{ord(each[-1]):x}}}") for each in parts)


def _name(node: Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _unsure(node: Expr) -> DeclinedError:
    """The text of a condition may hold a sensitive value, so it is not quoted."""
    names = ", ".join(dict.fromkeys(each.name for each in node.find_all(exp.Column)))
    what = f"calls {_name(node)}()" if _name(node) else f"tests {names}" if names else "is written"
    return DeclinedError(f"its filter {what} in a way whose meaning is not sure in the database")
