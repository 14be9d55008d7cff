"""Hive, JDBC, custom, Kafka and Iceberg sources. Spark comes with no connector for the last two."""

import json
from contextlib import closing
from uuid import uuid4

import pyarrow as pa
import pytest

import checkmill
from checkmill.compute.catalog import Catalog
from checkmill.compute.choice import start_engine
from checkmill.job.dependencies import source_contexts
from checkmill.job.loading import load
from checkmill.sources.iceberg.spark import catalog_settings
from checkmill.sources.kafka import spark as kafka
from checkmill.syntax.sql import call, select
from tests.storage.place import AWKWARD_PASSWORD
from tests.support.servers import require
from tests.support.spark import POSTGRES_JAR

pytestmark = pytest.mark.xdist_group("spark")

KAFKA = {"kafka": [{"id": "k", "servers": ["127.0.0.1:1"], "parameters": ["security.protocol=SSL", "kafka.a.b=c"]}]}
ICEBERG = {"iceberg": [{"id": "i", "catalogName": "lake", "catalogType": "hadoop", "warehouse": "/lake"}]}


@pytest.fixture(scope="module")
def orders(spark, tmp_path_factory):
    """A Hive source. The partition of the first day cannot be read."""
    name, folder = f"orders_{uuid4().hex}", tmp_path_factory.mktemp("orders")
    spark.sql(f"create table {name} (n int) partitioned by (day date) stored as parquet location '{folder}'")
    for day in (1, 2, 3):
        spark.sql(f"insert into {name} partition (day = '2026-01-0{day}') values ({day})")
    for file in folder.glob("day=2026-01-01/part-*"):
        file.write_text("not Parquet")
    yield {"schema": "default", "table": name}
    spark.sql(f"drop table {name}")


def test_hive_partitions(read, orders):
    def of(**partition):
        return read("auto", orders | {"partitions": [{"name": "DAY", **partition}]}, "hive")

    assert of(values=["2026-01-02"]) == (["n integer", "day date"], [("2", "2026-01-02")], [])
    assert of(expr="day > date_add('2026-01-01', 1)")[1] == [("3", "2026-01-03")]
    assert "has no rows in the partitions" in of(values=["2030-01-01"])[2][0]
    assert "'yesterday!' is not a value of the partition column day" in of(values=["yesterday!"])
    assert "'n' is not a partition column; those are day" in of(name="n", values=["1"])
    assert "there is no table default.absent" in read("auto", orders | {"table": "absent"}, "hive")


def test_a_failure_among_the_rows_shows_no_sensitive_value(read, orders):
    failure = read("auto", orders | {"sensitiveColumns": ["day"]}, "hive")
    assert "2026-01-01" not in failure
    assert "/day=***/part-" in failure
    source = {
        "id": "s",
        **orders,
        "sensitiveColumns": ["day"],
        "partitions": [{"name": "day", "values": ["2026-01-02"]}],
    }
    metric = {"id": "m", "source": "s", "filter": "raise_error(concat('no ', day)) is null"}
    result = checkmill.run(
        {"jobId": "j", "sources": {"hive": [source]}, "metrics": {"regular": {"rowCount": [metric]}}}, {}
    )
    assert "[USER_RAISED_EXCEPTION]" in result.metrics["m"].additional_result
    assert "no 2026" not in f"{result.metrics} {result.errors} {result.problems}"


def test_a_source_is_opened_again_only_for_other_partitions(orders):
    def setup(day):
        metrics = {"rowCount": [{"id": "m", "source": "s", "filter": f"day >= '2026-01-0{day}'"}]}
        job = {"jobId": "j", "sources": {"hive": [{"id": "s", **orders}]}, "metrics": {"regular": metrics}}
        return load(job, {}, None, {})

    found = []
    with closing(start_engine(setup(2).settings)) as engine:
        catalog = Catalog(engine)
        for job in (setup(day).job for day in (2, 2, 3)):
            catalog.open(job.sources, source_contexts(job), {})
            catalog.load("s")
            relation = catalog["s"].relation
            found.append((relation, engine.executor.fetch(select([call("count", 1)], relation.rows))[0][0]))
    assert [(relation is found[0][0], rows) for relation, rows in found] == [(True, 2), (True, 2), (False, 1)]


