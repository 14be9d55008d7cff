"""No record goes unchecked without a word, and none is left for others to read."""

import json
import os
import stat

import pytest

from checkmill.streaming.checkpoint import Checkpoint
from checkmill.streaming.saving import WindowRunner
from tests.streaming.harness import alerted, order, webhook

YEAR = 365 * 86_400


@pytest.mark.parametrize("is_allowed", [False, True])
@pytest.mark.parametrize(
    ("seconds", "words"),
    [(5, "as late"), (None, "for having no time"), (YEAR, "as more than a day ahead of the clock")],
)
def test_a_record_that_is_left_out_makes_the_next_window_incomplete(streams, web, seconds, words, is_allowed):
    streams.settings(allowDroppedRecords=is_allowed or None)
    streams.job(targets=webhook(web))
    streams.add("orders/1", [order(0), order(95)])
    streams.until_idle()
    streams.add("orders/2", [order(seconds)])
    streams.until_idle()
    streams.add("orders/3", [order(125), order(215)])
    process = streams.until_idle()
    assert streams.completeness() == {0: True, 1: is_allowed, 2: True}
    assert (process.returncode, f"left out 1 record {words}" in process.stderr) == ((3, True), (0, False))[is_allowed]
    assert alerted(web) == ([] if is_allowed else [(1, "Error")])
    replays = json.loads(streams.call("backtest", "-a", "app.conf", "-j", "job.conf", "--json", "-").stdout)
    assert [each["status"] for each in replays] == list(streams.statuses().values())


@pytest.mark.parametrize(
    ("records", "allowance", "words"),
    [
        ([], "allowEmptyWindows", "Nothing was checked, since the streams have no records"),
        ([order(0), order(86_400 + 7200)], "allowDroppedRecords", "Left out as ahead of the clock: 1 record"),
    ],
)
def test_with_no_checkpoint_until_idle_does_not_pass_on_what_it_never_checked(streams, records, allowance, words):
    streams.settings(checkpointDir=None)
    streams.job()
    streams.add("orders/1", records)
    process = streams.until_idle()
    assert (process.returncode, words in process.stderr) == (3, True)
    streams.settings(checkpointDir=None, **{allowance: True})
    assert streams.until_idle().returncode == 0


def test_by_default_a_restart_keeps_open_windows_and_takes_no_file_twice(streams):
    streams.settings(checkpointDir=None)
    streams.job()
    streams.add("orders/1", [order(1)])
    streams.run()
    streams.add("orders/2", [order(2), order(90)])
    assert ("Took 2 records." in streams.run().stdout, streams.values()) == (True, {0: 2})


def test_every_file_and_folder_is_private_from_its_creation(streams, monkeypatch):
    root, modes = streams.project.path / ".checkmill", set()

    def watched(method):
        def watch(*arguments):
            modes.update((each.suffix, stat.S_IMODE(each.stat().st_mode)) for each in (root, *root.rglob("*")))
            return method(*arguments)

        return watch

    monkeypatch.setattr(Checkpoint, "commit", watched(Checkpoint.commit))
    monkeypatch.setattr(WindowRunner, "run", watched(WindowRunner.run))
    streams.settings(checkpointDir=None)
    streams.job()
    streams.add("orders/1", [order(1), order(90)])
    usual = os.umask(0)
    try:
        streams.run()
    finally:
        os.umask(usual)
    assert {mode for _, mode in modes} == {0o700, 0o600}
    assert {".parquet", ".json"} < {suffix for suffix, _ in modes}


def test_a_checkpoint_that_keeps_no_losses_still_opens(streams):
    streams.job()
    streams.add("orders/1", [order(1)])
    streams.until_idle()
    file = streams.project.path / "kept/job-shop/state.json"
    state = json.loads(file.read_text())
    lane = state["lanes"]["orders"]
    del state["positions"]["orders"]["unread"], lane["dropped"], lane["segments"][0]["is_undecoded"]
    file.write_text(json.dumps(state))
    streams.add("orders/2", [order(2), order(90)])
    assert (streams.until_idle().stderr, streams.values()) == ("", {0: 2})
