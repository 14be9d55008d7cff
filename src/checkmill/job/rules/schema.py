"""A JSON Schema of rules files, for editors. It takes what the models take, and knows no more than shapes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from checkmill.job.rules.kinds import RULES
from checkmill.job.rules.model import Connection, RulesFile, Table
from checkmill.job.rules.tables import KINDS
from checkmill.job.sections import section_at
from checkmill.targets.channels import channel_named, channels_in
from checkmill.targets.selections import SECTIONS, selection_for

Schema = dict[str, Any]
_Models = Sequence[type[BaseModel]]

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


class _ForYaml(GenerateJsonSchema):
    """An editor sees a number where rules see text, and text where a variable will give a number."""

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def generate_inner(self, schema: Any) -> Schema:
        found = super().generate_inner(schema)
        is_narrow = found.get("type") in ("integer", "number", "boolean") or not {"enum", "pattern"}.isdisjoint(found)
        if not is_narrow:
            return found
        notes: Schema = {key: found.pop(key) for key in ("description", "default") if key in found}
        return {"anyOf": [found, _VARIABLE], **notes}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        """A field in one of the small languages, such as a duration."""
        return {}

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> Schema:
    sources = [model for each in map(_in_sources, section_at("sources")) for model in each]
    connections = [each.model for each in section_at("connections").values()]
    targets = {section: dict(_targets_in(section)) for section in SECTIONS}
    of_targets = [model for channels in targets.values() for pair in channels.values() for model in pair]
    lowered = list(dict.fromkeys([*sources, *connections, *of_targets]))
    references, whole = models_json_schema(
        [(each, "validation") for each in (RulesFile, Table, Connection, *RULES.values(), *lowered)],
        schema_generator=_ForYaml,
    )
    definitions = whole["$defs"]

    def name_of(model: type[BaseModel]) -> str:
        return str(references[model, "validation"]["$ref"].rpartition("/")[2])

    def keys_of(models: _Models) -> Schema:
        """The first model that has a key says what it is."""
        return {
            key: each for model in reversed(models) for key, each in definitions[name_of(model)]["properties"].items()
        }

    # Named in the model, every kind of rule would be built for every run.
    rules = [references[each, "validation"] for each in RULES.values()]
    definitions[name_of(Table)]["properties"]["rules"]["items"] = {"anyOf": rules}
    for model, others, kinds in ((Table, sources, KINDS), (Connection, connections, section_at("connections"))):
        keys = keys_of([model, *others])
        del keys["id"]
        keys["kind"] = keys["kind"] | {"anyOf": [{"enum": list(kinds)}, _VARIABLE]}
        definitions[name_of(model)] |= _object(keys)
    root = definitions.pop(name_of(RulesFile))
    root["properties"]["targets"] = _targets(
        {section: {name: keys_of(pair) for name, pair in channels.items()} for section, channels in targets.items()}
    )
    while unused := definitions.keys() - set(re.findall(r'"#/\$defs/(.*?)"', json.dumps([root, definitions]))):
        definitions = {name: each for name, each in definitions.items() if name not in unused}
    return {"$schema": _ForYaml.schema_dialect, **root, "$defs": definitions}


def _in_sources(name: str) -> _Models:
    section = section_at("sources", name)
    return [section.model] if section.model else list(section.kinds.values())


def _targets_in(section: str) -> Iterator[tuple[str, _Models]]:
    for name in channels_in(section):
        channel = channel_named(name)
        assert channel
        yield name, (selection_for(section, to_people=channel.is_for_people), channel)


def _targets(keys: Mapping[str, Mapping[str, Schema]]) -> Schema:
    """`keys` are by section and channel."""
    sections = {section: {name: _object(own) for name, own in channels.items()} for section, channels in keys.items()}
    alerts = {name: {"type": "array", "items": each} for name, each in sections["checkAlerts"].items()}
    return _object({section: _object(each) for section, each in (sections | {"checkAlerts": alerts}).items()})


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}
