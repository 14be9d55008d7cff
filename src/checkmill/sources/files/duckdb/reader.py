"""A file source: one file, a folder or a glob."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.duckdb.columns import as_type
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.compute.relation import Relation
from checkmill.compute.slices import plain_range
from checkmill.entries.sources import SourceContext
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.duckdb.formats import Format
from checkmill.sources.files.duckdb.partitions import Partitions
from checkmill.sources.files.entry import FileSource
from checkmill.sources.files.paths import FoundFile, find_files, other_options
from checkmill.syntax.sql import Expr, all_of, call, column, literal, named, select
from checkmill.syntax.types import Column


def open_files(workspace: Workspace, source: FileSource, context: SourceContext) -> "FileReader":
    return FileReader(workspace, source, context, find_files(source))


class FileReader:
    def __init__(
        self, workspace: Workspace, source: FileSource, context: SourceContext, found: Sequence[FoundFile]
    ) -> None:
        """`found` has at least one file. They are read in place of those that the source's path names."""
        schema = context.schemas[source.schema_id] if source.schema_id else None
        self._partitions = Partitions(workspace, found, schema)
        needed = self._partitions.meeting(context.filters)
        kept = [file for file in found if file.partition in needed]
        self.is_partial, self._is_empty = len(kept) < len(found), not kept
        files = self._files = [DataFile(file, workspace.new_path) for file in kept or found[-1:]]
        if not kept and not context.slice:
            workspace.notify(f"no partition meets the job's filters; the columns are those of {files[0].name}")
        folders = Relation(self._partitions.columns, exp.null(), workspace.case_sensitive)
        in_files = schema
        if schema and folders.columns:
            in_files = source.schema_in_files(schema, lambda name: folders.pick(folders.columns, name) is not None)
        source = source.model_copy(update={"options": other_options(source)})
        workspace.columns_vary = bool(folders.columns)
        self._format: Format = source.format("duckdb")(workspace, source, files, in_files)
        self.columns, self._from_folders = _with_partitions(self._format.columns, folders, workspace)
        if schema and folders.columns:
            order = {folders.fold(each.name): place for place, each in enumerate(schema.columns)}
            self.columns = tuple(sorted(self.columns, key=lambda each: order.get(folders.fold(each.name), len(order))))
        self._in_slice: Expr | None = None
        # Such files are read where they lie. Once nanoseconds are cut off, their statistics would be of no use.
        if context.slice and workspace.watches:
            stored = [each for each in self.columns if each not in self._from_folders]
            times = folders.pick(stored, context.slice.column)
            if times and times.type.kind == "timestamp" and not times.refusal:
                self._in_slice = all_of(plain_range(column(times.sql_name), times.type, context.slice))
                self.is_partial = True

    def read(self, wanted: Sequence[Column]) -> Expr:
        if self._is_empty:
            nulls = [named(as_type(literal(None), each.type), each.sql_name) for each in wanted]
            return select(nulls or [literal(1)], exp.Table(this=call("range", 0)))

        def labels(files: Sequence[DataFile], place: Expr) -> list[Expr]:
            partitions = [file.partition for file in files]
            return [
                named(self._partitions.value(self._from_folders[each], partitions, place), each.sql_name)
                for each in wanted
                if each in self._from_folders
            ]

        rows = self._format.read([each for each in wanted if each not in self._from_folders], labels)
        for file in self._files:
            file.raise_if_rewritten()
        return select([exp.Star()], rows, self._in_slice) if self._in_slice else rows


def _with_partitions(
    stored: Sequence[Column], folders: Relation, workspace: Workspace
) -> tuple[tuple[Column, ...], dict[Column, Column]]:
    """All the columns, and for each that comes from the folders, the partition column that it is."""
    columns, from_folders = list(stored), {}
    for each in folders.columns:
        if twin := folders.pick(stored, each.name):
            workspace.notify(f"column '{each.name}' is in the files too; its values are those of the folders' names")
            added = columns[columns.index(twin)] = replace(twin, type=each.type, refusal="")
        else:
            name, taken = each.name, {other.sql_name.lower() for other in columns}
            while name.lower() in taken:
                name += "_"
            columns.append(added := replace(each, identifier=name))
        from_folders[added] = each
    return tuple(columns), from_folders
