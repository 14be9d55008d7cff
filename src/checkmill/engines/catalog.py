"""A job's sources, opened on an engine. One that cannot be read leaves the others usable."""

import logging
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from checkmill.engines.protocol import Engine
from checkmill.engines.relation import Located, Relation
from checkmill.errors import DataError
from checkmill.sources.entries import FileSource, FilterSource, Schema, Source

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenSource:
    relation: Relation
    key_fields: tuple[str, ...]
    sensitive: tuple[Located, ...]


class Catalog:
    def __init__(
        self,
        engine: Engine,
        sources: Iterable[Source],
        schemas: Mapping[str, Schema],
        frames: Mapping[str, object],
    ) -> None:
        """`sources` has parents before their children. `frames` stand in for sources by id."""
        self._engine, self._schemas, self._frames = engine, schemas, frames
        self._opened: dict[str, OpenSource] = {}
        self._parents: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self.problems: list[str] = []
        self._sensitive_names: dict[str, list[str]] = {}
        for source in sources:
            parents = source.parent_sources if isinstance(source, FilterSource) else ()
            above = [name for parent in parents for name in self._sensitive_names[parent]]
            self._sensitive_names[source.id] = [*above, *source.sensitive_columns]
            try:
                self._opened[source.id] = self._open(source)
            except DataError as error:
                self._fail(source.id, error)

    def __getitem__(self, source_id: str) -> OpenSource:
        """Raises `DataError` for a source that cannot be read."""
        if source_id in self._failures:
            raise DataError(self._failures[source_id])
        return self._opened[source_id]

    def load(self, source_id: str, wanted: Set[str]) -> None:
        """Make a source ready to scan, or raise `DataError`."""
        relation = self[source_id].relation
        try:
            if source_id in self._parents:
                self.load(self._parents[source_id], wanted)
            self._engine.load(relation, wanted)
        except DataError as error:
            self._fail(source_id, error)
            raise DataError(self._failures[source_id]) from error

    def _fail(self, source_id: str, error: DataError) -> None:
        _log.debug("Source '%s' failed", source_id, exc_info=error)
        if self._parents.get(source_id) in self._failures:
            self._failures[source_id] = str(error)
        else:
            self._failures[source_id] = f"source '{source_id}' cannot be read: {error}"
            self.problems.append(f"Source '{source_id}' cannot be read: {error}")

    def _open(self, source: Source) -> OpenSource:
        inherited: tuple[Located, ...] = ()
        if source.id in self._frames:
            relation = self._engine.open_frame(source, self._frames[source.id])
            inherited = tuple(relation.locate(name) for name in self._sensitive_names[source.id] if relation.has(name))
        elif isinstance(source, FilterSource):
            (self._parents[source.id],) = source.parent_sources
            parent = self[self._parents[source.id]]
            relation, inherited = self._engine.open_filter(source, parent.relation), parent.sensitive
        else:
            assert isinstance(source, FileSource)
            relation = self._engine.open_file(source, self._schemas[source.schema_id] if source.schema_id else None)
        if absent := [name for name in source.sensitive_columns if not relation.has(name)]:
            # Going on could show the very column whose name is misspelt.
            raise DataError(f"it lacks these of its sensitiveColumns: {', '.join(absent)}")
        sensitive = tuple(relation.locate(name) for name in source.sensitive_columns)
        return OpenSource(relation, self._key_fields(source, relation), inherited + sensitive)

    def _key_fields(self, source: Source, relation: Relation) -> tuple[str, ...]:
        found = []
        for name in source.key_fields:
            try:
                relation.locate(name)
                found.append(name)
            except DataError as error:
                self.problems.append(f"Source '{source.id}' lacks one of its keyFields: {error}")
        return tuple(found)
