"""Write a value for a database. Only the nodes that are listed here are written; any other is declined."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from typing import Any

from sqlglot import exp

from checkmill.compute.database.dialect import MOST_SORT_KEYS, Dialect
from checkmill.compute.database.terms import (
    BOOLEAN,
    DATE,
    DOUBLE,
    LONG,
    TIMESTAMP,
    VOID,
    Guard,
    Term,
    as_instant,
    converted,
    instant_of,
    printed_as,
)
from checkmill.compute.long_texts import as_cut, cut_text
from checkmill.compute.open_decimals import as_trimmed, trimmed_text
from checkmill.compute.questions import DeclinedError
from checkmill.stored_dates import EPOCH
from checkmill.syntax.sql import Expr, cast_type
from checkmill.syntax.types import STRING, WHOLE_BITS, ColumnType

Columns = Mapping[str, Callable[[], Term]]
"""By name. A value is written when it is first used, since that may be declined."""

_SIGNS: dict[type[Expr], str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
# The operation, the arguments, and the type of the result; None for that of the widest argument.
_PLAIN: dict[type[Expr], tuple[str, tuple[str, ...], ColumnType | None]] = {
    exp.Add: ("+", ("this", "expression"), None),
    exp.Mul: ("*", ("this", "expression"), None),
    exp.Neg: ("negative", ("this",), None),
    exp.Abs: ("abs", ("this",), None),
    exp.Floor: ("floor", ("this",), None),
    exp.Ceil: ("ceil", ("this",), None),
    exp.IsNan: ("is_nan", ("this",), BOOLEAN),
    exp.Length: ("length", ("this",), LONG),
    exp.Substring: ("substring", ("this", "start", "length"), STRING),
    exp.Lower: ("ascii_lower", ("this",), STRING),
    exp.Upper: ("ascii_upper", ("this",), STRING),
    exp.Pad: ("pad_right", ("this", "expression", "fill_pattern"), STRING),
    exp.Contains: ("contains", ("this", "expression"), BOOLEAN),
    exp.DPipe: ("concat", ("this", "expression"), STRING),
    exp.DateDiff: ("days_between", ("this", "expression"), LONG),
    exp.RowNumber: ("row_number", (), LONG),
}
# Those of `primitives.py`, by name.
_OWN = {
    "fingerprint": LONG,
    **dict.fromkeys(("make_date", "iso_day"), DATE),
    **dict.fromkeys(("add_microseconds", "utc_instant", "zoned_instant", "iso_instant"), TIMESTAMP),
}
_LONGEST_SQL = 1_000_000


@dataclass
class Rows:
    """What one SELECT reads."""

    source: Expr
    names: Sequence[str]
    """Of the source's columns, quoted."""
    aliases: Iterator[str]
    conditions: list[str] = field(default_factory=list)
    joins: list[Expr] = field(default_factory=list)
    late_conditions: list[str] = field(default_factory=list)
    """Those that test a window, and so stand above the subqueries of `layers`."""
    keys: Sequence[str] = ()
    layers: list[dict[str, str]] = field(default_factory=list)
    """By alias, for each subquery that they take."""
    is_fenced: bool = False
    """Whether those subqueries must not be merged into this one."""
    is_aggregating: bool = False
    """Whether the conditions are written, and the outputs are aggregates, which read every row."""

    def below(self, text: str) -> str:
        """The name of a value that a subquery computes: a window that an aggregate may use, or a costly one."""
        if known := next((alias for each in self.layers for alias, own in each.items() if own == text), None):
            return known
        if not self.layers or any(alias in text for alias in self.layers[-1]):
            self.layers.append({})
        alias = next(self.aliases)
        self.layers[-1][alias] = text
        return alias


