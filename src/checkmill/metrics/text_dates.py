"""Notice text that is taken for dates, and is none only for its spelling. Its first rows tell."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from checkmill.engines.catalog import Catalog
from checkmill.engines.protocol import Engine
from checkmill.engines.relation import Relation
from checkmill.errors import DataError
from checkmill.metrics.entries import RegularMetric
from checkmill.results import MetricResult
from checkmill.sources.delimited.spelling import other_date_spelling
from checkmill.sources.entries import Source
from checkmill.sources.virtual import FilterSource, VirtualSource
from checkmill.syntax.dates import ISO_TIMESTAMP, DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.sql import Expr, select
from checkmill.syntax.types import STRING

_SAMPLE_ROWS = 200
_AS_SQL_READS = re.compile(r"\s*[0-9]{4}-[0-9]{1,2}-[0-9]")
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)
_GIVE_DATES = {"current_date", "current_timestamp", "now", "date", "timestamp", "to_date", "to_timestamp"}
_GIVE_DATES |= {"date_add", "date_sub", "add_months", "last_day", "make_date", "date_trunc", "trunc"}
_TAKE_ONE_DATE = {"date", "timestamp", "to_date", "to_timestamp", "last_day", "year", "quarter", "month", "day"}
_TAKE_ONE_DATE |= {"dayofmonth", "dayofweek", "dayofyear", "weekday", "weekofyear", "hour", "minute", "second"}
_TAKE_DATES = {"datediff", "months_between", "date_add", "date_sub", "add_months", "date_format", "date_trunc", "trunc"}


def doubts_about_dates(
    catalog: Catalog, sources: Sequence[Source], metrics: Sequence[RegularMetric], records: Mapping[str, MetricResult]
) -> Iterator[str]:
    """Only its metrics and filters tell that a text column is meant to hold dates, and in which pattern."""
    engine, loaded = catalog.engine, set()
    filters: dict[tuple[str, Condition], str] = {}
    for metric in (each for each in metrics if records[each.id].computed):
        loaded.add(metric.source)
        if metric.filter:
            filters.setdefault((metric.source, metric.filter), f"Metric '{metric.id}'")
        if hasattr(metric.params, "date_format") and (records[metric.id].error_count or metric.is_reversed):
            relation, pattern = catalog[metric.source].relation, metric.params.date_format
            doubts = (_doubt_about_pattern(engine, relation, name, pattern) for name in metric.columns)
            yield from (f"Metric '{metric.id}': {doubt}" for doubt in doubts if doubt)
    for source in reversed(sources):
        if isinstance(source, VirtualSource) and source.id in loaded:
            loaded.update(source.parent_sources)
            for condition in source.expr if isinstance(source, FilterSource) else ():
                filters.setdefault((source.parent_sources[0], condition), f"Source '{source.id}'")
    for (source_id, condition), owner in filters.items():
        for doubt in _doubts_about_filter(engine, catalog[source_id].relation, condition):
            yield f"{owner}: {doubt}"


def _doubt_about_pattern(engine: Engine, relation: Relation, name: str, pattern: DatePattern | None) -> str | None:
    """For a metric's column and its `dateFormat`. The relation is loaded."""
    if not (found := other_date_spelling(_sample(engine, relation, name), pattern or ISO_TIMESTAMP)):
        return None
    choices = " or ".join(f'"{each}"' for each in found.patterns)
    return f"most values of '{name}' are written {found.order}; set its params.dateFormat to {choices}"


def _doubts_about_filter(engine: Engine, relation: Relation, condition: Condition) -> Iterator[str]:
    """The relation is loaded."""
    columns = (each for each in condition.tree.find_all(exp.Column) if _is_taken_for_a_date(each, relation))
    for name, written in {_name(each): each.sql("spark") for each in columns}.items():
        sample = _sample(engine, relation, name)
        is_read = sum(bool(_AS_SQL_READS.match(value)) for value in sample) * 2 >= len(sample)
        if not is_read and (found := other_date_spelling(sample, ISO_TIMESTAMP)):
            choices = " or ".join(f'to_timestamp({written}, "{each}")' for each in found.patterns)
            yield f"most values of '{name}' are written {found.order}, which its filter cannot read; use {choices}"


def _sample(engine: Engine, relation: Relation, name: str) -> list[str]:
    """Empty unless the column is text that can be read. Whatever else is wrong, its metric reports."""
    try:
        located = relation.locate(name)
        if located.type != STRING:
            return []
        rows = engine.fetch(select([located.value], relation.rows).limit(_SAMPLE_ROWS))
    except DataError:
        return []
    return [value for (value,) in rows if value]


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def _is_taken_for_a_date(column: exp.Column, relation: Relation) -> bool:
    parent = column.parent
    if isinstance(parent, exp.Anonymous):
        function = parent.name.lower()
        return function in _TAKE_DATES or (function in _TAKE_ONE_DATE and len(parent.expressions) == 1)
    if isinstance(parent, _COMPARISONS):
        return any(_is_date(each, relation) for each in parent.iter_expressions())
    return isinstance(parent, exp.Cast) and _is_date(parent, relation)


def _is_date(node: Expr, relation: Relation) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in _GIVE_DATES
    if isinstance(node, exp.Column):
        return any(
            each.type.is_temporal and relation.fold(each.name) == relation.fold(_name(node))
            for each in relation.columns
        )
    if isinstance(node, exp.Paren | exp.Add | exp.Sub):
        return _is_date(node.this, relation)
    return isinstance(node, exp.CurrentDate | exp.CurrentTimestamp) or bool(
        node.is_string and _AS_SQL_READS.match(node.name)
    )
