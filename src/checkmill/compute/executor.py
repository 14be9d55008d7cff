"""Answer questions in plain SQL. An engine or a database overrides only what it can do better."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

from sqlglot import exp

from checkmill.compute.cells import compare, only_if, present
from checkmill.compute.long_texts import LONGEST_RANKED, cut_to
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import (
    Answers,
    Cells,
    Commonest,
    Distinct,
    Found,
    Key,
    Quantile,
    Question,
    Repeated,
    Repeats,
    Steps,
    TooManyGroupsError,
    WantedRows,
)
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.sql import (
    Expr,
    any_of,
    column,
    grouped,
    limited,
    literal,
    named,
    over,
    select,
    sql,
)

ROWS = sql("count(*)")

# Distinct counts slow a scan several times, so they share one only where there are many, and few rows.
_FEWEST_SHARING, _MOST_SHARED_VALUES = 8, 2_000_000
# A query with a limit ends early only if its rows are common. Those that are rare enough share one full scan.
_RARE_UP_TO_LIMITS = 3
MOST_SHARED_CELLS = 3_000_000
# Equal rows collapse, and so many of the first often have enough different ones for a small limit.
FEWEST_READ = 500
_IS_A_STEP = """
"different" <= $parts or "up_to" = "times" or (("up_to" - "times") * $parts) % "total" + "times" * $parts >= "total"
"""

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class Executor(ABC):
    """Every expected failure is a `DataError`. A `DeclinedError` leaves the question to another executor."""

    most_aggregates: ClassVar[int] = 1000
    """In one query. Databases limit the length of a select list."""
    most_distinct_counts: ClassVar[int] = 32
    """In one query. On DuckDB their cost grows with the square of their number."""
    primitives: Primitives

    @abstractmethod
    def render(self, query: Expr) -> str:
        """For people to read."""

    @abstractmethod
    def fetch(self, query: Expr) -> Sequence[Sequence[Any]]:
        """Texts are `str`, and numbers `int`, `Decimal` or `float` as their type is."""

    def queries(self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr]) -> list[Expr]:
        """Those that `answer` would make of a large source."""
        aggregates, others = self._sorted(questions, by)
        scans = [self._scanning(scan, batch, by) for batch in _batched([*aggregates.values()], self.most_aggregates)]
        return [*scans, *(self._query(scan, each, by) for each in others)]

    def answer(
        self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr] = (), most_groups: int | None = None
    ) -> Answers:
        """`ROWS` is always answered, and has every group. A question that fails takes no other with it."""
        aggregates, others = self._sorted(questions, by)
        answers = self._aggregated(scan, aggregates, by, most_groups, self.most_aggregates)
        if isinstance(sizes := answers[ROWS], DataError):
            return dict.fromkeys(others, sizes) | answers
        found = {**answers, **self._answer_by_size(scan, others, by, sum(sizes.values()))}
        for question in (each for each in others if each not in found):
            try:
                found[question] = self._answer_alone(scan, question, by)
            except DataError as error:
                found[question] = error
        return found

    def rows(self, scan: Scan, wanted: Sequence[WantedRows], limit: int) -> list[list[Cells] | DataError]:
        """For each, the first few that differ. Their numbers are known, so none is asked for in vain."""
        found: dict[WantedRows, list[Cells] | DataError] = {}
        by_scan: dict[Scan, list[WantedRows]] = {}
        most_read = max(limit, FEWEST_READ)
        for each in wanted if limit else ():
            own = scan
            if (of := each.repeats_of) and (may_repeat := self._may_repeat(scan, of, most_read)):
                own = scan.within(any_of([sql("not coalesce($where, false)", where=of.where), may_repeat]))
            by_scan.setdefault(own, []).append(each)
        for own, alike in by_scan.items():
            for batch in self._row_batches(alike, most_read):
                found.update(_isolating_failures(batch, partial(self._different_rows, own, limit)))
        return [found.get(each, []) for each in wanted]

    def rows_query(self, scan: Scan, wanted: WantedRows, limit: int) -> Expr:
        """For the first of them, equal or not."""
        if isinstance(wanted.rows, Repeats):
            return limited(select(text_columns(wanted), self._repeats(scan, wanted, wanted.rows.of)), limit)
        return limited(scan.select(wanted.texts, wanted.rows), limit)

    def try_regex(self, scan: Scan, texts: Sequence[Expr], regex: JavaRegex, *, whole: bool) -> None:  # noqa: B027
        """Raise `DataError` for a regex that is too slow on these texts, if its query could not be stopped."""

    def read_too(self, other: "Executor") -> None:
        """For a database: let its queries read the table of another executor, which is on the same connection."""
        raise NotImplementedError

    def whole_rows(self, query: Expr) -> str:
        """For a database: its own SQL for the rows that a query keeps of a table, with the columns as they are."""
        raise NotImplementedError

    def aggregate_for(self, question: Quantile, by: Sequence[Expr]) -> Expr | None:
        """The call that answers it within the common scan, if there is one."""
        return None

    def _answer_by_size(self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr], rows: int) -> Answers:
        """Those for which there is a better way than a query each, now that the number of rows is known."""
        single = (each for each in questions if isinstance(each, Distinct) and len(each.values) == 1)
        counts: dict[Question, Expr] = {each: _count_distinct(each) for each in single}
        together = min(self.most_distinct_counts, _MOST_SHARED_VALUES // max(rows, 1))
        if min(len(counts), together) < _FEWEST_SHARING:
            return {}
        return self._aggregated(scan, counts, by, None, together)

    def _sorted(self, questions: Sequence[Question], by: Sequence[Expr]) -> tuple[dict[Question, Expr], list[Question]]:
        aggregates: dict[Question, Expr] = {ROWS: ROWS}
        for each in questions:
            if isinstance(each, Expr):
                aggregates[each] = each
            elif isinstance(each, Quantile) and (call := self.aggregate_for(each, by)):
                aggregates[each] = call
        return aggregates, [each for each in dict.fromkeys(questions) if each not in aggregates]

    def _scanning(self, scan: Scan, aggregates: Sequence[Expr], by: Sequence[Expr]) -> exp.Select:
        return grouped(scan.select([*by, *aggregates]), by)

    def _aggregated(
        self, scan: Scan, aggregates: dict[Question, Expr], by: Sequence[Expr], most_groups: int | None, together: int
    ) -> dict[Question, dict[Key, Any] | DataError]:
        def ask(batch: Sequence[Question]) -> list[dict[Key, Any]]:
            query = self._scanning(scan, [aggregates[each] for each in batch], by)
            rows = self.fetch(query if most_groups is None else limited(query, most_groups + 1))
            if most_groups is not None and len(rows) > most_groups:
                raise TooManyGroupsError
            keys = [tuple(row[: len(by)]) for row in rows]
            places = range(len(by), len(by) + len(batch))
            return [{key: row[place] for key, row in zip(keys, rows, strict=True)} for place in places]

        answers: dict[Question, dict[Key, Any] | DataError] = {}
        for batch in _batched([*aggregates], together):
            for question, answer in _isolating_failures(batch, ask):
                if question is ROWS and isinstance(answer, DataError):  # so the rows cannot be read at all
                    return dict.fromkeys(aggregates, answer)
                answers[question] = answer
        return answers

    def _query(self, scan: Scan, question: Question, by: Sequence[Expr]) -> Expr:
        keys = key_columns(by)
        if isinstance(question, Distinct):
            return grouped(select([*keys, ROWS], _tuples(scan, question, by)), keys)
        if isinstance(question, Found):
            return self._scanning(scan.where(question.rows), [ROWS], by)
        if isinstance(question, Repeated):
            return grouped(repeated_tuples([*keys, sql('sum("times")')], scan, question.of, by), keys)
        if isinstance(question, Commonest):
            return _commonest_query(scan, question, by)
        if isinstance(question, Steps):
            return self._steps_query(scan, question, by)
        assert isinstance(question, Quantile)
        return _quantile_query(scan, question, by)

    def _steps_query(self, scan: Scan, question: Steps, by: Sequence[Expr]) -> Expr:
        keys, value = key_columns(by), column("value")
        rows = scan.select([*as_columns(by, keys), named(question.value, "value")], present(question.value))
        outputs = [*keys, value, column("times"), column("up_to")]
        return select(outputs, self._running_counts(rows, keys), sql(_IS_A_STEP, parts=question.parts))

    def _running_counts(self, rows: Expr, keys: Sequence[Expr]) -> Expr:
        """For each different `value` in a group: its `times` and `up_to`, and the group's `total` and `different`."""
        value, times = column("value"), sql('sum("times")')
        counts = grouped(select([*keys, value, named(ROWS, "times")], rows), [*keys, value])
        sums = {"up_to": over(times, keys, [value]), "total": over(times, keys), "different": over(ROWS, keys)}
        return select([*keys, value, column("times"), *map(named, sums.values(), sums)], counts)

    def _answer_alone(self, scan: Scan, question: Question, by: Sequence[Expr]) -> dict[Key, Any]:
        if isinstance(question, Distinct | Repeated | Found):
            return {tuple(key): count for *key, count in self.fetch(self._query(scan, question, by))}
        rows: dict[Key, list[Sequence[Any]]] = {}
        for row in self.fetch(self._query(scan, question, by)):
            rows.setdefault(tuple(row[: len(by)]), []).append(row[len(by) :])
        if isinstance(question, Quantile):
            return {key: _interpolated(own, question.share) for key, own in rows.items()}
        if isinstance(question, Steps):
            steps = {key: [(value, int(times), int(up_to)) for value, times, up_to in own] for key, own in rows.items()}
            return {key: sorted(own, key=lambda step: step[2]) for key, own in steps.items()}
        return {key: [(label, int(times)) for label, times in own] for key, own in rows.items()}

    @abstractmethod
    def _may_repeat(self, scan: Scan, of: Distinct, count: int) -> Expr | None:
        """True for all the rows of so many repeated tuples, if counting them told which they are. It spares a sort."""

    def _row_batches(self, wanted: Sequence[WantedRows], most_read: int) -> Iterator[list[WantedRows]]:
        """One list for each query."""
        shared: list[WantedRows] = []
        rows = width = 0
        for each in wanted:
            if isinstance(each.rows, Repeats) or each.count > most_read * _RARE_UP_TO_LIMITS:
                yield [each]
                continue
            rows, width = rows + each.count, width + len(each.texts) + 1
            if shared and (rows * width > MOST_SHARED_CELLS or width > self.most_aggregates):
                yield shared
                shared, rows, width = [], each.count, len(each.texts) + 1
            shared.append(each)
        if shared:
            yield shared

    def _different_rows(self, scan: Scan, limit: int, batch: Sequence[WantedRows]) -> list[list[Cells]]:
        found, most_read = [], max(limit, FEWEST_READ)
        if len(batch) == 1:
            firsts = [self._first_rows(scan, batch[0], min(most_read, batch[0].count), limit)]
        else:
            firsts = self._shared_rows(scan, batch, most_read)
        for each, first in zip(batch, firsts, strict=True):
            rows = list(dict.fromkeys(first))
            if len(rows) < limit and len(first) < each.count:  # a rare value may come after many equal ones
                rows = [tuple(row) for row in self.fetch(self._different_rows_query(scan, each, limit))]
            found.append(rows[:limit])
        return found

    def _first_rows(self, scan: Scan, wanted: WantedRows, most_read: int, limit: int) -> list[Cells]:
        return [tuple(row) for row in self.fetch(self.rows_query(scan, wanted, most_read))]

    def _shared_rows(self, scan: Scan, batch: Sequence[WantedRows], most_read: int) -> list[list[Cells]]:
        conditions = [each.rows for each in batch if isinstance(each.rows, Expr)]
        texts = {text: place for place, text in enumerate(dict.fromkeys(text for each in batch for text in each.texts))}
        flags = [only_if(each, literal(1)) for each in conditions]
        rows = self.fetch(limited(scan.select([*texts, *flags], any_of(conditions)), sum(each.count for each in batch)))
        found = []
        for flag, each in enumerate(batch, len(texts)):
            places = [texts[text] for text in each.texts]
            found.append([tuple([row[place] for place in places]) for row in rows if row[flag]])
        return found

    def _different_rows_query(self, scan: Scan, wanted: WantedRows, limit: int) -> Expr:
        """Equal rows collapse before the limit, so it cannot end early."""
        texts = text_columns(wanted)
        if isinstance(wanted.rows, Repeats):
            rows = self._repeats(scan, wanted, wanted.rows.of)
        else:
            rows = scan.select(as_columns(wanted.texts, texts), wanted.rows)
        return limited(grouped(select(texts, rows), texts).order_by(*texts, copy=False), limit)

    def _repeats(self, scan: Scan, wanted: WantedRows, of: Distinct) -> Expr:
        """A table has no order, so the first occurrence is the one whose texts come first."""
        texts, values = text_columns(wanted), numbered_columns("value", of.values)
        rows = scan.select([*as_columns(wanted.texts, texts), *as_columns(of.values, values)], of.where)
        numbered = select([*texts, named(over(sql("row_number()"), values, texts), "occurrence")], rows)
        return select(texts, numbered, compare(column("occurrence"), ">", 1))


