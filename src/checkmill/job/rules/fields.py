"""The shapes that values take in rules. Most have a short spelling beside the full one."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from checkmill.model import Text

_QUOTE = "if it is a text that starts with [ or {, or has ': ' in it, put it in single quotes"


def _one_text(given: object) -> object:
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        raise ValueError(f"expected one text, found a list; give one and remove the brackets, or, {_QUOTE}")
    if isinstance(given, list | dict):
        raise ValueError(f"expected one text, found {'a list' if isinstance(given, list) else 'an object'}; {_QUOTE}")
    return given


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _names(given: object) -> object:
    if isinstance(given, str) and "," in given:
        raise ValueError("put several columns in brackets, as in [a, b], and a name with a comma as in ['a, b']")
    return _listed(given)


def _each_once(names: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := [name for place, name in enumerate(names) if name in names[:place]]:
        raise ValueError(f"it names '{repeated[0]}' twice")
    return names


def _as_pairs(given: object) -> object:
    if not isinstance(given, dict):
        return _listed(given)
    for key, value in given.items():
        if not isinstance(value, str):
            raise ValueError(f"expected text for '{key}'; put it in single quotes")
    return [f"{key}={value}" for key, value in given.items()]


def _ends(given: Any) -> tuple[str | None, str | None]:
    if not isinstance(given, list) or len(given) != 2 or any(isinstance(each, list | dict) for each in given):
        raise ValueError("expected [low, high], with null for an open end, as in [0, null]")
    return given[0], given[1]


def _is_a_key_of_rules(key: str, value: object) -> bool:
    """A column may well be named level."""
    return key in ("warn", "fail", "where", "by") or (key == "level" and value in ("warn", "fail"))


def by_column(example: str) -> BeforeValidator:
    """For a rule that is written `rule: {column: example}`."""

    def validate(given: object) -> object:
        if not isinstance(given, dict) or not given:
            raise ValueError(f"expected the column and what it must be, as in {{{example}}}")
        if len(given) > 1 and (stray := next((key for key in given if _is_a_key_of_rules(key, given[key])), None)):
            raise ValueError(f"'{stray}' stands among the columns; move it out, to the level of the rule's name")
        return given

    return BeforeValidator(validate)


OneText = Annotated[Text, BeforeValidator(_one_text)]
Names = Annotated[
    tuple[Text, ...],
    Field(min_length=1),
    AfterValidator(_each_once),
    BeforeValidator(_names, json_schema_input_type=Text | Annotated[list[Text], Field(min_length=1)]),
]
Options = Annotated[
    tuple[str, ...], BeforeValidator(_as_pairs, json_schema_input_type=dict[str, str] | list[str] | str)
]
"""`key=value` entries, which may be written as a mapping."""
Ends = Annotated[
    tuple[str | None, str | None], PlainValidator(_ends, json_schema_input_type=tuple[str | None, str | None])
]
