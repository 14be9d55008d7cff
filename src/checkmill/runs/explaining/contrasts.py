"""What a segment's counts say of it: failing rows against passing ones, or a slice against earlier ones.

Counts come as an array with a row for each segment. Nothing here reads a source.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from checkmill.wording import counted, show_number

Numbers = NDArray[np.float64]

FEWEST_ROWS = 10
"""A smaller segment is never named."""

_LEAST_NOISE = 0.4
"""Of the variance of rows that come by chance. Losing rows at random from a fixed schedule gives up to this much."""
_LEAST_CARRIED_OVER = 0.6


class Weights(NamedTuple):
    trouble: Numbers
    """The failing rows, or the amount of the change."""
    others: Numbers
    """The passing rows, or the amount that did not change."""
    rows: Numbers


class Contrast(ABC):
    @abstractmethod
    def weights(self, counts: Numbers) -> Weights: ...

    @abstractmethod
    def scores(self, inside: Numbers, outside: Numbers) -> Numbers:
        """The logarithm of how much likelier the counts are if the inside is worse. 0 if it is not."""

    @abstractmethod
    def told(self, counts: Numbers, total: Numbers) -> tuple[str, float, float]:
        """For one segment: its figures in words, its share of the trouble, and its share of the rows."""

    def unsteadiness(self, inside: Numbers, outside: Numbers) -> Numbers | float:
        """How many times higher than the typical segment's these scores come out by chance."""
        return 1

    def are_few(self, of_others: float, of_trouble: float, segments: int) -> bool:
        """Whether a share of the others is small, for so many segments with this share of the trouble.

        Wherever real trouble is a little uneven, its worst few values add up to half of it. So several must do better.
        """
        return of_trouble - of_others >= (1 / 3 if segments == 1 else 1 / 2)

    def is_beside_the_point(self, counts: Numbers, total: Numbers) -> bool:
        """For the rows of segments that stand out."""
        return False

    def can_compare(self, values: Numbers) -> bool:
        """Whether a column is of use, given the counts of its values."""
        return True

    def learn(self, columns: Iterable[Numbers], total: Numbers) -> None:  # noqa: B027
        """See the counts of all values before any is scored."""


class Failing(Contrast):
    """The counts are all rows, and the failing ones."""

    def __init__(self, *, are_repeats: bool = False) -> None:
        self._rows_a_fault = 2 if are_repeats else 1  # a row and its copy are one piece of evidence

    def weights(self, counts: Numbers) -> Weights:
        failing = counts[..., 1]
        rows = np.maximum(counts[..., 0], failing)  # failing rows may be another source's
        return Weights(failing, rows - failing, rows)

    def scores(self, inside: Numbers, outside: Numbers) -> Numbers:
        own, rest = self.weights(inside), self.weights(outside)
        apart = _fit(own.trouble, own.others) + _fit(rest.trouble, rest.others)
        gain = apart - _fit(own.trouble + rest.trouble, own.others + rest.others)
        return np.where(own.trouble * rest.others > rest.trouble * own.others, gain / self._rows_a_fault, 0)

    def told(self, counts: Numbers, total: Numbers) -> tuple[str, float, float]:
        of_rows, of_trouble = map(float, _divided(counts, total))
        return f"{_percent(of_trouble)} of the failing rows, and {_percent(of_rows)} of all", of_trouble, of_rows


