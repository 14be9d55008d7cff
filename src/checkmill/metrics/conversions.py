"""Find the cells that a virtual source lost on their way to a metric, as `sum(amount)` skips `1,200.50`.

Only what is certain is followed: plain expressions, in sources that take every row of one parent.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from checkmill.engines.catalog import Catalog
from checkmill.engines.cells import missing
from checkmill.engines.protocol import Engine
from checkmill.engines.relation import Relation
from checkmill.engines.statements import aliases_of
from checkmill.metrics.definition import Measure, RunFacts
from checkmill.metrics.filters import TextRead, text_reads
from checkmill.metrics.planner import Planner
from checkmill.metrics.unreadable import Suspect, is_unreadable, samples
from checkmill.results import MetricResult, Unreadable
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.expressions import AGGREGATE, Condition, kind_of, parse_condition
from checkmill.syntax.sql import Expr, call
from checkmill.syntax.types import STRING

_OF_NUMBERS = re.compile(r"sum|avg|mean|median|std|stddev\w*|var_\w+|variance", re.IGNORECASE)
_PLAIN_CALLS = re.compile(
    rf"{_OF_NUMBERS.pattern}|min|max|abs|round|int|long|bigint|float|double|decimal|(to_)?(date|timestamp)",
    re.IGNORECASE,
)
_PLAIN_NODES = (exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.DataType, exp.DataTypeParam)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg)


@dataclass(frozen=True)
class Conversion:
    source_id: str
    """Of the source that has the text."""
    read: TextRead
    is_aggregated: bool = False


def conversions_behind(catalog: Catalog, source_id: str, name: str) -> list[Conversion]:
    relation = catalog[source_id].relation
    if not (found := catalog.plain_query(source_id)) or not relation.pick(relation.columns, name):
        return []
    parent_id, query = found
    outputs = query.selects
    parent, own = catalog[parent_id].relation, relation.fold(name)
    trees = [aliases_of(each)[0] for each in outputs if own in map(relation.fold, _names(each))]
    if not trees:
        return conversions_behind(catalog, parent_id, name) if any(each.is_star for each in outputs) else []
    tree = trees[0].copy()
    if not all(map(_is_plain, tree.walk())):
        return []
    for each in tree.find_all(exp.Column):
        if parent.fold(each.table) == parent.fold(query.args["from_"].this.alias_or_name):
            each.set("table", None)
    here = [Conversion(parent_id, each) for each in _reads(tree, parent)]
    names = dict.fromkeys(each.name for each in tree.find_all(exp.Column) if not each.table)
    above = [each for inner in names for each in conversions_behind(catalog, parent_id, inner)]
    is_aggregated = any(kind_of(each) == AGGREGATE or isinstance(each, exp.Group) for each in query.walk())
    return [replace(each, is_aggregated=each.is_aggregated or is_aggregated) for each in dict.fromkeys(here + above)]


def lost_cells(engine: Engine, relation: Relation, read: TextRead, run: RunFacts) -> Unreadable | None:
    """The relation is loaded."""
    planner = Planner(relation, (), (), engine.primitives, run)
    cell = planner.cell(relation.locate(read.column))
    nothing = planner.condition(parse_condition(f"{read.conversion} is null")) if read.conversion else None
    doubt = is_unreadable(cell, nothing or missing(cell.number))
    suspect = Suspect(read.column, cell.text, doubt, ISO_TIMESTAMP if read.is_date else None, in_filter=True)
    ((cells,),) = engine.fetch(planner.scan.select([call("count_if", doubt)]))
    if not cells:
        return None
    return replace(suspect.found(cells, samples(engine, planner.scan, [suspect])[suspect]), in_filter=False)


def with_lost(record: MetricResult, measure: Measure, lost: Sequence[tuple[Conversion, Unreadable]]) -> MetricResult:
    """A lost cell is one more that a count may lack. Within an aggregate it could move a count either way."""
    if not (seen := record.seen):
        return record
    at_most = None
    if measure.counted and not any(each.is_aggregated for each, _ in lost):
        at_most = (record.result if seen.at_most is None else seen.at_most) + sum(each.cells for _, each in lost)
    unreadable = tuple(dict.fromkeys([*seen.unreadable, *(each for _, each in lost)]))
    return replace(record, seen=replace(seen, unreadable=unreadable, at_most=at_most))


def _names(output: Expr) -> tuple[str, ...]:
    """With no alias, `sum(a)` is called so."""
    return output.output_name, output.sql("spark", normalize_functions="lower")


def _is_plain(node: Expr) -> bool:
    """`try_cast`, `case` and the like say that other text is expected, and what becomes of it."""
    if isinstance(node, exp.Anonymous):
        return bool(_PLAIN_CALLS.fullmatch(node.name))
    return isinstance(node, _PLAIN_NODES + _ARITHMETIC) or (isinstance(node, exp.Cast) and not node.args.get("safe"))


def _reads(tree: Expr, parent: Relation) -> Iterator[TextRead]:
    yield from text_reads([Condition(tree.sql("spark"), tree)], parent)
    for each in tree.find_all(exp.Column):
        is_summed = isinstance(each.parent, exp.Anonymous) and _OF_NUMBERS.fullmatch(each.parent.name)
        if is_summed and not each.table and parent.has(each.name) and parent.locate(each.name).type == STRING:
            yield TextRead(each.name, is_date=False, conversion=None)
