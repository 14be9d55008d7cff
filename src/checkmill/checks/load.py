"""Checks of a source's schema, judged before any scan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, model_validator

from checkmill.checks.base import Check
from checkmill.checks.columns import WantedType, column_changes, parse_wanted_type, type_name
from checkmill.compute.catalog import Catalog
from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.history import SeenColumns, columns_in, columns_text
from checkmill.model import SchemaRef, SourceRef, Text, parsed_by
from checkmill.results import CheckResult, storable
from checkmill.syntax.types import STRING, Column, ColumnType
from checkmill.wording import counted, did_you_mean, listing

_ALL_TEXT = (
    " Every column is text, as in a CSV file with no schema: list only the names, and test the values with a type rule."
)


class LoadCheck(Check):
    source: SourceRef

    @property
    def expected(self) -> str:
        """As it is stored."""
        raise NotImplementedError

    @property
    def expectation(self) -> str:
        raise NotImplementedError

    def examine(self, relation: Relation, catalog: Catalog) -> tuple[bool, str]:
        """Whether the source passes, and what was found."""
        raise NotImplementedError

    def judge(self, catalog: Catalog) -> CheckResult:
        passed: bool | None
        try:
            passed, found = self.examine(catalog[self.source].relation, catalog)
            message = f"{self.source} {found}; expected {self.expectation}"
        except DataError as error:
            passed, message = None, f"Expected {self.expectation}, but {error}"
        return self.verdict(passed, message)

    def verdict(self, passed: bool | None, message: str) -> CheckResult:
        return self._result(passed, message, source_id=(self.source,), expected=self.expected)


class MinColumnNum(LoadCheck):
    name = "minColumnNum"
    option: int = Field(ge=1)

    @property
    def expected(self) -> str:
        return str(self.option)

    @property
    def expectation(self) -> str:
        return f"at least {counted(self.option, 'column')}"

    def accepts(self, columns: int) -> bool:
        return columns >= self.option

    def examine(self, relation: Relation, catalog: Catalog) -> tuple[bool, str]:
        return self.accepts(len(relation.columns)), f"has {counted(len(relation.columns), 'column')}"


class ExactColumnNum(MinColumnNum):
    name = "exactColumnNum"

    @property
    def expectation(self) -> str:
        return f"exactly {counted(self.option, 'column')}"

    def accepts(self, columns: int) -> bool:
        return columns == self.option


class ColumnsExist(LoadCheck):
    name = "columnsExist"
    columns: tuple[Text, ...] = Field(min_length=1)

    @property
    def expected(self) -> str:
        return f"[{','.join(self.columns)}]"

    @property
    def expectation(self) -> str:
        return f"the columns {listing(self.columns)}"

    def examine(self, relation: Relation, catalog: Catalog) -> tuple[bool, str]:
        absent = [name for name in self.columns if not relation.has(name)]
        return not absent, f"lacks {', '.join(absent)}" if absent else "has every listed column"


class SchemaMatch(LoadCheck):
    name = "schemaMatch"
    schema_id: SchemaRef = Field(alias="schema")
    ignore_order: bool = False

    @property
    def expected(self) -> str:
        return f"Schema({self.schema_id})"

    @property
    def expectation(self) -> str:
        return f"the names and types of schema {self.schema_id}"

    def examine(self, relation: Relation, catalog: Catalog) -> tuple[bool, str]:
        declared = catalog.declared_columns(self.source, self.schema_id)
        differences = list(self._differences(relation, relation.columns, declared, ""))
        return not differences, f"differs ({'; '.join(differences)})" if differences else "matches"

    def _differences(
        self, relation: Relation, actual: Sequence[Column], declared: Sequence[Column], prefix: str
    ) -> Iterator[str]:
        unmatched, matched = list(actual), []
        for wanted in declared:
            found = relation.pick(unmatched, wanted.name)
            if found is None:
                yield f"{prefix}{wanted.name} is missing"
                continue
            unmatched.remove(found)
            matched.append(found)
            yield from self._type_differences(relation, found.type, wanted.type, prefix + wanted.name)
        yield from (f"{prefix}{extra.name} is not in the schema" for extra in unmatched)
        if not self.ignore_order:
            for found, wanted in zip(sorted(matched, key=actual.index), matched, strict=True):
                if found != wanted:
                    yield f"{prefix}{found.name} stands where {prefix}{wanted.name} should"

    def _type_differences(
        self, relation: Relation, actual: ColumnType, declared: ColumnType, path: str
    ) -> Iterator[str]:
        if actual.kind == declared.kind and actual.children:
            yield from self._differences(relation, actual.children, declared.children, f"{path}.")
        elif actual != declared:
            yield f"{path} is {actual}, not {declared}"


class HasColumns(LoadCheck):
    name = "hasColumns"
    columns: tuple[Text, ...] = ()
    types: dict[Text, Annotated[WantedType, parsed_by(parse_wanted_type)]] = Field(default_factory=dict)
    only: bool = False

    @model_validator(mode="after")
    def _names_a_column(self) -> Self:
        if not self.columns and not self.types:
            raise ValueError("name at least one column, in columns or in types")
        return self

    @property
    def expected(self) -> str:
        return f"{'only ' * self.only}[{','.join(self._described)}]"

    @property
    def expectation(self) -> str:
        return f"{'only ' * self.only}the columns {listing(self._described, 10)}"

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys((*self.columns, *self.types)))

    @property
    def _described(self) -> list[str]:
        return [f"{name} ({self.types[name].name})" if name in self.types else name for name in self._names]

    def examine(self, relation: Relation, catalog: Catalog) -> tuple[bool, str]:
        absent = [name for name in self._names if not relation.has(name)]
        typed = {name: relation.locate(name) for name in self.types if name not in absent}
        others = self._others(relation)
        faults = [f"lacks {', '.join(_with_likeliest(name, others) for name in absent)}"] if absent else []
        faults += (
            f"has {name} as {type_name(column)}, not {self.types[name].name}"
            for name, column in typed.items()
            if not self.types[name].accepts(column)
        )
        if self.only and others:
            faults.append(f"also has {', '.join(others)}")
        return not faults, "; it ".join(faults) or "has every listed column"

    def judge(self, catalog: Catalog) -> CheckResult:
        result = super().judge(catalog)
        if self.source in catalog.causes:
            return result
        columns = catalog[self.source].relation.columns
        wants_others = any(not each.is_text for each in self.types.values())
        is_all_text = bool(columns) and all(each.type == STRING for each in columns)
        return replace(result, message=result.message + _ALL_TEXT) if is_all_text and wants_others else result

    def _others(self, relation: Relation) -> list[str]:
        """To name a field of a struct, as in `address.city`, is to allow its column."""
        named = set()
        for name in self._names:
            starts = (name[:place] for place in range(len(name), 0, -1) if name[place : place + 1] in ("", "."))
            named.add(next(filter(None, (relation.pick(relation.columns, each) for each in starts)), None))
        return [each.name for each in relation.columns if each not in named]


def _with_likeliest(name: str, others: Sequence[str]) -> str:
    hint = did_you_mean(name, others).removeprefix("; ")
    return f"{name} ({hint})" if hint else name


class ColumnsUnchanged(LoadCheck):
    """`judge` only notes the columns, in the result's `expected`, and `compared` then gives the verdict.

    That text is stored, and is what the next run expects.
    """

    name = "columnsUnchanged"

    @property
    def expected(self) -> str:
        return "The columns of the previous run"

    def judge(self, catalog: Catalog) -> CheckResult:
        try:
            columns = catalog[self.source].relation.columns
        except DataError as error:
            return self.unjudged(str(error))
        if not columns:  # as of an empty file, which tells nothing of the next one
            return self.unjudged(f"{self.source} has no columns")
        return self.noted([(storable(each.name), storable(type_name(each))) for each in columns])

    def unjudged(self, cause: str) -> CheckResult:
        return self.verdict(None, f"Expected the columns of the previous run, but {cause}")

    def noted(self, columns: SeenColumns) -> CheckResult:
        return replace(self.unjudged("they were not compared"), expected=columns_text(columns))

    def compared(self, found: CheckResult, previous: SeenColumns | None, failure: str | None) -> CheckResult:
        """`failure` is why the history could not be read."""
        if not (columns := columns_in(found.expected or "")):
            return found
        size = f"{self.source} has {counted(len(columns), 'column')}"
        if failure:
            result = self.unjudged(f"the history cannot be read: {failure}")
        elif previous is None:
            learning = self.verdict(True, f"{size}; the check is still learning, as no earlier run has seen them")
            result = replace(learning, is_learning=True)
        elif changes := "; ".join(column_changes(previous, columns)):
            result = self.verdict(False, f"The columns of {self.source} differ from the previous run's: {changes}")
        else:
            result = self.verdict(True, f"{size}, as in the previous run")
        return replace(result, expected=found.expected)


def compared_with_previous(
    checks: Sequence[LoadCheck], found: Sequence[CheckResult], previous: Mapping[str, SeenColumns], failure: str | None
) -> list[CheckResult]:
    """`found` is what the load checks found in the sources, and `previous` is by check id."""
    own = {check.id: check for check in checks if isinstance(check, ColumnsUnchanged)}
    return [
        own[each.check_id].compared(each, previous.get(each.check_id), failure) if each.check_id in own else each
        for each in found
    ]


LOAD_CHECKS = (MinColumnNum, ExactColumnNum, ColumnsExist, SchemaMatch, HasColumns, ColumnsUnchanged)
