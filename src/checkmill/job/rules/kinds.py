"""Each rule, with the keys that it takes. The key that is its `name` holds its subject.

These models judge shapes. What the values mean is judged by the metrics and checks that they are lowered to.
"""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from checkmill.frozen import frozen
from checkmill.job.rules.fields import Ends, Names, OneText, Options, by_column
from checkmill.metrics.failing_rows import TYPES
from checkmill.model import DurationField, Id, Model, one_of, parsed_by
from checkmill.syntax.durations import Duration
from checkmill.wording import did_you_mean

MEASURES = {
    "nulls": "nullValues",
    "nullShare": "emptiness",
    "distinct": "distinctValues",
    "min": "minNumber",
    "max": "maxNumber",
    "sum": "sumNumber",
    "avg": "avgNumber",
    "median": "medianValue",
    "std": "stdNumber",
}
"""Those of a column, each with its metric."""
UNCHANGED = "unchanged"

_OF_A_COLUMN = re.compile(r"\s*(\w+)\s*\(\s*(?:`(.+)`|(\S.*?))\s*\)\s*", re.DOTALL)
_PERCENT = re.compile(r"\s*([0-9]{1,3}(?:\.[0-9]{1,18})?)\s*%\s*")


@frozen
class Measure:
    name: str
    columns: tuple[str, ...] = ()

    @property
    def metric(self) -> str:
        return MEASURES.get(self.name, "rowCount")


def _parse_measure(text: str) -> Measure:
    if text.strip().lower() == "rows":
        return Measure("rows")
    found = _OF_A_COLUMN.fullmatch(text)
    if found and (name := next((each for each in MEASURES if each.lower() == found[1].lower()), None)):
        return Measure(name, (found[2] or found[3],))
    raise ValueError(f"a measure is rows, or one of {', '.join(MEASURES)} with a column, as in avg(amount)")


def _values(given: object) -> object:
    """A null passes whether it is listed or not."""
    if isinstance(given, str) and "," in given:
        raise ValueError("expected a list; put the values in brackets, as in [new, paid]")
    if isinstance(given, list):
        return [each for each in given if each is not None]
    return [given] if isinstance(given, str) else given


def _an_age(age: Duration) -> Duration:
    if age.length < timedelta():
        raise ValueError("an age cannot be negative; remove the minus")
    return age


def _exact_length(given: object) -> object:
    return [given, given] if isinstance(given, str) and given.isdecimal() else given


def _without_escapes(regex: str) -> str:
    if "\b" in regex:
        raise ValueError("in double quotes, YAML reads \\b as a backspace; use single quotes")
    return regex


def _columns(given: object) -> object:
    if given == UNCHANGED:
        return given
    if isinstance(given, list) and given and all(isinstance(each, str) for each in given):
        return dict.fromkeys(given)
    if isinstance(given, dict) and given and not any(isinstance(each, list | dict) for each in given.values()):
        return given
    hint = did_you_mean(given, [UNCHANGED]) if isinstance(given, str) else ""
    raise ValueError(f"expected [id, amount], {{id: integer, amount: number}} or {UNCHANGED}{hint}")


def _choice(*options: str) -> WithJsonSchema:
    """For editors alone."""
    return WithJsonSchema({"enum": list(options)})


def _spelt(pattern: str, *types: str) -> WithJsonSchema:
    """For editors alone."""
    return WithJsonSchema({"type": ["string", *types], "pattern": f"^(?:{pattern})$"})


_Limit = Annotated[OneText, _spelt(r"[0-9]+|[0-9.]+ *%", "integer")]
_Number = Annotated[OneText, _spelt(r"[-+0-9.eE]+ *%?", "number")]
_Measure = Annotated[Measure, parsed_by(_parse_measure), _spelt(rf"rows|({'|'.join(MEASURES)}) *\(.+\)")]
_Values = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(_values, json_schema_input_type=list[str | None] | str)
]
_Age = Annotated[DurationField, AfterValidator(_an_age), _spelt(r"[0-9.]+ *[^0-9 ]+")]
_Length = Annotated[Ends, BeforeValidator(_exact_length, json_schema_input_type=tuple[int | None, int | None] | int)]
_Columns = Annotated[
    dict[str, str | None] | str,
    PlainValidator(_columns, json_schema_input_type=list[str] | dict[str, str | None] | Literal["unchanged"]),
]


class Rule(Model):
    name: ClassVar[str]

    id: Id | None = Field(None, description="It keys the history. The default is like orders.notNull.email.")
    description: OneText | None = None
    where: OneText | None = Field(None, description="Only the rows that meet this condition, in Spark SQL.")
    by: Names | None = Field(None, description="Judge each group of these columns on its own.")
    owner: OneText | None = Field(None, description="Who answers for the rule.")
    runbook: OneText | None = Field(None, description="A URL that says what to do. Alerts link to it.")
    metadata: Options | None = None
    level: Annotated[str, one_of("fail", "warn"), _choice("fail", "warn")] | None = None


class MeasuredRule(Rule):
    """It is lowered to a metric, and a check of that."""

    allow_empty: bool | None = Field(None, description="Let it pass on no rows.")
    skip_unreadable: bool | None = Field(None, description="Let it pass although some cells cannot be read.")
    max_groups: int | None = None
    min_rows: int | None = Field(None, description="Leave smaller groups unjudged.")

    @model_validator(mode="after")
    def _has_groups(self) -> Self:
        if not self.by and (self.max_groups is not None or self.min_rows is not None):
            raise ValueError("maxGroups and minRows are for groups; add by, as in by: country")
        return self


