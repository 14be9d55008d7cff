"""What a delimited file's cells hold. A run shows only metrics, so these tests ask the engine."""

import csv
import io
from datetime import date
from decimal import Decimal
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.compute.duckdb.engine import DuckDBEngine
from checkmill.entries.schemas import ListedSchema
from checkmill.entries.sources import SourceContext
from checkmill.errors import DataError
from checkmill.model import Scope
from checkmill.settings import Settings
from checkmill.sources.delimited.entry import DelimitedSource
from checkmill.syntax.sql import cast, column, select
from checkmill.syntax.types import STRING

AB = {"a": "string", "b": "string"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Gives the column names, then the rows. A timestamp is shown as text in Berlin's time."""
    engine = DuckDBEngine(Settings.model_validate({"dateTimeOptions": {"timeZone": "Europe/Berlin"}}))
    folder = tmp_path_factory.mktemp("delimited")
    ids = iter(range(10**6))

    def read(content, *options, types=None, name="in.csv", **keys):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        entry = {"id": f"s{next(ids)}", "kind": "delimited", "path": str(folder / name), "header": True}
        source = DelimitedSource.model_validate(
            entry | keys | {"options": options} | ({"schema": "s"} if types else {}),
            context=Scope({"schema": {"s": "delimited"}}),
        )
        fields = [{"name": name, "type": kind} for name, kind in (types or {}).items()]
        schema = types and ListedSchema.model_validate({"id": "s", "kind": "delimited", "schema": fields})
        relation = engine.open_source(source, SourceContext({"s": schema}, {}))
        engine.load(relation, {each.sql_name for each in relation.columns})
        outputs = [
            cast(column(each.sql_name), STRING) if each.type.kind == "timestamp" else column(each.sql_name)
            for each in relation.columns
        ]
        return [tuple(each.name for each in relation.columns), *engine.executor.fetch(select(outputs, relation.rows))]

    yield read
    engine.close()


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\n007,\n", [("007", None)]),
        ('a,b\n"",x', [(None, "x")]),
        ("a,b", []),
        ("\ufeffa,b\r\n1,2\r\n", [("1", "2")]),
        ("a,b\r1,2\r", [("1", "2")]),
        ("a,b\r\n1,2\n3,4\r 5,6", [("1", "2"), ("3", "4"), (" 5", "6")]),
        ("\n\r\na,b\r\n1,2\r\n", [("1", "2")]),
        ("\na,b\n\n1,2\n  \n,3\n\n", [("1", "2"), (None, "3")]),
        (' a , "b" \n 1 , "2"\n3,4\n', [(" 1 ", ' "2"'), ("3", "4")]),
        ('a,b\r\n"one\ntwo","say ""hi"", twice"\r\n', [("one\ntwo", 'say "hi", twice')]),
        (
            'a,b\nC:\\new,"C:\\new\\"\n"\\\\host\\x",5" pipe\n',
            [("C:\\new", "C:\\new\\"), ("\\\\host\\x", '5" pipe')],
        ),
        ('a,b\n"say \\"hi\\"","C:\\new,\\\\"\n', [('say "hi"', "C:\\new,\\")]),
        ("a,b\n" + "1,2\n" * 300 + '3,"5\\""\n', [("1", "2")] * 300 + [("3", '5"')]),
        ("a,b\nx;y,1|2\nz,3\n", [("x;y", "1|2"), ("z", "3")]),
        ("a,b\n1," + "x" * 2_100_000 + "\n", [("1", "x" * 2_100_000)]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_reads_without_a_word(read, caplog, content, rows):
    assert read(content) == [("a", "b"), *rows]
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("a;b\n1;x,y\n", "with ';' as its delimiter"),
        ('"a";"b"\n"1";"x,y"\n', "with ';' as its delimiter"),
        ("a\tb\n1\tx,y\n", "with tab as its delimiter"),
        ("a|b\n1|x,y\n", "with '|' as its delimiter"),
        ("sep=:\r\na:b\r\n1:x,y\r\n", "line 1 is Excel's sep= line"),
        ('Sales\na,b\n1,"x,y"\n', "line 2 is read as the header"),
        ('Sales,\nMarch,\n,\na,b\n1,"x,y"\n', "line 4 is read as the header"),
        ('"Sales, ""final"""\n\na;b\n1;x,y\n', "line 3 is read as the header"),
        ('Sales report, March\n\na,b\n1,"x,y"\n', "line 3 is read as the header, below a title"),
        ('Exported,2026-01-01\nBy,Ann\n\na,b\n1,"x,y"\n', "line 4 is read as the header, below a title"),
        ('Sales\nExported,2026-01-01\n,\na,b\n1,"x,y"\n', "line 4 is read as the header, below a title"),
        ("Sales, March\na;b\n1;x,y\n", "line 2 is read as the header"),
        ("a\tb\r\n1\tx,y\r\n".encode("utf-16"), "is read as UTF-16, as its first bytes say"),
        ("\ufeffa\tb\r\n1\tx,y\r\n".encode("utf-16-be"), "is read as UTF-16, as its first bytes say"),
    ],
)
def test_reads_with_a_notice(read, caplog, content, notice):
    assert read(content) == [("a", "b"), ("1", "x,y")]
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "keys", "rows"),
    [
        ("a;b\n1;2\n", [], {"delimiter": ","}, [("a;b",), ("1;2",)]),
        ("a\tb\n1\t2\n", [], {"delimiter": "\\t"}, [("a", "b"), ("1", "2")]),
        ('a||b\n"||"||2\n', ["sep=||"], {}, [("a", "b"), ("||", "2")]),
        ("a,b\n'1,''',\"\n", [], {"quote": "'"}, [("a", "b"), ("1,'", '"')]),
        ('a,b\n"1,2"\n', ["quote="], {}, [("a", "b"), ('"1', '2"')]),
        ('a\n"\\\\ "" \\n"\n', [], {"escape": "\\"}, [("a",), ('\\ " \\n',)]),
        ("a,b\nNA,\nna,x\n", ["NULLVALUE=NA"], {}, [("a", "b"), (None, None), ("na", "x")]),
        ("a\nЖук\n".encode("cp1251"), ["charset=Cp1251"], {}, [("a",), ("Жук",)]),
        ("a\né\n".encode("utf-16-le"), ["encoding=UTF-16"], {}, [("a",), ("é",)]),
        ('#"x\na\n#y\n"1\n#2"\n', ["comment=#"], {}, [("a",), ("1\n#2",)]),
        ('"x\ny,z\na,b\n1,2\n', ["skipRows=2"], {}, [("a", "b"), ("1", "2")]),
        ("a;b\n1,5;x,y\n", ["decimalSeparator=,"], {}, [("a", "b"), ("1.5", "x,y")]),
        ("a;b\n1,200;1.200\n", ["decimalSeparator=,"], {}, [("a", "b"), ("1.200", "1,200")]),
        ("a,A,,a\n1,2,3,4\n", [], {}, [("a", "A", "", "a"), ("1", "2", "3", "4")]),
        ("rowid,field0\n1,2\n", [], {}, [("rowid", "field0"), ("1", "2")]),
        ("tags\nx;y\nz\n", [], {}, [("tags",), ("x;y",), ("z",)]),
        ("a,b\n1,2\n", [], {"name": "x=[1]*.csv.gz"}, [("a", "b"), ("1", "2")]),
        ("1;2\n", [], {"types": AB, "header": False}, [("a", "b"), ("1", "2")]),
        ("", [], {"types": AB, "header": False}, [("a", "b")]),
        ("a,b,\n1,2,\n", [], {"types": AB}, [("a", "b"), ("1", "2")]),
        ('a, b\n1, "x, y"\n', [], {"delimiter": ", "}, [("a", "b"), ("1", "x, y")]),
        ("Sales,,\na,b,\n1,2,\n", [], {}, [("a", "b", ""), ("1", "2", None)]),
        ("Day,1.2.2024,,\n,,,\na,b,c,d\n1,2,3,4\n", [], {}, [("a", "b", "c", "d"), ("1", "2", "3", "4")]),
        ("a,b,,\nk,l,m,n\nw,x,y,z\n", [], {}, [("a", "b", "", ""), tuple("klmn"), tuple("wxyz")]),
        ("a,b\nk,l,\nx,y,\n", ["mode=PERMISSIVE"], {}, [("a", "b"), ("k", "l"), ("x", "y")]),
        ("B,a\n1,2\n", [], {"types": AB}, [("a", "b"), ("2", "1")]),
        ("Sales\nb,a\nx,y\n", [], {"types": AB}, [("a", "b"), ("y", "x")]),
    ],
)
def test_keys_and_options(read, content, options, keys, rows):
    assert read(content, *options, **keys) == rows


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("", "is empty, but the source says that it has a header"),
        ("a,b\n1,2,\n", "line 2 has 3 fields where the header has 2: it goes on after column 'b'"),
        ('a,b\n"1\n\n",2\n\n3\n', "line 6 has 1 field where the header has 2: it ends before column 'b'"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 2 has 3 fields"),
        ("a,b\nx,y,z\nu,v\n", "line 2 has 3 fields"),
        ("a,b\nx,y,z\n1,2,3\n4,5,6\n", "skipRows=1 if it is line 2, or skipRows=0"),
        ("name\nDoe, Jane\nRoe, Ann\n", "skipRows=1 if it is line 2, or skipRows=0"),
        ("n\n1\n2\nx,y\n3,4\n", "skipRows=3 if it is line 4, or skipRows=0"),
        ("Who,,What,\na,b,c,d\n1,2,3,4\n", "skipRows=1 if it is line 2, or skipRows=0"),
        ("a,,\nk,l,m\nx,y,z\n", "skipRows=1 if it is line 2, or skipRows=0"),
        ("a;b,c\n1;2,3\n", "could be ',' or ';'; set the source's delimiter"),
        ("tags\nx;y\nz;w\n", "could be ',' or ';'; set the source's delimiter, and skipRows=1"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3, column 'b' opens a quote that is not closed"),
        ('a,b\n1,"2" "3"\n', "line 2, column 'b' has text after its closing quote"),
        ('a,b\n1, "2,3"\n', "a quote only opens a field if no space stands before it"),
        ('a,"b\n1,2\n', "line 1: field 2 of the header opens a quote"),
        (b"a,b\n" + b"1,2\n" * 300 + b"3,\xe9\n", "line 302 is not valid UTF-8; .* option encoding"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refuses(read, content, says):
    with pytest.raises(DataError, match=says):
        read(content)


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        ("Sales report, March\na,b\n1,2\n", 1),
        ("Exported,2026-01-01\na,b\n1,2\n", 1),
        ("Report,Sales\n\na,b\n1,2\n", 2),
        ("Report,Sales\na,b\nx,2\n", 1),
        ("Sales report, March\n\na,b\nx,y\n", 2),
    ],
)
def test_a_header_that_may_be_a_title_is_warned_of(read, caplog, content, skipped):
    assert len(read(content)) == 3
    (warning,) = caplog.messages
    assert f"may be a title; set the option skipRows={skipped} if the header is line {skipped + 1}," in warning
    assert (read(content, f"skipRows={skipped}")[0], len(read(content, "skipRows=0"))) == (("a", "b"), 3)
    assert caplog.messages == [warning]


@pytest.mark.parametrize(
    "content",
    [
        "item,amount\npen,(3.00)\nink,2\n",
        "name,2025\nAnn,n/a\nBob,5\n",
        "name,age\n\nAnn,unknown\n\nBob,5\n",
        "name,age\nAnn,4\n\nBob,unknown\nCy,5\n",
        "name,city\n\nAnn,Oslo\nBob,Rome\n",
        "name, city\nAnn,Oslo\nBob,Rome\n",
    ],
)
def test_one_sign_of_a_title_is_not_enough(read, caplog, content):
    assert read(content)[0] == tuple(name.strip() for name in content.partition("\n")[0].split(","))
    assert caplog.messages == []


def test_a_row_of_units_is_warned_of(read, caplog):
    content = "item,price,area\n,$,m2\npen,5,1\nink,13,2\n"
    assert len(read(content)[1:]) == 3
    (warning,) = caplog.messages
    assert "line 2 is read as a row, but may give the units" in warning
    assert warning.endswith("set header to false, and set the option skipRows=2")
    types = {"item": "string", "price": "integer", "area": "integer"}
    assert read(content, "skipRows=2", header=False, types=types)[1:] == [("pen", 5, 1), ("ink", 13, 2)]


def test_a_header_must_fit_the_schema(read):
    with pytest.raises(DataError, match=r"line 1: .* the header lacks b, and the schema lacks c"):
        read("a,c\n1,2\n", types=AB)


def test_blank_lines_in_one_column_are_nulls_above_the_last_row(read, caplog):
    assert read('a\n\n1\n\n""\n \n\n') == [("a",), (None,), ("1",), (None,), (None,), (" ",)]
    assert "3 blank lines" in caplog.text


def test_a_spreadsheets_blank_rows_are_counted(read, caplog):
    assert read("a,b,c\r\n1,2,3\r\n,,\r\n,,4\r\n,,")[2:] == [(None,) * 3, (None, None, "4"), (None,) * 3]
    assert "2 rows with every field empty, read as nulls" in caplog.text
    assert read("a,b\n,1\n,\n2,\n")[1:] == [(None, "1"), (None, None), ("2", None)]
    assert "1 row with every field empty, read as nulls" in caplog.text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_headers_of_joined_files_are_counted(read, caplog, mark):
    assert read(f"{mark}a,b\n1,b\n" * 3)[1:] == [("1", "b"), (f"{mark}a", "b")] * 2 + [("1", "b")]
    (warning,) = caplog.messages
    assert "2 repeats of the header, read as data" in warning
    assert warning.endswith("line 3")


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ("\n<!DOCTYPE html>\n<p>Not found</p>\n", "a web page"),
        ('<?xml version="1.0"?>\n<Error/>\n', "XML"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "a Git LFS pointer"),
        ('{"error": 404}\n', "JSON"),
        ("[\n]\n", "JSON"),
    ],
)
def test_other_text_does_not_pass_for_a_table(read, content, what):
    with pytest.raises(DataError, match=f" is {what}, "):
        read(content)
    assert read(content, "skipRows=0")[0] == (content.strip().partition("\n")[0],)


