"""Unified records as files, in a folder for each run."""

import io
from collections.abc import Iterator, Sequence

from checkmill.entries.output import FileOutput
from checkmill.errors import CheckmillError
from checkmill.filesystems.hadoop import check_output, output_folder
from checkmill.results import compact_json, storable
from checkmill.secrets import masked_text
from checkmill.storage.tables import UNIFIED_COLUMNS
from checkmill.syntax.types import STRING, Column
from checkmill.targets.channels.base import TargetContext, Writer
from checkmill.targets.payloads import Payload

Row = tuple[str, ...]


def flat_rows(payload: Payload) -> list[Row]:
    """With `data` as a JSON string."""
    return [
        (*(record[name] for name in UNIFIED_COLUMNS[:-1]), storable(compact_json(record["data"])))
        for record in payload.records
    ]


def _content(output: FileOutput, rows: Sequence[Row]) -> bytes:
    if output.kind == "delimited":
        return "".join(map(output.line, [UNIFIED_COLUMNS] * output.header + list(rows))).encode()
    records = [dict(zip(UNIFIED_COLUMNS, row, strict=True)) for row in rows]
    if output.kind == "json":
        return "".join(compact_json(record) + "\n" for record in records).encode()
    import pyarrow as pa

    from checkmill.compute.writers import write_batches

    table = pa.Table.from_pylist(records, pa.schema(dict.fromkeys(UNIFIED_COLUMNS, pa.string())))
    columns = [Column(name, STRING) for name in UNIFIED_COLUMNS]
    write_batches(file := io.BytesIO(), output.kind, columns, table.schema, table.to_batches(), "Result")
    return file.getvalue()


class File(Writer):
    save: FileOutput

    def faults(self, context: TargetContext) -> Iterator[tuple[str, str]]:
        try:
            check_output(self.save.path, context.settings)
        except CheckmillError as error:
            yield "save", str(error)

    def destination(self) -> str:
        return f"{masked_text(self.save.path)} ({self.save.kind})"

    def folder(self, job_id: str, kind: str, *dates: str) -> FileOutput:
        return self.save.for_run(job_id, kind, *dates)

    def write(self, payload: Payload, context: TargetContext) -> None:
        job_id, *dates = payload.heading.values()
        rows, parts = flat_rows(payload), context.settings.enablers.output_repartition
        shares = [rows[len(rows) * part // parts : len(rows) * (part + 1) // parts] for part in range(parts)]
        own = self.folder(job_id, payload.kind, *dates)
        own.publish(output_folder(own.path, context.settings), [_content(own, share) for share in shares])


CHANNEL = File
