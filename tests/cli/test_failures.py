"""Each mishap gives a clear message and its exit code, with no traceback and no harm to history."""

import json
import os
import signal

import duckdb
import pytest

# Root ignores permissions unless it gives up that capability.
AS_ORDINARY_USER = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


@pytest.fixture
def history(project):
    project.run("-m")
    return project.history()


def test_a_misspelt_key(project, history):
    project.edit("job.conf", "isCritical", "isCritcal")
    process = project.run()
    assert process.returncode == 2
    assert process.stderr == (
        "error: job.conf: jobConfig.checks.snapshot.greaterThan[0].isCritcal: "
        "unknown key 'isCritcal'; did you mean 'isCritical'?\n"
    )
    assert project.history() == history


def test_a_missing_job_file(project):
    process = project.call("run", "-j", "nowhere.conf")
    assert (process.returncode, process.stderr) == (2, "error: nowhere.conf: there is no such file\n")
    assert not (project.path / ".checkmill").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("job.conf", "orders.csv", "order.csv", "there is no file order.csv"),
        ("orders.csv", "email", "mail", "there is no column 'email' among id, mail, amount"),
        ("orders.csv", "id,", "key,", "lacks one of its keyFields"),
    ],
)
def test_a_broken_rerun_keeps_the_complete_results(project, history, name, old, new, message):
    project.edit(name, old, new)
    process = project.run("--fail-on", "all")
    assert process.returncode == 3
    assert message in process.stderr
    assert "--replace" in process.stderr
    assert "NOT saved" in process.stdout
    assert project.history() == history


def test_an_incomplete_run_is_saved_unless_a_complete_one_is_there(project, history):
    def statuses(day):
        sql = f"select status from results_check where reference_date = unixepoch('{day}') * 1000 order by check_id"
        return [status for (status,) in project.query(sql)]

    project.edit("orders.csv", "email", "mail")
    assert project.run(date="2026-02-01").returncode == 3
    assert statuses("2026-02-01") == ["Error", "Success"]
    (project.path / "orders.csv").unlink()
    assert project.run(date="2026-02-01").returncode == 3
    assert (statuses("2026-01-31"), statuses("2026-02-01")) == (["Failure", "Success"], ["Error", "Error"])
    assert project.run("--replace").returncode == 3
    assert statuses("2026-01-31") == ["Error", "Error"]


@pytest.mark.parametrize("locked", ["results.db", "."])
def test_an_unwritable_store_is_reported_before_any_scan(project, history, locked):
    (project.path / locked).chmod(0o555)
    process = project.run("-v", "info", prefix=AS_ORDINARY_USER)
    (project.path / locked).chmod(0o755)
    assert (process.returncode, process.stdout) == (3, "")
    assert "The storage results.db cannot be used" in process.stderr
    assert "Opening the sources" not in process.stderr
    assert project.history() == history


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("results.db", (), "does not exist; to create it, add -m"),
        ("orders.csv", ("-m",), "not a database"),
        ("orders.csv/results.db", ("-m",), "storage.url must name a file"),
        (".", ("-m",), "storage.url must name a file"),
    ],
)
def test_a_store_that_cannot_be_opened(project, url, options, message):
    project.edit("app.conf", "results.db", f'"{url}"')
    before = {path: path.read_bytes() for path in project.path.iterdir()}
    process = project.run(*options)
    assert (process.returncode, message in process.stderr) == (3, True)
    assert {path: path.read_bytes() for path in project.path.iterdir()} == before


def test_a_failed_save_still_reports_the_checks(project, history):
    project.query("create trigger no before insert on job_state begin select raise(abort, 'disk trouble'); end")
    history = project.history()
    process = project.run("--json", "out.json")
    assert (process.returncode, "disk trouble" in process.stderr) == (3, True)
    assert "emails_valid" in process.stdout
    assert "emails_valid" in (project.path / "out.json").read_text()
    assert project.history() == history


def test_an_unwritable_report(project):
    process = project.run("-m", "--json", "orders.csv/out.json")
    assert (process.returncode, "orders.csv/out.json cannot be written" in process.stderr) == (3, True)
    assert project.query("select count(*) from job_state") == [(1,)]


@pytest.mark.parametrize(("stop", "code", "word"), [(signal.SIGINT, 130, "Ctrl-C"), (signal.SIGTERM, 143, "SIGTERM")])
def test_a_signal_during_the_scan(project, history, stop, code, word):
    rows = "select i as id, repeat(md5(i::text), 40) as email, reverse(email) as other from range(20000) numbers(i)"
    duckdb.connect().execute(f"copy ({rows}) to 'slow.parquet'")
    project.edit("job.conf", "delimited, path: orders.csv, header: true", "parquet, path: slow.parquet")
    slow = "levenshteinDistance: [{id: slow, source: orders, columns: [email, other], params.threshold: 1}]"
    project.edit("job.conf", "rowCount:", f"{slow}\nrowCount:")
    (project.path / "scratch").mkdir()
    arguments = ("run", "-a", "app.conf", "-j", "job.conf", "-d", "2026-01-31", "-v", "debug")
    with project.start(*arguments, env={"TMPDIR": str(project.path / "scratch")}) as process:
        next(line for line in process.stderr if "LEVENSHTEIN" in line)
        process.send_signal(stop)
        rest = process.stderr.read()
    assert process.returncode == code
    assert rest.startswith(f"Stopped by {word}")
    assert project.history() == history
    assert list((project.path / "scratch").iterdir()) == []


def test_a_traceback_appears_at_debug(project):
    assert "Traceback" in project.run("-v", "debug").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "-j", "job.conf", "-d", "31.01.2026"), "'31.01.2026' is neither a date in referenceDateFormat"),
        (("run", "-j", "job.conf", "-e", "novalue"), "name=value"),
        (("run", "-j", "job.conf", "--fail-on", "some"), "none, critical, all"),
        (("run", "--jsno"), "--json"),
        (("run",), "-j FILE"),
    ],
)
def test_a_bad_command_line(project, arguments, message):
    process = project.call(*arguments)
    assert (process.returncode, message in process.stderr) == (2, True)
    assert not (project.path / ".checkmill").exists()


@pytest.mark.parametrize(
    "options",
    [("--json", "./results.db"), ("--junit", "orders.csv"), ("--json", "a", "--junit", "./a"), ("--json", "new/")],
)
def test_a_report_overwrites_nothing_that_matters(project, history, options):
    assert project.run(*options).returncode == 2
    assert project.history() == history


def test_a_report_to_a_redirected_stream_joins_it(project):
    project.write("log", "earlier\n")
    with (project.path / "log").open("a") as log:
        project.run("-m", "--json", "/dev/stdout", stdout=log)
    earlier, _, records = (project.path / "log").read_text().partition("\n")
    assert (earlier, json.loads(records)[-1]["entityType"]) == ("earlier", "summaryReport")


@pytest.mark.parametrize("redirection", [">&-", "2>&-", ">/dev/full"])
def test_a_closed_or_full_stream_keeps_the_exit_code(project, redirection):
    assert project.run("-m", prefix=("sh", "-c", f'"$@" {redirection}', "sh")).returncode == 0


def test_a_file_that_lost_its_header_shows_no_cell(project):
    project.edit("orders.csv", "id,email,amount\n", "")
    process = project.run("-m")
    assert "the header looks like a row of data" in process.stderr
    assert "a@example.com" not in process.stderr + process.stdout