def test_multi_line_off(read):
    with pytest.raises(DataError, match=r"line 2, .* multiLine=false"):
        read('a,b\n1,"x\ny"\n', "multiLine=false")


@pytest.mark.parametrize(
    ("mode", "rows", "notices"),
    [
        (
            "permissive",
            [(1, None), (2, "y"), (3, '"z'), (4, "w"), (None, "v"), (5, "u")],
            ["3 malformed rows kept", "1 value of a column read as null", "line 6, column 'a'"],
        ),
        (
            "dropMalformed",
            [(4, "w"), (5, "u")],
            ["3 malformed rows dropped", "1 row dropped", "line 6, column 'a'"],
        ),
    ],
)
def test_lenient_modes_go_on_and_count(read, caplog, mode, rows, notices):
    content = 'a,b\n1\n2,y,y\n3,"z\n4,w\nx,v\n5,"u"\n'
    assert read(content, f"mode={mode}", types={"a": "integer", "b": "string"})[1:] == rows
    assert [notice for notice in notices if notice not in caplog.text] == []


@pytest.mark.parametrize(
    ("kind", "options", "values"),
    [
        ("integer", [], {"5.0": 5, " +007 ": 7, "-2147483648": -(2**31), '""': None}),
        ("long", [], {"9007199254740993": 2**53 + 1}),
        (
            "decimal(9, 7)",
            [],
            {"1.50000000": Decimal("1.5"), "1E-7": Decimal("1e-7"), "0E-18": 0, "-.5": -0.5},
        ),
        ("double", [], {"1e3": 1000, "-Infinity": -inf, "Inf": inf, ".5": 0.5}),
        ("float", ["decimalSeparator=,"], {"1,5": 1.5, "2": 2}),
        ("boolean", [], {"TRUE": True, "false": False}),
        ("date", [], {"2024-02-29": date(2024, 2, 29)}),
        ("date", ["dateFormat=dd.MM.yyyy"], {"01.02.2024": date(2024, 2, 1)}),
        (
            "timestamp",
            [],
            {
                "2024-07-01 10:00": "2024-07-01 10:00:00+02",
                "2024-01-01T10:00:00.5Z": "2024-01-01 11:00:00.5+01",
            },
        ),
        ("timestamp", ["timestampFormat=d/M/yyyy H:mm"], {"1/2/2024 3:04": "2024-02-01 03:04:00+01"}),
    ],
)
def test_declared_types(read, kind, options, values):
    rows = read("\n".join(["x", *values]), *options, types={"x": kind}, delimiter=";")
    assert rows[1:] == [(value,) for value in values.values()]


