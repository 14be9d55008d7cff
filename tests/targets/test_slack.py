"""Slack through Apprise. Its bot API refuses with HTTP 200, and names the cause in the body."""

import json
import logging
import re

import pyarrow as pa
import pytest

from checkmill.targets.channels import apprise
from tests.support.web import Web

URL = "slack://xoxb-1234-hunter2/#alerts?image=no"


class Slack(Web):
    def __init__(self):
        super().__init__()
        self.texts = []
        self.errors, self.posts = {}, []
        """The errors are by method, and each is given once."""

    def answer(self, method, path, headers, body):
        name = path.removeprefix("/api/").partition("?")[0]
        if error := self.errors.pop(name, None):
            return 200, {"ok": False, "error": error, "warning": "superfluous_charset"}
        if name == "chat.postMessage":
            self.posts.append(json.loads(body)["channel"])
            self.texts.append(json.loads(body)["attachments"][0]["text"])
        upload = {"file_id": "F1", "upload_url": f"http://{self.address}/upload", "files": [{"id": "F1"}]}
        return 200, {"ok": True, "channel": "C1", **upload}


@pytest.fixture
def slack(job, monkeypatch):
    with Slack().serving() as server:
        plugin = type(apprise._service(URL))
        monkeypatch.setattr(plugin, "api_url", f"http://{server.address}/api/{{}}")
        monkeypatch.setattr(plugin, "request_rate_per_sec", 0)
        assert server.address in apprise._service(URL).api_url
        job.config["jobDescription"] = 'error=404 "error": "is_archived"'
        job.alert("apprise", urls=[URL])
        yield server


@pytest.mark.parametrize(
    ("error", "waits"),
    [
        *((error, True) for error in ("invalid_auth", "not_in_channel", "missing_scope", "ratelimited", "a_new_one")),
        *((error, False) for error in ("channel_not_found", "is_archived", "msg_too_long")),
    ],
)
def test_a_refusal_is_named_and_waits_unless_it_is_for_good(job, slack, error, waits, caplog):
    caplog.set_level(logging.DEBUG if waits else logging.CRITICAL)
    slack.errors["chat.postMessage"] = error
    (delivery,) = job.run().deliveries
    assert (delivery.error, delivery.is_waiting) == (f"Slack refused the message ({error})", waits)
    assert (len(slack.attempts), "hunter2" in caplog.text) == (1, False)


def test_a_fault_of_slacks_own_is_tried_again_in_the_run(job, slack, monkeypatch):
    monkeypatch.setattr("checkmill.targets.attempts._FIRST_PAUSE_SECONDS", 0)
    slack.errors["chat.postMessage"] = "service_unavailable"
    assert ([each.error for each in job.run().deliveries], slack.posts) == ([None], ["#alerts"])


def test_a_bot_that_may_not_upload_posts_its_text_once(job, slack):
    slack.errors["files.getUploadURLExternal"] = "missing_scope"
    (delivery,) = job.run().deliveries
    assert (delivery.error, slack.posts) == (None, ["#alerts"])
    assert delivery.cuts == (
        "Left out, as Slack refused the files (missing_scope): failedChecks.tsv (0 of 1 row sent).",
    )


def test_the_runbook_is_a_link_and_a_group_is_not(job, slack):
    job.config["metrics"]["regular"]["nullValues"][0]["groupBy"] = ["id"]
    job.config["checks"]["snapshot"]["equalTo"][0]["metadata"] = ["runbook=https://wiki.example.com/a_b?c=1"]
    job.run(table=pa.table({"id": ["<!here> <http://b.org|c> [d](http://e.org)"], "email": pa.nulls(1)}))
    assert re.findall("<.*?>", slack.texts[0]) == ["<https://wiki.example.com/a_b?c=1|Runbook>"]
