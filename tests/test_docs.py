"""The examples of the README and the general pages. Those of other pages stand with their package's tests."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pyarrow as pa
import pytest
import yaml
from pyarrow import feather

import checkmill
from tests.support.in_process import call  # noqa: F401
from tests.support.web import Web

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def shell(call, monkeypatch):  # noqa: F811
    """Run lines that must succeed, and give what they print. CI itself installs the package and makes the targets."""

    def run_line(line):
        command, _, output = line.partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "pip":
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(re.findall(r"[\[,](\w+)", line)) <= extras.keys()
        else:
            process = call(*arguments)
            assert (program, process.returncode) == ("checkmill", 0), process.stderr
            if not output:
                return process.stdout
            Path(output).write_text(process.stdout)
        return ""

    return lambda script: "".join(map(run_line, script.splitlines()))


@pytest.fixture
def starter(project, shell):
    shell("checkmill init checks\ncd checks")
    project.path /= "checks"
    return project


def test_the_metric_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/update_metrics.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["updated_page"]()


def test_the_readme_commands_work(shell):
    assert "Wrote" in shell("".join(examples("README.md", "sh")))


def test_the_readme_job_prints_what_the_readme_shows(starter, call):  # noqa: F811
    starter.write("job.conf", examples("README.md", "hocon")[0])
    command, _, shown = examples("README.md", "console")[0].partition("\n")
    process = call(*command.split()[2:], "--show-rows")
    assert (process.returncode, shown in process.stdout) == (1, True)


def test_getting_started(shell, capsys):
    first, own, history = map(shell, examples("docs/getting-started.md", "sh"))
    assert ("1 warned, 5 passed" in first, "is valid" in own, "FAIL" in own) == (True, True, False)
    assert "emails_present" in history and "emails_present" in Path("report.html").read_text(encoding="utf-8")
    (python,), (path,) = (examples("docs/getting-started.md", language) for language in ("python", "hocon"))
    exec(python)
    assert capsys.readouterr().out == "10.0 False\n"

    Path("landing").mkdir()
    Path("orders.csv").rename("landing/orders-2026-01-31.csv")
    Path("job.conf").write_text(Path("job.conf").read_text().replace('path: "orders.csv"', path.strip()))
    assert "5 passed" in shell("checkmill run -a application.conf -j job.conf -d 2026-01-31")


def test_the_examples_of_the_job_reference_metrics_and_trends(project):
    pages = ("docs/job-reference.md", "docs/metrics.md", "docs/trends.md")
    project.write("more.conf", f"jobConfig {{\n{''.join(part for page in pages for part in examples(page, 'hocon'))}}}")
    project.write("orders.csv", "id,amount,status,email\n1,10,paid,a@example.com\n2,9000,paid,\n3,5,cancelled,\n")
    project.write(
        "job.conf",
        """jobConfig {
          jobId: orders, jobDescription: ${yesterday}
          sources.file: [{id: orders, kind: delimited, path: orders.csv, header: true}]
          metrics.regular.rowCount: [{id: rows, source: orders}]
          metrics.regular.nullValues: [{id: no_email, source: orders, columns: [email]}]
        }""",
    )
    for day in ("2026-02-28", "2026-03-01"):
        run = checkmill.run(["job.conf", "more.conf"], reference_date=day)
    expected = {"plausible_amounts": 1, "too_large": 1, "no_email_share": 2 / 3, "usual_rows": 3}
    assert {name: run.metrics[name].result for name in expected} == expected
    assert (run.ok, len(run.checks), run.job_state.config["jobConfig"]["jobDescription"]) == (True, 2, "2026/02/28")


def test_the_metric_that_the_architecture_follows(project, shell):
    page = "docs/architecture.md"
    project.write("job.conf", *examples(page, "hocon"))
    project.write("orders.csv", *examples(page, "csv"))
    (query,) = examples(page, "sql")
    assert "".join(query.split()) in "".join(shell("checkmill run -j job.conf --dry-run").split())

    checkmill.run("job.conf", "app.conf", migrate=True)
    stored = project.query("""
        select 'results_metric_regular', metric_id, '', result from results_metric_regular
        union all select 'results_metric_group', metric_id, group_values, result from results_metric_group
        union all select 'results_check', check_id, '', status from results_check
        union all select 'results_check_group', check_id, group_values, status from results_check_group
    """)
    rows = re.findall(r"(?m)^\| (`results_.*) \|$", (ROOT / page).read_text(encoding="utf-8"))
    shown = [[cell.strip(" `") for cell in row.split("|")] for row in rows]
    assert sorted([*map(str, row)] for row in stored) == sorted(shown)


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = re.findall(r"`([a-z_/]+\.py)`", text)
    assert [name for name in names if not (ROOT / name).exists() and not (ROOT / "src/checkmill" / name).exists()] == []


def test_correcting_the_zone_of_checkitas_store(starter, shell):
    columns = "job_id text, config text, reference_date timestamp, execution_date timestamp"
    starter.query(f"create table job_state ({columns})")
    starter.query("insert into job_state values ('old', '{}', 1767214800000, 1767214800000)")
    shell(*examples("docs/from-checkita.md", "sh"))
    assert starter.query("select datetime(reference_date / 1000, 'unixepoch') from job_state") == [
        ("2026-01-01 00:00:00",)
    ]


class NoRetryError(Exception):
    pass


def test_the_airflow_task(starter, monkeypatch):
    """Airflow's decorators are replaced by ones that only collect the task."""
    tasks = []
    sdk = SimpleNamespace(dag=lambda **_: lambda body: body, task=lambda **_: lambda body: lambda: tasks.append(body))
    monkeypatch.setitem(sys.modules, "airflow.sdk", sdk)
    monkeypatch.setitem(sys.modules, "airflow.sdk.exceptions", SimpleNamespace(AirflowFailException=NoRetryError))
    monkeypatch.chdir(starter.path.parent)
    Path("dag.py").write_text(*examples("docs/scheduling.md", "python"))
    runpy.run_path("dag.py")
    (task,) = tasks

    task(ds="2026-01-31")
    assert starter.query("select date(reference_date / 1000, 'unixepoch') from job_state") == [("2026-01-31",)]
    starter.edit("orders.csv", "1002", "1001")
    with pytest.raises(NoRetryError, match="repeated_ids is 1"):
        task(ds="2026-02-01")
    (starter.path / "orders.csv").unlink()
    with pytest.raises(checkmill.ChecksFailedError, match="incomplete"):
        task(ds="2026-02-02")


