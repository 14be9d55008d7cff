"""Rewrite the table at the end of metrics.md from the metrics' definitions."""

import inspect
from pathlib import Path

from checkmill.metrics.definition import DEFINITIONS

PAGE = Path(__file__).with_name("metrics.md")
HEADER = "| Name | Columns | Params (default) | `reversed` | Result |\n|---|---|---|---|---|\n"


def parameter(field):
    if field.is_required():
        return f"`{field.alias}`"
    default = getattr(field.default, "text", None) or str(field.default).lower()
    return f"`{field.alias}` ({'optional' if field.default is None else f'`{default}`'})"


def row(name, definition):
    columns = f"{definition.fewest_columns}{'+' if definition.most_columns is None else ''}"
    parameters = ", ".join(map(parameter, definition.model_fields.values()))
    reversed_default = {None: "", True: "true", False: "false"}[definition.reversed_by_default]
    meaning = " ".join(inspect.getdoc(definition).split())
    return f"| `{name}` | {columns} | {parameters} | {reversed_default} | {meaning} |\n"


def updated_page():
    prose = PAGE.read_text(encoding="utf-8").partition(HEADER)[0]
    return prose + HEADER + "".join(row(name, DEFINITIONS[name]) for name in sorted(DEFINITIONS))


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
