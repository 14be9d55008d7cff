"""What the sources of every file format have in common."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from pydantic import Field

from checkmill.entries.schemas import ListedSchema
from checkmill.entries.sources import PathText, Schema, Source
from checkmill.errors import DataError
from checkmill.model import SchemaRef
from checkmill.sources.files.globs import names_file


class FileSource(Source):
    """Its `readers` name the `Format` of each engine. Finding its files and partitions is the same for all formats."""

    has_folders = True

    kind: str
    path: PathText
    schema_id: SchemaRef | None = Field(None, alias="schema")

    def would_read(self, path: str) -> bool:
        return names_file(self.path, path)

    def reader(self, engine: str) -> Callable[..., Any]:
        open_files: Callable[..., Any] = import_module(f"checkmill.sources.files.{engine}.reader").open_files
        return open_files

    def format(self, engine: str) -> Callable[..., Any]:
        """What `open_files` creates to read the files that it has found."""
        return super().reader(engine)

    def schema_in_files(self, schema: Schema, is_of_folders: Callable[[str], bool]) -> Schema:
        """Without the columns that the partition folders give. The very same schema, if it has none of them."""
        kept = [each for each in schema.columns if not is_of_folders(each.name)]
        if len(kept) == len(schema.columns):
            return schema
        if not kept:
            raise DataError(f"the schema '{schema.id}' has no column besides those of the partition folders")
        return ListedSchema.of(schema.id, kept)
