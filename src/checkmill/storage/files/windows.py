"""Answer trend windows from the index."""

from collections.abc import Mapping
from typing import Any

from checkmill.storage.files.index import Index, Link


def latest_values(
    index: Index, before: int, reaches: Mapping[str, tuple[int, float]]
) -> dict[str, list[tuple[int, Any]]]:
    """For each key, its latest `count` values and all from `since`, with their dates and newest first."""
    found: dict[str, list[tuple[int, Any]]] = {key: [] for key in reaches}

    def wants(key: str, date: int) -> bool:
        count, since = reaches[key]
        return len(found[key]) < count or date >= since

    unfinished = set(reaches)

    def is_needed(link: Link) -> bool:
        return link.first < before and any(wants(key, link.last) for key in unfinished & link.keys)

    for entry in index.newest_first(is_needed):
        if entry.date < before:
            for key in unfinished & entry.values.keys():
                if wants(key, entry.date):
                    found[key].append((entry.date, entry.values[key]))
                else:
                    unfinished.remove(key)
    return found
