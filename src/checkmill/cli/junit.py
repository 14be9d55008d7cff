"""Runs as a JUnit report, with a suite for each run and a case for each check."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from checkmill.cli.failures import Failure
from checkmill.cli.samples import GROUPS_FOR_SAMPLES, Samples
from checkmill.results import RunResult, Status
from checkmill.syntax.dates import DatePattern
from checkmill.wording import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_report(runs: Sequence[RunResult], broken: Mapping[str, Failure], dates: DatePattern, show_rows: bool) -> str:
    """`broken` has the jobs that could not run, by the names of their files."""
    root, sizes = Element("testsuites"), Counter(run.job_id for run in runs)
    for run in runs:
        # Readers tell cases apart by class and name.
        name = run.job_id if sizes[run.job_id] == 1 else printable(f"{run.job_id} {dates.format(run.reference_date)}")
        root.append(_suite(run, name, show_rows))
    for name, failure in broken.items():
        _add_error(SubElement(root, "testsuite", name=printable(name)), "the job can run", "BROKEN", failure.messages)
    for element in (root, *root):
        element.attrib |= {total: str(len(element.findall(f".//{tag}"))) for total, tag in _TOTALS.items()}
        if len(runs) == 1 and not broken:
            seconds = datetime.now().timestamp() - runs[0].execution_date.timestamp()
            element.attrib |= {"name": runs[0].job_id, "time": f"{seconds:.3f}"}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(run: RunResult, name: str, show_rows: bool) -> Element:
    suite = Element("testsuite", name=name, timestamp=run.execution_date.replace(tzinfo=None).isoformat("T", "seconds"))
    SubElement(
        SubElement(suite, "properties"),
        "property",
        name="referenceDate",
        value=run.reference_date.isoformat(),
    )
    samples = Samples(run, show_rows)
    for check in run.checks:
        case = SubElement(suite, "testcase", classname=name, name=check.check_id)
        message = printable(check.message)
        if check.is_learning:
            SubElement(case, "skipped", message=message)
        elif check.is_muted and not check.passed:
            SubElement(case, "skipped", message=f"MUTED: {message}")
        elif check.passed:
            SubElement(case, "system-out").text = message
        else:
            tag = "error" if check.status is Status.ERROR else "failure"
            description = [printable(check.description)] if check.description else []
            groups = samples.group_lines(check, GROUPS_FOR_SAMPLES - 1)
            explanation = [printable(each.text) for each in check.explanation]
            details = "\n".join([*description, message, *groups, *explanation, *samples.lines(check)])
            SubElement(case, tag, message="WARN: " * check.is_warning + message, type=check.check_name).text = details
    if run.problems:
        # Otherwise a broken source that no check depends on would look like a clean run.
        _add_error(suite, "the run is complete", "INCOMPLETE", run.problems)
    return suite


def _add_error(suite: Element, name: str, kind: str, causes: Sequence[str]) -> None:
    case, lines = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name), list(map(printable, causes))
    SubElement(case, "error", message=lines[0], type=kind).text = "\n".join(lines)
