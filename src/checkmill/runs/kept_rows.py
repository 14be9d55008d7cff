"""Copy the failing rows of frames out of the engine, so that they outlive it and any change to the frames."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from checkmill.compute.catalog import Catalog
from checkmill.compute.frames import ArrowFrame
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.compute.tracebacks import log_failure
from checkmill.errors import DataError
from checkmill.job.loading import Setup
from checkmill.metrics.across_sources import ReturnedRows
from checkmill.metrics.entries import RegularMetric
from checkmill.results import KeptRows, RunResult
from checkmill.runs.failing import Failing, rules_about_rows
from checkmill.runs.places import on_engine
from checkmill.runs.rejects import unused_name
from checkmill.syntax.sql import Expr, any_of, column, literal, named, select
from checkmill.syntax.types import Column, ColumnType

_log = logging.getLogger(__name__)

_NANOSECONDS_A_DAY = 86_400 * 10**9


def with_kept_rows(result: RunResult, setup: Setup, catalog: Catalog, frames: Mapping[str, object]) -> RunResult:
    """After a run, whose sources are still open. Only a rule that may have failing rows costs a scan."""
    kept: dict[str, KeptRows] = {}
    problems, doubted = [], {each.base_metric for each in result.checks if not each.passed}
    for source in setup.job.sources:
        rules = [each for each in rules_about_rows(setup.job, source.id) if result.metrics[each.id].computed]
        wanted = [each for each in rules if result.metrics[each.id].result or each.id in doubted]
        frame = frames.get(catalog.filters_above(source.id)[0])
        try:
            kept.update(_of_source(setup, catalog, rules, wanted, frame) if rules else ())
        except DataError as error:
            log_failure(_log, f"The failing rows of '{source.id}'", error)
            problems.append(f"The failing rows of '{source.id}' cannot be read: {error}")
    return replace(result, kept_rows=kept, problems=(*result.problems, *problems))


def _of_source(
    setup: Setup, catalog: Catalog, rules: Sequence[RegularMetric], wanted: Sequence[RegularMetric], frame: object
) -> Iterator[tuple[str, KeptRows]]:
    source_id = rules[0].source
    failing = Failing(catalog, source_id, [each for each in wanted if not _query_of(each)], setup.facts)
    failing.load()
    table, marks = _fetch(catalog, source_id, failing.scan, [*failing.fails.values()])
    table = _in_own_types(table, catalog, source_id, frame) if isinstance(frame, ArrowFrame) else table
    yield from ((each.id, KeptRows(table.slice(0, 0))) for each in rules if each not in wanted)
    yield from ((metric_id, KeptRows(table, own)) for metric_id, own in zip(failing.fails, marks, strict=True))
    for entry in wanted:
        if query_id := _query_of(entry):
            planner = on_engine(catalog, query_id).planner(setup.facts)
            catalog.load_columns({query_id: {each.sql_name for each in planner.relation.columns}})
            held = planner.held(entry) or literal(True)
            yield entry.id, KeptRows(_fetch(catalog, query_id, planner.scan, [held])[0])


def _query_of(entry: RegularMetric) -> str | None:
    return entry.params.query if isinstance(entry.params, ReturnedRows) else None


def _fetch(catalog: Catalog, source_id: str, scan: Scan, tests: Sequence[Expr]) -> tuple[Any, list[Any]]:
    """The rows that meet any of the tests, masked; and for each test, which of them meet it."""
    source = catalog[source_id]
    own = [each for each in source.relation.columns if not each.refusal]
    stem = unused_name("_fails", [each.sql_name.partition(" ")[0] for each in own])
    marks = [Column(f"{stem} {place}", ColumnType("boolean")) for place in range(len(tests))]
    outputs = [*(column(each.sql_name) for each in own), *map(named, tests, (each.name for each in marks))]
    rows = Relation((*own, *marks), scan.select(outputs, any_of(tests)), source.relation.case_sensitive)
    rows = rows.masking(source.sensitive)
    table = catalog.engine.arrow(select([column(each.sql_name) for each in rows.columns], rows.rows))
    return pa.table(table.columns[: len(own)], names=[each.name for each in own]), table.columns[len(own) :]


def _in_own_types(table: Any, catalog: Catalog, source_id: str, frame: ArrowFrame) -> Any:
    """An engine has fewer types than Arrow."""
    source = catalog[source_id]
    masked = {each.path[0] for each in source.sensitive}
    pairs = zip(source.relation.columns, frame.table.schema.types, strict=True)
    for place, (each, own) in enumerate((each, own) for each, own in pairs if not each.refusal):
        if each.sql_name not in masked:
            with suppress(pa.ArrowException):  # Arrow has no such cast, and the engine's type holds the same values
                table = table.set_column(place, each.name, _cast(table.column(place), own))
    return table


def _cast(cells: Any, to: Any) -> Any:
    if pa.types.is_interval(cells.type) and pa.types.is_duration(to):
        lengths = [each and (each.days * _NANOSECONDS_A_DAY + each.nanoseconds) // 1000 for each in cells.to_pylist()]
        cells = pa.array(lengths, pa.duration("us"))
    if pa.types.is_dictionary(to) and not pa.types.is_dictionary(cells.type):
        cells = cells.cast(to.value_type).dictionary_encode()
    return cells.cast(to)
