import json
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

import checkmill
from checkmill.errors import DataError
from checkmill.sources.avro.entry import AvroSchema, AvroSource
from checkmill.sources.avro.files import AvroFile
from checkmill.sources.avro.values import SchemaResolver
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.paths import find_files
from tests.support.records import avro_bytes, avro_record, content_of, declared, failure_of, job_with

pytestmark = pytest.mark.usefixtures("project")

SYNC = b"0123456789abcdef"
SIMPLE = avro_record(n="long", s="string")
ROWS = [{"n": n, "s": f"secret {n}"} for n in range(4)]


def write(schema, rows, path="data.avro", **options):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("wb") as file:
        fastavro.writer(file, schema, rows, sync_marker=SYNC, **options)


def container(codec, pack, schema=SIMPLE, rows=ROWS):
    """A block for each row, for codecs that fastavro cannot write here."""
    meta = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    blocks = [b"\x02" + avro_bytes("bytes", pack(avro_bytes(schema, row))) + SYNC for row in rows]
    return b"Obj\x01" + avro_bytes({"type": "map", "values": "bytes"}, meta) + SYNC + b"".join(blocks)


def snappy(block):
    return pa.compress(block, "snappy", asbytes=True) + zlib.crc32(block).to_bytes(4)


def job(path="data.avro", schemas=None, **parts):
    return job_with(
        {"kind": "avro", "path": path, **({"schema": "shape"} if schemas else {})}, schemas=schemas or [], **parts
    )


def avsc(schema, **keys):
    Path("shape.avsc").write_text(schema if isinstance(schema, str) else json.dumps(schema), encoding="utf-8-sig")
    return [{"id": "shape", "kind": "avro", "schema": "shape.avsc", **keys}]


def logical(base, name, **keys):
    return {"type": base, "logicalType": name, **keys}


def test_types_are_those_that_spark_gives():
    noon, big = datetime(2026, 1, 31, 12, 0, 0, 123000, UTC), Decimal("12345678901234567890123456789.123456789")
    cases = {
        "long": ("long", 2**53 + 1, "long", "9007199254740993"),
        "float": ("float", 0.5, "float", "0.5"),
        "raw": ("bytes", b"\xff\0", "binary", "FF00"),
        "nothing": ("null", None, "void", None),
        "enum": ({"type": "enum", "name": "e", "symbols": ["A", "B"]}, "B", "string", "B"),
        "enum_again": ("e", "A", "string", "A"),
        "day": (logical("int", "date"), date(1969, 12, 31), "date", "1969-12-31"),
        "millis": (logical("long", "timestamp-millis"), noon, "timestamp", "2026-01-31 15:00:00.123"),
        "micros": (logical("long", "timestamp-micros"), noon, "timestamp", "2026-01-31 15:00:00.123"),
        "local": (logical("long", "local-timestamp-millis"), 1000, "timestamp", "1970-01-01 00:00:01"),
        "nanos": (logical("long", "timestamp-nanos"), 1, "long", "1"),
        "time": (logical("int", "time-millis"), 5, "integer", "5"),
        "decimal": (logical("bytes", "decimal", precision=38, scale=9), big, "decimal(38, 9)", str(big)),
        "fixed": (
            logical("fixed", "decimal", precision=4, scale=2, size=2) | {"name": "f"},
            Decimal("-1.5"),
            "decimal(4, 2)",
            "-1.50",
        ),
        "wide": (logical("bytes", "decimal", precision=50, scale=9), big, "string", str(big)),
        "whole": (["int", "long"], 2**40, "long", str(2**40)),
        "array": (
            {"type": "array", "items": ["null", logical("int", "date")]},
            [1, None],
            "array<date>",
            "[1970-01-02, null]",
        ),
        "map": ({"type": "map", "values": "double"}, {"a": 1.5}, "map<string, double>", "{a -> 1.5}"),
        "twins": (avro_record("t", a="int", A="string"), {"a": 1, "A": "x"}, "struct<a: integer, A: string>", "{1, x}"),
    }
    optional = {
        name: ["null", *case[0]] if isinstance(case[0], list) else ["null", case[0]] for name, case in cases.items()
    }
    write(avro_record(**optional | {"nothing": "null"}), [{name: case[1] for name, case in cases.items()}, {}])
    content = content_of(job(), {"dateTimeOptions": {"timeZone": "Europe/Moscow"}})
    assert content.types == {name: case[2] for name, case in cases.items()}
    assert content.values == {name: [case[3], None] for name, case in cases.items()}


