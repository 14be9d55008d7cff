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
from pyarrow import feather, parquet

import checkmill
from tests.support.in_process import call  # noqa: F401
from tests.support.mail import PASSWORD, MailServer
from tests.support.web import TOKEN, Mattermost, Web

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def shell(call, monkeypatch):  # noqa: F811
    """Run lines that must end in `code`, and give what they print. CI itself installs the package and runs make."""

    def run_line(line, code):
        program, *arguments = shlex.split(line.replace("$PWD", str(Path.cwd())), comments=True)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "export":
            monkeypatch.setenv(*arguments[0].split("=", 1))
        elif program == "python":
            subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "pip":
            assert arguments == ["install", "."]
        else:
            process = call(*arguments)
            assert (program, process.returncode) == ("checkmill", code), process.stdout + process.stderr
            return process.stdout
        return ""

    return lambda script, code=0: "".join(run_line(line, code) for line in script.splitlines())


@pytest.fixture
def console(shell):
    """Run a block's command as on a terminal. It must print the block's lines, where `...` stands for any others."""

    def compare(block, code):
        session, _, echoed = block.partition("$ echo $?\n")
        command, *shown = session.splitlines()
        printed = shell(command.removeprefix("$ ").replace(" run ", " run --show-rows "), code)
        pattern = "".join(r"(.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown)
        assert re.fullmatch(pattern, printed), printed
        assert echoed in ("", f"{code}\n")

    return compare


def save(block):
    """Write a block to the file that its first line names."""
    path = Path(block.partition("\n")[0].removeprefix("# "))
    path.parent.mkdir(exist_ok=True)
    path.write_text(block)


@pytest.fixture
def starter(project, shell):
    shell("checkmill init checks\ncd checks")
    project.path /= "checks"
    return project


@pytest.fixture
def shop(project, shell):
    """The folder that getting started leaves."""
    shell(f"checkmill init --rules my-checks\ncd my-checks\npython {shlex.quote(str(ROOT / 'examples/shop.py'))}")
    project.path /= "my-checks"
    return project


@pytest.fixture
def scheduled(project, shell):
    shell("checkmill init --rules checks")
    project.write("application.conf", 'appConfig.storage {dbType: "sqlite", url: "results.db"}')
    return project


def test_the_metric_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/update_metrics.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["updated_page"]()


def test_the_readme_commands_work(shell):
    assert "Wrote" in shell("".join(examples("README.md", "sh")))


def test_the_readme_rules_print_what_the_readme_shows(shop, console):
    save(*examples("README.md", "yaml"))
    console(*examples("README.md", "console"), 1)


def test_the_extras_that_the_pages_name_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = ",".join(re.findall(r'(?:checkmill|"\.)\[([\w,]+)\]', text))
    assert set(named.split(",")) <= extras.keys()


def test_getting_started(project, shell, console, monkeypatch):
    page = "docs/getting-started.md"
    install, draft, make_shop, look = examples(page, "sh")
    first, one_day, backfill, alerted = examples(page, "console")
    rules, targets = examples(page, "yaml")
    Path("examples").symlink_to(ROOT / "examples")
    shell(install)
    project.path /= "my-checks"
    console(first, 0)
    project.edit("orders.yml", "- {notNull: email, warn: 5%, fail: 30%}", "- notNull: email")
    assert "FAIL   orders.notNull.email (orders.yml, line 14)" in shell("checkmill run orders.yml", 1)
    assert "is valid" in shell(draft)

    shell(make_shop)
    save(rules)
    console(one_day, 1)
    console(backfill, 0)
    assert "orders.usual.rows.by.country" in shell(look)
    assert "orders.usual.rows.by.country" in Path("report.html").read_text(encoding="utf-8")

    save(rules + targets)
    with Web().serving() as hook:
        monkeypatch.setenv("WEBHOOK_URL", f"http://{hook.address}/")
        console(alerted, 1)
    ((_, _, alert),) = hook.received
    assert "country=FR is 0" in str(alert)


def test_concepts(shop, shell, console):
    save(*examples("docs/concepts.md", "yaml"))
    console(*examples("docs/concepts.md", "console"), 0)
    assert "orders.notNull.amount" in shell("checkmill validate daily.yml --show-job")
    assert "ERROR  orders.notNull.amount" in shell("checkmill run daily.yml -d 2026-02-01", 1)


def recipe(heading, language):
    sections = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")
    (section,) = (each for each in sections if each.startswith(heading))
    (block,) = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    return block


def test_the_recipe_for_a_foreign_key(shop, shell):
    save(recipe("Check a foreign key", "yaml"))
    assert re.search(r"1 of 3,068 rows fails(.|\n)* 999\n", shell("checkmill run keys.yml --show-rows", 1))


def test_the_recipe_for_a_copy(shop, shell):
    save(recipe("Reconcile a copy", "yaml"))
    shutil.copy("shop.db", "replica.db")
    shop.query("update orders set amount = amount + 0.001", "replica.db")
    shell("checkmill run copy.yml")
    shop.query("update orders set amount = amount + 0.01 where id = 1", "replica.db")
    shop.query("update orders set id = 9000 where id = 2", "replica.db")
    assert re.search(r"FAIL   orders.sameAs.*\n +3 of ", shell("checkmill run copy.yml", 1))


def test_the_recipe_for_a_quarantine(shop, shell):
    save(recipe("Quarantine", "yaml"))
    shell("checkmill run landing.yml")
    assert [line[:4] for line in Path("out/rejects.csv").read_text().splitlines()[1:]] == ["1003", "1008"]
    assert parquet.read_table("out/accepted.parquet").num_rows == 8
    shop.edit("orders.csv", "buyer2@example.com", "")
    shell("checkmill run landing.yml", 1)


def test_the_recipe_for_volume(shop, shell):
    save(recipe("Watch daily volume", "yaml"))
    assert re.findall(r"FAIL +([\d-]+)", shell(recipe("Watch daily volume", "sh"))) == ["2026-01-29"]


def test_the_recipe_for_freshness(shop, shell):
    save(recipe("Check that data is fresh", "yaml"))
    shop.query("delete from orders where country = 'NO' and ordered_on > '2026-01-20'", "shop.db")
    shell("checkmill run fresh.yml -d 2026-02-02")
    assert "It is 3 days" in shell("checkmill run fresh.yml -d 2026-02-03", 1)
    shop.edit("fresh.yml", "fresh: {ordered_on: 2d}", "{fresh: {ordered_on: 2d}, by: country}")
    assert "1 of 3 groups: country=NO" in shell("checkmill run fresh.yml -d 2026-02-02", 1)


def test_the_recipe_for_a_schema(shop, shell):
    save(recipe("Notice a change", "yaml"))
    shell("checkmill run schema.yml -d 2026-01-01")
    shop.query("alter table orders add coupon text", "shop.db")
    assert re.search("WARN .*\n.*coupon", shell("checkmill run schema.yml -d 2026-01-02"))
    shop.query("alter table orders drop amount", "shop.db")
    assert re.search("FAIL .*\n.*amount", shell("checkmill run schema.yml -d 2026-01-03", 1))


@pytest.fixture
def folder(shop, shell):
    save(recipe("Run a folder", "yaml"))
    assert "2 passed" in shell(recipe("Run a folder", "sh"))


def test_the_recipes_for_a_gate_and_an_old_date(folder, shell, console):
    console(recipe("Stop a pipeline", "console"), 1)
    report = ElementTree.parse("reports/checks.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    console(recipe("Look into an old date", "console"), 1)
    assert "orders.notNull.amount" in shell("checkmill history orders")


def test_the_recipe_for_a_frame(shop):
    names = {}
    exec(recipe("Check a pandas frame", "python"), names)
    assert list(names["bad_rows"]["order_id"]) == [1003, 1008]
    names["test_orders"]()
    names["orders"].loc[0, "amount"] = -1
    with pytest.raises(checkmill.ChecksFailedError, match="1 of 10 rows"):
        names["test_orders"]()


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_the_recipe_for_alerts(folder, shell, monkeypatch):
    save(recipe("Alert by email", "hocon"))
    save(recipe("Run a folder", "yaml") + recipe("Alert by email", "yaml"))
    command = recipe("Alert by email", "sh")
    with MailServer().serving(password=PASSWORD) as server, Mattermost().serving() as chat:
        chat.teams["data"].add("data-quality")
        mail = {"SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(server.port), "SMTP_PASSWORD": PASSWORD}
        for name, value in {**mail, "MATTERMOST_URL": f"http://{chat.address}", "MATTERMOST_TOKEN": TOKEN}.items():
            monkeypatch.setenv(name, value)
        shell(command * 2, 1)
        assert (len(server.mails), len(chat.posts)) == (1, 1)
        shell(command.replace("01-17", "01-18"))
    assert ["orders.notNull.amount" in mail.text for mail in server.mails] == [True]
    assert [post["to"] for post in chat.posts] == ["#data/data-quality"] * 2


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


def test_the_airflow_task(scheduled, monkeypatch):
    """Airflow's decorators are replaced by ones that only collect the task."""
    tasks = []
    sdk = SimpleNamespace(dag=lambda **_: lambda body: body, task=lambda **_: lambda body: lambda: tasks.append(body))
    monkeypatch.setitem(sys.modules, "airflow.sdk", sdk)
    monkeypatch.setitem(sys.modules, "airflow.sdk.exceptions", SimpleNamespace(AirflowFailException=NoRetryError))
    Path("dag.py").write_text(*examples("docs/scheduling.md", "python"))
    runpy.run_path("dag.py")
    (task,) = tasks

    task(ds="2026-01-31")
    assert scheduled.query("select date(reference_date / 1000, 'unixepoch') from job_state") == [("2026-01-31",)]
    scheduled.edit("checks/orders.csv", "1002", "1001")
    with pytest.raises(NoRetryError, match=r"orders\.key: 2 of 10 rows"):
        task(ds="2026-02-01")
    (scheduled.path / "checks/orders.csv").unlink()
    with pytest.raises(checkmill.ChecksFailedError, match="incomplete"):
        task(ds="2026-02-02")


def test_the_commands_of_the_ci_files(scheduled):
    def run_script(lines, **variables):
        shutil.rmtree("reports", ignore_errors=True)
        (script,) = (line for line in lines if line and not line.startswith("pip install"))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(["sh", "-ec", script], env=os.environ | {"PATH": path, **variables}).returncode

    def reported(name):
        report = ElementTree.parse(name)
        return report.find(".//property").get("value")[:10], report.getroot().get("failures")

    github, gitlab = map(yaml.safe_load, examples("docs/scheduling.md", "yaml"))
    scheduled.edit("application.conf", 'url: "results.db"', 'url: "results.db", password: ${DQ_PASSWORD}')
    assert run_script(gitlab["validate"]["script"]) == 0

    steps = github["jobs"]["checks"]["steps"]
    assert run_script([step.get("run") for step in steps], DAY="2026-01-30", DQ_PASSWORD="x") == 0
    assert reported(Path(steps[-1]["with"]["path"], "checks.xml")) == ("2026-01-30", "1")

    scheduled.edit("checks/orders.csv", "1002", "1001")
    job = gitlab["checks"]
    assert run_script(job["script"], CI_PIPELINE_CREATED_AT="2026-01-31T06:30:00Z", DQ_PASSWORD="x") == 1
    assert reported(job["artifacts"]["reports"]["junit"]) == ("2026-01-31", "2")
    assert "orders.key" in Path(*job["artifacts"]["paths"]).read_text(encoding="utf-8")


def test_a_metric_a_format_a_channel_and_a_backend_each_take_one_place(project):
    """Each example goes where CONTRIBUTING says, in a copy of the package."""
    shutil.copytree(Path(checkmill.__file__).parent, "src/checkmill")
    places = re.findall(r"here `(src/.*?)`", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"))
    for place, code in zip(places, examples("CONTRIBUTING.md", "python"), strict=True):
        Path(place).parent.mkdir(exist_ok=True)
        with Path(place).open("a") as file:
            file.write(code)
    formats = "FILE_SOURCES = Kinds("
    added = f'{formats}feather="sources.feather.entry:FeatherSource",'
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
