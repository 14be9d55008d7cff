"""Choose segments from counts. The values of each column give leads, and the leads' joint counts give segments."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from checkmill.runs.explaining.contrasts import FEWEST_ROWS, Contrast, Numbers

Value = tuple[str, str | None]
"""A column's name, and a value as text."""

_MOST_SEGMENTS = 3
_CHANCE = 0.001
"""That any single value, or any pair, stands out although the trouble is even."""
_LEAST_SHARE = 0.1
"""Of the trouble."""
_LEAST_ODDS = 3
_CLEAR_GAIN, _CLEAR_GAIN_SHARE = 5, 0.02
"""What a pair's score must have over the best single value's."""
_MOST_LEADS, _MOST_CELLS = 24, 5000
_MANY_ROWS, _STANDS_OUT = 1_000_000, 3
"""Each lead costs time on so many rows, and must then have this score."""

_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Values:
    """Those of one column, each with a row of counts."""

    texts: Sequence[str | None]
    counts: Numbers
    is_complete: bool = True


@dataclass(frozen=True)
class Cells:
    """The rows, split by which of the leads they have."""

    has: _Mask
    """By lead and cell."""
    counts: Numbers


@dataclass(frozen=True)
class Segment:
    values: tuple[Value, ...]
    counts: Numbers


def search(
    contrast: Contrast, columns: Mapping[str, Values], total: Numbers, split: Callable[[Sequence[Value]], Cells]
) -> tuple[list[Segment], Numbers]:
    """The segments, by their share of the trouble, and the counts of all rows. `split` counts the rows again."""
    contrast.learn((each.counts for each in columns.values()), total)
    if not (leads := _leads(contrast, columns, total)):
        return [], total
    cells, bars = _of_one_column(leads, columns, total) or split(leads), _bars(contrast, columns, total)
    singles = [(each,) for each in range(len(leads))]
    pairs = [(one, other) for one, other in combinations(range(len(leads)), 2) if leads[one][0] != leads[other][0]]
    # A few sharp pairs may not add up to an explanation where a plain value does.
    found = _choose(contrast, cells, [*singles, *pairs], bars) or _choose(contrast, cells, singles, bars)
    segments = [
        Segment(tuple(leads[each] for each in own), cells.counts[cells.has[[*own]].all(0)].sum(0)) for own in found
    ]
    segments.sort(key=lambda each: -round(float(contrast.weights(each.counts).trouble), 6))
    return segments, cells.counts.sum(0)


def _of_one_column(leads: Sequence[Value], columns: Mapping[str, Values], total: Numbers) -> Cells | None:
    """Such leads share no row, so their counts are known already."""
    values = columns[leads[0][0]]
    if len({name for name, _ in leads}) > 1 or not values.is_complete:
        return None
    counts = values.counts[[values.texts.index(text) for _, text in leads]]
    return Cells(np.eye(len(leads), len(leads) + 1, dtype=bool), np.vstack([counts, total - counts.sum(0)]))


def _leads(contrast: Contrast, columns: Mapping[str, Values], total: Numbers) -> list[Value]:
    """The values that could be a segment, or half of one, in the order of their columns."""
    whole, found = contrast.weights(total), []
    if not whole.trouble > 0:
        return []
    for place, (name, values) in enumerate(columns.items()):
        own, scores = contrast.weights(values.counts), contrast.scores(values.counts, total - values.counts)
        could_be = (own.trouble >= _LEAST_SHARE * whole.trouble) & (own.rows >= FEWEST_ROWS)
        could_be &= (scores > _STANDS_OUT) if whole.rows > _MANY_ROWS else (own.rows < whole.rows) | (scores > 0)
        for each in map(int, np.flatnonzero(could_be)):
            text = values.texts[each]
            found.append((-round(scores[each], 6), (place, text is None, text or ""), (name, text)))
    kept, kinds = [], Counter[str]()
    for _, order, value in sorted(found)[:_MOST_LEADS]:
        kinds[value[0]] += 1
        if math.prod(each + 1 for each in kinds.values()) > _MOST_CELLS:
            break
        kept.append((order, value))
    return [value for _, value in sorted(kept)]


def _bars(contrast: Contrast, columns: Mapping[str, Values], total: Numbers) -> tuple[float, float]:
    """The least score of a single value, and of a pair. By chance, a candidate passes x once in e^x times at most."""
    most = float(contrast.weights(total).rows) / FEWEST_ROWS
    sizes = [
        int((contrast.weights(each.counts).rows >= FEWEST_ROWS).sum()) if each.is_complete else most
        for each in columns.values()
    ]
    pairs = sum(min(one * other, most) for one, other in combinations(sizes, 2))
    return math.log(max(sum(sizes), 1) / _CHANCE), math.log(max(pairs, 1) / _CHANCE)


def _choose(
    contrast: Contrast, cells: Cells, candidates: Sequence[tuple[int, ...]], bars: tuple[float, float]
) -> list[tuple[int, ...]]:
    """The best, then the best in the rows that it leaves, and so on; and of those, as many as do the job."""
    masks = np.array([cells.has[[*each]].all(0) for each in candidates])
    is_pair = np.array([len(each) > 1 for each in candidates])
    trouble = contrast.weights(cells.counts.sum(0)).trouble
    left = np.ones(len(cells.counts), bool)
    chosen: list[int] = []
    while len(chosen) < _MOST_SEGMENTS:
        inside, outside = (masks & left) @ cells.counts, (~masks & left) @ cells.counts
        own, scores = contrast.weights(inside), contrast.scores(inside, outside).round(6)
        bar = np.where(is_pair, bars[1], bars[0]) * contrast.unsteadiness(inside, outside)
        fits = (own.rows >= FEWEST_ROWS) & (own.trouble >= _LEAST_SHARE * trouble) & (scores > bar)
        if not fits.any():
            break
        if not chosen:  # one that does the job alone is simpler than several
            alone = [
                bool(fit) and _explain(contrast, cells.counts, mask[None])
                for fit, mask in zip(fits, masks, strict=True)
            ]
            fits = np.array(alone) if any(alone) else fits
        single, pair = (np.where(fits & each, scores, 0) for each in (~is_pair, is_pair))
        is_clear = pair.max() > single.max() + max(_CLEAR_GAIN, _CLEAR_GAIN_SHARE * single.max())
        best = int((pair if is_clear else single).argmax())
        if any(masks[best][masks[each]].all() for each in chosen):  # what is left only lies around an earlier one
            break
        chosen.append(best)
        left &= ~masks[best]
    while chosen and not _explain(contrast, cells.counts, masks[chosen]):
        chosen.pop()
    if chosen and contrast.is_beside_the_point(masks[chosen].any(0) @ cells.counts, cells.counts.sum(0)):
        return []
    return [candidates[each] for each in chosen]


def _explain(contrast: Contrast, counts: Numbers, masks: _Mask) -> bool:
    """Whether these hold most of the trouble and few of the others, and each is far worse than what they leave."""
    covered = np.logical_or.accumulate(masks)
    added = masks & ~np.vstack([np.zeros_like(masks[0]), covered[:-1]])
    parts = (np.ones_like(masks[0]), covered[-1], ~covered[-1], added)
    whole, together, rest, each = (contrast.weights(part @ counts) for part in parts)
    if not (whole.trouble > 0 and rest.others > 0):
        return False
    share = float(together.trouble / whole.trouble)
    are_few = contrast.are_few(float(together.others / (together.others + rest.others)), share, len(masks))
    are_worse = (each.trouble * rest.others >= _LEAST_ODDS * rest.trouble * each.others).all()
    return bool(share > 0.5 and are_few and are_worse)
