import shutil
import socket
import threading
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from checkmill.errors import ConfigError, DataError
from checkmill.syntax.expressions import parse_condition
from tests.support.iceberg import iceberg_catalog
from tests.support.servers import free_port, require
from tests.support.tables import contents, job_of, results, run_job
from tests.support.web import Web

ZONE = "America/New_York"
NUMBERS = pa.table({"n": [1, 2, 3]})
ONE_TO_THREE = {"n": ("long", "1", "2", "3")}


@pytest.fixture
def lake(tmp_path):
    with iceberg_catalog(tmp_path) as catalog_and_connections:
        yield catalog_and_connections


@pytest.fixture
def numbers(lake):
    table = lake[0].create_table("default.t", NUMBERS.schema)
    table.append(NUMBERS)
    return table


def read(connections, *options, table="t", **more):
    return contents(connections, {"table": table, "options": options}, section="iceberg", **more)


def catalog_of(kind, **keys):
    return {"iceberg": [{"id": "db", "catalogName": "lake", "catalogType": kind, **keys}]}


def local(location):
    return Path(location.removeprefix("file://"))


def test_every_type_arrives_exactly(lake):
    wide, key = "12345678901234567890.123456789012345678", uuid.UUID(int=1)
    cases = {
        "big": (pa.array([2**53 + 1]), "long", str(2**53 + 1)),
        "wide": (pa.array([Decimal(wide)], pa.decimal128(38, 18)), "decimal(38, 18)", wide),
        "a.b": (pa.array([float("nan")]), "double", "NaN"),
        "day": (pa.array([date(1500, 3, 1)]), "date", "1500-03-01"),
        "wall": (pa.array([datetime(2026, 7, 1, 12)]), "timestamp", "2026-07-01 12:00:00"),
        "instant": (pa.array([datetime(2026, 7, 1, 12, tzinfo=UTC)]), "timestamp", "2026-07-01 08:00:00"),
        "key": (pa.array([key.bytes], pa.uuid()), "string", str(key)),
        "tags": (pa.array([["é", None]]), "array<string>", "[é, null]"),
        "place": (pa.array([{"x": 1, "y": "b"}]), "struct<x: long, y: string>", "{1, b}"),
        "counts": (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32())), "map<string, integer>", "{a -> 1}"),
    }
    rows = pa.table({name: case[0] for name, case in cases.items()})
    table = lake[0].create_table("default.t", rows.schema)
    assert read(lake[1]) == {name: (case[1],) for name, case in cases.items()}
    table.append(rows)
    assert read(lake[1], zone=ZONE) == {name: case[1:] for name, case in cases.items()}


def test_columns_follow_their_ids_and_options_pick_a_snapshot(lake, numbers):
    from pyiceberg.types import StringType

    first = numbers.current_snapshot()
    numbers.manage_snapshots().create_tag(first.snapshot_id, "then").commit()
    numbers.update_schema().rename_column("n", "m").add_column("note", StringType()).commit()
    numbers.delete("m = 2")
    assert read(lake[1]) == {"m": ("long", "1", "3"), "note": ("string", None, None)}
    assert read(lake[1], only=["note"]) == {"note": ("string", None, None)}
    for option in (f"snapshot-id={first.snapshot_id}", f"as-of-timestamp={first.timestamp_ms}", "tag=then"):
        assert read(lake[1], option) == ONE_TO_THREE
    with pytest.raises(DataError, match="has no snapshot for branch=absent"):
        read(lake[1], "branch=absent")


def add_delete_file(table, rows, **about):
    """PyIceberg only deletes by rewriting, so this commits what Spark or Flink would."""
    from pyiceberg import manifest
    from pyiceberg.table.snapshots import Operation, Summary
    from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
    from pyiceberg.typedef import Record

    class Writer(manifest.ManifestWriterV2):
        _meta = property(lambda self: super()._meta | {"content": "deletes"})

        def content(self):
            return manifest.ManifestContent.DELETES

    parent, stem = table.current_snapshot(), f"{table.location()}/deletes"
    pq.write_table(rows, local(f"{stem}.parquet"))
    sizes = {"record_count": len(rows), "file_size_in_bytes": local(f"{stem}.parquet").stat().st_size}
    place = {"file_path": f"{stem}.parquet", "file_format": manifest.FileFormat.PARQUET, "partition": Record()}
    file = manifest.DataFile.from_args(**place, **sizes, **about)
    with Writer(table.spec(), table.schema(), table.io.new_output(f"{stem}.avro"), 7, "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(status=1, snapshot_id=7, data_file=file))
    with manifest.write_manifest_list(
        2, table.io.new_output(f"{stem}.list"), 7, parent.snapshot_id, 2, "null"
    ) as listed:
        listed.add_manifests([*parent.manifests(table.io), writer.to_manifest_file()])
    ids = {"snapshot_id": 7, "parent_snapshot_id": parent.snapshot_id, "sequence_number": 2}
    snapshot = parent.model_copy(update={**ids, "manifest_list": f"{stem}.list", "summary": Summary(Operation.DELETE)})
    main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=7)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), main))


