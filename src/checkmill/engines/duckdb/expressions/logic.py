"""Comparisons, and choices between values."""

from collections.abc import Callable

from sqlglot import exp

from checkmill.engines.duckdb.expressions.coercion import comparable, require_ordered, unified
from checkmill.engines.duckdb.expressions.values import BOOLEAN, Scope, Typed
from checkmill.syntax.sql import Expr, call, sql

_EQUALITIES = ("=", "<>", "is not distinct from")


def compare(operator: str, scope: Scope, left: Typed, right: Typed) -> Typed:
    left, right = comparable(scope, left, right, equality=operator in _EQUALITIES)
    return Typed(sql(f"$left {operator} $right", left=left.value, right=right.value), BOOLEAN)


def between(scope: Scope, tested: Typed, low: Typed, high: Typed) -> Typed:
    def within(same: Typed) -> Expr:
        return sql("$a and $b", a=compare(">=", scope, same, low).value, b=compare("<=", scope, same, high).value)

    return Typed(reusing(scope, tested, within), BOOLEAN)


def is_in(scope: Scope, *values: Typed) -> Typed:
    tested, *items = unified(scope, values)
    require_ordered(tested.type)
    return Typed(sql("$tested in ($items)", tested=tested.value, items=[item.value for item in items]), BOOLEAN)


def choose(scope: Scope, conditions: list[Expr], outcomes: list[Typed]) -> Typed:
    """The last outcome is for when no condition holds."""
    *results, default = unified(scope, outcomes)
    branches = [exp.If(this=when, true=then.value) for when, then in zip(conditions, results, strict=True)]
    return Typed(exp.Case(ifs=branches, default=default.value), default.type)


def if_else(scope: Scope, condition: Typed, then: Typed, otherwise: Typed) -> Typed:
    return choose(scope, [condition.value], [then, otherwise])


def nvl2(scope: Scope, tested: Typed, then: Typed, otherwise: Typed) -> Typed:
    return choose(scope, [sql("$tested is not null", tested=tested.value)], [then, otherwise])


def coalesce(scope: Scope, *values: Typed) -> Typed:
    alike = unified(scope, values)
    return Typed(call("coalesce", *(each.value for each in alike)), alike[0].type)


def nullif(scope: Scope, value: Typed, unwanted: Typed) -> Typed:
    def unless_equal(same: Typed) -> Expr:
        equal = compare("=", scope, same, unwanted).value
        return sql("case when $equal then null else $value end", equal=equal, value=same.value)

    return Typed(reusing(scope, value, unless_equal), value.type)


def extreme(function: str, scope: Scope, *values: Typed) -> Typed:
    alike = unified(scope, values, to_text=False)
    require_ordered(alike[0].type)
    return Typed(call(function, *(each.value for each in alike)), alike[0].type)


def reusing(scope: Scope, value: Typed, body: Callable[[Typed], Expr]) -> Expr:
    return scope.let(value.value, lambda same: body(Typed(same, value.type, value.constant)))
