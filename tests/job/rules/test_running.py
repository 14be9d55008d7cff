"""Rules from end to end, with each command that loads them."""

from pathlib import Path

import pyarrow as pa
import pytest

import checkmill
from tests.support.databases import on_databases
from tests.support.in_process import call  # noqa: F401
from tests.support.web import Web

DAYS = "id,day,parent\n1,2026-01-29,\n2,2026-01-30,1\n3,2026-01-31,1\n4,2026-01-31,5\n5,2026-01-31,\n"
TREE = {
    "slice": "day",
    "where": "id <> 5",
    "key": "id",
    "rules": [{"references": {"parent": "t.id"}}, {"value": "rows", "atLeast": 1}],
}


def values(rules, settings=None, **options):
    run = checkmill.run(rules, settings or {}, reference_date="2026-01-31", **options)
    assert run.problems == ()
    return {metric_id: each.result for metric_id, each in run.metrics.items()}


@pytest.mark.parametrize("is_frame", [False, True])
def test_a_parent_has_the_rows_of_all_dates_that_meet_its_where(project, is_frame):
    from pyarrow import csv

    project.write("t.csv", DAYS)
    table, frames = (TREE, {"t": csv.read_csv("t.csv")}) if is_frame else (TREE | {"path": "t.csv"}, {})
    assert values({"tables": {"t": table}}, sources=frames) == {"t.key": 0, "t.references.parent": 1, "t.value.rows": 2}


def test_a_table_that_no_rule_touches_is_not_opened(project):
    tables = {"orders": {"path": "orders.csv", "key": "id"}, "absent": {"path": "absent.csv"}, "frame": None}
    assert values({"tables": tables}, sources={"frame": pa.table({"a": [1]})}) == {"orders.key": 0}


def test_a_frame_under_a_misspelt_name(project):
    with pytest.raises(checkmill.ConfigError, match="there is no table 'order'; did you mean 'orders'"):
        values({"tables": {"orders": {"path": "orders.csv", "key": "id"}}}, sources={"order": pa.table({"id": [1]})})


def test_each_measure(project):
    project.write("t.csv", "n,other\n1,x\n3,x\n3,x\n9,x\n,x\n")
    expected = {
        "nulls": 1,
        "nullShare": 0.2,
        "distinct": 3,
        "min": 1,
        "max": 9,
        "sum": 16,
        "avg": 4,
        "median": 3,
        "std": 3,
    }
    rules = [{"id": name, "value": f"{name}(n)", "atLeast": 0} for name in expected]
    assert values({"tables": {"t": {"path": "t.csv", "rules": rules}}}) == pytest.approx(expected)


def test_a_glob_in_a_folder_with_brackets_in_its_name(project):
    Path("[a]").mkdir()
    project.write("[a]/t.csv", DAYS)
    project.write("[a]/r.yml", "tables: {t: {path: '*.csv', rules: [notNull: parent]}}")
    assert values("[a]/r.yml") == {"t.notNull.parent": 2}


@on_databases("postgres", "mariadb", "sqlite")
def test_a_url_and_variables_in_each_databases_sql(project, database):
    database.sql(
        "create table t (id int, name varchar(20))", "insert into t values (1, 'O''Hara'), (2, 'O''Hara'), (3, 'x')"
    )
    scheme = {"postgres": "postgresql", "mysql": "mysql"}.get(database.kind)
    own = database.connection
    url = f"{scheme}://dq:${{password}}@{own['url']}" if scheme else f"sqlite:///{own['url']}"
    rules = [
        {"id": "rows", "value": "rows", "atLeast": 1, "where": "name = ${name}"},
        {"id": "query", "noRows": "select id from {{ t }} where name = '${name}' and id > ${least}"},
    ]
    table = {"connection": "db", "where": "name = ${name}", "compute": "database", "rules": rules}
    variables = {"password": own.get("password", ""), "name": "O'Hara", "least": "1"}
    given = {"connections": {"db": {"url": url, "schema": own.get("schema")}}, "tables": {"t": table}}
    assert values(given, {"enablers": {"allowSqlQueries": True}}, variables=variables) == {"rows": 2, "query": 1}


