"""What kind of numbers a series holds, and the scales on which its noise may be even."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_SLIGHT = 0.01
_USUAL_NOISE = 0.035
SMALL_COUNT = 10
_FARTHEST = 1e50
_COLLAPSE = 0.001


@dataclass(frozen=True)
class Scale:
    """A Box-Cox transformation. It keeps the size of a typical error, so that fits on different scales compare."""

    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    when_wild: "Scale | None" = None
    """To use instead if errors are as large as the values themselves."""
    least_share: float = 0
    """No range reaches below this share of its middle."""


class Series:
    """`values` are the results in a unit near their size. Shares near 1 are held as their distance from 1."""

    def __init__(self, results: Floats) -> None:
        self._is_whole = bool((results == np.round(results)).all())
        self._is_signed = bool(results.min() < 0)
        self._is_share = not self._is_whole and not self._is_signed and bool(results.max() <= 1)
        self._is_mirrored = self._is_share and quantile(results, 0.5) > 0.5
        held = 1 - results if self._is_mirrored else results
        self._unit = quantile(np.abs(held), 0.75) or float(np.abs(held).max()) or 1.0
        self.values: Floats = np.clip(held / self._unit, -_FARTHEST, _FARTHEST)
        moves = np.abs(np.diff(results))
        size = 1.0 if self._is_share else quantile(np.abs(results), 0.5)
        slight = moves[(moves > 0) & (moves <= max(_SLIGHT * size, self._is_whole))]
        self._is_moving_count = self._is_whole and bool(len(slight))
        self.grain = quantile(slight, 0.5) / self._unit if len(slight) and not quantile(moves, 1 / 3) else 0.0
        """For a series that often stands still: the size of its slight moves, which are all the noise it shows."""

    @property
    def usual_event(self) -> float:
        """For a series that rests at zero, but leaves it too often for that to be an incident: how far it goes."""
        events = np.abs(self.values[1:][(self.values[:-1] == 0) & (self.values[1:] != 0)])
        return quantile(events, 0.75) if len(events) >= max(4, len(self.values) / 12) else 0.0

    def scales(self) -> list[Scale]:
        """The likeliest first."""
        plain = Scale(lambda values: values, lambda values: values)
        if self._is_signed:
            return [plain]
        positive = self.values[self.values > 0]
        least, low, high = (quantile(self.values, share) for share in (0, 0.1, 0.9))
        is_sparse = low == 0 or (self._is_whole and low * self._unit < SMALL_COUNT)
        # Anscombe's 3/8 of a count evens out the noise of small counts.
        count = 1 / self._unit if self._is_whole else float(positive.min()) if len(positive) and not least else 0
        shift = 3 / 8 * count
        typical = float(np.exp(np.log(np.clip(self.values, low, high) + (shift if is_sparse else 0)).mean())) or 1.0
        stretch = 2 * typical**0.5
        root = Scale(
            lambda values: stretch * np.sqrt(values + shift),
            lambda values: np.maximum(values / stretch, 0) ** 2 - shift,
        )
        nothing = low * _COLLAPSE  # a zero needs a logarithm too

        def exponential(values: Floats) -> Floats:
            found = np.exp(values / typical)
            return np.where(found <= nothing * (1 + 1e-9), 0, found)

        # Where a value may well be a tenth of the last, the logarithm's deep dips would make room for any spike.
        # The root's range reaches 0, but only a share comes to that by chance.
        wild = replace(root, least_share=0 if self._is_share else _COLLAPSE)
        log = Scale(lambda values: typical * np.log(np.maximum(values, nothing)), exponential, wild)
        return [root] if is_sparse else [log, root, plain]

    def likely_noise(self, value: float) -> Floats:
        """Standard deviations at this value: a usual one for a quantity, and the least for a count that moves."""
        if self._is_signed or value <= 0:
            return np.zeros(2)
        poisson = (value / self._unit) ** 0.5 if self._is_moving_count else 0
        return np.array([_USUAL_NOISE * value, poisson / 4])

    def bounds(self, lower: float, upper: float) -> tuple[float, float]:
        """A range of `values` as a range of results."""
        slack = 1e-12 * max(abs(lower), abs(upper), 1e-3)  # for the rounding on the way to a scale and back
        lower, upper = (lower - slack) * self._unit, (upper + slack) * self._unit
        if self._is_mirrored:
            lower, upper = 1 - upper - 1e-15, 1 - lower + 1e-15
        if self._is_whole:
            lower, upper = sorted((float(np.ceil(lower)), float(np.floor(upper))))
        if not self._is_signed:
            lower, upper = max(0.0, lower), max(0.0, upper)
        return (min(lower, 1.0), min(upper, 1.0)) if self._is_share else (lower + 0.0, upper + 0.0)


def quantile(values: Floats, share: float) -> float:
    """One of the values. NumPy's own is many times slower on so few."""
    return float(np.sort(values)[int(share * (len(values) - 1) + 0.5)])
