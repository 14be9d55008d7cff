"""What a backtest finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from checkmill.groups import Group
from checkmill.results import CheckResult, Status


@dataclass(frozen=True)
class Replay:
    """A check as now written, judged on the stored metrics of one date."""

    reference_date: datetime
    check: CheckResult
    value: float
    """Of its base metric."""
    stored_status: Status | None
    """None if no check of this id was stored on that date."""
    groups: Sequence["Replay"] = ()
    """Of a grouped check: one for each group that is judged."""
    was_critical: bool | None = None

    @property
    def changes_level(self) -> bool:
        """Whether it fails as it did, but is critical in only one of the two."""
        is_alike = self.was_critical in (None, self.check.is_critical)
        return self.failed_as_stored and self.check.status is self.stored_status and not is_alike

    @property
    def changes(self) -> bool:
        return self.stored_status not in (None, self.check.status) or self.changes_level

    @property
    def failed_as_stored(self) -> bool:
        return self.stored_status not in (None, Status.SUCCESS)


def groups_to_look_at(replays: Iterable[Replay]) -> dict[Group, list[Replay]]:
    """The replays of one check by group, for the groups that ever did not pass. Those that now fail most come first."""
    by_group: dict[Group, list[Replay]] = {}
    for each in (each for replay in replays for each in replay.groups):
        by_group.setdefault(each.check.group, []).append(each)
    failures = {
        group: (sum(not each.check.passed for each in own), sum(each.failed_as_stored for each in own))
        for group, own in by_group.items()
    }
    worst = sorted(by_group, key=lambda group: (-failures[group][0], -failures[group][1], group.sort_key))
    return {group: by_group[group] for group in worst if any(failures[group])}