class Moved(Contrast):
    """The counts are the rows of each slice, this one first. For a sum, there follow its values, and their sizes.

    A size is the sum of the numbers without their signs.
    """

    def __init__(self, slices: int, direction: int, *, is_sum: bool, is_sensitive: bool = False) -> None:
        """`direction` is 1 for a rise, and -1 for a drop."""
        self._slices, self._direction, self._is_sum = slices, direction, is_sum
        self._is_sensitive, self._noise = is_sensitive, _LEAST_NOISE

    def weights(self, counts: Numbers) -> Weights:
        rows, values, sizes = self._split(counts)
        change = self._direction * (values[..., 0] - usual(values))
        return Weights(change, np.minimum(sizes[..., 0], usual(sizes)), np.maximum(rows[..., 0], usual(rows)))

    def scores(self, inside: Numbers, outside: Numbers) -> Numbers:
        gaps = self._gaps(inside, outside)[..., 0]
        return np.where(self._direction * gaps > 0, gaps**2 / (2 * self._noise), 0)

    def unsteadiness(self, inside: Numbers, outside: Numbers) -> Numbers | float:
        return np.maximum(_variance(self._gaps(inside, outside)[..., 1:]) / self._noise, 1)

    def told(self, counts: Numbers, total: Numbers) -> tuple[str, float, float]:
        rows, values, _ = self._split(counts)
        share = float(self.weights(counts).trouble / self.weights(total).trouble)
        now, before = float(values[0]), float(usual(values))
        found = f"{counted(round(now), 'row')}, usually {round(before):,}"
        if self._is_sum:
            found = f"a sum of {show_number(_rounded(now))}, usually {show_number(_rounded(before))}"
        move = "rise" if self._direction > 0 else "drop"
        text = f"more than the whole {move}" if share > 1.1 else f"{_percent(min(share, 1))} of the {move}"
        if not self._is_sensitive:  # a segment may be left with one row, whose value the sum would be
            text = f"{found}, which is {text}"
        return text, min(share, 1), float(_divided(usual(rows), usual(self._split(total)[0])))

    def are_few(self, of_others: float, of_trouble: float, segments: int) -> bool:
        """A large feed that was loaded twice is worth naming too."""
        return super().are_few(of_others, of_trouble, segments) or (of_trouble >= 0.95 and of_others <= 0.85)

    def is_beside_the_point(self, counts: Numbers, total: Numbers) -> bool:
        """A small move that the other rows all but made up for."""
        own, whole = self.weights(counts), self.weights(total)
        return bool(3 * whole.trouble < own.trouble < 0.1 * whole.others)

    def can_compare(self, values: Numbers) -> bool:
        """Not one in which some values have taken the place of others, as those of a month or a load's id do."""
        rows = self._split(values)[0]
        now, before = rows[:, 0], usual(rows)
        totals = now.sum(), float(usual(rows.sum(0)))
        if np.minimum(now, before).sum() < _LEAST_CARRIED_OVER * min(totals):
            return False
        lesser, greater = (now, before) if totals[0] < totals[1] else (before, now)
        swapped = lesser[greater == 0].sum()
        return not (swapped > 0.1 * min(totals) and swapped > 0.5 * np.maximum(greater - lesser, 0).sum())

    def learn(self, columns: Iterable[Numbers], total: Numbers) -> None:
        """A few slices say little of one segment's noise, so it is taken to be at least the typical one's."""
        values = np.concatenate([*columns])
        values = values[self.weights(values).rows >= FEWEST_ROWS]
        if len(values):
            self._noise = max(float(np.median(_variance(self._gaps(values, total - values)[:, 1:]))), _LEAST_NOISE)

    def _split(self, counts: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        each = self._slices
        if not self._is_sum:
            return counts, counts, counts
        return counts[..., :each], counts[..., each : 2 * each], counts[..., 2 * each :]

    def _gaps(self, inside: Numbers, outside: Numbers) -> Numbers:
        """For each slice, by how many standard errors of chance the inside moved more than the outside."""
        moves, variances = [], []
        rows, _, sizes = self._split(inside + outside)
        of_a_row = _divided(usual(sizes), usual(rows))[..., None]
        for counts in (inside, outside):
            _, values, sizes = self._split(counts)
            size = sizes + usual(sizes)[..., None]
            moves.append(_divided(values - usual(values)[..., None], size))
            variances.append(_divided(of_a_row, size))
        has_both = variances[0] * variances[1] > 0
        return np.where(has_both, _divided(moves[0] - moves[1], np.sqrt(variances[0] + variances[1])), 0)


def usual(by_slice: Numbers) -> Numbers:
    """The median of the earlier slices. Either of only two could be a bad one, so the one nearer to this is taken."""
    return np.asarray(np.median(by_slice if by_slice.shape[-1] == 3 else by_slice[..., 1:], axis=-1))


def _variance(gaps: Numbers) -> Numbers:
    """From the middle one by size, so that a bad slice or two do not count. That is about half a deviation."""
    count = gaps.shape[-1]
    return np.asarray((2 * np.sort(np.abs(gaps), axis=-1)[..., min(count // 2, count - 2)]) ** 2)


def _fit(failing: Numbers, passing: Numbers) -> Numbers:
    """The log-likelihood of these rows, at their own rate of failure."""
    rows = failing + passing
    return np.asarray(sum(each * np.log(np.where(each > 0, _divided(each, rows), 1)) for each in (failing, passing)))


def _divided(part: Numbers, whole: Numbers) -> Numbers:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), 0)


def _rounded(number: float) -> float:
    """Without the last digits, which depend on the order of adding."""
    return float(f"{number:.13g}")


def _percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.1%}" if 0 < share < 0.0095 else f"{share:.0%}"