class Scope:
    """Writes the values of one SELECT, and adds to `guards` those that they rest on."""

    def __init__(self, dialect: Dialect, rows: Rows, columns: Columns, guards: dict[Guard, None]) -> None:
        self._dialect, self.rows, self.columns, self._guards = dialect, rows, columns, guards

    def term(self, node: Expr) -> Term:
        if type(node) not in _WRITERS:
            raise self._dialect.lacks(node.key)
        term = _WRITERS[type(node)](self, node)
        if len(term.sql) > _LONGEST_SQL:
            raise DeclinedError("its SQL would be too long")
        self._guards.update(dict.fromkeys(term.guards))
        return term

    def value(self, node: Expr) -> Term:
        return self._as_value(self.term(node))

    def plain(self, node: Expr) -> Term:
        """A value that the database can compute with."""
        return self.as_plain(self.value(node))

    def condition(self, node: Expr) -> str:
        return self._as_condition(self.term(node))

    def sortable(self, node: Expr) -> Term:
        if (term := self.value(node)).limit:
            raise DeclinedError(term.limit)
        return term

    def key(self, term: Term) -> Term:
        """With one zero, as the engines have where they group."""
        is_floating = term.type.is_floating and not term.limit
        return replace(term, sql=self._dialect.spell("floating_key", term.sql)) if is_floating else term

    def ordered(self, node: Expr) -> str:
        return f"{self.sortable(node.this).sql} DESC" if isinstance(node, exp.Ordered) else self.sortable(node).sql

    def search(self, node: Expr) -> list[str]:
        """Conditions for a WHERE, where null is as false. With them come wider ones that an index can serve."""
        term = self.term(node)
        kept = [self._as_condition(term), *(each.condition for each in self._guards if each.misleads)]
        return [*term.narrowing, f"({' OR '.join(kept)})" if kept[1:] else kept[0]]

    def _as_value(self, term: Term) -> Term:
        if term.is_condition and not self._dialect.has_booleans:
            return Term(self._as_number(term), BOOLEAN)
        return term

    def _as_number(self, flag: Term) -> str:
        return f"CASE WHEN {self._as_condition(flag)} THEN 1 WHEN NOT {self._as_condition(flag)} THEN 0 END"

    def as_plain(self, term: Term) -> Term:
        name = self._dialect.name
        if term.limit:
            raise DeclinedError(term.limit)
        if term.stands_for:
            raise DeclinedError(f"{name} does not print a {term.stands_for.type.kind} as Spark does")
        if term.finish:
            raise DeclinedError(f"what {name} takes for equal text depends on its collation")
        return term

    def _spelt(self, operation: str, of: ColumnType, *operands: object) -> Term:
        return Term(self._dialect.spell(operation, *operands), of, is_condition=of == BOOLEAN)

    def _constant(self, value: Any, of: ColumnType) -> Term:
        is_instant = isinstance(value, datetime) and value.tzinfo is not None
        return Term(self._dialect.constant(value, of), of, is_instant=is_instant, constant=value)

    def _literal(self, node: Expr) -> Term:
        if node.is_string:
            return self._constant(node.name, STRING)
        if node.is_int:
            return self._constant(int(node.name), LONG)
        return self._constant(float(node.name), DOUBLE)

    def _truth(self, node: Expr) -> Term:
        return Term("(1 = 1)" if node.this else "(1 = 0)", BOOLEAN, is_condition=True)

    def _plain_call(self, node: Expr) -> Term:
        operation, arguments, result = _PLAIN[type(node)]
        if not self._dialect.has(operation):
            raise self._dialect.lacks(operation)
        operands = [self.plain(node.args[each]) for each in arguments]
        return self._spelt(operation, result or self._widest(operands), *(each.sql for each in operands))

    def _widest(self, numbers: Sequence[Term]) -> ColumnType:
        types = [each.type for each in numbers if each.type != VOID]
        if any(not each.is_exact and not each.is_floating for each in types):
            raise self._dialect.lacks("date arithmetic")
        return max(types, key=lambda each: (each.is_floating, each.scale, each.kind == "decimal"), default=VOID)

    def _difference(self, node: Expr) -> Term:
        left, right = self.plain(node.this), self.plain(node.expression)
        of = self._widest([left, right])
        return Term(self._dialect.difference(left, right, of), of)

    def _remainder(self, node: Expr) -> Term:
        left, right = self.plain(node.this), self.plain(node.expression)
        if left.type.kind in WHOLE_BITS:
            return self._spelt("remainder", LONG, left.sql, right.sql)
        if left.type != DOUBLE or right.constant != 1:
            raise self._dialect.lacks("remainder")
        return self._spelt("fraction", DOUBLE, left.sql)

    def _greatest(self, node: Expr) -> Term:
        """Of a number and a constant."""
        left, right = operands = [self.plain(each) for each in (node.this, *node.expressions)]
        return Term(f"CASE WHEN {left.sql} > {right.sql} THEN {left.sql} ELSE {right.sql} END", self._widest(operands))

    def _trim(self, node: Expr) -> Term:
        operation = "trim_end" if node.args.get("position") else "trim"
        unwanted = self.plain(node.expression) if node.expression else self._constant(" ", STRING)
        return self._spelt(operation, STRING, self.plain(node.this).sql, unwanted.sql)

    def _extract(self, node: Expr) -> Term:
        """Only with the fixed patterns of the metrics and the date reader, which mean the same everywhere."""
        text, pattern = self.plain(node.this).sql, node.expression.name
        return Term(self._dialect.extract(text, pattern, int(node.args["group"].name)), STRING)

    def _connective(self, node: Expr) -> Term:
        left, right = self.term(node.this), self.term(node.expression)
        both = self._spelt(node.key, BOOLEAN, self._as_condition(left), self._as_condition(right))
        return replace(both, narrowing=(*left.narrowing, *right.narrowing)) if isinstance(node, exp.And) else both

    def _as_condition(self, term: Term) -> str:
        term = self.as_plain(term)
        return term.sql if term.is_condition or self._dialect.has_booleans else f"({term.sql} = 1)"

    def _negation(self, node: Expr) -> Term:
        if isinstance(inner := node.this.unnest(), exp.Is) and isinstance(inner.expression, exp.Null):
            return self._spelt("is_not_null", BOOLEAN, self.value(inner.this).sql)
        return self._spelt("not", BOOLEAN, self.condition(node.this))

    def _is_null(self, node: Expr) -> Term:
        assert isinstance(node.expression, exp.Null)
        return self._spelt("is_null", BOOLEAN, self.value(node.this).sql)

    def _comparison(self, node: Expr) -> Term:
        sign, left, right = _SIGNS[type(node)], self.value(node.this), self.value(node.expression)
        if left.stands_for and left.type == STRING and sign == "=" and right.constant is not None:
            return self._prints_as(left, [right.constant])
        if left.stands_for and left.stands_for.is_instant and left.type == LONG and right.constant is not None:
            left, right = left.stands_for, self._constant(EPOCH + timedelta(microseconds=right.constant), TIMESTAMP)
        left, right = self.as_plain(left), self.as_plain(right)
        if left.is_instant and not right.is_instant and right.constant is not None:
            right = self._constant(instant_of(right.constant, self._dialect.zone), TIMESTAMP)
        if left.type.is_temporal and (left.type, left.is_instant) != (right.type, right.is_instant):
            raise DeclinedError("it compares dates or timestamps of different types")
        compared = self._spelt(sign, BOOLEAN, left.sql, right.sql)
        return replace(compared, narrowing=tuple(self._narrowing(left, sign, [right.constant])))

    def _among(self, node: Expr) -> Term:
        tested, items = self.value(node.this), [self.plain(each) for each in node.expressions]
        if tested.stands_for:
            return self._prints_as(tested, [each.constant for each in items])
        found = self._in(self.as_plain(tested).sql, [each.sql for each in items])
        return replace(found, narrowing=tuple(self._narrowing(tested, "=", [each.constant for each in items])))

    def _in(self, tested: str, items: Sequence[str]) -> Term:
        """Oracle takes a thousand in a list."""
        lists = [
            self._dialect.spell("in", tested, ", ".join(items[at : at + 1000])) for at in range(0, len(items), 1000)
        ]
        return Term(lists[0] if len(lists) == 1 else f"({' OR '.join(lists)})", BOOLEAN, is_condition=True)

    def _narrowing(self, value: Term, sign: str, constants: Sequence[Any]) -> Iterator[str]:
        if not value.indexed or None in constants:
            return
        if value.type == STRING:
            if sign == "=" and all(each.isascii() for each in constants):  # any character set has them
                yield self._in(value.indexed, [self._dialect.indexed_string(each) for each in constants]).sql
            return
        # An instant's day depends on a zone. The readers take what lies past the calendar's ends for those.
        days = [each.toordinal() for each in constants]
        is_before_a_day = sign == "<" and all(
            not isinstance(each, datetime) or each.time() == time() for each in constants
        )
        first, end = min(days) - value.is_instant, max(days) + value.is_instant + (not is_before_a_day)
        if first > 1 and end < date.max.toordinal():
            for own, day in ((">=", first), ("<", end)):
                if sign == "=" or (sign != "<>" and sign[0] == own[0]):
                    yield self._dialect.spell(own, value.indexed, self._dialect.constant(date.fromordinal(day), DATE))

    def _prints_as(self, text: Term, wanted: Sequence[str]) -> Term:
        """Whether a text that is finished here is among these: so whether its value is among theirs."""
        value = text.stands_for
        if not value or text.limit or value.is_instant:
            return self.as_plain(text)
        values = [own for each in wanted for own in printed_as(each, value.type)]
        if value.type == BOOLEAN:
            text, stand_ins = replace(text, sql=self._as_number(value)), [str(int(each)) for each in values]
        else:
            stand_ins = [self._dialect.stand_in_for(each, value.type) for each in values]
        found = self._in(text.sql, stand_ins) if stand_ins else self._spelt("<>", BOOLEAN, text.sql, text.sql)
        if text.read(None) in wanted:
            return self._spelt("or", BOOLEAN, self._dialect.spell("is_null", text.sql), found.sql)
        return found

    def _simple_case(self, node: Expr) -> Term:
        """Its operand is computed once."""
        tested, branches = self.plain(node.this), node.args["ifs"]
        pairs = [(self.plain(each.this), self.plain(each.args["true"])) for each in branches]
        whens = " ".join(f"WHEN {when.sql} THEN {then.sql}" for when, then in pairs)
        return self._one_of([then for _, then in pairs], f"CASE {tested.sql} {whens} END")

    def _case(self, node: Expr) -> Term:
        if node.this:
            return self._simple_case(node)
        if cut := as_cut(node):
            return self._cut(*cut)
        if number := as_trimmed(node):
            return self._trimmed(self.value(number))
        branches, default = list(node.args["ifs"]), node.args.get("default")
        while isinstance(default, exp.Case) and not default.this:  # parsers limit the depth
            branches, default = [*branches, *default.args["ifs"]], default.args.get("default")
        outcomes = [self.value(each) for each in (*(branch.args["true"] for branch in branches), default) if each]
        if len(outcomes) > 1:
            outcomes = [*map(self.as_plain, outcomes)]
        whens = [
            f"WHEN {self.condition(each.this)} THEN {then.sql}" for each, then in zip(branches, outcomes, strict=False)
        ]
        otherwise = f" ELSE {outcomes[-1].sql}" if default else ""
        return self._one_of(outcomes, f"CASE {' '.join(whens)}{otherwise} END")

    def _one_of(self, outcomes: Sequence[Term], text: str) -> Term:
        typed = [each for each in outcomes if each.type != VOID] or outcomes
        is_number = typed[0].type.is_exact or typed[0].type.is_floating
        of = self._widest(typed) if is_number else typed[0].type
        return replace(typed[0], sql=text, type=of, is_condition=False, constant=None, indexed="", narrowing=())

    def _coalesce(self, node: Expr) -> Term:
        first, *others = values = [self.value(each) for each in (node.this, *node.expressions)]
        if (first.finish or first.limit) and [each.constant for each in others] == [""]:
            # As a cell of an error row. Which of these count as equal matters little.
            stands_for = None if first.limit else first.stands_for
            return Term(first.sql, STRING, finish=lambda fetched: first.read(fetched) or "", stands_for=stands_for)
        return self._one_of(values, f"COALESCE({', '.join(self.as_plain(each).sql for each in values)})")

    def _null_if(self, node: Expr) -> Term:
        value = self.plain(node.this)
        return self._one_of([value], self._dialect.spell("nullif", value.sql, self.plain(node.expression).sql))

    def _cut(self, characters: int, node: Expr) -> Term:
        text = self.value(node)
        if self._dialect.has("cut") and not text.finish and not text.limit:
            return self._spelt("cut", STRING, text.sql, characters)
        return replace(text, finish=lambda fetched: (own := text.read(fetched)) and cut_text(characters, own))

    def _trimmed(self, number: Term) -> Term:
        text = self._dialect.text(replace(number, limit=f"{self._dialect.name} prints this number in its own way"))
        return replace(
            text,
            finish=lambda fetched: (own := text.read(fetched)) and trimmed_text(own),
            limit=number.limit,
            stands_for=None,
        )

    def _cast(self, node: Expr) -> Term:
        to, dialect = cast_type(node), self._dialect
        if node.this.is_string:
            return self._constant(converted(node.this.name, to), to)
        value = self.plain(node.this)
        if value.type == to or (value.type.kind in WHOLE_BITS and to.kind == "decimal" and not to.scale):
            return value
        if value.type.is_exact and to.kind == "decimal" and to.scale >= max(value.type.scale, 1):
            return replace(value, type=to)  # only to meet a wider one, which a database does by itself
        if value.type == BOOLEAN and to.kind in WHOLE_BITS:
            return Term(self._as_number(value), to)
        if to == STRING:
            return dialect.text(value)
        if value.type == STRING and (to == DOUBLE or (to.is_exact and not to.scale)):
            return dialect.from_text(value, to)
        if value.type == TIMESTAMP and to == DATE:
            return self._spelt(
                "day_of", DATE, dialect.spell("wall_clock", value.sql) if value.is_instant else value.sql
            )
        if to == DOUBLE and (value.type.is_exact or value.type.is_floating):
            return Term(dialect.cast(value.sql, to), to)
        if to.is_exact and not to.scale and value.type == DOUBLE:
            return dialect.whole_of_double(value)
        if to.is_exact and not to.scale and value.type.is_exact:  # any fraction has been cut off
            return Term(dialect.cast(value.sql, to), to)
        raise dialect.lacks(f"a {to.kind} from a {value.type.kind}")

    def _count(self, node: Expr) -> Term:
        if isinstance(node.this, exp.Star):
            return self._spelt("count", LONG, "*")
        (counted,) = node.this.expressions
        return self._spelt("count", LONG, f"DISTINCT {self.key(self.sortable(counted)).sql}")

    def _extreme(self, node: Expr) -> Term:
        value = self.sortable(node.this)
        own = f"{node.key}_of_{value.type.kind}"
        return self._one_of([value], self._dialect.spell(own if self._dialect.has(own) else node.key, value.sql))

    def _addend(self, node: Expr) -> Term:
        number = self.plain(node)
        if not self.rows.layers:  # a number less a window's is no larger than one that was guarded before
            self._guards.update(dict.fromkeys(self._dialect.overflow_guards(number)))
        return number

    def _covariance(self, node: Expr) -> Term:
        """Or a variance. Sums of squares, which some databases subtract, would lose most digits."""
        dialect, operands = self._dialect, [self._addend(each).sql for each in (node.this, node.expression) if each]
        operation = "variance" if len(operands) == 1 else "covariance"
        if dialect.has(operation):
            return self._spelt(operation, DOUBLE, *operands)
        is_pair = " AND ".join(dialect.spell("is_not_null", each) for each in operands)
        deviations = [self._deviation(f"CASE WHEN {is_pair} THEN {each} END") for each in operands]
        mean = dialect.spell("avg", f"({deviations[0]} * {deviations[-1]})")
        # The mean of equal numbers may be off in its last digit. Subtracting gives 0, yet keeps a NaN.
        is_flat = " OR ".join(f"{dialect.spell('min', each)} = {dialect.spell('max', each)}" for each in deviations)
        exact = f"({mean} - CASE WHEN {is_flat} THEN {mean} ELSE 0 END)"
        return Term(exact, DOUBLE, finish=lambda fetched: float("nan" if fetched is None else fetched))

    def _deviation(self, number: str) -> str:
        return f"({number} - {self._over(self._dialect.spell('avg', number), self.rows.keys)})"

    def _window(self, node: Expr) -> Term:
        function, order = self.term(node.this), node.args.get("order")
        partition = [self.sortable(each).sql for each in node.args["partition_by"]]
        if isinstance(node.this, exp.Min) and self._dialect.has("first_value"):
            value = self.plain(node.this.this).sql
            first = self._dialect.spell("first_value", value)
            return replace(function, sql=self._over(first, partition, [self._dialect.spell("is_null", value), value]))
        order = [self.ordered(each) for each in order.expressions] if order else []
        return replace(function, sql=self._over(function.sql, partition, order))

    def _over(self, function: str, partition: Sequence[str], order: Sequence[str] = ()) -> str:
        if len(partition) + len(order) > MOST_SORT_KEYS:
            raise DeclinedError(f"it has too many columns for {self._dialect.name} to sort by")
        clauses = [
            f"{name} BY {', '.join(each)}" for name, each in (("PARTITION", partition), ("ORDER", order)) if each
        ]
        return self.rows.below(f"{function} OVER ({' '.join(clauses)})")

    def _primitive(self, node: Expr) -> Term:
        dialect, name, (first, *others) = self._dialect, node.name, node.expressions or [exp.null()]
        match name:
            case "text":
                return dialect.text(self.value(first))
            case "nested_text":
                return dialect.nested_text(self.value(first))
            case "matches":
                return self._spelt(name, BOOLEAN, self.plain(first).sql, dialect.regex(others[0].name))
            case "epoch_microseconds":
                return self._epoch_microseconds(self.plain(first))
            case "unless":
                guard = Guard(self.condition(others[0]), others[1].name, misleads=True)
                return replace(self.term(first), guards=(guard,))
            case "sorted":
                return replace(value := self.value(first), guards=dialect.sorting_guards(value))
            case "quantile":
                return self._spelt(name, DOUBLE, self.plain(first).sql, self.plain(others[0]).sql)
            case "guarded_rows":
                return self._spelt("count_if", LONG, first.name)
        if name not in _OWN:
            raise dialect.lacks(name)
        term = self._spelt(name, _OWN[name], *(self.plain(each).sql for each in node.expressions))
        return replace(term, is_instant=name.endswith("_instant"))

    def _epoch_microseconds(self, moment: Term) -> Term:
        def finish(fetched: Any) -> int | None:
            if (own := converted(fetched, moment.type)) is None:
                return None
            instant = as_instant(own) if moment.is_instant else instant_of(own, self._dialect.zone)
            return (instant - EPOCH) // timedelta(microseconds=1)

        return Term(moment.sql, LONG, finish=finish, stands_for=moment)


