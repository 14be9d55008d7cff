"""Which checks an alert watches, and what it takes on because no other alert of the job would tell of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from checkmill.results import CheckResult, RunResult, Status
from checkmill.targets.pointers import owner_in

Level = Literal["fail", "warn"]

THE_RUN = "the run"
"""Stands for a check that the run is complete. No id has a space."""


@dataclass(frozen=True)
class Watch:
    ids: frozenset[str]
    owner: str | None
    level: Level | None

    def covers(self, check_id: str, metadata: tuple[str, ...]) -> bool:
        """At some level."""
        return (not self.ids or check_id in self.ids) and (not self.owner or self.owner == owner_in(metadata))

    def hears(self, check_id: str, metadata: tuple[str, ...], level: Level) -> bool:
        return self.level in (None, level) and self.covers(check_id, metadata)


def as_watched(run: RunResult, watch: Watch, watches: Sequence[Watch]) -> RunResult:
    """With only the checks that `watch` covers. `watches` are those of all the job's alerts."""
    checks = [each for each in run.checks if watch.covers(each.check_id, each.metadata)]
    groups = run.group_checks
    if watch.level == "fail":
        # A warning that nobody hears of is the user's choice. A check that cannot be judged is not.
        warnings = (each for each in checks if not each.passed and (each.is_warning or groups))
        unheard = {c.check_id for c in warnings if not any(w.hears(c.check_id, c.metadata, "warn") for w in watches)}
        checks, groups = list(_with_grave_errors(checks, unheard)), tuple(_with_grave_errors(groups, unheard))
    return replace(run, checks=tuple(checks), group_checks=groups)


def _with_grave_errors(results: Sequence[CheckResult], ids: set[str]) -> Iterator[CheckResult]:
    for each in results:
        yield replace(each, is_warning=False) if each.status is Status.ERROR and each.check_id in ids else each


def completeness(run: RunResult, watches: Sequence[Watch]) -> CheckResult:
    """A problem that keeps a check from being judged is told with that check, and only to those who watch it.

    So when they mute the check, nobody else is told in their place.
    """
    broken = {each.metric_id for each in run.metric_records if not each.computed}

    def tells_of_a_problem(check: CheckResult) -> bool:
        is_hit = check.is_load_check or check.lacks_records or broken & {check.base_metric, *check.compared_metric}
        hearers = (each for each in watches if each.level != "warn" or check.is_warning)
        return bool(is_hit) and any(each.covers(check.check_id, check.metadata) for each in hearers)

    is_told = not run.complete and any(tells_of_a_problem(each) for each in run.checks if each.status is Status.ERROR)
    status = Status.SUCCESS if run.complete or is_told else Status.ERROR
    return CheckResult(check_id=THE_RUN, check_name="", status=status, message="", is_idle=is_told)
