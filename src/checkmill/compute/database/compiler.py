"""Write a query for a database. Shared values are put back in their places, so that conditions reach its indexes."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

from sqlglot import exp

from checkmill.compute.cells import missing
from checkmill.compute.database.dialect import Dialect
from checkmill.compute.database.terms import BOOLEAN, VOID, Guard, Term
from checkmill.compute.database.values import Columns, Rows, Scope
from checkmill.compute.questions import DeclinedError
from checkmill.syntax.sql import Expr, call, column, limited, named
from checkmill.syntax.types import STRING

_ALL_ROWS = 2**63 - 1


@dataclass(frozen=True)
class Table:
    rows: Expr
    """The query that gives them."""
    columns: Columns
    names: Sequence[str]
    """Of the columns, quoted."""


class Compiler:
    """For one query, in which the `tables` stand by their names."""

    def __init__(self, dialect: Dialect, tables: Mapping[str, Table], alias: Callable[[int], str]) -> None:
        self._dialect, self._tables = dialect, tables
        self._aliases = map(alias, count())
        self._guards: dict[Guard, None] = {}
        self.guards_apart: dict[str, dict[Guard, None]] = {}
        """By table, those of the rows that are joined to others or stacked with them."""

    def whole_rows(self, select: Expr) -> exp.Select:
        rows, _ = self._from(select)
        return _select(["*"], rows.source, rows.conditions)

    def guards_of(self, select: Expr) -> list[Guard]:
        """Written with no subquery, so that each is SQL on the table's own columns."""
        self._outputs(select, self._from(select)[1])
        return [*self._guards]

    def query(self, select: Expr) -> tuple[exp.Select, list[Term]]:
        rows, scope = self._from(select)
        rows.is_aggregating = any(each.find(exp.AggFunc) for each in select.expressions)
        outputs = self._outputs(select, scope)
        return self._assembled(select, rows, scope, [each.sql for each in outputs]), outputs

    def _from(self, select: Expr, required: Sequence[Expr] = ()) -> tuple[Rows, Scope]:
        """`required` are conditions that an outer query puts on these rows."""
        where = select.args.get("where")
        required = [*required, *_conjuncts(where.this)] if where else required
        rows, columns = self._source(select.args["from_"].this.unnest(), required)
        scope = Scope(self._dialect, rows, columns, self._guards)
        if where:
            for each in scope.search(where.this):
                tests_window = any(alias in each for layer in rows.layers for alias in layer)
                (rows.late_conditions if tests_window else rows.conditions).append(each)
        return rows, scope

    def _source(self, source: Expr, required: Sequence[Expr]) -> tuple[Rows, Columns]:
        if isinstance(source, exp.Table):
            table = self._tables[source.name]
            return Rows(_derived(table.rows), table.names, self._aliases), table.columns
        if isinstance(source, exp.Union):
            return self._stacked(source)
        outputs = source.expressions
        rows, scope = self._from(source, required if isinstance(outputs[0], exp.Star) else ())
        if not source.args.get("group") and not source.args.get("limit"):
            if isinstance(outputs[0], exp.Star):
                shared = {each.alias: _shared(scope, each.this) for each in outputs[1:]}
                for join in source.args.get("joins") or ():
                    shared |= self._joined(join, scope, missing(column(join.this.alias)) in required)
                return rows, ChainMap(shared, scope.columns)  # type: ignore[arg-type]
            if all(isinstance(each, exp.Column) for each in outputs):
                return rows, scope.columns
        return self._over(*self._listed(source, rows, scope, self._outputs(source, scope)))

    def _over(self, query: Expr, terms: Mapping[str, Term]) -> tuple[Rows, Columns]:
        aliases = [each.sql for each in terms.values()]
        return Rows(_derived(query), aliases, self._aliases), _as_columns(terms)

    def _listed(
        self, select: Expr, rows: Rows, scope: Scope, terms: Sequence[Term]
    ) -> tuple[exp.Select, dict[str, Term]]:
        """As a subquery, and each of its outputs as an outer query has it."""
        aliases = [next(self._aliases) for _ in terms]
        listed = [f"{scope.key(term).sql} AS {alias}" for term, alias in zip(terms, aliases, strict=True)]
        outputs = {
            each.alias_or_name: replace(term, sql=alias, constant=None, indexed="", narrowing=())
            for each, term, alias in zip(select.expressions, terms, aliases, strict=True)
        }
        return self._assembled(select, rows, scope, listed), outputs

    def _apart(self, select: Expr) -> tuple[exp.Select, dict[str, Term]]:
        """A query on one table, whose values are to be compared with those of another."""
        outer, self._guards = self._guards, {}
        rows, scope = self._from(select)
        terms = [scope.as_plain(each) for each in self._outputs(select, scope)]
        query, outputs = self._listed(select, rows, scope, terms)
        inner = select
        while not isinstance(inner, exp.Table):
            inner = inner.args["from_"].this.unnest()
        guards, self._guards = self._guards, outer
        own = self.guards_apart.setdefault(inner.name, {})
        own.update((each, None) for each in guards if not each.is_notice)
        return query, {name: replace(each, guards=()) for name, each in outputs.items()}

    def _stacked(self, union: Expr) -> tuple[Rows, Columns]:
        (first, outputs), (second, others) = (self._apart(_sorted(each)) for each in (union.this, union.expression))
        if any(
            one.is_instant != other.is_instant for one, other in zip(outputs.values(), others.values(), strict=True)
        ):
            raise DeclinedError("it compares timestamps with and without a zone")
        return self._over(exp.Union(this=first, expression=second, distinct=False), outputs)

    def _joined(self, join: Expr, scope: Scope, keeps_unmatched_only: bool) -> dict[str, Callable[[], Term]]:
        """For a join of `Scan.is_absent`. As an anti join, it need not first find the different rows."""
        dialect, different = self._dialect, join.this.this.copy()
        different.args["from_"].this.set("this", _sorted(different.args["from_"].this.this))
        if is_anti := keeps_unmatched_only and dialect.has("not_exists"):
            different.set("group", None)
        query, outputs = self._apart(different)
        columns = _as_columns(outputs)
        both = Scope(dialect, scope.rows, ChainMap(columns, scope.columns), self._guards)  # type: ignore[arg-type]
        alias, on = next(self._aliases), both.condition(join.args["on"])
        if is_anti:
            scope.rows.conditions.append(dialect.spell("not_exists", dialect.written(query), alias, on))
            return _as_columns({join.this.alias: Term("NULL", VOID)})
        texts = [each for each in _conjuncts(join.args["on"]) if outputs[each.expression.name].type == STRING]
        if texts and dialect.has("join_key"):
            sides = zip(*(each.iter_expressions() for each in texts), strict=True)
            own, its = (" + ".join(dialect.spell("join_key", both.plain(one).sql) for one in each) for each in sides)
            key = next(self._aliases)
            query, on = (
                limited(_select(["t.*", f"{its} AS {key}"], _derived(query), ()), _ALL_ROWS),
                f"{key} = {own} AND {on}",
            )
        rows = exp.Subquery(this=query, alias=exp.TableAlias(this=exp.var(alias)))
        scope.rows.joins.append(exp.Join(this=rows, side="LEFT", on=exp.var(on)))
        scope.rows.names = [*scope.rows.names, *(each.sql for each in outputs.values())]
        return columns

    def _outputs(self, select: Expr, scope: Scope) -> list[Term]:
        keys = [scope.sortable(each) for each in (select.args.get("group") or exp.Group()).expressions]
        rows = scope.rows
        rows.keys = [*dict.fromkeys(each.sql for each in keys if each.constant is None)]
        outputs = [scope.value(each.unalias()) for each in select.expressions]
        if not rows.layers:
            return outputs
        # Over such a subquery, MariaDB's ONLY_FULL_GROUP_BY knows a key only by its name.
        names = {each: rows.below(each) for each in rows.keys}
        rows.keys = [*names.values()]
        return [replace(each, sql=names.get(each.sql, each.sql)) for each in outputs]

    def _assembled(self, select: Expr, rows: Rows, scope: Scope, outputs: Sequence[str]) -> exp.Select:
        order = [scope.ordered(each) for each in (select.args.get("order") or exp.Order()).expressions]
        source, joins, conditions, names = rows.source, rows.joins, rows.conditions, list(rows.names)
        last = [*outputs, *rows.keys, *order, *rows.late_conditions]
        for place, layer in enumerate(rows.layers):
            later = " ".join([*last, *(text for each in rows.layers[place + 1 :] for text in each.values())])
            kept = [name for name in names if name in later]
            inner = _select(
                [*kept, *(f"{text} AS {alias}" for alias, text in layer.items())], source, conditions, joins
            )
            inner = limited(inner, _ALL_ROWS) if rows.is_fenced else inner
            source, joins, conditions, names = _derived(inner), [], [], [*kept, *layer]
        query = _select(outputs, source, [*conditions, *rows.late_conditions], joins)
        if rows.keys:
            query.set("group", exp.Group(expressions=[exp.var(each) for each in rows.keys]))
        if order:
            query.set("order", exp.Order(expressions=[exp.var(each) for each in order]))
        if limit := select.args.get("limit"):
            query.set("limit", limit.copy())
        return query


