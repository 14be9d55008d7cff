"""The report of several jobs for a person: what went wrong as each ends, and last a line for each that needs a look."""

from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from checkmill.cli.console import styled
from checkmill.cli.jobs import Jobs
from checkmill.cli.terminal import SHOW_ROWS, Report, storage_line
from checkmill.cli.verdicts import Verdict, gravest, tally_of
from checkmill.results import CheckResult
from checkmill.wording import counted, listing, printable

_BROKEN, _INCOMPLETE = "could not run", "incomplete"
_STATES = {
    _BROKEN: Verdict.ERROR,
    _INCOMPLETE: Verdict.ERROR,
    "failed": Verdict.FAILED,
    "warned": Verdict.WARNED,
    "passed": Verdict.PASSED,
}
_BY_GRAVEST_CHECK = {Verdict.FAILED: "failed", Verdict.ERROR: "failed", Verdict.WARNED: "warned"}
_MOST_CHECKS, _MOST_JOBS, _WIDEST_NAME = 3, 20, 40


class Summary:
    def __init__(self, stream: TextIO, *, saves: bool) -> None:
        self._stream, self._saves = stream, saves
        self._jobs: dict[str, list[tuple[str, str]]] = {state: [] for state in _STATES}
        """By state: a name, and what to look at."""
        self._checks: list[CheckResult] = []
        self._unsaved: list[str] = []
        self._dates: set[str] = set()
        self._has_hidden_rows = False

    def add(self, report: Report) -> str:
        """The answer is what to say of the job at once: nothing if all is well."""
        run, text = report.run, report.in_short()
        state = _BY_GRAVEST_CHECK.get(gravest(run.checks), "passed") if run.complete else _INCOMPLETE
        failed = listing((check.check_id for check in report.failed if not check.is_muted), _MOST_CHECKS)
        name = run.job_id if state == "passed" else report.job.name
        self._jobs[state].append((name, failed if run.complete else f"it is incomplete: {failed or run.problems[0]}"))
        self._checks += run.checks
        self._unsaved += [] if run.saved else [run.job_id]
        self._dates.add(report.date)
        self._has_hidden_rows |= report.has_hidden_rows
        return text and f"{text}\n"

    def closing(self, jobs: Jobs) -> str:
        self._jobs[_BROKEN] = [(name, "it could not run") for name in jobs.broken]
        counts = Counter({state: len(own) for state, own in self._jobs.items() if own})
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items())
        date = f", reference date {min(self._dates)}" if len(self._dates) == 1 else ""
        heading = counted(counts.total(), "job") + date
        checks = f" {counted(len(self._checks), 'check')}: {tally_of(self._checks)}." if self._checks else ""
        style = "green" if set(counts) == {"passed"} else "yellow" if set(counts) <= {"passed", "warned"} else "red"
        lines = [*self._lines(), "", styled(printable(f"{heading}: {states}.{checks}"), style, self._stream)]
        lines += [SHOW_ROWS] * self._has_hidden_rows
        if self._dates:
            saved, unsaved = len(self._unsaved) < counts.total() - counts[_BROKEN], listing(self._unsaved, _MOST_JOBS)
            line = storage_line(jobs.settings, saves=self._saves, saved=saved)
            lines.append(f"{line[:-1]}, but NOT those of {unsaved}." if saved and unsaved else line)
        return "\n".join(lines)

    def _lines(self) -> Iterator[str]:
        rows = [(state, printable(name), note) for state, own in self._jobs.items() for name, note in own]
        troubled = [row for row in rows if row[0] != "passed"]
        width = min(max((len(name) for _, name, _ in troubled), default=0), _WIDEST_NAME)
        if passed := [name for name, _ in self._jobs["passed"]]:
            yield f"{Verdict.PASSED.label(self._stream)}  {listing(passed, _MOST_JOBS)}"
        for state, name, note in troubled:
            yield f"{_STATES[state].label(self._stream)}  {name:<{width}}  {printable(note)}"
