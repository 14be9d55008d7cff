"""A run's distribution beside the usual one, for pages to draw."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from checkmill.checks.drift.aspects import NULL, Sample, Value, aspects_of, day_curves, of_counts, sample_of, show_text
from checkmill.checks.drift.check import usual_depth
from checkmill.checks.drift.curves import Curve, pooled_quantiles, show_day
from checkmill.checks.drift.cycles import timeline_of
from checkmill.checks.drift.distances import Comparison, Setting
from checkmill.checks.drift.judging import large_enough
from checkmill.wording import show_number

_MOST_BARS = 12
_RUNS_OF_A_CHOICE = 7
"""The latest so many decide which texts and ranges get a bar."""
_FEWEST_NAMED = 10
"""Rows in all of those. Pages always show the picture, and a rarer text may be one person's."""


class Bar(NamedTuple):
    label: str
    share: float
    """Of the run's rows, from 0 to 1."""
    usual: float


class _Rows(NamedTuple):
    label: str
    counts: Sequence[float]
    """In each run."""
    value: Value | tuple[()] = ()
    """If they all have the same."""


def bars(date: datetime, profile: str, earlier: Sequence[tuple[datetime, str]]) -> list[Bar]:
    """Ranges of numbers and of dates in order, then the commonest texts, then the nulls. Every row is in one bar.

    `earlier` has the profiles of earlier runs, in any order. With none, every usual share is 0.
    """
    runs = sorted(each for each in earlier if each[0] < date)
    runs = [*large_enough(runs[-usual_depth([day for day, _ in runs]) :], profile)]
    samples = [*(sample_of(each) for _, each in runs), sample_of(profile)]
    days, origin = day_curves(samples)
    found = [
        *_ranges([each.numbers for each in samples], show_number),
        *(each._replace(value=()) for each in _ranges(days, partial(show_day, origin=origin))),
        *_texts(samples),
        _Rows(NULL, [each.profile.nulls for each in samples], None),
    ]
    usual = _usual(found, samples, Setting(timeline_of([day for day, _ in runs], date))) if runs else [0.0] * len(found)
    drawn = (Bar(each.label, each.counts[-1] / samples[-1].rows, own) for each, own in zip(found, usual, strict=True))
    return [each for each in drawn if each.share or each.usual]


def _usual(found: Sequence[_Rows], samples: Sequence[Sample], setting: Setting) -> list[float]:
    """A value that the check watches has the very share that its message would give."""
    watched = {
        value: share
        for aspect in islice(aspects_of(samples, len(samples) - 1), 2)
        if aspect.values
        for value, share in zip(aspect.values, Comparison(aspect, setting).usual.tolist(), strict=True)
        if share > 1.01 * aspect.resolution or not aspect.resolution
    }
    labels, counts, values = zip(*found, strict=True)
    together = of_counts([*zip(*counts, strict=True)], np.array([each.rows for each in samples], float), labels)
    shares = Comparison(together, setting).usual.tolist()
    return [watched.get(value, share) for value, share in zip(values, shares, strict=True)]


def _ranges(curves: Sequence[Curve], show: Callable[[float], str]) -> Iterator[_Rows]:
    latest = curves[-_RUNS_OF_A_CHOICE - 1 :]
    values = np.unique(np.concatenate([each.values for each in latest])).tolist()
    if len(values) <= _MOST_BARS:
        ends = np.array([np.nextafter(values, -np.inf), values])
        counts = np.array([np.diff([*map(each.at_most, ends)], axis=0)[0] for each in curves]).T
        yield from map(_Rows, map(show, values), counts.tolist(), values)
        return
    cuts = pooled_quantiles(latest[:-1] if any(each.size for each in latest[:-1]) else latest, np.arange(1, 10) / 10)
    shown = [*map(show, cuts.tolist())]
    labels = [f"up to {shown[0]}", *(f"over {low}, up to {high}" for low, high in pairwise(shown)), f"over {shown[-1]}"]
    yield from map(_Rows, labels, np.diff([[0, *each.at_most(cuts), each.size] for each in curves]).T.tolist())


def _texts(samples: Sequence[Sample]) -> Iterator[_Rows]:
    latest = samples[-_RUNS_OF_A_CHOICE - 1 :]

    def greatest(text: str) -> float:
        *before, share = (each.profile.values.get(text, 0) / each.rows for each in latest)
        return max(share, median(before or [0.0]))

    rows = sum((Counter(each.profile.values) for each in latest), Counter[str]())
    texts = (text for text, times in rows.items() if times >= _FEWEST_NAMED)
    named = sorted(texts, key=greatest, reverse=True)[:_MOST_BARS]
    for text in named:
        yield _Rows(show_text(text), [each.profile.values.get(text, 0) for each in samples], text)
    others = [each.texts - sum(each.profile.values.get(text, 0) for text in named) for each in samples]
    yield _Rows("other values", others)
