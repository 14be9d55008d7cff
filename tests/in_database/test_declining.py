"""What a database cannot compute exactly is declined with a reason, and then computed on fetched rows."""

import os

import psycopg
import pytest

import checkmill
from checkmill.compute.database.dialect import Dialect
from tests.support.databases import Database, connect_to_postgres, on_databases, run_statements
from tests.support.in_database import assert_agrees, create, declined_in, on_each_column, outcomes, run_table

not_in_mysql = pytest.mark.skipif("CHECKMILL_TEST_MYSQLD" in os.environ, reason="only MariaDB does this")


def assert_declines(database, regular, reason, **options):
    inside, mixed, fetched = (run_table(database, regular, each, **options) for each in ("database", "auto", "local"))
    assert declined_in(inside) == {each["id"]: reason for own in regular.values() for each in own}
    assert outcomes(mixed) == outcomes(fetched)


@on_databases("postgres")
def test_a_decimal_that_is_nan_is_never_counted_as_a_number(database):
    create(database, {"numeric(5, 2)": ["1", "'NaN'"]})
    regular = on_each_column(1, {"numberGreaterThan": {"compareValue": 0}})
    assert_declines(database, regular, "the column 'c0' has NaN or a number that does not fit decimal(5, 2)")
    assert "customSchema=c0 double" in run_table(database, regular, "auto").problems[0]
    assert assert_agrees(database, regular, source={"options": ["customSchema=c0 double"]}) == {}


@on_databases("postgres", "mariadb")
def test_custom_schema(database):
    create(database, {"decimal(6, 3)": ["1.005", "2"], "integer": ["1", "2"], "varchar(9)": ["'1'"]})
    source = {"options": ["customSchema=c0 decimal(5, 2), c1 double, c2 integer"]}
    declined = assert_agrees(database, on_each_column(3, {"sumNumber": {}, "topN": {}}), "customSchema", source=source)
    assert declined.keys() == {"sumNumber_c2", "topN_c2"}


@on_databases("postgres")
def test_a_query_that_fails_on_a_cell_quotes_none(database, caplog):
    create(database, {"text": ["'7e999'", "'1'"]})
    regular = on_each_column(1, {"maxNumber": {}, "nullValues": {}})
    inside, mixed = (run_table(database, regular, each) for each in ("database", "auto"))
    assert [str(each.result) for each in (*inside.metric_records, *mixed.metric_records)] == [
        "nan",
        "1.0",
        "inf",
        "1.0",
    ]
    assert "7e999" not in caplog.text + str(inside.problems)
    assert "reading failed: NumericValueOutOfRange" in inside.problems[0]


@on_databases("mariadb")
@pytest.mark.parametrize(
    ("cells", "metrics", "reason"),
    [
        (
            [f"concat(repeat('é', 9000), '{each}')" for each in "aba"],
            {"distinctValues": {}, "topN": {}},
            "MySQL sorts texts of more than 2,000 characters by their start",
        ),
        (["'a'", "x'6100'", "'a'"], {"topN": {}}, "MySQL sorts a text that ends in a NUL as if it did not"),
        (["'1e999'"], {"maxNumber": {}}, "it has text that may stand for an infinity, which MySQL lacks"),
        (
            ["concat('17', repeat('0', 160))"] * 2,
            {"sumNumber": {}, "stdNumber": {}},
            "it has numbers past 1e150, whose sums may overflow in MySQL without an error",
        ),
        (["'2026-01-30 10:00Z'"], {"freshness": {}}, "MySQL cannot tell the time in the job's zone"),
        pytest.param(
            ["concat(repeat('a', 40), 'cb')"],
            {"regexMatch": {"regex": "(a|aa)+b|a+cb"}},
            "MariaDB may have given up on a regex",
            marks=not_in_mysql,
        ),
    ],
)
def test_values_that_mysql_would_get_wrong(database, cells, metrics, reason):
    create(database, {"text": cells})
    assert_declines(database, on_each_column(1, metrics), reason)


@not_in_mysql
@on_databases("mariadb")
def test_a_mode_that_changes_how_text_works(database):
    create(database, {"text": ["''"]})
    source = {"options": ["sessionInitStatement=set sql_mode = 'EMPTY_STRING_IS_NULL'"]}
    reason = "the sql_mode EMPTY_STRING_IS_NULL changes how the server treats text"
    assert_declines(database, on_each_column(1, {"emptyValues": {}}), reason, source=source)


