"""Every kind of virtual source as one query in Spark SQL, so that what reads queries serves them all."""

from collections.abc import Sequence

from sqlglot import exp

from checkmill.compute.relation import Relation
from checkmill.entries.virtual import AggregateSource, FilterSource, JoinSource, SelectSource, SqlSource, VirtualSource
from checkmill.frozen import frozen
from checkmill.syntax.expressions import GroupKey
from checkmill.syntax.sql import Expr, all_of, column, identifier, literal, select


@frozen
class Statement:
    tree: Expr
    tables: Sequence[str]
    """What the tree calls each parent, and then each Hive table."""

    def place_of(self, table: str) -> int:
        """Ids may differ by case alone."""
        folded = [name.lower() for name in self.tables]
        return self.tables.index(table) if table in self.tables else folded.index(table.lower())


def statement_of(source: VirtualSource, parents: Sequence[Relation]) -> Statement:
    if isinstance(source, SqlSource):
        return Statement(source.query.tree, (*source.parent_sources, *source.hive_tables))
    names = [f"parent {number}" for number in range(1, len(parents) + 1)]
    first, *others = (exp.Table(this=identifier(name)) for name in names)
    if isinstance(source, FilterSource):
        tree = select([exp.Star()], first, all_of([each.tree.copy() for each in source.expr]))
    elif isinstance(source, SelectSource):
        tree = select([each.tree.copy() for each in source.expr], first)
    elif isinstance(source, AggregateSource):
        keys = [_key(each, parents[0]) for each in source.group_by]
        tree = select([*keys, *(each.tree.copy() for each in source.expr)], first)
        tree.set("group", exp.Group(expressions=[literal(number + 1) for number in range(len(keys))]))
    else:
        assert isinstance(source, JoinSource)
        part = "side" if source.join_type in ("left", "right", "full") else "kind"
        join = exp.Join(this=others[0], using=[identifier(name) for name in source.join_by])
        join.set(part, source.join_type.upper())
        tree = select([exp.Star()], first)
        tree.set("joins", [join])
    return Statement(tree, names)


def star_of(item: Expr) -> tuple[exp.Star, list[str]] | None:
    """If the item is `*` or `a.b.*`: the star, and the names before it."""
    if isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
        return item.this, [part.name for part in item.parts[:-1]]
    return (item, []) if isinstance(item, exp.Star) else None


def aliases_of(item: Expr) -> tuple[Expr, list[str]]:
    """An item of a select list without its aliases, and those."""
    if isinstance(item, exp.Aliases):
        return item.this, [alias.name for alias in item.aliases]
    return (item.this, [item.alias]) if isinstance(item, exp.Alias) else (item, [])


def extras_of(node: Expr, understood: str) -> list[str]:
    """The node's clauses besides these."""
    return [key for key, value in node.args.items() if value and key not in understood.split()]


def _key(key: GroupKey, parent: Relation) -> Expr:
    return column(key.name) if parent.pick(parent.columns, key.name) else key.tree.copy()
