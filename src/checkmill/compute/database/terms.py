"""Pieces of a database's SQL, and how the values that they give are read and printed here."""

import math
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Context, Decimal
from typing import Any

from checkmill.frozen import frozen
from checkmill.stored_dates import EPOCH
from checkmill.syntax.types import STRING, WHOLE_BITS, ColumnType

BOOLEAN, LONG, DOUBLE, DATE = ColumnType("boolean"), ColumnType("long"), ColumnType("double"), ColumnType("date")
TIMESTAMP, VOID = ColumnType("timestamp"), ColumnType("void")

_BYTE = re.compile(r"\\x([0-9A-F]{2})")
_UNROUNDED = Context(prec=1000)


@frozen
class Guard:
    """Values that the SQL does not take as they are. The common scan counts them."""

    condition: str
    """SQL on the table's own columns."""
    reason: str
    """Why a metric that meets one is declined. With `is_notice`, it completes "3 values" and nothing is declined."""
    is_notice: bool = False
    misleads: bool = False
    """Whether a WHERE might wrongly leave such a row out, before it is counted."""


@frozen
class Term:
    sql: str
    """It needs no brackets as an operand."""
    type: ColumnType
    is_condition: bool = False
    """Some databases take a condition for no value, and a value for no condition."""
    is_instant: bool = False
    constant: Any = None
    indexed: str = ""
    """The bare column, if an index on it can narrow a search for this value."""
    narrowing: tuple[str, ...] = ()
    """Conditions on bare columns that are true wherever this one is."""
    guards: tuple[Guard, ...] = ()
    finish: Callable[..., Any] | None = None
    """If set, the SQL only stands in for the value, which this makes of what is fetched, null included."""
    stands_for: "Term | None" = None
    """For a text or a count of microseconds that is finished here: the value that it is made of."""
    limit: str = ""
    """Why it can only be tested for null, and shown in error rows."""
    width: int = 1
    """How many outputs the SQL lists."""

    def read(self, *values: Any) -> Any:
        return self.finish(*values) if self.finish else converted(values[0], self.type)


def converted(value: Any, to: ColumnType) -> Any:
    """Drivers give some types as text, and some numbers in another class."""
    if value is None:
        return None
    if to.kind == "binary":
        return bytes(value)
    if isinstance(value, bytes | bytearray):
        value = value.decode(errors="backslashreplace")
    if to.kind in WHOLE_BITS:
        return int(value.partition(".")[0] if isinstance(value, str) else value)
    if to.kind == "decimal":
        return Decimal(str(value))
    if to.is_floating:
        return float(value)
    if to.is_temporal:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return moment.date() if to == DATE else moment
    if to == BOOLEAN:
        return bool(int(value))
    return str(value) if to == STRING else value


def instant_of(wall_clock: date, zone: tzinfo) -> datetime:
    """As DuckDB, it takes the later reading of a time that the clock shows twice, or skips."""
    naive = wall_clock if isinstance(wall_clock, datetime) else datetime.combine(wall_clock, time())
    offset = min(naive.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return EPOCH + (naive - EPOCH.replace(tzinfo=None) - offset)


def as_instant(fetched: datetime) -> datetime:
    """One that comes without a zone is in UTC."""
    return fetched if fetched.tzinfo else fetched.replace(tzinfo=UTC)


def printed(value: Any, of: ColumnType) -> str:
    """As Spark prints it. A timestamp is a wall-clock time."""
    if of.is_floating:
        return _floating_text(value, is_narrow=of.kind == "float")
    if of.kind == "decimal":
        return str(_UNROUNDED.plus(value.quantize(Decimal(1).scaleb(-of.scale), context=_UNROUNDED)))
    if of == TIMESTAMP:
        return str(value.replace(tzinfo=None).isoformat(" ", "microseconds").rstrip("0").removesuffix("."))
    if of.kind == "binary":
        return _binary_text(value)
    return str(value).lower() if of == BOOLEAN else str(value)


def printed_as(text: str, of: ColumnType) -> list[Any]:
    """The values that print so."""
    found: list[Any] = [True, False] if of == BOOLEAN else []
    with suppress(ValueError, ArithmeticError):
        if of.kind == "binary":
            found.append(text.encode())
            found.append(_BYTE.sub(lambda escape: chr(int(escape[1], 16)), text).encode("latin-1"))
        elif of.kind == "float":
            found.append(struct.unpack("f", struct.pack("f", float(text)))[0])
        elif of.kind == "decimal":
            found += [number] if (number := Decimal(text)).copy_abs() < 10 ** (of.precision - of.scale) else []
        elif of != BOOLEAN:
            found.append(converted(text, of))
    with suppress(ArithmeticError):  # a decimal beyond any scale
        return [each for each in found if printed(each, of) == text]
    return []


def _floating_text(number: float, *, is_narrow: bool) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    if is_narrow:
        import numpy as np

        number = float(str(np.float32(number)))
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    mantissa, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


def _binary_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return "".join(chr(each) if 32 <= each < 127 and each not in b"\\'\"" else f"\\x{each:02X}" for each in value)
