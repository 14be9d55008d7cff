"""Tell, row by row, which of a source's rules a row fails."""

from collections.abc import Sequence

from checkmill.compute.catalog import Catalog
from checkmill.job.model import Job
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.runs.plan import Planner
from checkmill.runs.slices import refuse_search_for_nulls
from checkmill.syntax.sql import Expr


def rules_about_rows(job: Job, source_id: str) -> list[RegularMetric]:
    return [each for each in job.regular_metrics if each.source == source_id and isinstance(each.params, FailingRows)]


class Failing:
    """On the engine, wherever the metrics were computed. Raises `DataError` if a rule does not fit the source."""

    def __init__(self, catalog: Catalog, source_id: str, entries: Sequence[RegularMetric], run: RunFacts) -> None:
        self._catalog, self._source_id = catalog, source_id
        planner = Planner(catalog[source_id].relation, (), (), catalog.engine.executor.primitives, run)
        self.scan = planner.scan
        self.fails: dict[str, Expr] = {}
        """By metric id. None is ever null."""
        for entry in entries:
            refuse_search_for_nulls(catalog, entry)
            self.fails[entry.id] = planner.failing(entry)

    def load(self) -> None:
        """Make all the columns of the source ready to scan."""
        relation = self._catalog[self._source_id].relation
        self._catalog.require(self._source_id, {each.sql_name for each in (*relation.columns, *relation.hidden)})
        self._catalog.load(self._source_id)
