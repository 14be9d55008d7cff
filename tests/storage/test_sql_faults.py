"""Faults with real processes. Children are forked, since starting Python would take most of the time."""

import os
import resource
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

import checkmill
import checkmill.runs.runner
from checkmill.history import Reach
from checkmill.storage.ledger import Ledger
from tests.storage.conftest import on
from tests.storage.kills import cut_short_at_each_step, interrupt_before_commit, is_killed_at, statements
from tests.storage.place import AWKWARD_PASSWORD, Place
from tests.storage.places.sql import assert_adopted, build_checkita_store, use_in
from tests.storage.sets import comparable, day, full_set, groups_set, queue, table_of
from tests.support.databases import fresh_name
from tests.support.faults import exit_code, fork
from tests.support.warm import run_at_once

both = pytest.mark.parametrize("place", on("sqlite", "postgres"), indirect=True)


def heavy_set(mark):
    """Larger than SQLite's cache, so that the file itself changes before the commit."""
    results = full_set(day(1), mark)
    results.rows["results_metric_regular"][0]["description"] = mark * 1_000_000
    return results


@both
def test_a_kill_at_each_step_of_a_save(place, store):
    old, other, new = full_set(day(1), "old"), full_set(day(2), "other"), heavy_set("new")
    store.save(old, replace=False)
    store.save(other, replace=False)
    step = 1
    while is_killed_at(step, lambda: store.save(new, replace=False, change=queue("m"))):
        assert comparable(store.load("job", day(1))) == comparable(old)
        assert store.ledger("job") == Ledger()
        step += 1
    assert step > 10
    assert [comparable(store.load("job", day(n))) for n in (1, 2)] == [comparable(new), comparable(other)]
    assert store.message_body("job", "m") == "body"


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb"), indirect=True)
def test_a_kill_at_each_step_of_a_batch_of_groups(store):
    def history():
        return table_of(store.group_series("job", day(9), {"m": Reach("regular", 9)})["m"])

    old, new = ([groups_set(day(number), m=groups) for number in (1, 2)] for groups in ({"a": 1, "b": 2}, {"a": 3}))
    store.save_many(old, replace=False)
    step = 1
    while is_killed_at(step, lambda: store.save_many(new, replace=False)):
        assert history() == ([1, 2], {"a": [1, 1], "b": [2, 2]})
        step += 1
    assert step > 10
    assert history() == ([1, 2], {"a": [3, 3]})


@both
@pytest.mark.parametrize("adopting", [False, True])
def test_a_kill_at_each_step_of_a_migration(place, adopting):
    zone = ZoneInfo("Europe/Moscow")
    rows = build_checkita_store(place, 0, [day(1), day(2)], zone) if adopting else {}
    store = place.open()

    def assert_refused():
        with pytest.raises(checkmill.StorageError, match="checkmill storage migrate"):
            store.verify()

    # This also compiles the statements once for all the children.
    interrupt_before_commit(lambda: store.migrate(zone))
    assert cut_short_at_each_step(lambda: store.migrate(zone), statements, after_each=assert_refused) > 15
    store.verify()
    assert_adopted(store, rows)


@pytest.mark.parametrize("place", on("mariadb"), indirect=True)
def test_a_kill_at_each_step_of_an_adoption_whose_statements_commit(place, tmp_path):
    rows, user, notes = build_checkita_store(place, 0, [day(1)]), fresh_name(), tmp_path / "notes"
    place.sql(f"create user {user}", f"grant select on results_check to {user}")
    store = place.open()
    assert cut_short_at_each_step(lambda: notes.write_text("\n".join(store.migrate())), statements) > 25
    assert_adopted(store, rows)
    assert place.sql("show tables like 'checkmill_try%'") == []
    assert f"`checkmill_runs` TO '{user}'" in notes.read_text()
    assert f"`results_check_group` TO '{user}'" in notes.read_text()


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb"), indirect=True)
def test_several_processes_adopt_at_once(place):
    zone = ZoneInfo("Asia/Tokyo")
    rows = build_checkita_store(place, 4, [day(1), day(2)], zone)
    children = [fork(lambda: place.open().migrate(zone)) for _ in range(3)]
    assert list(map(exit_code, children)) == [0, 0, 0]
    assert_adopted(place.open(), rows)