def test_a_union_has_a_member_for_each_branch():
    union = ["string", "null", avro_record("cat", n="int"), avro_record("dog", n="int")]
    write(avro_record(u=union), [{"u": "x"}, {"u": None}, {"u": ("dog", {"n": 1})}, {"u": ("cat", {"n": 2})}])
    content = content_of(job())
    assert content.types == {"u": "struct<member0: string, member1: struct<n: integer>, member2: struct<n: integer>>"}
    assert content.values == {"u": ["{x, null, null}", None, "{null, null, {1}}", "{null, {2}, null}"]}
    reordered = content_of(job(schemas=avsc(avro_record(u=union[::-1]))))
    assert reordered.values == {"u": ["{null, null, x}", None, "{{1}, null, null}", "{null, {2}, null}"]}


def test_metrics_reach_nested_fields_after_many_nulls():
    inner = avro_record("inner", a="long", A="long")
    write(avro_record(s=["null", inner]), [{}] * 100_000 + [{"s": {"a": 1, "A": 2}}])
    sums = [{"id": name, "source": "data", "columns": [f"s.{name}"]} for name in "aA"]
    result = checkmill.run(
        job(metrics={"regular": {"rowCount": [{"id": "rows", "source": "data"}], "sumNumber": sums}}), {}
    )
    assert {name: each.result for name, each in result.metrics.items()} == {"rows": 100_001, "a": 1, "A": 2}


def test_every_codec_is_read():
    for codec in ("null", "deflate", "bzip2", "xz"):
        write(SIMPLE, ROWS, f"in/{codec}.avro", codec=codec, sync_interval=15)
    write(SIMPLE, [], "in/none.avro")
    Path("in/snappy.avro").write_bytes(container("snappy", snappy))
    Path("in/zstd.avro").write_bytes(container("zstandard", lambda block: pa.compress(block, "zstd", asbytes=True)))
    assert content_of(job("in")).values["n"] == ["0", "1", "2", "3"] * 6
    counting = job("in", metrics={"regular": {"rowCount": [{"id": "rows", "source": "data"}]}})
    assert checkmill.run(counting, {}).metrics["rows"].result == 24


def test_values_that_are_not_records_are_one_column():
    write("string", ["a", "b"])
    assert content_of(job()).values == {"value": ["a", "b"]}


def test_files_are_matched_by_name():
    write(
        avro_record(n="int", at=logical("long", "timestamp-millis"), odd="int"),
        [{"n": 1, "at": 1000, "odd": 1}],
        "in/1.avro",
    )
    second = avro_record(at=logical("long", "timestamp-micros"), N="long", new="string", odd="string")
    write(second, [{"N": 2**40, "at": 1000, "new": "x", "odd": "y"}], "in/2.avro")
    content = content_of(job("in"))
    assert content.types == {"n": "long", "at": "timestamp", "odd": "other", "new": "string"}
    assert content.values == {
        "n": ["1", str(2**40)],
        "at": ["1970-01-01 00:00:01", "1970-01-01 00:00:00.001"],
        "new": [None, "x"],
    }
    assert content_of(job("in", declared(n="decimal(20, 1)"))).values == {"n": ["1.0", f"{2**40}.0"]}
    assert "in/2.avro holds 'n' as long, but the schema 'shape' says integer" in failure_of(
        job("in", declared(n="int"))
    )


def test_a_reader_schema_is_resolved_by_the_rules_of_avro(caplog):
    cents = logical("bytes", "decimal", precision=5, scale=2)
    written = avro_record(old="int", price=cents, dropped="string", inner=avro_record("inner", a="float"))
    write(written, [{"old": 1, "price": Decimal("1.25"), "dropped": "x", "inner": {"a": 0.5}}])
    reader = avro_record(
        new=(["null", "long"], {"aliases": ["old"]}),
        price=cents | {"precision": 9, "scale": 4},
        inner=avro_record("inner", a="double", b=(["string", "int"], {"default": "none"})),
        fee=(cents, {"default": "\u00ff"}),
    )
    content = content_of(job(schemas=avsc(reader)))
    assert content.values == {"new": ["1"], "price": ["1.2500"], "inner": ["{0.5, {none, null}}"], "fee": ["-0.01"]}
    assert caplog.messages == ["Source 'data': there is no column 'fee' in data.avro; its default is used"]
    for fields, message in (
        ({"extra": "int"}, "it lacks 'extra', for which the schema has no valid default"),
        ({"inner": avro_record("inner", a="int")}, "it holds 'inner.a' as float, which cannot be read as integer"),
        ({"price": cents | {"scale": 1}}, "it holds 'price' as decimal(5, 2), which cannot be read as decimal(5, 1)"),
    ):
        assert (
            failure_of(job(schemas=avsc(avro_record(**fields))))
            == f"data.avro does not fit the schema 'shape': {message}"
        )


def test_a_schema_that_names_a_partition_column_keeps_its_aliases_and_defaults():
    write(avro_record(old="int"), [{"old": 1}], "day=01/data.avro")
    reader = avro_record(day="string", new=("long", {"aliases": ["old"]}), fee=("int", {"default": 5}))
    assert content_of(job("day=*", avsc(reader))).values == {"day": ["01"], "new": ["1"], "fee": ["5"]}


