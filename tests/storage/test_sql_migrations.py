import math
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

import checkmill
from checkmill.databases import database_for
from checkmill.history import Reach
from checkmill.storage.sql.migrations.versions import r0001_result_tables as first
from checkmill.storage.sql.migrations.versions import r0002_evidence as second
from checkmill.storage.sql.migrations.versions import r0004_groups as fourth
from checkmill.storage.sql.migrations.versions import r0005_feedback as fifth
from checkmill.storage.sql.schema import Schema
from tests.storage.conftest import on
from tests.storage.kills import cut_short_at_each_step, statements
from tests.storage.place import Place
from tests.storage.places.sql import assert_adopted, build_checkita_store, use_in, write_as_checkita
from tests.storage.sets import comparable, day, full_set, groups_set, make_set, table_of

MOSCOW = ZoneInfo("Europe/Moscow")
DAYS = [day(28), day(29), day(30)]
TREND = "checks.trend.averageBoundFull: [{id: steady, metric: rows, rule: datetime, windowSize: 1d, threshold: 0.1}]"


def assert_trend_uses_history(project, place):
    """The window holds only the previous midnight, so a date that is hours out is missed."""
    use_in(project, place)
    project.edit("job.conf", "metrics.composed", f"{TREND}\nmetrics.composed")
    result = checkmill.run("job.conf", "app.conf", reference_date="2026-01-31")
    (check,) = [check for check in result.checks if check.check_id == "steady"]
    assert (check.status, check.lower_bound, result.saved) == ("Success", pytest.approx(2.7), True)


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb", "h2_server"), indirect=True)
@pytest.mark.parametrize("minor", [0, 4, 7])
def test_a_checkita_store_is_adopted(place, minor, project):
    rows = build_checkita_store(place, minor, DAYS)
    store = place.open()
    with pytest.raises(checkmill.StorageError, match=r"Checkita's.*checkmill storage migrate"):
        store.verify()
    assert store.migrate(UTC)[0].startswith("Adopted Checkita's tables: results_metric_regular, ")
    assert_adopted(store, rows)
    assert place.sql('select * from {schema}"flyway_schema_history"') == [{"version": f"1.{minor}"}]
    assert_trend_uses_history(project, place)

    ranks = [{"metric_id": "я" * 255, "metric_name": f"TOP_N_{n}", "additional_result": "😀" * 70_000} for n in (1, 2)]
    others = [{"metric_id": "a", "result": math.nan}, {"metric_id": "A", "result": -math.inf}]
    wide = make_set(day(1) + timedelta(milliseconds=1), {"results_metric_regular": ranks + others})
    store.save(wide, replace=False)
    assert comparable(store.load("job", wide.run.reference_date)) == comparable(wide)


def test_sqlite_dates_are_corrected_once(sqlite_place, project, caplog):
    # Each date, corrected, is the next one as it was stored.
    dates = [*(datetime(2023, 8, 31, hour, tzinfo=UTC) for hour in (15, 18, 21)), *DAYS]
    rows = build_checkita_store(sqlite_place, 4, dates, MOSCOW)
    assert {"reference_date": 1693504800000} in sqlite_place.sql("select reference_date from job_state")
    store = sqlite_place.open()
    store.migrate(MOSCOW)
    assert "no effect" not in caplog.text
    store.migrate(MOSCOW)
    assert "no effect" in caplog.text
    assert_adopted(store, rows)
    assert_trend_uses_history(project, sqlite_place)


