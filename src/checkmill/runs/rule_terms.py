"""Tell the result of rules in their own terms: by the tables and the lines of the file, not by the lowered sources."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from checkmill.job.model import Job
from checkmill.results import CheckResult, ErrorRow, MetricResult, RunResult

_OF_A_SOURCE = re.compile(r"Source '(?P<id>[\w.-]+)' (?P<fault>(?P<of_key>lacks one of its keyFields)?.*)", re.DOTALL)


def in_terms_of_rules(run: RunResult, job: Job) -> RunResult:
    if not job.origins:
        return run
    run = replace(run, problems=tuple(dict.fromkeys(_problems(run.problems, job))))
    return _with_table_names(run, job) if job.table_names else run


def _problems(problems: Sequence[str], job: Job) -> Iterator[str]:
    for problem in problems:
        found = _OF_A_SOURCE.fullmatch(problem)
        if not found or not (origin := job.origins.get(("source", found["id"]))):
            yield problem
            continue
        cause = found["fault"].partition(": ")[2]
        if found["of_key"] and any(each.endswith(f".key cannot be checked: {cause}") for each in problems):
            continue
        fault = found["fault"].replace("one of its keyFields", "a column of its key", 1)
        is_query = ("check", found["id"].removesuffix(".query")) in job.origins and found["id"].endswith(".query")
        subject = "the query" if is_query else f"the table {job.table_names.get(found['id'], found['id'])}"
        yield f"{origin}: {subject} {fault}"


def _with_table_names(run: RunResult, job: Job) -> RunResult:
    longest_first = sorted(job.table_names, key=len, reverse=True)
    added_source = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")

    @cache
    def named(text: str) -> str:
        return added_source.sub(lambda found: job.table_names[found[0]], text)

    def checks(given: Sequence[CheckResult]) -> tuple[CheckResult, ...]:
        return tuple(replace(each, message=named(each.message)) for each in given)

    def rows(given: Sequence[ErrorRow]) -> tuple[ErrorRow, ...]:
        return tuple(replace(each, message=named(each.message)) for each in given)

    def metric(record: MetricResult) -> MetricResult:
        is_a_cause = record.additional_result and math.isnan(record.result)  # and not values of the data
        return replace(record, additional_result=named(record.additional_result)) if is_a_cause else record

    return replace(
        run,
        metric_records=tuple(map(metric, run.metric_records)),
        checks=checks(run.checks),
        errors=rows(run.errors),
        findings={
            check_id: [replace(each, text=named(each.text), rows=rows(each.rows)) for each in own]
            for check_id, own in run.findings.items()
        },
        problems=tuple(map(named, run.problems)),
    )