def test_a_partition_column_may_define_a_type_that_another_field_uses():
    day = {"type": "enum", "name": "weekday", "symbols": ["mon", "tue"]}
    write(avro_record(due=day), [{"due": "tue"}], "day=mon/data.avro")
    assert content_of(job("day=*", avsc(avro_record(day=day, due="weekday")))).values == {
        "day": ["mon"],
        "due": ["tue"],
    }


def test_no_number_is_rounded_to_fit():
    write(avro_record(n="long"), [{"n": 2**53 + 1}])
    assert failure_of(job(schemas=avsc(avro_record(n="double")))).endswith(
        "a value does not fit the type of its column"
    )
    write(avro_record(n=logical("bytes", "decimal", precision=2)), [{"n": b"\x7f"}])
    assert failure_of(job()).endswith("a decimal has more than the 2 digits of its type")


def rows_in(content):
    Path("data.avro").write_bytes(content)
    [found] = find_files(AvroSource.model_construct(path="data.avro"))
    file = AvroFile(DataFile(found, Path))
    return [
        row
        for array in file.arrays(SchemaResolver(True).fit(file.type, file.type.column_type))
        for row in array.to_pylist()
    ]


def test_a_file_cut_or_changed_at_any_byte_is_refused():
    whole = container("snappy", snappy)
    for size in range(len(whole)):
        if not whole[:size].endswith(SYNC):  # nothing in the format tells of whole blocks that are missing
            with pytest.raises(DataError, match=r"^data\.avro .*is (cut short|empty|not an Avro file)"):
                rows_in(whole[:size])
    for place in range(whole.index(SYNC), len(whole)):
        with pytest.raises(DataError, match=r"^data\.avro cannot be read at the block at byte") as caught:
            rows_in(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        assert "secret" not in str(caught.value)
    assert rows_in(whole) == ROWS


def test_a_files_own_schema_may_have_an_invalid_default_but_no_unknown_type():
    whole = container("null", bytes, avro_record(n=("long", {"default": 1234}), s="string"))
    assert rows_in(whole.replace(b"1234", b"null")) == ROWS
    with pytest.raises(DataError, match=r"the schema of data\.avro cannot be used: .*'huge'"):
        rows_in(whole.replace(b'"long"', b'"huge"'))


def test_a_bad_file_leaves_the_other_sources_checked():
    write(SIMPLE, ROWS)
    Path("lz4.avro").write_bytes(container("lz4", bytes))
    Path("zstd.avro").write_bytes(container("zstandard", bytes))
    Path("cut.json").write_text('[{"a":1},')
    names = ["lz4.avro", "zstd.avro", "cut.json", "data.avro"]
    files = [{"id": name, "kind": name[-4:], "path": name} for name in names]
    counts = {"regular": {"rowCount": [{"id": name, "source": name} for name in names]}}
    result = checkmill.run({"jobId": "test", "sources": {"file": files}, "metrics": counts}, {})
    assert [each.computed for each in result.metric_records] == [False, False, False, True]
    for message in (
        "has the codec 'lz4', which is not one of",
        "it is cut short or corrupt",
        "the file is cut short",
    ):
        assert any(message in problem for problem in result.problems)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("{", "is not JSON: Expecting property name"),
        (avro_record(a="text"), "the type 'text' is not defined"),
        (avro_record(a=["null", "row"]), "the record row holds itself"),
        ({"type": "record", "name": "row"}, "'row' has no valid 'fields'"),
        (avro_record(a=avro_record()), "the type row is defined twice"),
    ],
)
def test_a_schema_file_at_fault_is_explained(schema, message):
    with pytest.raises(DataError, match=f"the Avro schema 'shape' .*{message}"):
        assert AvroSchema.model_validate(avsc(schema)[0]).columns


def test_defaults_are_validated_on_request():
    schema = avro_record(a=({"type": "array", "items": "int"}, {"default": [1, "x"]}))
    lax = AvroSchema.model_validate(avsc(schema)[0])
    assert (str(lax.columns[0].type), json.loads(lax.avro_text)) == ("array<integer>", schema)
    write(schema, [])
    assert "the default of the field 'a' is invalid" in failure_of(job(schemas=avsc(schema, validateDefaults=True)))


def test_an_avro_schema_serves_other_formats_and_load_checks():
    schemas = avsc(avro_record(id="int", email=["null", "string"], amount="double"))
    source = {"kind": "delimited", "path": "orders.csv", "header": True, "schema": "shape"}
    checks = {"schemaMatch": [{"id": "same", "source": "data", "schema": "shape"}]}
    result = checkmill.run(job_with(source, schemas=schemas, loadChecks=checks), {})
    assert ([check.status.value for check in result.checks], result.problems) == (["Success"], ())
    Path("shape.avsc").unlink()
    assert "shape.avsc cannot be read: No such file" in failure_of(job_with(source, schemas=schemas))
