"""Files of records, and Avro schemas, as a job file describes them."""

from pydantic import Field

from checkmill.model import Pairs, Text
from checkmill.sources.entries import FileSource, PathText, Schema


class JsonSource(FileSource):
    pass


class AvroSource(FileSource):
    pass


class AvroSchema(Schema):
    path: PathText = Field(alias="schema")
    validate_defaults: bool = False


class RegistrySchema(Schema):
    base_urls: tuple[Text, ...] = Field(min_length=1)
    schema_id: int | None = None
    schema_subject: Text | None = None
    version: int | None = None
    validate_defaults: bool = False
    properties: Pairs = Field((), repr=False)
    headers: Pairs = Field((), repr=False)
    connection_timeout_ms: int = Field(60_000, ge=1)
    retry_attempts: int = Field(3, ge=0)
    retry_interval_ms: int = Field(5000, ge=0)
