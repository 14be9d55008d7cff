"""What trend metrics and checks may ask of the storage."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol

from checkmill.feedback import Feedback
from checkmill.frozen import frozen
from checkmill.groups import Group

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MetricKind = Literal["regular", "composed", "trend"]

SeenColumns = Sequence[tuple[str, str]]
"""The names and types that a source had in one run."""

Profiles = Mapping[datetime, Mapping[Group, str]]
"""By date, oldest first: the profile of the whole source, and that of each group."""


def columns_text(columns: SeenColumns) -> str:
    """As a `columnsUnchanged` check stores them, for its `expected`."""
    return json.dumps(columns, ensure_ascii=False)


def columns_in(expected: str) -> SeenColumns | None:
    """None for what any other load check stores, and for a run that could not read its source."""
    return [(name, kind) for name, kind in json.loads(expected)] if expected.startswith('[["') else None


@frozen
class Reach:
    """How far back one metric is needed: its latest `count` results, and also all from `since`, included."""

    kind: MetricKind
    count: int = 0
    since: datetime | None = None


@frozen
class Point:
    reference_date: datetime
    result: float


@frozen
class GroupSeries:
    """The stored results of one metric's groups. Both arrays have a row for each group, and a column for each date."""

    dates: Sequence[datetime]
    """Of the runs that have any group of the metric, oldest first."""
    groups: Sequence[Group]
    results: "NDArray[np.float64]"
    """NaN where the group has no result."""
    rows: "NDArray[np.int64]"
    """Each result's `group_rows`, and 0 where the run does not have the group."""

    @cached_property
    def places(self) -> Mapping[Group, int]:
        """Each group's row."""
        return {group: place for place, group in enumerate(self.groups)}


class History(Protocol):
    """`series` and `previous_ranks` see only results strictly before `before`, and leave NaN out before counting.

    Each makes a few queries for all the metrics together, and its cost does not grow with older history,
    even for a metric that has none.
    """

    def series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Sequence[Point]]:
        """For each metric id, exactly the results within its reach, oldest first."""

    def feedback(self, job_id: str) -> Feedback:
        """The job's mutes and marks, as they are now."""

    def previous_ranks(self, job_id: str, before: datetime, metric_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        """For each `topN` metric, the values of its latest run in order of rank; none if it has no such run."""

    def profiles(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, Profiles]:
        """For each `profile` metric, those of the runs that `series` gives."""

    def previous_columns(self, job_id: str, before: datetime, check_ids: Collection[str]) -> Mapping[str, SeenColumns]:
        """For each `columnsUnchanged` check that has any: the columns of the latest run in which it saw them."""

    def thresholds(self, job_id: str, date: datetime, check_ids: Collection[str]) -> Mapping[str, float | None]:
        """The `compared_threshold` of each of these checks that the run of this date has."""

    def group_series(self, job_id: str, before: datetime, reaches: Mapping[str, Reach]) -> Mapping[str, GroupSeries]:
        """For each of these grouped metrics, all of its groups. A reach counts the runs that have any of them."""

    def group_thresholds(
        self, job_id: str, date: datetime, check_ids: Collection[str]
    ) -> Mapping[str, Mapping[Group, float]]:
        """By check id: the groups that have a `compared_threshold` in the run of this date."""
