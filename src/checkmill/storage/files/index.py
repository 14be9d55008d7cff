"""A job's runs by date, as a B-tree whose pages never change. The head holds the root."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from checkmill.storage.files.entries import Entry
from checkmill.storage.files.layout import Stamp

RUNS_PER_PAGE = 16
LINKS_PER_PAGE = 256

Edits = Mapping[int, Entry | None]
"""By date. None removes a run."""


class Link(NamedTuple):
    first: int
    last: int
    page: str
    height: int
    """0 for a page of runs."""
    keys: frozenset[str]
    """Of every value below, so that a search passes over pages that have nothing for it."""


def links_to_json(links: Sequence[Link]) -> dict[str, Any]:
    """Each key is named once; a link has a bit for each."""
    sets = {link.keys for link in links}
    bits = {key: 1 << number for number, key in enumerate(sorted(frozenset().union(*sets)))}
    masks = {keys: f"{sum(bits[key] for key in keys):x}" for keys in sets}
    return {"keys": list(bits), "links": [[*link[:-1], masks[link.keys]] for link in links]}


def links_from_json(data: Mapping[str, Any]) -> list[Link]:
    @cache
    def keys(mask: str) -> frozenset[str]:
        bits = int(mask, 16)
        return frozenset(key for number, key in enumerate(data["keys"]) if bits >> number & 1)

    return [Link(first, last, page, height, keys(mask)) for first, last, page, height, mask in data["links"]]


class Index:
    def __init__(self, root: Sequence[Link], read_json: Callable[[str], Any]) -> None:
        self.root = root
        self.runs = lru_cache(16)(lambda page: [Entry(*each) for each in read_json(page)])
        self.links = lru_cache(16)(lambda page: links_from_json(read_json(page)))

    def get(self, date: int) -> Entry | None:
        path = self.path(date)
        if not path or not path[-1].first <= date <= path[-1].last:
            return None
        return next((entry for entry in self.runs(path[-1].page) if entry.date == date), None)

    def path(self, date: int) -> list[Link]:
        """From the root to the page where this date belongs."""
        path, links = [], self.root
        while links:
            path.append(links[_position(links, date)])
            links = self.links(path[-1].page) if path[-1].height else ()
        return path

    def newest_first(self, is_needed: Callable[[Link], bool] = lambda _: True) -> Iterator[Entry]:
        """`is_needed` is asked just before each page would be read."""

        def walk(links: Sequence[Link]) -> Iterator[Entry]:
            for link in filter(is_needed, reversed(links)):
                yield from walk(self.links(link.page)) if link.height else reversed(self.runs(link.page))

        return walk(self.root)


class Rewrite:
    """The root after some edits, the pages that it needs, and those that it no longer does."""

    def __init__(self, index: Index, edits: Edits, base: int) -> None:
        self._index, self._base = index, base
        self.pages: dict[str, bytes] = {}
        self.replaced: list[str] = []
        self.root = self._edited(index.root, edits) if index.root else self._run_pages((), edits)
        while len(self.root) > LINKS_PER_PAGE:
            self.root = self._link_pages(self.root)

    def _edited(self, links: Sequence[Link], edits: Edits) -> list[Link]:
        shares: dict[int, dict[int, Entry | None]] = defaultdict(dict)
        for date, entry in edits.items():
            shares[_position(links, date)][date] = entry
        edited = list(links)
        for position in sorted(shares, reverse=True):
            link, share = links[position], shares[position]
            self.replaced.append(link.page)
            edited[position : position + 1] = (
                self._link_pages(self._edited(self._index.links(link.page), share))
                if link.height
                else self._run_pages(self._index.runs(link.page), share)
            )
        return edited

    def _run_pages(self, old: Sequence[Entry], edits: Edits) -> list[Link]:
        by_date = {**{entry.date: entry for entry in old}, **edits}
        runs = [entry for date in sorted(by_date) if (entry := by_date[date])]
        # Dates mostly come in order, and then a full page stays full.
        is_append = not old or min(edits) > old[-1].date
        return [
            self._page(part, part[0].date, part[-1].date, 0, frozenset().union(*(entry.values for entry in part)))
            for part in _split(runs, RUNS_PER_PAGE, evenly=not is_append)
        ]

    def _link_pages(self, links: Sequence[Link]) -> list[Link]:
        pages = []
        for part in _split(links, LINKS_PER_PAGE, evenly=True):
            keys = frozenset().union(*{link.keys for link in part})
            pages.append(self._page(links_to_json(part), part[0].first, part[-1].last, part[0].height + 1, keys))
        return pages

    def _page(self, content: object, first: int, last: int, height: int, keys: frozenset[str]) -> Link:
        page = f"index/{Stamp.new(self._base, first)}.json"
        self.pages[page] = json.dumps(content, separators=(",", ":")).encode()
        return Link(first, last, page, height, keys)


def _position(links: Sequence[Link], date: int) -> int:
    return max(bisect_right(links, date, key=lambda link: link.first) - 1, 0)


def _split(items: Sequence[Any], most: int, *, evenly: bool) -> list[Sequence[Any]]:
    count = -(-len(items) // most)
    starts = [part * len(items) // count if evenly else part * most for part in range(count)]
    return [items[start:end] for start, end in pairwise([*starts, len(items)])]
