"""The base of every configuration entry, and the field types that entries share.

Scalars arrive as text, so a number serves where a string is expected, and the reverse.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import field
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from checkmill.frozen import frozen
from checkmill.secrets import SECRET_NAME, masked, masked_text
from checkmill.syntax.dates import DatePattern, date_pattern
from checkmill.syntax.durations import Duration, parse_duration
from checkmill.wording import did_you_mean

_ID = re.compile(r"[\w.-]{1,128}")
_ODD_NUMBER = re.compile(r"(?=.*(?:_|[^\D0-9]))[\d\s_.eE+-]+", re.DOTALL)


@frozen
class RefusedKey:
    """Stands in for a value that a model does not take, or whose key it does not, and carries the reason."""

    reason: str


@frozen
class Scope:
    """What an entry may refer to. It is the context of validation."""

    kinds: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The kind of each entry, by family and id."""
    kind: str = ""
    """The kind of the entry that is being validated."""
    allows_sql_queries: bool = True
    db_types: Callable[[], tuple[str, ...]] | None = None
    """Gives the kinds of storage, for the settings."""

    def require(self, family: str, entry_id: str) -> str:
        """The kind of the entry with this id."""
        known = self.kinds.get(family, {})
        if entry_id not in known:
            raise ValueError(f"there is no {family} '{entry_id}'{did_you_mean(entry_id, known)}")
        return known[entry_id]


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=cache(to_camel),
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def key_of(cls, name: str) -> str:
        """A field's key in a job file. Pydantic 2.11 generates aliases only when it builds the model."""
        return cls.model_fields[name].alias or to_camel(name)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [cls.key_of(name) for name in cls.model_fields]

    @model_validator(mode="before")
    @classmethod
    def _explain_refused_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict) or cls.model_config.get("extra") == "allow":
            return given
        known = {cls.key_of(name): info.annotation for name, info in cls.model_fields.items()}
        return {
            key: _without_odd_numbers(value, known[key]) if key in known else _refused(key, value, list(known))
            for key, value in given.items()
        }


def _refused(key: str, value: object, known: list[str]) -> RefusedKey:
    return value if isinstance(value, RefusedKey) else RefusedKey(refusal(key, known))


def _without_odd_numbers(given: Any, annotation: Any) -> Any:
    """Pydantic reads `1_0` and the digits of any script as Python does, and a cell that is spelt so is no number."""
    if isinstance(given, list):
        return [_without_odd_numbers(item, annotation) for item in given]
    if isinstance(given, str) and _ODD_NUMBER.fullmatch(given) and _takes_numbers(annotation):
        return RefusedKey(f"expected a number, found '{given[:60]}'")
    return given


def _takes_numbers(annotation: Any) -> bool:
    return annotation in (int, float, Decimal) or any(map(_takes_numbers, get_args(annotation)))


def refusal(key: str, known: list[str]) -> str:
    others = f"; the keys here are {', '.join(known)}" if known else "; no key belongs here"
    return f"unknown key '{key}'{did_you_mean(key, known) or others}"


def choose(given: object, options: tuple[str, ...]) -> str:
    """The option that `given` names in any letter case."""
    for option in options:
        if isinstance(given, str) and given.lower() == option.lower():
            return option
    raise ValueError(f"'{given}' is not one of {', '.join(options)}{did_you_mean(str(given), options)}")


def one_of(*options: str) -> BeforeValidator:
    return BeforeValidator(lambda given: choose(given, options))


def parsed_by(parse: Callable[[str], object]) -> GetPydanticSchema:
    """A field written in one of the languages of `checkmill.syntax`."""

    def validate(given: object) -> object:
        if not isinstance(given, str):
            raise ValueError("expected text")
        return parse(given)

    # A `PlainValidator` would also build a schema of all that the parsed value holds.
    return GetPydanticSchema(lambda annotation, handler: core_schema.no_info_plain_validator_function(validate))


def refers_to(family: str, *kinds: str) -> AfterValidator:
    """An entry of this family, and, if any are given, of one of these kinds."""

    def validate(entry_id: str, info: ValidationInfo) -> str:
        kind = scope_of(info).require(family, entry_id)
        if kinds and kind and kind not in kinds:
            raise ValueError(f"the {family} '{entry_id}' is of kind {kind}, and this takes {' or '.join(kinds)}")
        return entry_id

    return AfterValidator(validate)


def scope_of(info: ValidationInfo) -> Scope:
    assert isinstance(info.context, Scope)
    return info.context


def as_mapping(pairs: tuple[str, ...]) -> dict[str, str]:
    """The entries of a `key=value` list. A value may hold `=`, and keeps its spaces."""
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def _check_id(text: str) -> str:
    if not _ID.fullmatch(text):
        raise ValueError(f"'{text[:140]}' is not an id: use 1 to 128 letters, digits, '_', '-' or '.'")
    return text


def _check_pair(text: str) -> str:
    key, separator, _ = text.partition("=")
    # In `password: a=b`, the start of the secret would be a name, which messages show.
    if not key.strip() or not separator or (":" in key and SECRET_NAME.search(key.partition(":")[0])):
        raise ValueError("expected key=value")
    return text


def _check_host(text: str) -> str:
    if "@" in text or masked_text(text) != text:  # messages name the host
        raise ValueError("give only the server's address here, with no login")
    return text


def _check_range(number: Decimal) -> Decimal:
    if number and not -400 < number.adjusted() < 308:
        raise ValueError("the number is outside the range of a double")
    return number


Id = Annotated[str, AfterValidator(_check_id)]
Text = Annotated[str, Field(min_length=1)]
Host = Annotated[Text, AfterValidator(_check_host)]
Pairs = tuple[Annotated[str, AfterValidator(_check_pair)], ...]
SourceRef = Annotated[str, refers_to("source")]
SchemaRef = Annotated[str, refers_to("schema")]
MetricRef = Annotated[str, refers_to("metric")]
DurationField = Annotated[Duration, parsed_by(parse_duration)]
PatternField = Annotated[DatePattern, parsed_by(date_pattern), PlainSerializer(lambda pattern: pattern.text)]
Exact = Annotated[
    Decimal,
    AfterValidator(_check_range),
    PlainSerializer(lambda number: int(number) if number.as_tuple().exponent == 0 else float(number)),
]
"""A number kept digit for digit, to compare with whole-number and decimal columns."""


class Entry(Model):
    """A schema, source, metric or check."""

    id: Id
    description: str | None = None
    metadata: Pairs = ()

    @property
    def shown_metadata(self) -> tuple[str, ...]:
        return tuple(masked(self.metadata))
