"""Paths, partition folders, and files whose columns differ."""

import bz2
import gzip
import io
import lzma
import os
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.errors import DataError
from checkmill.filesystems import local_path, open_folder
from checkmill.sources.files.duckdb.reader import FileReader
from checkmill.sources.files.globs import Glob
from checkmill.sources.files.paths import find_files, list_files
from tests.support.files import content, reading, write
from tests.test_docs import examples

pytestmark = pytest.mark.usefixtures("project")
read = pytest.fixture(scope="module")(reading)
every_kind = pytest.mark.parametrize("kind", ["delimited", "parquet", "orc"])

TREE = ["d/a.csv", "d/b.txt", "d/x/c.csv", "d/x/y/e.csv", "d/[a].csv", "d/_k=1/f.csv"]
HIDDEN = ["d/_SUCCESS", "d/.a.csv.crc", "d/_temporary/0/g.csv", "d/x/.new/h.csv", "d/i.csv._COPYING_", "d/x_$folder$"]


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("d", "[a] f a b c e"),
        ("d/", "[a] f a b c e"),
        ("d/*.csv", "[a] a"),
        ("d/?.*", "a b"),
        ("d/[a].csv", "[a]"),
        ("d/[ab].*", "a b"),
        ("d/[^a].*", "b"),
        ("d/{a.csv,x/{c,y/e}.csv}", "a c e"),
        ("d/{a}.csv", "a"),
        ("d/{_k=1,_temporary}/**/*.csv", "f g"),
        ("d/x/.n*", "h"),
        ("d/**/[c-e].csv", "c e"),
        ("d/x*", "c e"),
        ("*/x/y", "e"),
        ("d/_temporary", "g"),
        ("d/_temp*", "g"),
        ("d/_SUCCESS", "_SUCCESS"),
    ],
)
def test_what_a_path_names(read, path, names):
    write(dict.fromkeys([*TREE, *HIDDEN], "x"))
    assert [Path(file.name).stem for file in find_files(read.entry("parquet", path)[0])] == names.split()


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["a", "b", "*", "a*", "?", "**"]), max_size=3), st.text("ab/", max_size=6))
def test_a_glob_matches_as_its_regex_does(parts, text):
    name = "/".join(filter(None, text.split("/"))) or "a"
    pieces = ["([^/]+/)*" if part == "**" else part.replace("?", "[^/]").replace("*", "[^/]*") + "/" for part in parts]
    assert Glob("/".join(parts)).keeps(name, False) == bool(re.match("".join(pieces), name + "/"))


@pytest.mark.parametrize(
    ("path", "options", "says"),
    [
        ("d/a.cvs", [], "there is no file d/a.cvs in .*; did you mean 'a.csv'"),
        ("d/*.json", [], r"no file matches d/\*.json"),
        ("empty", [], "the folder empty in .* holds no file"),
        ("d", ["pathGlobFilter=*.json"], "pathGlobFilter leaves out every file"),
        ("d", ["basePath=empty"], "does not lie in the folder"),
        ("loop", [], "a link to a folder that it lies in"),
        ("loop/**/a", [], "a link to a folder that it lies in"),
        ("broken", [], "broken/link: No such file"),
        ("pipes", [], "pipe or a device"),
        ("ftp://me:hunter2@host/a", [], "^ftp:// is not a known file system"),
        ("{a,b}" * 20, [], "more than 10,000 paths"),
    ],
)
def test_a_path_without_data_is_an_error(read, path, options, says):
    write(dict.fromkeys(["d/a.csv", "empty/_SUCCESS", "loop/a", "broken/a", "pipes/a"], "x"))
    Path("loop/again").symlink_to(".")
    Path("broken/link").symlink_to("absent")
    os.mkfifo("pipes/pipe")
    with pytest.raises(DataError, match=says):
        read("delimited", path, *options)


def test_a_file_url_means_the_same_everywhere(read, tmp_path):
    url = (tmp_path / "a b%").as_uri()
    open_folder(url).put("k=1/x.csv", b"a\n1\n")
    assert local_path(url) == tmp_path / "a b%"
    assert read("delimited", url)[1:] == read("delimited", f"{url}/*/*.csv")[1:] == [("1", 1)]


@every_kind
def test_odd_names_are_only_names(read, kind):
    names = ["d/it's [1]*", "d/it's 1", "d/a\\b[1]", "d/line\nbreak", os.fsdecode(b"d/\xff")]
    write({name: content(kind, {"a": [f"v{number}"]}) for number, name in enumerate(names)})
    assert sorted(read(kind, "d")[1:]) == [(f"v{number}",) for number in range(5)]


