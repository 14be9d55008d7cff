"""The examples of docs/targets.md, with its servers' addresses replaced by the tests' own."""

import json

import pytest

import checkmill
from checkmill.storage.hive.ddl import targets_table_ddl
from tests.support.web import TOKEN
from tests.test_docs import examples

SETTINGS, FILE, HIVE, *MESSAGES = examples("docs/targets.md", "hocon")


def test_every_message_and_file_arrives(project, mail, mattermost, web, kafka):
    mattermost.teams = {"data": {"data-quality"}, "sales": {"town-square"}}
    email = {"host": "127.0.0.1", "port": mail.port, "tlsEnabled": False, "username": None}
    project.write("app.conf", SETTINGS)
    project.write("places.conf", json.dumps({"appConfig": {"email": email, **mattermost.settings}}))
    parts = "".join([FILE, *MESSAGES]).replace("kafka.example.com:9092", kafka.servers[0])
    project.write("job.conf", (project.path / "job.conf").read_text() + f"jobConfig {{\n{parts}}}")
    variables = {"SMTP_PASSWORD": "x", "MATTERMOST_TOKEN": TOKEN, "WEBHOOK_TOKEN": "t"}
    variables |= {"WEBHOOK_URL": f"http://{web.address}/hook", "APPRISE_URL": f"json://{web.address}/chat"}

    result = checkmill.run("job.conf", ["app.conf", "places.conf"], variables=variables, migrate=True)

    assert [each.error for each in result.deliveries] == [None] * 8
    assert [each.recipients for each in mail.mails] == [["data@example.com"]]
    assert [post["to"] for post in mattermost.posts] == ["@ann", "#data/data-quality", "#sales/town-square"]
    assert [(path, headers["Authorization"]) for path, headers, _ in web.received] == [
        ("/hook", "Bearer t"),
        ("/chat", None),
    ]
    assert sorted(record["data"]["checkId"] for record in kafka.values("dq.results")) == ["emails_valid", "has_rows"]
    (file,) = project.path.glob("out/orders_results_*/*.csv")
    assert len(file.read_text().splitlines()) == 4


@pytest.mark.xdist_group("spark")
def test_error_rows_reach_hive(project, spark):
    spark.sql(f"create database examples location '{project.path / 'hive'}'")
    spark.sql(targets_table_ddl("examples", "dq_targets").strip().removesuffix(";"))
    project.write("more.conf", f"jobConfig {{\n{HIVE.replace('checkmill', 'examples')}}}")
    checkmill.run(["job.conf", "more.conf"], {})
    kinds = [row[0] for row in spark.sql("select entityType from examples.dq_targets").collect()]
    spark.sql("drop database examples cascade")
    assert kinds == ["metricError"] * 2
