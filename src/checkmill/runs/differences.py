"""The query that sets two sources side by side, by their key, and has a row for each key on which they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.cells import Cell, compare, missing, only_if, present
from checkmill.compute.executor import ROWS, as_columns, numbered_columns
from checkmill.compute.meanings import are_alike, are_within
from checkmill.compute.nanoseconds import Stored, behind
from checkmill.compute.primitives import Primitives
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.across_sources import DifferingRows
from checkmill.metrics.entries import RegularMetric
from checkmill.runs.plan import Planner, in_error_row
from checkmill.secrets import MASK
from checkmill.syntax.sql import (
    Expr,
    all_of,
    any_of,
    call,
    cast,
    column,
    grouped,
    literal,
    named,
    negation,
    record,
    select,
    sql,
    subquery,
)
from checkmill.syntax.types import STRING, Column, ColumnType
from checkmill.wording import did_you_mean, distinct_names, listing

_LONG = ColumnType("long")
_IS_OWN, _OWN, _OTHERS = column("is own"), column("own"), column("others")
_IS_PAIR = all_of([compare(_OWN, "=", 1), compare(_OTHERS, "=", 1)])
_REPEATED = [sql("case when $rows > 1 then $rows else 0 end", rows=each) for each in (_OWN, _OTHERS)]
_KINDS = {
    "missing from {}": sql("count_if($own = 1 and $others = 0)", own=_OWN, others=_OTHERS),
    "extra in {}": sql("count_if($own = 0 and $others = 1)", own=_OWN, others=_OTHERS),
    "with a repeated key": sql("sum($own + $others)", own=_REPEATED[0], others=_REPEATED[1]),
    "changed": sql("count_if($is_pair)", is_pair=_IS_PAIR),
}
_MOST_COLUMNS_NAMED = 10


@frozen
class _Pair:
    """A column of both sources."""

    name: str
    own: Cell
    other: Cell
    is_sensitive: bool
    has_numbers: bool
    """Whether a tolerance applies."""
    is_untyped: bool
    """Whether neither source says what its text stands for."""
    timestamps: tuple[set[Stored], set[Stored]]


class Differences:
    """Raises `DataError` if the two sources cannot be compared."""

    failing = sql("sum(greatest($own + $others, 1))", own=_REPEATED[0], others=_REPEATED[1])
    """The number of failing rows of all kinds."""

    def __init__(self, entry: RegularMetric, own: Planner) -> None:
        assert isinstance(entry.params, DifferingRows)
        self._entry, self._params, self._primitives = entry, entry.params, own.primitives
        self._sides = own, own.beside(entry.params.other)
        self._keys = [self._pair(name, is_key=True) for name in (*entry.columns, *entry.group_by)]
        self._values = [self._pair(name, is_key=False) for name in self._compared()]
        if hidden := [each.name for each in self._keys[len(entry.columns) :] if each.is_sensitive]:
            raise DataError(
                f"the column '{hidden[0]}' is sensitive in {entry.params.other}, so it cannot be grouped by"
            )
        self._key_columns = numbered_columns("key", [each.own.value for each in self._keys])
        self._value_columns = numbered_columns("value", [each.own.value for each in self._values])
        self._changed = numbered_columns("changed", self._value_columns)
        self._own_values, self._other_values = (numbered_columns(each, self._changed) for each in ("own", "other"))
        self._stacked = self._stack()
        self.expectation = f"the rows to be those of {entry.params.other}"
        self.kinds = {kind.format(entry.params.other): count for kind, count in _KINDS.items()}
        """What is wrong with the failing rows, and the aggregate that counts each kind."""
        self.details = [sql("count_if($changed = 1)", changed=each) for each in self._changed]

    @property
    def timestamps(self) -> list[tuple[set[Stored], set[Stored]]]:
        """Where those of each column come from, in the two sources."""
        return [each.timestamps for each in (*self._keys, *self._values) if all(each.timestamps)]

    def relation(self, *, skips_equal_hashes: bool) -> Relation:
        """An engine, whose hashes have 64 bits, first finds the few keys that are worth comparing."""
        rows = self._stacked
        if skips_equal_hashes:
            rows = select(
                [exp.Star()], rows, exp.In(this=self._hash_of_key(), query=exp.Subquery(this=self._suspects()))
            )
        sides = (compare(_IS_OWN, "=", 1), compare(_IS_OWN, "=", 0))
        counts = as_columns([sql("count_if($side)", side=each) for each in sides], [_OWN, _OTHERS])
        values = [sql("max($value)", value=only_if(side, each)) for side in sides for each in self._value_columns]
        outputs = [*self._key_columns, *counts, *as_columns(values, [*self._own_values, *self._other_values])]
        scan = Scan(grouped(select(outputs, rows), self._key_columns), ())
        changed = [self._is_changed(place, scan) for place in range(len(self._values))]
        flags = [sql("case when $changed then 1 else 0 end", changed=each) for each in changed]
        kept = [*self._key_columns, _OWN, _OTHERS, *self._own_values, *self._other_values]
        query = scan.select([*kept, *as_columns(flags, self._changed)], any_of([negation(_IS_PAIR), *changed]))
        types = [*(each.own.type for each in self._keys), _LONG, _LONG, *(each.own.type for each in self._values * 2)]
        columns = zip([*kept, *self._changed], [*types, *[_LONG] * len(flags)], strict=True)
        watches = tuple(watch for side in self._sides for watch in side.relation.watches)
        return Relation(tuple(Column(each.name, of) for each, of in columns), query, True, watches=watches)

    def group_keys(self, scan: Scan) -> list[Expr]:
        start = len(self._entry.columns)
        return [
            self._cell(value, pair, scan).text
            for pair, value in zip(self._keys[start:], self._key_columns[start:], strict=True)
        ]

    def cell(self, name: str, scan: Scan) -> Cell | None:
        """A compared column's, in its own source or else in the other. None if it is sensitive, or was converted."""
        relation = self._sides[0].relation
        for pair, own, other in zip(self._values, self._own_values, self._other_values, strict=True):
            if (located := relation.locate(name)) == relation.locate(pair.name):
                value = sql("case when $rows > 0 then $own else $other end", rows=_OWN, own=own, other=other)
                is_plain = not pair.is_sensitive and pair.own.type == located.type
                return self._cell(scan.share(value), pair, scan) if is_plain else None
        return None

    def texts(self, scan: Scan) -> list[Expr]:
        """What `row_data` takes."""

        def shown(pair: _Pair, value: Expr) -> Expr:
            return literal(MASK) if pair.is_sensitive else in_error_row(self._cell(value, pair, scan))

        texts = [shown(pair, value) for pair, value in zip(self._keys, self._key_columns, strict=True)]
        texts += [self._primitives.text(each, _LONG) for each in (_OWN, _OTHERS)]
        for pair, changed, *values in zip(
            self._values, self._changed, self._own_values, self._other_values, strict=True
        ):
            texts.append(self._primitives.text(changed, _LONG))
            texts += [shown(pair, only_if(compare(changed, "=", 1), each)) for each in values]
        return texts

    def row_data(self, cells: Sequence[str]) -> dict[str, str]:
        data = dict(zip([each.name for each in self._keys], cells, strict=False))
        own, others, *values = cells[len(self._keys) :]
        changes = zip(self._values, values[0::3], values[1::3], values[2::3], strict=True)
        if own == others == "1":
            told = "; ".join(
                f"{pair.name}: {was or 'null'} → {now or 'null'}"
                for pair, changed, was, now in changes
                if changed == "1"
            )
        elif {own, others} == {"0", "1"}:
            told = f"{'missing from' if own == '1' else 'extra in'} {self._params.other}"
        else:
            told = f"repeated: {own} in {self._entry.source}, {others} in {self._params.other}"
        return data | {distinct_names([*data, "difference"])[-1]: told}

    def told(self, kinds: Mapping[str, int], details: Sequence[int]) -> str | None:
        changes = sorted(zip(self._values, details, strict=True), key=lambda each: -each[1])
        columns = listing((f"{pair.name} in {rows:,}" for pair, rows in changes if rows), _MOST_COLUMNS_NAMED)
        found = ", ".join(f"{rows:,} {kind}" for kind, rows in kinds.items() if rows)
        return (f"{found}: {columns}" if columns else found) or None

    def _pair(self, name: str, *, is_key: bool) -> _Pair:
        own, other = self._sides
        located = own.relation.locate(name), own.locate_in(self._params.other, name)
        cells = [side.cell(each) for side, each in zip(self._sides, located, strict=True)]
        is_untyped = own.source.is_untyped and other.source.is_untyped and cells[0].type == cells[1].type == STRING
        pair = cells if is_untyped and not is_key else own.comparable(located[0], other, located[1])
        return _Pair(
            name,
            pair[0],
            pair[1],
            is_sensitive=own.is_sensitive(located[0]) or other.is_sensitive(located[1]),
            has_numbers=is_untyped or any(each.type.is_exact or each.type.is_floating for each in cells),
            is_untyped=is_untyped,
            timestamps=(
                behind(own.source.timestamps, located[0].path[:1]),
                behind(other.source.timestamps, located[1].path[:1]),
            ),
        )

    def _compared(self) -> list[str]:
        """All the other columns. One that a single source has would be a difference that no row shows."""
        (own, other), params = (side.relation for side in self._sides), self._params
        for name in params.ignore:
            if not (own.pick(own.columns, name) or other.pick(other.columns, name)):
                hint = did_you_mean(name, [each.name for each in (*own.columns, *other.columns)])
                raise DataError(f"ignore names '{name}', which is a column of neither source{hint}")
        left_out = {own.fold(each) for each in (*params.ignore, *self._entry.columns, *self._entry.group_by)}
        names = [[each.name for each in side.columns if own.fold(each.name) not in left_out] for side in (own, other)]
        lacking = [
            f"{source_id} lacks {listing(absent)}"
            for source_id, side, wanted in ((params.other, other, names[0]), (self._entry.source, own, names[1]))
            if (absent := [name for name in wanted if not side.pick(side.columns, name)])
        ]
        if lacking:
            raise DataError(
                f"the columns differ: {', and '.join(lacking)}; if that is in order, list them under ignore"
            )
        return names[0]

    def _stack(self) -> Expr:
        """The rows of both sources, one below the other."""
        pairs, names, parts = [*self._keys, *self._values], [*self._key_columns, *self._value_columns], []
        for side, is_own in zip(self._sides, (1, 0), strict=True):
            values = [(each.own if is_own else each.other).value for each in pairs]
            outputs = [*as_columns(values, names), named(literal(is_own), _IS_OWN.name)]
            parts.append(side.select(outputs, side.held(self._entry)))
        return subquery(exp.Union(this=parts[0], expression=parts[1], distinct=False))

    def _suspects(self) -> Expr:
        """The hash of each key that does not have one row in each source, with equal hashes."""
        key, whole = column("key"), column("whole")
        hash_of_row = _hash(self._primitives, [*self._keys, *self._values], [*self._key_columns, *self._value_columns])
        hashes = select([*as_columns([self._hash_of_key(), hash_of_row], [key, whole]), _IS_OWN], self._stacked)
        # This takes half the time of a sum, a least and a greatest value.
        sides, difference = call("bit_xor", _IS_OWN), call("bit_xor", whole)
        is_same = all_of([compare(ROWS, "=", 2), compare(sides, "=", 1), compare(difference, "=", 0)])
        return grouped(select([key], hashes), [key]).having(negation(is_same), copy=False)

    def _hash_of_key(self) -> Expr:
        return _hash(self._primitives, self._keys, self._key_columns)

    def _is_changed(self, place: int, scan: Scan) -> Expr:
        pair = self._values[place]
        own, other = (self._cell(each[place], pair, scan) for each in (self._own_values, self._other_values))
        are_null = all_of([missing(own.value), missing(other.value)])
        same = [sql("coalesce($equal, $nulls)", equal=compare(own.value, "=", other.value), nulls=are_null)]
        same += [are_alike(own, other)] if pair.is_untyped else []
        if self._params.tolerance and pair.has_numbers:
            same.append(are_within(own, other, self._params.tolerance))
        return scan.share(all_of([_IS_PAIR, negation(any_of(same))]))

    def _cell(self, value: Expr, pair: _Pair, scan: Scan) -> Cell:
        return replace(pair.own, value=value, share=scan.share, own_text=None)


def _hash(primitives: Primitives, pairs: Sequence[_Pair], values: Sequence[Expr]) -> Expr:
    """DuckDB gives the decimals 0 and -1 of over 18 digits one hash, and Spark's skips a null wherever it stands."""
    parts = [
        part
        for pair, value in zip(pairs, values, strict=True)
        for part in (cast(value, STRING) if pair.own.type.precision > 18 else value, present(value))
    ]
    return primitives.fingerprint(record(parts))
