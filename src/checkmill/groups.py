"""The rows of a source that have the same values in a metric's `groupBy` columns."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple

_LONGEST_SHOWN = 120
_DIGEST_LENGTH, _KEY_LENGTH = 32, 16

_as_json = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


class Group(dict[str, str | None]):
    """Each column's value as text, such as `{"carrier": "UA"}`. The columns' order does not count. It is never changed.

    With no columns, it is the whole source.
    """

    __slots__ = ("_hash",)

    def __init__(self, cells: Iterable[tuple[str, str | None]] = ()) -> None:
        super().__init__(cells)
        self._hash = hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __reduce__(self) -> tuple[type["Group"], tuple[list[tuple[str, str | None]]]]:
        return Group, (list(self.items()),)  # another process has other hashes

    def __str__(self) -> str:
        return ", ".join(f"{column}={_shown(value)}" for column, value in self.items())

    @property
    def digest(self) -> str:
        """It is the same in any order of the columns, and no collation takes two digests for one."""
        return hashlib.sha256(_as_json(self).encode()).hexdigest()[:_DIGEST_LENGTH]

    @property
    def key(self) -> str:
        """Names it in stored state, without its values. The whole source's is empty."""
        return self.digest[:_KEY_LENGTH] if self else ""

    @property
    def sort_key(self) -> tuple[tuple[bool, str], ...]:
        """By the values' text, with null last."""
        return tuple((value is None, value or "") for value in self.values())


WHOLE = Group()


class SeriesKey(NamedTuple):
    """What one number of a run is a measure of, from date to date."""

    metric_id: str
    group: Group = WHOLE


def _shown(value: str | None) -> str:
    """In quotes, as in SQL, if it could be misread. A long one is cut, so that the columns after it still show."""
    if value is None:
        return "null"
    if len(value) > _LONGEST_SHOWN:
        value = f"{value[:_LONGEST_SHOWN]}..."
    is_plain = value not in ("", "null") and value == value.strip() and "," not in value and value[0] != "'"
    return value if is_plain else "'" + value.replace("'", "''") + "'"
