"""Virtual sources as a job file describes them. Each piece of SQL keeps its `text` and its checked `tree`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator
from sqlglot import exp

from checkmill.entries.output import FileOutput
from checkmill.entries.sources import ConditionField, Source
from checkmill.errors import DataError
from checkmill.model import SourceRef, Text, choose, parsed_by, scope_of
from checkmill.syntax.expressions import Expression, GroupKey, parse_group_key, parse_output
from checkmill.syntax.queries import Query, no_parent, other_tables, parse_query
from checkmill.wording import listing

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

_TABLE = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")
_END = re.compile(r";\s*--[^\n'\"`]*\Z")

_Outputs = tuple[Annotated[Expression, parsed_by(parse_output)], ...]


def _join_type(given: object) -> str:
    """Spark also writes `left_outer`."""
    return _JOIN_TYPES[choose(given.replace("_", "") if isinstance(given, str) else given, tuple(_JOIN_TYPES))]


def _two(parents: tuple[str, ...]) -> tuple[str, ...]:
    if len(parents) != 2:
        raise ValueError(f"a join has 2 parents, not {len(parents)}")
    return parents


class VirtualSource(Source):
    kind: str
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1, max_length=1)
    save: FileOutput | None = None

    @property
    def is_written(self) -> bool:
        return self.save is not None or super().is_written

    @property
    def hive_tables(self) -> dict[str, exp.Table]:
        """What it reads from Spark's catalog besides its parents, by name, with the first place that names each."""
        return {}


class FilterSource(VirtualSource):
    expr: tuple[ConditionField, ...] = Field(min_length=1)


class SelectSource(VirtualSource):
    expr: _Outputs = Field(min_length=1)


class AggregateSource(VirtualSource):
    """Its columns are the keys, then `expr`."""

    group_by: tuple[Annotated[GroupKey, parsed_by(parse_group_key)], ...]
    expr: _Outputs = Field(min_length=1)


class JoinSource(VirtualSource):
    parent_sources: Annotated[tuple[SourceRef, ...], AfterValidator(_two)]
    join_type: Annotated[JoinType, BeforeValidator(_join_type)]
    join_by: tuple[Text, ...] = ()
    """Names of columns, never SQL."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.join_by and self.join_type != "cross":
            raise ValueError("only a cross join can do without joinBy")
        if len(set(self.join_by)) < len(self.join_by):
            raise ValueError("joinBy names a column twice")
        return self


class SqlSource(VirtualSource):
    parent_sources: tuple[SourceRef, ...] = Field(min_length=1)
    query: Annotated[Query, parsed_by(parse_query)]

    @field_validator("query")
    @classmethod
    def _check_reach(cls, query: Query, info: ValidationInfo) -> Query:
        scope = scope_of(info)
        if not scope.allows_sql_queries:
            raise ValueError("a virtual source of kind sql needs appConfig.enablers.allowSqlQueries = true")
        if parents := info.data.get("parent_sources"):
            sources = {each.lower() for each in scope.kinds["source"]}
            for name, table in other_tables(query, parents).items():
                if name.lower() in sources and "." not in name:
                    raise ValueError(f"the source {no_parent(query, table, parents)}; add it to them")
        return query

    @property
    def hive_tables(self) -> dict[str, exp.Table]:
        return other_tables(self.query, self.parent_sources)


class QuerySource(VirtualSource):
    """Its parents stand in it as `{{ id }}`. On one connection it is that database's SQL, and otherwise Spark SQL."""

    parent_sources: tuple[SourceRef, ...] = Field(min_length=1)
    query: Text

    @field_validator("query")
    @classmethod
    def _check_reach(cls, query: str, info: ValidationInfo) -> str:
        if not scope_of(info).allows_sql_queries:
            raise ValueError("a query needs appConfig.enablers.allowSqlQueries = true")
        parents = info.data.get("parent_sources")
        for name in tables_named(query):
            if parents and name not in parents:
                raise ValueError(f"'{name}' is not one of the parentSources: {listing(parents)}")
        if "\0" in query:
            raise ValueError("a query cannot hold a NUL character")
        return _END.sub("", query.rstrip("; \t\r\n"))

    def filled(self, names: Mapping[str, str]) -> str:
        return _TABLE.sub(lambda found: names[found[1]], self.query)

    def in_spark_sql(self) -> SqlSource:
        try:
            query = parse_query(self.filled({each: f"`{each}`" for each in self.parent_sources}))
            if others := other_tables(query, self.parent_sources):
                raise ValueError(f"'{next(iter(others))}' is not one of its tables; write a table as {{{{ name }}}}")
        except ValueError as error:
            raise DataError(f"its tables are not all on one connection, so it is read as Spark SQL: {error}") from None
        return SqlSource.model_construct(**{**dict(self), "query": query})


def tables_named(query: str) -> list[str]:
    """The ids that a `QuerySource` has in braces."""
    return list(dict.fromkeys(_TABLE.findall(query)))


VIRTUAL_SOURCES: dict[str, type[VirtualSource]] = {
    "filter": FilterSource,
    "select": SelectSource,
    "aggregate": AggregateSource,
    "join": JoinSource,
    "sql": SqlSource,
    "query": QuerySource,
}
