"""Put a range around the next forecast of each series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from checkmill.checks.anomaly.arrays import Flags, Floats, Indexes, count, only, padded, spread
from checkmill.checks.anomaly.cycles import Cycle, Timeline
from checkmill.checks.anomaly.groups import Grouping, Widening
from checkmill.checks.anomaly.models import Fits, Models
from checkmill.checks.anomaly.scales import NOTHING, SMALL_COUNT, Series

_RECENT, _LATEST = 21, 3
_MOST_DRAWN = 2.5
_OWN_CENTRES = 5
"""The ranges that come before those of a question's levels."""
_PAST_AN_EXTREME = 0.5
_NEGLIGIBLE = 1e-4
"""A bound of a share that is this part of its forecast is as good as 0."""


class Observed(NamedTuple):
    """A series' finite results, oldest first, and then the one being judged."""

    timeline: Timeline
    results: Floats
    rows: Floats | None
    """For a group: how many rows each rests on."""
    places: Indexes
    """Those of their runs, which count back from the end: -1 is the one being judged."""

    def part(self, positions: Sequence[int] | Indexes) -> "Observed":
        if len(positions) == len(self.results):
            return self
        kept = np.array(positions)
        rows = None if self.rows is None else self.rows[kept]
        return Observed(self.timeline.part(kept), self.results[kept], rows, self.places[kept])


class Question(NamedTuple):
    """What is expected of the last of these results, going by those before it?"""

    observed: Observed
    deviations: float
    grouping: Grouping
    needs_cycle: bool = False
    allows_for_gap: bool = True
    narrowed: float = 1.0
    """The part of the range that is wanted."""
    levels: Sequence[float] = ()
    """Other results than the forecast, around each of which a range is wanted too."""
    extremes: Sequence[float] = ()
    """Likewise, but each is the farthest of several results, noise and all, so its range is narrower."""
    since_mark: int = 0
    """How many of the latest results go back to one that is marked as normal."""


class Range(NamedTuple):
    lower: float
    upper: float
    basis: str
    """The end of a sentence that says what the range goes by."""


@dataclass(frozen=True)
class Expectation:
    ranges: Sequence[Range]
    """The one that is expected, then any others that a recent change makes plausible."""
    changed_place: Range | None
    """The one of them that takes a change at this place in the cycle to be lasting."""
    cycle: Cycle | None
    is_unsettled: bool
    """One of the latest results was far enough from its forecast that it may have failed."""
    around: Sequence[Range]
    """One for each of the question's `levels`, and then of its `extremes`."""
    marked_levels: Sequence[Range]
    """If the results since a mark have all been far from their forecasts: where the marked change would go on."""


def expectations(questions: Sequence[Question]) -> list[Expectation]:
    width = max(len(each.observed.results) for each in questions)
    results = padded([each.observed.results for each in questions], width, np.nan)
    results[:, -1] = np.nan
    steps = padded([each.observed.timeline.steps for each in questions], width, np.nan)
    widening = Widening(
        np.array([each.deviations for each in questions]),
        [each.grouping for each in questions],
        [each.observed.rows for each in questions],
    )
    series = Series(results, widening.is_share, widening.is_count)
    may_rest = np.fmin.reduce(np.abs(results), axis=1) < np.fmax.reduce(np.abs(results), axis=1) / 10
    offered = [_cycles_to_try(*each) for each in zip(questions, may_rest.tolist(), strict=True)]
    fits, is_wild = Models(series, series.likeliest_scales(widening.one_row), steps, offered).best()
    cycles = [own[chosen] for own, chosen in zip(offered, fits.cycle.tolist(), strict=True)]

    usual_margin = _margin(fits, series, widening, cycles, np.array([each.narrowed for each in questions]))
    # The level may have wandered while the job did not run.
    missed = np.maximum(-steps[:, -2] - 1, 0) * [each.allows_for_gap for each in questions]
    margin = usual_margin * np.sqrt(1 + missed * fits.level_pace**2)
    centres, reaches = _centres(fits, series, questions, margin)
    lower, upper = _ranges(fits, series, widening, centres, reaches, is_wild, np.array([not cycle for cycle in cycles]))
    is_unsettled = np.fmax.reduce(np.abs(fits.forecasts.errors[:, -1 - _LATEST :]), axis=1) > usual_margin / 2
    return list(map(_expectation, questions, lower.tolist(), upper.tolist(), cycles, is_unsettled.tolist()))


