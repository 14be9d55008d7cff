"""Engines hold timestamps to the microsecond. Where that would make two values one, comparing them is refused."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from sqlglot import exp

from checkmill.compute.lineage import Lineage
from checkmill.compute.protocol import Engine
from checkmill.compute.relation import Relation
from checkmill.compute.statements import aliases_of, star_of
from checkmill.errors import DataError
from checkmill.syntax.sql import Expr, call, cast, column, literal, named, select, sql
from checkmill.syntax.types import Column, ColumnType
from checkmill.wording import listing

MOMENT, DIGITS = "moment", "digits"

_ANY_DIGITS = 'select 1 from $rows where "digits" <> 0 limit 1'
_ANY_TWINS = 'select 1 from $rows group by "moment" having min("digits") <> max("digits") limit 1'
_ANY_CHANGED = """select 1 from (select *, 1 as side from $one union all select *, -1 as side from $other)
    group by "moment" having sum(side) = 0 and sum(side * "digits") <> 0 limit 1"""
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)


@dataclass(frozen=True, eq=False)
class Stored:
    """A column with timestamps, in a source that is not virtual."""

    relation: Relation
    column: Column


Timestamps = Mapping[str, Set[Stored]]
"""By the SQL name of a column, where its timestamps come from."""


def own_timestamps(relation: Relation) -> Timestamps:
    return {each.sql_name: {Stored(relation, each)} for each in relation.columns if each.type.holds("timestamp")}


def behind(timestamps: Timestamps, names: Iterable[str]) -> set[Stored]:
    return {stored for name in names for stored in timestamps.get(name, ())}


def inherited_timestamps(relation: Relation, lineage: Lineage, parents: Sequence[Timestamps]) -> Timestamps:
    def inherited(name: str) -> set[Stored]:
        origins = [lineage.copies[name]] if name in lineage.copies else lineage.derived[name]
        return {stored for place, origin in origins for stored in parents[place].get(origin, ())}

    return {each.sql_name: inherited(each.sql_name) for each in relation.columns if each.type.holds("timestamp")}


def compared_in(tree: Expr, relation: Relation) -> set[str]:
    """The SQL names of the relation's columns that Spark SQL compares with each other, groups, or makes distinct."""
    terms: list[Expr] = []
    for node in tree.walk():
        if isinstance(node, _COMPARISONS) and all(isinstance(side, exp.Column) for side in (node.left, node.right)):
            terms += (node.left, node.right)
        elif isinstance(node, exp.In) and node.args.get("query"):
            terms += (node.this, *node.args["query"].selects)
        elif isinstance(node, exp.Distinct):
            terms += node.parent.selects if isinstance(node.parent, exp.Select) else node.expressions
        elif isinstance(node, exp.SetOperation) and (node.args.get("distinct") or not isinstance(node, exp.Union)):
            terms += (*node.left.selects, *node.right.selects)
        elif isinstance(node, exp.Group) and isinstance(node.parent, exp.Select):
            places = {each.name for each in node.expressions if each.is_int}
            outputs = enumerate(node.parent.selects, 1)
            terms += (*node.expressions, *(each for n, each in outputs if str(n) in places or node.args.get("all")))
        terms += (*(node.args.get("using") or ()), *(node.args.get("partition_by") or ()))
    terms = [aliases_of(each)[0] for each in terms]
    names = {relation.fold(each.name) for each in terms if isinstance(each, exp.Column | exp.Identifier)}
    has_star = any(map(star_of, terms))
    return {each.sql_name for each in relation.columns if has_star or relation.fold(each.name) in names}


def has_lost_digits(engine: Engine, stored: Stored) -> bool:
    """Whether any timestamp of a loaded column was cut."""
    rows = engine.nanoseconds(stored.relation, stored.column)
    return bool(rows and engine.executor.fetch(sql(_ANY_DIGITS, rows=exp.Subquery(this=rows))))


def refuse_twins(engine: Engine, compared: Set[Stored]) -> None:
    """Raises `DataError` if two of these columns' timestamps differ only in nanoseconds. Their sources are loaded."""
    if any(has_lost_digits(engine, each) for each in compared) and engine.executor.fetch(
        sql(_ANY_TWINS, rows=_exact_rows(engine, compared))
    ):
        raise _taken_for_equal(compared)


def refuse_changed_digits(engine: Engine, one: Set[Stored], other: Set[Stored]) -> None:
    """As `refuse_twins`, for columns that should be the same. So twins that both have are no fault."""
    if not any(has_lost_digits(engine, each) for each in {*one, *other}):
        return
    own, others = _exact_rows(engine, one), _exact_rows(engine, other)
    if own and others and engine.executor.fetch(sql(_ANY_CHANGED, one=own, other=others)):
        raise _taken_for_equal({*one, *other})


def _exact_rows(engine: Engine, columns: Set[Stored]) -> Expr | None:
    """The microseconds and the digits of all their timestamps."""
    together: Expr | None = None
    for each in columns:
        rows = engine.nanoseconds(each.relation, each.column)
        if rows is None and not each.column.type.children:
            rows = with_digits(column(each.column.sql_name), literal(0), each.relation.rows)
        if rows is not None:
            rows = with_digits(engine.executor.primitives.epoch_microseconds(column(MOMENT)), column(DIGITS), rows)
            together = exp.Union(this=together, expression=rows, distinct=False) if together else rows
    return together and exp.Subquery(this=together)


def _taken_for_equal(columns: Set[Stored]) -> DataError:
    names = listing(sorted({f"'{each.column.name}'" for each in columns}))
    return DataError(
        f"timestamps in {names} differ only in nanoseconds, and would be taken for equal, since engines hold "
        "microseconds; supply them as text or as numbers, in a schema or, for a table, with customSchema"
    )


def with_digits(moment: Expr, digits: Expr, rows: Expr) -> Expr:
    """As `Engine.nanoseconds` gives them."""
    return select([named(moment, MOMENT), named(digits, DIGITS)], rows)


def digits_in(text: Expr) -> Expr:
    """Of a timestamp's text."""
    return cast(call("rpad", call("regexp_extract", text, "[.,][0-9]{6}([0-9]+)", 1), 3, "0"), ColumnType("integer"))


def digits_cut(moment: Expr, text: Expr) -> Expr:
    """Off the text that a timestamp was read from. Most such text is too short to be worth a regex."""
    cut = "case when $moment is null then null when length($text) < $least then 0 else $digits end"
    return sql(cut, moment=moment, text=text, least=len("25-1-1 0:00:00.0000001"), digits=digits_in(text))


def digits_name(name: str) -> str:
    """For a column that a reader keeps beside one with timestamps."""
    return f"{name} #digits"
