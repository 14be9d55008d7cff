import csv
import io
import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import checkmill
from checkmill.report.changes import shown_config
from checkmill.settings import Settings
from tests.support.in_process import call  # noqa: F401

HOSTILE = "=1+\x1b[2J\x9b31m\x07\u202e"


@pytest.mark.parametrize(
    ("kind", "url", "shown"),
    [
        ("postgres", "h:1/d?user=u&password=ab;TAIL&ssl=true", "h:1/d?user=u&password=***&ssl=true"),
        ("postgres", "h/d?password=ab&TAIL=x&pin=1&ssl=true", "h/d?password=***&ssl=true"),
        ("mssql", "h;password=ab&TAIL;encrypt=true", "h;password=***;encrypt=true"),
        ("postgres", "a,b/d?password=x", "a,b/d?password=***"),
        ("postgres", "a b/d?password=x", "***"),
        ("h2", "./shop;PASSWORD={a;b};MODE=MySQL", "./shop;PASSWORD=***;MODE=MySQL"),
        ("sqlite", "data/shop@home.db", "data/shop@home.db"),
        ("sqlalchemy", "x+y://u:p%40@h:1/d?pin=ab;TAIL&sslmode=a", "x+y://u:***@h:1/d?pin=***&sslmode=a"),
        ("sqlalchemy", "x://u@h:1/d?password=ab@TAIL", "***"),
        ("jdbc", "jdbc:x://h:1/d?user=u@corp&password=ab@TAIL&ssl=true", "jdbc:x://h:1/d?user=u@corp&password=***"),
        ("jdbc", "jdbc:oracle:thin:@//h:1/d", "jdbc:oracle:thin:@//h:1/d"),
        # Masked by a regex that ended the password too soon.
        ("postgres", "h/d?user=u&password=***;TAIL", "h/d?user=u&password=***"),
        ("mssql", "h;password=***&TAIL", "h;password=***"),
        ("sqlalchemy", "x://h/d?password=***;TAIL", "x://h/d?password=***"),
        ("jdbc", "jdbc:x://h:***@TAIL", "jdbc:x:***"),
    ],
)
def test_a_stored_url_is_shown_without_its_password(kind, url, shown):
    stored = json.dumps({"connections": {kind: [{"url": url}]}})
    assert shown_config(stored, Settings()) == {"connections": {kind: [{"url": shown}]}}


def test_only_harmless_parameters_are_stored():
    secret = ["adls.connection-string=a", "s3.sse.key=a", "header.Cookie=a", "Basic YTpi==", "YTpi=="]
    lake = {"id": "c", "catalogName": "c", "catalogType": "glue"}
    lake["parameters"] = [*secret, "s3.region=north", "s3.endpoint=https://u:a@h/?sig=a"]
    config = checkmill.run({"jobId": "a", "connections": {"iceberg": [lake]}}, {}).job_state.config["jobConfig"]
    assert config["connections"]["iceberg"][0]["parameters"] == [
        *("adls.connection-string=***", "s3.sse.key=***", "header.Cookie=***", "***", "***"),
        *("s3.region=north", "s3.endpoint=https://u:***@h/?sig=***"),
    ]


def test_no_command_prints_a_control_character(project, call):  # noqa: F811
    project.write("orders.csv", f'id,email,"{HOSTILE}"\n1,"{HOSTILE}",1\n')
    top = f"topN: [{{id: top, source: orders, columns: [email], description: {json.dumps(HOSTILE)}}}]"
    absent = f"nullValues: [{{id: absent, source: orders, columns: [{json.dumps(HOSTILE * 2)}]}}]"
    project.edit("job.conf", "rowCount:", f"{top}\n{absent}\nrowCount:")
    project.edit("job.conf", "jobId: orders", f"jobId: orders, jobDescription: {json.dumps(HOSTILE)}")
    settings, job = ("-a", "app.conf"), ("-a", "app.conf", "-j", "job.conf")
    listings = [(*names, *form) for names in ((), ("orders", "absent")) for form in ((), ("--csv",), ("--json",))]
    commands = [
        *(("run", *job, "-m", "--show-rows", option, "-") for option in ("--json", "--junit", "--html")),
        ("run", *job, "--dry-run", "-v", "debug"),
        ("report", *settings, "--show-rows", "-o", "-"),
        ("suggest", "orders.csv"),
        *(("history", *settings, *each) for each in listings),
    ]
    for command in commands:
        process = call(*command)
        assert "[2J" in process.stdout + process.stderr, command
        assert set(process.stdout + process.stderr).isdisjoint("\x1b\x9b\x07\u202e"), command
    assert json.loads(call("history", *settings, "--json").stdout)[0]["jobDescription"] == HOSTILE
    (row,) = csv.DictReader(io.StringIO(call("history", *settings, "--csv").stdout))
    assert row["jobDescription"] == r"'=1+\x1b[2J\x9b31m\x07\u202e"


def test_the_default_store_is_its_owners_alone(project):
    def modes(*names):
        return [stat.S_IMODE(Path(name).stat().st_mode) for name in names]

    umask = os.umask(0o022)
    try:
        checkmill.run("job.conf")
        with closing(sqlite3.connect(".checkmill/results.db")) as database:
            database.execute("delete from job_state")
            assert modes(".checkmill", ".checkmill/results.db", ".checkmill/results.db-journal") == [
                0o700,
                0o600,
                0o600,
            ]
        Path(".checkmill").chmod(0o755)
        Path(".checkmill/results.db").chmod(0o644)
        checkmill.run("job.conf")
        checkmill.run("job.conf", "app.conf", migrate=True)
    finally:
        os.umask(umask)
    assert modes(".checkmill", ".checkmill/results.db", "results.db") == [0o700, 0o600, 0o644]