def _cycles_to_try(question: Question, may_rest: bool) -> Sequence[Cycle | None]:
    timeline, results, *_ = question.observed
    cycles = [cycle for cycle in timeline.cycles if cycle.can_forecast]
    needs_cycle = question.needs_cycle or (may_rest and any(_rests_in(cycle, results[:-1]) for cycle in cycles))
    return cycles if cycles and needs_cycle else [None, *cycles]


def _rests_in(cycle: Cycle, results: Floats) -> bool:
    """Whether the last two cycles were near 0 at the same few places. Without the cycle, a range holds both levels."""
    sizes, places = np.abs(results[-2 * cycle.length :]).tolist(), cycle.places[:-1][-2 * cycle.length :].tolist()
    usual = sorted(sizes)[len(sizes) // 2]
    if usual < SMALL_COUNT and all(size % 1 == 0 for size in sizes):
        return False
    low = [place for place, size in zip(places, sizes, strict=True) if size < usual / 10]
    high = [place for place, size in zip(places, sizes, strict=True) if size >= usual / 10]
    return bool(low) and set(low).isdisjoint(high) and len(low) >= 2 * len(set(low))


def _margin(fits: Fits, series: Series, widening: Widening, cycles: Sequence[Cycle | None], narrowed: Floats) -> Floats:
    """Half the width of each range, on its scale."""
    value, unit = fits.scales.back(fits.forecasts.expected[:, -1:]), series.unit[:, None]
    noises = np.column_stack(
        (
            series.likely_noise(value[:, 0]),
            widening.least_noise[:, None] * np.abs(value),
            widening.sampling_noise(value * unit) / unit,
        )
    )
    usual, least, least_in_group, sampling = (fits.scales.forward(value + noises) - fits.scales.forward(value)).T
    deviation = _past_deviation(fits)
    # A quiet spell understates what real data does next, so a tiny deviation is drawn towards a usual one.
    drawn = np.minimum(np.sqrt(deviation * usual), _MOST_DRAWN * deviation)
    deviation = np.fmax.reduce([deviation, drawn, least, least_in_group])
    # Few errors tell the deviation poorly. This is the start of the series for Student's quantile.
    freedom = np.maximum(count(fits.forecasts.errors) - [each.places_with_peers if each else 1 for each in cycles], 1)
    for_few_errors = 1 + ((narrowed * widening.normal) ** 2 + 1) / (4 * freedom)
    return narrowed * widening.margin(deviation, sampling) * for_few_errors  # type: ignore[no-any-return]


def _past_deviation(fits: Fits) -> Floats:
    errors, expected, floor = fits.forecasts.errors, fits.forecasts.expected, fits.patterns.floor
    is_known = ~np.isnan(errors)
    known_so_far = is_known.cumsum(axis=1)
    known = known_so_far[:, -1:]
    # Noise may have grown of late, or be greater where the series is as high or low as it should be now.
    recent = only(errors, known_so_far > known - _RECENT)
    by_likeness = only(np.abs(expected - expected[:, -1:]), is_known).argsort(kind="stable")
    alike = errors[np.arange(len(errors))[:, None], by_likeness]
    alike = only(alike, np.arange(errors.shape[1]) < np.maximum(_RECENT, known // 8))
    deviation = np.maximum(spread(recent, floor, trusted=0.5), spread(alike, floor, trusted=0.5))
    return np.maximum(deviation, fits.deviation())


def _centres(fits: Fits, series: Series, questions: Sequence[Question], margin: Floats) -> tuple[Floats, Floats]:
    """For each series, on its scale: the forecast, its former level, its last two cycles, and then any other levels.

    With them comes how far the range of each reaches.
    A change that may yet prove an incident gives two narrow ranges, rather than one wide one. NaN stands for none.
    """
    expected, (before_last, last) = fits.forecasts.expected[:, -1], fits.patterns.lately.T
    has_moved = (np.abs(before_last - last) <= margin) & (np.minimum(np.abs(before_last), np.abs(last)) > margin / 2)
    centres = np.column_stack((expected, fits.forecasts.former, only(expected + (before_last + last) / 2, has_moved)))
    if not any(each.levels or each.extremes or each.since_mark for each in questions):
        return centres, margin[:, None]
    marked = np.full((len(questions), 2), np.nan)
    levels = np.full((len(questions), max(len(each.levels) + len(each.extremes) for each in questions)), np.nan)
    parts = np.ones((len(questions), _OWN_CENTRES + levels.shape[1]))
    forecasts = fits.scales.back(fits.forecasts.expected)
    for row, question in enumerate(questions):
        own = [*question.levels, *question.extremes]
        levels[row, : len(own)], parts[row, _OWN_CENTRES + len(question.levels) :] = own, _PAST_AN_EXTREME
        since = slice(-1 - question.since_mark, -1)
        if question.since_mark and (np.abs(fits.forecasts.errors[row, since]) > margin[row] / 2).all():
            marked[row] = _going_on(series.values[row, since], forecasts[row, since], forecasts[row, -1])
    others = fits.scales.forward(np.column_stack((marked, series.held(levels))))
    return np.column_stack((centres, others)), parts * margin[:, None]


def _going_on(values: Floats, forecasts: Floats, forecast: float) -> tuple[float, float]:
    """The next result, if it is as far from its forecast as the first of these: in proportion, and by the amount.

    There is none if they have left its side. On a weekend's result alone, the two cannot be told apart.
    """
    if len(set(np.sign(values - forecasts).tolist())) > 1:
        return np.nan, np.nan
    by_amount = forecast + values[0] - forecasts[0]
    in_proportion = forecast * values[0] / forecasts[0] if min(forecasts[0], forecast) > 0 else by_amount
    return in_proportion, by_amount if by_amount * in_proportion > 0 else in_proportion


def _ranges(
    fits: Fits, series: Series, widening: Widening, centres: Floats, reach: Floats, is_wild: Flags, has_no_cycle: Flags
) -> tuple[Floats, Floats]:
    lower, middle, upper = (fits.scales.back(centres + side * reach) for side in (-1, 0, 1))
    lower = np.where(series.is_share[:, None] & (lower < _NEGLIGIBLE * middle), np.minimum(lower, 0), lower)
    # The root's range reaches 0, but only a share comes to that by chance.
    lower = np.where((is_wild & ~series.is_share)[:, None], np.maximum(lower, NOTHING * middle), lower)
    least = 2 * np.maximum(series.grain, series.usual_event() * has_no_cycle)[:, None]
    below, above = np.array(widening.least_reach(middle * series.unit[:, None])) / series.unit[:, None]
    return series.bounds(
        np.minimum(lower, middle - np.maximum(least, below)), np.maximum(upper, middle + np.maximum(least, above))
    )


def _expectation(
    question: Question, lower: list[float], upper: list[float], cycle: Cycle | None, is_unsettled: bool
) -> Expectation:
    basis = f" with {cycle.name}" if cycle else ""
    endings = ("", ", at its former level", ", as in its last two cycles")
    expected, former, changed_place = (
        Range(low, high, basis + ending) if low <= high or not ending else None
        for low, high, ending in zip(lower, upper, endings, strict=False)
    )
    ranges = [each for each in (expected, former, changed_place) if each]
    others = list(zip(lower[3:], upper[3:], strict=True))
    marked = [Range(low, high, f"{basis}, at the level marked as normal") for low, high in others[:2] if low <= high]
    around = [Range(low, high, basis) for low, high in others[2 : 2 + len(question.levels) + len(question.extremes)]]
    return Expectation(ranges, changed_place, cycle, is_unsettled, around, marked)
