"""Forecasts from a series of results."""

import itertools
import statistics
import threading
import warnings
from collections.abc import Sequence
from datetime import datetime

from checkmill.history import Point

# Warning filters are global, and fitting warns freely.
_ONE_FIT_AT_A_TIME = threading.Lock()


def linear_forecast(points: Sequence[Point], at: datetime) -> float:
    """Least squares on time. Time counts from `at`, so the intercept is the answer."""
    days = [(point.reference_date.timestamp() - at.timestamp()) / 86_400 for point in points]
    return statistics.linear_regression(days, [point.result for point in points]).intercept


def arima_forecast(values: Sequence[float], p: int, d: int, q: int) -> float:
    """The next step, by exact maximum likelihood. Only a series that is not differenced has a constant term."""
    base = 0.0
    for _ in range(d):
        base += values[-1]
        values = [later - earlier for earlier, later in itertools.pairwise(values)]
    centre = 0.0 if d else statistics.fmean(values)
    if p == q == 0:
        return base + centre
    if len(set(values)) == 1:  # with no variance there is no likelihood to maximise
        return base + values[-1]
    # The optimiser's tolerances assume values near 1.
    scale = max(abs(value - centre) for value in values)
    scaled = [(value - centre) / scale for value in values]
    with _ONE_FIT_AT_A_TIME, warnings.catch_warnings():
        from statsmodels.tsa.arima.model import ARIMA

        warnings.simplefilter("ignore")
        fitted = ARIMA(scaled, order=(p, 0, q), trend="n" if d else "c").fit()
        return base + centre + scale * float(fitted.forecast(1)[0])
