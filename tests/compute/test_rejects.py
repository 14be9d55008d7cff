"""A source's `rejects` and `accepted`."""

import csv
import json
import random
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

import checkmill
from checkmill.filesystems import open_folder
from checkmill.results import WrittenFile
from tests.support.databases import on_databases
from tests.support.servers import require
from tests.support.spark import POSTGRES_JAR

BOTH = {"rejects": "bad.parquet", "accepted": "good.parquet"}
HAS_ID = {"nullRows": [{"id": "has_id", "columns": ["id"]}]}
IDS = pa.table({"id": [1, None, 3]})
ROW = {
    "id": 2**53 + 1,
    "note": ' a,"b"\\\n\tж ',
    "empty": "",
    "price": Decimal("-12345678901234567.89"),
    "day": date(2026, 1, 2),
    "at": datetime(2026, 1, 2, 3, 4, 5, 6, UTC),
    "tags": ["x", None],
    "place": {"floor": 3},
}
NULLS = dict.fromkeys(ROW)
READERS = {
    "parquet": lambda path: parquet.read_table(path).to_pylist(),
    "orc": lambda path: orc.read_table(path).to_pylist(),
    "avro": lambda path: list(fastavro.reader(pa.BufferReader(Path(path).read_bytes()))),
    "jsonl": lambda path: [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()],
}
read = READERS["parquet"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job_of(rules, source="t", **sections):
    metrics = {kind: [{"source": source} | each for each in own] for kind, own in rules.items()}
    return {"jobId": "split", "metrics": {"regular": metrics}, **sections}


def on_file(rules, **keys):
    return job_of(rules, sources={"file": [{"id": "t", "kind": "parquet", "path": "t.parquet"} | keys]})


def split(table, rules=HAS_ID, settings=None, **keys):
    parquet.write_table(table, "t.parquet")
    result = checkmill.run(on_file(rules, **(keys or BOTH)), settings or {}, reference_date="2026-01-31")
    assert result.problems == ()
    return result


def cells(path, delimiter=","):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter, strict=True))


def files():
    return sorted(each.as_posix() for each in Path().rglob("*"))


def bag(rows):
    return Counter(map(repr, rows))


RULES = {
    "nullRows": [{"id": "present", "columns": ["a", "b"], "filter": "c > 0"}],
    "repeatedRows": [{"id": "once", "columns": ["a", "c"]}],
    "unlistedRows": [{"id": "listed", "columns": ["b"], "params": {"values": ["x", "-1"]}}],
    "failingRows": [{"id": "ordered", "params": {"condition": "a >= c"}}],
}


def failed_by(row, rows):
    a, b, c = row.values()
    has_both = None not in (a, c)
    verdicts = {
        "present": None in (a, b) and (c or 0) > 0,
        "once": has_both and sum((each["a"], each["c"]) == (a, c) for each in rows) > 1,
        "listed": b not in ("x", "-1", None),
        "ordered": has_both and a < c,
    }
    return [name for name, fails in verdicts.items() if fails]


