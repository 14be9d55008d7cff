"""How far a column's numbers reach, and which of them stand apart from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from checkmill.suggest.probe import Metric, Probe, Subject, metric

_FEWEST_NUMBERS = 20
"""Among fewer, no number is taken for an outlier."""
_MOST_OUTLIERS = 0.02
"""Of the numbers, at each end."""
_GAP = 5
"""Outliers are this many times further from the median than the numbers before them."""
_ROUNDING = 1e-6
"""A quantile's rank is not exactly a whole number, so it takes in a little of the next number."""


@dataclass(frozen=True)
class Spread:
    """`least` and `greatest` leave the outliers out."""

    least: float
    median: float
    greatest: float
    outliers: tuple[float, ...]
    """The furthest one at each end that has any."""


def find_spreads(subject: Subject, names: Sequence[str], probe: Probe) -> dict[str, Spread]:
    probe.progress("Finding ranges")
    counting = {name: metric("castedNumber", name) for name in names}
    counts = probe.measure(subject, [*counting.values()])
    tails = {name: _tails(name, int(count)) for name in names if (count := counts.number(counting[name])) > 0}
    medians = {name: metric("medianValue", name) for name in tails}
    answers = probe.measure(subject, [*medians.values(), *(one for own in tails.values() for t in own for one in t)])
    spreads = {}
    for name, own in tails.items():
        median = answers.number(medians[name])
        low, high = ([answers.number(each) for each in tail] for tail in own)
        if all(abs(each) < 1e300 for each in (median, *low, *high)):
            width = (high[0] - low[0]) / 2 or abs(median)
            least, greatest = _before_gap(low, median, width), _before_gap(high, median, width)
            outliers = tuple(each for each in (low[-1], high[-1]) if not least <= each <= greatest)
            spreads[name] = Spread(least, median, greatest, outliers)
    return spreads


def _tails(name: str, count: int) -> tuple[list[Metric], list[Metric]]:
    """Steps out to each extreme. Each leaves a third as many numbers beyond it, so a long tail alone makes no gap."""
    beyond = max(int(count * _MOST_OUTLIERS), 1) if count >= _FEWEST_NUMBERS else 0
    shares = []
    while beyond:
        shares.append(beyond / (count - 1))
        beyond = beyond // 3 or int(beyond == 2)
    return (
        [*(metric("getQuantile", name, target=share) for share in shares), metric("minNumber", name)],
        [*(metric("getQuantile", name, target=1 - share) for share in shares), metric("maxNumber", name)],
    )


def _before_gap(tail: Sequence[float], median: float, width: float) -> float:
    """A column that is nearly always 0 has no width, and its other numbers are not outliers for that."""
    for inner, outer in pairwise(tail):
        reach, distance = max(abs(inner - median), width), abs(outer - median)
        if distance > _GAP * reach and (width or reach > _ROUNDING * distance):
            return inner
    return tail[-1]
