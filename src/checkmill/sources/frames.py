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
        except Exception as error:  # each library raises its own kinds
            # Arrow quotes the cell first, and names the column last.
            cause = error.args[-1] if error.args else error
            raise DataError(f"the frame cannot be converted to Arrow: {cause}") from error
        if not table.num_columns:
            raise DataError("the frame has no columns")
        self.names: list[str] = table.column_names
        for index, field in enumerate(table.schema):
            if pa.types.is_float16(field.type):
                table = table.set_column(index, field.name, table.column(index).cast(pa.float32()))
        self._table = table

    def __arrow_c_schema__(self) -> object:
        return self._table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)


def _to_table(frame: Any) -> Any:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        return frame.lazy().collect().to_arrow()
    return pa.table(frame)