_WRITERS: dict[type[Expr], Callable[[Scope, Expr], Term]] = {
    exp.Column: lambda scope, node: scope.columns[node.name](),
    exp.Paren: lambda scope, node: scope.term(node.this),
    exp.Null: lambda scope, node: Term("NULL", VOID),
    exp.Literal: Scope._literal,
    exp.Boolean: Scope._truth,
    **dict.fromkeys(_PLAIN, Scope._plain_call),
    **dict.fromkeys(_SIGNS, Scope._comparison),
    **dict.fromkeys((exp.And, exp.Or), Scope._connective),
    **dict.fromkeys((exp.Cast, exp.TryCast), Scope._cast),
    **dict.fromkeys((exp.Min, exp.Max), Scope._extreme),
    **dict.fromkeys((exp.VariancePop, exp.CovarPop), Scope._covariance),
    exp.Sub: Scope._difference,
    exp.Mod: Scope._remainder,
    exp.Greatest: Scope._greatest,
    exp.Trim: Scope._trim,
    exp.RegexpExtract: Scope._extract,
    exp.Not: Scope._negation,
    exp.Is: Scope._is_null,
    exp.In: Scope._among,
    exp.Case: Scope._case,
    exp.Coalesce: Scope._coalesce,
    exp.Nullif: Scope._null_if,
    exp.Count: Scope._count,
    exp.CountIf: lambda scope, node: scope._spelt("count_if", LONG, scope.condition(node.this)),
    exp.Sum: lambda scope, node: scope._dialect.sum(scope._addend(node.this)),
    exp.Window: Scope._window,
    exp.Anonymous: Scope._primitive,
}
