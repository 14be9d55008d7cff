"""The four things that a target can carry. Each class holds its keys of the job file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from checkmill.model import DurationField, Id, MetricRef, Model, Text, as_mapping, one_of, refers_to
from checkmill.results import ErrorRow, RunResult
from checkmill.settings import DateTimeOptions, Settings
from checkmill.storage import tables
from checkmill.targets.alerts import Decision, Memory, News, Rules, decide
from checkmill.targets.attachments import Attachment, tabulate
from checkmill.targets.cuts import cuts_of
from checkmill.targets.notices import group_counts, parameters, show_since
from checkmill.targets.payloads import Payload, Record
from checkmill.targets.unified import heading, records_of, summary_record

Level = Literal["fail", "warn"]

ERROR_ATTACHMENT = "metricErrors.tsv"

_MOST_GROUP_RECORDS, _MOST_ATTACHED_GROUPS = 1000, 10_000

_RESULT_TYPES = {
    "regularMetrics": tables.REGULAR_METRICS,
    "composedMetrics": tables.COMPOSED_METRICS,
    "trendMetrics": tables.TREND_METRICS,
    "loadChecks": tables.LOAD_CHECKS,
    "checks": tables.CHECKS,
    "jobState": tables.JOB_STATE,
    "groupMetrics": tables.GROUP_METRICS,
    "groupChecks": tables.GROUP_CHECKS,
}


@dataclass(frozen=True)
class Selected:
    payload: Payload | None
    """None when there is nothing to say."""
    decision: Decision | None = None
    """For a selection that remembers."""


class Selection(Model):
    kind: ClassVar[str]
    """Of its payload."""

    @property
    def alert_id(self) -> str | None:
        return None

    @property
    def for_owner(self) -> bool:
        return False

    @property
    def takes_error_rows(self) -> bool:
        return False

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        raise NotImplementedError


class Results(Selection):
    kind = "results"

    result_types: tuple[Annotated[str, one_of(*_RESULT_TYPES)], ...] = Field(min_length=1)

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        chosen = [table for name, table in _RESULT_TYPES.items() if name in self.result_types]
        records = [record for table in chosen for record in records_of(table, table.records(run), run, dates)]
        return Selected(Payload(kind=self.kind, heading=heading(run, dates), records=records))


class Errors(Selection):
    kind = "metricErrors"

    metrics: tuple[MetricRef, ...] = ()
    dump_size: int = Field(100, ge=0)

    @property
    def takes_error_rows(self) -> bool:
        return True

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        records, cuts = self._errors(run, dates), self._cuts(run, settings)
        return Selected(Payload(kind=self.kind, heading=heading(run, dates), records=records, cuts=cuts))

    def _cuts(self, run: RunResult, settings: Settings) -> list[str]:
        return cuts_of(run, settings.enablers.error_dump_size, self.dump_size, self.metrics)

    def _errors(self, run: RunResult, dates: DateTimeOptions) -> list[Record]:
        taken: Counter[str] = Counter()
        wanted = set(self.metrics)
        rows: list[ErrorRow] = []
        for error in run.errors:
            taken[error.metric_id] += 1
            if taken[error.metric_id] <= self.dump_size and (not wanted or error.metric_id in wanted):
                rows.append(error)
        return list(records_of(tables.METRIC_ERRORS, rows, run, dates))


class SummaryRecord(Selection):
    """The summary, for a system."""

    kind = "summary"

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        return Selected(Payload(kind=self.kind, heading=heading(run, dates), records=[summary_record(run, dates)]))


class Summary(Errors):
    """The summary, for people. It remembers only so that it can say since when a check has been failing."""

    kind = "summary"

    attach_metric_errors: bool = False
    attach_failed_checks: bool = False

    @property
    def takes_error_rows(self) -> bool:
        return self.attach_metric_errors

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        decision = decide(run, run.checks, before, None)
        attachments = _check_attachments(decision.failing, run, dates) if self.attach_failed_checks else []
        if self.attach_metric_errors and (errors := self._errors(run, dates)):
            attachments.append(tabulate(ERROR_ATTACHMENT, tables.METRIC_ERRORS, errors))
        ended = {news.check.check_id: news for news in decision.ended}
        for check in run.checks:
            if check.passed and check.is_new_level:
                ended.setdefault(check.check_id, News(check))
        payload = Payload(
            kind=self.kind,
            heading=heading(run, dates),
            records=(),
            parameters=parameters(run, dates, decision.failing, list(ended.values())),
            attachments=attachments,
            cuts=self._cuts(run, settings) if self.attach_metric_errors else (),
        )
        return Selected(payload, decision)


class Alert(Selection):
    kind = "alert"

    id: Id
    checks: tuple[Annotated[str, refers_to("check")], ...] = ()
    owner: Text | None = None
    level: Annotated[Level, one_of("fail", "warn")] | None = None
    notify: Annotated[str, one_of("always", "onChange")] = "always"
    remind_after: DurationField | None = None
    notify_on_recovery: bool = False
    _alerts: Sequence["Alert"] = ()

    @field_validator("remind_after")
    @classmethod
    def _follows_a_change(cls, wait: DurationField, info: ValidationInfo) -> DurationField:
        if info.data.get("notify") == "always":
            raise ValueError("a reminder needs notify: onChange")
        if wait.length.total_seconds() <= 0:
            raise ValueError("it must be more than zero")
        return wait

    @property
    def alert_id(self) -> str:
        return self.id

    @property
    def for_owner(self) -> bool:
        return bool(self.owner)

    def stand_among(self, alerts: Sequence["Alert"]) -> None:
        """All those of its job, so that it can tell what no other would."""
        self._alerts = alerts

    def watches(self, check_id: str, metadata: tuple[str, ...]) -> bool:
        """At some level."""
        return (not self.checks or check_id in self._ids) and self.owner in (None, as_mapping(metadata).get("owner"))

    @cached_property
    def _ids(self) -> frozenset[str]:
        return frozenset(self.checks)

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        watched = [check for check in run.checks if self.watches(check.check_id, check.metadata)]
        rules = Rules(self.notify == "onChange", self.remind_after, self.notify_on_recovery, level=self.level)
        decision = decide(run, watched, before, rules)
        if not decision.is_due:
            return Selected(None, decision)
        told = [*decision.failing, *decision.ended]
        groups = _newest_first(told)[:_MOST_GROUP_RECORDS]
        payload = Payload(
            kind=self.kind,
            heading=heading(run, dates),
            records=[
                *(record for _, records in _check_records(told, run, dates) for record in records),
                *_group_records(groups, run, dates),
            ],
            parameters=parameters(run, dates, decision.failing, decision.ended),
            attachments=_check_attachments(decision.failing, run, dates),
        )
        return Selected(payload, decision)


SECTIONS: dict[str, type[Selection]] = {
    "results": Results,
    "errorCollection": Errors,
    "summary": SummaryRecord,
    "checkAlerts": Alert,
}


def selection_for(section: str, *, to_people: bool) -> type[Selection]:
    return Summary if section == "summary" and to_people else SECTIONS[section]


def could_not_run(run: RunResult, dates: DateTimeOptions) -> Payload:
    """The alert for a run whose storage failed."""
    return Payload(
        kind=Alert.kind,
        heading=heading(run, dates),
        records=[summary_record(run, dates)],
        parameters=parameters(run, dates, (), ()),
        allows_template=False,
    )


def _check_records(
    told: Sequence[News], run: RunResult, dates: DateTimeOptions
) -> Iterator[tuple[tables.Table, list[Record]]]:
    for table, is_load in ((tables.CHECKS, False), (tables.LOAD_CHECKS, True)):
        own = [news for news in told if news.check.is_load_check == is_load]
        records = list(records_of(table, (news.check for news in own), run, dates))
        for news, record in zip(own, records, strict=True):
            record["data"] |= group_counts(news) if news.groups or news.unjudged_groups else {}
        yield table, [*records]


def _newest_first(told: Sequence[News]) -> list[News]:
    """The groups of these checks. What has changed comes before what is still failing."""
    groups = (group for news in told for group in news.groups)
    return sorted(
        groups, key=lambda group: (not (group.is_new and group.since), not group.is_new, not group.check.passed)
    )


def _group_records(groups: Sequence[News], run: RunResult, dates: DateTimeOptions) -> Iterator[Record]:
    shown = cache(lambda since: show_since(since, dates))
    records = records_of(tables.GROUP_CHECKS, (group.check for group in groups), run, dates)
    for group, record in zip(groups, records, strict=True):
        record["data"] |= {} if group.check.passed else {"isNew": group.is_new}
        record["data"] |= {"failingSince": shown(group.since)} if group.since else {}
        yield record


def _check_attachments(failing: Sequence[News], run: RunResult, dates: DateTimeOptions) -> list[Attachment]:
    names = ("failedChecks.tsv", "failedLoadChecks.tsv")
    by_table = zip(names, _check_records(failing, run, dates), strict=True)
    attachments = [tabulate(name, table, records) for name, (table, records) in by_table if records]
    if groups := [group for group in _newest_first(failing) if not group.check.passed]:
        records = _group_records(groups[:_MOST_ATTACHED_GROUPS], run, dates)
        attachment = tabulate("failedGroups.tsv", tables.GROUP_CHECKS, records, ("isNew", "failingSince"))
        attachments.append(replace(attachment, left_out=len(groups) - len(attachment.rows)))
    return attachments