@pytest.mark.parametrize(("deleted", "left"), [([1], ("1", "3")), ([0, 1, 2], ())])
def test_rows_deleted_by_position_are_gone(lake, numbers, deleted, left):
    (task,) = numbers.scan().plan_files()
    add_delete_file(numbers, pa.table({"file_path": [task.file.file_path] * len(deleted), "pos": deleted}), content=1)
    assert read(lake[1]) == {"n": ("long", *left)}
    assert results(run_job(job_of(lake[1], {"table": "t"}, section="iceberg"))) == {"rows0": len(left)}


def test_equality_deletes_are_refused_rather_than_ignored(lake, numbers):
    add_delete_file(numbers, pa.table({"n": [2]}), content=2, equality_ids=[1])
    with pytest.raises(DataError, match="has equality deletes, which only Spark applies"):
        read(lake[1])


# A file for each row, so that a filter that is pushed down drops exactly the rows that it does not keep.
ROWS = pa.table(
    {
        "n": pa.array([1, 2, 3, None], pa.int32()),
        "s": ["10", "9", "é", None],
        "x": [1.0, float("nan"), 3.0, None],
        "d": pa.array([Decimal("0.10"), Decimal("1.50"), Decimal(-2), None], pa.decimal128(5, 2)),
        "ok": [True, False, True, None],
        "day": [date(2026, 1, 30), date(2026, 1, 31), date(2026, 2, 1), None],
        "at": [*(datetime(2026, 1, 31, hour, tzinfo=UTC) for hour in (4, 5, 6)), None],
        "wall": [*(datetime(2026, 1, 31, hour) for hour in (4, 5, 6)), None],
    }
)
# A filter, the rows that it keeps, and the files that are opened for it.
FILTERS = [
    ("N = 2", 1, 1),
    ("2 <= n and length(s) = 1", 2, 2),
    ("not (n < 2 or n is null)", 2, 2),
    ("not (n > 1 and length(s) = 2)", 3, 4),
    ("n in (1, 3, 5) or s is null", 3, 3),
    ("n not between 2 and 3", 1, 1),
    ("n is not null and s > '9'", 2, 3),
    ("s > 'z' or s = '9'", 2, 2),
    ("n < 1.5 or n > 3000000000", 1, 4),
    ("s > 9", 1, 4),
    ("x > 2", 2, 4),
    ("d >= 1.5 or d = -2", 2, 2),
    ("d > 0.099", 2, 4),
    ("ok", 2, 2),
    ("day = '2026-01-31' or day > date '2026-01-31'", 2, 2),
    ("day < timestamp '2026-01-31 00:00:01'", 2, 4),
    ("at >= '2026-01-31'", 2, 2),
    ("at < timestamp '2026-01-31 00:30:00'", 2, 2),
    ("wall = '2026-01-31 05:00:00'", 1, 1),
]


def test_a_filter_skips_files_only_where_iceberg_means_the_same(lake, monkeypatch):
    from pyiceberg.io.pyarrow import PyArrowFile

    table = lake[0].create_table("default.t", ROWS.schema)
    table.update_spec().add_identity("day").commit()
    table.append(ROWS)
    opened, real_open = [], PyArrowFile.open
    monkeypatch.setattr(PyArrowFile, "open", lambda file, **how: opened.append(file.location) or real_open(file, **how))
    found = []
    for condition, _, _ in FILTERS:
        job = job_of(lake[1], {"table": "t"}, section="iceberg")
        job["metrics"]["regular"]["rowCount"][0]["filter"] = condition
        opened.clear()
        found.append((condition, results(run_job(job, zone=ZONE))["rows0"], str(opened).count(".parquet")))
    assert found == FILTERS


