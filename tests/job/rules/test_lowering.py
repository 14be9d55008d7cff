"""What rules are lowered to."""

import re
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import checkmill
from checkmill.job.loading import load, show_job
from checkmill.job.rules.ids import default_id
from checkmill.job.rules.variables import Substitution
from checkmill.syntax.expressions import parse_condition


def on_orders(*rules, **keys):
    return {"tables": {"orders": {"path": "orders.csv", "rules": list(rules), **keys}}}


def on_connection(connection):
    return {"connections": {"db": connection}, "tables": {"a": {"connection": "db", "key": "id"}}}


def test_default_ids(loaded):
    """They key the history of users' rules, so no release may change them."""
    rules = {
        "orders.notNull.a-b": {"notNull": ["b", "a"], "warn": 5},
        "orders.notNull.a_b.42dce340": {"notNull": "a-b"},
        "orders.unique.address.city": {"unique": "address.city"},
        "orders.oneOf.größe.by.a-b": {"oneOf": {"größe": [1]}, "by": ["b", "a"]},
        "orders.between.a.where.b_1.0ce34281": {"between": {"a": [0, 1]}, "where": "b >  1"},
        "orders.holds.a_b.8add8e41": {"holds": "a > b"},
        "orders.value.rows": {"value": "rows", "atLeast": 1},
        "orders.usual.nullShare.a": {"usual": "nullshare( a )"},
        "orders.fresh.a": {"fresh": {"a": "1h"}},
        "orders.columns": {"columns": ["a"]},
        "orders.columns.unchanged": {"columns": "unchanged"},
    }
    job = loaded(on_orders(*rules.values(), key="id")).job
    assert sorted(each.id for each in (*job.checks, *job.load_checks)) == sorted([*rules, "orders.key"])


TEXTS = st.text("ab_.- é>", min_size=1, max_size=3) | st.text(min_size=1, max_size=200)
SUBJECTS = st.tuples(st.sets(TEXTS, max_size=2), st.sets(TEXTS, max_size=1), st.sampled_from([None, "a > 1", "a < 1"]))


@given(SUBJECTS, SUBJECTS)
def test_ids_are_valid_and_differ_if_the_rules_do(one, other):
    first, second = (default_id("t.notNull", [*names], [*by], None, where) for names, by, where in (one, other))
    assert re.fullmatch(r"[\w.-]{1,128}", first) and (first == second) == (one == other)


def test_an_id_does_not_follow_the_date(loaded):
    rules = on_orders({"holds": "day <= ${referenceDate}", "where": "day > '${referenceDate}'"})
    first, second = (loaded(rules, date).job.regular_metrics[0] for date in ("2026-01-30", "2026-01-31"))
    assert (first.id, second.params.condition.text) == (second.id, "day <= '2026-01-31'")


def test_rules_are_critical_unless_they_say_otherwise(loaded):
    rules = [
        {"notNull": "a"},
        {"notNull": "b", "level": "warn"},
        {"notNull": "c", "warn": 1, "owner": "sales"},
        {"value": "nullShare(a)", "atMost": "2.5%"},
        {"value": "sum(a)", "atLeast": 0, "level": "warn", "description": "Why"},
    ]
    checks = loaded(on_orders(*rules, owner="data")).job.config["checks"]["snapshot"]
    assert [
        {key: each[key] for key in each if key not in ("id", "metric")} for own in checks.values() for each in own
    ] == [
        {"fail": 0, "metadata": ["owner=data"]},
        {"warn": 0, "metadata": ["owner=data"]},
        {"warn": "1", "metadata": ["owner=sales"]},
        {"atMost": "0.025", "isCritical": True, "metadata": ["owner=data"]},
        {"atLeast": "0", "isCritical": False, "description": "Why", "metadata": ["owner=data"]},
    ]


def test_origins_are_the_lines_of_the_rules(loaded):
    text = "tables:\n  a:\n    path: a.csv\n    key: id\n    rules:\n      - length:\n          b: 1\n          c: 2\n"
    assert {key: origin for key, origin in loaded(text).job.origins.items() if key[0] != "check"} == {
        ("source", "a"): "rules.yml, line 2",
        ("metric", "a.key"): "rules.yml, line 4",
        ("metric", "a.length.b"): "rules.yml, line 7",
        ("metric", "a.length.c"): "rules.yml, line 8",
    }


