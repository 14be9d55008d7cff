"""What an engine supplies: it opens and loads sources, and has an executor that answers questions on them."""

from collections.abc import Sequence, Set
from contextlib import AbstractContextManager
from typing import Any, Protocol

from checkmill.compute.executor import Executor
from checkmill.compute.relation import Relation
from checkmill.entries.output import FileOutput, RowFile
from checkmill.entries.sources import Schema, Source, SourceContext
from checkmill.entries.virtual import VirtualSource
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import Column


class Engine(Protocol):
    """Opening reads no more than a schema. Every expected failure is a `DataError`."""

    @property
    def executor(self) -> Executor: ...

    def declared_columns(self, schema: Schema) -> tuple[Column, ...]: ...

    def open_source(self, source: Source, context: SourceContext) -> Relation: ...

    def open_frame(self, source: Source, frame: object) -> Relation: ...

    def open_virtual(self, source: VirtualSource, parents: Sequence[Relation]) -> Relation:
        """`parents` are in the order of `parent_sources`, and are followed by its `hive_tables`."""

    def open_part(self, source: Source, whole: Relation, rows: Expr) -> Relation:
        """Some of a relation's rows, with all of its columns. `rows` selects them from it."""

    def load(self, relation: Relation, wanted: Set[str]) -> None:
        """Make the relation ready for queries on the columns with these SQL names. Its parents are ready.

        It may be called again, and then reads again only for a column that it lacks.
        """

    def nanoseconds(self, relation: Relation, of: Column) -> Expr | None:
        """A query with a row for each timestamp in a loaded column: the `moment`, and the three `digits` cut off it.

        It may be None if nothing was cut off.
        """

    def save(self, relation: Relation, output: FileOutput) -> None:
        """Write a loaded relation to a folder of the run's own, replacing the part files of an earlier attempt."""

    def held(self, relation: Relation) -> AbstractContextManager[Relation]:
        """The rows of a query on loaded relations, computed once and kept on disk until the block ends."""

    def write_file(self, relation: Relation, file: RowFile) -> int:
        """Write a query on held rows, and give their number. No reader sees part of the file."""

    def arrow(self, query: Expr) -> Any:
        """All the rows of a query on loaded relations, as an Arrow table."""

    def rereading(self) -> AbstractContextManager[None]:
        """For reading sources a second time. Inside it, readers give no warnings."""

    def release(self, relation: Relation) -> None:
        """Free what the relation holds. It is not used again."""

    def close(self) -> None: ...
