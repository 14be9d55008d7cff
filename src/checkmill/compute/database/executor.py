"""Answer questions inside a database."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

from sqlglot import exp

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.compiler import Compiler, Table
from checkmill.compute.database.dialect import Dialect, Run
from checkmill.compute.database.primitives import DatabasePrimitives
from checkmill.compute.database.terms import DOUBLE, Guard, Term
from checkmill.compute.executor import ROWS, Executor, numbered_columns, repeated_tuples
from checkmill.compute.questions import (
    Answers,
    Cells,
    Commonest,
    DeclinedError,
    Distinct,
    Found,
    Key,
    Quantile,
    Question,
    Repeated,
    Shown,
    Steps,
    WantedRows,
)
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.settings import MOST_ERROR_ROWS
from checkmill.syntax.sql import (
    Expr,
    all_of,
    call,
    cast,
    column,
    grouped,
    identifier,
    limited,
    named,
    over,
    select,
    sql,
)
from checkmill.wording import counted

_NUMBERS = count()
_MOST_LISTED = 1000  # Oracle's limit
_QUOTABLE = re.compile(r"[ -~]{0,200}")
"""Such a text goes to any database and back as it is."""


class DatabaseExecutor(Executor):
    most_aggregates = 200  # a sum of doubles takes several outputs

    def __init__(
        self, dialect: Dialect, run: Run, rows: Expr, columns: Sequence[StoredColumn], notify: Callable[[str], None]
    ) -> None:
        self._dialect, self._run, self._notify = dialect, run, notify
        self.primitives = DatabasePrimitives(dialect)
        values = {each.column.sql_name: cache(partial(dialect.column, each)) for each in columns}
        names = [*dict.fromkeys(dialect.quoted(each.name) for each in columns)]
        self.table = exp.Table(this=identifier(f"table {next(_NUMBERS)}"))
        self._tables = {self.table.name: Table(rows, values, names)}
        self._stem = "c"
        """Of aliases. No column starts so."""
        while any(each.name.lower().startswith(self._stem) for each in columns):
            self._stem += "_"
        self._quoted = cache(dialect.quoted)
        self._noticed: set[Guard] = set()
        self._fetched: dict[tuple[Scan, object, tuple[Expr, ...]], list[Cells]] = {}
        """The first rows of each `Found`."""
        self._repeated: dict[tuple[Scan, Distinct], dict[Expr, list[Any]]] = {}
        """For each quotable value of a `Repeated`, what it is in the first repeated tuples."""
        self._found_apart: dict[tuple[str, Guard], int] = {}

    def read_too(self, other: Executor) -> None:
        assert isinstance(other, DatabaseExecutor)
        self._tables |= other._tables
        self._stem = max(self._stem, other._stem)

    def whole_rows(self, query: Expr) -> str:
        return self._dialect.written(self._compiler().whole_rows(query))

    def render(self, query: Expr) -> str:
        return self._dialect.written(self._compiler().query(query)[0], pretty=True)

    def fetch(self, query: Expr) -> Sequence[Sequence[Any]]:
        compiler = self._compiler()
        compiled, outputs = compiler.query(query)
        for table, guards in compiler.guards_apart.items():
            self._count_apart(table, guards)
        rows = self._dialect.fetch(self._run, self._dialect.written(compiled))
        try:
            return [_read(row, outputs) for row in rows]
        except (ValueError, ArithmeticError):
            raise DeclinedError(f"{self._dialect.name} gave a value that does not fit its column's type") from None

    def answer(
        self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr] = (), most_groups: int | None = None
    ) -> Answers:
        """The common scan also counts the values that the SQL does not take as they are."""
        guards = {each: self._guards(scan, each, by) for each in dict.fromkeys(questions)}
        counts = {each: call("guarded_rows", each.condition) for own in guards.values() for each in own}
        asked = [each for each in questions if not isinstance(each, Shown)]
        answers = dict(super().answer(scan, [*asked, *counts.values()], by, most_groups))
        for question, own in guards.items():
            answers.setdefault(question, {})
            if isinstance(question, Quantile) and _is_unbounded(answers[question]):  # from interpolating at an infinity
                answers[question] = self._by_ranks(scan, question, by)
            for guard in own:
                if failure := self._outcome(guard, answers[counts[guard]]):
                    answers[question] = failure
        return answers

    def aggregate_for(self, question: Quantile, by: Sequence[Expr]) -> Expr | None:
        is_spelt = self._dialect.has("quantile")
        return call("quantile", question.value, cast(repr(float(question.share)), DOUBLE)) if is_spelt else None

    def _query(self, scan: Scan, question: Question, by: Sequence[Expr]) -> Expr:
        """Without an order, PostgreSQL would plan for the first rows alone, though a count takes all."""
        if isinstance(question, Repeated) and question.quotable and not by:
            order, values = column("times"), numbered_columns("value", question.of.values)
            quotable = [values[question.of.values.index(each)] for each in question.quotable]
            rows = repeated_tuples([order, *quotable], scan, question.of, ())
        elif isinstance(question, Found) and not by:
            order = over(ROWS, ())
            rows = scan.select([*question.texts, order], question.rows)
        else:
            return super()._query(scan, question, by)
        return limited(rows.order_by(order.copy(), copy=False), MOST_ERROR_ROWS)

    def _running_counts(self, rows: Expr, keys: Sequence[Expr]) -> Expr:
        """By numbering the rows, since an exact sum takes more than one aggregate in some databases."""
        value = column("value")
        place = named(over(sql("row_number()"), keys, [value]), "place")
        counts = [named(ROWS, "times"), named(sql('max("place")'), "up_to")]
        different = grouped(select([*keys, value, *counts], select([*keys, value, place], rows)), [*keys, value])
        totals = [named(over(sql('max("up_to")'), keys), "total"), named(over(ROWS, keys), "different")]
        return select([*keys, value, column("times"), column("up_to"), *totals], different)

    def _answer_alone(self, scan: Scan, question: Question, by: Sequence[Expr]) -> dict[Key, Any]:
        if isinstance(question, Repeated) and question.quotable and not by:
            rows = self.fetch(self._query(scan, question, by))
            values = {each: [row[place] for row in rows] for place, each in enumerate(question.quotable, 1)}
            self._repeated[scan, question.of] = values
            if len(rows) < MOST_ERROR_ROWS:
                return {(): sum(row[0] for row in rows)}
            question = Repeated(question.of)
        if by or not isinstance(question, Found):
            return super()._answer_alone(scan, question, by)
        rows = self.fetch(self._query(scan, question, by))
        self._fetched[scan, question.rows, question.texts] = [tuple(row[:-1]) for row in rows]
        return {(): rows[0][-1]} if rows else {}

    def _may_repeat(self, scan: Scan, of: Distinct, count: int) -> Expr | None:
        """Not by a join: with stale statistics, PostgreSQL would group the table again for each of its rows."""
        tests = []
        for value, cells in self._repeated.get((scan, of), {}).items():
            domain = sorted(set(cells[:count]))
            if 0 < len(domain) <= _MOST_LISTED and all(_QUOTABLE.fullmatch(str(each)) for each in domain):
                tests.append(self.primitives.is_among(value, domain))
        return all_of(tests) if tests else None

    def _row_batches(self, wanted: Sequence[WantedRows], most_read: int) -> Iterator[list[WantedRows]]:
        fetched = {rows for _, rows, _ in self._fetched}
        yield from ([each] for each in wanted if each.rows in fetched)
        yield from super()._row_batches([each for each in wanted if each.rows not in fetched], most_read)

    def _first_rows(self, scan: Scan, wanted: WantedRows, most_read: int, limit: int) -> list[Cells]:
        fetched = self._fetched.get((scan, wanted.rows, tuple(wanted.texts)))
        return fetched or super()._first_rows(scan, wanted, most_read, limit)

    def _compiler(self) -> Compiler:
        return Compiler(self._dialect, self._tables, lambda number: self._quoted(f"{self._stem}{number}"))

    def _count_apart(self, table: str, guards: Collection[Guard]) -> None:
        """Those of rows that are joined or stacked, which the common scan cannot count. Raises `DeclinedError`."""
        if unknown := [each for each in guards if (table, each) not in self._found_apart]:
            counts = [call("guarded_rows", each.condition) for each in unknown]
            (found,) = self.fetch(select(counts, exp.Table(this=identifier(table))))
            self._found_apart.update(((table, each), rows) for each, rows in zip(unknown, found, strict=True))
        if met := next((each for each in guards if self._found_apart[table, each]), None):
            raise DeclinedError(met.reason)

    def _by_ranks(self, scan: Scan, question: Quantile, by: Sequence[Expr]) -> Mapping[Key, Any] | DataError:
        try:
            return self._answer_alone(scan, question, by)
        except DataError as error:
            return error

    def _guards(self, scan: Scan, question: Question, by: Sequence[Expr]) -> list[Guard]:
        if isinstance(question, Distinct | Repeated):
            values, ordered = [question.of.where], [*question.of.values]
        elif isinstance(question, Found):
            values, ordered = [question.rows], []
        elif isinstance(question, Commonest):
            values, ordered = [question.label], [question.value]
        elif isinstance(question, Steps):
            values, ordered = [], [question.value]
        else:
            values, ordered = [question.value if isinstance(question, Quantile | Shown) else question], []
        query = scan.select([*values, *(call("sorted", each) for each in (*by, *ordered))])
        try:
            return [each for each in self._compiler().guards_of(query) if each not in self._noticed]
        except DeclinedError:  # as it will be when it is asked
            return []

    def _outcome(self, guard: Guard, counts: Mapping[Key, int] | DataError) -> DataError | None:
        if isinstance(counts, DataError):
            return counts
        found = sum(counts.values())
        if not guard.is_notice:
            return DeclinedError(guard.reason) if found else None
        if found and guard not in self._noticed:
            self._noticed.add(guard)
            self._notify(f"{counted(found, 'value')} {guard.reason}")
        return None


def open_database(
    dialect: Dialect,
    run: Run,
    rows: Expr,
    columns: Sequence[StoredColumn],
    case_sensitive: bool,
    notify: Callable[[str], None],
) -> tuple[Executor, Relation]:
    """`rows` is a query with all the columns of the table. It is written as it is."""
    dialect.prepare(run)
    executor = DatabaseExecutor(dialect, run, rows, columns, notify)
    return executor, Relation(tuple(each.column for each in columns), executor.table, case_sensitive).hiding_texts()


def _is_unbounded(quantiles: Mapping[Key, float | None] | DataError) -> bool:
    return not isinstance(quantiles, DataError) and any(each and not math.isfinite(each) for each in quantiles.values())


def _read(row: Sequence[Any], outputs: Sequence[Term]) -> list[Any]:
    values, start = [], 0
    for output in outputs:
        values.append(output.read(*row[start : start + output.width]))
        start += output.width
    return values
