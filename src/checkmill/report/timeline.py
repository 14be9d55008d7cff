"""Runs side by side, with room left for those that are missing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import accumulate, groupby, pairwise
from statistics import median_low
from typing import TypeVar

from checkmill.report.dates import date_key

_T = TypeVar("_T")

_FEWEST_SLOTS = 7
_LONGEST_GAP = 14
_MOST_TICKS = 12
_MOST_SEPARATE_CELLS = 100
_ON_TOP = {"muted": 1, "warned": 2, "error": 3, "incomplete": 3, "failed": 4}


class Timeline:
    """The drawings' x is the slot: a run takes one, and is one unit wide."""

    def __init__(
        self, dates: Sequence[datetime], zone: tzinfo, fewest_slots: int = _FEWEST_SLOTS, *, ends_right: bool = False
    ) -> None:
        self._dates, self._zone = dates, zone
        gaps = [later.timestamp() - earlier.timestamp() for earlier, later in pairwise(dates)]
        step = median_low(gaps) if gaps else 1
        steps = [min(max(round(gap / step), 1), _LONGEST_GAP) for gap in gaps]
        if sum(steps) > 2 * len(steps) + _LONGEST_GAP:  # with no schedule, no run is missing
            steps = [1] * len(steps)
        self.width = max(sum(steps) + 1, fewest_slots)
        self.slots = list(accumulate(steps, initial=self.width - sum(steps) - 1 if ends_right else 0))[: len(dates)]
        self._gap = 0.08 if self.width <= _MOST_SEPARATE_CELLS else 0
        # Runs with the same number here may be drawn as one shape.
        self._blocks = [index if self._gap else slot - index for index, slot in enumerate(self.slots)]

    def percent(self, slot: float) -> str:
        """Of the middle of a slot."""
        return f"{100 * (slot + 0.5) / self.width:.2f}%"

    def frame(self, first: int, last: int) -> tuple[float, float]:
        """The left and right edges, in percent, of a box that leaves some room around these runs."""
        return 100 * self.slots[first] / self.width - 0.6, 100 * (self.slots[last] + 1) / self.width + 0.6

    def cells(self, states: Iterable[str | None]) -> dict[str, str]:
        """For each state, a path of its cells, one unit high. Where they are narrow, neighbours are one shape."""
        gap = self._gap
        paths: dict[str, str] = {}
        first = 0
        for (state, _), stretch in groupby(zip(states, self._blocks, strict=True)):
            left, length = self.slots[first] + gap, len(list(stretch))
            first += length
            if state:
                paths[state] = paths.get(state, "") + f"M{left:g} 0h{length - 2 * gap:g}v1H{left:g}z"
        return dict(sorted(paths.items(), key=lambda each: _ON_TOP.get(each[0], 0)))  # bad news is drawn on top

    def bars(self, counts: Iterable[Mapping[str, int]], most: int) -> dict[str, str]:
        """For each state, a path of its parts of stacked bars. A bar of `most` is one unit high."""
        gap, paths = self._gap, dict[str, str]()
        for slot, own in zip(self.slots, counts, strict=True):
            base = 1.0
            for state, count in ((state, count) for state, count in own.items() if count):
                part = f"M{slot + gap:g} {base:.3g}v-{count / most:.3g}h{1 - 2 * gap:g}V{base:.3g}z"
                paths[state], base = paths.get(state, "") + part, base - count / most
        return paths

    def spread(self, items: Iterable[_T | None]) -> list[_T | None]:
        """From one for each run to one for each slot, which is how the script reads them."""
        by_slot = dict(zip(self.slots, items, strict=True))
        return [by_slot.get(slot) for slot in range(self.width)]

    def letters(self, states: Iterable[str | None]) -> str:
        """The first of each slot's state, by which the script counts the runs of a period."""
        return "".join((state or "-")[0] for state in self.spread(states))

    @property
    def keys(self) -> list[str | None]:
        return self.spread(date_key(date, self._zone) for date in self._dates)

    @property
    def ticks(self) -> list[tuple[str, str]]:
        """The position and label of some runs: each the first of its year, month, day or minute."""
        dates = [date.astimezone(self._zone) for date in self._dates]
        length = dates[-1] - dates[0] if dates else timedelta()
        label: Callable[[datetime], str] = next(each for least, each in _LABELS if length >= timedelta(days=least))
        ticks: list[tuple[int, str]] = []
        for text, group in groupby(zip(self.slots, dates, strict=True), lambda each: label(each[1])):
            ticks.append((next(group)[0], text))
        room = 0.85 * self.width / _MOST_TICKS
        lengths = [later[0] - earlier[0] for earlier, later in pairwise(ticks)]
        if lengths and lengths[0] < 0.8 * median_low(lengths):
            del ticks[0]  # its period began before the first run
        kept = ticks[:1]
        for slot, text in ticks[1:]:
            if slot - kept[-1][0] >= room:
                kept.append((slot, text))
        return [(self.percent(slot), text) for slot, text in kept]


_LABELS: Sequence[tuple[int, Callable[[datetime], str]]] = (
    (1500, lambda date: str(date.year)),
    (400, lambda date: f"{date:%b %Y}"),
    (100, lambda date: str(date.year) if date.month == 1 else f"{date:%b}"),
    (3, lambda date: f"{date.day} {date:%b}"),
    (0, lambda date: f"{date:%H:%M}" if date.hour or date.minute else f"{date.day} {date:%b}"),
)
"""By the least number of days that the runs span."""