def test_the_commands_of_the_ci_files(starter):
    def run_script(lines, **variables):
        shutil.rmtree("reports", ignore_errors=True)
        (script,) = (line for line in lines if line and not line.startswith("pip install"))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(["sh", "-ec", script], env=os.environ | {"PATH": path, **variables}).returncode

    def reported(name):
        report = ElementTree.parse(name)
        return report.find(".//property").get("value")[:10], report.getroot().get("failures")

    github, gitlab = map(yaml.safe_load, examples("docs/scheduling.md", "yaml"))
    starter.edit("application.conf", 'url: "results.db"', 'url: "results.db", password: ${DQ_PASSWORD}')
    assert run_script(gitlab["validate"]["script"]) == 0

    steps = github["jobs"]["checks"]["steps"]
    assert run_script([step.get("run") for step in steps], DAY="2026-01-30", DQ_PASSWORD="x") == 0
    assert reported(Path(steps[-1]["with"]["path"], "checks.xml")) == ("2026-01-30", "1")

    starter.edit("orders.csv", "1002", "1001")
    job = gitlab["checks"]
    assert run_script(job["script"], CI_PIPELINE_CREATED_AT="2026-01-31T06:30:00Z", DQ_PASSWORD="x") == 1
    assert reported(job["artifacts"]["reports"]["junit"]) == ("2026-01-31", "2")
    assert "ids_unique" in Path(*job["artifacts"]["paths"]).read_text(encoding="utf-8")


def test_a_metric_a_format_a_channel_and_a_backend_each_take_one_place(project):
    """Each example goes where CONTRIBUTING says, in a copy of the package."""
    shutil.copytree(Path(checkmill.__file__).parent, "src/checkmill")
    places = re.findall(r"here `(src/.*?)`", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"))
    for place, code in zip(places, examples("CONTRIBUTING.md", "python"), strict=True):
        Path(place).parent.mkdir(exist_ok=True)
        with Path(place).open("a") as file:
            file.write(code)
    formats = "FILE_SOURCES: dict[str, type[FileSource]] = {"
    added = f'from checkmill.sources.feather.entry import FeatherSource\n{formats}"feather": FeatherSource,'
    project.edit("src/checkmill/job/sections.py", formats, added)
    for day in (1, 2):
        Path(f"parts/day={day}").mkdir(parents=True)
        feather.write_feather(pa.table({"n": [day, 10]}), f"parts/day={day}/a")
    project.edit("job.conf", "{id: orders,", "{id: parts, kind: feather, path: parts}, {id: orders,")
    project.edit("app.conf", "dbType: sqlite", "dbType: wal")
    project.edit("app.conf", "appConfig {", "appConfig {\nenablers.allowNotifications: true")
    metric = {"id": "starts", "source": "orders", "columns": ["email"], "params": {"prefix": "a@"}}
    total = {"id": "total", "source": "parts", "columns": ["n", "day"]}
    more = {"metrics": {"regular": {"startsWith": [metric], "sumNumber": [total]}}}
    with Web().serving() as chat:
        more["targets"] = {"checkAlerts": {"chat": [{"id": "team", "webhookUrl": f"http://{chat.address}/hunter2"}]}}
        project.write("more.conf", json.dumps({"jobConfig": more}))
        process = project.run("-m", "-j", "more.conf", env={"PYTHONPATH": "src"})
    assert (process.returncode, process.stderr) == (0, "")
    assert project.query("select result from results_metric_regular where metric_name = 'STARTS_WITH'") == [(1,)]
    assert project.query("select result from results_metric_regular where metric_id = 'total'") == [(29,)]
    assert ["emails_valid" in body["text"] for _, _, body in chat.received] == [True]
    assert project.query("pragma journal_mode") == [("wal",)]
    assert "hunter2" not in str(project.history())


def test_some_test_reads_each_page_that_has_examples():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    pages = [page for page in PAGES if re.search(r"```(hocon|python|sh|sql|yaml)", page.read_text(encoding="utf-8"))]
    assert [page.name for page in pages if page.relative_to(ROOT).as_posix() not in tests] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            text = (page.parent / (name or page.name)).read_text(encoding="utf-8", errors="replace")
            headings = [re.sub(r"[^\w -]", "", line).strip().lower() for line in re.findall("(?m)^#+(.*)", text)]
            assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings], (page, name, anchor)
