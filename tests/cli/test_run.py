import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.in_process import call  # noqa: F401


def test_the_report_puts_failures_first_and_keeps_rows_out_of_a_pipe(project):
    process = project.run("-m")
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.index("FAIL   emails_valid") < process.stdout.index("has_rows")
    assert "email_share is 0.333333; expected more than 0.9." in process.stdout
    assert "emails has 2 rows in error" in process.stdout
    assert "private-text" not in process.stdout
    assert "\x1b" not in process.stdout
    assert "private-text" in project.run("--show-rows").stdout


@pytest.mark.parametrize(("no_color", "has_colour"), [("", True), ("1", False)])
def test_a_terminal_shows_rows_and_colour_but_no_control_characters_of_the_data(project, no_color, has_colour):
    project.edit("orders.csv", "private-text", "private\x07text")
    reader, terminal = pty.openpty()
    environment = {"NO_COLOR": no_color, "TERM": "xterm"}
    with project.start("run", "-j", "job.conf", stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with os.fdopen(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while piece := screen.read(4096):
                shown += piece
    assert rb"private\x07text" in shown
    assert (b"\x1b" in shown) == has_colour


@pytest.mark.parametrize(
    ("critical", "tolerance", "option", "code"),
    [
        (True, "none", None, 0),
        (False, "critical", None, 0),
        (True, "CRITICAL", None, 1),
        (False, "none", "all", 1),
        (True, "all", "none", 0),
    ],
)
def test_the_tolerance_decides_the_exit_code(project, critical, tolerance, option, code):
    project.edit("job.conf", "threshold: 0.9", f"threshold: 0.9, isCritical: {json.dumps(critical)}")
    project.write("app.conf", f"appConfig.enablers.checkFailureTolerance: {tolerance}")
    assert project.run(*(["--fail-on", option] if option else [])).returncode == code


@pytest.mark.parametrize(
    ("key", "code", "label", "tally", "reported"),
    [
        ("", 1, "FAIL ", "1 failed, 2 passed", "email_share is"),
        (", isCritical: true", 1, "FAIL ", "1 failed, 2 passed", "email_share is"),
        (", isCritical: false", 0, "WARN ", "1 warned, 2 passed", "WARN: email_share is"),
    ],
)
def test_with_no_tolerance_every_failure_but_a_warning_fails_the_run(project, call, key, code, label, tally, reported):  # noqa: F811
    project.edit("job.conf", "threshold: 0.9", f"threshold: 0.9{key}")
    process = call("run", "-j", "job.conf", "--junit", "checks.xml")
    assert (process.returncode, f"{label}  emails_valid" in process.stdout, tally in process.stdout) == (
        code,
        True,
        True,
    )
    assert ElementTree.parse("checks.xml").find(".//failure").get("message").startswith(reported)


def test_a_check_that_cannot_be_judged_counts_as_failed(project):
    project.write("orders.csv", "id,email,amount\n")
    project.edit("job.conf", "threshold: 0, isCritical: true", "threshold: -1")
    project.edit("job.conf", "threshold: 0.9", "threshold: 0.9, isCritical: true")
    process = project.run("-m", "--fail-on", "critical")
    assert process.returncode == 1
    assert "divides by zero" in process.stdout


def test_json_has_every_record_in_the_unified_schema(project):
    project.run("-m", "--json", "out/run.json")
    records = json.loads((project.path / "out/run.json").read_text())
    assert {tuple(record) for record in records} == {("jobId", "referenceDate", "executionDate", "entityType", "data")}
    assert {(record["jobId"], record["referenceDate"]) for record in records} == {("orders", "2026-01-31")}
    data = {record["entityType"]: record["data"] for record in records}
    assert data["regularMetricResult"] == {
        "metricId": "emails",
        "metricName": "REGEX_MATCH",
        "metadata": [],
        "sourceId": ["orders"],
        "columnNames": ["email"],
        "params": {"regex": ".+@.+"},
        "result": 1.0,
        "errorCount": 2,
    }
    assert data["composedMetricResult"]["formula"] == "{{ emails }} / {{ rows }}"
    assert (data["loadCheckResult"]["sourceId"], data["loadCheckResult"]["expected"]) == ("orders", "[email]")
    assert (data["checkResult"]["lowerBound"], data["checkResult"]["isCritical"]) == (0.9, False)
    assert "upperBound" not in data["checkResult"]
    assert data["metricError"]["rowData"] == {"id": "3", "email": "private-text"}
    assert data["jobState"]["config"]["jobConfig"]["checks"]["snapshot"]["greaterThan"][1]["threshold"] == 0.9
    assert data["summaryReport"] == {
        **{key: records[0][key] for key in ("jobId", "referenceDate", "executionDate")},
        "jobStatus": "Failure",
        "numSources": 1,
        "numMetrics": 3,
        "numChecks": 2,
        "numLoadChecks": 1,
        "numMetricsWithErrors": 1,
        "numFailedChecks": 1,
        "numFailedLoadChecks": 0,
        "listMetricsWithErrors": ["emails"],
        "listFailedChecks": ["emails_valid"],
        "listFailedLoadChecks": [],
    }


def test_json_spells_out_numbers_that_are_not_finite(project):
    formulas = '{id: a, formula: "0 / 0"}, {id: b, formula: "exp(999)"}, {id: c, formula: "-exp(999)"}, '
    project.edit("job.conf", "composed: [", f"composed: [{formulas}")
    results = {record["metricId"]: record["result"] for record in project.records()["composedMetricResult"]}
    assert [results[name] for name in "abc"] == ["NaN", "Infinity", "-Infinity"]


def test_junit_has_a_case_for_each_check(project):
    project.edit("job.conf", "threshold: 0.9", 'threshold: 0.9, description: "<b> & \\u0000"')
    project.run("-m", "--junit", "report.xml")
    suite = ElementTree.parse(project.path / "report.xml").find("testsuite")
    assert [suite.get(name) for name in ("name", "tests", "failures", "errors")] == ["orders", "3", "1", "0"]
    assert [case.get("name") for case in suite.iter("testcase")] == ["has_email", "has_rows", "emails_valid"]
    failure = suite.find("testcase/failure")
    assert failure.get("message") == "email_share is 0.333333; expected more than 0.9."
    assert "<b> &" in failure.text
    assert "private-text" not in failure.text
    project.run("--junit", "report.xml", "--show-rows")
    assert "private-text" in (project.path / "report.xml").read_text()


def test_junit_shows_an_incomplete_run_as_errors(project):
    (project.path / "orders.csv").unlink()
    suite = ElementTree.fromstring(project.run("-m", "--junit", "-").stdout).find("testsuite")
    assert (suite.get("tests"), suite.get("errors")) == ("4", "4")


def test_dry_run_prints_the_sql_and_writes_nothing(project):
    project.write("orders.csv", "id,email,amount\n" + "1,a,2\n" * 100_000 + "a scan would stop here\n")
    before = set(project.path.iterdir())
    process = project.run("-m", "--dry-run", "--json", "out.json")
    assert process.returncode == 0
    assert all(text in process.stdout for text in ("SELECT", "REGEXP_", "results.db", "Targets: none"))
    assert set(project.path.iterdir()) == before


def test_dry_run_reports_a_missing_column(project):
    project.edit("job.conf", "columns: [email], params", "columns: [mail], params")
    process = project.run("--dry-run")
    assert (process.returncode, "no column 'mail'" in process.stderr) == (3, True)


def test_date_variables_follow_the_reference_date(project):
    (project.path / "2026/02").mkdir(parents=True)
    (project.path / "orders.csv").rename(project.path / "2026/02/28.csv")
    project.edit("job.conf", "path: orders.csv", 'path: ${yesterday}".csv"')
    project.write("dates.conf", 'jobConfig.dateVariables: [{name: yesterday, format: "yyyy/MM/dd", offset: "-1d"}]')
    assert project.records("-j", "dates.conf", date="2026-03-01")["regularMetricResult"][0]["result"] == 3
    assert "2026/03/01.csv" in project.run("-j", "dates.conf", date="2026-03-02").stderr


def test_job_files_merge_and_take_variables(project):
    project.write("more.conf", 'jobConfig {jobId: ${id}, jobDescription: ${a}" "${b}}')
    process = project.call("run", "-j", "job.conf,more.conf", "-e", "id=other,a=x=y", "-e", "b=1,2", "--json", "-")
    summary = json.loads(process.stdout)[-1]["data"]
    assert (summary["jobId"], summary["jobDescription"]) == ("other", "x=y 1,2")


def test_without_settings_results_go_to_a_default_store(project):
    assert project.call("run", "-j", "job.conf").returncode == 1
    assert project.query("select count(*) from results_check", ".checkmill/results.db") == [(2,)]


def test_settings_without_storage_save_nothing(project):
    project.write("app.conf", "appConfig {}")
    before = set(project.path.iterdir())
    assert project.run().returncode == 1
    assert set(project.path.iterdir()) == before


def test_an_ascii_locale_changes_nothing(project):
    project.edit("job.conf", "threshold: 0.9", 'threshold: 0.9, description: "Почта"')
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.records(env=locale)["checkResult"][1]["description"] == "Почта"


def test_a_closed_pipe_keeps_the_exit_code(project):
    with project.start("run", "-j", "job.conf", "--fail-on", "all") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def loaded_by(project, *arguments):
    """Each module, and those of Checkmill without its name."""
    lines = project.call(*arguments, env={"PYTHONVERBOSE": "1"}).stderr
    return set(re.findall(r"^import '(?:checkmill\.)?(.*?)'", lines, re.MULTILINE))


def test_a_run_on_a_current_store_loads_nothing_heavy_that_it_does_not_need(project):
    project.run("-m")
    loaded = loaded_by(project, "run", "-a", "app.conf", "-j", "job.conf")
    assert {"duckdb", "sqlalchemy", "cli.run", "sources.delimited.entry"} <= loaded
    assert not loaded & {"alembic", "pandas", "pyarrow", "numpy", "pyspark", "regex", "httpx", "smtplib"}
    assert not loaded & {"fastavro", "filelock", "fsspec", "holidays", "jinja2", "rich.console", "ruamel", "tenacity"}
    assert not loaded & {
        "cli.backfill",
        "cli.report",
        "checks.trend",
        "checks.drift",
        "runs.differences",
        "runs.rejects",
    }
    assert not loaded & {f"sources.{kind}" for kind in ("avro", "hive", "iceberg", "json", "kafka", "orc", "tables")}


def test_validating_loads_neither_the_engine_nor_the_default_store(project):
    loaded = loaded_by(project, "validate", "-j", "job.conf")
    assert "job.loading" in loaded
    assert not loaded & {"duckdb", "sqlalchemy"}


def test_importing_the_package_loads_no_dependency():
    code = "import checkmill, sys; print(*{'duckdb', 'pydantic', 'sqlglot', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
