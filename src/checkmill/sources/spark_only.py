"""Sources and schemas that only Spark reads."""

from pydantic import Field

from checkmill.model import Model, SchemaRef, Text
from checkmill.sources.entries import ConditionField, PathText, Schema, Source


class HiveSchema(Schema):
    needs_spark = True
    database: Text = Field(alias="schema")
    table: Text
    exclude_columns: tuple[Text, ...] = ()


class HivePartition(Model):
    name: Text
    values: tuple[str, ...] = ()
    expr: ConditionField | None = None


class HiveSource(Source):
    needs_spark = True
    database: Text = Field(alias="schema")
    table: Text
    partitions: tuple[HivePartition, ...] = ()


class CustomSource(Source):
    needs_spark = True
    format: Text
    path: PathText | None = None
    schema_id: SchemaRef | None = Field(None, alias="schema")
