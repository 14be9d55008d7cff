"""Arrow's rows as a Parquet, ORC or Avro file, a batch at a time."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import parquet

from checkmill.errors import DataError
from checkmill.syntax.types import Column, ColumnType

_AVRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_AVRO_TYPES: dict[str, Any] = {
    **{kind: kind for kind in ("boolean", "long", "float", "double", "string")},
    **dict.fromkeys(("byte", "short", "integer", "void"), "int"),
    "binary": "bytes",
    "other": "string",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
}


def write_batches(
    file: BinaryIO, kind: str, columns: Sequence[Column], schema: pa.Schema, batches: Iterable[Any], name: str = "row"
) -> None:
    """`name` is that of Avro's record."""
    if kind == "avro":
        import fastavro

        record = _avro_type(ColumnType("struct", children=tuple(columns)), name)
        records = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
        fastavro.writer(file, record, records, codec="deflate")
        return
    if kind == "orc":
        from pyarrow import orc

        writer = orc.ORCWriter(file, compression="snappy")
        writer.write(schema.empty_table())  # it has no schema until something is written
    else:
        writer = parquet.ParquetWriter(file, schema)
    with writer:
        for batch in batches:
            writer.write(pa.Table.from_batches([batch]))


def _avro_type(column_type: ColumnType, name: str) -> Any:
    children = column_type.children
    if column_type.kind == "decimal":
        digits = {"precision": column_type.precision, "scale": column_type.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if not children:
        return _AVRO_TYPES[column_type.kind]
    inner = [["null", _avro_type(child.type, f"{name}_{place}")] for place, child in enumerate(children)]
    if column_type.kind == "array":
        return {"type": "array", "items": inner[0]}
    if column_type.kind == "map":
        if children[0].type.kind != "string":
            raise DataError(f"the keys of a map in Avro are text, and these are of type {children[0].type}")
        return {"type": "map", "values": inner[1]}
    if unfit := [child.name for child in children if not _AVRO_NAME.fullmatch(child.name)]:
        raise DataError(f"Avro does not allow the name '{unfit[0]}'; give it another with a select source")
    fields = [{"name": child.name, "type": own} for child, own in zip(children, inner, strict=True)]
    return {"type": "record", "name": name, "fields": fields}
