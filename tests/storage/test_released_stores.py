"""What the first release stored opens whole."""

import json
import shutil
from contextlib import suppress
from datetime import UTC
from importlib import import_module
from itertools import count

import pytest

import checkmill
from checkmill.config.loading import load_settings
from checkmill.filesystems import open_folder
from checkmill.storage.backends import open_store
from checkmill.storage.encryption import Cipher
from checkmill.storage.tables import TABLES, Kind
from tests.storage.conftest import BACKENDS, on
from tests.storage.kills import is_killed_at, migrate_with_interruptions
from tests.storage.places.sql import assert_adopted, build_checkita_store, write_as_checkita
from tests.storage.sets import comparable, day
from tests.support.faults import was_killed
from tests.support.hdfs import HdfsStandIn
from tests.support.released import released  # noqa: F401
from tests.support.web import Web

SECRET = "s" * 32


class OldStore:
    """Two runs of a failing check, with encrypted error rows, the alert's state, and its message waiting."""

    def __init__(self, place, project, web, released):  # noqa: F811
        self.place, self.web, self._released = place, web, released
        self.settings = place.settings | {"encryption": {"secret": SECRET, "encryptErrorData": True}}
        self.settings["storage"] = place.storage | {"saveErrorsToStorage": True}
        alert = f'{{id: hook, url: "http://{web.address}/", notify: onChange}}'
        project.edit("job.conf", "jobId: orders", f"jobId: orders, targets.checkAlerts.webhook: [{alert}]")
        web.always = 401
        with released(), pytest.MonkeyPatch.context() as patch:
            patch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn) if "stand-in" in str(
                place.storage
            ) else None
            old = import_module("checkmill")
            assert old.__version__ == "0.1.0"
            for number in (1, 2):
                assert old.run("job.conf", self.settings, reference_date=day(number), migrate=True).saved
            store = self._open_as_released()
            self.sets = [store.load("orders", day(number)) for number in (1, 2)]
        web.always = None

    def _open_as_released(self):
        settings = import_module("checkmill.config.loading").load_settings(self.settings, {})
        return import_module("checkmill.storage.backends").open_store(settings)

    def assert_whole(self):
        store = self.place.open()
        for old in self.sets:
            new = store.load("orders", old.run.reference_date)
            assert vars(new.run) == vars(old.run)
            assert comparable(new).rows == comparable(type(new)("orders", new.run, _upgraded(old.rows))).rows
        errors = [json.loads(Cipher(SECRET).decrypt(row["row_data"])) for row in new.rows["results_metric_error"]]
        assert {"id": "3", "email": "private-text"} in errors
        assert store.ledger("orders").alerts["webhook.hook"]["emails_valid"].failing_since == day(1)
        assert len(store.ledger("orders").messages) == 1

    def assert_goes_on(self):
        self.assert_whole()
        assert [list(json.loads(row["config"])) for row in self.place.read_outside("job_state")] == [["jobConfig"]] * 2
        assert {row["compared_metric"] for row in self.place.read_outside("results_check")} == {"[]"}
        for number in (3, 4):
            assert checkmill.run("job.conf", self.settings, reference_date=day(number)).saved
        assert [body[0]["referenceDate"][:10] for _, _, body in self.web.received] == ["2026-01-01"]
        with self._released(), pytest.raises(Exception, match="newer release"), pytest.MonkeyPatch.context() as patch:
            patch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
            self._open_as_released().verify()


def _upgraded(rows):
    def upgraded(table, row):
        config = {"config": '{"jobConfig":' + row["config"] + "}"} if "config" in row else {}
        return row | {name: row[name] or "[]" for name in table.named(Kind.LIST)} | config

    return {table.name: [upgraded(table, row) for row in rows[table.name]] for table in TABLES}


@pytest.fixture
def old(place, project, released):  # noqa: F811
    with Web().serving() as web:
        yield OldStore(place, project, web, released)


def interrupt_each_write(place, monkeypatch):
    """Spark and H2 live in this process, which cannot then be forked, so an exception stands in for the kill."""
    seen = set()

    def interrupting(write):
        def interrupted(folder, name, *more):
            answer = write(folder, name, *more)
            if (step := (write.__name__, name.rpartition(".")[2])) not in seen:
                seen.add(step)
                raise KeyboardInterrupt
            return answer

        return interrupted

    kind = type(open_folder(place.storage["url"]))
    with monkeypatch.context() as patch:
        for name in ("write", "move", "delete", "swap"):
            patch.setattr(kind, name, interrupting(getattr(kind, name)))
        store = place.open()
        while True:
            with suppress(KeyboardInterrupt):
                store.migrate()
                return len(seen)


@pytest.mark.parametrize("place", on(*BACKENDS), indirect=True)
def test_it_opens_whole_however_often_its_migration_is_cut_short(old, place, monkeypatch):
    with pytest.raises(checkmill.StorageError, match=r"older release.*checkmill storage migrate"):
        place.open().verify()
    is_sql = place.storage["dbType"] not in ("file", "hive")
    assert (migrate_with_interruptions(place.open()) if is_sql else interrupt_each_write(place, monkeypatch)) > 10
    old.assert_goes_on()


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb"), indirect=True)
def test_a_kill_at_each_step_of_upgrading_a_database(old, place):
    store = place.open()
    for step in count(1):
        if not is_killed_at(step, store.migrate):
            break
    assert step > 10
    old.assert_goes_on()


@pytest.mark.parametrize("place", on("local"), indirect=True)
def test_a_kill_at_each_step_of_upgrading_files(old, place, tmp_path):
    root = place.storage["url"]
    before = shutil.copytree(root, tmp_path / "before")
    for step in count():
        shutil.rmtree(root)
        shutil.copytree(before, root)
        if not was_killed(lambda: place.open().migrate(), step):
            break
        place.open().migrate()
        old.assert_whole()
        assert {row["metadata"] for row in place.read_outside("results_check")} == {"[]"}
    assert step > 30
    old.assert_goes_on()


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb", "h2_server"), indirect=True)
def test_a_store_that_it_adopted_takes_checkitas_rows_again(place, released):  # noqa: F811
    rows = build_checkita_store(place, 7, [day(1)])
    with released():
        settings = import_module("checkmill.config.loading").load_settings(place.settings, {})
        import_module("checkmill.storage.backends").open_store(settings).migrate(UTC)
    store = place.open()
    store.migrate()
    assert_adopted(store, rows)
    for minor in (0, 1):
        assert_adopted(store, write_as_checkita(place, minor, [day(2)], job=f"v{minor}"), f"v{minor}")
    if place.storage["dbType"] == "mysql":
        assert len(place.sql("select * from results_check where status = 'STATUS É'")) == 3


def test_the_default_store_is_upgraded_by_a_command_that_only_reads(project, released):  # noqa: F811
    with released():
        import_module("checkmill").run("job.conf", reference_date=day(1))
    assert [run.reference_date for run in open_store(load_settings(None, {})).runs("orders")] == [day(1)]
