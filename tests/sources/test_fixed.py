"""Fixed-width files."""

import gzip
from datetime import date
from decimal import Decimal

import pytest

import checkmill
from checkmill.errors import ConfigError, DataError
from tests.support.files import reading, write

pytestmark = pytest.mark.usefixtures("project")
read = pytest.fixture(scope="module")(reading)

SHORT = {"kind": "fixedShort", "schema": ["a:2", "b : 3"]}
FULL = ["id integer 3", "price decimal(5,2) 6", "day date 8"]


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("07abc\n 1 x \n", [], [("07", "abc"), ("1", "x")]),
        ("Жу😀é,\n", [], [("Жу", "😀é,")]),
        ('"a"b\\\n', [], [('"a', '"b\\')]),
        ("1\n12\n123\n", [], [("1", None), ("12", None), ("12", "3")]),
        ("12345    \n", [], [("12", "345")]),
        ("\ufeff12345\r\n67890", [], [("12", "345"), ("67", "890")]),
        ("12345\r67890\r", [], [("12", "345"), ("67", "890")]),
        (gzip.compress(b"12345\n", mtime=0), [], [("12", "345")]),
        ("Жукаб\n".encode("cp1251"), ["encoding=windows-1251"], [("Жу", "каб")]),
        (" 1 x \n", ["trim=false"], [(" 1", " x ")]),
        ("A long title\n#no\n1 NA \n", ["skipRows=1", "comment=#", "nullValue=NA"], [("1", None)]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_reads_without_a_word(read, caplog, content, options, rows):
    write({"in": content})
    assert read("fixed", "in", *options, schema=SHORT) == [("a string", "b string"), *rows]
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("content", "options", "rows", "notice"),
    [
        ("1\n\n2\n\n", [], [("1", None), ("2", None)], "2 blank lines of in skipped"),
        (
            "a B\n1\n",
            [],
            [("a", "B"), ("1", None)],
            "holds the schema's names; if it is no row, set the option skipRows=1",
        ),
        ("123456\n1\n", ["mode=PERMISSIVE"], [("12", "345"), ("1", None)], "1 malformed row kept"),
        ("123456\n1\n", ["mode=DROPMALFORMED"], [("1", None)], "1 malformed row dropped"),
        ("", [], [], "in is empty"),
        (
            "1\n  ",
            [],
            [("1", None), (None, None)],
            "1 row with every field empty, read as nulls. The first: in, line 2",
        ),
        ("1\n", ["sep=;"], [("1", None)], "the option sep has no effect"),
    ],
)
def test_reads_with_a_notice(read, caplog, content, options, rows, notice):
    write({"in": content})
    assert read("fixed", "in", *options, schema=SHORT)[1:] == rows
    assert notice in caplog.text


def test_declared_types_over_a_folder(read):
    write({"d/k=1/0": "007  1,5020260131\n", "d/k=2/0": " -1\n"})
    rows = read("fixed", "d", "decimalSeparator=,", "dateFormat=yyyyMMdd", schema=FULL)
    assert rows[0] == ("id integer", "price decimal(5, 2)", "day date", "k integer")
    assert rows[1:] == [(7, Decimal("1.5"), date(2026, 1, 31), 1), (-1, None, None, 2)]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("  1\n1.5\n", "in, line 2, column 'id' does not fit the type integer: it has a fraction"),
        ("  1\n" + " " * 17 + "x\n", "in, line 2, column 'day' has text after it; the schema's widths add up to 17"),
        (b"\xe9\n", "line 1 is not valid UTF-8"),
    ],
)
def test_refuses_though_no_column_is_read(read, content, says):
    write({"in": content})
    with pytest.raises(DataError, match=says):
        read("fixed", "in", schema=FULL, only=[])


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"kind": "fixedShort", "schema": ["a"]}, 'expected "name:width"'),
        ({"kind": "fixedShort", "schema": ["a:0"]}, "a width of at least 1"),
        ({"kind": "fixedShort", "schema": ["a:1", "a:2"]}, "listed 2 times"),
        ({"kind": "fixedFull", "schema": [{"name": "a", "type": "string"}]}, "width"),
        ({"kind": "delimited", "schema": [{"name": "a", "type": "string"}]}, "takes fixedFull or fixedShort"),
    ],
)
def test_a_schema_needs_widths(schema, says):
    source = {"id": "f", "kind": "fixed", "path": "in", "schema": "s"}
    metrics = {"regular": {"rowCount": [{"id": "m", "source": "f"}]}}
    with pytest.raises(ConfigError, match=says):
        checkmill.run(
            {"jobId": "j", "schemas": [{"id": "s"} | schema], "sources": {"file": [source]}, "metrics": metrics}, {}
        )
