"""No alert is lost, and none arrives twice."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import checkmill
from checkmill.targets import attempts, backlog, outbox
from checkmill.targets.channels import base

KILLED_AFTER_SAVING = """
import os, signal
from checkmill.__main__ import main
from checkmill.targets.dispatch import Dispatch
Dispatch.deliver = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.fixture
def hook(job, web):
    job.alert("webhook", url=f"http://{web.address}/hunter2", headers=["X-Key=hunter2"])
    return web


@pytest.mark.parametrize("fault", ["hang", 429, 500, 503, 401])
def test_a_channel_in_trouble_delays_only_its_own_message(job, hook, mail, impatient, fault):
    job.alert("email", recipients=["a@example.com"])
    hook.always = fault
    result = job.run()
    assert (result.saved, [each.is_waiting for each in result.deliveries], len(mail.mails)) == (True, [True, False], 1)
    hook.always = None
    job.run(2, failing=False)
    job.run(3, failing=False)
    ((path, headers, body),) = hook.received
    assert (path, headers["X-Key"], body[0]["referenceDate"]) == ("/hunter2", "hunter2", "2026-01-01")
    assert {attempt["Idempotency-Key"] for attempt in hook.attempts} == {headers["Idempotency-Key"]}
    assert "hunter2" not in str(job.project.history())


def test_exit_codes_and_the_outbox_commands(job, hook):
    hook.always = (429, {"Retry-After": "3600"})
    assert job.command("run", "-m", "-d", "2026-01-01", "-v", "debug", "--json", "-").returncode == 4
    assert job.command("run", "-d", "2026-01-02", "--fail-on", "all").returncode == 1
    assert (job.command("outbox", "flush").returncode, len(hook.attempts)) == (4, 3)
    first, reason, second, _ = job.command("outbox", "list").stdout.splitlines()
    assert ("2026-01-01" in first, "answered 429" in reason, "2026-01-02" in second) == (True, True, True)
    assert job.command("outbox", "drop").returncode == 2
    assert job.command("outbox", "drop", first.split()[0]).stdout == "Dropped 1 message.\n"
    job.project.call("storage", "prune", "-a", "app.conf", "--older-than", "0d", "--yes")
    hook.always = None
    assert job.command("outbox", "flush").returncode == 0
    assert [body[0]["referenceDate"] for _, _, body in hook.received] == ["2026-01-02"]
    assert "checkAlerts.webhook.by_webhook to url:" in job.command("run", "--dry-run").stdout


@pytest.mark.parametrize(
    ("faults", "pauses", "arrives"),
    [([503, 502], [0.5, 1], True), ([(429, {"Retry-After": "7"})], [7], True), ([500] * 9, [0.5, 1, 2, 4, 8], False)],
)
def test_passing_faults_are_retried_for_twenty_seconds(job, hook, monkeypatch, faults, pauses, arrives):
    slept = []
    monkeypatch.setattr(attempts, "time", type("Clock", (), {"monotonic": lambda: 0, "sleep": slept.append}))
    hook.faults = faults
    job.run()
    assert (slept, len(hook.received)) == (pauses, arrives)


@pytest.mark.parametrize(("days", "arrived"), [(1, []), (0, ["2026-01-02"])])
def test_a_message_that_a_server_chokes_on_holds_up_later_ones_for_a_day(
    job, hook, impatient, monkeypatch, days, arrived
):
    monkeypatch.setattr(backlog, "_HOLDS_UP_LATER_ONES", timedelta(days=days))
    hook.faults = [500, 500]
    job.run(1)
    job.run(2)
    assert [body[0]["referenceDate"] for _, _, body in hook.received] == arrived


def test_a_server_that_drips_its_answer_is_left_behind(job, hook, impatient, monkeypatch):
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 1)
    hook.faults = ["drip"]
    (delivery,) = job.run().deliveries
    assert (delivery.error, delivery.is_waiting) == ("the server did not finish within 3 seconds", True)


def test_a_refusal_marks_the_message_dead(job, hook):
    hook.faults = [410]
    job.run(1)
    assert (job.run(2, failing=False).deliveries, hook.received) == ((), [])
    assert "the webhook answered 410" in job.command("outbox", "list").stdout


