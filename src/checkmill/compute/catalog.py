"""A job's sources, opened on an engine. One that cannot be read leaves the others usable."""

import logging
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import field, replace
from datetime import datetime
from typing import TypeVar

from sqlglot import exp

from checkmill.compute.lineage import Lineage, trace
from checkmill.compute.nanoseconds import (
    Timestamps,
    behind,
    compared_in,
    inherited_timestamps,
    own_timestamps,
    refuse_twins,
)
from checkmill.compute.open_decimals import with_inherited_text
from checkmill.compute.own_sql import DatabaseTable, possible_secrets, statement_for, with_distinct_names
from checkmill.compute.protocol import Engine
from checkmill.compute.relation import Located, Relation
from checkmill.compute.sensitive import inherited_secrets, secrets_of_frame, sensitive_in
from checkmill.compute.slices import (
    likeliest_type,
    near_slices,
    no_rows,
    pruning,
    slice_column,
    sliced,
    unreadable_in_table,
)
from checkmill.compute.statements import Statement, statement_of
from checkmill.compute.tracebacks import log_failure
from checkmill.entries.schemas import HiveSchema
from checkmill.entries.slices import Slice, Span
from checkmill.entries.sources import ALL_ROWS, Source, SourceContext
from checkmill.entries.virtual import (
    AggregateSource,
    FilterSource,
    JoinSource,
    QuerySource,
    SelectSource,
    VirtualSource,
)
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.syntax.expressions import AGGREGATE, WINDOW, Condition, is_by_chance, kind_of
from checkmill.syntax.types import Column, ColumnType
from checkmill.wording import did_you_mean

_log = logging.getLogger(__name__)

_S = TypeVar("_S", bound=Source)


@frozen
class OpenSource:
    relation: Relation
    key_fields: tuple[str, ...]
    sensitive: tuple[Located, ...]
    timestamps: Timestamps = field(default_factory=dict)
    is_untyped: bool = False
    """Whether its text may stand for anything, as that of a CSV file with no schema does."""
    slice: Slice | None = None
    """Its own, or else that of a source that it is computed from."""