@on_databases("postgres")
def test_text_is_fetched_from_a_database_that_is_not_in_utf8(database, postgres_port):
    name = database.connection["schema"]
    run_statements(
        lambda: connect_to_postgres(postgres_port, autocommit=True),
        [f"create database {name} encoding 'WIN1252' template template0"],
    )
    login = {"host": "127.0.0.1", "port": postgres_port, "user": "dq", "password": database.connection["password"]}
    entry = database.connection | {"url": f"127.0.0.1:{postgres_port}/{name}", "schema": "public"}
    database = Database("postgres", entry, lambda: psycopg.connect(dbname=name, **login))
    create(database, {"text": ["'€'", "'é'"]})
    regular = on_each_column(1, {"nullValues": {}, "topN": {}, "stringValues": {"compareValue": "😀"}})
    assert assert_agrees(database, regular, "not UTF-8").keys() == {"topN_c0", "stringValues_c0"}


@on_databases("sqlite")
@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("upper(c0) = 'A'", "its filter calls upper() in a way whose meaning is not sure in the database"),
        ("c0 = 1", "its filter tests c0 in a way whose meaning is not sure in the database"),
        ("c1 > '2025-03-09 03:00:00'", "its filter tests c1 in a way whose meaning is not sure in the database"),
        ("c0 > '2025-01-01'", "its filter takes text for dates, and not all of it is ISO 8601"),
        ("not " * 40 + "c0 is null", "its filter is nested too deeply"),
    ],
)
def test_conditions_whose_meaning_is_not_sure(database, condition, reason):
    create(database, {"text": ["'a'", "'01'"], "datetime": ["'2025-03-09 02:30:00'"]})
    assert_declines(database, {"rowCount": [{"id": "m", "source": "t", "filter": condition}]}, reason)


@on_databases("sqlite")
def test_numbers_that_sqlite_cannot_hold_exactly(database):
    create(database, {"decimal(20, 2)": ["12345678901234.5"], "text": [f"'{2**64}'"]})
    regular = {"sumNumber": [{"id": "m", "source": "t", "columns": ["c0"]}]}
    assert_declines(database, regular, "the column 'c0' has decimals of more digits than SQLite can add exactly")
    regular = {"numberValues": [{"id": "m", "source": "t", "columns": ["c1"], "params": {"compareValue": 2**64 + 1}}]}
    assert_declines(database, regular, "it has text for whole numbers past 64 bits, which SQLite lacks")


@on_databases("sqlite")
def test_a_filter_source_does_not_hide_the_rows_that_it_may_have_misjudged(database):
    create(database, {"text": ["'soon'", "'2025-01-01'"]})
    kept = [{"id": "kept", "kind": "filter", "parentSources": ["t"], "expr": ["timestamp(c0) is null"]}]
    reason = "its filter takes text for dates, and not all of it is ISO 8601"
    assert_declines(database, {"rowCount": [{"id": "m", "source": "kept"}]}, reason, virtual=kept)


@on_databases("postgres", "mariadb", "sqlite")
def test_a_condition_of_a_thousand_terms(database):
    create(database, {"integer": ["5", "5000"]})
    metric = {"id": "m", "source": "t", "filter": " or ".join(f"c0 = {each}" for each in range(1000))}
    assert assert_agrees(database, {"rowCount": [metric]}) == {}


@on_databases("postgres", "mariadb")
@pytest.mark.parametrize("condition", ["c0 = 'b'", "c1 >= '2025-01-02' and c1 < '2025-01-03'", "c2 in (2, 7)"])
def test_an_index_serves_a_filter_source(database, monkeypatch, condition):
    days = ["'2025-01-02'", *["'2024-01-01'"] * 30]
    create(database, {"varchar(9)": ["'b'", *["'a'"] * 30], "date": days, "integer": ["2", *"1" * 30]})
    database.sql(*(f"create index by_c{n} on t (c{n})" for n in range(3)))
    statements, write = [], Dialect.written
    monkeypatch.setattr(
        Dialect, "written", lambda *given, **more: statements.append(write(*given, **more)) or statements[-1]
    )
    kept = [{"id": "kept", "kind": "filter", "parentSources": ["t"], "expr": [condition]}]
    result = run_table(database, {"rowCount": [{"id": "m", "source": "kept"}]}, "database", virtual=kept)
    assert result.metrics["m"].result == 1
    if database.kind == "postgres":
        assert "Index Cond" in str(database.sql("set enable_seqscan = off", f"explain {statements[-1]}"))
    else:
        assert database.sql(f"explain format=traditional {statements[-1]}")[0]["type"] in ("ref", "range")