def test_nan_is_a_double(read):
    assert repr(read("x\nNaN\n", types={"x": "double"})[1]) == "(nan,)"


@pytest.mark.parametrize(
    ("kind", "values", "says"),
    [
        ("integer", ["1.5"], "it has a fraction"),
        ("integer", ["1_0"], "it is not a plain number"),
        ("integer", ["0x10"], "it is not a plain number"),
        ("long", ["1.23457E+11"], "it has an exponent"),
        ("byte", ["128"], "it is out of range"),
        ("decimal(5, 2)", ["1.005"], "it has 3 decimal places"),
        ("decimal(5, 2)", ["1.5E-2"], "would be rounded"),
        ("float", ["1e40"], "it is out of range"),
        ("double", ["1_0"], "it is not a plain number"),
        ("double", ["N/A"], "the option nullValue"),
        ("double", ["1,5", "2", "3", "4,25"], "decimal comma; set the option decimalSeparator=,"),
        ("double", ["1,234.50"], "separators between its thousands"),
        ("double", ["#DIV/0!"], "a spreadsheet's error"),
        ("double", ["(3.10)"], "in brackets"),
        ("double", ["3.10-"], "a trailing minus sign"),
        ("double", ["\u22123.10"], "a dash for a minus sign"),
        ("integer", ["\uff11\uff12"], "full-width"),
        ("double", ["$12.50"], "a currency sign, which replace() in a select source can mend once"),
        ("integer", ["12 kg"], "with a unit"),
        ("date", ["45306"], "a spreadsheet's serial date"),
        ("boolean", ["yes"], "true or false"),
        ("date", ["2023-02-29"], "there is no such day"),
        ("date", ["2023-2-3"], "dateFormat=yyyy-M-d"),
        ("date", ["01/02/2024", "13/02/2024"], "day first; set the option dateFormat=d/M/yyyy."),
        ("date", ["01/02/2024"], "dateFormat=d/M/yyyy or dateFormat=M/d/yyyy"),
        ("date", ["2024-01-02 10:00"], "declare the column a timestamp"),
        ("timestamp", ["31.01.2024 10:00"], "timestampFormat=d.M.yyyy H:mm."),
    ],
)
def test_a_bad_value_is_described_but_not_shown(read, kind, values, says):
    content = 'note;x\n\n"one\ntwo";' + "\nnote;".join(values)
    with pytest.raises(DataError, match="line 4, column 'x' does not fit the type") as raised:
        read(content, types={"note": "string", "x": kind})
    message = str(raised.value).partition("in.csv")[2]
    assert says in message
    assert values[0] not in message


