"""Virtual sources as a job file describes them."""

from pydantic import Field

from checkmill.model import SourceRef, Text
from checkmill.sources.entries import ConditionField, Source
from checkmill.sources.output import FileOutput


class VirtualSource(Source):
    kind: str
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1, max_length=1)
    save: FileOutput | None = None


class FilterSource(VirtualSource):
    expr: tuple[ConditionField, ...] = Field(min_length=1)


class SelectSource(VirtualSource):
    expr: tuple[Text, ...] = Field(min_length=1)


class AggregateSource(VirtualSource):
    group_by: tuple[Text, ...]
    expr: tuple[Text, ...] = Field(min_length=1)


class JoinSource(VirtualSource):
    parent_sources: tuple[SourceRef, ...] = Field(min_length=2, max_length=2)
    join_by: tuple[Text, ...]
    join_type: Text


class SqlSource(VirtualSource):
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1)
    query: Text


VIRTUAL_SOURCES: dict[str, type[VirtualSource]] = {
    "filter": FilterSource,
    "select": SelectSource,
    "aggregate": AggregateSource,
    "join": JoinSource,
    "sql": SqlSource,
}
