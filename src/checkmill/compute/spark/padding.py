"""Fixed-width text, which databases and Hive fill up with spaces."""

from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import project
from checkmill.syntax.sql import call, column, named

_FIXED = ("char", "nchar", "bpchar", "character")


def without_padding(frame: Frame) -> Frame:
    fields = frame.schema.fields
    if not any(map(_is_padded, (each.metadata for each in fields))):
        return frame
    outputs = [
        named(call("rtrim", column(f"c{n}")) if _is_padded(each.metadata) else column(f"c{n}"), f"c{n}")
        for n, each in enumerate(fields)
    ]
    return project(frame.toDF(*(each.alias for each in outputs)), outputs).toDF(*frame.columns)


def padded_names(frame: Frame) -> set[str]:
    return {each.name for each in frame.schema.fields if _is_padded(each.metadata)}


def _is_padded(notes: dict[str, str]) -> bool:
    """By Spark's own note of the type, or from Spark 4 on by the driver's name for it."""
    declared = (notes.get(key, "") for key in ("__CHAR_VARCHAR_TYPE_STRING", "jdbcClientType"))
    return any(each.partition("(")[0].lower() in _FIXED for each in declared)
