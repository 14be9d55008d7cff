"""A rules file as a whole: its connections, its tables and their rules."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from checkmill.entries.slices import Slice
from checkmill.job.rules.fields import Names, OneText, Options
from checkmill.job.rules.kinds import RULES, RowRule, Rule
from checkmill.job.rules.owners import OwnerField
from checkmill.job.variables import DateVariable
from checkmill.model import Id, Model, RefusedKey, Text
from checkmill.wording import did_you_mean

_LIMITS = ("warn", "fail")
_AN_OWNER = "ops: {fail: 'mailto:ops@example.com'}"
_STRAYS = {
    "owner": "it belongs to a table or a rule, and the addresses of each go in owners",
    "jobConfig": "this starts a job, and only rules are read from YAML; save a job as .conf or .json",
    "rules": "they belong to a table; indent them under its name, in tables",
}
_OTHER_WORDS = {
    **dict.fromkeys(("isCritical", "severity"), "a rule is critical unless it says level: warn"),
    **dict.fromkeys(("filter", "when"), "the rows of a rule are chosen with where"),
    "groupBy": "a rule's groups are given with by",
    **dict.fromkeys(("min", "max"), "value takes atLeast and atMost, and between takes {column: [low, high]}"),
}
"""For keys of a rule, from job files and other tools."""


def _rule(given: object) -> Rule:
    if not isinstance(given, dict):
        raise ValueError("expected a rule with a colon and a space after its name, as in notNull: email")
    named = [key for key in given if key in RULES]
    if len(named) > 1:
        raise ValueError(f"{' and '.join(named)} are {len(named)} rules; give each an item of its own, after '- '")
    if not named:
        raise ValueError(_why_it_is_no_rule(list(given)))
    model = RULES[named[0]]
    if not issubclass(model, RowRule) and any(key in given for key in _LIMITS):
        raise ValueError(
            f"warn and fail count rows, and {model.name} is about the table; for a warning, write level: warn"
        )
    others = {key: RefusedKey(why) for key, why in _OTHER_WORDS.items() if key in given}
    return model.model_validate(given | others)


def _why_it_is_no_rule(keys: list[str]) -> str:
    options = {key for each in RULES.values() for key in each.known_keys()}
    if "key" in keys:
        return "key is not a rule of the list; move it to the table, beside rules"
    if not (unknown := [key for key in keys if key not in options]):
        return "it names no rule; if these keys belong to the rule before, remove the '- '"
    hint = did_you_mean(unknown[0], RULES) or f"; the rules are {', '.join(RULES)}"
    return f"there is no rule '{unknown[0]}'{hint}"


def _rule_list(given: object) -> object:
    if given is not None and not isinstance(given, list):
        raise ValueError("expected a list; start each rule with '- ', as in - notNull: email")
    return given or []


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,128}", name):
        raise ValueError("a name has 1 to 128 letters, digits, '_', '-' or '.'; a table's real name can go in table")
    return name


def _from_a_url(given: object) -> object:
    if not isinstance(given, str | dict):
        raise ValueError(
            "expected a URL, as in postgresql://user@host/database, or keys, as in {url: ..., schema: ...}"
        )
    return {"url": given} if isinstance(given, str) else given


def _a_table(given: object) -> object:
    if given is not None and not isinstance(given, dict):
        raise ValueError("expected a table, as in {path: orders.csv}; if this is one of its keys, indent it further")
    return given or {}


def _by_name(example: str) -> BeforeValidator:
    def validate(given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError(f"expected a name for each, with no '- ' before it, as in {example}")
        return given

    return BeforeValidator(validate)


def _as_written(shape: Any) -> PlainValidator:
    """For what goes into the job as it is, and is judged there."""
    return PlainValidator(lambda given: given, json_schema_input_type=shape)


class _WithOtherKeys(Model):
    """The keys that it does not declare belong to the entry that it is lowered to."""

    model_config = ConfigDict(extra="allow")


class Connection(_WithOtherKeys):
    """A URL, such as postgresql://user@host/database, or the keys of a connection."""

    url: OneText | None = Field(None, repr=False)
    kind: OneText | None = Field(None, description="As in a job file, if the URL does not tell it.")
    parameters: Options | None = Field(None, repr=False)


class Table(_WithOtherKeys):
    """Files at a path, a table on a connection, or with neither, a frame that is given from Python."""

    path: OneText | None = Field(None, description="A file, a folder or a glob, relative to the rules file.")
    kind: OneText | None = Field(None, description="The format, if the extension does not tell it.")
    connection: OneText | None = None
    table: OneText | None = Field(None, description="Its name in the database. The default is its name here.")
    query: OneText | None = None
    where: OneText | None = Field(None, description="The table is only these rows.")
    slice: Annotated[Any, _as_written(str | Slice)] = Field(
        None, description="The date column that picks a run's rows."
    )
    key: Names | None = Field(None, description="Columns that are unique together and never null.")
    key_fields: Names | None = Field(None, description="Columns that identify rows in reports, if not the key.")
    sensitive_columns: Names | None = Field(None, description="Columns whose values are masked in all output.")
    options: Options | None = None
    metadata: Options | None = None
    owner: OneText | None = Field(None, description="Of the rules that name none.")
    rejects: OneText | None = Field(None, description="A file for the rows that fail a rule about rows.")
    accepted: OneText | None = Field(None, description="A file for the other rows.")
    rules: Annotated[tuple[Annotated[Rule, PlainValidator(_rule)], ...], BeforeValidator(_rule_list)] = ()


_Name = Annotated[str, AfterValidator(_check_name)]
_Connection = Annotated[Connection, BeforeValidator(_from_a_url, json_schema_input_type=str | Connection)]
_Table = Annotated[Table, BeforeValidator(_a_table, json_schema_input_type=Table | None)]


class RulesFile(Model):
    """Rules about tables, for Checkmill."""

    job: Id | None = Field(None, description="It keys the history. The default is the file's name.")
    description: OneText | None = None
    metadata: Options | None = None
    connections: Annotated[dict[_Name, _Connection], _by_name("warehouse: ${WAREHOUSE_URL}")] | None = None
    tables: Annotated[dict[_Name, _Table], Field(min_length=1), _by_name("orders: {path: orders.csv}")]
    owners: Annotated[dict[Text, OwnerField], Field(min_length=1), _by_name(_AN_OWNER)] | None = Field(
        None, description="Who is told of the failures of the tables and rules that name each owner."
    )
    schemas: tuple[dict[str, Any], ...] | None = Field(None, description="As in a job file.")
    date_variables: tuple[DateVariable, ...] | None = None
    targets: dict[str, Any] | None = Field(None, description="As in a job file.")

    @model_validator(mode="before")
    @classmethod
    def _explain_strays(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {key: RefusedKey(why) for key, why in _STRAYS.items() if key in given}