@every_kind
def test_partition_folders_become_columns(read, kind, caplog):
    write(
        {
            "up=1/d/day=2026-01-30/shop=a%2Fb/0": content(kind, {"file_index": ["x", "y"]}),
            "up=1/d/day=2026-01-31/plain/shop=__HIVE_DEFAULT_PARTITION__/0": content(kind, {"file_index": ["z"]}),
        }
    )
    first, second = (date(2026, 1, 30), "a/b"), (date(2026, 1, 31), None)
    columns = ("file_index string", "day date", "shop string")
    assert read(kind, "up=1/d") == [columns, ("x", *first), ("y", *first), ("z", *second)]
    assert read(kind, "up=1/d", only=["shop"])[1:] == [("a/b",), ("a/b",), (None,)]
    assert len(read(kind, "up=1/d", only=[])) == 4
    assert read(kind, "up=1/d/day=*-31")[1:] == [("z", *second)]
    assert read(kind, "up=1/d/day=2026-01-31")[1:] == [("z", None)]
    assert read(kind, "up=1/d/day=2026-01-31", "basePath=up=1/d")[1:] == [("z", *second)]
    assert caplog.messages == []


PARTITION_TYPES = [
    (["007", "-2", "+3"], "integer", [-2, 3, 7]),
    (["1", "9007199254740993"], "long", [1, 2**53 + 1]),
    (["1", "1" + "0" * 20], "decimal(21, 0)", [1, Decimal(10**20)]),
    (["1", "1.5"], "double", [1, 1.5]),
    (["9007199254740993", "1.5"], "string", ["1.5", "9007199254740993"]),
    (["2026-01-31"], "date", [date(2026, 1, 31)]),
    (["2026-02-30"], "string", ["2026-02-30"]),
    (["2026-1-3"], "string", ["2026-1-3"]),
    (["2026-01-31", "2026-01-31 10%3A00%3A00"], "timestamp", [datetime(2026, 1, 31, h, tzinfo=UTC) for h in (0, 10)]),
    (["true", "1"], "string", ["1", "true"]),
    (["a%3Db%25", "a+b", "100%", "it's"], "string", ["100%", "a+b", "a=b%", "it's"]),
]


@pytest.mark.parametrize(("texts", "kind", "values"), PARTITION_TYPES)
def test_partition_types(read, texts, kind, values):
    write({f"d/k={text}/0": "a\n1\n" for text in texts})
    columns, *rows = read("delimited", "d", only=["k"])
    assert (columns, sorted(value for (value,) in rows)) == ((f"k {kind}",), values)


@pytest.mark.xdist_group("spark")
def test_spark_gives_partitions_the_same_types(spark, tmp_path):
    folders = [
        "/".join(f"k{n}={texts[i % len(texts)]}" for n, (texts, *_) in enumerate(PARTITION_TYPES)) for i in range(4)
    ]
    write({f"d/{folder}/0": "1\n" for folder in folders})
    types = [kind for _, kind in spark.read.schema("a string").csv(str(tmp_path / "d")).dtypes[1:]]
    spelt = {"int": "integer", "bigint": "long"}
    assert [spelt.get(kind, kind.replace(",", ", ")) for kind in types] == [kind for _, kind, _ in PARTITION_TYPES]


@every_kind
def test_a_schema_may_declare_a_partition_column(read, kind):
    write({"d/month=01/0": content(kind, {"a": ["x"]})})
    assert read(kind, "d", schema=["Month string", "a string"]) == [("month string", "a string"), ("01", "x")]
    assert read(kind, "d", schema=["a string"]) == [("a string", "month integer"), ("x", 1)]
    with pytest.raises(DataError, match="folder of d/month=01/0 gives 'month' a value that is not of the type date"):
        read(kind, "d", schema=["a string", "month date"])


@every_kind
@pytest.mark.parametrize("schema", [None, ["k integer", "a string"]])
def test_a_folder_overrules_a_column_of_its_name(read, kind, schema, caplog):
    write({"d/k=1/0": content(kind, {"k": ["2"], "a": ["x"]})})
    assert read(kind, "d", schema=schema) == [("k integer", "a string"), (1, "x")]
    assert schema or "column 'k' is in the files too" in caplog.text


