"""What measuring needs to know of slices: the date of each row in a backfill, and the rows that have none."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import pairwise

from sqlglot import exp

from checkmill.compute.catalog import Catalog
from checkmill.compute.executor import Executor
from checkmill.compute.questions import DeclinedError
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.compute.slices import SliceColumn
from checkmill.entries.slices import Slice, Span
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.cell_counts import Emptiness, NullValues
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import NullRows
from checkmill.results import Unreadable
from checkmill.runs.plan import Planner
from checkmill.runs.readings import counting
from checkmill.runs.unreadable import Suspect, is_unreadable, sample_in, sample_questions
from checkmill.syntax.expressions import Condition
from checkmill.syntax.sql import Expr, all_of, negation


@frozen
class Periods:
    """The slices of several reference dates, which share no row. They are numbered from 0."""

    slices: Mapping[str, Slice]
    """By source id, with the name that the column has there. A source that is absent is the same on every date."""
    dates: Sequence[datetime]

    def number(self, source_id: str, planner: Planner, *, in_database: bool) -> Expr | None:
        """For each row, that of its slice, or null."""
        if not (own := self.slices.get(source_id)):
            return None
        return _column(planner, own).number([own.on(each) for each in self.dates], in_database=in_database)

    def have_gaps(self, source_id: str) -> bool:
        """Whether rows may lie between its slices."""
        return any(one.end < other.start for one, other in pairwise(map(self.slices[source_id].on, self.dates)))

    def rows_of(self, source_id: str, planner: Planner, period: int) -> Expr:
        """True for the rows of one."""
        own = self.slices[source_id]
        return _column(planner, own).within(own.on(self.dates[period]))


def slice_of_rows(catalog: Catalog, source_id: str) -> Slice | None:
    """By the column that tells the date of each of the source's rows, if one does and nothing else slices them."""
    parents = [each for each in catalog.parents(source_id) if catalog[each].slice]
    if source_id in catalog.spans:
        return None if parents else catalog.spans[source_id].slice
    above = slice_of_rows(catalog, parents[0]) if parents else None
    column = above and catalog.copy_of(source_id, above.column)
    return above.by(column) if above and column else None


def span_above(catalog: Catalog, source_id: str, ancestor: str) -> Span | None:
    """The slice of a virtual source, as one of the rows that it is computed from, if its column comes from there."""
    span = catalog.spans[source_id]
    while source_id != ancestor:
        if not (name := catalog.origin_of(source_id, span.column)):
            return None
        source_id, span = catalog.parents(source_id)[0], replace(span, slice=span.slice.by(name))
    return span


def refuse_search_for_nulls(catalog: Catalog, entry: RegularMetric) -> None:
    """Raises `DataError` for a metric that looks for nulls in the column of a slice, where it could never find one."""
    if not catalog.spans:
        return
    names = [*entry.columns] if isinstance(entry.params, NullValues | Emptiness | NullRows) else []
    conditions = (*catalog.filters_above(entry.source)[1], *([entry.filter] if entry.filter else ()))
    for name in (*names, *(name for each in conditions for name in _asked_if_null(each))):
        if source_id := _sliced_by(catalog, entry.source, name):
            raise DataError(
                f"it looks for nulls in '{name}', but the slice of {source_id} leaves out the rows that have one; "
                "look for them in a source with no slice"
            )


def _asked_if_null(condition: Condition) -> Iterator[str]:
    for test in condition.tree.find_all(exp.Is):
        is_for_null = isinstance(test.expression, exp.Null) and not test.find_ancestor(exp.Not)
        if is_for_null and isinstance(test.this, exp.Column):
            yield ".".join(part.name for part in test.this.parts)


def _sliced_by(catalog: Catalog, source_id: str, name: str) -> str | None:
    """The source whose slice is by this column, or by the one that it is a copy of."""
    relation, span = catalog[source_id].relation, catalog.spans.get(source_id)
    if not relation.has(name):
        return None
    if span and relation.locate(name) == relation.locate(span.column):
        return source_id
    origin = catalog.origin_of(source_id, name)
    return _sliced_by(catalog, catalog.parents(source_id)[0], origin) if origin else None


def unreadable_times(catalog: Catalog, source_id: str, run: RunFacts) -> Unreadable | None:
    """The cells of a slice's column that are no dates. Their rows could belong to any slice, so all are looked at."""
    own = catalog.spans[source_id].slice
    if catalog[source_id].relation.locate(own.column).type.is_temporal:
        return None
    top, conditions = catalog.filters_above(source_id)
    relation = catalog.unsliced(source_id)
    find = partial(_unreadable, source_id=source_id, own=own, run=run, is_table=catalog.is_table(top))
    if database := (relation if top == source_id else catalog[top].relation).in_database:
        with suppress(DeclinedError):
            return find(*database.open(), conditions)
    catalog.load_unsliced(source_id)
    return find(catalog.engine.executor, relation.hiding_texts(), ())


def _unreadable(
    executor: Executor,
    relation: Relation,
    conditions: Sequence[Condition],
    *,
    source_id: str,
    own: Slice,
    run: RunFacts,
    is_table: bool,
) -> Unreadable | None:
    planner = Planner(relation, executor.primitives, run)
    times = _column(planner, own)
    scan = planner.scan.where(all_of([*map(planner.condition, conditions)])) if conditions else planner.scan
    if is_table and (is_unusual := times.is_outside_usual_years()):
        scan = scan.where(is_unusual)
        if not _rows(executor, scan):
            return None
    is_no_date = is_unreadable(times.cell, negation(times.cell.is_date(times.pattern)))
    scan = scan.where(is_no_date)
    if not (cells := _rows(executor, scan)):
        return None
    suspect = Suspect(own.column, times.cell.text, is_no_date, times.pattern)
    questions = sample_questions(suspect, scan, executor.primitives)
    sample = sample_in(executor.answer(scan, questions), questions, ())
    found = suspect.found(cells, sample, "slice.dateFormat")
    spelling = found.spelling
    if not spelling and any(each != each.strip() for each in sample):
        spelling = "they have white space around them, which trim() in a select source removes"
    wanted = found.wanted if own.date_format else "a date in ISO 8601, such as 2026-01-31"
    return replace(found, wanted=wanted, spelling=spelling, in_filter=True, slice_of=source_id)


def _rows(executor: Executor, scan: Scan) -> int:
    rows = counting(None)
    return int(rows.of(executor.answer(scan, rows.questions), ()))


def _column(planner: Planner, own: Slice) -> SliceColumn:
    return SliceColumn(planner.relation, planner.scan, planner.primitives, own)