def test_a_kill_between_saving_and_sending(job, hook):
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_SAVING, "run", "-m", *job.files()], check=False)
    assert (killed.returncode, hook.attempts) == (-signal.SIGKILL, [])
    assert [job.command("outbox", "flush").returncode for _ in range(2)] == [0, 0]
    assert len(hook.received) == 1


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_sender_holds_its_lease_only_while_it_lives(job, hook, stop, monkeypatch):
    monkeypatch.setattr(outbox, "_AWAITED", timedelta())
    hook.faults = ["hang"]
    with job.project.start("run", "-m", *job.files()) as sending:
        assert hook.hanging.wait(120)
        sending.send_signal(signal.SIGSTOP)
        assert (job.run(failing=False).deliveries, hook.received) == ((), [])
        sending.send_signal(stop)
        sending.send_signal(signal.SIGCONT)
        sending.communicate()
    job.run(failing=False)
    assert len(hook.received) == 1


def test_concurrent_runs_send_a_change_once(job, web):
    job.alert("webhook", url=f"http://{web.address}/", notify="onChange")
    with ThreadPoolExecutor(6) as pool:
        assert all(result.saved for result in pool.map(job.run, [1] * 6))
    assert len(web.received) == 1


@pytest.mark.parametrize("failing", [True, False])
def test_a_failed_save_alerts(job, hook, failing):
    job.run(failing=False)
    job.project.query("create trigger no before insert on job_state begin select raise(abort, 'disk trouble'); end")
    result = job.run(2, failing)
    assert (result.saved, result.complete, len(hook.received)) == (False, False, 1)


def test_an_incomplete_rerun_still_alerts(job, hook):
    job.run(failing=False)
    result = job.run(table="unreadable")
    assert (result.saved, hook.received[0][2][0]["data"]["status"]) == (False, "Error")


def test_an_unreachable_storage_tells_every_alert(job, hook, mail):
    job.settings["storage"]["url"] = "orders.csv/results.db"
    job.alert("email", recipients=["a@example.com"], template="Some checks have failed.")
    with pytest.raises(checkmill.StorageError):
        job.run()
    assert "my_orders: the job could not run" in mail.mails[0]["Subject"]
    assert "Problem: The storage orders.csv/results.db" in mail.mails[0].text
    assert hook.received[0][2][0]["data"]["jobStatus"] == "Failure"


def test_without_a_storage_messages_go_directly(job, hook, impatient):
    job.settings["storage"] = None
    hook.faults = [500]
    assert [(bool(each.error), each.is_waiting) for day in (1, 2) for each in job.run(day).deliveries] == [
        (True, False),
        (False, False),
    ]


def test_a_message_outlives_its_target(job, hook, mail_server, impatient):
    job.alert("email", recipients=["a@example.com"])
    hook.faults = [500]
    job.run()
    job.config["targets"] = {}
    with mail_server.serving():
        webhook, email = job.run(2).deliveries
    assert ("no longer has this destination" in webhook.error, webhook.is_waiting, email.error) == (True, True, None)


@pytest.mark.parametrize(("saves", "encrypts"), [(False, False), (True, False), (True, True)])
def test_error_rows_wait_in_the_outbox_only_as_they_would_be_stored(job, mail_server, impatient, saves, encrypts):
    job.settings["storage"]["saveErrorsToStorage"] = saves
    job.settings["encryption"] = {"secret": "s" * 32, "encryptErrorData": encrypts}
    job.target("summary", "email", recipients=["a@example.com"], attachMetricErrors=True)
    job.run(1)
    assert ("private-1" in str(job.project.history())) == (saves and not encrypts)
    with mail_server.serving():
        job.run(2)
    delayed, direct = mail_server.mails
    assert b"private-1" in direct.files["metricErrors.tsv"]
    assert (b"private-1" in delayed.files.get("metricErrors.tsv", b""), "Error rows are left out" in delayed.text) == (
        saves,
        not saves,
    )


def test_a_message_for_a_channel_that_this_release_lacks_waits(job, hook, impatient):
    hook.always = 500
    job.run()
    job.project.query("update checkmill_outbox set delivery = replace(delivery, '.webhook.', '.pigeon.')")
    hook.always = None
    old, new = job.run(2).deliveries
    assert (old.target, old.is_waiting, new.error) == ("checkAlerts.pigeon.by_webhook", True, None)
