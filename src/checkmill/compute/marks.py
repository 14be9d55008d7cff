"""Distinct counts and repeats on an engine, which can hash any value and knows the order of its rows.

Each different value has a mark, which is a whole number. The marks of the values with repeats lead to their rows,
so that no source is ever sorted.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from checkmill.compute.cells import compare
from checkmill.compute.executor import (
    FEWEST_READ,
    ROWS,
    Executor,
    as_columns,
    key_columns,
    numbered_columns,
    text_columns,
)
from checkmill.compute.questions import Cells, Distinct, Key, Repeats, WantedRows
from checkmill.compute.scan import Scan
from checkmill.errors import DataError, OutOfMemoryError
from checkmill.syntax.sql import (
    Expr,
    all_of,
    any_of,
    call,
    column,
    grouped,
    limited,
    literal,
    named,
    record,
    select,
    sql,
    subquery,
)

# Neighbouring integers share a mark, each as one bit. Dense ids then make 32 times fewer groups.
_NEIGHBOURS = 32
_SLICES = (1, 4, 16, 64)
_REPEATS = """
select * from (select *, row_number() over (partition by "key" order by "position") as "occurrence" from $candidates)
where "occurrence" > 1
"""
_DIFFERENT = 'select $texts from $rows group by $texts order by min("position") limit $limit'


class MarkingExecutor(Executor):
    def __init__(self) -> None:
        self._marks: WeakKeyDictionary[Scan, dict[Distinct, Sequence[int]]] = WeakKeyDictionary()

    @abstractmethod
    def position(self) -> Expr:
        """A number that grows in the order of the source's rows."""

    @abstractmethod
    def first_of(self, rows: Expr, count: int) -> Expr:
        """So many of a query's first rows, each with its `position`."""

    @abstractmethod
    def least_marks(self, mark: Expr) -> Expr | None:
        """The aggregate that lists as many of the least as error rows can need. None if there is no cheap one."""

    def numbered(self, rows: Expr) -> Expr:
        return sql('select *, $position as "position" from $rows', position=self.position(), rows=subquery(rows))

    def rows(self, scan: Scan, wanted: Sequence[WantedRows], limit: int) -> list[list[Cells] | DataError]:
        """Where the marks of the repeats are known, only their rows are compared with each other."""
        found, known = {}, self._marks.get(scan, {})
        for each in wanted:
            if (of := each.repeats_of) and of in known:
                marks = known[of][: max(limit, FEWEST_READ)]
                is_marked = [self.primitives.is_among(self._mark(of, of.values), marks)] if marks else []
                may_fail = any_of([sql("$where is not true", where=of.where), *is_marked])
                (found[each],) = super().rows(scan.within(may_fail), [each], limit)
        others = [each for each in wanted if each not in found]
        found |= zip(others, super().rows(scan, others, limit), strict=True)
        return [found[each] for each in wanted]

    def _distinct(self, scan: Scan, question: Distinct, by: Sequence[Expr]) -> dict[Key, Any]:
        """An engine's spilling has limits. Past them, the values are counted a slice at a time."""
        for count in _SLICES:
            try:
                slices = self._slices(question, count) if count > 1 else [question]
                rows = [row for each in slices for row in self.fetch(self._distinct_query(scan, each, by))]
                break
            except OutOfMemoryError:
                if count == _SLICES[-1]:
                    raise
        counts: Counter[Key] = Counter()
        for row in rows:
            counts[tuple(row[: len(by)])] += row[len(by)]
        if not by and len(rows[0]) > 1:
            self._marks.setdefault(scan, {})[question] = sorted(mark for _, marks in rows for mark in marks or ())
        return counts

    def _distinct_query(self, scan: Scan, question: Distinct, by: Sequence[Expr]) -> Expr:
        keys, marks = (
            key_columns(by),
            None if by else self.least_marks(sql('case when "times" > "kinds" then "mark" end')),
        )
        outputs = [*keys, sql('coalesce(sum("kinds"), 0)'), *([marks] if marks else ())]
        return grouped(select(outputs, self._marked_values(scan, question, by)), keys)

    def _first_rows(self, scan: Scan, wanted: WantedRows, most_read: int, limit: int) -> list[Cells]:
        if not isinstance(wanted.rows, Repeats):
            return super()._first_rows(scan, wanted, most_read, limit)
        marks = self._marks_of_repeats(scan, wanted, wanted.rows.of, limit)
        candidates = self.first_of(
            self._marked_rows(scan, wanted, wanted.rows.of, marks), len(marks) * _NEIGHBOURS + most_read
        )
        repeats = select(text_columns(wanted), sql(_REPEATS, candidates=subquery(candidates)))
        return [tuple(row) for row in self.fetch(limited(repeats.order_by(column("position"), copy=False), most_read))]

    def _different_rows_query(self, scan: Scan, wanted: WantedRows, limit: int) -> Expr:
        texts = text_columns(wanted)
        if isinstance(wanted.rows, Repeats):
            marks = self._marks_of_repeats(scan, wanted, wanted.rows.of, limit)
            candidates = self.numbered(self._marked_rows(scan, wanted, wanted.rows.of, marks))
            rows = sql(_REPEATS, candidates=subquery(candidates))
        else:
            rows = self.numbered(scan.select(as_columns(wanted.texts, texts), wanted.rows))
        return sql(_DIFFERENT, texts=texts, rows=subquery(rows), limit=limit)

    def _marks_of_repeats(self, scan: Scan, wanted: WantedRows, of: Distinct, limit: int) -> Sequence[int]:
        known = self._marks.setdefault(scan, {})
        if of not in known:
            query = 'select "mark" from $values where "times" > "kinds" order by "mark" limit $limit'
            rows = self.fetch(
                sql(query, values=subquery(self._marked_values(scan, of, ())), limit=min(limit, wanted.count))
            )
            known[of] = [mark for (mark,) in rows]
        return known[of][:limit]

    def _marked_rows(self, scan: Scan, wanted: WantedRows, of: Distinct, marks: Sequence[int]) -> Expr:
        is_marked = all_of([of.where, sql("$mark in ($marks)", mark=self._mark(of, of.values), marks=marks)])
        return scan.select(
            [named(as_one(of.values), "key"), *as_columns(wanted.texts, text_columns(wanted))], is_marked
        )

    def _marked_values(self, scan: Scan, question: Distinct, by: Sequence[Expr]) -> Expr:
        """A row for each value, or for each mark of integers: how many `kinds` it holds, and how many `times`."""
        keys, values = key_columns(by), numbered_columns("value", question.values)
        rows = scan.select([*as_columns(by, keys), *as_columns(question.values, values)], question.where)
        mark, kinds = self._mark(question, values), literal(1)
        if question.is_integer:
            bit = sql("cast(1 as bigint) << cast($value & 31 as int)", value=values[0])
            kinds, values = call("bit_count", call("bit_or", bit)), [mark]
        outputs = [*keys, named(mark, "mark"), named(kinds, "kinds"), named(ROWS, "times")]
        return grouped(select(outputs, rows), [*keys, *values])

    def _slices(self, question: Distinct, count: int) -> list[Distinct]:
        """They share no value, and each has about as many."""
        lot = self.primitives.fingerprint(self._mark(question, question.values))
        place = sql("abs($lot % $count)", lot=lot, count=count)
        return [replace(question, where=all_of([question.where, compare(place, "=", each)])) for each in range(count)]

    def _mark(self, question: Distinct, values: Sequence[Expr]) -> Expr:
        if question.is_integer:
            return sql("$value >> 5", value=values[0])
        return self.primitives.fingerprint(as_one(values))


def as_one(values: Sequence[Expr]) -> Expr:
    return values[0] if len(values) == 1 else record(values)