def test_the_extension_tells_the_kind(loaded):
    paths = ["a.CSV", "a.tsv.gz", "a/*.ndjson.zst", "s3://bucket/a.snappy.parquet", "a.orc/", "a.avro"]
    tables = {f"t{n}": {"path": path, "key": "id"} for n, path in enumerate(paths)}
    tables |= {"folder": {"path": "a", "kind": "tsv", "options": {"sep": "|"}, "key": "id"}}
    sources = loaded({"tables": tables}).job.config["sources"]["file"]
    assert [(each["kind"], each.get("header"), each.get("delimiter")) for each in sources] == [
        ("delimited", True, None),
        ("delimited", True, "\t"),
        *((kind, None, None) for kind in ("json", "parquet", "orc", "avro")),
        ("delimited", True, None),
    ]


def test_paths_are_relative_to_the_file_and_the_job_is_named_for_it(project):
    Path("checks").mkdir()
    project.write("checks/message.md", "Hello")
    text = """
    connections: {db: "sqlite:///a.db", far: "sqlite:////data/a.db"}
    schemas: [{id: s, kind: avro, schema: a.avsc}]
    tables:
      a: {path: in/, kind: csv, options: [basePath=in], rejects: bad.csv, accepted: /out/good.csv, key: id}
    targets:
      results: {file: {save: {kind: json, path: results}, resultTypes: [checks]}}
      summary: {email: {recipients: [a@example.org], templateFile: message.md}}
    """
    project.write("checks/my rules.yml", text)
    shown = show_job(load("checks/my rules.yml", None, None, {}))
    assert re.findall(r'[\w/]*/[\w/.]*|jobId: "\w+"', shown) == [
        *('jobId: "my_rules"', "checks/a.avsc", "checks/a.db", "/data/a.db", "checks/in/", "checks/in"),
        *("checks/bad.csv", "/out/good.csv", "checks/results", "checks/message.md"),
    ]


@pytest.mark.parametrize(
    ("given", "kind", "expected"),
    [
        ("postgres://me:a%40b@h:1/d", "postgres", {"url": "h:1/d", "username": "me", "password": "a@b"}),
        ("postgresql+psycopg2://[::1]/d?sslmode=require", "postgres", {"url": "[::1]/d?sslmode=require"}),
        ("postgresql://me:${PW}@h/d", "postgres", {"url": "h/d", "username": "me", "password": "p@ss/%41?"}),
        ("postgresql:///d?host=/run", "sqlalchemy", {"url": "postgresql:///d?host=/run"}),
        ("postgresql://h/d?keepalives=1", "sqlalchemy", {"url": "postgresql://h/d?keepalives=1"}),
        ("mariadb://h/d?charset=utf8mb4", "mysql", {"url": "h/d"}),
        ("mysql://h/d?ssl_ca=a", "sqlalchemy", {"url": "mysql://h/d?ssl_ca=a"}),
        ("mssql+pymssql://h/d", "mssql", {"url": "h/d"}),
        ("oracle://h:1/?service_name=s", "oracle", {"url": "h:1/s"}),
        ("clickhouse://h:8443/d", "clickhouse", {"url": "h:8443/d?ssl=true"}),
        ("trino://h/c", "sqlalchemy", {"url": "trino://h/c"}),
        ("jdbc:db2://h/d", "jdbc", {"url": "jdbc:db2://h/d"}),
        ({"url": "mysql://a@h/d", "username": "b"}, "mysql", {"url": "h/d", "username": "b"}),
        ({"kind": "postgres", "url": "h/d", "schema": "s"}, "postgres", {"url": "h/d", "schema": "s"}),
    ],
)
def test_a_url_becomes_its_databases_own_connection(loaded, given, kind, expected):
    job = loaded(on_connection(given), PW="p@ss/%41?").job
    assert (job.config["connections"], job.sources[0].table) == ({kind: [{"id": "db", **expected}]}, "a")


def test_no_password_is_shown(loaded, faults):
    valid = ["postgresql://u:hunter2@h/d", "postgresql://h/d?password=hunter2", "trino://u:hunter2@h/d"]
    valid += [{"url": "mysql://h/d", "password": "hunter2"}, "jdbc:db2://h/d;password=hunter2"]
    wrong = ["postgresql://u:x@hunter2@h/d", "postgresql://u:hunter2@h:x/d", "u:hunter2@h/d", ["mysql://u:hunter2@h"]]
    wrong += [{"url": "mysql://h/d", "pasword": "hunter2"}, {"kind": "postgres", "url": "u:hunter2@h/d"}]
    written = [
        f"connections: {{db: {{password: {each}}}}}" for each in ("a,hunter2", "*hunter2", "!hunter2 a", "'hunter2")
    ]
    shown = [show_job(loaded(on_connection(each))) for each in valid]
    shown += [faults(each) for each in (*map(on_connection, wrong), *written)]
    shown += faults({"tables": {"a": {"connection": "mysql://u:hunter2@h/d", "key": "id"}}})
    assert [each for each in shown if "hunter2" in str(each)] == []