CELLS = st.lists(st.sampled_from(["a", "é", " ", '"', ",", ";", "\\", "\n", "\r\n", "\r", "\t"]), max_size=4).map(
    "".join
)
TABLES = st.lists(st.tuples(CELLS, CELLS), max_size=5)


@settings(derandomize=True, max_examples=150)
@given(TABLES, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_tables_come_back(read, table, delimiter, line_end, quote_all):
    lines = []
    for row in [("a", "b"), *table]:
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerow(row)
        lines.append(text.getvalue().removesuffix("\r\n") + line_end)
    expected = [("a", "b"), *((a or None, b or None) for a, b in table)]
    assert read("".join(lines), delimiter=delimiter) == expected


@settings(derandomize=True, max_examples=60)
@given(TABLES)
def test_tables_come_back_as_spark_escapes_them(read, table):
    def quoted(cell):
        return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'

    content = "a,b\n" + "".join(f"{quoted(a)},{quoted(b)}\n" for a, b in table)
    assert read(content, escape="\\", delimiter=",")[1:] == [(a or None, b or None) for a, b in table]


@settings(derandomize=True, max_examples=15)
@given(st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(-9, 4), st.sampled_from("fE")), max_size=40))
def test_decimals_are_exact_or_refused(read, parts):
    texts = [format(Decimal(digits).scaleb(exponent), style) for digits, exponent, style in parts]
    rows = read("\n".join(["x", *texts]), "mode=PERMISSIVE", types={"x": "decimal(8, 3)"})
    numbers = map(Decimal, texts)
    assert rows[1:] == [(x if abs(x) < 10**5 and x == round(x, 3) else None,) for x in numbers]
