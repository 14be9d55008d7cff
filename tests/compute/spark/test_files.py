"""Spark reads files as DuckDB does, whose own tests say what is right: the same rows, warnings and errors."""

import gzip
import random
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

import checkmill

pytestmark = pytest.mark.xdist_group("spark")

CSV = {"kind": "delimited", "header": True}


def schemas(kind="delimited", **types):
    return [{"id": "s", "kind": kind, "schema": [{"name": name, "type": own} for name, own in types.items()]}]


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            path = tmp_path / "in [1] ж%20" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                parquet.write_table(content, path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / "in [1] ж%20")

    return write


@pytest.fixture
def agreed(read, write):
    def agreed(files, source, **job):
        source = {"path": write(files), **source}
        found = read("spark", source, **job)
        assert found == read("duckdb", source, **job)
        return found

    return agreed


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ('\ufeffsep=;\r\n a ;b\r\n007;"say ""hi""; x"\r\rC:\\new;\n#x\n', ["comment=#"], 2),
        ('Sales of May\n\na,b,c\n1,"two\r\nlines\n",3\n,,\na,b,c\n'.encode("utf-16"), [], 3),
        ("a,b\n" + "1,2\n" * 300 + 'a,b\n3,"5\\""\n', [], 302),
        ("a||b\nKöln||NA\n1,5||2||3\n".encode("cp1252"), ["encoding=cp1252", "sep=||", "mode=DROPMALFORMED"], 1),
    ],
    ids=["spreadsheet", "title", "late escape", "options"],
)
def test_delimited(agreed, content, options, rows):
    assert len(agreed({"a.csv": content}, CSV | {"options": options})[1]) == rows


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('a,b\n1,"x\ny"\n\n2,3,4\n', "line 5 has 3 fields"),
        (b"a,b\n" + b"1,2\n" * 1500 + b"3,\xff\n", "line 1502 is not valid UTF-8"),
        ("a,b\n1,x\n1.5,y\n", "line 3, column 'a' does not fit the type integer"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "is a web page"),
    ],
    ids=["ragged", "undecodable", "misfit", "web page"],
)
def test_nothing_is_repaired_in_silence(agreed, content, says):
    assert says in agreed({"a.csv": content}, CSV | {"schema": "s"}, schemas=schemas(a="integer", b="string"))


def test_a_mark_of_utf8_refutes_another_encoding(agreed):
    files = {"a.csv": "a,b\n1,é\n".encode("latin-1"), "b.csv": "\ufeffa,b\n1,é\n"}
    assert "b.csv starts with the byte order mark" in agreed(files, CSV | {"options": ["encoding=ISO-8859-1"]})


def test_files_of_both_byte_orders(agreed):
    files = {f"{each}.csv": "\ufeffa,b\n1,é\n".encode(each) for each in ("utf-16-le", "utf-16-be")}
    assert agreed(files, CSV)[1] == [("1", "é")] * 2


@pytest.mark.parametrize(("delimiter", "quote", "escape"), [(",", '"', '"'), ("\t", '"', "\\"), ("||", "'", "'")])
def test_any_text_is_split_alike(agreed, delimiter, quote, escape):
    draw = random.Random(delimiter)
    pieces = [*"xy |\n\n\r\\#", *[delimiter, quote] * 3, quote + delimiter + quote, f"{quote}\n{quote}", "\0", "\uffff"]
    text = f"a{delimiter}b\n" + f"1{delimiter}2\n" * 200 + "".join(draw.choices(pieces, k=6000))
    source = CSV | {"delimiter": delimiter, "quote": quote, "escape": escape}
    options = ["mode=PERMISSIVE", "comment=#", "encoding=UTF-8"]
    assert len(agreed({"a.csv": text}, source | {"options": options})[1]) > 500


def test_a_large_file_is_split_among_tasks_and_keeps_its_line_numbers(read, write):
    source = CSV | {"path": write({"a.csv": "a,b\n" + "1,2\n" * 1500 + "3\n"}), "options": ["mode=PERMISSIVE"]}
    _, rows, (warning,) = read(
        "spark", source, settings={"defaultSparkOptions": ["spark.sql.files.maxPartitionBytes=2k"]}
    )
    assert len(rows) == 1501
    assert "line 1502 has 1 field" in warning


