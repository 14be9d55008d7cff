"""A lane is a stream that sorts records into windows: one that is read, or a virtual one with its own `windowBy`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from checkmill.config.job import Job
from checkmill.engines.duckdb.expressions.casts import convert
from checkmill.engines.duckdb.expressions.translator import Translator
from checkmill.engines.duckdb.expressions.values import TIMESTAMP, Scope, is_numeric
from checkmill.engines.duckdb.virtual import VirtualReader
from checkmill.engines.duckdb.workspace import Workspace
from checkmill.engines.lineage import trace
from checkmill.engines.relation import Relation
from checkmill.errors import ConfigError, DataError
from checkmill.sources.entries import Source
from checkmill.sources.streams import SelectStream, Stream, VirtualStream
from checkmill.sources.virtual import VirtualSource
from checkmill.streaming.feed import ORIGIN, Batch
from checkmill.syntax.expressions import AGGREGATE, WINDOW, Expression, kind_of
from checkmill.syntax.sql import Expr, column, named, select, sql
from checkmill.syntax.types import STRING, Column


@dataclass(frozen=True)
class Lane:
    chain: Sequence[Stream]
    """From the stream that is read, through its virtual streams, to the lane's own."""
    time: Expression | None
    """None for processing time."""

    @property
    def id(self) -> str:
        return self.chain[-1].id

    @property
    def feed_id(self) -> str:
        return self.chain[0].id

    def records(self, batch: Batch, workspace: Workspace) -> tuple[Batch, list[str]]:
        """What becomes of the feed's records, and the names of the columns that hold what is sensitive above."""
        secret: set[str] = set()
        for above, stream in zip(self.chain, self.chain[1:], strict=False):
            assert isinstance(stream, VirtualStream)
            parent = Relation(batch.columns, batch.rows, workspace.case_sensitive)
            secret |= {parent.locate(name).path[0] for name in above.sensitive_columns}
            batch, secret = _derived(stream, parent, secret, workspace)
        return batch, [each.name for each in batch.columns if each.sql_name in secret]

    def moment(self, batch: Batch, workspace: Workspace) -> Expr:
        """Of each record, in microseconds."""
        assert self.time
        relation = Relation(batch.columns, batch.rows, workspace.case_sensitive)
        translator = Translator(relation, Scope(relation, workspace.primitives))
        try:
            given = translator.translate(self.time.tree)
            if is_numeric(given.type):  # seconds, perhaps with a fraction
                return sql("try_cast(round(cast($seconds as double) * 1000000) as bigint)", seconds=given.value)
            value = convert(translator.scope, given, TIMESTAMP).value
        except DataError as error:
            raise DataError(f"the windowBy of '{self.id}' gives no time: {error}") from error
        return workspace.primitives.epoch_microseconds(value)


def lanes_of(job: Job) -> list[Lane]:
    """A stream that only feeds virtual streams with windows of their own has none itself."""
    sources = {each.id: each for each in job.sources}
    used = {*(each.source for each in job.regular_metrics), *(each.source for each in job.load_checks)}
    used |= {each.id for each in job.sources if isinstance(each, VirtualSource) and each.save}
    fed: set[str] = set()
    lanes = []
    for source in reversed(job.sources):
        if isinstance(source, Stream) and has_own_windows(source):
            is_read = not isinstance(source, VirtualSource)
            if source.id in used or (is_read and source.id not in fed):
                lanes.append(Lane(_chain(source, sources), source.record_time))
                fed.add(lanes[-1].feed_id)
        elif isinstance(source, VirtualSource) and source.id in used:
            used.update(source.parent_sources)
    return lanes[::-1]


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


def _derived(stream: VirtualStream, parent: Relation, secret: set[str], workspace: Workspace) -> tuple[Batch, set[str]]:
    """`secret` and its like in the answer are SQL names. `ORIGIN` passes through as the last column."""
    parent = replace(parent, columns=(*parent.columns, Column(ORIGIN, STRING)), rows=_as_table(parent.rows, workspace))
    if isinstance(stream, SelectStream):
        stream = stream.model_copy(update={"expr": (*stream.expr, Expression(f"`{ORIGIN}`", column(ORIGIN)))})
    reader = VirtualReader(workspace, stream, [parent])
    columns = tuple(each for each in reader.columns if each.name != ORIGIN)
    outputs = [*(column(each.sql_name) for each in columns), named(column(reader.columns[-1].sql_name), ORIGIN)]
    rows = select(outputs, reader.read(reader.columns))
    lineage = trace(stream, [parent], Relation(reader.columns, rows, workspace.case_sensitive))
    origins = {**lineage.derived, **{name: {origin} for name, origin in lineage.copies.items()}}
    return Batch(columns, rows), {name for name, own in origins.items() if any(above in secret for _, above in own)}


def _as_table(rows: Expr, workspace: Workspace) -> Expr:
    return workspace.store(select([exp.Star()], rows))
