"""Answer questions in Spark, where each query is a job for a cluster, and only sorting keeps order."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlglot import exp

from checkmill.background import ends_within, started
from checkmill.compute.cells import only_if
from checkmill.compute.executor import MOST_SHARED_CELLS
from checkmill.compute.marks import MarkingExecutor
from checkmill.compute.questions import Cells, Quantile, Repeats, WantedRows
from checkmill.compute.scan import Scan
from checkmill.compute.spark.dialect import render
from checkmill.compute.spark.primitives import SparkPrimitives
from checkmill.compute.spark.quantiles import fetch_with_quantiles, quantile
from checkmill.compute.spark.session import THREAD, Session
from checkmill.compute.versions import Watch, of_one_version
from checkmill.deadline import within_deadline
from checkmill.errors import DataError
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.sql import Expr, all_of, any_of, call, column, identifier, limited, named, select, sql, subquery
from checkmill.wording import counted, printable

# All error rows share one scan, and are ranked on the cluster. Past this many of a metric's, a sample of them is.
MOST_RANKED = 30_000
_RANKED = """
select "metric", "position", "cells" from (
    select *, row_number() over (partition by "metric" order by "position") as "place" from $errors
    where "cells" is not null
) where "place" <= $limit
"""
_TRIED_ROWS, _TRIED_CHARACTERS, _TRIED_SECONDS = 300, 10_000, 10.0
_REPEAT = re.compile(r"[*+{]")


class SparkExecutor(MarkingExecutor):
    most_aggregates = 10_000
    most_distinct_counts = 1  # Spark would copy each row for each of them

    def __init__(self, session: Session, watches: Callable[[str], Sequence[Watch]]) -> None:
        """`watches` gives those of a view."""
        super().__init__()
        self._session, self._watches = session, watches
        self.primitives = SparkPrimitives(session)

    def render(self, query: Expr) -> str:
        return render(query, pretty=True)

    def fetch(self, query: Expr) -> Sequence[Sequence[Any]]:
        with of_one_version(query, self._watches):
            return fetch_with_quantiles(query, self._session.fetch)

    def aggregate_for(self, question: Quantile, by: Sequence[Expr]) -> Expr | None:
        """Groups are sorted instead, each in a task that can spill."""
        return None if by else quantile(question.value, question.share)

    def position(self) -> Expr:
        return call("monotonically_increasing_id")

    def first_of(self, rows: Expr, count: int) -> Expr:
        query = 'select * from $rows order by "position" limit $count'
        return sql(query, rows=subquery(self.numbered(rows)), count=count)

    def least_marks(self, mark: Expr) -> None:
        return None

    def try_regex(self, scan: Scan, texts: Sequence[Expr], regex: JavaRegex, *, whole: bool) -> None:
        """A JVM can neither time a regex inside a query nor interrupt one, so it is tried on the driver first."""
        if len(_REPEAT.findall(regex.text)) < 2 and "(" not in regex.text:
            return
        rows = self.fetch(
            limited(scan.select([call("substr", each, 1, _TRIED_CHARACTERS) for each in texts]), _TRIED_ROWS)
        )
        sample = [(text,) for row in rows for text in row if text is not None][:_TRIED_ROWS]
        if not sample:
            return
        found = self.primitives.matches(column("text"), regex, whole=whole)
        if not self._ends_in_time(select([found], exp.values(sample, "sample", ["text"]))):
            raise DataError(
                f"the regex '{printable(regex.text)}' took more than {_TRIED_SECONDS:g} seconds "
                f"on {counted(len(sample), 'value')}; look for a repeat inside a repeat"
            )

    @within_deadline
    def _ends_in_time(self, query: Expr) -> bool:
        """For a query on `values`, which takes no task, so never waits for a busy cluster. It may end by failing."""
        text = render(query)
        # Not on the session's own thread, where one that is given up would hold back every later query.
        return ends_within(started(lambda: self._session.spark.sql(text).collect(), THREAD), _TRIED_SECONDS)

    def _row_batches(self, wanted: Sequence[WantedRows], most_read: int) -> Iterator[list[WantedRows]]:
        shared: list[WantedRows] = []
        cells = 0
        for each in wanted:
            if isinstance(each.rows, Repeats):
                yield [each]
                continue
            own = min(each.count, most_read) * (len(each.texts) + 1)
            if shared and cells + own > MOST_SHARED_CELLS:
                yield shared
                shared, cells = [], 0
            shared.append(each)
            cells += own
        if shared:
            yield shared

    def _shared_rows(self, scan: Scan, batch: Sequence[WantedRows], most_read: int) -> list[list[Cells]]:
        conditions, position = [each.rows for each in batch if isinstance(each.rows, Expr)], column("position")
        texts = dict.fromkeys(text for each in batch for text in each.texts)
        own = {value: f"value{number}" for number, value in enumerate(dict.fromkeys([*conditions, *texts]))}
        # The position also keeps the optimiser from writing out each shared value wherever the filter uses it.
        rows = scan.select([named(self.position(), "position"), *map(named, own, own.values())])
        taken, cells = [], []
        for each, condition in zip(batch, conditions, strict=True):
            lot = self.primitives.fingerprint(position)
            drawn = [sql("abs($lot % $count) < $most", lot=lot, count=each.count, most=MOST_RANKED)]
            taken.append(all_of([column(own[condition]), *(drawn if each.count > MOST_RANKED else ())]))
            cells.append(only_if(taken[-1], exp.Array(expressions=[column(own[text]) for text in each.texts])))
        names = [identifier("metric"), identifier("cells")]
        one_for_each = exp.Aliases(this=call("posexplode", exp.Array(expressions=cells)), expressions=names)
        errors = select([position, one_for_each], rows, any_of(taken))
        found: list[list[Cells]] = [[] for _ in batch]
        ranked = self.fetch(sql(_RANKED, errors=subquery(errors), limit=most_read))
        for metric, _, row in sorted(ranked, key=lambda each: each[1]):
            found[metric].append(tuple(row))
        return found
