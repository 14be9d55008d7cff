"""A Kafka source as a job file describes it."""

from typing import Annotated

from checkmill.model import SchemaRef, Text, one_of, refers_to
from checkmill.sources.entries import Source

Format = Annotated[str, one_of("string", "binary", "json", "xml", "avro")]


class KafkaSource(Source):
    connection: Annotated[str, refers_to("connection", "kafka")]
    topics: tuple[Text, ...] = ()
    topic_pattern: Text | None = None
    starting_offsets: Text = "earliest"
    ending_offsets: Text = "latest"
    key_format: Format = "string"
    value_format: Format = "string"
    key_schema: SchemaRef | None = None
    value_schema: SchemaRef | None = None
    subtract_schema_id: bool = False
