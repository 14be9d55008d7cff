"""A delimited or fixed-width file as a job file describes it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from checkmill.entries.schemas import ListedSchema, SchemaColumn
from checkmill.entries.sources import Schema
from checkmill.model import as_mapping, refers_to
from checkmill.sources.files.entry import FileSource
from checkmill.sources.files.options import OPTIONS, ReadOptions, parse_character, parse_delimiter

_FOR_DELIMITED = ("delimiter", "sep", "quote", "escape", "multiLine")
_BY_FOLDED_NAME = {name.lower(): option for name, option in OPTIONS.items()}


def _setting(pair: str) -> dict[str, Any]:
    """The field of `ReadOptions` that an option sets, if any."""
    key, separator, text = pair.partition("=")
    name = key.strip()
    if not name or not separator:
        raise ValueError("expected key=value")
    if name.lower() not in _BY_FOLDED_NAME:
        return {}
    field, parse = _BY_FOLDED_NAME[name.lower()]
    try:
        return {field: parse(text)}
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _check_option(pair: str) -> str:
    _setting(pair)
    return pair


class TextSource(FileSource):
    readers: ClassVar[Mapping[str, str]] = {
        "duckdb": "checkmill.sources.delimited.duckdb.reader:TextFormat",
        "spark": "checkmill.sources.delimited.spark.reader:TextFormat",
    }
    option_names: ClassVar[tuple[str, ...]] = tuple(name for name in OPTIONS if name not in _FOR_DELIMITED)
    options: tuple[Annotated[str, AfterValidator(_check_option)], ...] = ()

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        self._with_options({})
        return self

    @property
    def read_options(self) -> ReadOptions:
        return self._with_options({})

    @property
    def unknown_options(self) -> list[str]:
        known = {name.lower() for name in self.option_names}
        return [name for name in as_mapping(self.options) if name.lower() not in known]

    def _with_options(self, given: dict[str, Any]) -> ReadOptions:
        for pair in self.options:
            for field, value in _setting(pair).items():
                if given.setdefault(field, value) != value:
                    raise ValueError(f"the option {pair.partition('=')[0]} contradicts another key or option")
        return replace(ReadOptions(), **given)


class DelimitedSource(TextSource):
    option_names = tuple(name for name in OPTIONS if name != "trim")
    header: bool = Field(False, validate_default=True)
    delimiter: Annotated[str, AfterValidator(parse_delimiter)] | None = None
    quote: Annotated[str, AfterValidator(parse_character)] | None = None
    escape: Annotated[str, AfterValidator(parse_character)] | None = None

    @field_validator("header")
    @classmethod
    def _names_come_from_somewhere(cls, header: bool, info: ValidationInfo) -> bool:
        # A schema that was given but is at fault is absent from `data`.
        if not header and info.data.get("schema_id", "at fault") is None:
            raise ValueError("the columns need names: set header to true, give a schema, or both")
        return header

    @property
    def is_untyped(self) -> bool:
        return self.schema_id is None

    @model_validator(mode="after")
    def _characters_differ(self) -> Self:
        options = self.read_options
        for role, character in (("quote", options.quote), ("comment", options.comment)):
            if character and character in (options.delimiter or ","):
                raise ValueError(f"'{character}' cannot be both the delimiter and the {role} character")
        return self

    @property
    def read_options(self) -> ReadOptions:
        keys = {"delimiter": self.delimiter, "quote": self.quote, "escape": self.escape}
        return self._with_options({key: value for key, value in keys.items() if value is not None})


class FixedSource(TextSource):
    schema_id: Annotated[str, refers_to("schema", "fixedFull", "fixedShort")] = Field(alias="schema")

    def schema_in_files(self, schema: Schema, is_of_folders: Callable[[str], bool]) -> Schema:
        """Each of its columns takes up its width in a line, even if a folder gives the values."""
        return schema


class FixedColumn(SchemaColumn):
    width: int = Field(ge=1, lt=10**8)


class FixedFullSchema(ListedSchema):
    fields: tuple[FixedColumn, ...] = Field(alias="schema", min_length=1)


def _name_and_width(given: object) -> dict[str, str]:
    if not isinstance(given, str) or not (found := re.fullmatch(r"(.*\S)\s*:\s*0*([1-9][0-9]{0,7})\s*", given)):
        raise ValueError('expected "name:width" with a width of at least 1, as in "country:2"')
    return {"name": found[1].strip(), "type": "string", "width": found[2]}


class FixedShortSchema(FixedFullSchema):
    """Each column is written `name:width`, and holds text."""

    fields: tuple[Annotated[FixedColumn, BeforeValidator(_name_and_width)], ...] = Field(alias="schema", min_length=1)
