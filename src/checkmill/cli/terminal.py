"""The report of a run for a person: checks with failures first, then metrics, then the outcome."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

from checkmill.cli.console import styled
from checkmill.cli.jobs import LoadedJob
from checkmill.cli.samples import Samples, aligned
from checkmill.cli.verdicts import INDENT, Verdict, gravest, tally_of
from checkmill.results import CheckResult, Delivery, MetricResult, RunResult, Status
from checkmill.wording import counted, listing, printable

if TYPE_CHECKING:
    from checkmill.settings import Settings

SHOW_ROWS = "Add --show-rows to see sample rows here."
_MOST_METRICS, _MOST_GROUPS = 50, 10


class Report:
    def __init__(self, run: RunResult, job: LoadedJob, stream: TextIO, *, show_rows: bool) -> None:
        self.run, self.job, self._stream, self._show_rows = run, job, stream, show_rows
        self._origins = job.setup.job.origins
        self._samples = Samples(run, show_rows, of_rules=bool(self._origins))
        self.date = job.setup.settings.date_time_options.reference_date_format.format(run.reference_date)
        failed = (each for each in run.checks if not each.passed)
        self.failed = sorted(failed, key=lambda each: (each.is_muted, not each.is_critical, each.is_warning))

    @property
    def has_hidden_rows(self) -> bool:
        """In what has been written so far."""
        return self._samples.has_hidden_rows and self.job.setup.settings.enablers.error_dump_size > 0

    def in_full(self, *, saves: bool) -> str:
        run, stream = self.run, self._stream
        return _joined(
            [self._heading(f"Job {run.job_id}, reference date {self.date}")],
            *self._failures(),
            *(self._passes(verdict) for verdict in (Verdict.NEW_LEVEL, Verdict.LEARNING, Verdict.PASSED)),
            () if self._origins else _metrics(run, stream, self._show_rows),  # a rule's message has its value
            self._outcome(saves),
        )

    def in_short(self) -> str:
        """Among other jobs: only what is news, if anything is."""
        levels, deliveries = self._passes(Verdict.NEW_LEVEL), delivery_lines(self.run.deliveries)
        news = _joined(*self._failures(), levels, [*_file_lines(self.run), *deliveries])
        return news and f"{self._heading(f'Job {self.run.job_id} ({self.job.name})')}\n\n{news}"

    def _heading(self, text: str) -> str:
        return styled(printable(text), "bold", self._stream)

    def _failures(self) -> Iterator[list[str]]:
        """Rules that one fault keeps from being judged, as a missing file does, are told together."""
        records = self.run.metric_records if self._origins else ()
        causes = dict.fromkeys(each.additional_result or "" for each in records if not each.computed)
        alike: dict[tuple[Verdict, str, str], list[CheckResult]] = {}
        for check in self.failed:
            own = (each for each in causes if check.status is Status.ERROR and each and each in check.message)
            cause = max(own, key=len, default="")
            alike.setdefault((Verdict.of(check), cause, "" if cause else check.check_id), []).append(check)
        for (verdict, cause, _), checks in alike.items():
            if cause:
                sentence = f"{'They' if checks[1:] else 'It'} could not be judged, since {printable(cause)}"
                details = [sentence if cause.endswith((".", "?")) else f"{sentence}."]
            else:
                (check,), samples = checks, self._samples
                details = [samples.message(check), *samples.group_lines(check, _MOST_GROUPS)]
                details += [*(printable(each.text) for each in check.explanation), *samples.lines(check)]
            title = self._heading(listing(each.check_id for each in checks)) if checks[1:] else self._title(checks[0])
            yield [f"{verdict.label(self._stream)}  {title}", *(INDENT + line for line in details)]

    def _title(self, check: CheckResult) -> str:
        note = self._origins.get(("check", check.check_id)) or "critical" * check.is_critical
        title = self._heading(check.check_id) + (f" ({printable(note)})" if note else "")
        title += " (could not be judged)" if check.is_warning and check.status is Status.ERROR else ""
        if check.outgrew_mute:
            title += f" (muted, but {'it may be worse' if check.status is Status.ERROR else 'now twice as bad'})"
        return title + (f": {printable(check.description)}" if check.description else "")

    def _passes(self, verdict: Verdict) -> Iterator[str]:
        passed = [check for check in self.run.checks if Verdict.of(check) is verdict]
        width = min(max((len(check.check_id) for check in passed), default=0), 48 if self._origins else 32)
        for check in passed:
            message = styled(self._samples.message(check), "dim", self._stream)
            yield f"{verdict.label(self._stream)}  {check.check_id:<{width}}  {message}"

    def _outcome(self, saves: bool) -> Iterator[str]:
        run = self.run
        tally = f"{counted(len(run.checks), 'check')}: {tally_of(run.checks)}." if run.checks else "No check ran."
        verdict = gravest(run.checks)
        style = verdict.style if run.ok or (run.complete and verdict is Verdict.WARNED) else "red"
        yield styled(tally + ("" if run.complete else " The run is incomplete."), style, self._stream)
        if self.has_hidden_rows:
            yield SHOW_ROWS
        yield from _file_lines(run)
        yield storage_line(self.job.setup.settings, saves=saves, saved=run.saved)
        yield from delivery_lines(run.deliveries)


def _file_lines(run: RunResult) -> Iterator[str]:
    for file in run.files:
        yield printable(
            f"Wrote {counted(file.rows, 'rejected row' if file.is_rejects else 'accepted row')} to {file.path}."
        )


def _joined(*sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _metrics(run: RunResult, stream: TextIO, show_rows: bool) -> Iterator[str]:
    at_fault = {each.metric_id: each.count for findings in run.findings.values() for each in findings}

    by_group: dict[str, list[float]] = {}
    for each in run.group_metrics:
        by_group.setdefault(each.metric_id, []).append(each.result)

    def groups(record: MetricResult) -> list[str]:
        values = by_group.get(record.metric_id, [])
        numbers = [value for value in values if not math.isnan(value)]
        ends = dict.fromkeys(map(record.show, (min(numbers), max(numbers)) if numbers else ()))
        return [counted(len(values), "group") + (f": {' to '.join(ends)}" if ends else "")] if values else []

    def note(record: MetricResult) -> str:
        if record.is_rank:  # the note is a cell of the data
            return f"rank {record.rank}" + (f": {record.additional_result}" * show_rows)
        if not record.computed:
            return "could not be computed"
        cells = sum(each.cells for each in record.seen.unreadable) if record.seen else 0
        # Where other rows are at fault, those that it stores as errors are the good ones.
        is_news = record.error_count and at_fault.get(record.metric_id, record.error_count) == record.error_count
        notes = [f"{counted(record.error_count or 0, 'row')} in error"] if is_news else []
        notes += [counted(cells, "unreadable cell")] if cells else []
        return "; ".join(filter(None, [record.note or ", ".join(notes), *groups(record)]))

    shown = run.metric_records[:_MOST_METRICS]
    if shown:
        yield styled("Metrics", "bold", stream)
        yield from (
            f"  {line}"
            for line in aligned([(each.metric_id, each.show(each.result), note(each)) for each in shown], 128)
        )
    if len(run.metric_records) > len(shown):
        yield f"  and {len(run.metric_records) - len(shown):,} more; --json gives them all"


def storage_line(settings: "Settings", *, saves: bool, saved: bool) -> str:
    if not saves:
        return "Nothing was saved or sent."
    if not settings.storage:
        return "Results are not saved: the settings have no storage."
    return printable(f"Results {'are saved in' if saved else 'were NOT saved in'} {settings.storage.label}.")


def delivery_lines(deliveries: Sequence[Delivery]) -> Iterator[str]:
    reached: dict[tuple[str, datetime, tuple[str, ...]], list[str]] = {}
    for delivery in deliveries:
        if not delivery.error:
            reached.setdefault((delivery.target, delivery.reference_date, delivery.cuts), []).append(
                delivery.destination
            )
    alike = Counter((target, listing(dict.fromkeys(places)), cuts) for (target, _, cuts), places in reached.items())
    for (target, names, cuts), dates in alike.items():
        times = f", for {dates:,} dates" if dates > 1 else ""
        yield printable(" ".join([f"Delivered {target} to {names}{times}.", *cuts]))


def undelivered_lines(deliveries: Sequence[Delivery]) -> list[str]:
    lines = (
        f"{each.target} was not delivered to {each.destination}: {each.error}"
        + (". It waits in the outbox for the next run or `checkmill outbox flush`." if each.is_waiting else "")
        for each in deliveries
        if each.error
    )
    return list(dict.fromkeys(lines))