@both
def test_sixteen_runs_at_once(place, project):
    use_in(project, place)
    project.edit("job.conf", "orders.csv", "${file}")
    runs = [(f"2026-01-0{1 + number % 4}", number) for number in range(16)]

    def command(date, number):
        project.write(f"{number}.csv", "id,email\n" + "".join(f"{number}-{n},\n" for n in range(number + 1)))
        return ["run", "-a", "app.conf", "-j", "job.conf", "-m", "-d", date, "-e", f"file={number}.csv"]

    assert run_at_once([command(*each) for each in runs]) == ([0] * 16, "")
    store = place.open()
    assert [run.reference_date for run in store.runs("orders")] == [day(n) for n in (1, 2, 3, 4)]
    for stored in store.runs("orders"):
        rows = store.load("orders", stored.reference_date).rows
        (count,) = [row["result"] for row in rows["results_metric_regular"] if row["metric_id"] == "rows"]
        assert [f'"{count - 1:.0f}-' in row["row_data"] for row in rows["results_metric_error"]] == [True] * int(count)
        assert {row["execution_date"] for table in rows.values() for row in table} == {stored.execution_date}


def test_a_file_that_cannot_grow(sqlite_place):
    store, old = sqlite_place.open(), full_set(day(1), "old")
    store.migrate()
    store.save(old, replace=False)

    def save():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        with pytest.raises(checkmill.StorageError, match="disk"):
            store.save(heavy_set("new"), replace=False)

    assert exit_code(fork(save)) == 0
    assert comparable(store.load("job", day(1))) == comparable(old)
    assert store.save(heavy_set("new"), replace=False)


@pytest.mark.parametrize("place", on("postgres"), indirect=True)
@pytest.mark.parametrize(
    "fault",
    ["raise disk_full using message = 'No space left on device'", "perform pg_terminate_backend(pg_backend_pid())"],
)
def test_a_server_that_fails_during_the_last_copy(place, store, fault):
    old = full_set(day(1), "old")
    store.save(old, replace=False)
    place.sql(
        f"create function {{schema}}fail() returns trigger language plpgsql as $$ begin {fault}; return new; end $$",
        "create trigger fail before insert on {schema}job_state for each row execute function {schema}fail()",
    )
    with pytest.raises(checkmill.StorageError, match=r"No space left|connection") as caught:
        store.save(full_set(day(1), "private"), replace=False, change=queue("m"))
    assert "private" not in "".join(traceback.format_exception(caught.value, limit=0))
    assert (comparable(store.load("job", day(1))), store.ledger("job")) == (comparable(old), Ledger())


@pytest.mark.parametrize("place", on("postgres"), indirect=True)
def test_connections_dropped_during_the_scan(place, project, monkeypatch):
    evaluate = checkmill.runs.runner.evaluate

    def drop_then_evaluate(*arguments):
        place.sql("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'checkmill'")
        dropped.append(True)
        return evaluate(*arguments)

    dropped = []
    monkeypatch.setattr(checkmill.runs.runner, "evaluate", drop_then_evaluate)
    use_in(project, place)
    assert checkmill.run("job.conf", "app.conf", reference_date="2026-01-31", migrate=True).saved
    assert dropped


