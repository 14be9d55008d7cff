"""Files, Kafka and webhooks."""

import csv
import hashlib
import io
import json

import duckdb
import fastavro
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import orc

import checkmill
from checkmill.sources.kafka.connection import client_settings
from checkmill.targets.channels.file import File
from checkmill.targets.channels.webhook import Webhook
from tests.support.s3 import BUCKET, s3_client
from tests.support.servers import free_port

AWKWARD = 'a "quote", a \\ and a\nline: Жук'
READERS = {
    "delimited": lambda content: list(csv.DictReader(io.StringIO(content.decode(), newline=""), escapechar="\\")),
    "parquet": lambda content: pl.read_parquet(content).to_dicts(),
    "orc": lambda content: orc.read_table(io.BytesIO(content)).to_pylist(),
    "avro": lambda content: list(fastavro.reader(io.BytesIO(content))),
    "json": lambda content: pl.read_ndjson(content).to_dicts(),
}


def save(job, kind, path, **keys):
    job.config["checks"]["snapshot"]["equalTo"][0]["description"] = AWKWARD
    keys = {"header": True, **keys} if kind == "delimited" else keys
    job.target("results", "file", resultTypes=["checks", "regularMetrics"], save={"kind": kind, "path": path, **keys})


def assert_is_the_run(rows):
    metric, check = rows
    assert list(check) == ["jobId", "referenceDate", "executionDate", "entityType", "data"]
    assert (check["jobId"], check["referenceDate"], check["entityType"]) == ("my_orders", "2026-01-01", "checkResult")
    assert (json.loads(metric["data"])["errorCount"], json.loads(check["data"])["description"]) == (1, AWKWARD)


@pytest.mark.parametrize("kind", READERS)
def test_each_format_on_disk(job, project, kind):
    (project.path / "out").mkdir()
    project.write("out/keep.txt", "mine")
    job.settings["dateTimeOptions"]["executionDateFormat"] = "yyyy"
    job.settings["enablers"]["outputRepartition"] = 3
    save(job, kind, "out")
    job.run()
    job.settings["enablers"]["outputRepartition"] = 2
    year = job.run().execution_date.year
    folder = project.path / f"out/my_orders_results_20260101_{year}"
    assert {path.name for path in folder.parent.iterdir()} == {"keep.txt", folder.name}
    assert_is_the_run([row for part in sorted(folder.iterdir()) for row in READERS[kind](part.read_bytes())])


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("kind", READERS)
def test_each_format_on_s3(job, s3_server, s3_url, kind):
    save(job, kind, s3_url)
    job.run()
    client = s3_client(s3_server)
    (entry,) = client.list_objects_v2(Bucket=BUCKET, Prefix=s3_url.rpartition("/")[2])["Contents"]
    assert_is_the_run(READERS[kind](client.get_object(Bucket=BUCKET, Key=entry["Key"])["Body"].read()))


@pytest.mark.xdist_group("spark")
def test_spark_reads_each_format(job, project, spark):
    for kind, name in {"delimited": "csv", "orc": "orc", "avro": "org.apache.spark.sql.avro.AvroFileFormat"}.items():
        save(job, kind, kind)
        job.run()
        (folder,) = (project.path / kind).iterdir()
        assert_is_the_run([row.asDict() for row in spark.read.format(name).load(str(folder), header=True).collect()])


def test_other_separators(job):
    save(job, "delimited", "out", delimiter="\\t", escape='"')
    job.run()
    rows = duckdb.connect().sql("from read_csv('out/*/*', delim = '\t', all_varchar = true, header = true)")
    assert_is_the_run([dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()])


def test_a_file_that_cannot_be_written_stops_no_other_target(job, web):
    save(job, "json", "orders.csv/out")
    job.target("summary", "webhook", url=f"http://{web.address}/")
    process = job.command("run", "-m")
    assert (process.returncode, "results.file was not delivered" in process.stderr) == (4, True)
    assert [record["data"]["listFailedChecks"] for record in web.received[0][2]] == [["emails_present"]]


