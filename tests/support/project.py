"""Drive the command from outside, in a folder of its own."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.support.warm import can_fork, run_forked

COMMAND = [sys.executable, "-m", "checkmill"]

ORDERS = "id,email,amount\n1,a@example.com,10\n2,,20\n3,private-text,30\n"
SETTINGS = """
appConfig {
  dateTimeOptions.referenceDateFormat: "yyyy-MM-dd"
  enablers.checkFailureTolerance: critical
  storage {dbType: sqlite, url: results.db, saveErrorsToStorage: true}
}
"""
JOB = """
jobConfig {
  jobId: orders
  sources.file: [{id: orders, kind: delimited, path: orders.csv, header: true, keyFields: [id]}]
  loadChecks.columnsExist: [{id: has_email, source: orders, columns: [email]}]
  metrics.regular {
    rowCount: [{id: rows, source: orders}]
    regexMatch: [{id: emails, source: orders, columns: [email], params.regex: ".+@.+"}]
  }
  metrics.composed: [{id: email_share, formula: "{{ emails }} / {{ rows }}"}]
  checks.snapshot.greaterThan: [
    {id: has_rows, metric: rows, threshold: 0, isCritical: true}
    {id: emails_valid, metric: email_share, threshold: 0.9}
  ]
}
"""


class Project:
    """Starts with a job that has one failing check, which is not critical."""

    def __init__(self, path):
        self.path = path
        self.write("orders.csv", ORDERS)
        self.write("app.conf", SETTINGS)
        self.write("job.conf", JOB)

    def write(self, name, text):
        (self.path / name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def start(self, *arguments, env=None, prefix=(), **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
        return subprocess.Popen([*prefix, *COMMAND, *arguments], cwd=self.path, env=os.environ | (env or {}), **streams)

    def call(self, *arguments, env=None, fresh=False, **options):
        """In a forked process, unless `fresh`, a variable or an option of `start` asks for a new interpreter."""
        environment = os.environ | (env or {})
        if fresh or options or not can_fork(environment):
            with self.start(*arguments, env=env, **options) as process:
                out, err = process.communicate(timeout=300)
            ended = subprocess.CompletedProcess(arguments, process.returncode, out, err)
        else:
            ended = run_forked(arguments, self.path, environment)
        assert "debug" in arguments or "Traceback" not in ended.stderr, ended.stderr
        return ended

    def run(self, *arguments, date="2026-01-31", **options):
        return self.call("run", "-a", "app.conf", "-j", "job.conf", "-d", date, *arguments, **options)

    def records(self, *arguments, **options):
        """The `data` of each record of a run, by entity type."""
        by_type = {}
        for record in json.loads(self.run("-m", "--json", "-", *arguments, **options).stdout):
            by_type.setdefault(record["entityType"], []).append(record["data"])
        return by_type

    def query(self, sql, database="results.db"):
        with closing(sqlite3.connect(self.path / database)) as connection, connection:
            return connection.execute(sql).fetchall()

    def history(self):
        with closing(sqlite3.connect(self.path / "results.db")) as connection:
            return list(connection.iterdump())
