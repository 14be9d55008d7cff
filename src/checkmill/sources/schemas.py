"""Schemas whose columns the job file lists."""

from collections import Counter
from typing import Annotated

from pydantic import Field, field_validator

from checkmill.model import Model, Text, parsed_by
from checkmill.sources.entries import Schema
from checkmill.syntax.types import Column, ColumnType, parse_type


class SchemaColumn(Model):
    name: Text
    type: Annotated[ColumnType, parsed_by(parse_type)]


class DelimitedSchema(Schema):
    fields: tuple[SchemaColumn, ...] = Field(alias="schema", min_length=1)

    @field_validator("fields")
    @classmethod
    def _names_differ(cls, fields: tuple[SchemaColumn, ...]) -> tuple[SchemaColumn, ...]:
        name, times = Counter(field.name for field in fields).most_common(1)[0]
        if times > 1:
            raise ValueError(f"the column '{name}' is listed {times} times")
        return fields

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(field.name, field.type) for field in self.fields)


class FixedColumn(SchemaColumn):
    width: int = Field(ge=1)


class FixedFullSchema(DelimitedSchema):
    fields: tuple[FixedColumn, ...] = Field(alias="schema", min_length=1)


class FixedShortSchema(FixedFullSchema):
    """Each column is written `name:width`, and holds text."""