def test_a_hive_schema_and_a_custom_source(read, orders, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("7\n")
    schemas = [{"id": "h", "kind": "hive", "excludeColumns": ["Day"], **orders}]
    source = {"path": str(tmp_path), "schema": "h"}
    assert read("auto", source | {"kind": "delimited"}, schemas=schemas) == (["n integer"], [("7",)], [])
    monkeypatch.chdir(tmp_path)
    custom = source | {"path": "a.csv", "format": "csv", "options": ["nullValue=7"]}
    assert read("auto", custom, "custom", schemas=schemas) == (["n integer"], [(None,)], [])


@pytest.fixture(scope="module")
def people(spark):
    name = f"people_{uuid4().hex}"
    rows = "values ('1', 'ann@private', 'Oslo'), ('2.5', 'bob@private', 'Rome') as t(id, email, city)"
    spark.sql(f"create table {name} using parquet as select * from {rows}")
    yield name
    spark.sql(f"drop table {name}")


def test_a_query_reads_a_hive_table_that_is_no_parent(people):
    queries = {
        # Only the parent's `id` is a number. As text, 2.5 must not be cut to 2.
        "joined": f"select city, card, p.email from paid join default.{people} p on p.id = paid.id",
        "bare": f"select city, upper(email) as loud from {people} where id > 2",
        "spelt_out": f"select default.{people}.email as e from default.{people}, (select 1 as default) where id = 1",
        "by_name": f"select city from paid join default.{people} using (id)",
        "absent": "select * from default.absent",
        "file": "select * from `binary-format`.relative",
    }
    job = {
        "jobId": "j",
        "sources": {"hive": [{"id": "own", "schema": "default", "table": people, "sensitiveColumns": ["email"]}]},
        "virtualSources": [
            {"id": "paid", "kind": "select", "parentSources": ["given"], "expr": ["*"], "sensitiveColumns": ["card"]},
            *({"id": name, "kind": "sql", "parentSources": ["paid"], "query": text} for name, text in queries.items()),
        ],
    }
    columns = {"joined": "city card email", "bare": "city loud", "spelt_out": "e", "by_name": "city"}
    tops = [
        {"id": f"{source}.{name}", "source": source, "columns": [name]}
        for source, names in columns.items()
        for name in names.split()
    ]
    job["metrics"] = {"regular": {"topN": tops}}
    given = {"given": pa.table({"id": [1, 2], "card": ["1-private", "2-private"]})}
    run = checkmill.run(job, {"enablers": {"allowSqlQueries": True}}, sources=given)
    assert [(each.metric_id, each.additional_result) for each in run.metric_records if each.computed] == [
        ("joined.city", "Oslo"),
        ("joined.card", "***"),
        ("joined.email", "***"),
        ("bare.city", "Rome"),
        ("bare.loud", "***"),
        ("spelt_out.e", "***"),
    ]
    assert [each.partition("cannot be read: ")[2][:45] for each in run.problems] == [
        "there is no table default.absent",
        "there is no table binary-format.relative",
        "the key 'id' is text in one parent and long i",
    ]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_timestamp_with_no_zone_is_in_the_jobs_zone_and_not_the_jvms(spark, database, monkeypatch):
    require(POSTGRES_JAR.exists(), "PostgreSQL's JDBC driver")
    database.sql(
        "create table t as select timestamp '2026-01-31 23:30' as clock, timestamptz '2026-01-31 12:00Z' as at"
    )
    source = {"id": "t", "connection": "db", "table": "t", "compute": "local", "slice": {"column": "clock"}}
    top = [{"id": each, "source": "t", "columns": [each]} for each in ("clock", "at")]
    job = {"jobId": "j", "connections": database.connections, "sources": {"table": [source]}}
    job["metrics"] = {"regular": {"topN": top}}

    def run():
        settings = {"dateTimeOptions": {"timeZone": "Pacific/Kiritimati"}, "engine": {"name": "spark"}}
        return checkmill.run(job, settings, reference_date="2026-01-31")

    assert [each.additional_result for each in run().metrics.values()] == ["2026-01-31 23:30:00", "2026-02-01 02:00:00"]
    monkeypatch.setattr("checkmill.sources.tables.spark._KEEPS_INSTANTS", "9")
    assert "set the option preferTimestampNTZ to true if it has none" in run().problems[0]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_over_jdbc(read, database):
    require(POSTGRES_JAR.exists(), "PostgreSQL's JDBC driver")
    database.sql('create table "Order Lines" as select n, n / 2.0::float8 as half from generate_series(1, 4) n')
    table, login = {"connection": "db", "table": "Order Lines"}, database.connection
    split = ["partitionColumn=n", "lowerBound=1", "upperBound=4", "numPartitions=2"]
    found = read("spark", table | {"where": "n > 2", "options": split}, "table", connections=database.connections)
    assert found == (["n integer", "half double"], [("3", "1.5"), ("4", "2.0")], [])

    rows = f'(select n * 10 as ten from {login["schema"]}."Order Lines") own'
    enabled = {"enablers": {"allowSqlQueries": True}}
    for where, count in (({}, 4), ({"where": "own.ten > 30"}, 1)):
        found = read("spark", table | {"table": rows, **where}, "table", enabled, connections=database.connections)
        assert (found[0], len(found[1]), found[1][-1]) == (["ten integer"], count, ("40",))

    jdbc = login | {"url": f"jdbc:postgresql://{login['url']}", "driver": "org.postgresql.Driver"}
    query = {"id": "s", "connection": "db", "query": "select random() as r from generate_series(1, 9) -- nine"}
    job = {
        "jobId": "j",
        "connections": {"jdbc": [jdbc]},
        "sources": {"table": [query]},
        "metrics": {"regular": {"maxNumber": [{"id": "most", "source": "s", "columns": ["r"]}]}},
    }
    job["metrics"]["regular"]["getQuantile"] = [
        {"id": "last", "source": "s", "columns": ["r"], "params": {"target": 1}}
    ]
    metrics = checkmill.run(job, {"enablers": {"allowSqlQueries": True}}).metrics
    assert metrics["most"].result == metrics["last"].result

    refused = read("auto", table, "table", connections={"jdbc": [jdbc | {"password": AWKWARD_PASSWORD + "x"}]})
    assert refused.endswith('password authentication failed for user "dq"')
    unknown = {"id": "db", "url": "jdbc:postgresql://127.0.0.1:x/d?password=hush", "driver": "org.postgresql.Driver"}
    assert "hush" not in read("auto", table, "table", connections={"jdbc": [unknown]})


@pytest.mark.parametrize(
    ("family", "source", "connections", "package"),
    [
        ("kafka", {"connection": "k", "topics": ["t"]}, KAFKA, "org.apache.spark:spark-sql-kafka-0-10_2.1"),
        ("iceberg", {"connection": "i", "table": "t"}, ICEBERG, "org.apache.iceberg:iceberg-spark-runtime-"),
        ("table", {"connection": "m", "table": "t"}, {"mysql": [{"id": "m", "url": "127.0.0.1:1/d"}]}, "com.mysql:"),
        ("custom", {"format": "delta"}, {}, "io.delta:delta-spark_"),
    ],
)
def test_a_missing_connector_is_named(read, family, source, connections, package):
    assert f"add spark.jars.packages={package}" in read("spark", source, family, connections=connections)


def test_an_iceberg_connection_becomes_a_catalog():
    connection = load({"jobId": "j", "connections": ICEBERG}, {}, None, {}).job.connections["i"]
    assert catalog_settings(connection, "c") == {
        "spark.sql.catalog.c": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.c.type": "hadoop",
        "spark.sql.catalog.c.warehouse": "/lake",
    }


@pytest.mark.parametrize("kind", ["json", "xml"])
def test_kafka_messages_are_decoded(read, monkeypatch, tmp_path, kind):
    """A frame of the Kafka reader's columns stands in for it."""
    schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": ["null", "long"]}]}
    (tmp_path / "r.avsc").write_text(json.dumps(schema))
    good = {"json": b'{"n": 5}', "xml": b"<r><n>5</n></r>"}[kind]
    messages = [(b"a", b"\0\0\0\0\1" + good, 0), (b"\xff", b"\0\0\0\0\1\xff{", 0), (None, None, 0), (b"z", None, 1)]
    asked = {}

    def topics(session, name, options):
        asked.update(options)
        rows = ", ".join(f"({literal(key)}, {literal(value)}, 't', {number})" for key, value, number in messages)
        return session.spark.sql(f"select * from values {rows} t(key, value, topic, partition)")

    def literal(content):
        return f"x'{content.hex()}'" if content else "null"

    monkeypatch.setattr(kafka, "load", topics)
    source = {"connection": "k", "topics": ["t@[0]"], "valueFormat": kind, "valueSchema": "r", "subtractSchemaId": True}
    schemas = [{"id": "r", "kind": "avro", "schema": str(tmp_path / "r.avsc")}]
    assert "is not string; check the format" in read("spark", source, "kafka", connections=KAFKA, schemas=schemas)
    permissive = source | {"options": ["mode=PERMISSIVE"]}
    assert read("spark", permissive, "kafka", connections=KAFKA, schemas=schemas) == (
        ["key string", "value struct<n: long>"],
        [("a", "{5}"), (None, None), (None, None)],
        [
            "Source 's': the key of 1 message is not string, and is read as null",
            f"Source 's': the value of 1 message is not {kind}, and is read as null",
        ],
    )
    as_avro = source | {"valueFormat": "avro"}
    assert "org.apache.spark:spark-avro_" in read("spark", as_avro, "kafka", connections=KAFKA, schemas=schemas)
    assert asked == {
        "kafka.bootstrap.servers": "127.0.0.1:1",
        "kafka.security.protocol": "SSL",
        "kafka.a.b": "c",
        "kafka.isolation.level": "read_committed",
        "assign": '{"t": [0]}',
        "startingOffsets": "earliest",
        "endingOffsets": "latest",
    }
