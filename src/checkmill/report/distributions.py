"""What a drift check saw in one run, beside what is usual."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from checkmill.report.runs import RunView, holds_cell
from checkmill.storage.rows import Row

if TYPE_CHECKING:
    from checkmill.checks.drift.picture import Bar


@dataclass(frozen=True)
class Distribution:
    date: datetime
    check: Row
    bars: Sequence["Bar"]
    has_usual: bool

    @property
    def greatest(self) -> float:
        return max(max(each.share, each.usual) for each in self.bars)

    @property
    def moved(self) -> list["Bar"]:
        """Those that differ from their usual share at least half as much as any does."""
        most = max(abs(each.share - each.usual) for each in self.bars)
        return [each for each in self.bars if self.has_usual and abs(each.share - each.usual) >= most / 2]


def is_drift(check: Row) -> bool:
    return check.get("check_name") == "DRIFT"


def profiles_in(history: Sequence[RunView], check: Row) -> list[tuple[datetime, Row]]:
    return [(run.date, row) for run in history for row in run.metrics.get(check["base_metric"], ())]


def distribution(results: Iterable[tuple[datetime, Row]], date: datetime, check: Row) -> Distribution | None:
    """`results` are those of the check's metric, up to this date at least."""
    from checkmill.checks.drift.picture import bars

    profiles = {day: row["additional_result"] for day, row in results if day <= date and holds_cell(row)}
    if not (own := profiles.pop(date, None)):
        return None
    drawn = bars(date, own, [(day, profile) for day, profile in profiles.items() if profile])
    return Distribution(date, check, drawn, any(each.usual for each in drawn)) if drawn else None