@on_databases("postgres", "mariadb", "sqlite")
@pytest.mark.parametrize(("sensitive", "most_tuples"), [([], 10), ([], 2), (["c0"], 10)])
def test_only_the_rows_of_repeated_keys_are_sorted(database, monkeypatch, sensitive, most_tuples):
    create(database, {"varchar(9)": ["'it''s'", "'b'", "'it''s'", "'b'", "'b'", "'c'"], "integer": [*"717127"]})
    monkeypatch.setattr("checkmill.compute.database.executor.MOST_ERROR_ROWS", most_tuples)
    statements, write = [], Dialect.written
    monkeypatch.setattr(
        Dialect, "written", lambda *given, **more: statements.append(write(*given, **more)) or statements[-1]
    )
    regular = {"repeatedRows": [{"id": "m", "source": "t", "columns": ["c0", "c1"]}]}
    result = run_table(database, regular, "database", source={"sensitiveColumns": sensitive})
    assert result.metrics["m"].result == 4
    assert sorted(each.row_data["n"] for each in result.errors) == ["0", "1", "2", "3"]
    assert ("IN (1, 7)" in statements[-1]) == (not sensitive)


@on_databases("mariadb")
def test_repeats_in_many_columns_of_text(database):
    names = [f"c{n}" for n in range(125)]
    rows = (f"insert into t values ({n}{', 1' * len(names)})" for n in range(2))
    database.sql(f"create table t (n integer, {' text, '.join(names)} text)", *rows)
    metrics = [{"id": f"of_{width}", "source": "t", "columns": names[:width]} for width in (124, 125)]
    result = run_table(database, {"duplicateValues": metrics}, "database")
    assert declined_in(result) == {"of_125": "it has too many columns for MySQL to sort by"}
    assert [each.row_data["n"] for each in result.errors if each.metric_id == "of_124"] == ["1"]


@on_databases("postgres")
@pytest.mark.parametrize(("size", "setting"), [(1, "on"), (1000, "off")])
def test_postgres_compiles_only_short_queries(database, size, setting):
    database.sql("create view t as select 1 as n, current_setting('jit') as c0")
    regular = on_each_column(1, {"stringInDomain": {"domain": [setting, *map(str, range(size))]}})
    assert run_table(database, regular, "database").metrics["stringInDomain_c0"].result == 1


@pytest.mark.parametrize(
    ("database", "declared", "cell", "zone", "shown"),
    [
        pytest.param(name, *case, marks=pytest.mark.xdist_group(name))
        for name, *case in [
            ("sqlite", "decimal(19, 0)", "9007199254740993", "UTC", "9007199254740993"),
            ("sqlite", "timestamp", "'9999-12-31T23:59:59Z'", "Europe/Paris", "10000-01-01 00:59:59"),
            ("postgres", "timestamptz", "'9999-12-31T23:59:59Z'", "CET", "10000-01-01 00:59:59"),
        ]
    ],
    indirect=["database"],
)
def test_a_key_field_that_the_database_would_misprint(database, declared, cell, zone, shown):
    create(database, {declared: [cell]})
    regular = {"numberValues": [{"id": "m", "source": "t", "columns": ["n"], "params": {"compareValue": 1}}]}
    result = run_table(database, regular, "auto", zone, source={"keyFields": ["c0"]})
    assert (result.problems, [each.row_data for each in result.errors]) == ((), [{"c0": shown, "n": "0"}])


@on_databases("sqlite")
def test_a_sliced_file_that_fails_as_it_loads_spares_the_table_that_it_is_joined_to(database, project):
    database.sql("create table t (id integer)", "insert into t values (1), (2)")
    project.write("f.csv", "id,day\n" + "1,2026-01-31\n" * 50_000 + "1,2026-01-31,surplus\n")
    job = {
        "jobId": "test",
        "connections": database.connections,
        "sources": {
            "file": [{"id": "f", "kind": "delimited", "path": "f.csv", "header": True, "slice": "day"}],
            "table": [{"id": "t", "connection": "db", "table": "t"}],
        },
        "virtualSources": [
            {"id": "j", "kind": "join", "parentSources": ["f", "t"], "joinBy": ["id"], "joinType": "left"}
        ],
        "metrics": {"regular": {"rowCount": [{"id": each, "source": each} for each in "ftj"]}},
    }
    result = checkmill.run(job, {}, reference_date="2026-01-31")
    assert [result.metrics[each].computed and result.metrics[each].result for each in "ftj"] == [False, 2, False]