class Catalog:
    """It outlives a run, so that the next one need not read again a source whose entry is the same."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._sources: dict[str, Source] = {}
        self._contexts: dict[str, SourceContext] = {}
        self._relations: dict[str, Relation] = {}
        """Before any slice is taken."""
        self._slices: dict[str, Relation] = {}
        self._unpruned: dict[str, Relation] = {}
        self._kept: list[Relation] = []
        self.spans: dict[str, Span] = {}
        """Of the sources that have a slice."""
        self._reusable: set[str] = set()
        self._opened: dict[str, OpenSource] = {}
        self._lineages: dict[str, Lineage] = {}
        self._wanted: dict[str, set[str]] = {}
        self._failures: dict[str, str] = {}
        self.causes: dict[str, DataError] = {}
        """Of the sources that cannot be read."""
        self.problems: list[str] = []
        self._spares: dict[int, Catalog] = {}
        self._parts: dict[str, Sequence[Span]] = {}
        """Of each span, those that are wanted."""

    def open(
        self,
        sources: Sequence[Source],
        contexts: Mapping[str, SourceContext],
        frames: Mapping[str, object],
        dates: Sequence[datetime] = (),
        *,
        may_have_gaps: bool = False,
    ) -> None:
        """Start a run. `sources` has parents before their children. `frames` stand in for sources by id.

        A source with a slice has the rows from the first of the reference `dates` to the last. If it
        `may_have_gaps`, it has at least those of each date's slice, and the caller tells them from any others.
        """
        self.end_snapshots()
        while self._spares and not sources:
            self._spares.popitem()[1].open((), {}, {})
        contexts, self.spans = dict(contexts), {}
        for source in sources:
            with suppress(DataError):  # which opening it raises again
                if source.slice:
                    span = self.spans[source.id] = source.slice.over(dates)
                    self._parts[source.id] = [*map(source.slice.on, dates)] if may_have_gaps else [span]
                    contexts[source.id] = self._narrowed(
                        contexts[source.id], source, span, likeliest_type(source.slice)
                    )
        kept = {each.id for each in sources if each.id not in frames and self._is_unchanged(each, contexts[each.id])}
        while self._kept:
            self.engine.release(self._kept.pop())
        for own in (self._unpruned, self._slices):
            while own:
                self.engine.release(own.popitem()[1])
        for source_id in [each for each in reversed(self._relations) if each not in kept]:
            self.engine.release(self._relations.pop(source_id))
        self._sources, self._contexts = {each.id: each for each in sources}, contexts
        self._reusable, self._opened, self._lineages, self._failures, self.problems = set(), {}, {}, {}, []
        self._wanted, self.causes = {each.id: set() for each in sources}, {}
        for source in sources:
            try:
                self._opened[source.id] = self._open(source, frames, dates)
            except DataError as error:
                self._fail(source.id, error)
        for source_id in (each.id for each in sources if each.is_written and each.id not in self._failures):
            self.require(source_id, {each.sql_name for each in self[source_id].relation.columns})

    def end_snapshots(self) -> None:
        """After the last query of a run, and before anything is saved."""
        for source_id, relation in (*self._relations.items(), *self._unpruned.items()):
            if relation.in_database and relation.in_database.end():
                self._reusable.discard(source_id)
        for spare in self._spares.values():
            spare.end_snapshots()

    def spare(self, number: int = 0) -> "Catalog":
        """Another on the same engine. What is read there, or fails to be, changes nothing that a run has measured."""
        return self._spares.setdefault(number, Catalog(self.engine))

    def __getitem__(self, source_id: str) -> OpenSource:
        """Raises `DataError` for a source that cannot be read."""
        if source_id in self._failures:
            raise DataError(self._failures[source_id])
        return self._opened[source_id]

    def keep(self, relation: Relation) -> Relation:
        """Compute the rows of a query on loaded sources once, and hold them until the next run."""
        entry = Source.model_construct(id=f"kept {len(self._kept)}", persist="MEMORY_AND_DISK")
        self._kept.append(self.engine.open_part(entry, relation, relation.rows))
        self.engine.load(self._kept[-1], {each.sql_name for each in relation.columns})
        return self._kept[-1]

    def share_connection(self, source_ids: Sequence[str]) -> bool:
        """Whether all are tables of one connection."""
        tables = [self._sources[each] for each in source_ids if self[each].relation.in_database]
        connections = [each.connection for each in tables if isinstance(each, DatabaseTable)]
        return len(connections) == len(source_ids) and len(set(connections)) == 1

    def declared_columns(self, source_id: str, schema_id: str) -> tuple[Column, ...]:
        """Of a schema that a source is compared with."""
        try:
            return self.engine.declared_columns(self._contexts[source_id].schemas[schema_id])
        except DataError as error:
            self.problems.append(f"Schema '{schema_id}' cannot be read: {error}")
            raise DataError(f"schema '{schema_id}' cannot be read: {error}") from error

    def filters_above(self, source_id: str) -> tuple[str, tuple[Condition, ...]]:
        """The nearest source that is no filter, or one that samples, and the conditions from it to this one."""
        conditions: tuple[Condition, ...] = ()
        while isinstance(source := self._sources[source_id], FilterSource) and source_id in self._lineages:
            if any(is_by_chance(each.tree) for each in source.expr):
                break
            source_id, conditions = source.parent_sources[0], (*source.expr, *conditions)
        return source_id, conditions

    def spans_above(self, source_id: str) -> dict[str, Span]:
        """Those of the source, and of the others up to and including the one that `filters_above` gives."""
        chain, top = [source_id], self.filters_above(source_id)[0]
        while chain[-1] != top:
            chain += self._parents(chain[-1])
        return {each: self.spans[each] for each in reversed(chain) if each in self.spans}

    def is_table(self, source_id: str) -> bool:
        """Whether it is neither files nor computed from others, so that its reader may have indexes."""
        return not self._sources[source_id].has_folders and not self.parents(source_id)

    def unsliced(self, source_id: str) -> Relation:
        """With every row whose slice cannot be told. It is ready to scan after `load_unsliced`."""
        source, relation = self._sources[source_id], self._relations[source_id]
        if self.is_table(source_id) and (relation.is_partial or relation.in_database):
            if source_id not in self._unpruned:
                own = self.spans[source_id].slice
                filters = unreadable_in_table(own, relation.locate(own.column).type)
                context = replace(self._contexts[source_id], filters=filters, slice=None)
                self._unpruned[source_id] = self.engine.open_source(_for_its_slice(source), context)
            relation = self._unpruned[source_id]
        return relation

    def load_unsliced(self, source_id: str) -> None:
        if source_id in self._unpruned:
            self.engine.load(self._unpruned[source_id], {self._slice_column(source_id)})
        else:
            self.require(source_id, set())
            self.load(source_id)

    def columns_vary(self, source_id: str) -> bool:
        """Whether the slice of one of its dates could give it other columns. An empty one has the last file's."""
        source, relation = self._sources[source_id], self._relations[source_id]
        if relation.columns_vary():
            return True
        if not (source.has_folders and relation.is_partial):
            return False
        context = replace(self._contexts[source_id], filters=no_rows(self.spans[source_id].slice))
        empty = self.engine.open_source(source, context)
        self.engine.release(empty)
        return [(each.name, each.type) for each in empty.columns] != [
            (each.name, each.type) for each in relation.columns
        ]

    def origin_of(self, source_id: str, name: str) -> str | None:
        """The name that a column has in the only parent, if each row comes only of rows with its own value there."""
        source, relation = self._sources[source_id], self[source_id].relation
        if not self.parents(source_id) or not isinstance(source, FilterSource | SelectSource | AggregateSource):
            return None
        if any(is_by_chance(each.tree) for each in source.expr):
            return None
        if isinstance(source, FilterSource):
            return name
        across = (WINDOW,) if isinstance(source, AggregateSource) else (WINDOW, AGGREGATE)
        if any(kind_of(node) in across for each in source.expr for node in each.tree.walk()):
            return None
        parent, path = self[source.parent_sources[0]].relation, relation.locate(name).path
        origin = self._lineages[source_id].copies.get(path[0]) if len(path) == 1 else None
        return next((each.name for each in parent.columns if origin == (0, each.sql_name)), None)

    def copy_of(self, source_id: str, name: str) -> str | None:
        """The other way round, for a source whose rows each come of one row."""
        source, parent = self._sources[source_id], self[self.parents(source_id)[0]].relation
        if not isinstance(source, SelectSource):
            return self.origin_of(source_id, name) if isinstance(source, FilterSource) else None
        for each in self[source_id].relation.columns:
            with suppress(DataError):  # two columns have its name
                if (origin := self.origin_of(source_id, each.name)) and parent.locate(origin) == parent.locate(name):
                    return each.name
        return None

    def parents(self, source_id: str) -> tuple[str, ...]:
        """Those that the source is computed from. A frame that stands in for it has none."""
        return self._parents(source_id) if source_id in self._lineages else ()

    def statement(self, source_id: str) -> tuple[Statement, tuple[str, ...]] | None:
        """With the ids of its parents, if the source is computed from others."""
        source, parents = self._sources[source_id], self._parents(source_id)
        if not isinstance(source, VirtualSource) or source_id not in self._lineages:
            return None
        return statement_of(source, [self[each].relation for each in parents]), parents

    def require(self, source_id: str, columns: Set[str]) -> None:
        """Note the SQL names of columns that will be read. All of a source's are noted before it is loaded."""
        if source_id in self._slices:
            columns = {*columns, self._slice_column(source_id)}
        self._wanted[source_id] |= columns
        if lineage := self._lineages.get(source_id):
            origins = {*lineage.deciding, *(lineage.copies[name] for name in columns if name in lineage.copies)}
            origins.update(origin for name in columns for origin in lineage.derived.get(name, ()))
            for place, parent in enumerate(self._parents(source_id)):
                self.require(parent, {name for origin_place, name in origins if origin_place == place})

    def load(self, source_id: str) -> None:
        """Make a source ready to scan, or raise `DataError`."""
        if source_id in self._failures:
            raise DataError(self._failures[source_id])
        try:
            for parent in self.parents(source_id):
                self.load(parent)
            if source_id in self._lineages:
                self._refuse_twins(source_id)
            self.engine.load(self._relations[source_id], self._wanted[source_id])
            if source_id in self._slices:
                self.engine.load(self._slices[source_id], self._wanted[source_id])
        except DataError as error:
            self._fail(source_id, error)
            raise DataError(self._failures[source_id]) from error

    def load_columns(self, columns: Mapping[str, Set[str]]) -> None:
        """`require` and `load`, by source id."""
        for source_id, names in columns.items():
            self.require(source_id, names)
        for source_id in columns:
            self.load(source_id)

    def _refuse_twins(self, source_id: str) -> None:
        """A virtual source may join by timestamps, or group them."""
        if not any(self[each].timestamps for each in self._parents(source_id)):
            return
        found = self.statement(source_id)
        assert found
        statement, ids = found
        compared = {each: compared_in(statement.tree, self[each].relation) & self._wanted[each] for each in ids}
        refuse_twins(self.engine, {one for each in ids for one in behind(self[each].timestamps, compared[each])})

    def _slice_column(self, source_id: str) -> str:
        return self._opened[source_id].relation.locate(self.spans[source_id].column).path[0]

    def _parents(self, source_id: str) -> tuple[str, ...]:
        source = self._sources[source_id]
        return source.parent_sources if isinstance(source, VirtualSource) else ()

    def _is_unchanged(self, source: Source, context: SourceContext) -> bool:
        if source.id not in self._reusable or source != self._sources[source.id]:
            return False
        try:
            for watch in self._relations[source.id].watches:
                watch.check()
        except DataError:
            return False
        before, relation = self._contexts[source.id], self._relations[source.id]
        if relation.is_partial or (relation.in_database and source.slice):
            return context == before
        return replace(context, filters=ALL_ROWS, slice=None) == replace(before, filters=ALL_ROWS, slice=None)

    def _fail(self, source_id: str, error: DataError) -> None:
        log_failure(_log, f"Source '{source_id}'", error)
        self._reusable.discard(source_id)
        self.causes.setdefault(source_id, error)
        if str(error) in [self._failures.get(parent) for parent in self._parents(source_id)]:
            self._failures[source_id] = str(error)
        else:
            self._failures[source_id] = f"source '{source_id}' cannot be read: {error}"
            self.problems.append(f"Source '{source_id}' cannot be read: {error}")

    def _open(self, source: Source, frames: Mapping[str, object], dates: Sequence[datetime]) -> OpenSource:
        inherited: tuple[Located, ...] = ()
        if (
            source.id not in frames
            and isinstance(source, QuerySource)
            and not self.share_connection(source.parent_sources)
        ):
            source = self._sources[source.id] = source.in_spark_sql()
        span, whole = source.slice and source.slice.over(dates), _for_its_slice(source)
        if source.id in frames:
            relation = self._relations[source.id] = self.engine.open_frame(whole, frames[source.id])
            inherited = secrets_of_frame(source.id, relation, self._sources)
        elif isinstance(source, QuerySource):
            relation = self._relations[source.id] = self._open_own_sql(source)
            secrets = [(self[each].relation, self[each].sensitive) for each in source.parent_sources]
            inherited = tuple(possible_secrets(source, relation.hiding_texts(), secrets))
        elif isinstance(source, VirtualSource):
            parents = [self[parent] for parent in source.parent_sources]
            # These keep every column of their parents, and so can keep the hidden ones.
            keeps_all = isinstance(source, FilterSource | JoinSource)
            in_full = self._relations | self._slices
            relations = [in_full[each] if keeps_all else self[each].relation for each in source.parent_sources]
            tables = [self._hive_table(name, table, relations[0]) for name, table in source.hive_tables.items()]
            parents, relations = [*parents, *tables], [*relations, *(each.relation for each in tables)]
            relation = self._relations[source.id] = self.engine.open_virtual(_for_its_slice(source), relations)
            lineage = self._lineages[source.id] = trace(source, relations, relation)
            relation = self._relations[source.id] = with_inherited_text(relation, lineage, relations)
            inherited = tuple(inherited_secrets(relation, lineage, [each.sensitive for each in parents]))
            timestamps = inherited_timestamps(relation, lineage, [each.timestamps for each in parents])
        else:
            if source.id not in self._relations:
                self._relations[source.id] = self.engine.open_source(whole, self._contexts[source.id])
            if span:
                self._prune_by_type(source, span)
            relation = self._relations[source.id]
            self._reusable.add(source.id)
        if source.id not in self._lineages:
            timestamps = own_timestamps(relation)
        if span:
            shown, parts = relation.hiding_texts(), self._parts[source.id]
            rows = near_slices(shown, parts) if parts[1:] else sliced(shown, self.engine.executor.primitives, span).rows
            part = self.engine.open_part(source, relation, rows)
            relation = self._slices[source.id] = replace(part, in_database=relation.in_database)
        relation = relation.hiding_texts()
        if absent := [name for name in source.sensitive_columns if not relation.has(name)]:
            # Going on could show the very column whose name is misspelt.
            hint = did_you_mean(absent[0], [each.name for each in relation.columns])
            raise DataError(f"it lacks these of its sensitiveColumns: {', '.join(absent)}{hint}")
        sensitive = tuple(relation.locate(name) for name in source.sensitive_columns)
        above = [self[each] for each in self.parents(source.id)]
        return OpenSource(
            relation,
            self._key_fields(source, relation),
            inherited + sensitive,
            timestamps,
            is_untyped=(source.is_untyped and source.id not in frames) or any(each.is_untyped for each in above),
            slice=source.slice or next((each.slice for each in above if each.slice), None),
        )

    def _open_own_sql(self, source: QuerySource) -> Relation:
        context, parents = self._contexts[source.id], [self._sources[each] for each in source.parent_sources]
        tables = [each for each in parents if isinstance(each, DatabaseTable)]
        query = statement_for(
            source, [(each, self[each.id].relation, self.spans.get(each.id)) for each in tables], context
        )
        relation = self.engine.open_source(tables[0].selecting(source, query), context)
        names = [each.name for each in relation.hiding_texts().columns]
        if len(set(names)) == len(names):
            return relation
        self.engine.release(relation)
        return self.engine.open_source(tables[0].selecting(source, with_distinct_names(query, names)), context)

    def _prune_by_type(self, source: Source, span: Span) -> None:
        """Open it again, if its slice's column is not of the type that it was pruned for."""
        relation, guessed = self._relations[source.id], self._contexts[source.id]
        if relation.in_database or (source.has_folders and not relation.is_partial):
            return
        context = self._narrowed(guessed, source, span, slice_column(relation, span.slice).type)
        if context != guessed:
            self.engine.release(self._relations.pop(source.id))
            self._contexts[source.id] = context
            self._relations[source.id] = self.engine.open_source(_for_its_slice(source), context)

    def _narrowed(self, context: SourceContext, source: Source, span: Span, column_type: ColumnType) -> SourceContext:
        """The metrics' filters prune nothing, so that an empty slice can be told from filters that match none of it."""
        parts = (pruning(each, column_type, in_folders=source.has_folders) for each in self._parts[source.id])
        filters = tuple(dict.fromkeys(each for own in parts for each in own))
        return replace(context, filters=ALL_ROWS if () in filters else filters, slice=span)

    def _hive_table(self, name: str, table: exp.Table, parent: Relation) -> OpenSource:
        """One that a query names. The query reads it itself, so only its columns are of use."""
        database, _, own = name.rpartition(".")
        schema = HiveSchema.model_construct(id=name, kind="hive", database=database, table=own)
        columns = self.engine.declared_columns(schema)
        rows = exp.Table(**{key: table.args[key].copy() for key in ("this", "db", "catalog") if table.args.get(key)})
        relation = Relation(columns, rows, parent.case_sensitive)
        sensitive = [relation.locate(each) for each in sensitive_in(name, self._sources) if relation.has(each)]
        return OpenSource(relation, (), tuple(sensitive))

    def _key_fields(self, source: Source, relation: Relation) -> tuple[str, ...]:
        found = []
        for name in source.key_fields:
            try:
                relation.locate(name)
                found.append(name)
            except DataError as error:
                self.problems.append(f"Source '{source.id}' lacks one of its keyFields: {error}")
        return tuple(found)


def _for_its_slice(source: _S) -> _S:
    """It is the slice that `persist` keeps."""
    return source.model_copy(update={"persist": "NONE"}) if source.slice and source.is_persisted else source
