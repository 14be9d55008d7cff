import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from checkmill.cli.paths import job_files_in
from checkmill.runs import runner
from tests.support.in_process import call  # noqa: F401
from tests.support.web import Web

DAY = ("-d", "2026-01-31")
PASSES, FAILS = "notNull: id", "notNull: email"


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def rules(name, *lines, path="../orders.csv", heading="", table=""):
    listed = "".join(f"      - {line}\n" for line in lines)
    write(name, f"{heading}\ntables:\n  t:\n    path: {path}\n    {table}\n    rules:\n{listed}")


def stored_jobs():
    with closing(sqlite3.connect(".checkmill/results.db")) as connection:
        return [job_id for (job_id,) in connection.execute("select job_id from checkmill_runs order by 1")]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_which_files_of_a_folder_are_jobs(project):
    jobs = {
        "a.yml": "",
        "b.YAML": "",
        "bad.conf": "jobConfig {",
        "bad.json": '{"tables": {',
        "deep/er/c.yml": "",
        "eu.conf": 'include "orders"\njobConfig.jobId: eu',
        "job.json": '{"jobConfig": {}}',
        "listed.json": '{"tables": [{"name": "t", "rules": []}]}',
        "misspelt.conf": "jobConfg.jobId: x",
        "misspelt.json": '{"tabels": {"t": {"key": "id"}}}',
        "noted.json": '# Orders\n{"tables": {}}',
        "orders.conf": 'jobConfig {jobId: orders, include "parts/metrics.conf"}\ninclude "parts/notes.conf"',
        "rules.json": '\ufeff{"tables": {}}',
        "us.conf": 'include "template.conf"\nregion: us',
        "utf16.json": "\0".join('{"tables": {}}'),
    }
    others = {
        **dict.fromkeys((".hidden.yml", ".git/x.yml", "a.yml~", "a.csv", "README.md", "parts/notes.conf"), "# none"),
        "application.conf": 'include "mail.conf"\nappConfig.enablers.allowEmpty: true',
        "mail.conf": "host: x",
        "parts/metrics.conf": "metrics {}",
        "template.conf": "jobConfig.jobId: ${region}",
        "out.json": '[{"data": {"jobConfig": {}}}]',
        "record.json": '{"key": 1, "table": {"legs": 4}}',
        "lines.json": '{"tables": 4}\n{"tables": 5}\n',
    }
    for name, text in (jobs | others).items():
        write(f"checks/{name}", text)
    Path("checks/loop").symlink_to(".")
    assert job_files_in(["checks"], []) == ([f"checks/{name}" for name in jobs], {})


def test_a_file_that_is_named_twice_runs_once_and_settings_are_no_job(project):
    rules("checks/a.yml", PASSES)
    named = ["./checks/a.yml", "checks", "app.conf", "job.conf", "checks/a.yml"]
    assert job_files_in(named, ["app.conf"]) == (["./checks/a.yml", "job.conf"], {})


@pytest.mark.parametrize("command", ["run", "validate", "backtest"])
def test_no_job_is_never_a_success(call, command):  # noqa: F811
    write("empty/application.conf", "appConfig.enablers.allowEmpty: true")
    for paths, fault in [(["empty"], "has no rules file"), (["gone"], "no such file"), (["empty", "gone"], "gone")]:
        process = call(command, *paths)
        assert (process.returncode, fault in process.stderr) == (2, True)


def test_a_broken_job_does_not_stop_the_rest_and_shows_in_every_report(call):  # noqa: F811
    rules("checks/a_broken.yml", "notNul: id")
    rules("checks/fails.yml", PASSES, FAILS)
    rules("checks/passes.yml", PASSES)
    process = call("run", "checks", "job.conf", *DAY, "--junit", "j.xml", "--json", "o.json", "--html", "p.html")
    assert (process.returncode, stored_jobs()) == (2, ["fails", "orders", "passes"])
    assert re.match(r"error: checks/a_broken.yml, line 7: .*did you mean 'notNull'", process.stderr)
    assert process.stdout.partition("\n\nJob orders")[0].splitlines() == [
        "Job fails (checks/fails.yml)",
        "",
        "FAIL   t.notNull.email (checks/fails.yml, line 8)",
        "       1 of 3 rows fails; none may.",
        "       Expected email not to be null.",
    ]
    assert process.stdout.splitlines()[-8:] == [
        "ok     passes",
        "ERROR  checks/a_broken.yml  it could not run",
        "FAIL   checks/fails.yml     t.notNull.email",
        "FAIL   job.conf             emails_valid",
        "",
        "4 jobs, reference date 2026-01-31T00:00:00.000: 1 could not run, 2 failed, 1 passed. "
        "6 checks: 2 failed, 4 passed.",
        "Add --show-rows to see sample rows here.",
        "Results are saved in .checkmill/results.db (sqlite).",
    ]
    suites = [
        (each.get("name"), each.get("failures"), each.get("errors")) for each in ElementTree.parse("j.xml").getroot()
    ]
    assert suites == [
        ("fails", "1", "0"),
        ("passes", "0", "0"),
        ("orders", "1", "0"),
        ("checks/a_broken.yml", "0", "1"),
    ]
    assert {each["jobId"] for each in json.loads(Path("o.json").read_text())} == {"fails", "passes", "orders"}
    page = Path("p.html").read_text()
    assert [
        each for each in ("a_broken.yml", 'id="job/fails"', 'id="job/passes"', "emails_valid") if each not in page
    ] == []