def assert_split_exactly(seed, settings):
    chance = random.Random(seed)
    values = {"a": [None, *range(chance.randint(1, 30))], "b": [None, "", "x", "x", "-1", "=x"], "c": [None, 0, 1, 2]}
    rows = [{name: chance.choice(own) for name, own in values.items()} for _ in range(seed * 7 % 45)]
    rows += chance.sample(rows, len(rows) // 4)
    table = pa.Table.from_pylist(rows, pa.schema({"a": pa.int64(), "b": pa.string(), "c": pa.int32()}))
    split(table, RULES, settings)
    marked = [row | {"failed_rules": failed_by(row, rows)} for row in rows]
    assert bag(read("bad.parquet")) == bag(row for row in marked if row["failed_rules"])
    assert bag(read("good.parquet")) == bag(row for row in rows if not failed_by(row, rows))
    assert (
        parquet.read_schema("good.parquet").types == parquet.read_schema("bad.parquet").types[:3] == table.schema.types
    )


def test_the_two_files_are_exactly_the_input(engine_settings):
    for seed in range(25) if engine_settings["engine"]["name"] == "duckdb" else (0, 6):
        assert_split_exactly(seed, engine_settings)
    assert files() == ["bad.parquet", "good.parquet", "t.parquet"]


@pytest.mark.xdist_group("spark")
def test_a_rule_of_chance_is_decided_once(spark):
    rules = {"failingRows": [{"id": "lucky", "params": {"condition": "rand() < 0.5"}}]}
    split(pa.table({"id": range(300)}), rules, {"engine": {"name": "spark"}})
    assert sorted(row["id"] for row in read("bad.parquet") + read("good.parquet")) == [*range(300)]


@pytest.mark.parametrize("kinds", [("parquet", "orc"), ("orc", "avro"), ("avro", "parquet")])
def test_typed_formats_keep_each_value(kinds, engine_settings):
    bad, good = (f"out/{name}.{kind}" for name, kind in zip(("bad", "good"), kinds, strict=True))
    table = pa.Table.from_pylist([ROW, NULLS])
    split(table, settings=engine_settings, rejects=bad, accepted=good)
    assert READERS[kinds[0]](bad) == [NULLS | {"failed_rules": ["has_id"]}]
    # Spark writes an instant to ORC as the time in its JVM's zone, which Arrow gives as it stands.
    (row,) = READERS[kinds[1]](good)
    assert row | {"at": datetime.fromisoformat(str(row["at"])).astimezone(UTC)} == ROW


def test_a_time_on_the_clock_does_not_become_an_instant(engine_settings):
    clock = datetime(2026, 3, 29, 2, 30, 0, 7)  # which Berlin skips
    table = pa.table({"id": [1, None], "clock": [clock] * 2, "instant": [clock.replace(tzinfo=UTC)] * 2})
    settings = engine_settings | {"dateTimeOptions": {"timeZone": "Europe/Berlin"}}
    split(table, settings=settings, rejects="bad.jsonl", accepted="good.parquet")
    assert parquet.read_table("good.parquet").equals(table[:1])
    texts = {"clock": "2026-03-29T02:30:00.000007", "instant": "2026-03-29T02:30:00.000007Z"}
    assert READERS["jsonl"]("bad.jsonl") == [{"id": None, **texts, "failed_rules": ["has_id"]}]


def test_types_that_spark_lacks():
    frame = pa.table({"id": [1], "opens": [time(8, 30)], "late": [timedelta(microseconds=-5)]})
    assert checkmill.run(on_file(HAS_ID, accepted="good.parquet"), {}, sources={"t": frame}).problems == ()
    assert read("good.parquet") == [{"id": 1, "opens": time(8, 30), "late": "-00:00:00.000005"}]


def test_the_loss_of_nanoseconds_is_told(caplog):
    split(pa.table({"id": [1], "fine": pa.array([1], pa.timestamp("ns")), "at": pa.array([1000], pa.timestamp("ns"))}))
    assert caplog.messages == ["Source 't': 'fine' is written without its nanoseconds"]


@pytest.mark.parametrize(("extension", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_delimited_files_are_read_back_as_they_were(extension, delimiter, engine_settings):
    notes = [None, "", " ", ROW["note"], "a\rb", "a\r\nb", '"', '\\"', "ends in \\", "#c", "=1+1"]
    table = pa.table({"note": notes, 'a, "b"': notes, "id": [str(each) for each in range(len(notes))]})
    split(table, settings=engine_settings, accepted=f"good.{extension}")
    texts = [[each or "" for each in row.values()] for row in table.to_pylist()]
    assert cells(f"good.{extension}", delimiter) == [table.column_names, *texts]
    keys = {"kind": "delimited", "path": f"good.{extension}", "header": True, "accepted": "again.parquet"}
    assert checkmill.run(on_file(HAS_ID, **keys), {}).problems == ()
    assert Path(f"good.{extension}").read_text().splitlines()[1:3] == [
        ",,0".replace(",", delimiter),
        '"","",1'.replace(",", delimiter),
    ]
    # To a delimited source, an empty field is null whether it is quoted or not.
    assert read("again.parquet") == [{name: cell or None for name, cell in row.items()} for row in table.to_pylist()]


def test_no_cell_of_rejects_becomes_a_formula(engine_settings):
    unsafe = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "\xa0\u3000=1", "\n=1", "＝1", "-", "-1\n=1"]
    safe = ["-5", "+1.5e3", "-1,5", "a=1", "a\n=1", "'"]
    notes = unsafe + safe
    table = pa.table({"=note": notes, "n": [-1.5] * len(notes), "raw": [b"=1"] * len(notes)})
    rules = {"failingRows": [{"id": "-never", "params": {"condition": "n > 0"}}]}
    split(table, rules, engine_settings, rejects="bad.csv")
    rows = [[note, "-1.5", "'=1", "'-never"] for note in [*(f"'{each}" for each in unsafe), *safe]]
    assert cells("bad.csv") == [["'=note", "n", "raw", "failed_rules"], *rows]


def test_sensitive_columns_are_masked_only_in_rejects(engine_settings):
    table = pa.table({"id": [1, None, None], "pin": [11, 22, None]})
    split(table, settings=engine_settings, rejects="bad.csv", accepted="good.csv", sensitiveColumns=["pin"])
    assert Path("bad.csv").read_text() == "id,pin,failed_rules\n,***,has_id\n,,has_id\n"
    assert Path("good.csv").read_text() == "id,pin\n1,11\n"


def test_no_rows_give_files_that_say_so(engine_settings):
    split(IDS[:0], settings=engine_settings, rejects="bad.csv", accepted="good.json")
    assert (Path("bad.csv").read_text(), Path("good.json").read_text()) == ("id,failed_rules\n", "")


def test_a_source_keeps_its_own_failed_rules_under_another_name():
    table = pa.table({"id": [1, None], "Failed_Rules": ["a", "b"], "failed_rules_1": ["c", "d"], "_ids_1": [5, 6]})
    rules = {"nullRows": [{"id": "one", "columns": ["id"]}, {"id": "two", "columns": ["id"]}]}
    split(table, rules, rejects="bad.csv", accepted="good.parquet")
    assert Path("bad.csv").read_text() == 'id,Failed_Rules_2,failed_rules_1,_ids_1,failed_rules\n,b,d,6,"one,two"\n'
    assert read("good.parquet") == table[:1].to_pylist()


def test_a_row_that_a_filter_cannot_decide_on_is_held_to_the_rule():
    table = pa.table({"id": [None, None, None, 4], "amount": ["5", "500", "1 000", "1 000"]})
    split(table, {"nullRows": [{"id": "has_id", "columns": ["id"], "filter": "amount > 100"}]})
    assert [row["amount"] for row in read("bad.parquet")] == ["500", "1 000"]
    assert read("good.parquet") == [{"id": None, "amount": "5"}, {"id": 4, "amount": "1 000"}]


def test_a_filter_prunes_no_partition_of_the_files():
    parquet.write_to_dataset(pa.table({"id": [None, None, 1], "part": ["a", "b", "b"]}), "t", partition_cols=["part"])
    rules = {"nullRows": [{"id": "has_id", "columns": ["id"], "filter": "part = 'a'"}]}
    assert checkmill.run(on_file(rules, path="t", rejects="t/_bad.csv", accepted="good.csv"), {}).problems == ()
    assert (cells("t/_bad.csv")[1:], cells("good.csv")[1:]) == ([["", "a", "has_id"]], [["", "b"], ["1", "b"]])


def test_a_virtual_source_of_a_frame(engine_settings):
    child = {"id": "v", "kind": "select", "parentSources": ["t"], "expr": ["id", "pin + 1 as next"], **BOTH}
    job = on_file({}, sensitiveColumns=["pin"]) | job_of(HAS_ID, "v", virtualSources=[child])
    frame = pa.table({"id": [1, None], "pin": [10, 20]})
    assert checkmill.run(job, engine_settings, sources={"t": frame}).problems == ()
    assert read("bad.parquet") == [{"id": None, "next": "***", "failed_rules": ["has_id"]}]
    assert read("good.parquet") == [{"id": 1, "next": 11}]


@on_databases("postgres", "sqlite")
@pytest.mark.parametrize("compute", ["database", "local"])
def test_the_slice_of_a_table(database, compute):
    database.sql(
        "create table t (id int, note text, day date)",
        """insert into t values (1, '', '2026-01-31'), (1, null, '2026-01-31'), (2, 'b', '2026-01-31'),
        (2, 'c', '2026-01-30')""",
    )
    source = {"id": "t", "connection": "db", "table": "t", "slice": "day", "compute": compute, **BOTH}
    rules = {"repeatedRows": [{"id": "once", "columns": ["id"]}]}
    job = job_of(rules, connections=database.connections, sources={"table": [source]})
    result = checkmill.run(job, {}, reference_date="2026-01-31")
    assert (result.problems, result.metrics["once"].result) == ((), 2)
    rejected = [{"id": 1, "note": note, "day": date(2026, 1, 31), "failed_rules": ["once"]} for note in ("", None)]
    assert bag(read("bad.parquet")) == bag(rejected)
    assert read("good.parquet") == [{"id": 2, "note": "b", "day": date(2026, 1, 31)}]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_values_of_postgres(database, engine_settings):
    require(engine_settings["engine"]["name"] != "spark" or POSTGRES_JAR.exists(), "PostgreSQL's JDBC driver")
    database.sql(
        "create table t (id int, open numeric, fixed numeric(5, 2), clock timestamp, at timestamptz, doc jsonb)",
        """insert into t select id, -1.5, 1.5, '2026-01-31 10:00', '2026-01-31 10:00Z', '{"a": 1}'
        from (values (1), (null)) as ids(id)""",
    )
    source = {"id": "t", "connection": "db", "table": "t", "rejects": "bad.csv", "accepted": "good.parquet"}
    assert checkmill.run(
        job_of(HAS_ID, connections=database.connections, sources={"table": [source]}), engine_settings
    ).ok
    clock = datetime(2026, 1, 31, 10)
    row = [1, Decimal("-1.5"), Decimal("1.5"), clock, clock.replace(tzinfo=UTC), '{"a": 1}']
    assert [[*each.values()] for each in read("good.parquet")] == [row]
    at = "2026-01-31T10:00:00.000000"
    texts = ["", "-1.5", "1.50", at, at + "Z", '{"a": 1}', "has_id"]
    assert cells("bad.csv")[1:] == [texts]


@pytest.mark.xdist_group("s3")
def test_files_on_s3(s3_url):
    split(IDS, rejects=f"{s3_url}/bad.csv")
    folder = open_folder(s3_url)
    assert (folder.rename("bad.csv", "moved.csv"), folder.rename("bad.csv", "moved.csv")) == (True, False)
    assert (folder.files(), folder.read("moved.csv")) == (["moved.csv"], b"id,failed_rules\n,has_id\n")


def test_the_run_says_what_it_wrote():
    assert split(IDS).files == (WrittenFile("bad.parquet", 1, True), WrittenFile("good.parquet", 2, False))


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        (None, BOTH, "source 't' cannot be read: there is no file t.parquet"),
        (pa.table({"di": [1]}), BOTH, "there is no column 'id' among di"),
        (pa.table({"id": [1], "a b": [1]}), BOTH | {"accepted": "good.avro"}, "Avro does not allow the name 'a b'"),
    ],
)
def test_a_failure_leaves_neither_file_nor_an_earlier_one(table, keys, cause):
    split(IDS, **keys)
    parquet.write_table(table, "t.parquet") if table else Path("t.parquet").unlink()
    result = checkmill.run(on_file(HAS_ID, **keys), {})
    told = f"The rows of 't' were not written to bad.parquet and {keys['accepted']}: {cause}"
    assert any(each.startswith(told) for each in result.problems)
    assert files() == (["t.parquet"] if table else [])