@frozen
class InDatabase:
    """How a table source can be measured where it lies."""

    name: str
    """Such as "PostgreSQL"."""
    is_required: bool
    """Whether a metric that cannot be computed there is an error, rather than computed on fetched rows."""
    open: Callable[[], tuple[Executor, Relation]]
    """Reads no data. Raises `DeclinedError` if nothing is to be computed there."""
    end: Callable[[], bool]
    """Ends its snapshot, if it has one. True if a query was answered there, so that fetched rows are then stale."""


def numbered_columns(stem: str, values: Sequence[Expr]) -> list[Expr]:
    """A column of a subquery for each of the values."""
    return [column(f"{stem}{number}") for number in range(len(values))]


def key_columns(by: Sequence[Expr]) -> list[Expr]:
    return numbered_columns("key", by)


def text_columns(wanted: WantedRows) -> list[Expr]:
    return numbered_columns("text", wanted.texts)


def as_columns(values: Sequence[Expr], columns: Sequence[Expr]) -> list[Expr]:
    return [named(value, each.name) for value, each in zip(values, columns, strict=True)]


def between(before: float, after: float, share: float) -> float:
    """So far along the way from one number to the next."""
    if before == after:
        return before
    return before + (after - before) * share if math.isfinite(after - before) else before * (1 - share) + after * share


