"""Frames given to the Python API."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from checkmill.compute.spark.dialect import render
from checkmill.compute.spark.nanoseconds import from_number, moment_of
from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import Reader, Workspace
from checkmill.errors import DataError
from checkmill.spark import is_spark_frame
from checkmill.syntax.sql import call, cast, column
from checkmill.syntax.types import STRING

if TYPE_CHECKING:
    from checkmill.compute.frames import ArrowFrame


def open_frame(workspace: Workspace, frame: Any) -> Reader:
    if not is_spark_frame(frame):
        from checkmill.compute.frames import ArrowFrame

        given = frame if isinstance(frame, ArrowFrame) else ArrowFrame(frame)
        reader = workspace.reader(_upload(workspace, given))
        columns = tuple(replace(each, refusal=given.refusals.get(n, "")) for n, each in enumerate(reader.columns))
        return replace(
            reader, columns=columns, nanoseconds=lambda of: _nanoseconds(workspace, given.table[columns.index(of)])
        )
    if frame.isStreaming:
        raise DataError("the frame is a stream; give the frame of each batch, as foreachBatch does")
    return workspace.reader(workspace.session.adopt(frame))


def as_arrow(frame: Frame) -> Any:
    import pyarrow as pa
    from pyspark.sql.pandas.types import to_arrow_schema

    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    if hasattr(type(frame), "_to_table"):  # Spark 3 has only private ways: this over Connect, and the next without
        return frame._to_table()[0]
    batches = frame._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def _upload(workspace: Workspace, given: "ArrowFrame") -> Frame:
    import pyarrow as pa
    import pyspark
    from pyspark.sql.pandas.types import from_arrow_schema

    spark, columns = workspace.session.spark, []
    for name, each in zip(given.names, given.table.columns, strict=True):
        try:
            columns.append(each.cast(_plain(each.type, pa), safe=False))
            from_arrow_schema(pa.schema([(name, columns[-1].type)]))
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"the column '{name}' has the type {each.type}, which Spark lacks") from error
    is_old = pyspark.__version__.startswith("3.")  # it takes only Python's values, and shuffles the keys of a dict
    outputs = []
    for number, each in enumerate(columns):
        outputs.append(f"c{number}")
        if refusal := given.refusals.get(number):  # a virtual source would otherwise take the nulls for its values
            failure = call("raise_error", f"the column '{given.names[number]}' cannot be read: {refusal}")
            outputs[-1] = render(cast(failure, STRING))
        if is_old and pa.types.is_map(each.type):
            entries = pa.list_(pa.struct([("key", each.type.key_type), ("value", each.type.item_type)]))
            columns[number], outputs[-1] = pa.array(each.to_pylist(), entries), f"map_from_entries(c{number})"
    table = pa.table(columns, names=[f"c{number}" for number in range(len(columns))])
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    rows = list(zip(*(each.to_pylist(**_as_dicts(each)) for each in columns), strict=True)) if is_old else table
    active = pyspark.sql.SparkSession._activeSession
    try:
        frame = spark.createDataFrame(rows, schema)
        # Over local rows, Spark computes every column while it plans, and so would raise for one that is not used.
        return (frame.coalesce(1) if given.refusals else frame).selectExpr(*outputs).toDF(*given.names)
    finally:
        if pyspark.sql.SparkSession._activeSession is spark:  # as createDataFrame makes it, for the whole process
            pyspark.sql.SparkSession._activeSession = active


def _nanoseconds(workspace: Workspace, cells: Any) -> Frame | None:
    import pyarrow as pa

    from checkmill.compute.frames import ArrowFrame

    parts = []
    for each in _timestamps_in(cells.combine_chunks(), pa):
        numbers = each.drop_null().cast(pa.int64())
        if each.type.unit == "ns" and (numbers.to_numpy() % 1000).any():
            frame = _upload(workspace, ArrowFrame(pa.table({"n": numbers})))
            parts.append(
                from_number(frame, "n", call("timestamp", moment_of(column("n"), has_zone=bool(each.type.tz))))
            )
    return reduce(lambda first, second: first.union(second), parts) if parts else None


def _timestamps_in(cells: Any, pa: Any) -> Iterator[Any]:
    if pa.types.is_timestamp(cells.type):
        yield cells
    elif pa.types.is_struct(cells.type):
        for part in cells.flatten():
            yield from _timestamps_in(part, pa)
    elif pa.types.is_dictionary(cells.type):
        yield from _timestamps_in(cells.dictionary, pa)
    elif pa.types.is_nested(cells.type):
        yield from _timestamps_in(cells.values, pa)


def _as_dicts(cells: Any) -> dict[str, str]:
    return {"maps_as_pydicts": "lossy"} if "map<" in str(cells.type) else {}  # older Arrow lacks the parameter


def _plain(given: Any, pa: Any) -> Any:
    """The nearest of the types that Spark has."""
    kinds, name = pa.types, str(given)
    if kinds.is_dictionary(given):
        return _plain(given.value_type, pa)
    if kinds.is_struct(given):
        return pa.struct([(field.name, _plain(field.type, pa)) for field in given])
    if kinds.is_map(given):
        return pa.map_(_plain(given.key_type, pa), _plain(given.item_type, pa))
    if kinds.is_nested(given) and hasattr(given, "value_type"):
        return pa.list_(_plain(given.value_type, pa))
    if kinds.is_timestamp(given):
        return pa.timestamp("us", given.tz and "UTC")
    if kinds.is_duration(given):
        return pa.duration("us")
    if kinds.is_date(given):
        return pa.date32()
    if kinds.is_decimal(given):
        return pa.decimal128(given.precision, given.scale)
    if kinds.is_time(given) or "string" in name:
        return pa.string()
    wider = {"uint8": pa.int16(), "uint16": pa.int32(), "uint32": pa.int64(), "uint64": pa.decimal128(20, 0)}
    return pa.binary() if "binary" in name else wider.get(name, given)