@pytest.mark.parametrize(
    ("names", "says"),
    [(["d/k=1/0", "d/0"], "partitioned by nothing, but d/k=1/0 by k"), (["d/k=1/K=2/0"], "two partition")],
)
def test_partitions_must_agree(read, names, says):
    write(dict.fromkeys(names, "a\n1\n"))
    with pytest.raises(DataError, match=says):
        read("delimited", "d")


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        (["n = 2"], [2]),
        (["N = '2' and a = 'x'"], [2]),
        (["n = 1", "n > 2"], [1, 3]),
        (["(n = 1 and a = 'x') or (n = 3 and a = 'y')"], [1, 3]),
        (["n is null"], [None]),
        (["not n in (1, 2)"], [3]),
        (["n = 1 or a = 'x'"], [1, 2, 3, None]),
        (["not (n = 1 and a = 'y')"], [1, 2, 3, None]),
        (["n = 1", "a = 'x'"], [1, 2, 3, None]),
        (["no_such_function(n)"], [1, 2, 3, None]),
        (["n = 9"], []),
    ],
)
def test_filters_leave_the_partitions_that_could_meet_them(read, filters, kept):
    write({f"d/n={n}/0": "a\nx\n" for n in (1, 2, 3, "__HIVE_DEFAULT_PARTITION__")})
    assert read("delimited", "d", filters=filters) == [("a string", "n integer"), *(("x", n) for n in kept)]


def job(sources, **more):
    counts = [{"id": each["id"], "source": each["id"]} for each in more.get("virtualSources", sources)]
    return {"jobId": "files", "sources": {"file": sources}, "metrics": {"regular": {"rowCount": counts}}} | more


@every_kind
def test_a_filter_opens_no_other_partition(project, kind):
    """Python's opens are watched. DuckDB's own would fail on the others, which hold rubbish."""
    write({f"d/day=2026-01-0{n}/0": content(kind, {"a": [1, 2]}) if n == 2 else b"\x1f\x8b" for n in (1, 2, 3)})
    source = {"id": "d", "kind": kind, "path": "d"} | ({"header": True} if kind == "delimited" else {})
    day = {"id": "day", "kind": "filter", "parentSources": ["d"], "expr": ["day = '2026-01-02'", "a > 1"]}
    opened = set()
    with pytest.MonkeyPatch.context() as patch:
        real = io.FileIO
        patch.setattr(io, "FileIO", lambda name: opened.add(str(name)) or real(name))
        result = checkmill.run(job([source], virtualSources=[day]), {})
    assert (result.problems, result.metrics["day"].result) == ((), 1)
    assert opened <= {"d/day=2026-01-02/0"}


def test_a_reader_says_whether_it_left_partitions_out(read):
    write({f"d/n={n}/0": "a\nx\n" for n in (1, 2)})
    for condition, is_partial in (("n = 1", True), ("n > 0", False), ("a = 'x'", False)):
        assert read.engine.open_source(*read.entry("delimited", "d", filters=[condition])).is_partial == is_partial


def test_given_files_are_read_in_place_of_the_path(read):
    write({f"d/n={n}/0": f"a\nx{n}\n" for n in (1, 2, 3)})
    source, context = read.entry("delimited", "d")
    workspace = read.engine._workspace("data")
    reader = FileReader(workspace, source, context, list_files(source)[1:])
    assert read.engine.executor.fetch(reader.read(reader.columns)) == [("x2", 2), ("x3", 3)]
    assert list_files(read.entry("delimited", "absent")[0]) == []


@every_kind
def test_files_are_matched_by_name(read, kind, caplog):
    write({"d/0": content(kind, {"a": ["1"], "b": ["2"]}), "d/1": content(kind, {"c": ["3"], "B": ["4"], "a": ["5"]})})
    assert read(kind, "d") == [("a string", "b string", "c string"), ("1", "2", None), ("5", "4", "3")]
    assert caplog.messages == ["Source 'data': there is no column 'c' in d/0; those rows have nulls there"]
    assert read(kind, "d", only=["c"])[1:] == [(None,), ("3",)]


def test_a_file_with_no_column_in_common_is_refused_without_showing_it(read):
    write({"d/0": "a,b\n1,2\n", "d/1": "private,x\n1,2\n"})
    with pytest.raises(DataError, match=r"^d/1 has none of the columns of d/0$"):
        read("delimited", "d")


