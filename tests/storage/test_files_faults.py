"""Kills, full disks, lost connections and slow or concurrent writers."""

import errno
import json
import os
import resource
import signal
import time
from collections import Counter
from functools import partial
from itertools import count

import pytest

import checkmill
from checkmill.filesystems import open_folder
from checkmill.filesystems.local import LocalFolder
from checkmill.filesystems.s3 import S3Folder
from checkmill.storage.tables import TABLES
from tests.storage.conftest import on
from tests.storage.sets import comparable, day, full_set, make_set, queue
from tests.support.faults import exit_code, fork, relay_to, was_killed
from tests.support.warm import run_at_once

anywhere = pytest.mark.parametrize("place", on("local", "s3"), indirect=True)
locally = pytest.mark.parametrize("place", on("local"), indirect=True)
on_s3 = pytest.mark.parametrize("place", on("s3"), indirect=True)


def state_files(folder):
    """How many files each folder of the jobs' state has. A kill can leave S3's probe, which nothing reads."""
    names = [name for name in folder.files("checkmill_state/jobs") if not name.endswith(".probe")]
    return Counter(name.split("/")[1] for name in names if name.count("/") == 2)


def assert_published(store, place):
    sets = [store.load(job, run.reference_date) for job in store.jobs() for run in store.runs(job)]
    for table in TABLES:
        column = table.columns[0].name
        inside = [(each.run.reference_date, row[column]) for each in sets for row in each.rows[table.name]]
        assert sorted((row["reference_date"], row[column]) for row in place.read_outside(table.name)) == sorted(inside)


def before_first(monkeypatch, owner, method, when, interruption):
    original = getattr(owner, method)

    def interrupted(self, name, *arguments):
        if when in name:
            monkeypatch.setattr(owner, method, original)
            interruption()
        return original(self, name, *arguments)

    monkeypatch.setattr(owner, method, interrupted)


@anywhere
def test_a_kill_at_each_step_of_a_save(store, place):
    old, new, later = full_set(day(1), "old", size=3), full_set(day(1), "new"), full_set(day(2), "later")
    outcomes, folder = set(), open_folder(place.storage["url"])
    for step in count():
        store.save(old, replace=False, change=lambda ledger: ledger.without(["m"]))
        killed = was_killed(lambda: place.open().save(new, replace=False, change=queue("m")), step)
        committed = store.message_body("job", "m") == "body"
        outcomes.add(committed)
        assert comparable(store.load("job", day(1))) == comparable(new if committed else old)
        seen = {row["check_id"] for row in place.read_outside("results_check") if row["reference_date"] == day(1)}
        assert seen in ({"old0", "old1", "old2"}, {"new0", "new1"})
        if committed:
            store.save(later, replace=False)
            assert_published(store, place)
            assert state_files(folder) == {"runs": 2, "index": 1, "outbox": 1}
        if not killed:
            break
    assert outcomes == {False, True}


@locally
def test_a_kill_at_each_step_of_a_batch(store, place):
    old, new = ([full_set(day(number), mark) for number in (1, 2)] for mark in ("old", "new"))
    outcomes = []
    for step in count(0, 3):
        store.save_many(old, replace=False)
        killed = was_killed(lambda: place.open().save_many(new, replace=False), step)
        found = [comparable(store.load("job", day(number))) for number in (1, 2)]
        outcomes.append([[*map(comparable, old)], [*map(comparable, new)]].index(found))
        if not killed:
            break
    assert (outcomes == sorted(outcomes), set(outcomes)) == (True, {0, 1})
    assert_published(store, place)


@locally
@pytest.mark.parametrize("errors_only", [False, True])
def test_a_kill_at_each_step_of_a_prune(store, place, errors_only):
    whole = full_set(day(1))
    for step in count():
        store.save(whole, replace=False)
        killed = was_killed(partial(store.delete, "job", [day(1)], errors_only=errors_only), step)
        left = store.load("job", day(1))
        assert not left or [len(rows) for rows in left.rows.values()] in ([2, 2, 2, n, 2, 2, 1, 2, 2] for n in (0, 2))
        store.save(full_set(day(2)), replace=False)
        assert_published(store, place)
        if not killed:
            break
    assert state_files(open_folder(place.storage["url"])) == {"runs": 1 + errors_only, "index": 1}


@locally
@pytest.mark.parametrize("remedy", ["rerun", "prune", "time"])
def test_what_a_killed_run_staged_is_removed(store, place, remedy, monkeypatch):
    store.save(full_set(day(2)), replace=False)
    assert was_killed(lambda: store.save(full_set(day(1)), replace=False, change=queue("m")), 13)
    assert state_files(open_folder(place.storage["url"]))["staging"] == len(TABLES) + 1
    if remedy == "prune":
        store.delete("job", [day(1)], errors_only=True)
    else:
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + (4000 if remedy == "time" else 0))
        store.save(full_set(day(1 if remedy == "rerun" else 3)), replace=False)
    assert state_files(open_folder(place.storage["url"])) == {"runs": len(store.runs("job")), "index": 1}


@locally
def test_a_file_that_outgrows_its_limit_changes_nothing(store, place):
    old = full_set(day(1))
    store.save(old, replace=False)

    def save_too_much():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        large = make_set(day(1), {"results_metric_error": [{"row_data": os.urandom(200_000).hex()}]})
        with pytest.raises(checkmill.StorageError, match="File too large"):
            store.save(large, replace=False)

    assert exit_code(fork(save_too_much)) == 0
    assert comparable(store.load("job", day(1))) == comparable(old)
    assert state_files(open_folder(place.storage["url"])) == {"runs": 1, "index": 1}


