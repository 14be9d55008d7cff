"""Schemas, sources and virtual sources as a job file describes them."""

import re
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from checkmill.errors import not_built
from checkmill.model import Entry, Model, Pairs, SchemaRef, SourceRef, Text, one_of, parsed_by
from checkmill.syntax.expressions import Condition, parse_condition
from checkmill.syntax.types import Column, ColumnType, parse_type

_STORAGE_LEVELS = (
    *("NONE", "OFF_HEAP", "DISK_ONLY", "DISK_ONLY_2", "DISK_ONLY_3"),
    *(f"MEMORY_{where}{how}" for where in ("ONLY", "AND_DISK") for how in ("", "_2", "_SER", "_SER_2")),
    "MEMORY_AND_DISK_DESER",
)

ConditionField = Annotated[Condition, parsed_by(parse_condition)]


class SchemaColumn(Model):
    name: Text
    type: Annotated[ColumnType, parsed_by(parse_type)]


class Schema(Entry):
    kind: str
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


class Source(Entry):
    key_fields: tuple[Text, ...] = ()
    sensitive_columns: tuple[Text, ...] = ()
    options: Pairs = ()
    persist: Annotated[str, one_of(*_STORAGE_LEVELS)] = "NONE"
    window_by: str | None = None
    """For streams; a batch run ignores it."""

    @property
    def is_persisted(self) -> bool:
        return self.persist != "NONE"


def _local_path(path: str) -> str:
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", path)
    if scheme and scheme[1].lower() != "file":
        raise ValueError(not_built(f"reading from {scheme[0]}", ["local paths", "file://"]))
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return path


class FileSource(Source):
    kind: str
    path: Annotated[Text, AfterValidator(_local_path)]
    schema_id: SchemaRef | None = Field(None, alias="schema")


class ParquetSource(FileSource):
    pass


class FilterSource(Source):
    unbuilt_keys = ("save",)

    kind: str
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1, max_length=1)
    expr: tuple[ConditionField, ...] = Field(min_length=1)
