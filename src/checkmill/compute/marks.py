"""Distinct counts and repeats on an engine, which can hash any value and knows the order of its rows.

Each different value has a mark, which is a whole number. The marks of the values with repeats lead to their rows,
so that no source is ever sorted.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from checkmill.compute.cells import compare, only_if
from checkmill.compute.executor import (
    ROWS,
    Executor,
    as_columns,
    key_columns,
    numbered_columns,
    text_columns,
)
from checkmill.compute.questions import Cells, Distinct, Key, Question, Repeated, Repeats, WantedRows
from checkmill.compute.scan import Scan
from checkmill.errors import OutOfMemoryError
from checkmill.syntax.sql import (
    Expr,
    all_of,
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

    def _may_repeat(self, scan: Scan, of: Distinct, count: int) -> Expr | None:
        if (marks := self._marks.get(scan, {}).get(of)) is None:
            return None
        return self.primitives.is_among(self._mark(of, of.values), marks[:count]) if marks else literal(False)

    def _answer_alone(self, scan: Scan, question: Question, by: Sequence[Expr]) -> dict[Key, Any]:
        """An engine's spilling has limits. Past them, values are counted a slice at a time."""
        if not isinstance(question, Distinct | Repeated):
            return super()._answer_alone(scan, question, by)
        for count in _SLICES:
            try:
                slices = self._slices(question, count) if count > 1 else [question]
                rows = [row for each in slices for row in self.fetch(self._query(scan, each, by))]
                break
            except OutOfMemoryError:
                if count == _SLICES[-1]:
                    raise
        counts: Counter[Key] = Counter()
        for row in rows:
            counts[tuple(row[: len(by)])] += row[len(by)]
        if not by and len(rows[0]) > 1:
            self._marks.setdefault(scan, {})[question.of] = sorted(mark for _, marks in rows for mark in marks or ())
        return counts

    def _query(self, scan: Scan, question: Question, by: Sequence[Expr]) -> Expr:
        if not isinstance(question, Distinct | Repeated):
            return super()._query(scan, question, by)
        is_repeated, keys = sql('"times" > "kinds"'), key_columns(by)
        counted = only_if(is_repeated, column("times")) if isinstance(question, Repeated) else column("kinds")
        marks = None if by else self.least_marks(only_if(is_repeated, column("mark")))
        outputs = [*keys, sql("coalesce(sum($counted), 0)", counted=counted), *([marks] if marks else ())]
        return grouped(select(outputs, self._marked_values(scan, question.of, by)), keys)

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

    def _slices(self, question: Distinct | Repeated, count: int) -> Sequence[Question]:
        """They share no value, and each has about as many."""
        lot = self.primitives.fingerprint(self._mark(question.of, question.of.values))
        place = sql("abs($lot % $count)", lot=lot, count=count)
        return [question.among(compare(place, "=", each)) for each in range(count)]

    def _mark(self, question: Distinct, values: Sequence[Expr]) -> Expr:
        if question.is_integer:
            return sql("$value >> 5", value=values[0])
        return self.primitives.fingerprint(as_one(values))


def as_one(values: Sequence[Expr]) -> Expr:
    return values[0] if len(values) == 1 else record(values)
