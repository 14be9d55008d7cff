import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.project import Project

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_init_writes_a_project_that_runs_both_ways(project):
    printed = project.call("init", "my starter").stdout.splitlines()[-1]
    report = subprocess.run(printed, shell=True, capture_output=True, text=True, check=True)
    assert "1 warned, 5 passed" in report.stdout
    assert project.query("select count(*) from results_check", "my starter/results.db") == [(5,)]
    project.path /= "my starter"
    assert project.call("run", "-j", "job.conf").returncode == 0


def test_init_overwrites_nothing(project):
    before = {path: path.read_bytes() for path in project.path.iterdir()}
    process = project.call("init")
    assert (process.returncode, "job.conf" in process.stderr) == (2, True)
    assert {path: path.read_bytes() for path in project.path.iterdir()} == before


def test_validate_opens_nothing(project):
    (project.path / "orders.csv").unlink()
    process = project.call("validate", "-a", "app.conf", "-j", "job.conf")
    assert (process.returncode, process.stdout) == (0, "The job orders is valid: 1 source, 3 metrics, 3 checks.\n")
    assert not (project.path / "results.db").exists()
    assert project.call("validate", "-a", "app.conf").returncode == 0


def test_validate_lists_the_faults_of_both_files(project):
    project.edit("app.conf", "sqlite", "sqlight")
    project.edit("job.conf", "metric: rows", "metric: row")
    process = project.call("validate", "-a", "app.conf", "-j", "job.conf")
    assert process.returncode == 2
    assert [line.split(":")[0] for line in process.stderr.splitlines()] == ["error", "  - app.conf", "  - job.conf"]


def test_storage_migrate_prepares_the_store(project):
    assert project.call("storage", "migrate", "-a", "app.conf").returncode == 0
    assert project.run().returncode == 0


def test_the_flights_example_finds_the_blizzard(tmp_path):
    project = Project(tmp_path)
    for name in ("flights.yml", "application.conf", "unpack.py"):
        shutil.copy(EXAMPLES / "flights" / name, tmp_path)
    subprocess.run([sys.executable, tmp_path / "unpack.py"], check=True)
    process = project.call("run", "flights.yml", "-a", "application.conf", "-d", "2013-02-08", "-m")
    assert (process.returncode, "472 of 930 rows (50.8%) fail" in process.stdout) == (1, True)
    stored = dict(project.query("select metric_id, result from results_metric_regular"))
    expected = {"flights.usual.rows": 930, "flights.notNull.dep_time": 472, "flights.references.carrier": 0}
    assert {name: stored[name] for name in expected} == expected
    by_carrier = "select count(*), sum(result) from results_metric_group where metric_id like '%.by.carrier'"
    assert project.query(by_carrier) == [(15, 930)]


def test_validate_reads_the_storage_url(project):
    project.write("app.conf", 'appConfig.storage: {dbType: postgres, url: "me:hunter2@127.0.0.1:port/db"}')
    process = project.call("validate", "-a", "app.conf")
    assert (process.returncode, "storage.url" in process.stderr, "hunter2" in process.stderr) == (2, True, False)


def test_validate_lists_faults_that_lie_behind_others(project):
    project.edit("app.conf", "dbType: sqlite, url: results.db", 'dbType: file, url: "gs://bucket"')
    project.edit("app.conf", "storage {", "enablers.allowNotifications: true\nstorage {")
    alert = '{id: a, checks: [nothing], recipients: ["a@example.com"], templateFile: gone.html}'
    project.write("more.conf", f"jobConfig.targets.checkAlerts.email: [{alert}]")
    process = project.call("validate", "-a", "app.conf", "-j", "job.conf,more.conf")
    assert process.returncode == 2
    for fault in ("app.conf: appConfig.storage.url: gs://", "'nothing'", "gone.html cannot be read"):
        assert fault in process.stderr
