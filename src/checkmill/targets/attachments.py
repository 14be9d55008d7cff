"""Tab-separated reports that go with a message."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_camel

from checkmill.frozen import frozen
from checkmill.results import compact_json, storable
from checkmill.storage.tables import Table
from checkmill.wording import counted

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


@frozen
class Attachment:
    name: str
    header: str
    rows: Sequence[str]
    left_out: int = 0
    """The rows that were cut to fit a channel."""

    @property
    def content(self) -> bytes:
        # Without the mark, spreadsheets take the file for the local code page.
        return "".join([self.header, *self.rows]).encode("utf-8-sig")

    @property
    def note(self) -> str:
        of_all = counted(len(self.rows) + self.left_out, "row")
        return f"{self.name} is cut to fit: it has {len(self.rows):,} of {of_all}." if self.left_out else ""


def tabulate(name: str, table: Table, records: Iterable[Mapping[str, Any]], more: Sequence[str] = ()) -> Attachment:
    """`records` are in the unified schema, and `more` are keys that they have besides the table's."""
    heading = ("jobId", "referenceDate", "executionDate")
    own = [*map(to_camel, table.fields or (column.name for column in table.columns)), *more]
    rows = [_line([*(record[key] for key in heading), *map(record["data"].get, own)]) for record in records]
    return Attachment(name, _line([*heading, *own]), rows)


def fitted(attachments: Sequence[Attachment], most_bytes: int) -> list[Attachment]:
    """Within the size together. The earlier ones have first claim on it."""
    kept, room = [], most_bytes - sum(len(attachment.header) + 3 for attachment in attachments)
    for attachment in attachments:
        rows = []
        for row in attachment.rows:
            if (size := len(row.encode())) <= room:
                rows.append(row)
                room -= size
        kept.append(replace(attachment, rows=rows, left_out=attachment.left_out + len(attachment.rows) - len(rows)))
    return kept


def _line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter="\t").writerow(map(spreadsheet_cell, values))
    return line.getvalue()


def spreadsheet_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else storable(compact_json(value))
    # A leading apostrophe makes a spreadsheet show the rest as text.
    return storable(f"'{value}" if FORMULA.match(value) else value)
