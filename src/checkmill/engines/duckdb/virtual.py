"""Virtual sources as queries over their parents."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.engines.protocol import Primitives
from checkmill.engines.relation import Relation
from checkmill.sources.virtual import FilterSource, VirtualSource
from checkmill.syntax.sql import all_of, select


def derive(source: VirtualSource, parents: Sequence[Relation], primitives: Primitives) -> Relation:
    """It asks DuckDB nothing, since the parents' views do not exist yet."""
    assert isinstance(source, FilterSource)
    (parent,) = parents
    condition = all_of([primitives.condition(condition, parent) for condition in source.expr])
    return replace(parent, rows=select([exp.Star()], parent.rows, condition))
