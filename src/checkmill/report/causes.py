"""Why checks last did not pass, in brief, for the page of their job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from checkmill.groups import Group
from checkmill.report.distributions import Distribution, distribution, is_drift, profiles_in
from checkmill.report.group_maps import ReadGroups
from checkmill.report.runs import STATES, RunView, may_have_groups
from checkmill.results import Status
from checkmill.storage.excerpts import Part, Span, state_of
from checkmill.storage.group_rows import parse_group
from checkmill.storage.rows import Row
from checkmill.storage.tables import GROUP_CHECKS

_MOST_GROUPS = 4


@dataclass(frozen=True)
class Cause:
    """A check's latest failure."""

    run: RunView
    check: Row
    distribution: Distribution | None
    groups: Mapping[Group, Sequence[str | None]]
    """Some that did not pass then, or all if they are few, with their state in each run."""


@dataclass(frozen=True)
class Causes:
    checks_at: Callable[[datetime], RunView]
    """A run with its checks and its details."""
    read_groups: ReadGroups
    profiles: Callable[[RunView, Sequence[Row]], Sequence[RunView]]
    """As `Reader.profiles`."""

    def of(self, runs: Sequence[RunView], check_ids: Sequence[str]) -> dict[str, Cause]:
        """Each of these checks did not pass in one of the runs."""
        checks_at = cache(self.checks_at)
        latest = {each: checks_at(max(run.date for run in runs if each in run.failing)) for each in check_ids}
        checks = {each: run.checks[each] for each, run in latest.items() if each in run.failing}
        groups = {each: self._groups(latest[each], each) for each, check in checks.items() if may_have_groups(check)}
        states = self._states(runs, {each: own for each, own in groups.items() if own})

        def cause(run: RunView, check: Row) -> Cause:
            check_id, drawn = check["check_id"], None
            own = {
                group: [states.get((check_id, group_hash, each.date)) for each in runs]
                for group_hash, group in groups.get(check_id, {}).items()
            }
            if is_drift(check) and not own:
                drawn = distribution(profiles_in(self.profiles(run, [check]), check), run.date, check)
            return Cause(run, check, drawn, own)

        return {each: cause(latest[each], check) for each, check in checks.items()}

    def _groups(self, run: RunView, check_id: str) -> dict[str, Group]:
        part = Part(GROUP_CHECKS, ("group_values", "status", "marks"), ("check_id", [check_id]))
        rows = [row for _, row in self.read_groups(Span([run.job_id], run.date, run.date), part)]
        if len(rows) > _MOST_GROUPS:
            rows = [row for row in rows if row["status"] != Status.SUCCESS]
        rows.sort(key=lambda row: (STATES.index(state_of(row)), row["group_values"]))
        return {row["group_hash"]: parse_group(row["group_values"]) for row in rows[:_MOST_GROUPS]}

    def _states(
        self, runs: Sequence[RunView], groups: Mapping[str, Mapping[str, Group]]
    ) -> dict[tuple[str, str, datetime], str]:
        if not groups:
            return {}
        hashes = {each for own in groups.values() for each in own}
        part = Part(GROUP_CHECKS, ("status", "marks"), ("check_id", list(groups)), ("group_hash", hashes))
        rows = self.read_groups(Span([runs[0].job_id], runs[0].date, runs[-1].date), part)
        return {(row["check_id"], row["group_hash"], date): state_of(row) for date, row in rows}
