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
