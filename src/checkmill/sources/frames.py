"""In-memory frames, seen through Arrow."""

import sys
from typing import Any

import pyarrow as pa

from checkmill.errors import DataError


class ArrowFrame:
    """Offers a frame as a plain Arrow stream, so the engine, and not Arrow, evaluates every filter."""

    def __init__(self, frame: object) -> None:
        try:
            table = _to_table(frame)
            self.table = pa.table([_readable(column) for column in table.columns], names=table.column_names)
        except Exception as error:  # each library raises its own kinds, and quotes cells in its own way
            raise DataError(
                f"a {type(frame).__name__} cannot be read as a table ({type(error).__name__}); "
                "convert it to an Arrow table yourself to see why"
            ) from error
        if not table.num_columns:
            raise DataError("the frame has no columns")
        self.names: list[str] = table.column_names

    def __arrow_c_schema__(self) -> object:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


def _to_table(frame: Any) -> Any:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        columns = list((frame.reset_index(levels) if levels else frame).items())
        return pa.table([_from_pandas(cells, pandas) for _, cells in columns], names=[str(name) for name, _ in columns])
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        widest = {polars.Int128: polars.Decimal(38, 0)} if hasattr(polars, "Int128") else {}  # Arrow has no such type
        return frame.lazy().cast(widest).collect().to_arrow()
    return pa.table(frame)


def _from_pandas(cells: Any, pandas: Any) -> Any:
    if isinstance(cells.dtype, pandas.PeriodDtype):
        cells = cells.dt.start_time
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # Cells of mixed types, as spreadsheets give them, are just what a job is there to check.
        return pa.array(cells.map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _readable(column: Any) -> Any:
    """In a type that engines have."""
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_decimal256(column.type):
        precision, scale = column.type.precision, column.type.scale
        return column.cast(pa.decimal128(precision, scale) if precision <= 38 else pa.string())
    return column