def test_a_filtered_count_is_judged_if_the_files_that_it_skips_have_rows(lake, numbers):
    job = job_of(lake[1], {"table": "t"}, section="iceberg")
    job["metrics"]["regular"]["rowCount"][0]["filter"] = "n < 0"
    job["checks"] = {"expression": [{"id": "none_negative", "formula": "{{ rows0 }} == 0"}]}
    assert run_job(job).checks[0].status == "Success"
    numbers.delete()
    assert run_job(job).checks[0].status == "Error"


def test_a_time_near_a_change_of_the_clocks_is_not_pushed_down(lake):
    from checkmill.sources.iceberg.filters import ice, row_filter

    schema = lake[0].create_table("default.t", ROWS.schema).schema()
    assert row_filter(((parse_condition("at > '2026-11-01 01:30:00'"),),), schema, ZoneInfo(ZONE)) == ice.AlwaysTrue()


def test_only_used_columns_are_read_and_a_damaged_file_fails_its_source(lake):
    rows = pa.table({"n": [1, 2], "spare": ["a", "b"]})
    table = lake[0].create_table("default.t", rows.schema)
    table.append(rows)
    path = local(next(iter(table.scan().plan_files())).file.file_path)
    chunk = pq.read_metadata(path).row_group(0).column(1)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert read(lake[1], only=["n"]) == {"n": ("long", "1", "2")}
    with pytest.raises(DataError, match=f"{path.name} cannot be read"):
        read(lake[1])
    path.unlink()
    with pytest.raises(DataError, match=f"{path.name} cannot be read"):
        read(lake[1])