@pytest.mark.parametrize("kind", ["parquet", "orc"])
@pytest.mark.parametrize(
    ("first", "second", "common", "values"),
    [
        (pa.array([1], pa.int32()), [2**53 + 1], "long", [1, 2**53 + 1]),
        (pa.array([1], pa.int32()), [0.5], "double", [1, 0.5]),
        ([Decimal("10.5")], [Decimal("0.125")], "decimal(5, 3)", [Decimal("10.5"), Decimal("0.125")]),
        ([{"x": 1}], [{"y": "b", "x": 2}], "struct<x: long, y: string>", [{"x": 1, "y": None}, {"x": 2, "y": "b"}]),
        (pa.array([[1]], pa.list_(pa.int8())), [[300]], "array<long>", [[1], [300]]),
    ],
)
def test_types_widen_where_no_value_changes(read, kind, first, second, common, values, caplog):
    write({"d/0": content(kind, {"v": first}), "d/1": content(kind, {"v": second})})
    assert read(kind, "d") == [(f"v {common}",), *((value,) for value in values)]
    assert f"column 'v' is read as {common}, though it is" in caplog.text


@pytest.mark.parametrize("second", [[0.5], ["1"], [date(2026, 1, 1)], [Decimal("0." + "1" * 30)], [{"x": 1}]])
def test_other_differences_in_type_refuse_only_that_column(read, second):
    write({f"d/{n}": content("parquet", {"v": v, "n": [n]}) for n, v in enumerate([pa.nulls(1), [2**53 + 1], second])})
    assert read("parquet", "d", only=["n"])[1:] == [(0,), (1,), (2,)]
    with pytest.raises(DataError, match=r"'v' cannot be read: it is long in d/1, but .* in d/2"):
        read("parquet", "d")


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_schema_picks_and_widens_the_columns_of_every_file(read, kind):
    write(
        {"d/0": content(kind, {"a": pa.array([1], pa.int16())}), "d/1": content(kind, {"z": [0], "b": ["x"], "A": [2]})}
    )
    assert read(kind, "d", schema=["b string", "a long"]) == [("b string", "a long"), (None, 1), ("x", 2)]
    with pytest.raises(DataError, match="d/1 holds 'a' as long, but the schema 's' says integer"):
        read(kind, "d", schema=["a integer"])
    with pytest.raises(DataError, match="does not fit the schema 's': there is no column 'c'"):
        read(kind, "d", schema=["c long"])


def test_each_text_file_is_read_as_it_was_saved(read, caplog):
    saved = [
        "a,b\n1,x\n",
        "\ufeffa,b\r\n2,x\r\n",
        "a,b\n",
        "",
        "b;a\nx;3\n",
        "b;a\nx;4\n",
        'a,b\n5,"x"\r6,x',
        "a,b\n7,x",
    ]
    write({f"d/{n}": text for n, text in enumerate(saved)} | {"d/8": "a,b\n8,x\n".encode("utf-16")})
    assert sorted(read("delimited", "d", schema=["a integer", "b string"])[1:]) == [(n, "x") for n in range(1, 9)]
    assert "d/4 is read with ';' as its delimiter (likewise 1 more file)" in caplog.text
    assert "d/3 is empty" in caplog.text


@pytest.mark.parametrize("options", [[], ["comment=#"]])
def test_faults_are_placed_in_their_file_and_counted_over_all(read, options, caplog, monkeypatch):
    monkeypatch.setattr("checkmill.sources.delimited.duckdb.reader._BATCH_FILES", 3)
    write({f"d/k={n}/0": "a,b\n1,x\n\n" + ("no,x\n" if n in (2, 4) else "2,x\n") for n in range(5)})
    schema = ["a integer", "b string"]
    with pytest.raises(DataError, match=r"^d/k=2/0, line 4, column 'a' does not fit .* 1 more such value"):
        read("delimited", "d", *options, schema=schema)
    write({f"d/k={n}/1": "a,b\n3\n3,x\n" for n in (1, 4)})
    with pytest.raises(DataError, match=r"^d/k=1/1, line 2 has 1 field"):
        read("delimited", "d", *options, schema=schema)
    rows = read("delimited", "d", "mode=DROPMALFORMED", *options, schema=schema, only=["k", "a"])[1:]
    assert rows == [(0, 1), (0, 2), (1, 1), (1, 2), (1, 3), (2, 1), (3, 1), (3, 2), (4, 1), (4, 3)]
    assert "2 malformed rows dropped. The first: d/k=1/1, line 2" in caplog.text
    assert "2 rows dropped for values" in caplog.text


