"""Write a query for a database. Shared values are put back in their places, so that conditions reach its indexes."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count

from sqlglot import exp

from checkmill.compute.database.dialect import Dialect
from checkmill.compute.database.terms import BOOLEAN, Guard, Term
from checkmill.compute.database.values import Columns, Rows, Scope
from checkmill.compute.questions import DeclinedError
from checkmill.syntax.sql import Expr, limited

_ALL_ROWS = 2**63 - 1


class Compiler:
    """For one query. `table` stands for the table's `rows`, whose columns have these quoted `names`."""

    def __init__(
        self,
        dialect: Dialect,
        table: Expr,
        rows: Expr,
        columns: Columns,
        names: Sequence[str],
        alias: Callable[[int], str],
    ) -> None:
        self._dialect, self._table, self._table_rows, self._columns, self._names = dialect, table, rows, columns, names
        self._aliases = map(alias, count())
        self._guards: dict[Guard, None] = {}

    def guards_of(self, select: Expr) -> list[Guard]:
        """Written with no subquery, so that each is SQL on the table's own columns."""
        self._outputs(select, self._from(select)[1])
        return [*self._guards]

    def query(self, select: Expr) -> tuple[exp.Select, list[Term]]:
        rows, scope = self._from(select)
        rows.is_aggregating = any(each.find(exp.AggFunc) for each in select.expressions)
        outputs = self._outputs(select, scope)
        return self._assembled(select, rows, scope, [each.sql for each in outputs]), outputs

    def _from(self, select: Expr) -> tuple[Rows, Scope]:
        rows, columns = self._source(select.args["from_"].this.unnest())
        scope = Scope(self._dialect, rows, columns, self._guards)
        if where := select.args.get("where"):
            for each in scope.search(where.this):
                tests_window = any(alias in each for layer in rows.layers for alias in layer)
                (rows.late_conditions if tests_window else rows.conditions).append(each)
        return rows, scope

    def _source(self, source: Expr) -> tuple[Rows, Columns]:
        if source == self._table:
            return Rows(_derived(self._table_rows), self._names, self._aliases), self._columns
        if not isinstance(source, exp.Select):
            raise DeclinedError("it reads more than the table")
        rows, scope = self._from(source)
        outputs = source.expressions
        if not source.args.get("group") and not source.args.get("limit"):
            if isinstance(outputs[0], exp.Star):
                shared = {each.alias: _shared(scope, each.this) for each in outputs[1:]}
                return rows, ChainMap(shared, scope.columns)  # type: ignore[arg-type]
            if all(isinstance(each, exp.Column) for each in outputs):
                return rows, scope.columns
        terms = [scope.key(each) for each in self._outputs(source, scope)]
        aliases = [next(self._aliases) for _ in terms]
        listed = [f"{term.sql} AS {alias}" for term, alias in zip(terms, aliases, strict=True)]
        columns = {
            each.alias_or_name: partial(replace, term, sql=alias, constant=None, indexed="")
            for each, term, alias in zip(outputs, terms, aliases, strict=True)
        }
        return Rows(_derived(self._assembled(source, rows, scope, listed)), aliases, self._aliases), columns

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
        source, conditions, names = rows.source, rows.conditions, list(rows.names)
        last = [*outputs, *rows.keys, *order, *rows.late_conditions]
        for place, layer in enumerate(rows.layers):
            later = " ".join([*last, *(text for each in rows.layers[place + 1 :] for text in each.values())])
            kept = [name for name in names if name in later]
            inner = _select([*kept, *(f"{text} AS {alias}" for alias, text in layer.items())], source, conditions)
            inner = limited(inner, _ALL_ROWS) if rows.is_fenced else inner
            source, conditions, names = _derived(inner), [], [*kept, *layer]
        query = _select(outputs, source, [*conditions, *rows.late_conditions])
        if rows.keys:
            query.set("group", exp.Group(expressions=[exp.var(each) for each in rows.keys]))
        if order:
            query.set("order", exp.Order(expressions=[exp.var(each) for each in order]))
        if limit := select.args.get("limit"):
            query.set("limit", limit.copy())
        return query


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


def _select(outputs: Sequence[str], source: Expr, conditions: Sequence[str]) -> exp.Select:
    where = exp.Where(this=exp.var(" AND ".join(conditions))) if conditions else None
    return exp.Select(expressions=[exp.var(each) for each in outputs], from_=exp.From(this=source), where=where)


def _derived(query: Expr) -> Expr:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.var("t")))
