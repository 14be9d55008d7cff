"""A job as the text of a job file, with an entry on each line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def as_job_file(config: Mapping[str, Any]) -> str:
    return "\n".join(["jobConfig {", *_lines(config, ""), "}"])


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
    text = json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())
    return text.replace("${", '$""{')  # which in one pair of quotes would be taken for a slip