def at_share(share: float, count: int, nth: Callable[[int], float]) -> float:
    """The quantile of so many numbers. `nth` gives them in order, counting from 0."""
    rank = share * (count - 1)
    return between(nth(math.floor(rank)), nth(math.ceil(rank)), rank % 1)


def _count_distinct(question: Distinct) -> Expr:
    (value,) = question.values
    if question.where == present(value):
        return sql("count(distinct $value)", value=value)
    counted = sql("count(distinct $value)", value=only_if(question.where, value))
    null = only_if(sql("$where and $value is null", where=question.where, value=value), literal(1))
    return sql("$counted + coalesce(max($null), 0)", counted=counted, null=null)


def _tuples(scan: Scan, of: Distinct, by: Sequence[Expr], *aggregates: Expr) -> Expr:
    """A row for each different one in each group."""
    keys, values = key_columns(by), numbered_columns("value", of.values)
    rows = scan.select([*as_columns(by, keys), *as_columns(of.values, values)], of.where)
    return grouped(select([*keys, *values, *aggregates], rows), [*keys, *values])


def repeated_tuples(outputs: Sequence[Expr], scan: Scan, of: Distinct, by: Sequence[Expr]) -> exp.Select:
    """A query on the keys, values and `times` of those that come more than once."""
    return select(outputs, _tuples(scan, of, by, named(ROWS, "times")), compare(column("times"), ">", 1))