def test_a_hadoop_catalog_gives_its_latest_version_whatever_the_hint(numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "hadoop/default/t/metadata"
    folder.mkdir(parents=True)
    shutil.copy(local(numbers.metadata.metadata_log[0].metadata_file), folder / "v9.metadata.json")
    shutil.copy(local(numbers.metadata_location), folder / "v10.metadata.json")
    connections = catalog_of("hadoop", warehouse="hadoop")
    assert read(connections) == ONE_TO_THREE
    for hint in ("10\n", "9", "", "3", "v10.metadata.json"):
        (folder / "version-hint.text").write_text(hint)
        assert read(connections) == ONE_TO_THREE
    with pytest.raises(DataError, match=r"catalog 'lake': it has no table default\.absent"):
        read(connections, table="absent")


@pytest.mark.xdist_group("s3")
def test_a_table_on_s3_takes_the_aws_variables(s3_server, s3_url, tmp_path):
    place = {"s3.endpoint": s3_server, "s3.region": "us-east-1"}
    with iceberg_catalog(tmp_path, s3_url, **place) as (catalog, connections):
        table = catalog.create_table("default.t", NUMBERS.schema)
        table.append(NUMBERS)
    with table.io.new_output(f"{table.location()}/metadata/v1.metadata.json").create() as file:
        file.write(table.metadata.model_dump_json().encode())
    assert read(connections) == read(catalog_of("hadoop", warehouse=s3_url)) == ONE_TO_THREE


class Catalogs(Web):
    """The calls of Iceberg's REST API and of Glue's that find a table."""

    def __init__(self, table, root):
        super().__init__()
        self.table, self.root = table, root

    def answer(self, method, path, headers, body):
        location = self.table.metadata_location
        if headers.get("X-Amz-Target") == "AWSGlue.GetTable":
            about = {"table_type": "ICEBERG", "metadata_location": location}
            return 200, {"Table": {"Name": "t", "DatabaseName": "default", "Parameters": about}}
        if headers.get("Authorization") != "Bearer hunter2":
            message = f"no entry for {headers.get('Authorization')}"
            return 401, {"error": {"message": message, "type": "NotAuthorizedException", "code": 401}}
        if (method, path) == ("GET", f"{self.root}/v1/config"):
            return 200, {"defaults": {}, "overrides": {}}
        if (method, path) == ("GET", f"{self.root}/v1/namespaces/default/tables/t"):
            return 200, {"metadata-location": location, "metadata": self.table.metadata.model_dump(mode="json")}
        return 404, {"error": {"message": "absent", "type": "NoSuchTableException", "code": 404}}


@pytest.mark.parametrize(("kind", "given", "root"), [("rest", "", ""), ("nessie", "/api/v2", "/iceberg/dev")])
def test_rest_and_nessie_catalogs(numbers, kind, given, root):
    with Catalogs(numbers, root).serving() as web:

        def connections(token):
            parameters = [
                f"spark.sql.catalog.lake.token={token}",
                "ref=dev",
                "io-impl=org.apache.iceberg.aws.s3.S3FileIO",
            ]
            return catalog_of(kind, catalogUri=f"http://{web.address}{given}", parameters=parameters)

        assert read(connections("hunter2")) == ONE_TO_THREE
        with pytest.raises(DataError, match=r"it has no table default\.absent"):
            read(connections("hunter2"), table="absent")
        with pytest.raises(DataError, match=r"no entry for Bearer \*\*\*$"):
            read(connections("hunter3"))


def test_a_glue_catalog(numbers, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Catalogs(numbers, "").serving() as web:
        login = ["client.region=us-east-1", "client.access-key-id=a", "client.secret-access-key=hunter2"]
        assert read(catalog_of("glue", parameters=[f"glue.endpoint=http://{web.address}", *login])) == ONE_TO_THREE


@contextmanager
def metastore(table):
    """Answers one Thrift connection."""
    from hive_metastore import ThriftHiveMetastore, ttypes
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport import TSocket, TTransport

    class Handler:
        def get_table(self, database, name):
            about = {"table_type": "ICEBERG", "metadata_location": table.metadata_location}
            return ttypes.Table(tableName=name, dbName=database, parameters=about)

    def serve():
        channel = TSocket.TSocket()
        channel.setHandle(listener.accept()[0])
        protocol = TBinaryProtocol(TTransport.TBufferedTransport(channel))
        with channel.handle, suppress(TTransport.TTransportException):
            while True:
                ThriftHiveMetastore.Processor(Handler()).process(protocol, protocol)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"thrift://127.0.0.1:{listener.getsockname()[1]}"


def test_a_hive_catalog(numbers):
    require(find_spec("thrift"), "thrift")
    with metastore(numbers) as uri:
        assert read(catalog_of("hive", catalogUri=uri)) == ONE_TO_THREE


def test_a_catalog_that_cannot_be_reached_spares_the_other_sources(lake, numbers, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        failing = {
            "Connection refused": ("rest", f"http://dq:hunter2@127.0.0.1:{free_port()}"),
            "there is no file": ("sql", f"sqlite:///{tmp_path}/absent.db"),
        }
        entries = [catalog_of(kind, id=kind, catalogUri=uri)["iceberg"][0] for kind, uri in failing.values()]
        sources = [{"table": "t", "connection": name} for name in ("rest", "sql", "db")]
        run = run_job(job_of({"iceberg": [*entries, *lake[1]["iceberg"]]}, *sources, section="iceberg"))
        assert [cause in problem for cause, problem in zip(failing, run.problems, strict=True)] == [True, True]
        assert (run.metrics["rows2"].result, "hunter2" in f"{run.problems} {run.job_state}") == (3, False)
        assert not (tmp_path / "absent.db").exists()
        monkeypatch.setattr("checkmill.sources.iceberg.scan.CATALOG_SECONDS", 1)
        with pytest.raises(DataError, match="nothing came for 1 s"):
            read(catalog_of("rest", catalogUri=f"http://127.0.0.1:{silent.getsockname()[1]}"))


def test_each_fault_of_an_entry_is_named():
    entries = [*catalog_of("hadoop")["iceberg"], *catalog_of("REST", id="other")["iceberg"]]
    sources = [{"table": "../t"}, {"table": "t", "options": ["tag=a", "branch=b"]}]
    with pytest.raises(ConfigError) as raised:
        run_job(job_of({"iceberg": entries}, *sources, section="iceberg"))
    expected = ["needs warehouse", "needs catalogUri", "and not a path", "give only one of the options"]
    assert [text in fault for text, fault in zip(expected, raised.value.faults, strict=True)] == [True] * 4


def test_a_lost_file_does_not_show_a_sensitive_partition(tmp_path):
    rows = pa.table({"email": ["private"]})
    with iceberg_catalog(tmp_path) as (catalog, connections):
        table = catalog.create_table("default.people", rows.schema)
        table.update_spec().add_field("email", "identity", "who").commit()
        table.append(rows)
    next(tmp_path.rglob("who=private/*.parquet")).unlink()
    with pytest.raises(DataError, match=r"/who=\*\*\*/") as failure:
        contents(connections, {"table": "people", "sensitiveColumns": ["email"]}, "iceberg")
    assert "who=private" not in str(failure.value)
