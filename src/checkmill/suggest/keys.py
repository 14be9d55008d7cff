"""Find the columns that identify a row."""

from collections.abc import Sequence

from checkmill.suggest.probe import Probe, Subject, metric
from checkmill.suggest.profile import Profile

_FEWEST_ROWS = 100
"""Among fewer, almost any few columns differ by chance."""
_MOST_CANDIDATES = 16
_LONGEST_KEY = 5
_LONGEST_CODE = 64


def find_key(subject: Subject, rows: int, columns: Sequence[Profile], probe: Probe) -> list[Profile]:
    """Empty if there is none. An amount or a time may be unique by chance, so it is never a key alone."""
    candidates = [each for each in columns if each.present == rows and _could_identify(each)]
    candidates.sort(key=lambda each: (not each.is_named_as_id, each.is_number))
    for each in candidates:
        is_likely = each.is_named_as_id or each is columns[0] or (each.format and each.format.kind == "pattern")
        if is_likely and max(each.commonest.values()) == 1:
            return [each]
    if rows < _FEWEST_ROWS:
        return []
    parts = [each for each in candidates if len(each.commonest) > 1 and max(each.commonest.values()) > 1]
    key = _combined(subject, rows, [each.name for each in parts[:_MOST_CANDIDATES]], probe)
    return [each for each in columns if each.name in key]


def _could_identify(column: Profile) -> bool:
    if not column.commonest or max(map(len, column.commonest)) > _LONGEST_CODE:
        return False
    return column.is_whole or not column.is_number


def _combined(subject: Subject, rows: int, names: Sequence[str], probe: Probe) -> list[str]:
    """Add the column that tells the most rows apart until all are, then drop those that are not needed."""

    def distinct(keys: Sequence[Sequence[str]]) -> list[float]:
        asked = [metric("distinctValues", *key) for key in keys]
        return list(map(probe.measure(subject, asked).number, asked))

    probe.progress("Looking for a key")
    if not names or distinct([names]) != [rows]:
        return []
    key: list[str] = []
    count = 0.0
    while count < rows:
        if len(key) == _LONGEST_KEY:
            return []
        rest = [name for name in names if name not in key]
        counts = distinct([[*key, name] for name in rest])
        count = max(counts)
        key.append(rest[counts.index(count)])
    for name in key[:-1]:
        if distinct([shorter := [each for each in key if each != name]]) == [rows]:
            key = shorter
    return key