@pytest.mark.parametrize("place", on("postgres", "mariadb", "h2_server"), indirect=True)
def test_a_load_does_not_see_a_save_that_commits_midway(place, store):
    old, new = full_set(day(1), "old"), full_set(day(1), "new")
    store.save(old, replace=False)
    saver = threading.Thread(target=lambda: place.open().save(new, replace=False))

    def save_midway(connection, cursor, statement, *_):
        if statement.startswith("SELECT") and "results_metric_trend" in statement and not saver.ident:
            saver.start()
            saver.join()

    sa.event.listen(sa.Engine, "before_cursor_execute", save_midway)
    try:
        assert comparable(place.open().load("job", day(1))) == comparable(old)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", save_midway)
    assert comparable(store.load("job", day(1))) == comparable(new)


def test_sqlite_is_read_while_another_program_holds_the_write_lock(sqlite_place):
    store = sqlite_place.open()
    store.migrate()
    with closing(sqlite3.connect(sqlite_place.storage["url"])) as writer:
        writer.execute("begin immediate")
        store.verify(writable=False)
        store.migrate()
        assert store.runs("job") == []


@pytest.mark.parametrize("place", on("postgres"), indirect=True)
def test_users_with_few_rights(place, store):
    schema = place.storage["schema"]
    user = schema.split()[1]
    place.sql(
        f"create user {user} password 'own'",
        f'grant usage on schema "{schema}" to {user}',
        f'grant select on all tables in schema "{schema}" to {user}',
    )
    own = Place(place.storage | {"username": user, "password": "own"}, None, None).open()
    own.verify(writable=False)
    with pytest.raises(checkmill.StorageError, match="permission denied"):
        own.verify()
    place.sql(f'grant insert, update, delete on all tables in schema "{schema}" to {user}')
    own.migrate()
    own.verify()
    assert own.save(full_set(day(1)), replace=False, change=queue("m"))
    assert own.jobs() == ["job"]


@pytest.mark.parametrize("place", on("postgres", "mariadb", "h2_server"), indirect=True)
def test_a_refused_login_shows_no_password(place, project):
    place.storage["username"] = "stranger"
    place.storage["url"] += ";password=hunter2"
    use_in(project, place)
    process = project.run("-v", "debug")
    assert (process.returncode, "cannot be used" in process.stderr) == (3, True)
    assert AWKWARD_PASSWORD not in process.stderr
    assert "hunter2" not in process.stderr


@pytest.mark.parametrize("place", on("h2_file", "h2_server"), indirect=True)
def test_two_first_runs_at_once_on_h2(place, project):
    use_in(project, place)
    runs = [project.start("run", "-a", "app.conf", "-j", "job.conf", "-m", "-d", f"2026-01-0{n}") for n in (1, 2)]
    for process in runs:
        error = process.communicate(timeout=280)[1]
        assert process.returncode == 0, error
    assert [run.reference_date for run in place.open().runs("orders")] == [day(1), day(2)]


@pytest.mark.parametrize("place", on("h2_file"), indirect=True)
def test_deep_input_is_refused_in_a_process_that_has_started_java(place, project):
    use_in(project, place)
    project.write("deep.json", "[" * 100_000 + "]" * 100_000)
    project.edit("job.conf", "kind: delimited, path: orders.csv, header: true", "kind: json, path: deep.json")
    project.edit("job.conf", "{id: rows,", f'{{id: rows, filter: "{" or ".join(["id = 1"] * 9)}",')
    ended = project.run("-m", fresh=True)
    assert (ended.returncode, "limit of 500 levels" in ended.stderr) == (3, True)


@pytest.mark.parametrize("place", on("h2_file"), indirect=True)
def test_a_process_that_used_h2_in_a_thread_ends_cleanly_while_java_collects_garbage(place):
    program = """
import sys, threading, time
from checkmill.databases.h2.driver import start_java

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

kept, thread = SlowToEnd(), threading.Thread(target=start_java)
thread.start()
thread.join()
sys.exit(not sys.modules["jpype"].isJVMStarted())
"""
    busy = {"JAVA_TOOL_OPTIONS": "-XX:+UseG1GC -XX:G1PeriodicGCInterval=150"}
    assert subprocess.run([sys.executable, "-c", program], env=os.environ | busy, timeout=120).returncode == 0