@pytest.mark.parametrize(("other", "code"), [({}, 0), ({"path": "gone.csv"}, 3)])
def test_the_exit_code_is_the_worst(call, other, code):  # noqa: F811
    rules("checks/a.yml", PASSES, **other)
    rules("checks/b.yml", PASSES)
    assert call("run", "checks").returncode == code
    rules("checks/b.yml", FAILS)
    assert call("run", "checks").returncode == (code or 1)


def test_the_rules_that_one_fault_stops_are_told_together(call):  # noqa: F811
    rules("checks/a.yml", PASSES, FAILS, "columns: unchanged", path="gone.csv")
    title, cause, *_ = call("run", "checks").stdout.splitlines()[2:]
    assert title == "ERROR  t.columns.unchanged, t.notNull.id, t.notNull.email"
    assert cause.strip().startswith("They could not be judged, since source 't' cannot be read: there is no file")


def test_an_unexpected_error_ends_only_its_own_job(call, monkeypatch):  # noqa: F811
    def judge_run(setup, *arguments, sound=runner.judge_run):
        return {"b": sound}[setup.job.id](setup, *arguments)

    monkeypatch.setattr(runner, "judge_run", judge_run)
    rules("checks/a.yml", PASSES), rules("checks/b.yml", PASSES)
    process = call("run", "checks")
    assert (process.returncode, stored_jobs()) == (3, ["b"])
    assert process.stderr == "error: checks/a.yml: Unexpected KeyError; see -v debug\n"


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"heading": "job: twin"}, "checks/a.yml: the job id 'twin' is also that of checks/b.yml"),
        ({"table": "rejects: bad.csv"}, "bad.csv is also that of checks/b.yml"),
    ],
)
def test_jobs_that_would_overwrite_each_other_are_refused(call, keys, fault):  # noqa: F811
    rules("checks/a.yml", PASSES, **keys), rules("checks/b.yml", PASSES, **keys), rules("checks/c.yml", PASSES)
    process = call("run", "checks")
    assert (process.returncode, fault in process.stderr, stored_jobs()) == (2, True, ["c"])


def test_tables_of_one_name_in_two_jobs_stay_apart(call):  # noqa: F811
    for name, rows in (("a", 1), ("b", 2)):
        write(f"{name}/t.csv", "id\n" + "1\n" * rows)
        rules(f"{name}/{name}.yml", f"{{value: rows, atLeast: {rows}, atMost: {rows}}}", path="t.csv")
    assert call("run", "a", "b").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["-j", "job.conf"], "checks is given beside -j"),
        (["-a", "gone.conf"], "gone.conf: there is no such file"),
        (["-d", "soon"], "'soon' is neither"),
        (["--check", "t.notNul.id"], "no job has a check 't.notNul.id'; did you mean 't.notNull.id'?"),
        (["--check", ""], "--check takes the id"),
        (["--json", "checks/b.yml"], "would overwrite"),
    ],
)
def test_a_fault_of_the_command_is_told_once_and_runs_nothing(call, arguments, fault):  # noqa: F811
    rules("checks/a.yml", PASSES), rules("checks/b.yml", PASSES)
    process = call("run", "checks", *arguments)
    assert (process.returncode, process.stderr.count(fault), Path(".checkmill").exists()) == (2, 1, False)


def test_check_picks_the_jobs_that_have_it_and_reads_only_what_it_needs(project, call):  # noqa: F811
    project.edit("job.conf", "sources.file: [", "sources.file: [{id: gone, kind: parquet, path: gone.parquet},")
    project.edit("job.conf", "rowCount: [", "rowCount: [{id: lost, source: gone},")
    rules("checks/a.yml", PASSES, path="gone.csv")
    before = files()
    process = call("run", "checks", "job.conf", "--check", "emails_valid", "--check", "has_email", "--json", "-")
    ids = [each["data"].get("checkId") or each["data"].get("metricId") for each in json.loads(process.stdout)]
    assert {*ids} == {"rows", "emails", "email_share", "has_email", "emails_valid", None}
    assert (process.returncode, "Nothing was saved or sent." in process.stderr, files()) == (1, True, before)


def test_each_rule_gives_alone_what_it_gives_among_the_others(project, call):  # noqa: F811
    """The parent's own rule looks at one folder, which must not hide the other from the rules that refer to it."""
    for number in (1, 2):
        write(f"people/part={number}/rows.csv", f"id\n{number}\n")
    project.edit("app.conf", "enablers.", "enablers.allowSqlQueries: true, enablers.")
    write(
        "a.yml",
        """
        tables:
          people: {path: people, kind: delimited, rules: [{id: own, notNull: id, where: part = 1}]}
          copy: {path: orders.csv}
          orders:
            path: orders.csv
            key: [id]
            rules:
              - {id: parent, references: {id: people.id}}
              - {id: same, sameAs: copy}
              - {id: query, noRows: "select * from {{ copy }} where id > 1"}
        """,
    )

    def results(*options):
        records = json.loads(call("run", "a.yml", "-a", "app.conf", "-m", "--json", "-", *options).stdout)
        return {each["data"]["metricId"]: each["data"]["result"] for each in records if "result" in each["data"]}

    expected = {"own": 0, "orders.key": 0, "parent": 1, "same": 0, "query": 2}
    assert results() == expected
    assert [results("--check", each) for each in expected] == [dict([each]) for each in expected.items()]


