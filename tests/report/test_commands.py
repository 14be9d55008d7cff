"""`history` and `report`."""

import csv
import io
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from checkmill.report import files
from tests.report.stores import HOSTILE, SECRET, filled, settings_for
from tests.storage.sets import day, make_set, metrics_set


def pages_in(name="report.html"):
    return re.findall(r'<section class="page" id="([^"]*)"', Path(name).read_text(encoding="utf-8"))


def test_history_lists_jobs_worst_first_and_drives_no_terminal(command):
    code, out, _ = command("history")
    header, broken, orders, hostile, calm = (re.split(r"  +", line) for line in out.splitlines())
    assert (code, header) == (
        0,
        ["Job", "Last run", "Status", "Checks", "Failed", "Errors", "Undelivered", "Description"],
    )
    assert broken == ["broken", "2026-01-01", "incomplete", "0", "0", "0", "0"]
    assert orders == ["orders", "2026-01-06", "failed", "3", "1", "0", "1", "Orders of one day"]
    assert calm[:3] == ["calm", "2026-01-02", "passed"]
    assert hostile[0].endswith("\\n\\x1b[31m\\u202e")
    for arguments in ([HOSTILE], [HOSTILE, HOSTILE], [HOSTILE, "x"], [f"{HOSTILE}x"]):
        assert "".join(command("history", *arguments)[1:]).replace("\n", "").isprintable()


def test_history_of_a_job_and_of_a_metric(command):
    assert command("history", "orders", "--last", "2")[1].splitlines() == [
        "Reference date  Executed          Status  Checks  Failed  Did not pass",
        "2026-01-05      2026-01-05 01:00  passed  3       0",
        "2026-01-06      2026-01-06 01:00  failed  3       1       enough",
    ]
    assert command("history", "orders", "rows", "--to", "2026-01-05")[1].splitlines() == [
        "▇█▁█",
        "lowest 4, median 102.5, highest 110",
        "",
        "Reference date  Value  Lower bound  Status",
        "2026-01-01      100    50           passed",
        "2026-01-02      110    50           passed",
        "2026-01-03      4      50           failed",
        "2026-01-05      105    60           passed",
    ]
    assert "@example.com" not in command("history", "orders", "top")[1]
    assert command("history", "orders", "--from", "2027-01-01") == (0, "No runs are stored for this period.\n", "")


def test_history_for_programs(command):
    def rows(*arguments):
        return list(csv.DictReader(io.StringIO(command("history", "--csv", *arguments)[1], newline="")))

    values = json.loads(command("history", "orders", "ratio", "--json")[1], parse_constant=pytest.fail)
    assert (
        [each["value"] for each in values]
        == [each["value"] for each in rows("orders", "ratio")]
        == ["-Infinity"] * 4 + ["NaN"]
    )
    assert json.loads(command("history", "orders", "--json", "--from", "2026-01-06")[1]) == [
        {
            "referenceDate": "2026-01-06T00:00:00.000+00:00",
            "executionDate": "2026-01-06T01:00:00.123+00:00",
            "status": "failed",
            "state": "failed",
            "checks": 3,
            "failCount": 1,
            "failed": 1,
            "error": 0,
            "warned": 0,
            "muted": 0,
            "failedChecks": ["enough"],
            "learningChecks": [],
        }
    ]
    spelt_out = HOSTILE.replace("\n", r"\n").replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")
    assert (rows()[2]["jobId"], rows()[2]["jobDescription"]) == (spelt_out, f"'={spelt_out}")
    assert json.loads(rows(HOSTILE)[0]["failedChecks"]) == [HOSTILE, "=cmd()"]
    assert command("history", "orders", "--csv", "--from", "2027-01-01")[1].startswith("referenceDate,")


def test_hours_keep_to_their_day_and_zone_and_a_cut_is_stated(command, tmp_path):
    start = datetime(2026, 10, 31, 22, tzinfo=UTC)
    sets = [metrics_set(start + timedelta(hours=hour), m=float(hour)) for hour in range(33)]
    settings = filled(settings_for(tmp_path / "hours.db", dateTimeOptions={"timeZone": "America/New_York"}), *sets)
    lines = command("history", "job", "--from", "2026-11-01", "--to", "2026-11-01", settings=settings)[1].splitlines()
    dates = [re.split("  +", line)[0] for line in lines[1:]]
    assert (len(dates), dates[:4]) == (
        25,
        ["2026-11-01", "2026-11-01 01:00-04:00", "2026-11-01 01:00-05:00", "2026-11-01 02:00"],
    )
    assert command("history", "job", settings=settings)[1].endswith(
        "The latest 30 of 33 runs; --last N or --from DATE shows more.\n"
    )
    assert len(json.loads(command("history", "job", "m", "--json", settings=settings)[1])) == 33
    command("report", settings=settings)
    assert len({page for page in pages_in() if page.startswith("run/")}) == 33


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("history order", "the storage has no job 'order'; did you mean 'orders'?"),
        ("history orders row", "have no metric 'row'; did you mean 'rows'?"),
        ("history orders zzz", "the last one has growth, ratio, rows, top"),
        ("history --json --csv", "either --json or --csv"),
        ("history --from yesterday", "--from: the reference date 'yesterday' is neither a date"),
        ("report orders clam", "no job 'clam'"),
        ("report --from 2026-02-01 --to 2026-01-01", "--to is before --from"),
        ("report -o app.conf", "would overwrite"),
        ("report -o .", "takes the name of a file"),
    ],
)
def test_bad_arguments(command, arguments, cause):
    code, out, err = command(*arguments.split())
    assert (code, out, cause in err) == (2, "", True), err