def _as_columns(terms: Mapping[str, Term]) -> dict[str, Callable[[], Term]]:
    return {name: partial(replace, each) for name, each in terms.items()}


def _conjuncts(condition: Expr) -> list[Expr]:
    condition = condition.unnest()
    return (
        [one for each in condition.iter_expressions() for one in _conjuncts(each)]
        if isinstance(condition, exp.And)
        else [condition]
    )


def _shared(scope: Scope, value: Expr) -> Callable[[], Term]:
    """A database would match a regex again for each use of a number or a date that is read from text."""

    @cache
    def written(is_aggregating: bool) -> Term:
        term = scope.term(value)
        if not is_aggregating or term.type == BOOLEAN or term.finish or not any(map(_is_regex, value.walk())):
            return term
        scope.rows.is_fenced = True
        return replace(term, sql=scope.rows.below(term.sql))

    return lambda: written(scope.rows.is_aggregating)


def _is_regex(node: Expr) -> bool:
    return isinstance(node, exp.RegexpExtract) or (isinstance(node, exp.Anonymous) and node.name == "matches")


def _select(outputs: Sequence[str], source: Expr, conditions: Sequence[str], joins: Sequence[Expr] = ()) -> exp.Select:
    where = exp.Where(this=exp.var(" AND ".join(conditions))) if conditions else None
    listed = [exp.var(each) for each in outputs]
    return exp.Select(expressions=listed, from_=exp.From(this=source), joins=list(joins) or None, where=where)


def _sorted(select: Expr) -> Expr:
    """With the guards of values that are grouped."""
    outputs = [named(call("sorted", each.unalias()), each.alias) for each in select.expressions]
    return exp.Select(**{**select.args, "expressions": outputs})


def _derived(query: Expr) -> Expr:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.var("t")))
