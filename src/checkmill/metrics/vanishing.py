"""Which groups of a row count are missed when a run has no rows of them."""

from collections.abc import Container, Sequence
from datetime import datetime

from checkmill.frozen import frozen
from checkmill.groups import Group
from checkmill.metrics.past import Past

_RECENT_RUNS = 14
"""Whole weeks, so that for daily runs no weekday counts more than another."""
_FEWEST_RUNS = 5
"""A younger group is taken to be this old, so that one that came once or twice is not missed when it goes."""


@frozen
class RecentRuns:
    """What `vanished_groups` reads of a metric's history."""

    id: str

    def reach(self, reference_date: datetime) -> tuple[int, datetime | None]:
        return _RECENT_RUNS, None

    def runs_needed(self, dates: Sequence[datetime], results: Sequence[float], threshold: float | None) -> int:
        return 0


def vanished_groups(past: Past, metric_id: str, with_rows: Container[Group]) -> dict[Group, float]:
    """The other groups that had rows in most of their recent runs, each with its usual number of rows."""
    series = past.groups(metric_id)
    absent = [place for place, group in enumerate(series.groups) if group not in with_rows]
    if not absent:
        return {}
    import numpy as np

    without_rows = (point.reference_date for point in past.results(metric_id)[-_RECENT_RUNS:] if not point.result)
    runs = sorted({*series.dates[-_RECENT_RUNS:], *without_rows})[-_RECENT_RUNS:]
    ages = np.array([len(runs) - runs.index(date) for date in series.dates[-_RECENT_RUNS:] if date >= runs[0]])
    if not len(ages):
        return {}
    rows = series.rows[absent, -len(ages) :]
    own_runs = np.maximum(((rows > 0) * ages).max(axis=1), min(_FEWEST_RUNS, len(runs)))
    missed = np.flatnonzero(2 * (rows > 0).sum(axis=1) > own_runs)
    if not len(missed):
        return {}
    usual = np.nanmedian(np.where(rows[missed] > 0, rows[missed], np.nan), axis=1)
    return {series.groups[absent[place]]: size for place, size in zip(missed.tolist(), usual.tolist(), strict=True)}
