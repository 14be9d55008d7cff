"""Virtual sources as queries over their parents. Spark reads the users' SQL as they wrote it."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.engines.relation import Relation
from checkmill.engines.spark.dialect import render, spark_sql, verbatim
from checkmill.engines.spark.primitives import as_written
from checkmill.engines.spark.pruning import UNSTEADY
from checkmill.engines.spark.session import Frame
from checkmill.engines.spark.workspace import Reader, Workspace
from checkmill.errors import DataError
from checkmill.model import as_mapping
from checkmill.sources.virtual import AggregateSource, FilterSource, JoinSource, SelectSource, SqlSource, VirtualSource
from checkmill.syntax.expressions import GroupKey
from checkmill.syntax.sql import Expr, all_of, column, identifier, select

# With ties, or no order at all, these can choose other rows in each query.
_BY_ORDER = (exp.Limit, exp.Offset, exp.TableSample, exp.Window)


def open_virtual(workspace: Workspace, source: VirtualSource, parents: Sequence[Relation]) -> Reader:
    workspace.warn_of_options(as_mapping(source.options))

    texts = [source.query] if isinstance(source, SqlSource) else getattr(source, "expr", ())
    is_volatile = any(UNSTEADY.search(each.text) or each.tree.find(*_BY_ORDER) for each in texts)

    def derive() -> Reader:
        return workspace.reader(_derive(workspace, source, parents), is_volatile=is_volatile)

    # A frame keeps its parents as they were when it was made, so it is made again once they are loaded.
    return replace(derive(), read=lambda wanted: derive().read(wanted))


def _derive(workspace: Workspace, source: VirtualSource, parents: Sequence[Relation]) -> Frame:
    session, parent = workspace.session, parents[0]
    if isinstance(source, FilterSource):
        condition = all_of([workspace.primitives.condition(each, parent) for each in source.expr])
        return _own_names(session.frame(select([exp.Star()], parent.rows, condition)), parent)
    frames = [_own_names(session.spark.table(render(each.rows)), each) for each in parents]
    if isinstance(source, SelectSource):
        return session.frame(
            select([exp.Var(this=as_written(each)) for each in source.expr], workspace.name(frames[0]))
        )
    if isinstance(source, AggregateSource):
        keys = [_key(each, parent) for each in source.group_by]
        query = select([*keys, *(exp.Var(this=as_written(each)) for each in source.expr)], workspace.name(frames[0]))
        if keys:
            query.set("group", exp.Group(expressions=[exp.convert(number + 1) for number in range(len(keys))]))
        return session.frame(query)
    if isinstance(source, JoinSource):
        return _join(source, parents, frames)
    assert isinstance(source, SqlSource)
    tables = [
        exp.CTE(this=select([exp.Star()], workspace.name(frame)), alias=exp.TableAlias(this=identifier(name)))
        for name, frame in dict(zip(source.parent_sources, frames, strict=True)).items()
    ]
    body = verbatim(as_written(source.query))
    return session.frame(spark_sql("$tables $body", tables=exp.With(expressions=tables), body=body))


def _own_names(frame: Frame, relation: Relation) -> Frame:
    names = [each.name for each in relation.columns]
    return frame.toDF(*names) if any(each.identifier for each in relation.columns) else frame


def _key(key: GroupKey, parent: Relation) -> Expr:
    return column(key.name) if parent.pick(parent.columns, key.name) else exp.Var(this=as_written(key))


def _join(source: JoinSource, parents: Sequence[Relation], frames: Sequence[Frame]) -> Frame:
    for name in source.join_by:
        for parent_id, parent in zip(source.parent_sources, parents, strict=True):
            if not parent.pick(parent.columns, name):
                raise DataError(f"its parent '{parent_id}' has no column '{name}' to join by")
    left, right = frames
    if not source.join_by:
        return left.crossJoin(right)
    return left.join(right, list(source.join_by), "inner" if source.join_type == "cross" else source.join_type)
