"""The four things that a target can carry. Each class holds its keys of the job file."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator

from checkmill.model import DurationField, Id, MetricRef, Model, Text, one_of, refers_to
from checkmill.results import CheckResult, ErrorRow, RunResult
from checkmill.settings import DateTimeOptions, Settings
from checkmill.storage import tables
from checkmill.targets.alerts import Decision, Memory, News, Rules, decide
from checkmill.targets.attachments import Attachment, tabulate
from checkmill.targets.cuts import cuts_of
from checkmill.targets.notices import group_counts, is_worse, parameters, show_since
from checkmill.targets.payloads import Payload, Record
from checkmill.targets.pointers import pointers
from checkmill.targets.unified import explanation_of, heading, records_of, summary_record
from checkmill.targets.watching import THE_RUN, Level, Watch, as_watched, completeness

ERROR_ATTACHMENT = "metricErrors.tsv"

_MOST_GROUP_RECORDS, _MOST_ATTACHED_GROUPS = 1000, 10_000
_MOST_FAILURES_LISTED, _MOST_GROUPS_LISTED = 100, 10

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
        records: list[Record] = []
        for table in chosen:
            own = list(records_of(table, table.records(run), run, dates))
            if table in (tables.CHECKS, tables.LOAD_CHECKS):
                checks = (each for each in run.checks if each.is_load_check == (table is tables.LOAD_CHECKS))
                for check, record in zip(checks, own, strict=True):
                    record["data"] |= _pointers(check, run, settings, without="table")  # which sourceId gives
            records += own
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
        records, cuts = self._errors(run, dates, self.metrics), self._cuts(run, settings, self.metrics)
        return Selected(Payload(kind=self.kind, heading=heading(run, dates), records=records, cuts=cuts))

    def _cuts(self, run: RunResult, settings: Settings, metrics: Collection[str]) -> list[str]:
        return cuts_of(run, settings.enablers.error_dump_size, self.dump_size, metrics)

    def _errors(self, run: RunResult, dates: DateTimeOptions, metrics: Collection[str]) -> list[Record]:
        """With no `metrics`, those of all."""
        taken: Counter[str] = Counter()
        wanted = set(metrics)
        rows: list[ErrorRow] = []
        for error in run.errors:
            taken[error.metric_id] += 1
            if taken[error.metric_id] <= self.dump_size and (not wanted or error.metric_id in wanted):
                rows.append(error)
        return list(records_of(tables.METRIC_ERRORS, rows, run, dates))


class _AttachingErrors(Errors):
    attach_metric_errors: bool = False

    @property
    def takes_error_rows(self) -> bool:
        return self.attach_metric_errors

    def _with_errors(self, payload: Payload, run: RunResult, settings: Settings, metrics: Collection[str]) -> Payload:
        if not self.attach_metric_errors:
            return payload
        errors = self._errors(run, settings.date_time_options, metrics)
        attached = [tabulate(ERROR_ATTACHMENT, tables.METRIC_ERRORS, errors)] if errors else []
        return replace(payload, attachments=[*payload.attachments, *attached], cuts=self._cuts(run, settings, metrics))


class SummaryRecord(Selection):
    """The summary, for a system."""

    kind = "summary"

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        record = summary_record(run, dates)
        failing = decide(run, run.checks, None, Rules()).failing[:_MOST_FAILURES_LISTED]
        # Consumers of a job with nothing to add get exactly the keys of Checkita's summary.
        if any(news.check.explanation or _pointers(news.check, run, settings, without="table") for news in failing):
            record["data"]["failures"] = [_failure(news, run, settings) for news in failing]
        return Selected(Payload(kind=self.kind, heading=heading(run, dates), records=[record]))


class Summary(_AttachingErrors):
    """The summary, for people. It remembers only so that it can say since when a check has been failing."""

    kind = "summary"

    attach_failed_checks: bool = False

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates = settings.date_time_options
        decision = decide(run, run.checks, before, None)
        unmuted = [news for news in decision.failing if not news.check.is_muted]
        ended = {news.check.check_id: news for news in decision.ended}
        for check in run.checks:
            if check.passed and check.is_new_level:
                ended.setdefault(check.check_id, News(check))
        payload = Payload(
            kind=self.kind,
            heading=heading(run, dates),
            records=(),
            parameters=parameters(run, dates, decision.failing, list(ended.values()), settings.dashboard_url),
            attachments=_check_attachments(unmuted, run, dates) if self.attach_failed_checks else [],
        )
        return Selected(self._with_errors(payload, run, settings, self.metrics), decision)


class Alert(Selection):
    kind = "alert"

    id: Id
    checks: tuple[Annotated[str, refers_to("check")], ...] = ()
    owner: Text | None = None
    level: Annotated[Level, one_of("fail", "warn")] | None = None
    notify: Annotated[str, one_of("always", "onChange")] = "always"
    remind_after: DurationField | None = None
    notify_on_recovery: bool = False
    _watches: Sequence[Watch] = ()
    _watches_the_run: bool = False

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

    @cached_property
    def watch(self) -> Watch:
        return Watch(frozenset(self.checks), self.owner, self.level)

    def among(self, watches: Sequence[Watch], *, watches_the_run: bool) -> Self:
        """Knowing what all the alerts of its job watch, it can tell what no other would."""
        alert = self.model_copy()
        alert._watches, alert._watches_the_run = watches, watches_the_run
        return alert

    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        dates, watched = settings.date_time_options, as_watched(run, self.watch, self._watches)
        rules = Rules(self.notify == "onChange", self.remind_after, self.notify_on_recovery, level=self.level)
        of_the_run = [completeness(run, self._watches)] if self._watches_the_run else []
        decision = decide(watched, [*watched.checks, *of_the_run], before, rules)
        if not decision.is_due:
            return Selected(None, decision)
        failing, ended = (
            [news for news in own if news.check.check_id != THE_RUN] for own in (decision.failing, decision.ended)
        )
        told, is_whole_again = [*failing, *ended], len(ended) < len(decision.ended)
        is_of_the_run = is_whole_again or len(failing) < len(decision.failing)
        payload = Payload(
            kind=self.kind,
            heading=heading(run, dates),
            records=[
                *_check_records(told, run, settings),
                *_group_records(_newest_first(told)[:_MOST_GROUP_RECORDS], run, dates),
                *([summary_record(run, dates)] if is_of_the_run else []),
            ],
            parameters=parameters(run, dates, failing, ended, settings.dashboard_url, is_whole_again=is_whole_again),
            attachments=_check_attachments(failing, run, dates),
            allows_template=not is_of_the_run,
        )
        return Selected(payload, decision)


class AlertToPeople(Alert, _AttachingErrors):
    def select(self, run: RunResult, settings: Settings, before: Memory | None) -> Selected:
        selected = super().select(run, settings, before)
        if not selected.payload or not selected.decision:
            return selected
        metrics = set(_metrics_behind((news.check for news in selected.decision.failing), run))
        if not (metrics := metrics.intersection(self.metrics or metrics)):
            return selected
        return replace(selected, payload=self._with_errors(selected.payload, run, settings, metrics))


SECTIONS: dict[str, type[Selection]] = {
    "results": Results,
    "errorCollection": Errors,
    "summary": SummaryRecord,
    "checkAlerts": Alert,
}
_TO_PEOPLE: dict[str, type[Selection]] = {"summary": Summary, "checkAlerts": AlertToPeople}


def selection_for(section: str, *, to_people: bool) -> type[Selection]:
    return _TO_PEOPLE[section] if to_people else SECTIONS[section]


def could_not_run(run: RunResult, dates: DateTimeOptions) -> Payload:
    """The alert for a run whose storage failed."""
    return Payload(
        kind=Alert.kind,
        heading=heading(run, dates),
        records=[summary_record(run, dates)],
        parameters=parameters(run, dates, (), ()),
        allows_template=False,
    )


def _metrics_behind(checks: Iterable[CheckResult], run: RunResult) -> Iterator[str]:
    for check in checks:
        yield from filter(None, (check.base_metric, *check.compared_metric))
        yield from (finding.metric_id for finding in run.findings.get(check.check_id, ()))


def _pointers(check: CheckResult, run: RunResult, settings: Settings, without: str = "") -> dict[str, str]:
    found = pointers(check, run.job_id, settings.dashboard_url)
    return {key: text for key, text in found.items() if text and key != without}


def _failure(news: News, run: RunResult, settings: Settings) -> dict[str, Any]:
    check = news.check
    lists = {
        "groups": [group.check.group for group in news.groups[:_MOST_GROUPS_LISTED]],
        "explanation": explanation_of(check),
    }
    return {
        "checkId": check.check_id,
        "level": "warn" if check.is_warning else "fail",
        "message": check.message,
        **_pointers(check, run, settings),
        **{key: items for key, items in lists.items() if items},
    }


def _by_table(told: Sequence[News]) -> Iterator[tuple[tables.Table, list[News]]]:
    for table, is_load in ((tables.CHECKS, False), (tables.LOAD_CHECKS, True)):
        yield table, [news for news in told if news.check.is_load_check == is_load]


def _check_records(told: Sequence[News], run: RunResult, settings: Settings) -> Iterator[Record]:
    for table, own in _by_table(told):
        records = records_of(table, (news.check for news in own), run, settings.date_time_options)
        for news, record in zip(own, records, strict=True):
            record["data"] |= group_counts(news) if news.groups or news.unjudged_groups else {}
            record["data"] |= _pointers(news.check, run, settings)
            record["data"] |= {"isWorse": True} if is_worse(news) else {}
            yield record


def _newest_first(told: Sequence[News]) -> list[News]:
    """The groups of these checks. What has changed comes before what is still failing."""
    groups = (group for news in told for group in news.groups)
    return sorted(
        groups,
        key=lambda each: (not (each.is_new and each.since), not each.is_new, not (each.is_worse or each.check.passed)),
    )


def _group_records(groups: Sequence[News], run: RunResult, dates: DateTimeOptions) -> Iterator[Record]:
    shown = cache(lambda since: show_since(since, dates))
    records = records_of(tables.GROUP_CHECKS, (group.check for group in groups), run, dates)
    for group, record in zip(groups, records, strict=True):
        record["data"] |= {} if group.check.passed else {"isNew": group.is_new}
        record["data"] |= {"isWorse": True} if group.is_worse else {}
        record["data"] |= {"failingSince": shown(group.since)} if group.since else {}
        yield record


def _check_attachments(failing: Sequence[News], run: RunResult, dates: DateTimeOptions) -> list[Attachment]:
    names = ("failedChecks.tsv", "failedLoadChecks.tsv")
    attachments = [
        tabulate(name, table, records_of(table, (news.check for news in own), run, dates))
        for name, (table, own) in zip(names, _by_table(failing), strict=True)
        if own
    ]
    if groups := [group for group in _newest_first(failing) if group.check.needs_attention]:
        records = _group_records(groups[:_MOST_ATTACHED_GROUPS], run, dates)
        attachment = tabulate("failedGroups.tsv", tables.GROUP_CHECKS, records, ("isNew", "failingSince"))
        attachments.append(replace(attachment, left_out=len(groups) - len(attachment.rows)))
    return attachments