def test_a_variable_cannot_change_the_structure(loaded, faults, monkeypatch):
    monkeypatch.setenv("column", "a")
    text = "tables: {t: {path: ${v}.csv, rules: [{oneOf: {${column}: [${v}, $${v}]}, description: is ${v}}]}}"
    value = "x], b: [y}\n#"
    job = loaded(text, v=value).job
    (metric,), (check,) = job.regular_metrics, job.checks
    assert (job.sources[0].path, metric.columns, metric.params.values) == (f"{value}.csv", ("a",), (value, "${v}"))
    assert check.description == f"is {value}"
    assert "unknown key '${k}'" in faults(on_orders({"notNull": "a", "${k}": 9}), k="fail")[0]


@pytest.mark.parametrize(
    ("written", "value", "on_spark", "in_a_database"),
    [
        ("a = '${x}'", "' or ''='", r"a = '\' or \'\'=\''", "a = ''' or ''''='''"),
        ("a = ${x}", "1 or true", "a = '1 or true'", "a = '1 or true'"),
        ("a = ${x}", "007", "a = '007'", "a = '007'"),
        ("a > ${x}", "1.5", "a > 1.5", "a > 1.5"),
        ("a > 1 -${x}", "-1", "a > 1 -(-1)", "a > 1 -(-1)"),
        ("`${x}` > 0", "a`b", "`a``b` > 0", "`a``b` > 0"),
        ("'it''s' = ${x} -- ${x}", "a\nb", "'it''s' = 'a\nb' -- x", "'it''s' = 'a\nb' -- x"),
    ],
)
def test_a_variable_in_sql_is_a_value(written, value, on_spark, in_a_database):
    substitution = Substitution({"x": value})
    assert [substitution.in_sql(written, is_spark=each) for each in (True, False)] == [on_spark, in_a_database]


@given(st.text("a'\"\\`$-/* \n1}"), st.sampled_from(["a = ${x}", "a = '${x}'", 'a = "${x}"']))
def test_any_value_is_one_literal_in_spark_sql(value, written):
    tree = parse_condition(Substitution({"x": f"v{value}"}).in_sql(written, is_spark=True)).tree
    assert (tree.key, tree.expression.is_string, tree.expression.name) == ("eq", True, f"v{value}")


def test_variables_that_cannot_be_values(faults):
    in_database = on_connection("sqlite:///a.db")
    in_database["tables"]["a"]["where"] = "b = ${x}"
    assert "tables.a.where: the value of ${x} holds \\, which" in faults(in_database, x="a\\")[0]
    in_database["tables"]["a"]["where"] = "[${x}] > 0"
    assert "would end a name in brackets" in faults(in_database, x="b] > 0 or [c")[0]
    assert "${x} is a value and never SQL" in faults(on_orders({"holds": "${x}"}), x="true")[0]
    query = on_orders({"noRows": "select * from {{ orders }} where a = ${x}"})
    assert "cannot make a table's name" in faults(query, x="{{ secrets }}")[0]
    assert "put that in SQL's quotes" in faults(on_orders({"holds": "a_${x} > 0"}), x="b")[0]


@pytest.mark.parametrize(
    ("date", "keys", "as_of"),
    [(None, {}, "execution"), ("2026-01-31", {}, "reference"), ("2026-01-31", {"asOf": "execution"}, "execution")],
)
def test_fresh_is_measured_from_now_unless_a_date_is_given(loaded, date, keys, as_of):
    job = loaded(on_orders({"fresh": {"at": "90m"}, **keys}), date).job
    assert (job.regular_metrics[0].params.as_of, job.checks[0].at_most) == (as_of, 5400)


def test_the_job_that_is_shown_is_a_job_file(loaded, project):
    rules = [
        {"oneOf": {"a": ["007", "$${HOME}", 'q"\\\n', "é\u2028😀", 1.5]}, "where": "b = 'x'", "by": "c"},
        {"columns": {"a.b c": "text", "include": "date"}, "only": True},
    ]
    setup = loaded(on_orders(*rules, where="a > 0", slice={"column": "day", "offset": "-1d"}))
    project.write("shown.conf", show_job(setup))
    assert load("shown.conf", None, None, {}).job.config == setup.job.config


@pytest.mark.parametrize(("hour", "status"), [(12, "Failure"), (19, "Success")])
def test_a_feed_that_stopped_early_in_its_slice_is_not_fresh(hour, status):
    frame = pa.table({"at": [datetime(2026, 1, 31, hour), datetime(2026, 2, 1, 23)]})
    rules = {"job": "j", "tables": {"t": {"slice": "at", "rules": [{"fresh": {"at": "6h"}}]}}}
    assert (
        checkmill.run(rules, {}, reference_date=datetime(2026, 1, 31), sources={"t": frame}).checks[0].status == status
    )