def test_declared_types(read, write):
    cells = [
        "1",
        " +007 ",
        "5.0",
        ".0",
        "5.",
        "1.5",
        "128",
        "1e2",
        "1E-3",
        "0E-9",
        "1.2345",
        "1d",
        "0x10",
        "1_0",
        "NaN",
    ]
    cells += ["-inf", "+NAN", "1e40", "TRUE", "2024-02-29", "2023-02-29", "2023-2-3", "2024-07-01T10:00Z", "0000-01-01"]
    cells += ["2024-07-01 10:00:00.1234567+0530", "2024-07-01 10:00", "2024-07-01T10:00-05", "2024-07-01 10:00+05:30"]
    cells += ["\t1\t", " -Inf\t", " 0.0E-9 ", "1.50E-2 ", "\ttrue ", " 2024-02-29 ", "2024-07-01 25:00"]
    types = dict(zip("abcdef", ["byte", "decimal(6, 3)", "float", "boolean", "date", "timestamp"], strict=True))
    path = write({"a.csv": "".join(",".join([cell] * 6) + "\n" for cell in cells)})
    source = {"kind": "delimited", "path": path, "schema": "s", "options": ["mode=PERMISSIVE"]}
    assert read("spark", source, schemas=schemas(**types)) == read("duckdb", source, schemas=schemas(**types))


def test_a_folder_of_text_files(agreed):
    files = {
        "day=2026-01-01/a.csv": "a,b\n1,2\n",
        "day=2026-01-01/b.csv.gz": gzip.compress(b"a,b\n3,4\n"),
        "day=2026-01-02/more/c.csv": "c;A\n5;6\n",
        "day=2026-01-02/empty.csv": "",
        "day=2026-01-02/_SUCCESS": "x",
        "day=2026-01-02_$folder$": "",
    }
    columns, rows, warnings = agreed(files, CSV | {"options": ["dateFormat=d/M/yyyy"]})
    assert any("dateFormat has no effect" in each for each in warnings)
    assert (columns, len(rows)) == (["a string", "b string", "c string", "day date"], 3)


def test_fixed_width(agreed):
    schema = {"id": "s", "kind": "fixedShort", "schema": ["a:2", "b:3"]}
    source = {"kind": "fixed", "schema": "s", "options": ["mode=PERMISSIVE"]}
    _, rows, _ = agreed({"a.txt": "ж😀 1 \nx\n\nabcdef\n"}, source, schemas=[schema])
    assert rows == [("ab", "cde"), ("x", None), ("ж😀", "1")]


def test_json_on_lines_and_in_an_array(agreed):
    files = {"a.json": '{"a": 1, "b": {"c": [1.5]}}\n\n{"a": null}\n', "b.json": '[\n{"a": 2},\n{"d": "x"}\n]'}
    files |= {"c.json": '\n[\n{"a": 3}]', "d.json": '{"e": NaN, "d": "[NaN]"}\n{"e": -Infinity}\n', "e.json": ""}
    assert len(agreed(files, {"kind": "json"})[1]) == 7


def test_json_in_utf16(read, write, tmp_path):
    content = '[\n{"a":1}]'.encode("utf-16")
    (tmp_path / "a.json").write_bytes(content)
    assert read("spark", {"kind": "json", "path": str(tmp_path / "a.json")}) == (["a long"], [("1",)], [])
    like_a_glob = {"kind": "json", "path": write({"a.json": content})}
    assert "give the source a schema" in read("spark", like_a_glob)
    assert read("spark", like_a_glob | {"schema": "s"}, schemas=schemas(a="long")) == (["a long"], [("1",)], [])


def test_only_so_many_json_keys_reach_the_driver(read, write, monkeypatch):
    monkeypatch.setattr("checkmill.sources.json.spark.reader._MOST_OTHER_KEYS", 1)
    source = {"kind": "json", "path": write({"a.json": '{"a": 0, "b": 0, "c": NaN, "zZ": 1}\n'}), "schema": "s"}
    assert read("spark", source, schemas=schemas(ZZ="integer")) == (["ZZ integer"], [("1",)], [])


@pytest.mark.parametrize("engine", ["duckdb", "spark"])
def test_a_parquet_file_of_no_bytes_is_not_passed_over(read, write, engine):
    source = {"kind": "parquet", "path": write({"a.parquet": pa.table({"n": [1]}), "b.parquet": ""})}
    assert "b.parquet is not a whole Parquet file" in read(engine, source)


def test_bad_json_is_counted(read, write):
    path = write({"a.json": '{"A": 1}\n{"a": 2} {"a": 3}\n{"a": "x"}\n{"a": 4, "a": 5}\n[\n'})
    source = {"kind": "json", "path": path, "schema": "s", "options": ["mode=DROPMALFORMED"]}
    _, rows, warnings = read("spark", source, schemas=schemas(a="integer"))
    assert rows == [("1",)]
    assert [each.replace(path, "").partition(": the")[0].partition(": a")[0] for each in warnings] == [
        "Source 's': 1 bad record dropped. The first: /a.json, line 3",
        "Source 's': 3 bad records dropped. The first: /a.json, line 2",
    ]
    path = write({"a.json": '[{"a": 1}]\n[{"a": 2}]'})
    assert "neither one valid JSON array" in read("spark", {"kind": "json", "path": path})


