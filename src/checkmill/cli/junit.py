"""A run as a JUnit report, with a case for each check."""

from datetime import datetime

from checkmill.cli.samples import Samples
from checkmill.results import RunResult, Status
from checkmill.wording import printable


def junit_report(run: RunResult, show_rows: bool) -> str:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    root = Element("testsuites")
    suite = SubElement(root, "testsuite", timestamp=run.execution_date.replace(tzinfo=None).isoformat("T", "seconds"))
    SubElement(
        SubElement(suite, "properties"),
        "property",
        name="referenceDate",
        value=run.reference_date.isoformat(),
    )
    samples = Samples(run, show_rows)
    for check in run.checks:
        case = SubElement(suite, "testcase", classname=run.job_id, name=check.check_id)
        message = printable(check.message)
        if check.passed:
            SubElement(case, "system-out").text = message
        else:
            tag = "error" if check.status is Status.ERROR else "failure"
            description = [printable(check.description)] if check.description else []
            details = "\n".join([*description, message, *samples.lines(check)])
            SubElement(case, tag, message=message, type=check.check_name).text = details
    for check_id in run.skipped_checks:
        case = SubElement(suite, "testcase", classname=run.job_id, name=check_id)
        SubElement(case, "skipped", message="It needs a storage, and the settings have none.")
    if run.problems:
        # Otherwise a broken source that no check depends on would look like a clean run.
        case = SubElement(suite, "testcase", classname=run.job_id, name="the run is complete")
        problems = [printable(problem) for problem in run.problems]
        SubElement(case, "error", message=problems[0], type="INCOMPLETE").text = "\n".join(problems)
    seconds = datetime.now().timestamp() - run.execution_date.timestamp()
    tags = {"tests": "testcase", "failures": "testcase/failure", "errors": "testcase/error"}
    tags["skipped"] = "testcase/skipped"
    totals = {name: str(len(suite.findall(path))) for name, path in tags.items()}
    for element in (root, suite):
        element.attrib |= {"name": run.job_id, **totals, "time": f"{seconds:.3f}"}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
