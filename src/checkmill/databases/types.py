"""Column types that give the same values on every database."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

ID_LENGTH = 255

ColumnType = sa.types.TypeEngine[Any]


def wall_clock(date: datetime) -> datetime:
    """In UTC, to the millisecond, without a zone."""
    date = date.astimezone(UTC)
    return date.replace(microsecond=date.microsecond // 1000 * 1000, tzinfo=None)


class Timestamp(sa.TypeDecorator[datetime]):
    """UTC in a column that has no zone, so that no setting of the server or the session can shift it."""

    impl: Any = sa.DateTime
    cache_ok = True

    def __init__(self, stored: ColumnType) -> None:
        super().__init__()
        self.impl = self.stored = stored

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and wall_clock(value)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