CODECS = {
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("options", [[], ["comment=#"]])
def test_compressed_text_is_read_whole_or_not_at_all(read, codec, options):
    rows = [(str(n * 7919), "x") for n in range(3000)]
    packed = CODECS[codec](b"a,b\n0,first\n") + CODECS[codec]("".join(f"{a},{b}\n" for a, b in rows).encode())
    write({"in": packed})
    assert read("delimited", "in", *options)[1:] == [("0", "first"), *rows]
    for size in (12, len(packed) // 2, len(packed) - 1):
        write({"in": packed[:size]})
        with pytest.raises(DataError, match=f"^in is not a whole {codec} file"):
            read("delimited", "in", "mode=PERMISSIVE", *options)


def test_a_bad_file_is_named_and_spares_the_other_sources():
    table, sources = {"a": range(3000)}, []
    for kind in ("parquet", "orc", "delimited"):
        whole = gzip.compress(content(kind, table)) if kind == "delimited" else content(kind, table)
        damages = {"good": whole, "cut": whole[: len(whole) // 2], "spoilt": whole[:-60] + b"\xff" * 52 + whole[-8:]}
        for name, data in (damages | ({} if kind == "delimited" else {"empty": b""})).items():
            write({f"{kind}_{name}/{n}": data if n == 3 else whole for n in range(5)})
            keys = {"header": True} if kind == "delimited" else {}
            sources.append({"id": f"{kind}_{name}", "kind": kind, "path": f"{kind}_{name}"} | keys)
    result = checkmill.run(job(sources), {})
    good = {name: record.result for name, record in result.metrics.items() if record.computed}
    assert good == {"parquet_good": 15_000, "orc_good": 15_000, "delimited_good": 15_000}
    assert len(result.problems) == 8
    assert [
        each for each in result.problems if not re.match(r"Source '(\w+)' cannot be read: \1/3 is not ", each)
    ] == []


@every_kind
@pytest.mark.parametrize(
    ("folders", "second", "do_vary"), [("d/k=", "a", False), ("d/k=", "b", True), ("d/plain", "b", False)]
)
def test_partitions_whose_columns_differ_are_marked(read, kind, folders, second, do_vary):
    write({f"{folders}1/f": content(kind, {"id": [1], "a": [1]})})
    write({f"{folders}2/f": content(kind, {"id": [1], second: [1]})})
    relation = read.engine.open_source(*read.entry(kind, "d"))
    assert relation.columns_vary() == do_vary
    read.engine.release(relation)


def test_a_damaged_page_is_traced_to_its_file(read):
    whole = content("parquet", {"bad": range(5000), "good": [1] * 5000})
    write({"d/0": whole, "d/1": whole[:4] + b"\xff" * 200 + whole[204:], "d/2": whole})
    source, context = read.entry("parquet", "d")
    workspace = read.engine._workspace("data")
    reader = FileReader(workspace, source, context, find_files(source))
    with pytest.raises(DataError) as raised:
        read.engine._session.fetch(reader.read(reader.columns))
    assert str(workspace.explain(raised.value)).startswith("d/1 is damaged in its column 'bad'")
    assert workspace.explain(DataError("another cause")) is None


def test_orc_keeps_its_types_across_stripes(read):
    moment = datetime(2026, 1, 1, 10, 0, 0, 123456, tzinfo=UTC)
    row = {"s": {"x": 1, "y": [2]}, "n": 2**53 + 1, "N": 1, "at": moment, "d": Decimal("1.25"), "day": moment.date()}
    write({"in": content("orc", {name: [value, None] * 1500 for name, value in row.items()}, stripe_size=1)})
    columns, *rows = read("orc", "in")
    assert columns == (
        "s struct<x: long, y: array<long>>",
        "n long",
        "N long",
        "at timestamp",
        "d decimal(3, 2)",
        "day date",
    )
    assert rows == [tuple(row.values()), (None,) * 6] * 1500
    assert read("orc", "in", only=["d", "n"])[1] == (row["d"], row["n"])


def test_what_orc_files_of_hive_hold(read):
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    far = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    write({"in": content("orc", {"_col0": [1], "_col1": far, "_col2": union})})
    assert read("orc", "in", schema=["id long"]) == [("id long",), (1,)]
    with pytest.raises(DataError, match="in holds a timestamp outside the years"):
        read("orc", "in", only=["_col1"])
    with pytest.raises(DataError, match="it holds a union type"):
        read("orc", "in", only=["_col2"])


def test_local_parquet_needs_no_arrow(project):
    write({"d/k=1/0": content("parquet", {"a": [1]})})
    sources = [{"id": "one", "kind": "parquet", "path": "d/k=1/0"}, {"id": "all", "kind": "parquet", "path": "d"}]
    script = f"import checkmill, sys; assert not checkmill.run({job(sources)}, {{}}).problems; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"pyarrow", "boto3"}.isdisjoint(loaded)


def test_a_job_file_saved_on_windows(project):
    text = (project.path / "job.conf").read_text().replace("orders.csv", '"""orders.csv"""')
    (project.path / "job.conf").write_bytes(("\ufeff# Orders\n" + text).replace("\n", "\r\n").encode())
    assert checkmill.run("job.conf", {}).metrics["rows"].result == 3


def test_files_without_a_header_are_each_read_with_their_own_delimiter(read, caplog):
    write({"d/0": "1,x\n", "d/1": "2,x\n", "d/2": "3;x\n", "d/3": "a;b\n", "d/4": "4;x\n"})
    rows = read("delimited", "d", schema=["a string", "b string"], header=False)[1:]
    assert sorted(rows) == [("1", "x"), ("2", "x"), ("3", "x"), ("4", "x"), ("a", "b")]
    assert "d/3, line 1 holds the schema's names" in caplog.text


@pytest.mark.parametrize("kind", ["delimited", "parquet"])
def test_messages_show_no_folder_of_a_sensitive_column(read, kind):
    write({"d/Email=private/k=1/0": content(kind, {"a": [1]})})
    assert read(kind, "d", sensitiveColumns=["email"], only=["Email"])[1:] == [("private",)]
    write({"d/Email=private/k=1/1": b"\x1f\x8b\x08" * 20})
    with pytest.raises(DataError, match=r"^d/Email=\*\*\*/k=1/1 \(file 2\) is not a whole [^/]*$"):
        read(kind, "d", sensitiveColumns=["email"])


def test_json_lies_in_partitions_and_is_compressed_like_the_rest(read):
    write({"d/k=1/0": '{"a": 1}', "d/k=2/0": gzip.compress(b'{"b": "x", "a": 2}'), "d/k=3/0": "rubbish"})
    assert read("json", "d", filters=["k < 3"]) == [("a long", "b string", "k integer"), (1, None, 1), (2, "x", 2)]
    assert read("json", "d", filters=["k < 3"], sensitiveColumns=["k"], only=["a"])[1:] == [(1,), (2,)]
    assert read("json", "d", filters=["k < 3"], schema=["k string", "a short"])[1:] == [("1", 1), ("2", 2)]


def test_the_examples_of_the_manual(project):
    write({f"lake/sales/day=2026-01-{n}/0": content("parquet", {"a": range(n)}) for n in (30, 31)})
    write({"ledger.txt": "0042  10.50\n0043   2.25\n", "orders.csv": "day;amount\n31.01.2026;1,5\nNA;2\n"})
    write({"export.csv.gz": gzip.compress("name\nRené\n".encode("cp1252"))})
    order = """
        schemas = [{id = order, kind = delimited, schema = [{name = day, type = date}, {name = amount, type = double}]}]
        metrics.regular.sumNumber = [{id = amount, source = orders, columns = [amount]}]"""
    found = {}
    for text in (*examples("docs/files.md", "hocon"), examples("docs/delimited-files.md", "hocon")[0] + order):
        project.write("job.conf", f"jobConfig {{\njobId = example\n{text}\n}}")
        found |= {name: record.result for name, record in checkmill.run("job.conf", {}).metrics.items()}
    assert found == {"last_day": 31, "exported": 1, "total": 12.75, "amount": 3.5}


@pytest.mark.xdist_group("spark")
def test_folders_that_spark_wrote(spark, read, tmp_path):
    rows = "values (1.50, timestamp '2026-01-31 10:00:00.5', 'a/b=%c d'), (null, null, null) as rows(n, at, shop)"
    for kind in ("parquet", "orc"):
        spark.sql(f"select * from {rows}").write.partitionBy("shop").format(kind).save(str(tmp_path / kind))
        columns, *found = read(kind, kind)
        assert columns == ("n decimal(3, 2)", "at timestamp", "shop string")
        assert [(n, at and at.replace(tzinfo=None), shop) for n, at, shop in found] == [
            (None, None, None),
            (Decimal("1.5"), datetime(2026, 1, 31, 10, 0, 0, 500_000), "a/b=%c d"),
        ]
