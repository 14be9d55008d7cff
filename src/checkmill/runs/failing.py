"""Tell, row by row, which of a source's rules a row fails."""

from collections.abc import Sequence

from checkmill.compute.catalog import Catalog
from checkmill.job.model import Job
from checkmill.metrics.across_sources import ReturnedRows
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.runs.places import on_engine
from checkmill.runs.slices import refuse_search_for_nulls
from checkmill.syntax.sql import Expr, all_of, literal, negation


def rules_about_rows(job: Job, source_id: str) -> list[RegularMetric]:
    own = (each for each in job.regular_metrics if each.source == source_id)
    return [each for each in own if isinstance(each.params, FailingRows | ReturnedRows)]


class Failing:
    """On the engine, wherever the metrics were computed. Raises `DataError` if a rule does not fit the source."""

    def __init__(self, catalog: Catalog, source_id: str, entries: Sequence[RegularMetric], run: RunFacts) -> None:
        self._catalog, self._source_id = catalog, source_id
        planner = self._planner = on_engine(catalog, source_id).planner(run)
        self.scan = planner.scan
        self.fails: dict[str, Expr] = {}
        """By metric id. None is ever null."""
        for entry in entries:
            refuse_search_for_nulls(catalog, entry)
            if isinstance(entry.params, ReturnedRows):
                fails = self._is_returned(entry.params.query)
            else:
                (fails,) = entry.params.measure(planner.inputs(entry)).counted
            held = planner.held(entry)
            self.fails[entry.id] = self.scan.share(all_of([held, fails]) if held else fails)

    def load(self) -> None:
        """Make all the columns of the source ready to scan."""
        relation, used = self._planner.relation, self._planner.all_columns_used(self._source_id)
        used[self._source_id] |= {each.sql_name for each in (*relation.columns, *relation.hidden)}
        self._catalog.load_columns(used)

    def _is_returned(self, query_id: str) -> Expr:
        """A row is known by its key or, if the query lacks that, by the columns that it has of the source."""
        own, returned = self._planner.relation, self._planner.beside(query_id).relation
        names = self._planner.source.key_fields
        if not (names and all(map(returned.has, names))):
            names = tuple(each.name for each in returned.columns if own.has(each.name))
        if not names:
            return literal(False)
        return negation(self._planner.is_absent(query_id, names, names, nulls_are_equal=True))