def test_a_password_is_not_stored(project):
    text = "connections: {db: 'postgresql://me:hunter2@127.0.0.1/d'}\ntables: {orders: {path: orders.csv, key: id}}"
    project.write("rules.yml", text)
    checkmill.run("rules.yml", "app.conf", migrate=True)
    ((stored,),) = project.query("select config from job_state")
    assert ('"username":"me","password":"***"' in stored, "hunter2" in str(project.history())) == (True, False)


def test_a_misspelt_column_is_told_with_its_line(project, call):  # noqa: F811
    project.write("rules.yml", "tables:\n  orders:\n    path: orders.csv\n    rules:\n      - notNull: emial\n")
    told = call("run", "rules.yml").stdout
    assert ("orders.notNull.emial (rules.yml, line 5)" in told, told.count("did you mean 'email'?")) == (True, 1)


def test_backfill_and_backtest(project, call):  # noqa: F811
    for day in (1, 2, 3):
        project.write(f"0{day}.csv", f"id,day\n{day},2026-01-0{day}\n9,2026-01-02\n")
    text = """
    dateVariables: [{name: dd, format: dd}]
    tables:
      t:
        path: ${dd}.csv
        rules:
          - holds: day = ${referenceDate}
          - {value: sum(id), atMost: 11}
    """
    project.write("rules.yml", text)
    span = ("rules.yml", "-a", "app.conf", "--from", "2026-01-01", "--to", "2026-01-03")
    call("backfill", *span, "-m")
    history = "select group_concat(status) from (select * from results_check order by reference_date) group by check_id"
    assert project.query(history) == [("Failure,Success,Failure",), ("Success,Success,Failure",)]
    project.edit("rules.yml", "atMost: 11", "atMost: 9")
    assert "t.value.sum.id is 10; expected at most 9" in call("backtest", *span).stdout


def test_a_backfill_needs_rules_that_use_the_date(project, call):  # noqa: F811
    project.write("rules.yml", "tables: {orders: {path: orders.csv, key: id}}")
    told = call("backfill", "rules.yml", "--from", "2026-01-01", "--to", "2026-01-03").stderr
    assert "never uses the reference date" in told and "as in orders/${referenceDate}.csv," in told
    project.write("2026-01-01.csv", "id\n1\n")
    project.edit("rules.yml", "id}}", "id, rules: [references: {id: day.id}]}, day: {path: ${referenceDate}.csv}}")
    call("backfill", "rules.yml", "-a", "app.conf", "-m", "--from", "2026-01-01", "--to", "2026-01-01")
    assert project.query("select result from results_metric_regular where metric_id = 'orders.references.id'") == [(2,)]


def test_an_alert_names_the_rule_and_the_outbox_loads_rules(project, call):  # noqa: F811
    project.edit("app.conf", "appConfig {", "appConfig {\nenablers.allowNotifications: true")
    with Web().serving() as web:
        alert = f"{{id: team, url: 'http://{web.address}/', checks: [orders.notNull.email]}}"
        tables = "tables: {orders: {path: orders.csv, rules: [notNull: email]}}"
        project.write("rules.yml", f"{tables}\ntargets: {{checkAlerts: {{webhook: [{alert}]}}}}")
        assert call("run", "rules.yml", "-a", "app.conf", "-m").returncode == 1
        flushed = call("outbox", "flush", "-j", "rules.yml", "-a", "app.conf")
    assert (["orders.notNull.email" in str(body) for _, _, body in web.received], flushed.stdout) == (
        [True],
        "The outbox is empty.\n",
    )


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ("key: idd", "line 4: the rule t.key cannot be checked: there is no column 'idd'"),
        ("key: id\n    slice: dya", "line 2: the table t cannot be read: its slice needs a column"),
        ("key: id\n    where: id > 0\n    sensitiveColumns: x", "line 2: the table t cannot be read: it lacks"),
        ("slice: day\n    rules: [references: {id: t.idd}]", "cannot be checked: in t, there is no column 'idd'"),
    ],
)
def test_a_slip_that_only_the_table_shows_is_one_problem_with_a_line(project, call, table, told):  # noqa: F811
    project.write("t.csv", DAYS)
    project.write("rules.yml", f"tables:\n  t:\n    path: t.csv\n    {table}\n")
    assert "--dry-run" in call("validate", "rules.yml").stderr
    (problem,) = checkmill.run("rules.yml", {}, reference_date="2026-01-31").problems
    assert problem.startswith("rules.yml, line ") and told in problem
    assert call("run", "rules.yml", "-d", "2026-01-31", "--dry-run").stderr == f"error: {problem}\n"


