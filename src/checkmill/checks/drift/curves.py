"""Read a profile's steps as a curve: how many values are at most any number."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from checkmill.metrics.profiles import Step
from checkmill.wording import counted, show_number

Floats = NDArray[np.float64]

_HUGE = 1e250
"""Between numbers of this size, or of its inverse, no distance or slope overflows."""


class Curve:
    """It is exact at each step, and straight between them."""

    def __init__(self, steps: Sequence[Step], furthest: float = _HUGE) -> None:
        """Values that are further from 0 are taken to be that far."""
        values, times, up_to = np.array(steps, float).reshape(-1, 3).T
        values = np.clip(values, -furthest, furthest) * (np.abs(values) > 1 / _HUGE)
        self.values, firsts, sizes = np.unique(values, return_index=True, return_counts=True)
        below, up_to = (up_to - times)[firsts], up_to[firsts + sizes - 1]
        self.size = float(up_to[-1]) if len(up_to) else 0.0
        self._places = np.column_stack([np.nextafter(self.values, -np.inf), self.values]).ravel()
        self._counts = np.column_stack([below, up_to]).ravel()
        self.weights = np.diff(up_to, prepend=0) / max(self.size, 1)
        """The share of the values that each step stands for."""
        self.most_unlisted = float((below[1:] - up_to[:-1]).max(initial=0))
        """The most rows that a value may have which is no step."""

    def outside(self, low: float, high: float) -> tuple[float, float]:
        """How many are surely below and above. A line to one outlier would stand for many."""
        if not self.size or low <= self.values[0] <= self.values[-1] <= high:
            return 0, 0
        below, above = self.values < low, self.values > high
        return self._counts[1::2][below].max(initial=0), self.size - self._counts[::2][above].min(initial=self.size)

    def at_most(self, cuts: Floats) -> Floats:
        return np.interp(cuts, self._places, self._counts) if self.size else np.zeros(len(cuts))

    def quantiles(self, shares: Sequence[float] | Floats) -> Floats:
        """Each is a value that occurs."""
        return self.values[np.searchsorted(self._counts[1::2], np.multiply(shares, self.size))]


def pooled_quantiles(curves: Sequence[Curve], shares: Floats) -> Floats:
    """Of runs that count alike, whatever their sizes. They are in order, and each comes once."""
    values = np.concatenate([each.values for each in curves])
    order = values.argsort()
    up_to = np.concatenate([each.weights for each in curves])[order].cumsum()
    return np.unique(values[order][np.searchsorted(up_to, shares * up_to[-1])]) if len(values) else values


def show_day(days: float, origin: date | None) -> str:
    """With no origin, the days are counted from the run's date."""
    if origin is None:
        return (
            f"{counted(abs(int(days)), 'day')} {'after' if days > 0 else 'before'} the run" if days else "the run's day"
        )
    try:
        return (origin + timedelta(days)).isoformat()
    except OverflowError:
        return f"day {show_number(days)} from {origin}"