@pytest.mark.parametrize(("aggregated", "kinds"), [(False, ["checkResult", "jobState"]), (True, ["results"])])
def test_kafka_keys(job, kafka, aggregated, kinds, caplog):
    job.settings["enablers"]["aggregatedKafkaOutput"] = aggregated
    options = ["addParam=true", "acks=0", "sasl.password=hunter2"]
    job.target("results", "kafka", resultTypes=["checks", "jobState"], connection="broker", topic="dq", options=options)
    executed = job.run().execution_date.isoformat(timespec="milliseconds")[:-6]
    messages = sorted(kafka.read("dq"))
    assert [key for key, _ in messages] == [
        f"{kind}@my_orders@2026-01-01@{executed}@{hashlib.md5(value).hexdigest()}"
        for kind, (_, value) in zip(kinds, messages, strict=True)
    ]
    assert "hunter2" not in str(messages)
    assert all(text in caplog.text for text in ("addParam is unknown", "acks is ignored"))


def test_kafka_catches_up_after_an_outage(job, kafka, impatient):
    job.target("errorCollection", "kafka", connection="broker", topic="errors")
    job.config["connections"]["kafka"][0]["servers"] = [f"127.0.0.1:{free_port()}"]
    (delivery,) = job.run().deliveries
    assert (delivery.is_waiting, "Connection refused" in delivery.error) == (True, True)
    job.config["connections"]["kafka"][0]["servers"] = kafka.servers
    assert job.command("outbox", "flush").returncode == 0
    ((key, value),) = kafka.read("errors")
    record = json.loads(value)
    assert (record["data"]["rowData"], "left out" in record["data"].pop("note")) == ({}, True)
    record["data"]["rowData"] = {"id": "private-1", "email": ""}
    assert key.endswith(hashlib.md5(json.dumps(record, separators=(",", ":")).encode()).hexdigest())


def test_a_record_too_large_for_kafka_takes_no_other_with_it(job, kafka):
    job.settings["enablers"]["aggregatedKafkaOutput"] = True
    job.target("errorCollection", "kafka", connection="broker", topic="errors", options=["max.request.size=5000"])
    ids = [*map(str, range(40)), "x" * 6000]
    (delivery,) = job.run(table=pa.table({"id": ids, "email": pa.nulls(41)})).deliveries
    assert "all but 1 record" in delivery.error
    assert sum(map(len, kafka.values("errors"))) == 40


def test_java_client_settings_are_translated():
    jaas = 'org.apache.kafka.common.security.scram.ScramLoginModule required username="me" password="a=\\"b; c";'
    assert client_settings(("kafka.security.protocol=SASL_SSL", f"kafka.sasl.jaas.config={jaas}")) == {
        "security.protocol": "SASL_SSL",
        "sasl.username": "me",
        "sasl.password": 'a="b; c',
    }


def test_a_kafka_target_takes_only_a_kafka_connection(job):
    job.config["connections"] = {"sqlite": [{"id": "shop", "url": "shop.db"}]}
    job.target("summary", "kafka", connection="shop", topic="results")
    with pytest.raises(checkmill.ConfigError, match="'shop' is of kind sqlite, and this takes kafka"):
        job.run()


@pytest.mark.parametrize(("channel", "method"), [(Webhook, "send"), (Webhook, "draft"), (File, "write")])
def test_an_unexpected_fault_is_traced_without_its_text(job, web, caplog, monkeypatch, channel, method):
    def fail(*arguments):
        raise KeyError("-".join(["hunter2", "private"]))

    caplog.set_level("DEBUG", "checkmill")
    monkeypatch.setattr(channel, method, fail)
    job.alert("webhook", url=f"http://{web.address}/hunter2")
    save(job, "json", "out")
    assert [each.error for each in job.run().deliveries if each.error] == ["unexpected KeyError; see -v debug"]
    trace = caplog.text.partition("Traceback of the KeyError")[2]
    assert ("hunter2" in caplog.text, f"{__file__}:" in trace) == (False, True)


@pytest.mark.parametrize(
    ("section", "name", "entity"),
    [("results", "results", "checkResult"), ("errorCollection", "metricErrors", "metricError")],
)
def test_a_saved_source_does_not_share_a_targets_folder(job, project, caplog, section, name, entity):
    output = {"kind": "json", "path": "out"}
    job.config["virtualSources"] = [
        {"id": name, "kind": "select", "parentSources": ["t"], "expr": ["'saved' as entityType"], "save": output}
    ]
    job.target(section, "file", save=output, **({"resultTypes": ["checks"]} if section == "results" else {}))
    job.run()
    found = {
        file.parent.name.rsplit("_", 2)[0]: json.loads(file.read_text())["entityType"]
        for file in project.path.glob("out/*/*")
    }
    assert found == {f"my_orders_{name}": entity, f"my_orders_{name}_2": "saved"}
    assert f"'{section}.file' has the folder of its name" in caplog.text