@pytest.mark.parametrize("place", on("postgres"), indirect=True)
def test_a_servers_dates_need_no_correction(place, project, caplog):
    rows = build_checkita_store(place, 7, DAYS)
    place.open().migrate(MOSCOW)
    assert "no effect" in caplog.text
    assert_adopted(place.open(), rows)
    assert_trend_uses_history(project, place)


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb"), indirect=True)
def test_a_users_own_column_and_view_survive(place):
    build_checkita_store(place, 7, DAYS)
    place.sql(
        'alter table {schema}"job_state" add "ticket" integer',
        'update {schema}"job_state" set "ticket" = 7',
        'create view {schema}"tickets" as select "ticket" from {schema}"job_state"',
    )
    place.open().migrate(UTC)
    assert place.sql('select * from {schema}"tickets"') == [{"ticket": 7}] * 3


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb", "h2_server"), indirect=True)
def test_another_programs_table_of_the_same_name_is_refused(place):
    rows = build_checkita_store(place, 0, DAYS)
    place.sql('create table {schema}"job_state" ("id" integer)')
    with pytest.raises(checkmill.StorageError, match="job_state is not Checkita's"):
        place.open().migrate(UTC)
    assert place.read_outside("results_check") == rows["results_check"]


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb", "h2_server"), indirect=True)
def test_groups_do_not_outlive_a_run_that_checkita_writes_over(place):
    def history():
        return table_of(store.group_series("orders", day(9), {"m": Reach("regular", 2)})["m"])

    build_checkita_store(place, 7, [], MOSCOW)
    store = place.open()
    store.migrate(MOSCOW)
    store.save_many([groups_set(day(n), "orders", m={"UA": n}) for n in (1, 2, 3)], replace=False)
    # On SQLite this one is stored under the second midnight, whose run it must not disturb.
    write_as_checkita(place, 7, [day(2) + timedelta(hours=3)], MOSCOW, after=timedelta(days=5))
    write_as_checkita(place, 7, [day(3)], MOSCOW, after=timedelta(days=5))
    store.verify()
    assert history() == ([1, 2], {"UA": [1, 2]})
    assert [len(store.load("orders", day(n)).rows["results_metric_group"]) for n in (1, 2, 3)] == [1, 1, 0]
    store.migrate()
    assert sorted(row["result"] for row in place.read_outside("results_metric_group")) == [1, 2]
    store.save(groups_set(day(3), "orders", m={"UA": 4}), replace=False)
    assert history() == ([2, 3], {"UA": [2, 4]})


def test_a_table_that_has_the_name_of_one_for_groups_is_refused(sqlite_place):
    sqlite_place.sql("create table results_check_group (team text)")
    with pytest.raises(checkmill.StorageError, match="results_check_group is not Checkmill's"):
        sqlite_place.open().migrate()
    assert sqlite_place.sql("select name from sqlite_master") == [{"name": "results_check_group"}]


@pytest.mark.parametrize("place", on("sqlite", "postgres", "mariadb", "h2_server"), indirect=True)
def test_a_newer_store_is_refused_untouched(place, store):
    place.sql("""update {schema}"checkmill_version" set "version_num" = '9999'""")
    for call in (store.migrate, store.verify, store.jobs, lambda: store.save(full_set(day(1)), replace=True)):
        with pytest.raises(checkmill.StorageError, match="newer release"):
            call()
    assert place.read_outside("job_state") == []


@pytest.mark.parametrize("place", on("h2_server"), indirect=True)
def test_an_h2_adoption_resumes_after_each_statement(place):
    rows = build_checkita_store(place, 0, DAYS)
    store = place.open()
    assert cut_short_at_each_step(store.migrate, statements, kills=False) > 20
    assert_adopted(store, rows)


@pytest.mark.parametrize("db_type", ["sqlite", "postgres", "mysql", "mssql", "oracle", "h2"])
def test_the_migration_defines_the_current_schema(db_type):
    database = database_for(db_type, None)
    dialect = sa.URL.create(database.connector.driver).get_dialect()()

    def statements(tables):
        indexes = (sa.schema.CreateIndex(index) for table in tables for index in table.indexes)
        return sorted(str(each.compile(dialect=dialect)) for each in (*map(sa.schema.CreateTable, tables), *indexes))

    schema = Schema(database)
    current = [table for table in schema.metadata.tables.values() if table is not schema.version]
    migrated = first.tables_for(database)
    for column in second.columns_for(database):
        migrated["checkmill_runs"].append_column(column)
    migrated |= fourth.tables_for(database)
    for table, column in fifth.columns_for(database).items():
        migrated[table].append_column(column)
    assert statements(migrated.values()) == statements(current)


@pytest.mark.parametrize("place", on("postgres", "mariadb"), indirect=True)
def test_stores_in_the_default_schema_and_in_another_stay_apart(place):
    name = f"other_{uuid.uuid4().hex[:8]}"
    plain = {key: value for key, value in place.storage.items() if key != "schema"}
    stores = {"a": Place(plain | {"schema": f"{name} 100%.x"}, None, None).open(), "b": Place(plain, None, None).open()}
    for job, store in stores.items():
        store.migrate()
        store.save(full_set(day(1), job=job), replace=False)
    assert [store.jobs() for store in stores.values()] == [["a"], ["b"]]


@pytest.mark.parametrize("place", on("mariadb"), indirect=True)
def test_mysql_needs_a_database_or_a_schema(place):
    place.storage["url"] = place.storage["url"].partition("/")[0]
    with pytest.raises(checkmill.StorageError, match="names no database"):
        place.open().migrate()
