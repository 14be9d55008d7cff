"""What kind of numbers each series holds, and the scales on which its noise may be even."""

from dataclasses import dataclass, replace

import numpy as np

from checkmill.checks.anomaly.arrays import Batch, Flags, Floats, Indexes, count, only, quantile, quantiles, total

LOG, ROOT, PLAIN = range(3)
"""The kinds of scale, the likeliest first."""
SMALL_COUNT = 10
_FEW_ROWS = 100
"""For fewer, the logarithm of a group's wide range would reach far higher than sampling does."""
_SLIGHT = 0.01
_USUAL_NOISE = 0.035
_FARTHEST = 1e50
NOTHING = 0.001
"""The share of its usual values at which a series is as good as 0."""
_ROUNDING = 1e-12
"""Relative to the values, more than is lost on the way to a scale and back."""


@dataclass(frozen=True)
class Scales(Batch):
    """Box-Cox transformations. They keep the size of a typical error, so that fits on different scales compare."""

    kind: Indexes
    typical: Floats
    shift: Floats
    """What is added before taking the root."""
    nothing: Floats
    """What stands in for 0, which needs a logarithm too."""

    def of_kind(self, kind: Indexes) -> "Scales":
        return replace(self, kind=kind)

    def forward(self, values: Floats) -> Floats:
        typical = self.typical[:, None]
        log = typical * np.log(np.maximum(values, self.nothing[:, None]))
        return self._own(log, 2 * np.sqrt(typical) * np.sqrt(values + self.shift[:, None]), values)

    def back(self, values: Floats) -> Floats:
        typical = self.typical[:, None]
        power = np.exp(values / typical)
        square = np.maximum(values / (2 * np.sqrt(typical)), 0) ** 2 - self.shift[:, None]
        return self._own(np.where(power <= self.nothing[:, None] * (1 + 1e-9), 0, power), square, values)

    def _own(self, if_log: Floats, if_root: Floats, if_plain: Floats) -> Floats:
        kind = self.kind[:, None]
        return np.where(kind == LOG, if_log, np.where(kind == ROOT, if_root, if_plain))


class Series:
    """`values` are the results in a unit near their size. Shares near 1 are held as their distance from 1.

    Every other array has one item for each series.
    """

    def __init__(self, results: Floats, known_share: Flags, known_count: Flags) -> None:
        """What is not known to be a share or a count may still prove one by its results."""
        self.is_whole = ~(results > np.floor(results)).any(axis=1) & ~known_share
        self.is_signed = (results < 0).any(axis=1)
        self.is_share = ~self.is_whole & ~self.is_signed & ~(results > 1).any(axis=1)
        size = quantile(np.abs(results), 0.5)
        self._is_mirrored = self.is_share & (size > 0.5)
        held = np.where(self._is_mirrored[:, None], 1 - results, results)
        high, highest = quantiles(np.abs(held), 0.75, 1)
        self.unit = np.where(high > 0, high, np.where(highest > 0, highest, 1))
        self.values = (held / self.unit[:, None]).clip(-_FARTHEST, _FARTHEST)
        self.middle = quantile(self.values, 0.5)
        moves = np.abs(np.diff(results))
        most_slight = np.maximum(_SLIGHT * np.where(self.is_share, 1, size), self.is_whole)
        slight = quantile(only(moves, (moves > 0) & (moves <= most_slight[:, None])), 0.5)
        self._is_moving_count = self.is_whole & ((slight > 0) | known_count)
        self.grain = np.where((slight > 0) & (quantile(moves, 1 / 3) == 0), slight / self.unit, 0)
        """For a series that often stands still: the size of its slight moves, which are all the noise it shows."""

    def held(self, results: Floats) -> Floats:
        """A row of other results for each series, as `values` are. None is beyond what the series can be."""
        held = np.where(self._is_mirrored[:, None], 1 - results, results) / self.unit[:, None]
        return held.clip(np.where(self.is_signed, -_FARTHEST, 0)[:, None], _FARTHEST)

    def usual_event(self) -> Floats:
        """For a series that rests at zero, but leaves it too often for that to be an incident: how far it goes."""
        before, after = self.values[:, :-1], self.values[:, 1:]
        events = only(np.abs(after), (before == 0) & (after != 0))
        is_often = count(events) >= np.maximum(4, count(self.values) / 12)
        return np.where((self.middle == 0) & is_often, quantile(events, 0.75), 0)

    def likeliest_scales(self, one_row: Floats) -> Scales:
        """Only a series that starts on the logarithm may do better on another scale.

        `one_row` is what a row adds to the result, where it is known to count rows, and 0 elsewhere.
        """
        least, low, high = quantiles(self.values, 0, 0.1, 0.9)
        is_sparse = (low == 0) | (self.is_whole & (low * self.unit < SMALL_COUNT))
        is_sparse |= self.middle * self.unit < _FEW_ROWS * one_row
        # Anscombe's 3/8 of a count evens out the noise of small counts.
        least_positive = np.fmin.reduce(only(self.values, self.values > 0), axis=1)
        shift = 3 / 8 * np.where(self.is_whole, 1 / self.unit, np.where(least == 0, np.fmax(least_positive, 0), 0))
        logs = np.log(self.values.clip(low[:, None], high[:, None]) + np.where(is_sparse, shift, 0)[:, None])
        typical = np.exp(total(logs) / count(self.values))
        kind = np.where(self.is_signed, PLAIN, np.where(is_sparse, ROOT, LOG))
        return Scales(kind, np.where(typical > 0, typical, 1), shift, low * NOTHING)

    def likely_noise(self, value: Floats) -> Floats:
        """Two standard deviations at this value: a usual one for a quantity, and the least for a count that moves."""
        value = np.where(self.is_signed, 0, np.maximum(value, 0))
        poisson = np.where(self._is_moving_count, np.sqrt(value / self.unit), 0)
        return np.column_stack((_USUAL_NOISE * value, poisson / 4))

    def bounds(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Ranges of `values` as ranges of results. Each series has a row of them."""
        is_whole, is_mirrored = self.is_whole[:, None], self._is_mirrored[:, None]
        slack = _ROUNDING * np.maximum(np.maximum(np.abs(lower), np.abs(upper)), 1e-3)
        # A bound that only rounding keeps from 0 is 0.
        lower = np.where(np.abs(lower) < _ROUNDING * ~is_whole, 0, lower - slack) * self.unit[:, None]
        upper = np.where(np.abs(upper) < _ROUNDING * ~is_whole, 0, upper + slack) * self.unit[:, None]
        lower, upper = (
            np.where(is_mirrored, 1 - upper - 1e-15 * (upper != 0), lower),
            np.where(is_mirrored, 1 - lower + 1e-15, upper),
        )
        lower, upper = np.where(is_whole, np.ceil(lower), lower), np.where(is_whole, np.floor(upper), upper)
        least, most = np.where(self.is_signed, -np.inf, 0)[:, None], np.where(self.is_share, 1, np.inf)[:, None]
        return np.fmin(lower, upper).clip(least, most) + 0.0, np.fmax(lower, upper).clip(least, most) + 0.0
