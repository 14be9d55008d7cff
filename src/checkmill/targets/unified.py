"""The unified schema: every kind of record in one shape."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from checkmill.results import CheckResult, MetricResult, RunResult, Status
from checkmill.settings import DateTimeOptions
from checkmill.storage.tables import TABLES, Table
from checkmill.wording import show_number

_MOST_GROUPS_LISTED = 100

_camel = cache(to_camel)


def unified_records(run: RunResult, dates: DateTimeOptions) -> Iterator[dict[str, Any]]:
    """Every record of the run, then its summary, with `data` nested."""
    for table in TABLES:
        yield from records_of(table, table.records(run), run, dates)
    yield summary_record(run, dates)


def records_of(
    table: Table, records: Iterable[object], run: RunResult, dates: DateTimeOptions
) -> Iterator[dict[str, Any]]:
    start = heading(run, dates) | {"entityType": table.entity_type}
    for record in records:
        data = {
            _camel(name): show_number(value) if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in table.values(record).items()
            if value is not None
        }
        if isinstance(record, MetricResult) and record.error_count is not None:
            data["errorCount"] = record.error_count
        elif isinstance(record, CheckResult):
            for mark in marks_of(record):
                data[_camel(mark)] = True
            if record.explanation:
                data["explanation"] = explanation_of(record)
        yield {**start, "data": data}


def marks_of(check: CheckResult) -> list[str]:
    """What its status alone does not say."""
    names = ("is_learning", "is_new_level") if check.passed else ("is_warning", "outgrew_mute")
    return [name for name in (*names, "is_muted") if getattr(check, name)]


def explanation_of(check: CheckResult) -> list[dict[str, Any]]:
    return [{_camel(name): value for name, value in vars(each).items()} for each in check.explanation]


def summary_record(run: RunResult, dates: DateTimeOptions) -> dict[str, Any]:
    return heading(run, dates) | {"entityType": "summaryReport", "data": summary(run, dates)}


def summary(run: RunResult, dates: DateTimeOptions) -> dict[str, Any]:
    load_checks = [check for check in run.checks if check.is_load_check]
    failed = [check for check in run.checks if check.needs_attention]
    muted = [check.check_id for check in run.checks if check.is_muted and not check.passed]
    lists = {
        "MetricsWithErrors": [each.metric_id for each in run.metrics.values() if each.error_count or not each.computed],
        "FailedChecks": [check.check_id for check in failed if not check.is_load_check],
        "FailedLoadChecks": [check.check_id for check in failed if check.is_load_check],
        **({"MutedChecks": muted} if muted else {}),
    }
    description = run.job_state.job.get("jobDescription")
    return {
        **heading(run, dates),
        **({} if description is None else {"jobDescription": str(description)}),
        "jobStatus": str(Status.SUCCESS if run.complete and not failed else Status.FAILURE),
        "numSources": len(run.source_ids),
        "numMetrics": len(run.metrics),
        "numChecks": len(run.checks) - len(load_checks),
        "numLoadChecks": len(load_checks),
        **{f"num{name}": len(ids) for name, ids in lists.items()},
        **{f"list{name}": ids for name, ids in lists.items()},
        **(_failed_groups(run) if run.group_checks else {}),
        **({"problems": list(run.problems)} if run.problems else {}),
    }


def _failed_groups(run: RunResult) -> dict[str, Any]:
    failed = [each for each in run.group_checks if each.needs_attention]
    listed = [{"checkId": each.check_id, "group": each.group} for each in failed[:_MOST_GROUPS_LISTED]]
    return {"numFailedGroups": len(failed), "listFailedGroups": listed}


def heading(run: RunResult, dates: DateTimeOptions) -> dict[str, Any]:
    return {
        "jobId": run.job_id,
        "referenceDate": dates.reference_date_format.format(run.reference_date),
        "executionDate": dates.execution_date_format.format(run.execution_date),
    }