def test_a_sliced_parent_goes_by_its_own_name(project):
    project.write("t.csv", DAYS)
    run = checkmill.run({"tables": {"t": TREE | {"path": "t.csv"}}}, {}, reference_date="2026-01-31")
    (finding,) = run.findings["t.references.parent"]
    assert finding.text.endswith(" in t.id.") and [each.message[-9:] for each in run.errors] == [" in t.id."]


def test_a_misspelt_name_among_the_columns(project):
    run = checkmill.run({"tables": {"t": {"path": "orders.csv", "rules": [{"columns": ["id", "emial", "idd"]}]}}}, {})
    assert run.checks[0].message.startswith("t lacks emial (did you mean 'email'?), idd; ")


def test_a_backtest_tells_warnings_from_critical_failures(project, call):  # noqa: F811
    project.write("t.csv", "day,a\n" + "".join(f"2026-01-0{day},\n" for day in (1, 1, 1, 2, 2, 3)))
    project.write("rules.yml", "tables: {t: {path: t.csv, slice: day, rules: [{notNull: a, warn: 0, fail: 2}]}}")
    call("backfill", "rules.yml", "--from", "2026-01-01", "--to", "2026-01-03")
    project.edit("rules.yml", "fail: 2", "fail: 1")
    told = call("backtest", "rules.yml").stdout
    assert "would fail on 2 of 3 dates, and warn on 1; stored: 1 of 3, and 2 warned." in told
    assert (told.count("Failure, not critical"), "1 of 3 stored results would change" in told) == (1, True)


def test_the_page_of_a_rule_says_what_it_asks(project, call):  # noqa: F811
    project.write("rules.yml", "tables: {t: {path: orders.csv, rules: [{id: mine, holds: email is not null}]}}")
    call("run", "rules.yml")
    call("report", "-o", "pages.html")
    page = Path("pages.html").read_text().partition("<small>Check</small> mine")[2].partition("Latest results")[0]
    assert "<dt>condition</dt><dd>email is not null</dd>" in page


def test_a_backtest_warns_of_an_edit_that_it_cannot_try(project, call):  # noqa: F811
    project.write("t.csv", DAYS)
    rules = "between: {id: [0, 9]}, oneOf: {id: [1, 2]}, holds: day = ${referenceDate}"
    project.write("rules.yml", f"tables: {{t: {{path: t.csv, slice: day, key: id, rules: [{rules}]}}}}")
    call("backfill", "rules.yml", "--from", "2026-01-29", "--to", "2026-01-30")
    project.edit("rules.yml", "[0, 9]", "[0, 1]")
    (line,) = call("backtest", "rules.yml").stderr.splitlines()
    assert "t.between.id was edited after it was measured on 2 dates" in line


def test_a_backfill_leaves_the_accepted_rows_of_today_alone(project, call):  # noqa: F811
    project.write("t.csv", DAYS)
    project.write("good.csv", "today")
    files = "accepted: good.csv, rejects: 'bad/${day}.csv'"
    day = "dateVariables: [{name: day, format: dd}]"
    project.write(
        "rules.yml", f"{day}\ntables: {{t: {{path: t.csv, slice: day, {files}, rules: [{{notNull: parent}}]}}}}"
    )

    told = call("backfill", "rules.yml", "--from", "2026-01-29", "--to", "2026-01-30").stderr

    assert (told.count("leaves good.csv alone"), Path("good.csv").read_text()) == (1, "today")
    assert {each.name: each.read_text().count("\n") for each in Path("bad").iterdir()} == {"29.csv": 2, "30.csv": 1}
    project.edit("rules.yml", "slice: day, ", "")
    assert (
        "never uses the reference date"
        in call("backfill", "rules.yml", "--from", "2026-01-29", "--to", "2026-01-30").stderr
    )


def test_a_failed_rule_says_which_rows_it_is_for():
    rules = [{"id": "r", "notNull": "a", "where": "b >  1"}]
    (finding,) = checkmill.check(pa.table({"a": [None, 1], "b": [2, 2]}), rules).findings["r"]
    assert finding.text == "Expected a not to be null where b > 1."
