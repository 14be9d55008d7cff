"""Queries over one relation in which each per-row value is computed once."""

from collections.abc import Iterable, Sequence
from copy import copy

from sqlglot import exp

from checkmill.syntax.sql import Expr, all_of, column, grouped, identifier, literal, named, select, sql


class Scan:
    def __init__(self, rows: Expr, taken_names: Iterable[str]) -> None:
        self.rows = rows
        self._conditions: tuple[Expr, ...] = ()
        self._within: Expr | None = None
        self._prefix = "_v"
        folded = [name.lower() for name in taken_names]
        while any(name.startswith(self._prefix) for name in folded):
            self._prefix += "_"
        self._names: dict[Expr, str] = {}
        self._values: dict[str, Expr] = {}
        self._inputs: dict[str, list[str]] = {}
        self._depths: dict[str, int] = {}

    def share(self, value: Expr) -> Expr:
        """Name a per-row value, so that all who use it share one computation."""
        if isinstance(value, exp.Column | exp.Literal | exp.Boolean):
            return value
        if value not in self._names:
            self._add(self._new_name(value), value, [value])
        return column(self._names[value])

    def is_absent(self, values: Sequence[Expr], rows: exp.Select, *, nulls_are_equal: bool = False) -> Expr:
        """Whether a query, which has an output for each of the values, has no row that equals them. Never null.

        It is a join, which a database can hash and spill, where a subquery for each row might be run for each.
        """
        asked = exp.Tuple(expressions=[*values, rows, literal(nulls_are_equal)])
        if asked not in self._names:
            name, outputs = self._new_name(asked), [column(each.alias) for each in rows.expressions]
            keys = [column(f"{name} {place}") for place in range(len(values))]
            listed = [
                *(named(each, key.name) for each, key in zip(outputs, keys, strict=True)),
                named(literal(1), name),
            ]
            test = exp.NullSafeEQ if nulls_are_equal else exp.EQ
            on = [test(this=exp.Paren(this=value), expression=key) for value, key in zip(values, keys, strict=True)]
            different = exp.Subquery(
                this=grouped(select(listed, rows), outputs), alias=exp.TableAlias(this=identifier(name))
            )
            self._add(name, exp.Join(this=different, side="LEFT", on=all_of(on)), values)
        return sql("$found is null", found=column(self._names[asked]))

    def where(self, condition: Expr) -> "Scan":
        """Over only some of the rows. The two go on sharing their values."""
        narrowed = copy(self)
        narrowed._conditions = (*self._conditions, condition)
        return narrowed

    def within(self, condition: Expr) -> "Scan":
        """As `where`, but a window function sees none of the other rows either."""
        narrowed = copy(self)
        narrowed._within = condition
        return narrowed

    def tallied(self, columns: Sequence[str]) -> tuple["Scan", Expr]:
        """Over the different tuples of some of the relation's columns. With it, how many rows have each."""
        tally, times, keys = copy(self), f"{self._prefix} times", [column(each) for each in columns]
        tally.rows = grouped(self.select([*keys, named(sql("count(*)"), times)]), keys)
        tally._conditions, tally._within = (), None
        return tally, column(times)

    def select(self, outputs: Sequence[Expr], where: Expr | None = None) -> exp.Select:
        """A query for these outputs. A value that `where` does not need is computed only for the rows that pass."""
        conditions = [*self._conditions, *([where] if where else ())]
        where = all_of(conditions) if conditions else None
        first = self._needed([self._within]) if self._within else []
        rows = select([exp.Star()], self._with_values(self.rows, first), self._within) if self._within else self.rows
        early = [name for name in self._needed([where]) if name not in first] if where else []
        known = {*first, *early}
        late = [name for name in self._needed(outputs) if name in self._values and name not in known]
        rows = self._with_values(rows, early)
        if where and late:
            rows, where = select([exp.Star()], rows, where), None
        return select(outputs, self._with_values(rows, late), where)

    def source_columns(self, values: Sequence[Expr]) -> set[str]:
        """The relation's columns that these values are computed from."""
        return set(self._needed(values)) - self._values.keys()

    def values_behind(self, values: Sequence[Expr]) -> list[Expr]:
        """They, and the shared values that they are computed from."""
        return [*values, *(self._values[name] for name in self._needed(values) if name in self._values)]

    def _new_name(self, value: Expr) -> str:
        return self._names.setdefault(value, f"{self._prefix}{len(self._names)}")

    def _add(self, name: str, value: Expr, inputs: Sequence[Expr]) -> None:
        self._values[name], self._inputs[name] = value, _columns_in(inputs)
        self._depths[name] = 1 + max((self._depths.get(used, 0) for used in self._inputs[name]), default=0)

    def _with_values(self, rows: Expr, names: Iterable[str]) -> Expr:
        """One subquery for each depth of the shared values among these."""
        layers: dict[int, dict[str, Expr]] = {}
        for name in names:
            if name in self._values:
                layers.setdefault(self._depths[name], {})[name] = self._values[name]
        for _, layer in sorted(layers.items()):
            values = [named(value, name) for name, value in layer.items() if not isinstance(value, exp.Join)]
            rows = select([exp.Star(), *values], rows)
            rows.set("joins", [each for each in layer.values() if isinstance(each, exp.Join)] or None)
        return rows

    def _needed(self, values: Sequence[Expr]) -> list[str]:
        needed = _columns_in(values)
        seen = set(needed)
        for name in needed:
            unseen = [used for used in self._inputs.get(name, ()) if used not in seen]
            seen.update(unseen)
            needed.extend(unseen)
        return needed


def _columns_in(values: Sequence[Expr]) -> list[str]:
    return list(dict.fromkeys(found.name for value in values for found in value.find_all(exp.Column)))
