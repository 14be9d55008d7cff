"""Answer questions in DuckDB."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from checkmill.compute.cells import DOUBLE
from checkmill.compute.duckdb import many_rows
from checkmill.compute.duckdb.primitives import DuckDBPrimitives
from checkmill.compute.duckdb.session import Session
from checkmill.compute.duckdb.tallies import by_tallies
from checkmill.compute.executor import ROWS
from checkmill.compute.marks import MarkingExecutor, as_one
from checkmill.compute.questions import Answers, Distinct, Quantile, Question, Repeated
from checkmill.compute.scan import Scan
from checkmill.compute.versions import Watch, of_one_version
from checkmill.deadline import within_deadline
from checkmill.errors import DataError, OutOfMemoryError
from checkmill.settings import MOST_ERROR_ROWS
from checkmill.syntax.sql import Expr, call, cast, sql, subquery

_MOST_HELD = 8_000_000
"""Of the values of quantiles in one query. DuckDB keeps them all, and cannot spill them."""


class DuckDBExecutor(MarkingExecutor):
    most_aggregates = 10_000

    def __init__(
        self,
        session: Session,
        watches: Callable[[str], Sequence[Watch]],
        is_stored: Callable[[Expr], bool],
        explained: Callable[[DataError], DataError],
    ) -> None:
        """`watches` gives those of a view. Rows that `is_stored` takes are cheap to read again.

        `explained` finds the file behind a failure.
        """
        super().__init__()
        self._session, self._watches, self._is_stored, self._explained = session, watches, is_stored, explained
        self.primitives = DuckDBPrimitives(session)

    def render(self, query: Expr) -> str:
        return self._session.render(query, pretty=True)

    @within_deadline
    def fetch(self, query: Expr) -> Sequence[Sequence[Any]]:
        with of_one_version(query, self._watches):
            try:
                return self._session.fetch(query)
            except OutOfMemoryError:
                raise
            except DataError as error:
                raise self._explained(error) from None

    def queries(self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr]) -> list[Expr]:
        return super().queries(scan, [_held(each) if isinstance(each, Quantile) else each for each in questions], by)

    def answer(
        self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr] = (), most_groups: int | None = None
    ) -> Answers:
        may_tally = not by and self._is_stored(scan.rows)
        tallied = self._tried(scan, partial(by_tallies, self.fetch, scan, questions)) if may_tally else {}
        return {**super().answer(scan, [each for each in questions if each not in tallied], by, most_groups), **tallied}

    def position(self) -> Expr:
        return sql("row_number() over ()")

    def first_of(self, rows: Expr, count: int) -> Expr:
        return self.numbered(sql("select * from $rows limit $count", rows=subquery(rows), count=count))

    def least_marks(self, mark: Expr) -> Expr:
        return call("min", mark, MOST_ERROR_ROWS)

    def _answer_by_size(self, scan: Scan, questions: Sequence[Question], by: Sequence[Expr], rows: int) -> Answers:
        answers = dict(super()._answer_by_size(scan, questions, by, rows))
        quantiles = [each for each in questions if isinstance(each, Quantile)]
        if not by and rows >= many_rows.MANY_ROWS:
            for value in dict.fromkeys(each.value for each in quantiles if rows > _MOST_HELD):
                own = [each for each in quantiles if each.value == value]
                answers |= self._tried(scan, partial(many_rows.quantiles_by_sorting, self._session, scan, own))
            for each in questions:
                if isinstance(each, Distinct | Repeated) and each not in answers:
                    answers |= self._tried(scan, partial(self._count_key, scan, each))
        calls: dict[Question, Expr] = {each: _held(each) for each in quantiles if each not in answers}
        held = self._aggregated(scan, calls, by, None, max(_MOST_HELD // max(rows, 1), 1))
        return answers | {each: answer for each, answer in held.items() if not isinstance(answer, OutOfMemoryError)}

    def _tried(self, scan: Scan, ask: Callable[[], many_rows.Known]) -> many_rows.Known:
        """What fails here is left to plain SQL, which can say why."""
        with suppress(DataError, OSError), of_one_version(scan.select([ROWS]), self._watches):
            return within_deadline(ask)()
        return {}

    def _count_key(self, scan: Scan, question: Distinct | Repeated) -> many_rows.Known:
        """Only the rows whose hash repeats are grouped. Some hashes repeat by chance, so that finds the marks too."""
        of = question.of
        if not many_rows.is_like_a_key(self.fetch, scan, self._mark(of, of.values), of.where):
            return {}
        with many_rows.hashed(self._session, scan, self.primitives.fingerprint(as_one(of.values)), of.where) as found:
            if not found:
                return {}
            count, marks = found.singles if isinstance(question, Distinct) else 0, self._marks.setdefault(scan, {})
            if found.is_repeated:
                rest = question.among(found.is_repeated)
                count += self._answer_alone(scan, rest, ())[()]
            marks[of] = marks.pop(rest.of) if found.is_repeated else ()
            return {question: {(): count}}


def _held(question: Quantile) -> Expr:
    return call("quantile_cont", question.value, cast(repr(question.share), DOUBLE))
