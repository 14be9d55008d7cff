"""File sources that have no keys of their own."""

from pydantic import Field

from checkmill.model import SchemaRef
from checkmill.sources.entries import FileSource


class ParquetSource(FileSource):
    pass


class OrcSource(FileSource):
    pass


class FixedSource(FileSource):
    schema_id: SchemaRef = Field(alias="schema")
