"""Virtual sources as a job file describes them. Each piece of SQL keeps its `text` and its checked `tree`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from checkmill.model import SourceRef, Text, choose, parsed_by, scope_of
from checkmill.sources.entries import ConditionField, Source
from checkmill.sources.output import FileOutput
from checkmill.syntax.expressions import Expression, GroupKey, parse_group_key, parse_output
from checkmill.syntax.queries import Query, check_tables, parse_query

JoinType = Literal["inner", "cross", "full", "left", "right", "semi", "anti"]

_JOIN_TYPES = {
    "inner": "inner",
    "cross": "cross",
    **dict.fromkeys(("outer", "full", "fullOuter"), "full"),
    **dict.fromkeys(("left", "leftOuter"), "left"),
    **dict.fromkeys(("right", "rightOuter"), "right"),
    **dict.fromkeys(("semi", "leftSemi"), "semi"),
    **dict.fromkeys(("anti", "leftAnti"), "anti"),
}

_Outputs = tuple[Annotated[Expression, parsed_by(parse_output)], ...]


def _join_type(given: object) -> str:
    """Spark also writes `left_outer`."""
    return _JOIN_TYPES[choose(given.replace("_", "") if isinstance(given, str) else given, tuple(_JOIN_TYPES))]


class VirtualSource(Source):
    kind: str
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1, max_length=1)
    save: FileOutput | None = None


class FilterSource(VirtualSource):
    expr: tuple[ConditionField, ...] = Field(min_length=1)


class SelectSource(VirtualSource):
    expr: _Outputs = Field(min_length=1)


class AggregateSource(VirtualSource):
    """Its columns are the keys, then `expr`."""

    group_by: tuple[Annotated[GroupKey, parsed_by(parse_group_key)], ...]
    expr: _Outputs = Field(min_length=1)


class JoinSource(VirtualSource):
    parent_sources: tuple[SourceRef, ...] = Field(min_length=2, max_length=2)
    join_type: Annotated[JoinType, BeforeValidator(_join_type)]
    join_by: tuple[Text, ...] = Field((), validate_default=True)
    """Names of columns, never SQL."""

    @field_validator("join_by")
    @classmethod
    def _require_keys(cls, keys: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if not keys and info.data.get("join_type", "cross") != "cross":
            raise ValueError("only a cross join can do without columns to join by")
        if len(set(keys)) < len(keys):
            raise ValueError("a column is named twice")
        return keys


class SqlSource(VirtualSource):
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1)
    query: Annotated[Query, parsed_by(parse_query)]

    @field_validator("query")
    @classmethod
    def _check_reach(cls, query: Query, info: ValidationInfo) -> Query:
        if not scope_of(info).allows_sql_queries:
            raise ValueError("a virtual source of kind sql needs appConfig.enablers.allowSqlQueries = true")
        if "parent_sources" in info.data:
            check_tables(query, info.data["parent_sources"])
        return query


VIRTUAL_SOURCES: dict[str, type[VirtualSource]] = {
    "filter": FilterSource,
    "select": SelectSource,
    "aggregate": AggregateSource,
    "join": JoinSource,
    "sql": SqlSource,
}