@pytest.mark.parametrize("name", ["history", "report"])
def test_a_missing_store_is_not_made(command, name):
    code, _, err = command(name, settings=settings_for("absent.db"))
    assert (code, "does not exist" in err, sorted(path.name for path in Path().iterdir())) == (3, True, ["app.conf"])
    assert command(name, settings={})[::2] == (2, "error: the settings have no storage section\n")


def test_a_report_holds_the_chosen_jobs_and_dates(command, settings):
    assert command("report") == (0, "Wrote 9 runs of 4 jobs to report.html.\n", "")
    assert pages_in()[0] == "jobs" and not re.search("@example.com|hunter2", Path("report.html").read_text())
    command("report", "orders", "--from", "2026-01-03", "--to", "2026-01-05", "-o", "out/some.html")
    assert pages_in("out/some.html") == [
        *["job/orders", "run/orders/2026-01-05", "check/orders/enough", "check/orders/always", "check/orders/columns"],
        *[f"metric/orders/{name}" for name in ("growth", "ratio", "rows", "top")],
        *["run/orders/2026-01-03", "jobs"],
    ]
    code, out, err = command(
        "report", "orders", "--show-rows", "-o", "-", settings=settings | {"encryption": {"secret": SECRET}}
    )
    # On each run's page, and on that of the check which fails now.
    assert (code, err, out.count("sealed@example.com")) == (0, "Wrote 5 runs of 1 job to -.\n", 6)
    assert command("report", "--from", "2027-01-01")[:2] == (0, "Wrote 0 runs of 2 jobs to report.html.\n")


def test_a_report_says_what_it_leaves_out(command, monkeypatch):
    monkeypatch.setattr(files, "MOST_RUNS", 3)
    monkeypatch.setattr(files, "_ROOM", 1)
    err = command("report", "orders")[2]
    assert pages_in() == ["job/orders", "run/orders/2026-01-06", "jobs"]
    for note in ("Left out to keep the file small: 9 pages.", "Left out: 2 earlier runs."):
        assert note in err and note in Path("report.html").read_text()
    assert command("report", "orders", "--from", "2026-01-01")[1] == "Wrote 5 runs of 1 job to report.html.\n"


def test_a_year_of_15_checks_is_a_small_file_with_every_page(command, tmp_path):
    def run(number):
        values = [(number * 7919 + n * 31) % 997 / 7 for n in range(15)]
        checks = [
            {"check_id": f"check_number_{n}", "base_metric": f"metric_number_{n}", "upper_bound": 139.0}
            | {
                "status": "Success" if value < 139 else "Failure",
                "message": f"metric_number_{n} is {value:.6g}; expected less than 139.",
            }
            for n, value in enumerate(values)
        ]
        metrics = [{"metric_id": f"metric_number_{n}", "result": value} for n, value in enumerate(values)]
        return make_set(day(number), {"results_check": checks, "results_metric_regular": metrics})

    command("report", settings=filled(settings_for(tmp_path / "year.db"), *map(run, range(1, 366))))
    assert len(pages_in()) == 2 + 15 + 15 + 365
    assert Path("report.html").stat().st_size < 4_000_000


def test_the_worst_incident_is_the_stretch_with_most_failures(command, tmp_path):
    def run(number):
        failed = {3: 4, 10: 3, 11: 2, 20: 1, 21: 1, 22: 1}.get(number, 0)
        checks = [{"check_id": f"c{n}", "status": "Failure" if n < failed else "Success"} for n in range(4)]
        return make_set(day(number), {"results_check": checks})

    page = command("report", "-o", "-", settings=filled(settings_for(tmp_path / "s.db"), *map(run, range(1, 33))))[1]
    assert "Worst incident: 2026-01-10 to 2026-01-11" in page and "5 failures in 2 runs in a row" in page


def test_only_serve_needs_the_extra(command):
    command("history")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['fastapi', 'starlette', 'uvicorn']));"
        "from checkmill.cli.app import invoke;"
        "print([+invoke([*each.split(), '-a', 'app.conf'], bool) for each in ('history', 'report', 'serve --port 0')])"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert process.stdout.endswith("[0, 0, 3]\n")
    assert process.stderr.endswith("run: pip install 'checkmill[serve]'\n")
