"""The streams that sort records into windows: those that are read, and virtual ones with their own `windowBy`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from checkmill.compute.duckdb.staging import (
    Workspace,
    cut_to_microseconds,
    epoch_microseconds,
    virtual_rows,
)
from checkmill.compute.lineage import trace
from checkmill.compute.relation import Located, Relation
from checkmill.compute.sensitive import inherited_secrets
from checkmill.entries.sources import Source
from checkmill.entries.streams import SelectStream, Stream, VirtualStream
from checkmill.entries.virtual import VirtualSource
from checkmill.errors import ConfigError, DataError
from checkmill.job.model import Job
from checkmill.streaming.feed import ORIGIN, Batch
from checkmill.syntax.expressions import AGGREGATE, WINDOW, Expression, kind_of
from checkmill.syntax.sql import Expr, column, named, select
from checkmill.syntax.types import STRING, Column


@dataclass(frozen=True)
class WindowedStream:
    chain: Sequence[Stream]
    """From the stream that is read, through its virtual streams, to this one."""
    time: Expression | None
    """None for processing time."""

    @property
    def id(self) -> str:
        return self.chain[-1].id

    @property
    def feed_id(self) -> str:
        return self.chain[0].id

    @property
    def secrets(self) -> list[str]:
        """The `sensitiveColumns` of the streams above."""
        return [f"{above.id}: {name}" for above in self.chain[:-1] for name in above.sensitive_columns]

    def records(self, batch: Batch, workspace: Workspace) -> tuple[Batch, list[str]]:
        """What becomes of the feed's records, and the columns and fields that hold what is sensitive above."""
        secrets: list[Located] = []
        for above, stream in zip(self.chain, self.chain[1:], strict=False):
            assert isinstance(stream, VirtualStream)
            parent = Relation(batch.columns, batch.rows, workspace.case_sensitive)
            secrets += map(parent.locate, above.sensitive_columns)
            batch, secrets = _derived(stream, parent, secrets, workspace)
        result = Relation(batch.columns, batch.rows, workspace.case_sensitive)
        return batch, sorted({_name_of(each, result) for each in secrets})

    def moment(self, batch: Batch, workspace: Workspace) -> Expr:
        """Of each record, in microseconds."""
        assert self.time
        relation = Relation(batch.columns, batch.rows, workspace.case_sensitive)
        try:
            return epoch_microseconds(workspace, self.time, relation)
        except DataError as error:
            raise DataError(f"the windowBy of '{self.id}' gives no time: {error}") from error


def windowed_streams(job: Job) -> list[WindowedStream]:
    """A stream that only feeds virtual streams with windows of their own has none itself."""
    sources = {each.id: each for each in job.sources}
    used = {each for metric in job.regular_metrics for each in metric.sources}
    used |= {each.source for each in job.load_checks}
    used |= {each.id for each in job.sources if isinstance(each, VirtualSource) and each.save}
    fed: set[str] = set()
    streams = []
    for source in reversed(job.sources):
        if isinstance(source, Stream) and has_own_windows(source):
            is_read = not isinstance(source, VirtualSource)
            if source.id in used or (is_read and source.id not in fed):
                streams.append(WindowedStream(_chain(source, sources), source.record_time))
                fed.add(streams[-1].feed_id)
        elif isinstance(source, VirtualSource) and source.id in used:
            used.update(source.parent_sources)
    return streams[::-1]


def has_own_windows(source: Source) -> bool:
    return isinstance(source, Stream) and (not isinstance(source, VirtualSource) or source.window_by is not None)


def _chain(stream: Source, sources: Mapping[str, Source]) -> list[Stream]:
    assert isinstance(stream, Stream)
    if not isinstance(stream, VirtualStream):
        return [stream]
    trees = [each.tree for each in stream.expr] if isinstance(stream, SelectStream) else []
    if any(kind_of(node) in (AGGREGATE, WINDOW) for tree in trees for node in tree.walk()):
        raise ConfigError(
            f"the virtual stream '{stream.id}' is computed before records have their windowBy, one at a time, "
            "so it can hold neither an aggregate nor a window function"
        )
    return [*_chain(sources[stream.parent_sources[0]], sources), stream]


def _derived(
    stream: VirtualStream, parent: Relation, secrets: Sequence[Located], workspace: Workspace
) -> tuple[Batch, list[Located]]:
    """With what it inherits of `secrets`. `ORIGIN` passes through, and so do the nanoseconds of a copied column."""
    cut = cut_to_microseconds(workspace, parent)
    uncut = {name: f"checkmill uncut {number}" for number, name in enumerate(cut)}
    passing, rows = [*uncut.values(), ORIGIN], parent.rows
    if cut:
        star = exp.Star(replace=[named(value, name) for name, value in cut.items()])
        rows = select([star, *(named(column(name), other) for name, other in uncut.items())], rows)
    more = (Column(name, STRING) for name in passing)
    parent = replace(parent, columns=(*parent.columns, *more), rows=workspace.store(select([exp.Star()], rows)))
    if isinstance(stream, SelectStream):
        added = (Expression(f"`{name}`", column(name)) for name in passing)
        stream = stream.model_copy(update={"expr": (*stream.expr, *added)})
    result = virtual_rows(workspace, stream, parent)
    lineage = trace(stream, [parent], result)
    passed = {each.name: each.sql_name for each in result.columns if each.name in passing}
    whole = {name: passed[uncut[origin]] for name, (_, origin) in lineage.copies.items() if origin in uncut}
    columns = tuple(each for each in result.columns if each.name not in passing)
    outputs = [named(column(whole.get(each.sql_name, each.sql_name)), each.sql_name) for each in columns]
    rows = select([*outputs, named(column(passed[ORIGIN]), ORIGIN)], result.rows)
    return Batch(columns, rows), list(inherited_secrets(replace(result, columns=columns), lineage, [secrets]))


def _name_of(secret: Located, relation: Relation) -> str:
    """As `sensitiveColumns` would give it. If that name finds another field, it is the whole column's."""
    names, columns = [], relation.columns
    for step in secret.path:
        found = next(each for each in columns if each.sql_name == step)
        names.append(found.name)
        columns = found.type.children
    name = ".".join(names)
    return name if len(names) > 1 and relation.locate(name).path == secret.path else names[0]
