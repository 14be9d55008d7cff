"""What trend metrics and checks may ask of the storage."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

MetricKind = Literal["regular", "composed", "trend"]


@dataclass(frozen=True)
class Reach:
    """How far back one metric is needed: its latest `count` results, and also all from `since`, included."""

    kind: MetricKind
    count: int = 0
    since: datetime | None = None


@dataclass(frozen=True)
class Point:
    reference_date: datetime
    result: float


class History(Protocol):
    """`series` and `previous_ranks` see only results strictly before `before`, and leave NaN out before counting.

    Each makes a few queries for all the metrics together, and its cost does not grow with older history,
    even for a metric that has none.
    """

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        """For each metric id, exactly the results within its reach, oldest first."""

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        """For each `topN` metric, the values of its latest run in order of rank; none if it has no such run."""

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        """The `compared_threshold` of each of these checks that the run of this date has."""
