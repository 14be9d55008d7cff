import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_metric_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/update_metrics.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["updated_page"]()


@pytest.fixture
def starter(project, monkeypatch):
    project.call("init", "starter")
    project.path /= "starter"
    monkeypatch.chdir(project.path)
    return project


def test_the_readme_job_prints_what_the_readme_shows(starter):
    starter.write("job.conf", examples("README.md", "hocon")[0])
    shown = examples("README.md", "console")[0].partition("\n")[2]
    assert shown in starter.call("run", "-j", "job.conf", "--show-rows").stdout


def test_the_python_example_runs(starter, capsys):
    exec(examples("docs/getting-started.md", "python")[0])
    assert capsys.readouterr().out == "10.0 False\n"


def test_the_example_queries_run(starter):
    starter.call("run", "-a", "application.conf", "-j", "job.conf", "-m")
    latest, series, frequent = (starter.query(query) for query in examples("docs/storage.md", "sql"))
    assert (latest[0][:3], series[0][1]) == (("orders", "emails_present", "Failure"), 10)
    assert frequent == [("orders", "emails_present", 1)]


def test_the_examples_of_targets_and_trends_are_valid(starter):
    settings, *parts = examples("docs/targets.md", "hocon")
    starter.write("app.conf", settings)
    starter.write("more.conf", f"jobConfig {{\n{''.join([*parts, *examples('docs/trends.md', 'hocon')])}}}")
    variables = dict.fromkeys(("SMTP_PASSWORD", "MATTERMOST_TOKEN", "WEBHOOK_TOKEN"), "x")
    variables |= {"WEBHOOK_URL": "http://127.0.0.1/", "APPRISE_URL": "json://127.0.0.1/"}
    process = starter.call("run", "-a", "app.conf", "-j", "job.conf,more.conf", "--dry-run", env=variables)
    assert (process.stderr, process.stdout.count("-- Target: ")) == ("", 7)


def test_links_between_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            text = (page.parent / (name or page.name)).read_text(encoding="utf-8", errors="replace")
            headings = [re.sub(r"[^\w -]", "", line).strip().lower() for line in re.findall("(?m)^#+(.*)", text)]
            assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings], (page, name, anchor)
