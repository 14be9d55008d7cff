import csv
import io
import json

import pyarrow as pa
import pytest

import checkmill
from checkmill.targets import attempts
from checkmill.targets.channels import base
from tests.support.kafka import any_cluster
from tests.support.mail import MailServer
from tests.support.web import Mattermost, Web


class Job:
    """A job whose check `emails_present` fails when the data has a null."""

    def __init__(self, project):
        self.project = project
        self.settings = {
            "dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd"},
            "enablers": {"allowNotifications": True, "checkFailureTolerance": "none"},
            "storage": {"dbType": "sqlite", "url": "results.db"},
        }
        self.config = {
            "jobId": "my_orders",
            "sources": {
                "file": [{"id": "t", "kind": "delimited", "path": "orders.csv", "header": True, "keyFields": ["id"]}]
            },
            "metrics": {"regular": {"nullValues": [{"id": "no_email", "source": "t", "columns": ["email"]}]}},
            "checks": {"snapshot": {"equalTo": [{"id": "emails_present", "metric": "no_email", "threshold": 0}]}},
        }

    def alert(self, channel, **keys):
        self.config.setdefault("targets", {}).setdefault("checkAlerts", {})[channel] = [{"id": f"by_{channel}", **keys}]

    def target(self, section, channel, **keys):
        self.config.setdefault("targets", {}).setdefault(section, {})[channel] = keys

    def run(self, day=1, failing=True, table=None):
        table = table or pa.table({"id": ["private-1"], "email": pa.array([None if failing else "a"], pa.string())})
        date = day if isinstance(day, str) else f"2026-01-{day:02}"
        return checkmill.run(self.config, self.settings, reference_date=date, sources={"t": table}, migrate=True)

    def files(self):
        """Write the job and its settings, and give the options that name them."""
        self.project.write("job.conf", json.dumps({"jobConfig": self.config}))
        self.project.write("app.conf", json.dumps({"appConfig": self.settings}))
        return "-a", "app.conf", "-j", "job.conf"

    def command(self, *arguments):
        process = self.project.call(*arguments, *self.files())
        assert "hunter2" not in process.stdout + process.stderr
        return process

    @staticmethod
    def tsv(content):
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter="\t"))


@pytest.fixture
def job(project):
    return Job(project)


@pytest.fixture
def impatient(monkeypatch):
    """Give up on a channel that is down at once, rather than after 20 seconds."""
    monkeypatch.setattr(attempts, "RETRY_SECONDS", 0)
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 3)


@pytest.fixture
def web():
    with Web().serving() as server:
        yield server


@pytest.fixture
def mattermost(job):
    with Mattermost().serving() as server:
        job.settings |= server.settings
        yield server


@pytest.fixture
def mail_server(job):
    """Not started."""
    server = MailServer()
    job.settings |= server.settings()
    return server


@pytest.fixture
def mail(mail_server):
    with mail_server.serving():
        yield mail_server


@pytest.fixture
def kafka(job):
    with any_cluster() as cluster:
        cluster.create("dq", "dq.results", "errors", "results", "summary")
        job.config["connections"] = {"kafka": [{"id": "broker", "servers": cluster.servers}]}
        yield cluster
