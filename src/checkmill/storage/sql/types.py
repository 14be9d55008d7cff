"""Column types that keep the stored encodings the same on every database."""

import math
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

_EPOCH = datetime.fromtimestamp(0, UTC)

Id = sa.String(255)


class Timestamp(sa.TypeDecorator[datetime]):
    """Milliseconds since the epoch, as Checkita's SQLite driver writes them."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // timedelta(milliseconds=1)


class Double(sa.TypeDecorator[float]):
    """SQLite has no NaN, so NULL stands for it."""

    impl = sa.Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: sa.Dialect) -> float | None:
        return None if value is None or math.isnan(value) else value