def _commonest_query(scan: Scan, question: Commonest, by: Sequence[Expr]) -> Expr:
    keys, value, label, times = key_columns(by), column("value"), column("label"), column("times")
    outputs = [*as_columns(by, keys), named(question.value, "value"), named(question.label, "label")]
    rows = scan.select(outputs, present(question.value))
    outputs = [*keys, value, named(sql("max($label)", label=label), "label"), named(ROWS, "times")]
    counts, order = grouped(select(outputs, rows), [*keys, value]), [exp.Ordered(this=times, desc=True), value]
    if not by:
        shown = select([cut_to(LONGEST_RANKED, label), times], counts)
        return limited(shown.order_by(*order, copy=False), question.limit)
    ranked = select([*keys, label, times, named(over(sql("row_number()"), keys, order), "place")], counts)
    first = compare(column("place"), "<=", question.limit)
    return select([*keys, cut_to(LONGEST_RANKED, label), times], ranked, first).order_by(column("place"), copy=False)


def _quantile_query(scan: Scan, question: Quantile, by: Sequence[Expr]) -> Expr:
    """For the few values around the rank, each with its place from 1, and with the number of all."""
    keys, value = key_columns(by), column("value")
    rows = scan.select([*as_columns(by, keys), named(question.value, "value")], present(question.value))
    places = named(over(sql("row_number()"), keys, [value]), "place"), named(over(ROWS, keys), "total")
    is_near = sql('abs("place" - 1 - $share * ("total" - 1)) < 2', share=exp.Literal.number(f"{question.share:.15f}"))
    return select([*keys, column("place"), column("total"), value], select([*keys, value, *places], rows), is_near)


def _interpolated(rows: Sequence[Sequence[Any]], share: float) -> float:
    return at_share(share, int(rows[0][1]), {int(place) - 1: value for place, _, value in rows}.__getitem__)


def _batched(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _isolating_failures(
    batch: Sequence[_Item], ask: Callable[[Sequence[_Item]], Sequence[_Answer]]
) -> Iterator[tuple[_Item, _Answer | DataError]]:
    """Each item with its answer. A batch that fails is halved until the items at fault stand alone."""
    try:
        yield from zip(batch, ask(batch), strict=True)
    except DataError as error:
        if len(batch) == 1:
            yield batch[0], error
        else:
            yield from _isolating_failures(batch[: len(batch) // 2], ask)
            yield from _isolating_failures(batch[len(batch) // 2 :], ask)
