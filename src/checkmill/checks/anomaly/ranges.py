"""Choose the model that would have forecast a series best, and put a range around its next forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

import numpy as np

from checkmill.checks.anomaly.cycles import cycles, usual_step
from checkmill.checks.anomaly.forecast import INCIDENT, Forecast, Pace, Pattern, Peers, forecast, pattern, spread
from checkmill.checks.anomaly.scales import SMALL_COUNT, Floats, Scale, Series, quantile
from checkmill.history import Point
from checkmill.syntax.durations import Duration

_PACES = (Pace(0.3, 0), Pace(0.08, 0), Pace(0.9, 0), Pace(0.6, 0.2))
_FEWEST_WITH_PEERS = 10
_RECENT, _LATEST = 21, 3
_WORTH_A_CHANGE = 7
"""Twice the log of the likelihood ratio that a model needs over a simpler or likelier one."""
_MISSED_CYCLE = 12
"""A level that jumps every weekend has few errors, but they are large, and each is an alarm."""
_MOST_DRAWN = 2.5
_WILD = 1.75
"""The ratio to the forecast that one standard deviation of a wild series reaches."""


class Range(NamedTuple):
    lower: float
    upper: float
    basis: str
    """The end of a sentence that says what the range goes by."""


@dataclass(frozen=True)
class Outlook:
    ranges: Sequence[Range]
    """The one that is expected, then any others that a recent change makes plausible."""
    changed_place: Range | None
    """The one of them that takes a change at this place in the cycle to be lasting."""
    has_cycle: bool
    is_unsettled: bool
    """One of the latest results was far enough from its forecast that it may have failed."""


@dataclass(frozen=True)
class _Model:
    scale: Scale
    peers: Peers | None = None
    pace: Pace = _PACES[0]


@dataclass(frozen=True)
class _Fit:
    model: _Model
    pattern: Pattern
    forecast: Forecast
    errors: Floats
    floor: float
    """The size of an error that is always noise."""


def outlook(
    points: Sequence[Point],
    date: datetime,
    season: str | Duration,
    deviations: float,
    *,
    allows_for_gap: bool = True,
    needs_cycle: bool = False,
) -> Outlook:
    """What to expect on `date`. The results are finite."""
    dates = [*(point.reference_date for point in points), date]
    seconds = [each.timestamp() for each in dates]
    step = usual_step(seconds[:-1])
    steps = (np.array(seconds) - seconds[-1]) / step
    all_peers = [peers for peers in map(Peers, cycles(dates, step, season)) if _can_forecast(peers)]
    with np.errstate(all="ignore"):
        results = np.array([point.result for point in points], dtype=float)
        series = Series(results)
        needs_cycle = needs_cycle or any(_rests_in(peers, results) for peers in all_peers)
        fit = _best_fit(
            series, steps, all_peers if all_peers and (needs_cycle or season != "auto") else [None, *all_peers]
        )
        # The level may have wandered while the job did not run.
        missed = max(-steps[-2] - 1, 0) * allows_for_gap
        usual_margin = _margin(fit, series, deviations)
        margin = usual_margin * (1 + missed * fit.model.pace.level**2) ** 0.5
        basis = f" with {fit.model.peers.name}" if fit.model.peers else ""
        rests = not fit.model.peers and not quantile(series.values, 0.5)
        least = 2 * max(series.grain, series.usual_event if rests else 0)

        def around(centre: float, words: str) -> Range:
            lower, middle, upper = fit.model.scale.back(centre + np.array([-margin, 0, margin])).tolist()
            if share := fit.model.scale.least_share:
                lower = max(lower, share * middle)
            return Range(*series.bounds(min(lower, middle - least), max(upper, middle + least)), basis + words)

        # A change that may yet prove an incident gives two narrow ranges, rather than one wide one.
        expected, lately, changed_place = float(fit.forecast.expected[-1]), fit.pattern.lately, None
        ranges = [around(expected, "")]
        if fit.forecast.former is not None:
            ranges.append(around(fit.forecast.former, ", at its former level"))
        if len(lately) == 2 and abs(lately[0] - lately[1]) <= margin and min(map(abs, lately)) > margin / 2:
            changed_place = around(expected + sum(lately) / 2, ", as in its last two cycles")
            ranges.append(changed_place)
        is_unsettled = bool((np.abs(fit.errors[-_LATEST:]) > usual_margin / 2).any())
    return Outlook(ranges, changed_place, bool(fit.model.peers), is_unsettled)


def _can_forecast(peers: Peers) -> bool:
    sizes = np.bincount(peers.phases[:-1], minlength=peers.count)
    return bool(sizes[peers.phases[-1]] and sizes[sizes > 1].sum() >= _FEWEST_WITH_PEERS)


def _rests_in(peers: Peers, results: Floats) -> bool:
    """Whether the last two cycles were near 0 at the same few places. Without the cycle, a range holds both levels."""
    sizes, phases = np.abs(results[-2 * peers.count :]), peers.phases[:-1][-2 * peers.count :]
    usual = quantile(sizes, 0.5)
    is_low = sizes < usual / 10
    is_small_count = usual < SMALL_COUNT and (sizes == np.round(sizes)).all()
    is_same = set(phases[is_low]).isdisjoint(phases[~is_low]) and is_low.sum() >= 2 * len(set(phases[is_low]))
    return bool(is_low.any() and is_same and not is_small_count)


def _best_fit(series: Series, steps: Floats, all_peers: Sequence[Peers | None]) -> _Fit:
    """One choice at a time, which takes a quarter of the fits that all their combinations would."""
    middle = quantile(series.values, 0.5)

    @cache
    def prepared(scale: Scale, peers: Peers | None) -> tuple[Floats, Pattern, float]:
        values = scale.forward(series.values)
        low, high = scale.forward(np.array([middle, middle + 2 * series.grain])).tolist()
        return values, pattern(values, steps, peers), max(high - low, 1e-13)

    @cache
    def fitted(model: _Model) -> _Fit:
        values, shape, floor = prepared(model.scale, model.peers)
        made = forecast(values, shape.added, model.pace, floor)
        return _Fit(model, shape, made, values - made.expected[:-1], floor)

    def best(models: Sequence[_Model], worst: float = INCIDENT) -> _Model:
        return _least_wrong([fitted(each) for each in models], worst).model

    scales = series.scales()
    model = best([_Model(scales[0], peers) for peers in all_peers], _MISSED_CYCLE)
    model = best([replace(model, scale=scale) for scale in scales])
    fit = fitted(best([replace(model, pace=pace) for pace in _PACES]))
    if model.scale.when_wild and _is_wild(fit):
        return fitted(best([replace(model, scale=model.scale.when_wild, pace=pace) for pace in _PACES]))
    return fit


def _is_wild(fit: _Fit) -> bool:
    deviation = spread(fit.errors[~np.isnan(fit.errors)], fit.floor)
    usual, high = fit.model.scale.back(np.array([0, deviation]))
    return bool(high > _WILD * usual)


def _least_wrong(fits: Sequence[_Fit], worst: float) -> _Fit:
    """By squared errors, none counting for more than `worst` deviations. A later fit must be clearly better."""
    best = fits[0]
    for fit in fits[1:]:
        errors = np.abs([best.errors, fit.errors])
        errors = errors[:, ~np.isnan(errors).any(axis=0)]
        price = max(worst * min(spread(each, best.floor) for each in errors), 2 * best.floor)
        held, offered = (np.minimum(errors, price) ** 2).sum(axis=1) + 1e-24
        if errors.shape[1] * math.log(held / offered) > _WORTH_A_CHANGE:
            best = fit
    return best


def _margin(fit: _Fit, series: Series, deviations: float) -> float:
    known = ~np.isnan(fit.errors)
    errors, peers = fit.errors[known], fit.model.peers
    # Noise may have grown of late, or be greater where the series is as high or low as it should be now.
    likeness = np.abs(fit.forecast.expected[:-1][known] - fit.forecast.expected[-1])
    alike = np.argsort(likeness, kind="stable")[: max(_RECENT, len(errors) // 8)]
    deviation = max(spread(each, fit.floor, trusted=0.5) for each in (errors[-_RECENT:], errors[alike]))
    deviation = max(deviation, spread(errors, fit.floor))
    scale, centre = fit.model.scale, fit.forecast.expected[-1:]
    expected = scale.back(centre)
    usual, least = scale.forward(expected + series.likely_noise(float(expected[0]))) - scale.forward(expected)
    # A quiet spell understates what real data does next, so a tiny deviation is drawn towards a usual one.
    deviation = max(deviation, min((deviation * usual) ** 0.5, _MOST_DRAWN * deviation), least)
    # Few errors tell the deviation poorly. This is the start of the series for Student's quantile.
    freedom = max(len(errors) - (len(set(peers.phases[:-1][known].tolist())) if peers else 1), 1)
    return deviation * deviations * (1 + (deviations**2 + 1) / (4 * freedom))