def test_parquet_in_nested_folders_and_in_nanoseconds(agreed):
    at = datetime(1969, 7, 20, 20, 17, 40, 5)
    times = {
        "wall": pa.array([at], pa.timestamp("ns")),
        "at": pa.array([at.replace(tzinfo=UTC)], pa.timestamp("ns", "UTC")),
    }
    files = dict.fromkeys(["a.parquet", "x/b.parquet", "_common_metadata"], pa.table(times))
    _, rows, _ = agreed(files, {"kind": "parquet", "sensitiveColumns": ["at"]})
    assert rows == [("1969-07-20 20:17:40.000005", "1969-07-20 21:17:40.000005")] * 2


def test_a_schema_widens_columns_and_types_partitions(agreed):
    files = {"shop=007/a.parquet": pa.table({"other": [0], "n": pa.array([1], pa.int32())})}
    found = agreed(files, {"kind": "parquet", "schema": "s"}, schemas=schemas(shop="string", N="long"))
    assert found[:2] == (["shop string", "N long"], [("007", "1")])


def test_a_filter_opens_no_other_partition(spark, write):
    path = write({"day=1/a.parquet": "not Parquet", "day=2/a.parquet": pa.table({"n": [1, 5]})})
    metric = {"id": "m", "source": "s", "filter": "day between 2 and 3 and n > 1"}
    job = {"jobId": "j", "sources": {"file": [{"id": "s", "kind": "parquet", "path": path}]}}
    result = checkmill.run(job | {"metrics": {"regular": {"rowCount": [metric]}}}, {}, engine="spark")
    assert (result.problems, result.metrics["m"].result) == ((), 1)


def test_globs_and_paths_that_match_nothing(read, write, tmp_path, monkeypatch):
    write({"a/b/c.parquet": pa.table({"n": [1]}), "d.parquet": pa.table({"n": [2]}), "e/_SUCCESS": ""})
    monkeypatch.chdir(tmp_path)
    assert read("spark", {"kind": "parquet", "path": "in*/**/*.parquet"})[1] == [("1",), ("2",)]
    assert "there is no file in*/e" in read("spark", {"kind": "parquet", "path": "in*/e"})


@pytest.mark.parametrize("kind", ["delimited", "json", "avro", "orc"])
def test_what_is_saved_can_be_read_back(read, tmp_path, kind):
    texts = [' a "b",\\ ', "two\nlines", None]
    header = {"header": True} if kind == "delimited" else {}
    save = {"kind": kind, "path": str(tmp_path), **header}
    job = {
        "jobId": "j",
        "virtualSources": [{"id": "v", "kind": "select", "parentSources": ["t"], "expr": ["*"], "save": save}],
    }
    settings = {"enablers": {"outputRepartition": 2}}
    assert checkmill.run(job, settings, sources={"t": pa.table({"text": texts})}, engine="spark").complete
    (folder,) = tmp_path.glob("j_v_*")
    assert len(list(folder.glob("part-*"))) == 2
    assert read("spark", save | {"path": str(folder)})[1] == [(each,) for each in texts]


def test_saving_loses_no_column_and_shows_no_sensitive_field(spark, tmp_path):
    def saved(name, expr, **save):
        save = {"kind": name, "path": str(tmp_path / name), **save}
        return {"id": name, "kind": "select", "parentSources": ["t"], "expr": expr, "save": save}

    source = {"id": "t", "kind": "parquet", "path": "none", "sensitiveColumns": ["ship.city"]}
    sources = [
        saved("parquet", ["1 as x", "2 as X"]),
        saved("delimited", ["ship.city", "ship.zip", "'' as zip"], quote="'"),
    ]
    job = {"jobId": "j", "sources": {"file": [source]}, "virtualSources": sources}
    frames = {"t": pa.table({"ship": [{"city": "Oslo", "zip": 1}]})}
    (problem,) = checkmill.run(job, {}, sources=frames, engine="spark").problems
    assert problem.startswith("Source 'parquet' cannot be saved: [COLUMN_ALREADY_EXISTS] AnalysisException; ")
    assert [file.read_text() for file in tmp_path.glob("*/*/part-*")] == ["***,1,''\n"]