def test_timestamps_that_the_engine_cannot_tell_apart_are_not_split():
    frame = pa.table({"at": pa.array([1, 2], pa.timestamp("ns"))})
    job = on_file({"repeatedRows": [{"id": "once", "columns": ["at"]}]}, **BOTH)
    problem = checkmill.run(job, {}, sources={"t": frame}).problems[0]
    assert ("good.parquet: timestamps in 'at' differ only in nanoseconds" in problem, files()) == (True, [])


def test_a_run_out_of_time_leaves_no_earlier_file():
    split(IDS)
    result = checkmill.run(on_file(HAS_ID, **BOTH), {"engine": {"timeout": "1ms"}})
    assert (result.timed_out, files()) == (True, ["t.parquet"])


def test_a_folder_in_the_way_is_a_problem_and_is_left_alone(engine_settings):
    parquet.write_to_dataset(IDS, "good.parquet")
    result = checkmill.run(on_file(HAS_ID, **BOTH), engine_settings, sources={"t": IDS})
    (problem,) = result.problems
    assert ("good.parquet: Is a directory" in problem, result.metrics["has_id"].result) == (True, 1)
    assert (len(read("good.parquet")), Path("bad.parquet").exists()) == (3, False)


def test_a_column_that_cannot_be_read_is_not_written_as_nulls():
    import pandas as pd

    frame = pd.DataFrame({"id": [1], "thing": [object()]})
    (problem,) = checkmill.run(on_file(HAS_ID, **BOTH), {}, sources={"t": frame}).problems
    assert ("the column 'thing' cannot be read" in problem, files()) == (True, [])


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"rejects": "bad.xlsx"}, "rejects: expected a file whose name ends in one of .parquet, .orc, .avro, .csv"),
        ({"accepted": "good.csv/"}, "accepted: expected a file whose name ends in"),
        ({"rejects": "a.csv", "accepted": "./A.csv"}, "rejects of 't', a.csv, is also that for accepted of 't'"),
        ({"accepted": "x/../t.parquet"}, "would overwrite or add to the data of 't'"),
        ({"path": "in/", "rejects": "in/deep/bad.csv"}, "would overwrite or add to the data of 't'"),
        ({"path": "*.parquet", "rejects": "bad.parquet"}, "would overwrite or add to the data of 't'"),
        ({"path": "s3a://b/in/d=*", "rejects": "s3://b/in/d=1/bad.csv"}, "would overwrite or add to the data of 't'"),
        ({"rejects": "ftp://host/bad.csv"}, "ftp:// is not a known file system"),
    ],
)
def test_faults(keys, fault):
    with pytest.raises(checkmill.ConfigError) as raised:
        checkmill.run(on_file(HAS_ID, **keys), {})
    assert fault in raised.value.faults[0]


def test_the_file_that_a_frame_replaces_is_not_overwritten():
    parquet.write_table(IDS, "t.parquet")
    (problem,) = checkmill.run(on_file(HAS_ID, accepted="t.parquet"), {}, sources={"t": IDS[:1]}).problems
    assert ("would overwrite" in problem, len(read("t.parquet"))) == (True, 3)


def test_a_stream_is_refused():
    stream = {"id": "t", "kind": "parquet", "path": "in", "rejects": "bad.csv"}
    with pytest.raises(checkmill.ConfigError, match="'t' has rejects, which a job with streams cannot write"):
        checkmill.run(job_of(HAS_ID, streams={"file": [stream]}), {})
