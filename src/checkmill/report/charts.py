"""The geometry of charts. Paths are in units that the page stretches to any size, so text is never scaled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby

from checkmill.report.runs import TROUBLES
from checkmill.report.timeline import Timeline
from checkmill.wording import show_number

HEIGHT = 1000
_MARGIN = 0.06
# A bound that is further from the values than this many times their range would flatten them.
_FURTHEST_BOUND = 6
_MOST_DOTS = 60
_SPARK_POINTS = 120
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e4, "k"))


@dataclass(frozen=True)
class Reading:
    """A metric on one date, and how it was judged."""

    value: float
    lower: float | None = None
    upper: float | None = None
    verdict: str | None = None

    @property
    def allowed(self) -> str:
        lower, upper = (None if end is None else show_number(end, self.value) for end in (self.lower, self.upper))
        if lower and upper:
            return f"exactly {lower}" if lower == upper else f"{lower} to {upper}"
        return f"from {lower}" if lower else f"up to {upper}" if upper else ""

    @property
    def point(self) -> str:
        """For the script, which describes it, and draws it again for another period."""
        ends = ("" if end is None else show_number(end, self.value) for end in (self.lower, self.upper))
        beside = (end for end in (self.lower, self.upper) if end is not None)
        trouble = self.verdict if self.verdict and self.verdict in TROUBLES else ""
        return " ".join([show_number(self.value, *beside), *ends, trouble]).strip()


class Scale:
    """From a value to its distance from the top. Halves are used so that no difference of doubles overflows."""

    def __init__(self, values: Sequence[float], bounds: Sequence[float] = ()) -> None:
        values, bounds = ([each / 2 for each in numbers if math.isfinite(each)] for numbers in (values, bounds))
        low, high = min(values or bounds or [0]), max(values or bounds or [0])
        reach = _FURTHEST_BOUND * (high - low) or math.inf
        near = [low, high, *(bound for bound in bounds if low - reach <= bound <= high + reach)]
        self._low, self._high = min(near), max(near)
        if not self._high - self._low > max(1e-12 * abs(self._high), 1e-300):
            spread = abs(self._high) / 10 if abs(self._high) > 1e-290 else 0.5
            self._low, self._high = self._low - spread, self._high + spread

    def __call__(self, value: float) -> int:
        share = (self._high - value / 2) / (self._high - self._low)
        return round(HEIGHT * min(max(_MARGIN + share * (1 - 2 * _MARGIN), 0), 1))

    @property
    def ticks(self) -> list[tuple[str, str]]:
        """Round numbers, each with its position."""
        least = (self._high - self._low) / 2.6
        power = Decimal(10) ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        low, high = 2 * Decimal(self._low), 2 * Decimal(self._high)
        slack = (high - low) * Decimal(_MARGIN / 2)
        values = [
            step * number for number in range(math.ceil((low - slack) / step), math.floor((high + slack) / step) + 1)
        ]
        return [
            (f"{100 * self(float(value)) / HEIGHT:.1f}%", _compact(value, max(map(abs, values)))) for value in values
        ]


class Chart:
    def __init__(self, timeline: Timeline, readings: Sequence[Reading | None]) -> None:
        """A reading for each run, or None where the run has no such metric."""
        self._timeline = timeline
        self._readings = [(slot, each) for slot, each in zip(timeline.slots, readings, strict=True) if each]
        self._bounded = [(slot, each) for slot, each in self._readings if (each.lower, each.upper) != (None, None)]
        bounds = [end for _, each in self._readings for end in (each.lower, each.upper) if end is not None]
        self.scale = Scale([each.value for _, each in self._readings], bounds)
        self.points = timeline.spread(each.point if each else None for each in readings)
        verdicts = {each.verdict for _, each in self._readings}
        self.troubles = [state for state in TROUBLES if state in verdicts]

    @property
    def has_band(self) -> bool:
        return bool(self._bounded)

    @property
    def line(self) -> str:
        """The page shifts it by half a slot. A lone point is a segment of no length, which round ends make a dot."""
        stretches = _stretches([(slot, each) for slot, each in self._readings if not math.isnan(each.value)])
        return "".join(
            "M" + " ".join(f"{slot} {self.scale(each.value)}" for slot, each in part) + "h0" for part in stretches
        )

    @property
    def band(self) -> tuple[str, str]:
        """Paths of the allowed area, and of its edges."""
        area, edges = "", ""
        for part in _stretches(self._bounded):
            first = part[0][0]
            tops, bottoms = (
                [(slot, edge if (end := getattr(each, name)) is None else self.scale(end)) for slot, each in part]
                for name, edge in (("upper", 0), ("lower", HEIGHT))
            )
            top, bottom = (f"M{first} {side[0][1]}{_steps(side)}" for side in (tops, bottoms))
            area += f"{top}V{HEIGHT}H{first}z{bottom}V{HEIGHT}H{first}z"  # the even-odd rule leaves what is between
            drawn = (path for path, side in ((top, tops), (bottom, bottoms)) if any(0 < y < HEIGHT for _, y in side))
            edges += "".join(drawn)
        return area, edges

    @property
    def dots(self) -> Iterator[tuple[str, str, str]]:
        """The verdict and position of each failure; of every value, if they are few. NaN lies on the axis."""
        for slot, each in self._readings:
            is_bad, is_number = each.verdict in TROUBLES, not math.isnan(each.value)
            if is_bad or (is_number and len(self._readings) <= _MOST_DOTS):
                top = 100 * self.scale(each.value) / HEIGHT if is_number else 100
                yield each.verdict if is_bad and each.verdict else "passed", self._timeline.percent(slot), f"{top:.1f}%"


def sparkline(values: Sequence[float]) -> str:
    """A path in a box of 100 by 100. Of many values it keeps the extremes, which are what one looks for."""
    known = [index for index, value in enumerate(values) if not math.isnan(value)]
    size = -(-2 * len(known) // _SPARK_POINTS) or 1
    groups = (known[start : start + size] for start in range(0, len(known), size))
    kept = sorted({pick(group, key=values.__getitem__) for group in groups for pick in (min, max)})
    scale, last = Scale([values[index] for index in kept]), max(len(values) - 1, 1)
    path = " ".join(f"{100 * index / last:.3g} {scale(values[index]) * 100 // HEIGHT}" for index in kept)
    return path and f"M{path}h0"


def _stretches(readings: Sequence[tuple[int, Reading]]) -> list[list[tuple[int, Reading]]]:
    """Split where a slot is missing."""
    groups = groupby(enumerate(readings), lambda each: each[1][0] - each[0])
    return [[reading for _, reading in group] for _, group in groups]


def _steps(levels: Sequence[tuple[int, int]]) -> str:
    return "".join(f"V{y}h{len(list(group))}" for y, group in groupby(levels, lambda level: level[1]))


def _compact(value: Decimal, largest: Decimal) -> str:
    if not value:
        return "0"
    if not 1e-5 < largest < 1e15:
        return f"{value.normalize():e}"
    least, unit = next(((least, unit) for least, unit in _UNITS if largest >= least), (1, ""))
    return f"{(value / Decimal(1000 if unit == 'k' else least)).normalize():,f}{unit}"