def test_no_save_reads_the_history_and_leaves_no_trace(project, call):  # noqa: F811
    with Web().serving() as web:
        targets = f"targets: {{checkAlerts: {{webhook: [{{id: hook, url: 'http://{web.address}/'}}]}}}}"
        table = "rejects: bad.csv\n    accepted: good.csv"
        rules("checks/a.yml", FAILS, "columns: unchanged", heading=targets, table=table)
        before = files()
        for settings in ([], ["-a", "app.conf", "-m"]):
            process = call("run", "checks", "--no-save", *settings)
            assert (process.returncode, "LEARN" in process.stdout, files(), web.received) == (1, True, before, [])
        process = call("run", "checks", "--no-save", "-a", "app.conf")
        assert (process.returncode, "does not exist" in process.stderr, files(), web.received) == (3, True, before, [])

        call("run", "checks", "-d", "2026-01-30")
        project.write("orders.csv", "id,email\n1,a\n")
        before = files()
        process = call("run", "checks", "--no-save", *DAY)
        assert ("removed amount" in process.stdout, files(), len(web.received)) == (True, before, 1)


def test_no_save_writes_no_virtual_source_and_does_not_upgrade_the_default_storage(project, call):  # noqa: F811
    call("run", "job.conf")
    project.query("update checkmill_version set version_num = '0003'", ".checkmill/results.db")
    view = '{id: v, kind: filter, parentSources: [orders], expr: ["id > 1"], save: {kind: parquet, path: out}}'
    project.edit("job.conf", "loadChecks.", f"virtualSources: [{view}]\nloadChecks.")
    before = files()
    assert (call("run", "job.conf", "--no-save").returncode, files()) == (1, before)


def test_validate_backfill_backtest_and_the_outbox_take_paths(call):  # noqa: F811
    write("days.csv", "id,day\n1,2026-01-01\n,2026-01-02\n")
    for name in "ab":
        rules(f"checks/{name}.yml", PASSES, path="../days.csv", table="slice: day")
    rules("checks/undated.yml", PASSES)
    process = call("validate", "checks", "--show-job")
    assert (process.returncode, process.stdout.count("jobConfig {"), process.stderr.count("is valid")) == (0, 3, 3)

    process = call("backfill", "checks", "--from", "2026-01-01", "--to", "2026-01-02", "--junit", "j.xml")
    assert (process.returncode, stored_jobs(), "never uses the reference" in process.stderr) == (2, [*"aabb"], True)
    assert "Could not run: checks/undated.yml.\nSaved 4 runs" in process.stdout
    assert len(ElementTree.parse("j.xml").getroot()) == 5

    process = call("backtest", "checks", "--json", "-", "--html", "p.html")
    found = [(each["jobId"], each["status"]) for each in json.loads(process.stdout)]
    assert (process.returncode, found) == (3, [(job, status) for job in "ab" for status in ("Success", "Failure")])
    assert 'href="#backtest/b"' in Path("p.html").read_text()

    for command in ("list", "flush"):
        assert call("outbox", command, "checks").stdout == "The outbox is empty.\n"
        assert call("outbox", command, "checks", "gone.yml").returncode == 2


def test_the_starter_rules_print_what_the_manual_shows(call):  # noqa: F811
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    assert call("init", "--rules", "checks").stdout.endswith(" run orders.yml\n")
    command, _, shown = re.findall(r"```console\n(.*?)```", page, re.DOTALL)[0].partition("\n")
    process = call(*command.split()[2:], "--show-rows")
    assert (process.returncode, process.stdout) == (0, shown)


def test_the_schema_command(call):  # noqa: F811
    assert "tables" in json.loads(call("schema").stdout)["properties"]


def test_with_no_date_the_jobs_of_a_command_have_one(call):  # noqa: F811
    for name in "abc":
        rules(f"checks/{name}.yml", PASSES)
    records = json.loads(call("run", "checks", "--no-save", "--json", "-").stdout)
    assert len({each["referenceDate"] for each in records}) == 1


def test_files_of_one_name_that_run_apart_are_warned_of(call):  # noqa: F811
    for folder in ("eu", "us"):
        rules(f"{folder}/orders.yml", PASSES)
        rules(f"{folder}/meant.yml", PASSES, heading="job: meant")
    assert call("run", "eu", *DAY).stderr == call("run", str(Path("eu").absolute()), *DAY).stderr == ""
    (line,) = call("run", "us", *DAY).stderr.splitlines()
    assert "'orders' comes from the name of us/orders.yml, but its latest stored run is of eu/orders.yml" in line