class RowRule(MeasuredRule):
    warn: _Limit | None = Field(None, description="Warn if more rows than this fail: a count, or a share such as 1%.")
    fail: _Limit | None = Field(None, description="Fail if more rows than this fail: a count, or a share such as 1%.")

    @model_validator(mode="after")
    def _level_agrees(self) -> Self:
        if (self.level == "warn" and self.fail) or (self.level == "fail" and self.warn and not self.fail):
            raise ValueError("level contradicts the limit; leave level out, since warn and fail say it all")
        return self


class Key(RowRule):
    """It is written on the table, and takes no keys."""

    name = "key"


class NotNull(RowRule):
    """A row fails if any of the columns is null."""

    name = "notNull"
    not_null: Names


class Unique(RowRule):
    """A row fails if another has the same values in the columns."""

    name = "unique"
    unique: Names


class OneOf(RowRule):
    """A row fails if its value is not listed."""

    name = "oneOf"
    one_of: Annotated[dict[str, _Values], by_column("status: [new, paid]")]


class Between(RowRule):
    """A row fails if its number or date is outside [low, high]. Either end may be null."""

    name = "between"
    between: Annotated[dict[str, Ends], by_column("amount: [0, 100]")]
    format: OneText | None = Field(None, description="The pattern of dates in text, such as dd.MM.yyyy.")


class Matches(RowRule):
    """A row fails unless its whole text matches the regular expression."""

    name = "matches"
    matches: Annotated[dict[str, Annotated[OneText, AfterValidator(_without_escapes)]], by_column("code: '[A-Z]{3}'")]


class Length(RowRule):
    """A row fails if the length of its text is outside [low, high]."""

    name = "length"
    length: Annotated[dict[str, _Length], by_column("name: [1, 80]")]


class Type(RowRule):
    """A row fails if its value cannot be read as this type."""

    name = "type"
    type: Annotated[dict[str, Annotated[OneText, _choice(*TYPES)]], by_column("amount: number")]
    format: OneText | None = Field(None, description="The pattern of dates in text, such as dd.MM.yyyy.")


class Holds(RowRule):
    """A row fails if this condition, in Spark SQL, is false."""

    name = "holds"
    holds: OneText


class References(RowRule):
    """A row fails if no row of the other table has its key."""

    name = "references"
    references: Annotated[dict[str, OneText], by_column("customer_id: customers.id")]


class NoRows(RowRule):
    """Each row that the query returns fails. {{ name }} is a table."""

    name = "noRows"
    no_rows: OneText


class SameAs(RowRule):
    """The table equals this other one. Rows are matched by the table's key."""

    name = "sameAs"
    same_as: OneText
    ignore: Names | None = Field(None, description="Columns that are not compared.")
    tolerance: _Number | None = Field(None, description="By how much numbers may differ.")


class Value(MeasuredRule):
    """A measure, such as rows or avg(amount), is within atLeast and atMost."""

    name = "value"
    value: _Measure
    at_least: _Number | None = None
    at_most: _Number | None = None

    @model_validator(mode="after")
    def _has_a_use_for_shares(self) -> Self:
        if self.value.name != "nullShare" and "%" in f"{self.at_least}{self.at_most}":
            raise ValueError("only nullShare is compared with a share; give a number")
        return self

    @property
    def ends(self) -> list[str | None]:
        shares = ((each, _PERCENT.fullmatch(each or "")) for each in (self.at_least, self.at_most))
        return [f"{Decimal(found[1]) / 100:f}" if found else each for each, found in shares]


class LearntRule(MeasuredRule):
    sensitivity: Annotated[OneText, _choice("low", "medium", "high")] | None = None
    min_history: int | None = Field(None, description="How many results it learns from before it judges.")
    calendar: OneText | None = Field(None, description="Whose public holidays to allow for, such as US or ES-MD.")


class Usual(LearntRule):
    """A measure, such as rows or avg(amount), is within the range that its history suggests."""

    name = "usual"
    usual: _Measure
    direction: Annotated[OneText, _choice("both", "up", "down")] | None = None
    season: OneText | None = Field(None, description="auto, none, or a duration such as 7d.")


class Drift(LearntRule):
    """The distribution of the column is like that of earlier runs. Each column of a list gets a check."""

    name = "drift"
    drift: Names


class Fresh(MeasuredRule):
    """The latest value of the column is no older than this, such as 6h."""

    name = "fresh"
    fresh: Annotated[dict[str, _Age], by_column("updated_at: 6h")]
    format: OneText | None = Field(None, description="The pattern of dates in text, such as dd.MM.yyyy.")
    as_of: Annotated[OneText, _choice("reference", "execution", "slice")] | None = None


class Columns(Rule):
    """The table has these columns, perhaps with their types; or they are as in the previous run."""

    name = "columns"
    columns: _Columns
    only: bool | None = Field(None, description="Allow no other columns.")

    @model_validator(mode="after")
    def _has_a_list(self) -> Self:
        if self.only is not None and self.columns == UNCHANGED:
            raise ValueError("only is for a list of columns; columns: unchanged allows no new one anyway")
        return self


RULES: dict[str, type[Rule]] = {
    each.name: each
    for each in (
        *(NotNull, Unique, OneOf, Between, Matches, Length, Type, Holds, References, NoRows),
        *(Value, Usual, Drift, Fresh, Columns, SameAs),
    )
}
