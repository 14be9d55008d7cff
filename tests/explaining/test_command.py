"""`checkmill explain`, and the examples of its page."""

import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.explaining.flights import LAST_DAY, changed, flights, table
from tests.test_docs import examples

PAGE = "docs/explanations.md"


@pytest.fixture
def explain(project, call):
    rows = [row for row in flights((0, 7, 14, 21)) if (row["day"], row["origin"]) != (LAST_DAY, "JFK")]
    rows = changed(rows, lambda row: (row["day"], row["origin"], row["carrier"]) == (LAST_DAY, "EWR", "EV"), tail=None)
    pq.write_table(table(rows), "flights.parquet")
    project.write("flights.yml", *examples(PAGE, "yaml"))

    def explain(check, *more, date="2026-03-03"):
        done = call("explain", "flights.yml", "--check", f"flights.{check}", "-d", date, *more)
        return done.returncode, (done.stdout or done.stderr).splitlines()[-1].strip()

    return explain


def test_the_page(explain, call, capsys):
    for block in examples(PAGE, "console"):
        command, *shown = block.splitlines()
        pattern = "".join(r"(.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown)
        assert re.fullmatch(pattern, printed := call(*command.split()[2:]).stdout), printed
    exec(*examples(PAGE, "python"), {})
    assert [capsys.readouterr().out] == examples(PAGE, "text")


def test_it_searches_as_auto_does_and_writes_nothing(project, explain):
    project.edit("flights.yml", "explainBy: [origin, carrier, gate]", "rejects: rejects.csv")
    before = {*Path().rglob("*")}
    assert explain("value.rows") == (0, "Mostly where origin = JFK: 0 rows, usually 100, which is 100% of the drop.")
    assert {*Path().rglob("*")} == before


def test_it_says_why_it_names_nothing(project, explain):
    more = ["{value: avg(miles), atMost: 1}", "{columns: [none]}", "{notNull: none}", "{value: sum(gate), atMost: 1}"]
    project.edit("flights.yml", "rules:\n", "rules:\n" + "".join(f"      - {each}\n" for each in more))
    since = "No segment is named, since"
    assert explain("value.rows", date="2026-02-24") == (0, "It passes, so there is nothing to explain.")
    assert explain("notNull.none") == (3, "It could not be judged, so it cannot be explained.")
    assert explain("columns") == (0, f"{since} it is about columns, and not about rows.")
    assert explain("value.avg.miles")[1].startswith(f"{since} it is neither about failing rows, nor about a count")
    assert explain("value.rows", date="2026-03-02") == (
        0,
        f"{since} no rows are left, so all segments are missing alike.",
    )
    assert explain("notNull.tail", "--by", "tail")[1].startswith(f"{since} there is no column to search")
    assert (
        explain("value.sum.gate")[1]
        == f"{since} it does not fail for differing from earlier slices (400, and usually 600)."
    )
    assert explain("value.sum.gate", date="2026-02-17")[1].startswith(f"{since} the source has too few earlier slices")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["notNull.tail", "--by", "carier"], "did you mean 'carrier'?"),
        (["notNull.tail", "--by", "gate,miles"], "--by: the column 'miles' is sensitive"),
        (["notNull.tail", "--by", ""], "--by takes the names of columns, or auto"),
        (["notNul.tail"], "did you mean 'flights.notNull.tail'?"),
    ],
)
def test_a_wrong_option(project, explain, arguments, message):
    project.edit("flights.yml", "slice: day", "slice: day\n    sensitiveColumns: miles")
    code, line = explain(*arguments)
    assert (code, message in line) == (2, True), line


def test_a_dry_run_tells_of_a_misspelt_column(project, explain, call):
    project.edit("flights.yml", "carrier,", "carier,")
    done = call("run", "flights.yml", "--dry-run")
    assert (done.returncode, "did you mean 'carrier'?" in done.stderr) == (3, True)


@pytest.mark.parametrize("kind", [["--rules"], []])
def test_suggest_lists_columns_whose_values_may_be_shown(project, call, kind):
    rows = [
        {"id": row["id"], "origin": row["origin"], "gate": row["gate"], "year": 2026, "amount": row["id"] % 97}
        | {"approved_by": row["carrier"], "remark": f"ask {row['carrier']}"}
        for row in flights()
    ]
    pq.write_table(table(rows), "flights.parquet")
    assert "explainBy: [origin, gate]" in call("suggest", "flights.parquet", *kind).stdout.replace('"', "")
