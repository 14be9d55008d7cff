"""Kills, outages of the storage, and checkpoints that are not as they were left."""

import os
import signal
import stat
from functools import partial

import pytest

from checkmill.errors import StorageError
from checkmill.storage.sql.store import SQLStore
from checkmill.streaming.spool import Spool
from tests.streaming.harness import COMMAND, alerted, counting, file_stream, measuring, order, orders, webhook
from tests.streaming.kills import survive_kills
from tests.support.faults import exit_code, fork


def test_twenty_kills_change_nothing(streams, web):
    records = orders(3, 1200, 30)
    streams.job({"file": [file_stream(keyFields=["id"])]}, targets=webhook(web), **measuring(orders=""))
    survive_kills(streams, web, lambda turn: streams.add(f"orders/{turn:02}", records[20 * turn : 20 * turn + 20]))


def test_a_kill_between_the_save_and_the_checkpoint_repeats_no_alert(streams, web):
    streams.job(targets=webhook(web), **measuring(orders=""))
    streams.add("orders/1", [order(1), order(61), order(62), order(150)])

    def doomed():
        Spool.forget = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        streams.until_idle()

    assert (exit_code(fork(doomed)), streams.values("orders_rows")) == (-signal.SIGKILL, {0: 1})
    streams.add("orders/2", [order(2)])
    assert "left out as late: 1 record" in streams.until_idle().stderr
    assert (streams.values("orders_rows"), len(web.received)) == ({0: 1, 1: 2}, 2)


class Outage:
    def __init__(self, monkeypatch, method):
        self.is_on, self.attempts = True, 0
        usual = getattr(SQLStore, method)

        def guarded(*arguments, **options):
            if self.is_on:
                self.attempts += 1
                raise StorageError("The storage cannot be reached")
            return usual(*arguments, **options)

        monkeypatch.setattr(SQLStore, method, guarded)

    def end(self):
        self.is_on = False


@pytest.mark.parametrize("method", ["verify", "series", "save"])
def test_windows_wait_for_the_storage_while_records_are_still_taken(streams, web, monkeypatch, method):
    streams.job({"file": [file_stream(windowBy="processingTime")]}, targets=webhook(web), **measuring(orders=""))
    outage = Outage(monkeypatch, method)
    streams.add("orders/1", [order(0)])
    steps = [50, partial(streams.add, "orders/2", [order(0)] * 2), *[0] * 9, outage.end, 40]
    process = streams.run(*steps, now=0)
    assert (process.returncode, streams.values("orders_rows")) == (0, {0: 1, 1: 2, 2: 0})
    assert [each[:2] for each in alerted(web)[1:]] == [(0, "Failure"), (1, "Failure"), (2, "Error")]
    assert "The storage cannot be reached" in str(web.received[0][2])
    assert outage.attempts < 9


def test_a_save_whose_answer_is_lost_queues_its_alert_once(streams, web, monkeypatch):
    streams.job(targets=webhook(web), **measuring(orders=""))
    streams.add("orders/1", [order(1), order(90)])
    usual = SQLStore.save

    def save(*arguments, **options):
        monkeypatch.setattr(SQLStore, "save", usual)
        usual(*arguments, **options)
        raise StorageError("The connection was lost")

    monkeypatch.setattr(SQLStore, "save", save)
    assert (streams.until_idle().returncode, len(web.received)) == (0, 1)


def test_until_idle_gives_up_on_the_storage_and_the_next_start_catches_up(streams, monkeypatch):
    streams.job()
    streams.add("orders/1", [order(1), order(90)])
    outage = Outage(monkeypatch, "save")
    assert streams.until_idle().returncode == 3
    outage.end()
    assert (streams.until_idle().returncode, streams.values()) == (0, {0: 1})


def test_a_changed_job_goes_on_from_its_checkpoint(streams):
    streams.job({"file": [file_stream(), file_stream("refunds")]}, **counting("orders", "refunds"))
    for name in ("orders", "refunds"):
        streams.add(f"{name}/1", [order(1), order(91), order(125)])
    streams.until_idle()
    streams.settings(window="5m")
    streams.job({"file": [file_stream(path="./orders/", windowBy="custom(coalesce(at, at))")]}, **measuring(orders=""))
    streams.add("orders/2", [order(299), order(330)])
    process = streams.until_idle()
    assert (process.returncode, streams.values(), streams.values("orders_rows")) == (0, {0: 1}, {1: 3})
    assert [line.partition(".")[0] for line in process.stderr.splitlines()] == [
        "warning: The job's streams have changed since the checkpoint",
        "warning: The job no longer checks the stream 'refunds'",
        "warning: The window's length has changed, so the next one may be shorter than the rest",
    ]
    assert "Dropped from open windows: 2 records" in process.stderr


def test_the_checkpoint_is_private_locked_and_holds_only_open_windows(streams):
    streams.job()
    for minute in range(4):
        streams.add(f"orders/{minute}", [order(60 * minute + 40)])
    folder, second = streams.project.path / "kept/job-shop", []
    streams.run(lambda: second.append(streams.call(*COMMAND)))
    assert (second[0].returncode, "Another process is streaming this job" in second[0].stderr) == (3, True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))} == {0o700, 0o600}
    assert len(list(folder.rglob("*.parquet"))) == 2  # the last file's record, and the columns


@pytest.mark.parametrize(("pattern", "words"), [("state.json", "is damaged"), ("spool/*", "has lost its file")])
def test_a_damaged_checkpoint_is_refused(streams, pattern, words):
    streams.job()
    streams.add("orders/1", [order(1)])
    streams.until_idle()
    path = next((streams.project.path / "kept/job-shop").glob(pattern))
    path.write_text("{") if pattern == "state.json" else path.unlink()
    process = streams.until_idle()
    assert (process.returncode, words in process.stderr) == (3, True)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_lets_the_current_window_finish(streams, monkeypatch, number, code):
    streams.job()
    streams.add("orders/1", [order(1), order(61), order(150)])
    usual = SQLStore.save
    with monkeypatch.context() as patch:
        patch.setattr(SQLStore, "save", lambda *a, **k: (signal.raise_signal(number), usual(*a, **k))[1])
        process = streams.until_idle("--json", "out.json")
    assert (process.returncode, streams.values()) == (code, {0: 1})
    assert '"has_orders"' in (streams.project.path / "out.json").read_text()
    assert "1 window checked" in streams.until_idle().stdout


def test_sigterm_ends_the_wait_of_a_real_process(streams):
    streams.settings(trigger="1h", checkpointDir=None)
    streams.job()
    streams.add("orders/1", [order(-(10**8)), order(90 - 10**8)])
    with streams.project.start(*COMMAND) as process:
        assert "1 of 1 check passed" in process.stdout.readline()
        process.terminate()
        output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors, "Open windows hold 1 record" in output) == (143, "", True)