@locally
def test_a_disk_that_fills_at_each_step(store, place):
    old, new = full_set(day(1), "old"), full_set(day(1), "new")
    for room in count():
        store.save(old, replace=False)
        flushes = count()

        def flush(descriptor, flushes=flushes, room=room):
            if next(flushes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", flush)
            try:
                saved = store.save(new, replace=False)
            except checkmill.StorageError as error:
                assert "No space left" in str(error)
                saved = False
        assert comparable(store.load("job", day(1))) == comparable(new if saved else old)
        store.save(full_set(day(2)), replace=False)
        assert_published(store, place)
        if next(flushes) <= room:
            break


@anywhere
@pytest.mark.parametrize("overtaker", ["rerun", "prune"])
def test_a_slow_writer_publishes_nothing_stale(store, place, overtaker, monkeypatch):
    def overtake():
        if overtaker == "rerun":
            place.open().save(full_set(day(1), "new"), replace=False)
        else:
            place.open().delete("job", [day(1)], errors_only=False)

    if place.storage["url"].startswith("s3:"):
        before_first(monkeypatch, S3Folder, "swap", "results_check/", overtake)
    else:
        before_first(monkeypatch, LocalFolder, "move", ".results_check", overtake)
    store.save(full_set(day(1), "slow"), replace=False)
    expected = {"new0", "new1"} if overtaker == "rerun" else set()
    assert {row["check_id"] for row in place.read_outside("results_check")} == expected
    assert_published(store, place)


@locally
def test_a_slow_prune_restores_what_it_took_from_a_newer_run(store, place, monkeypatch):
    store.save(full_set(day(1), "old"), replace=False)
    rerun = partial(place.open().save, full_set(day(1), "new"), replace=False)
    before_first(monkeypatch, LocalFolder, "delete", "results_check/", rerun)
    store.delete("job", [day(1)], errors_only=False)
    assert len(store.runs("job")) == 1
    assert_published(store, place)


@locally
@pytest.mark.parametrize("file", ["/index/", "/runs/"])
def test_a_reader_outlives_the_files_it_began_with(store, place, file, monkeypatch):
    new = full_set(day(1), "new")
    store.save(full_set(day(1), "old"), replace=False)
    before_first(monkeypatch, LocalFolder, "read", file, partial(place.open().save, new, replace=False))
    assert comparable(store.load("job", day(1))) == comparable(new)


@on_s3
@pytest.mark.parametrize("overtaken", [False, True])
def test_a_commit_whose_answer_is_lost_is_applied_once(store, place, s3_server, overtaken, monkeypatch):
    def meanwhile():
        if overtaken:
            store.save(full_set(day(1), "second"), replace=False, change=queue("second"))

    with relay_to(s3_server) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        relay.lose_answer_to_put("head.json", meanwhile)
        assert place.open().save(full_set(day(1), "first"), replace=False, change=queue("first"))
        expected = ["first", "second"][: 1 + overtaken]
        assert [message.id for message in store.ledger("job").messages] == expected
        assert comparable(store.load("job", day(1))) == comparable(full_set(day(1), expected[-1]))
        assert_published(store, place)


@on_s3
def test_a_connection_dropped_during_the_scan(place, project, s3_server, monkeypatch):
    from checkmill.runs import runner

    with relay_to(s3_server) as relay:
        evaluate = runner.evaluate
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        monkeypatch.setattr(runner, "evaluate", lambda *given: relay.drop_connections() or evaluate(*given))
        assert checkmill.run("job.conf", place.settings, migrate=True).saved
        assert len(place.open().runs("orders")) == 1


@anywhere
def test_sixteen_runs_at_once(place, project):
    project.edit(
        "app.conf", "dbType: sqlite, url: results.db", f"dbType: file, url: {json.dumps(place.storage['url'])}"
    )
    dates = [f"2026-01-{1 + number % 6:02}" for number in range(16)]
    commands = [["run", "-a", "app.conf", "-j", "job.conf", "-m", "-d", date] for date in dates]
    assert run_at_once(commands) == ([0] * 16, "")
    store = place.open()
    runs = store.runs("orders")
    assert [run.reference_date for run in runs] == [day(number) for number in range(1, 7)]
    for table in ("results_metric_regular", "results_metric_error", "results_check", "job_state"):
        seen = {(row["reference_date"], row["execution_date"]) for row in place.read_outside(table)}
        assert seen == {(run.reference_date, run.execution_date) for run in runs}
    assert_published(store, place)
    assert state_files(open_folder(place.storage["url"])) == {"runs": 6, "index": 1}


def test_a_writer_that_is_overtaken_while_staging_leaves_nothing_behind(local_place, monkeypatch):
    store, write = local_place.open(), LocalFolder.write
    store.migrate()

    def overtake(folder, name, data):
        if name.endswith(".zip"):
            monkeypatch.setattr(LocalFolder, "write", write)
            local_place.open().save(full_set(day(1), "quick"), replace=False)
        write(folder, name, data)

    monkeypatch.setattr(LocalFolder, "write", overtake)
    assert store.save(full_set(day(1), "slow"), replace=False)
    assert state_files(open_folder(local_place.storage["url"])) == {"runs": 1, "index": 1}
