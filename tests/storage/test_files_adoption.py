"""Taking over a folder that Checkita wrote."""

import io
from dataclasses import replace
from datetime import UTC, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import checkmill
from checkmill.filesystems import open_folder
from checkmill.stored_dates import from_millis
from tests.storage.conftest import on
from tests.storage.kills import cut_short_at_each_step, file_writes
from tests.storage.sets import day, full_set, row
from tests.support.faults import exit_code, fork, was_killed
from tests.support.trend_job import trend_bounds

MOSCOW = ZoneInfo("Europe/Moscow")
RUNS = [("orders", 1, 100.0), ("orders", 2, 2.0), ("orders", 3, 6.0), ("other job", 3, 50.0)]
anywhere = pytest.mark.parametrize("place", on("local", "s3"), indirect=True)
locally = pytest.mark.parametrize("place", on("local"), indirect=True)


def write_checkita_store(place, zone=UTC, runs=RUNS, without=("metadata", "is_critical", "version_info")):
    """The files by name. Each table has two, and a job's rows are in both."""
    files = {}
    for table in ("results_metric_regular", "results_check", "job_state"):
        rows = []
        for job, number, result in runs:
            misread = day(number).replace(tzinfo=zone).astimezone(UTC)
            own = {"metric_id": "rows", "result": result} if table == "results_metric_regular" else {}
            dates = {"reference_date": misread, "execution_date": misread + timedelta(hours=1)}
            rows.append({k: v for k, v in row(table, job_id=job, **own, **dates).items() if k not in without})
        for part in range(2):
            sink = io.BytesIO()
            pq.write_table(
                pa.Table.from_pylist(rows[part::2]), sink, use_deprecated_int96_timestamps=True, store_schema=False
            )
            files[f"{table}/part-0000{part}-c000.snappy.parquet"] = sink.getvalue()
    files |= {"job_state/_SUCCESS": b"", "job_state/.part-00000-c000.snappy.parquet.crc": b"crc"}
    folder = open_folder(place.storage["url"])
    for name, data in files.items():
        folder.put(name, data)
    return files


def assert_adopted(place, files, runs=RUNS):
    store, folder = place.open(), open_folder(place.storage["url"])
    expected = [(job, day(number), result) for job, number, result in runs]
    assert expected == [
        (job, run.reference_date, each["result"])
        for job in store.jobs()
        for run in store.runs(job)
        for each in store.load(job, run.reference_date).rows["results_metric_regular"]
    ]
    outside = place.read_outside("results_metric_regular")
    assert sorted((each["job_id"], each["reference_date"], each["result"]) for each in outside) == expected
    assert {each["execution_date"] - each["reference_date"] for each in outside} == {timedelta(hours=1)}
    assert [each["is_critical"] for each in place.read_outside("results_check")] == [False] * len(runs)
    aside = "checkmill_state/originals"
    assert {name: folder.read(f"{aside}/{name}") for name in folder.files(aside)} == files


@anywhere
@pytest.mark.parametrize(("zone", "without"), [(UTC, ("metadata", "is_critical", "version_info")), (MOSCOW, ())])
def test_every_row_is_kept_and_a_trend_check_uses_them(place, project, zone, without, caplog):
    files = write_checkita_store(place, zone, without=without)
    with pytest.raises(checkmill.StorageError, match=r"Checkita's results.*checkmill storage migrate"):
        place.open().verify()
    with pytest.raises(checkmill.StorageError, match="--written-in-zone ZONE"):
        place.open().migrate()
    assert set(open_folder(place.storage["url"]).files()) == set(files)
    assert place.open().migrate(zone) == ["Adopted 4 runs of 2 jobs from Checkita's files."]
    assert not caplog.text
    place.open().migrate(MOSCOW)
    assert "no effect" in caplog.text
    assert_adopted(place, files)
    assert trend_bounds(project, place, day(4)) == (2, 6)


@locally
def test_the_correction_of_a_known_date(place):
    stored = (from_millis(1693504800000) - day(1)) / timedelta(days=1) + 1
    write_checkita_store(place, runs=[("a", stored, 1.0), ("b", stored, 1.0)])
    place.open().migrate(MOSCOW)
    assert place.open().runs("a")[0].reference_date.isoformat() == "2023-08-31T21:00:00+00:00"


@pytest.mark.parametrize("place", on("s3"), indirect=True)
def test_an_adoption_goes_on_after_a_kill_at_each_step(place):
    files, store = write_checkita_store(place, MOSCOW, RUNS[:2]), place.open()
    with pytest.raises(checkmill.StorageError, match="checkmill storage migrate"):
        store.verify()
    assert cut_short_at_each_step(lambda: store.migrate(MOSCOW), file_writes) > 30
    assert_adopted(place, files, RUNS[:2])


@locally
def test_a_kill_at_each_step_of_an_adoption(place):
    url, runs = place.storage["url"], RUNS[:2]
    for step in count():
        own = replace(
            place,
            storage={**place.storage, "url": f"{url}/{step}"},
            read_outside=lambda table, step=step: place.read_outside(f"{step}/{table}"),
        )
        files = write_checkita_store(own, MOSCOW, runs)
        if not was_killed(lambda own=own: own.open().migrate(MOSCOW), step):
            break
        with pytest.raises(checkmill.StorageError, match="checkmill storage migrate"):
            own.open().verify()
        own.open().migrate(MOSCOW if step < 5 or step % 2 else None)
        assert_adopted(own, files, runs)
    assert step > 30


@anywhere
def test_a_kill_at_each_step_of_creating_a_store(place):
    for step in count():
        if not was_killed(lambda: place.open().migrate(), step):
            break
    assert place.open().save(full_set(day(1)), replace=False)


@anywhere
def test_adoptions_at_once(place):
    runs = [("orders", number, float(number)) for number in range(1, 19)]
    files = write_checkita_store(place, MOSCOW, runs)
    children = [fork(lambda: place.open().migrate(MOSCOW)) for _ in range(3)]
    assert [exit_code(child) for child in children] == [0, 0, 0]
    assert_adopted(place, files, runs)


@locally
def test_a_file_that_cannot_be_read_stops_the_adoption_before_it_begins(place):
    files = write_checkita_store(place)
    folder = open_folder(place.storage["url"])
    folder.put("results_check/notes.txt", b"not Parquet")
    with pytest.raises(checkmill.StorageError, match=r"results_check/notes\.txt cannot be adopted"):
        place.open().migrate(UTC)
    assert set(folder.files()) == {*files, "results_check/notes.txt"}
