"""The examples of the reference run, and the JSON Schema takes them."""

import json
import re
import shlex
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

import checkmill
from checkmill.job.rules.kinds import RULES
from checkmill.job.rules.schema import json_schema
from tests.support.in_process import call  # noqa: F401

PAGE = (Path(__file__).parents[3] / "docs/rules.md").read_text(encoding="utf-8")
FIRST, OF_ROWS, OF_A_TABLE, OF_KEYS, TABLES, CONNECTIONS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
ORDERS = """id,customer_id,email,country,amount,coupon,ordered_on,shipped_on,born_on
1,1,a@example.org,DE,2000,ABC10,2026-01-30,2026-01-31,01.02.1990
2,1,b@example.org,NO,20,,2026-01-31,,
3,2,,FR,30,,2026-01-31,,
"""
ALLOW_QUERIES = {"appConfig.enablers.allowSqlQueries": "true"}


def with_rules(text):
    others = "tables:\n customers: {path: customers.csv}\n export: {path: orders.csv}\n"
    return f"{others} orders:\n  path: orders.csv\n  key: id\n  rules:\n" + re.sub("(?m)^(?=.)", "  ", text)


@pytest.fixture
def shop(project):
    project.write("orders.csv", ORDERS)
    project.write("customers.csv", "id\n1\n2\n")
    return project


def test_the_first_example(shop, call):  # noqa: F811
    shop.write("shop.yml", FIRST)
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    valid, run, shown, schema = processes = [call(*shlex.split(line.partition(">")[0])[1:]) for line in lines]
    assert [each.returncode for each in processes] == [0] * 4
    assert "is valid" in valid.stdout and "8 checks: 1 warned, 1 still learning, 6 passed" in run.stdout
    assert (shown.stdout.startswith("jobConfig {"), json.loads(schema.stdout)) == (True, json_schema())


def test_the_examples_of_each_rule(shop):
    shop.write("rules.yml", with_rules(OF_ROWS + OF_A_TABLE + OF_KEYS))
    run = checkmill.run("rules.yml", reference_date="2026-01-31", variables=ALLOW_QUERIES)
    assert (run.problems, [each.message for each in run.checks if not each.passed], run.ok) == ((), [], True)
    assert [name for name in RULES if f"{name}:" not in OF_ROWS + OF_A_TABLE] == []


def test_the_table_of_ids(loaded):
    rules, ids = zip(*re.findall(r"(?m)^\| `(.*)` \| `(orders\..*)` \|$", PAGE), strict=True)
    job = loaded(with_rules("".join(f"- {each}\n" for each in rules))).job
    assert {each.id for each in job.checks} == {"orders.key", *ids}


def test_the_example_of_tables(project):
    project.query("create table orders (id int, email text, country text, ordered_on date)", "shop.db")
    project.query("insert into orders values (1, '', 'DE', '2026-01-31'), (1, '', 'NO', '2026-01-31')", "shop.db")
    Path("landing/2026-01-31").mkdir(parents=True)
    project.write("landing/2026-01-31/a.csv", "id;carrier\n1;n/a\n2;post\n")
    project.write("rules.yml", TABLES)
    run = checkmill.run("rules.yml", {}, reference_date="2026-01-31")
    assert {name: each.result for name, each in run.metrics.items()} == {
        "orders.key": 0,
        "deliveries.notNull.carrier": 1,
    }
    assert "deliveries.notNull.carrier" in Path("rejected/2026-01-31.csv").read_text()


def test_the_example_of_connections(loaded):
    variables = {"WAREHOUSE_URL": "trino://h/c", "CRM_PASSWORD": "a@b", "ARCHIVE_PASSWORD": "c"}
    connections = loaded(CONNECTIONS + FIRST, **variables).job.connections
    assert [each.db_type for each in connections.values()] == ["sqlalchemy", "mysql", "postgres"]


def test_the_schema_takes_rules_and_refuses_slips():
    Draft202012Validator.check_schema(schema := json_schema())
    yaml = YAML(typ="safe", pure=True)
    yaml.constructor.yaml_constructors = yaml.constructor.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": lambda _, node: node.value  # as in YAML 1.2's core schema, which editors use
    }
    alert = "targets: {checkAlerts: {webhook: [{id: a, url: b}]}}\n"
    variables = "- notNull: a\n  warn: ${limit}\n  allowEmpty: ${empty}\n"
    right = [TABLES, CONNECTIONS + FIRST, alert + FIRST, with_rules(OF_ROWS + OF_A_TABLE + OF_KEYS + variables)]
    rules = ["notnull: a", "{notNull: a, unique: b}", "{notNull: a, warn: lots}", "between: {a: [1]}", "type: {a: int}"]
    rules += [
        "{value: mean(a), atLeast: 1}",
        "{usual: rows, warn: 1}",
        "fresh: {a: 6}",
        "columns: unchaged",
        "holds: [a]",
    ]
    wrong = [with_rules(f"- {each}\n") for each in rules]
    wrong += ["job: a", FIRST.replace("path:", "pth:"), alert.replace("url", "uri") + FIRST, "tabels: {}\n" + FIRST]
    is_valid = Draft202012Validator(schema).is_valid
    assert [each for each in (*right, *wrong) if is_valid(yaml.load(each))] == right
