import shlex

from tests.support.web import Web
from tests.test_docs import examples


def test_the_guide_runs_as_written(project, call, monkeypatch):
    names = ("first.conf", "application.conf", "daily.conf", "strict.conf", "alerts.conf")
    for name, text in zip(names, examples("docs/guide.md", "hocon"), strict=True):
        project.write(name, text)
    (project.path / "orders").mkdir()
    for day in range(1, 21):
        rows = 20 if day == 20 else 50 if day % 7 in (3, 4) else 98 + day % 5
        lines = (f"{day}{number:03},{('new', 'paid')[number % 2]},{number % 9}.5\n" for number in range(rows))
        project.write(f"orders/2026-01-{day:02}.csv", "order_id,status,amount\n" + "".join(lines))

    project.write("orders.csv", "order_id,email\n1,a@example.com\n2,\n")
    first = call("run", "first.conf")
    assert (first.returncode, "no_email is 1; expected exactly 0." in first.stdout) == (1, True)

    printed = {}
    with Web().serving() as hook:
        monkeypatch.setenv("WEBHOOK_URL", f"http://{hook.address}/")
        for line in "".join(examples("docs/guide.md", "sh")).splitlines():
            command, _, output = line.partition(" > ")
            process = call(*shlex.split(command)[1:])
            assert process.returncode == (command.split()[1] == "run"), process.stderr
            printed[command.split()[1]] = process.stdout
            if output:
                project.write(output, process.stdout)
    assert "5 passed, 14 had checks still learning, 1 had failed checks" in printed["backfill"]
    assert printed["backtest"] == examples("docs/guide.md", "text")[0]
    ((_, _, alert),) = hook.received
    assert "usual_volume" in str(alert)
    assert "usual_volume" in (project.path / "report.html").read_text(encoding="utf-8")


def test_the_anomaly_example_runs(project, call):
    project.write("more.conf", f"jobConfig {{\n{examples('docs/anomaly.md', 'hocon')[0]}}}")
    assert call("run", "-j", "job.conf,more.conf").stdout.count("LEARN") == 2
