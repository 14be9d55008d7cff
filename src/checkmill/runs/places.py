"""Where the questions on a source are answered: on the engine, or in the database that has its table."""

from collections.abc import Callable, Sequence
from functools import partial

from checkmill.compute.catalog import Catalog, OpenSource
from checkmill.compute.executor import Executor, InDatabase
from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Relation
from checkmill.compute.slices import sliced
from checkmill.frozen import frozen
from checkmill.metrics.definition import RunFacts
from checkmill.runs.plan import Planner
from checkmill.syntax.expressions import Condition


@frozen
class Place:
    source: OpenSource
    executor: Executor
    relation: Relation
    unfiltered: Relation
    """Above any filter sources."""
    conditions: Sequence[Condition]
    """Those of the filter sources. `relation` has met them, unless it is the unfiltered one."""
    beside: Callable[[str], "Place"]
    """That of another source, for the same executor. Raises `DeclinedError` if it lies elsewhere."""
    database: str | None = None
    """Its name, if this is no engine."""

    def planner(self, run: RunFacts, *, is_unfiltered: bool = False) -> Planner:
        relation = self.unfiltered if is_unfiltered else self.relation
        conditions = self.conditions if self.relation is self.unfiltered and not is_unfiltered else ()
        source = OpenSource(relation, (), (), is_untyped=self.source.is_untyped) if is_unfiltered else self.source
        return Planner(
            relation, self.executor.primitives, run, source, conditions, lambda other: self.beside(other).planner(run)
        )


def on_engine(catalog: Catalog, source_id: str) -> Place:
    source, executor = catalog[source_id], catalog.engine.executor
    unfiltered, conditions = catalog.filters_above(source_id)
    above = catalog[unfiltered].relation
    for span in (span for each, span in catalog.spans_above(source_id).items() if each != unfiltered):
        above = sliced(above, executor.primitives, span)
    return Place(source, executor, source.relation, above, conditions, partial(on_engine, catalog))


def in_database(catalog: Catalog, source_id: str, host: tuple[str, Executor] | None = None) -> Place:
    """Raises `DeclinedError` if nothing can be computed there. `host` is a table whose executor is to read this too."""
    source, (table, conditions) = catalog[source_id], catalog.filters_above(source_id)
    if host and not catalog.share_connection([host[0], table]):
        raise DeclinedError(f"the source {source_id} is not on the same connection")
    if not (database := catalog[table].relation.in_database):
        raise DeclinedError(f"the source {table} is computed from others, and not by a plain filter")
    executor, relation = database.open()
    for span in catalog.spans_above(source_id).values():
        relation = sliced(relation, executor.primitives, span)
    if host:
        host[1].read_too(executor)
    host = host or (table, executor)
    return Place(
        source, host[1], relation, relation, conditions, partial(in_database, catalog, host=host), database.name
    )


def tables_behind(catalog: Catalog, source_id: str) -> list[InDatabase]:
    if database := catalog[source_id].relation.in_database:
        return [database]
    return [each for parent in catalog.parents(source_id) for each in tables_behind(catalog, parent)]
