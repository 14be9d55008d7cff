"""A run's distribution beside the usual one, for pages to draw."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from checkmill.checks.drift.aspects import NULL, Sample, day_curves, sample_of, show_text
from checkmill.checks.drift.curves import Curve, pooled_quantiles, show_day
from checkmill.wording import show_number

_MOST_BARS = 12
_RUNS_COMPARED, _FEWEST_ALIKE = 7, 3
_WEEK = timedelta(days=7)


class Bar(NamedTuple):
    label: str
    share: float
    """Of the run's rows, from 0 to 1."""
    usual: float


def bars(date: datetime, profile: str, earlier: Sequence[tuple[datetime, str]]) -> list[Bar]:
    """Ranges of numbers and of dates in order, then the commonest texts, then the nulls. Every row is in one bar.

    `earlier` has the profiles of earlier runs, in any order. With none, every usual share is 0.
    """
    samples = [sample_of(each) for each in (*_comparable(date, earlier), profile)]
    days, origin = day_curves(samples)
    counts = [
        *_ranges([each.numbers for each in samples], show_number),
        *_ranges(days, partial(show_day, origin=origin)),
        *_texts(samples),
        (NULL, [each.profile.nulls for each in samples]),
    ]
    found = []
    for label, own in counts:
        *before, share = (float(rows / each.rows) for rows, each in zip(own, samples, strict=True))
        found.append(Bar(label, share, median(before or [0.0])))
    return [each for each in found if each.share or each.usual]


def _comparable(date: datetime, earlier: Sequence[tuple[datetime, str]]) -> list[str]:
    """The latest few at the same time of the week or, if those are too few, at any time."""
    runs = sorted(each for each in earlier if each[0] < date)
    step = min((later[0] - run[0] for run, later in pairwise(runs)), default=_WEEK)
    slack = max(min(step, timedelta(days=1)) / 2, timedelta(minutes=1))
    alike = [each for each in runs if (date - each[0] + slack) % _WEEK < 2 * slack]
    return [profile for _, profile in (alike if len(alike) >= _FEWEST_ALIKE else runs)[-_RUNS_COMPARED:]]


def _ranges(curves: Sequence[Curve], show: Callable[[float], str]) -> Iterator[tuple[str, Sequence[float]]]:
    values = np.unique(np.concatenate([each.values for each in curves]))
    if len(values) <= _MOST_BARS:
        cuts, labels = values[:-1], [*map(show, values.tolist())]
    else:
        usual = curves[:-1] if any(each.size for each in curves[:-1]) else curves
        cuts = pooled_quantiles(usual, np.arange(1, 10) / 10)
        ends = [*map(show, cuts.tolist())]
        labels = [
            f"up to {ends[0]}",
            *(f"over {low}, up to {high}" for low, high in pairwise(ends)),
            f"over {ends[-1]}",
        ]
    counts = np.diff([[0, *each.at_most(cuts), each.size] for each in curves]).T
    yield from zip(labels, counts.tolist(), strict=False)


def _texts(samples: Sequence[Sample]) -> Iterator[tuple[str, Sequence[float]]]:
    greatest: Counter[str] = Counter()
    for text in dict.fromkeys(text for each in samples for text in each.profile.values):
        *before, share = (each.profile.values.get(text, 0) / each.rows for each in samples)
        greatest[text] = max(share, median(before or [0.0]))  # type: ignore[assignment]
    named = [text for text, _ in greatest.most_common(_MOST_BARS)]
    for text in named:
        yield show_text(text), [each.profile.values.get(text, 0) for each in samples]
    yield "other values", [each.texts - sum(each.profile.values.get(text, 0) for text in named) for each in samples]
