"""Which columns of its parents each column of a virtual source comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from checkmill.engines.relation import Relation
from checkmill.sources.virtual import VirtualSource

Origin = tuple[int, str]
"""A parent's place in `parent_sources`, and the SQL name of one of its columns."""


@dataclass(frozen=True)
class Lineage:
    """It may name too many origins, and never too few. Its keys are SQL names."""

    copies: Mapping[str, Origin]
    """The columns that are a parent's column, unchanged."""
    derived: Mapping[str, frozenset[Origin]]
    """All the others."""
    deciding: frozenset[Origin]
    """What must be read whichever columns are wanted, as for a filter, a join or a grouping."""


def trace(source: VirtualSource, parents: Sequence[Relation], result: Relation) -> Lineage:
    every = frozenset((place, each.sql_name) for place, parent in enumerate(parents) for each in parent.columns)
    if source.kind == "filter":
        return Lineage({each.sql_name: (0, each.sql_name) for each in result.columns}, {}, every)
    return Lineage({}, {each.sql_name: every for each in result.columns}, every)
