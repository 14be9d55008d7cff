"""Groups in `history`, on the pages and in the API."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

import checkmill
from checkmill.groups import Group
from checkmill.report.group_listings import wanted_group
from checkmill.report.server import site
from checkmill.wording import printable
from tests.report.stores import HOSTILE
from tests.support.dashboard import serving
from tests.test_docs import examples

JOB = {
    "jobId": "flights",
    "metrics": {
        "regular": {
            "rowCount": [
                {"id": "rows", "source": "t", "groupBy": ["carrier"]},
                {"id": "routes", "source": "t", "groupBy": ["carrier", "origin"]},
                {"id": "total", "source": "t"},
            ]
        }
    },
    "checks": {"snapshot": {"greaterThan": [{"id": "enough", "metric": "rows", "threshold": 1}]}},
}
DAYS = [{"UA": 2, "AA": 1, None: 2, "null": 3}, {"UA": 1, "AA": 2, None: 4, "null": 3, HOSTILE: 1}]


@pytest.fixture(scope="module", params=["sqlite", "file"])
def grouped(request, tmp_path_factory):
    settings = {"storage": {"dbType": request.param, "url": str(tmp_path_factory.mktemp("groups") / "results")}}
    for day, counts in enumerate(DAYS, 1):
        rows = [{"carrier": name, "origin": ("EWR", "JFK")[n % 2]} for name in counts for n in range(counts[name])]
        sources = {"t": pa.Table.from_pylist(rows)}
        checkmill.run(JOB, settings, reference_date=f"2026-01-0{day}", sources=sources, migrate=True)
    return settings


@pytest.fixture
def history(command, grouped):
    return lambda *arguments: command("history", "flights", *arguments, settings=grouped)


def test_a_table_has_the_latest_runs_groups_with_the_failing_first(history):
    lines = [re.split("  +", line) for line in history("rows", "--groups")[1].splitlines()]
    assert lines[0] == ["Reference date", "Group", "Rows", "Value", "Lower bound", "Status"]
    assert lines[1][1].endswith(r"\n\x1b[31m\u202e")
    assert lines[2:] == [
        ["2026-01-02", "carrier=UA", "1", "1", "1", "failed"],
        ["2026-01-02", "carrier=AA", "2", "2", "1", "passed"],
        ["2026-01-02", "carrier='null'", "3", "3", "1", "passed"],
        ["2026-01-02", "carrier=null", "4", "4", "1", "passed"],
        ["The latest of 2 runs; --last N or --from DATE shows more."],
    ]


def test_the_whole_sources_table_says_that_there_are_groups(history):
    hint = "The latest run has 5 groups: --groups lists them, and --group carrier=AA follows one.\n"
    assert [history(*each)[1].endswith(hint) for each in (["rows"], ["--check", "enough"], ["total"])] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["rows", "--group", "carrier=UA"], [(2, "passed"), (1, "failed")]),
        (["rows", "--group", "CARRIER=UA"], [(2, "passed"), (1, "failed")]),
        (["rows", "--group", f"carrier={printable(HOSTILE)}"], [(1, "failed")]),
        (["rows", "--group", "carrier=null"], [(2, "passed"), (4, "passed")]),
        (["rows", "--group", "carrier='null'"], [(3, "passed"), (3, "passed")]),
        (["routes", "--group", "origin=JFK", "--group", "carrier=null"], [(1, None), (2, None)]),
        (["routes", "--group", "carrier='null'", "--last", "1"], [(2, None), (1, None)]),
    ],
)
def test_picking_groups(history, arguments, expected):
    assert [(each["value"], each["status"]) for each in json.loads(history(*arguments, "--json")[1])] == expected


def test_a_checks_groups_as_csv(history):
    rows = list(csv.DictReader(io.StringIO(history("--check", "enough", "--groups", "--csv")[1])))
    assert [json.loads(row["group"]) for row in rows[:1] + rows[5:6]] == [{"carrier": "AA"}, {"carrier": "UA"}]
    assert [row["status"] for row in rows] == ["failed", *["passed"] * 3, "failed", "failed", *["passed"] * 3]
    assert rows[0]["message"] == "rows is 1; expected more than 1."


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["rows", "--group", "UA"], "--group takes COLUMN=VALUE"),
        (["rows", "--group", "carrier=UAL"], "has no group carrier=UAL in these runs; did you mean 'carrier=UA'?"),
        (["rows", "--group", "origin=EWR"], "the metric 'rows' is grouped by carrier, and not by 'origin'"),
        (["rows", "--group", "carrier=UA", "--group", "carrier=AA"], "names the column 'carrier' twice"),
        (["total", "--groups"], "the metric 'total' has no groups"),
        (["rws", "--groups"], "did you mean 'rows'?"),
        (["enough"], "for the check, give --check enough"),
        (["--check", "enuogh"], "have no check 'enuogh'; did you mean 'enough'?"),
        (["rows", "--check", "enough"], "--check goes with a job and no metric"),
        (["--groups"], "need a metric, or --check ID"),
    ],
)
def test_faults(history, arguments, error):
    code, _, errors = history(*arguments)
    assert (code, error in errors) == (2, True), errors


@pytest.mark.parametrize(
    "value",
    ["UA", None, "null", "'null'", "", "'", "''", " a ", "a, b=c", "a', b='c", "it's", "a=b", "two\nlines", "é"],
)
def test_a_group_is_picked_as_messages_write_it(value):
    group = Group([("first", value), ("other", "1"), ("last", value)])
    assert wanted_group([str(group)]) == group


def test_the_manuals_examples(command, grouped):
    lines = [shlex.split(line) for block in examples("docs/dashboard.md", "sh") for line in block.splitlines()]
    own = [line[1:] for line in lines if "flights" in line]
    done = [command(*(word.replace("application", "app") for word in each), settings=grouped) for each in own]
    assert [(code, "UA" in output) for code, output, _ in done] == [(0, True)] * 3


def listed(page):
    return re.findall(r'<th scope="row">(carrier=[^<]{1,12})', page)


def test_the_server_lists_failing_groups(grouped, monkeypatch):
    with serving(grouped) as client:
        assert listed(client.get("/run?job=flights&date=2026-01-01").text) == ["carrier=AA"]
        page = client.get("/check?job=flights&id=enough").text
        assert (listed(page), "<img src=/planted" in page) == (["carrier=&lt;/script&", "carrier=UA"], False)
        monkeypatch.setattr(site, "ROWS_PER_PAGE", 1)
        assert "Failing groups 1 to 1 of 2" in client.get("/run?job=flights&date=2026-01-02").text
        assert listed(client.get("/check?job=flights&id=enough&groups=2").text) == ["carrier=UA"]
        assert client.get("/check?job=flights&id=enough&groups=3").status_code == 404
        answer = client.get("/api/storage/jobs/flights/results?dt=2026-01-01").json()
    group = {"checkId": "enough", "group": {"carrier": "AA"}, "comparedThreshold": 1, "lowerBound": 1}
    assert answer["failedGroups"] == [
        group | {"status": "Failure", "state": "failed", "message": "rows is 1; expected more than 1."}
    ]
    assert (len(answer["checks"]), len(answer["regularMetrics"])) == (1, 3)


def test_the_report_lists_failing_groups(command, grouped):
    command("report", settings=grouped)
    # The last run, the check, and the run before.
    assert listed(Path("report.html").read_text()) == ["carrier=&lt;/script&", "carrier=UA"] * 2 + ["carrier=AA"]
