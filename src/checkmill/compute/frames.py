"""In-memory frames, seen through Arrow."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from checkmill.errors import DataError
from checkmill.spark import is_spark_frame

_LISTS = (list, tuple, set, np.ndarray)
# The values that Arrow has a type for. The first match counts: a bool is an int too, and a datetime a date.
_SORTS: Sequence[Any] = (
    str,
    bool | np.bool_,
    timedelta | np.timedelta64,
    int | np.integer,
    float | np.floating,
    Decimal,
    bytes | bytearray,
    datetime,
    np.datetime64,
    date,
    time,
    dict,
    _LISTS,
)


class ArrowFrame:
    """Offers a frame as a plain Arrow stream, so the engine, and not Arrow, evaluates every filter."""

    def __init__(self, frame: object) -> None:
        try:
            rows, columns = _columns(frame)
        except Exception as error:  # each library raises its own kinds, and quotes cells in its own way
            raise DataError(
                f"a {type(frame).__name__} cannot be read as a table ({type(error).__name__}); "
                "convert it to an Arrow table yourself to see why"
            ) from error
        if not columns:
            raise DataError("the frame has no columns")
        self.names = [name for name, _ in columns]
        self.refusals: dict[int, str] = {}
        """By the place of a column, why it cannot be read. The table has nulls there."""
        arrays = []
        for place, (_, convert) in enumerate(columns):
            try:
                arrays.append(_readable(convert()))
            except Exception as error:  # likewise
                unnamed = f"its values have no Arrow type ({type(error).__name__})"
                cause = error if isinstance(error, DataError) else unnamed
                self.refusals[place] = f"{cause}; convert them to text or numbers first"
                arrays.append(pa.nulls(rows, pa.string()))
        self.table = pa.table(arrays, names=self.names)

    def __arrow_c_schema__(self) -> object:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


def rereadable(frame: object) -> object:
    """For one that is needed twice, since a stream of batches can be read only once."""
    with suppress(DataError):  # which the run tells
        return frame if isinstance(frame, ArrowFrame) or is_spark_frame(frame) else ArrowFrame(frame)
    return frame


def _columns(frame: Any) -> tuple[int, list[tuple[str, Callable[[], Any]]]]:
    """The number of rows, and each column's name with a function that gives it in Arrow."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        columns = (frame.reset_index(levels) if levels else frame).items()
        return len(frame), [(str(name), partial(_from_pandas, cells, pandas)) for name, cells in columns]
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        frame = frame.collect() if isinstance(frame, polars.LazyFrame) else frame
        return len(frame), [(cells.name, partial(_from_polars, cells, polars)) for cells in frame]
    table = pa.table(frame)
    return len(table), [(name, partial(table.column, place)) for place, name in enumerate(table.column_names)]


def _from_pandas(cells: Any, pandas: Any) -> Any:
    if isinstance(cells.dtype, pandas.PeriodDtype):
        cells = cells.dt.start_time
    is_categorical = isinstance(cells.dtype, pandas.CategoricalDtype)
    if (cells.cat.categories if is_categorical else cells).dtype != object:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, from_pandas=True)
    return _from_objects([None if is_null else cell for cell, is_null in zip(cells, cells.isna(), strict=True)])


def _from_polars(cells: Any, polars: Any) -> Any:
    if cells.dtype == polars.Object:  # to Arrow, Polars would give their addresses in memory
        return _from_objects(cells.to_list())
    if cells.dtype in [getattr(polars, name) for name in ("Int128", "UInt128") if hasattr(polars, name)]:
        cells = cells.cast(polars.Decimal(38, 0))  # Arrow has no such type
    return cells.to_frame().to_arrow().column(0)


def _from_objects(cells: Sequence[Any]) -> Any:
    """Arrow would make all the cells fit the type of the first. Mixed cells are just what a job is there to check."""
    if _are_alike(cells):
        with suppress(pa.ArrowException, OverflowError, ValueError):
            array = pa.array(cells, from_pandas=True)
            is_cut = pa.types.is_timestamp(array.type) and any(getattr(cell, "nanosecond", 0) for cell in cells)
            return pa.array(cells, pa.timestamp("ns", array.type.tz)) if is_cut else array
    for kind in set(map(type, cells)):
        if all(getattr(kind, name) is getattr(object, name) for name in ("__str__", "__repr__")):
            raise DataError(f"it holds objects of the class {kind.__name__}, which have no text of their own")
    return pa.array([cell if cell is None else _text(cell) for cell in cells], pa.string())


def _are_alike(cells: Iterable[Any], *, are_nested: bool = False) -> bool:
    """Whether one Arrow type holds them all, at every depth, with no value changed."""
    given = [cell for cell in cells if cell is not None]
    sorts = {next((sort for sort in _SORTS if issubclass(kind, sort)), None) for kind in set(map(type, given))}
    if are_nested and sorts == {int | np.integer, float | np.floating}:
        return True  # Arrow refuses a whole number that a double would change
    if len(sorts) > 1 or None in sorts:
        return False
    if sorts == {datetime}:
        return len({cell.tzinfo is None for cell in given}) == 1
    if sorts == {time}:
        return all(cell.tzinfo is None for cell in given)
    if sorts == {dict}:
        return all(_are_alike(values, are_nested=True) for values in _by_key(given))
    return sorts != {_LISTS} or _are_alike(chain.from_iterable(given), are_nested=True)


def _by_key(records: Iterable[Mapping[Any, Any]]) -> Iterable[list[Any]]:
    values: dict[Any, list[Any]] = {}
    for record in records:
        for key, value in record.items():
            values.setdefault(key, []).append(value)
    return values.values()


def _text(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes | bytearray) else str(cell)


def _readable(column: Any) -> Any:
    """In a type that engines have."""
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_decimal256(column.type):
        precision, scale = column.type.precision, column.type.scale
        return column.cast(pa.decimal128(precision, scale) if precision <= 38 else pa.string())
    return column
