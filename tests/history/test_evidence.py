"""What a metric saw is stored, so that a backtest and the pages go by it too."""

import json
import shutil

import pytest

from tests.support.project import Project

FILES = ("-a", "app.conf", "-j", "job.conf")
JOB = """
jobConfig {
  jobId: sales
  dateVariables: [{name: day, format: d}]
  sources.file: [{id: sales, kind: delimited, path: ${day}".csv", header: true}]
  metrics.regular {
    rowCount: [{id: rows, source: sales}]
    numberLessThan: [{id: negative, source: sales, columns: [amount], params.compareValue: 0}]
  }
  checks.snapshot.equalTo: [{id: none, metric: negative, threshold: 0}]
  checks.trend.anomaly: [{id: usual, metric: negative}]
}
"""


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("evidence"))
    project.write("job.conf", JOB)
    for day, rows in enumerate(["5\n", "", "5\n(3.00)\n"], 1):
        project.write(f"{day}.csv", f"amount\n{rows}")
    assert project.call("backfill", *FILES, "-m", "--from", "2026-01-01", "--to", "2026-01-03").returncode == 0
    return project


@pytest.fixture
def replayed(backfilled, project, call):
    for name in ("job.conf", "app.conf", "results.db"):
        shutil.copy(backfilled.path / name, project.path)
    return lambda: json.loads(call("backtest", *FILES, "--check", "none", "--json", "-").stdout)


def test_a_backtest_gives_the_errors_of_the_runs(project, replayed):
    stored = project.query("select status, message from results_check where check_id = 'none' order by reference_date")
    assert [status for status, _ in stored] == ["Success", "Error", "Error"]
    assert [(each["status"], each["message"]) for each in replayed()] == stored


@pytest.mark.parametrize(
    ("name", "old", "new", "statuses"),
    [
        ("job.conf", "Value: 0", "Value: 0, skipUnreadable: true", ["Success", "Error", "Success"]),
        ("job.conf", "header: true", "header: true, allowEmpty: true", ["Success", "Success", "Error"]),
        ("app.conf", "storage {", "enablers.allowEmpty: true\nstorage {", ["Success", "Success", "Error"]),
        ("job.conf", "equalTo", "lessThan", ["Failure"] * 3),
    ],
)
def test_a_backtest_judges_by_the_job_as_now_written(project, replayed, name, old, new, statuses):
    project.edit(name, old, new)
    assert [each["status"] for each in replayed()] == statuses


def test_without_stored_evidence_a_count_of_no_rows_still_tells(project, replayed):
    project.query("update checkmill_runs set metrics_seen = null")
    assert [each["status"] for each in replayed()] == ["Success", "Error", "Success"]


def test_a_learning_check_is_shown_apart(project, replayed, call):
    values = json.loads(call("history", "-a", "app.conf", "sales", "negative", "--json").stdout)
    assert sorted(each["status"] for each in values) == ["error", "error", "learning"]
    runs = json.loads(call("history", "-a", "app.conf", "sales", "--json").stdout)
    assert sorted(len(each["learningChecks"]) for each in runs) == [0, 1, 1]
    assert "Still learning" in call("history", "-a", "app.conf", "sales").stdout
    call("report", "-a", "app.conf", "-o", "page.html")
    page = (project.path / "page.html").read_text(encoding="utf-8")
    assert ('<b class="learning">Learning</b>' in page, "Still learning</li>" in page) == (True, True)
