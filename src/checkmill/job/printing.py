"""A job as the text of a job file, with an entry on each line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def as_job_file(config: Mapping[str, Any]) -> str:
    return "\n".join(["jobConfig {", *_lines(config, ""), "}"])


def quoted(text: str) -> str:
    """In pieces where it looks like a variable, which inside one pair of quotes would be taken for a slip."""
    written = json.dumps(text, ensure_ascii=False).replace("${", '$""{')
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in written)


def _lines(section: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in section.items():
        path = prefix + _key(key)
        if isinstance(value, dict) and value:
            yield from _lines(value, f"{path}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"  {path}: [", *(f"    {_value(each)}" for each in value), "  ]")
        else:
            yield f"  {path}: {_value(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch("(?!include$)[A-Za-z][A-Za-z0-9_]*", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)}: {_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)
