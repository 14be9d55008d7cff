"""Arrow parses the plain blocks of large files, and the tokenizer the rest. A user must not be able to tell."""

import csv
import gzip
import io
import logging
from logging.handlers import BufferingHandler

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.errors import DataError
from checkmill.sources.delimited.duckdb import blocks, plain, reader
from tests.support.files import reading, write

read = pytest.fixture(scope="module")(reading)


@pytest.fixture(scope="module")
def both(read, tmp_path_factory):
    """Gives the rows or the error, the warnings, and whether all was read in blocks. Blocks are a line or two long."""

    def outcome(fewest, *arguments, **keys):
        log, said = logging.getLogger("checkmill"), BufferingHandler(10**6)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reader, "_LARGE", fewest)
            patch.setattr(reader, "_PARTS_OF_QUERY", 2)
            patch.setattr(blocks, "_BLOCK", 3)
            patch.setattr(plain, "_BYTES_OF_PART", 16)
            patch.setattr(reader, "copy_rows", lambda *given: tokenized.append(given) or copy_rows(*given))
            patch.setattr(log, "handlers", [said])
            tokenized = []
            try:
                found = read(*arguments, **keys)[1:]
            except DataError as error:
                found = str(error)
        return found, [each.getMessage() for each in said.buffer], not tokenized

    copy_rows = reader.copy_rows

    def both(files, *options, kind="delimited", **keys):
        folder = tmp_path_factory.mktemp("large")
        write(
            {folder / name: content for name, content in (files if isinstance(files, dict) else {"in": files}).items()}
        )
        large, small = (outcome(fewest, kind, folder, *options, **keys) for fewest in (0, 10**9))
        assert large[:2] == small[:2]
        return large

    return both


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("a,b\n007,\n\n\n x ,y", [], [("007", None), (" x ", "y")]),
        ("a,b\r1,2\r\n3,4\n5,6\r", [], [("1", "2"), ("3", "4"), ("5", "6")]),
        ('a,b\n"1,\n\n2","say ""hi"""\n"",x\n', [], [("1,\n\n2", 'say "hi"'), (None, "x")]),
        ('a,b\n5" disk,C:\\new\n1,2\n', [], [('5" disk', "C:\\new"), ("1", "2")]),
        ('a,b\nNA,"NA"\nNULL,nan\n', ["nullValue=NA"], [(None, None), ("NULL", "nan")]),
        ("Sales, by day\n\na;b\n1,5;x\n", ["decimalSeparator=,"], [("1.5", "x")]),
        ("\ufeffa,b\n\ufeffé,ж\n", [], [("\ufeffé", "ж")]),
        ("a\tb\né\tж\n".encode("utf-16"), [], [("é", "ж")]),
        ("\ufeffa,b\né,€\n".encode(), ["encoding=UTF-8"], [("é", "€")]),
        ("\ufeffa,b\né,€\n".encode("utf-16-le"), ["encoding=UTF-16LE"], [("é", "€")]),
        ("a,b\né,€\n".encode("cp1252"), ["encoding=windows-1252"], [("é", "€")]),
        (gzip.compress(b"a,b\n1,2\n"), [], [("1", "2")]),
        ("# by hand\na,b\n1,#2\n", ["comment=#"], [("1", "#2")]),
        ("a,b\n", [], []),
        ('a,b\n1,2\n3,"4\n"\n\nTotal,6\r\nend "\n \n\n', ["skipFooter=2"], [("1", "2"), ("3", "4\n")]),
        (b"caf\xe9\na,b\n1,2\nfin\xe9", ["skipRows=1", "skipFooter=1"], [("1", "2")]),
        ("a\n1\n\n\n2\n3\n\n", [], [("1",), (None,), (None,), ("2",), ("3",)]),
        (
            'a,b\n1,2\n3\n5" disk,"x\ny\nz"\n6,7',
            ["mode=DROPMALFORMED"],
            [("1", "2"), ('5" disk', "x\ny\nz"), ("6", "7")],
        ),
    ],
)
def test_files_that_arrow_reads(both, content, options, rows):
    found, _, by_arrow = both(content, *options)
    assert (found, by_arrow) == (rows, True)


@pytest.mark.parametrize(
    ("content", "options", "says"),
    [
        ("a,b\n1,2\n3,4,\n", [], "line 3 has 3 fields"),
        ('a,b\n1,2\n"3"x,4\n', [], "has text after its closing quote"),
        ('a,b\n1,2\n3,"4', [], "opens a quote that is not closed"),
        ('a,b\n1,"2\n3"\n', ["multiLine=false"], "remove the option multiLine=false"),
        ("a,b\n1,2\n,\n", [], "1 row with every field empty"),
        ('a,b\n1,2\n"",""\n', [], "1 row with every field empty"),
        ("a,b\n1,2\na,b\n", [], "1 repeat of the header"),
        ("a,b\n1,2\na,b", [], "1 repeat of the header"),
        ('a,b\n1,2\n"a","b"\n', [], "1 repeat of the header"),
        ('"a","b"\n1,2\na,b\n', [], "1 repeat of the header"),
        ("a,b\r\n1,2\r\na,b\n3,4\n", [], "1 repeat of the header"),
        ("a\n1\n\n2\n", [], "1 blank line"),
        ("a,b\nx,2\ny,3\nTotal,5\n", [], "line 4 holds the total"),
        (b"a,b\n" + b"1,%050d\n" % 2 * 400 + b"1,\xe9\n", [], "line 402 is not valid UTF-8"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_what_is_odd_is_told(both, content, options, says):
    found, warnings, _ = both(content, *options, only=["a"])
    assert says in str([found, warnings])


def test_the_tokenizer_is_given_only_the_odd_block(both, monkeypatch):
    given, table_of = [], plain._Parser.table_of
    monkeypatch.setattr(
        plain._Parser,
        "table_of",
        lambda self, rows: table_of(self, (given.append(each.fields) or each for each in rows)),
    )
    rows, warnings, _ = both("a,b\n" + "1,2\n\n" * 20 + "3,4,5\n" + "6,7\n" * 20, "mode=PERMISSIVE")
    assert (len(rows), given) == (41, [["3", "4"]])
    assert "line 42 has 3 fields" in warnings[0]


def test_a_value_that_does_not_fit_is_found_by_its_line(both):
    files = {"0": "a,b\n1,x\n2,y\n", "1": "a,b\n3,x\n\n4.5,y\n6,z\n"}
    assert "1, line 4, column 'a' does not fit" in both(files, schema=["a long", "b string"], only=["b"])[0]
    rows, _, by_arrow = both(files, "mode=DROPMALFORMED", schema=["a long", "b string"])
    assert (rows, by_arrow) == ([(1, "x"), (2, "y"), (3, "x"), (6, "z")], True)


def test_rows_keep_their_partitions_and_order_around_an_odd_file(both):
    files = {f"k={n}/in": f"a,b\n{n},x\n{n}{n},y\n" + ",\n" * (n == 3) for n in range(6)}
    rows = [row for n in range(6) for row in [(f"{n}", n), (f"{n}{n}", n), (None, n)][: 2 + (n == 3)]]
    assert both(files, only=["a", "k"])[0] == rows
    assert len(both(files, only=[])[0]) == 13


def test_a_file_that_is_emptied_meanwhile_is_named(read, tmp_path, monkeypatch):
    write({(path := tmp_path / "in"): "a,b\n1,2\n3\n"})
    monkeypatch.setattr(reader, "_LARGE", 0)
    monkeypatch.setattr(blocks, "_BLOCK", 3)
    monkeypatch.setattr(plain._Parser, "parse", lambda _, block: (block.place and path.write_text("")) or block)
    with pytest.raises(DataError, match="in changed while it was being read"):
        read("delimited", path)


CELLS = st.text('x, "\n\r\té', max_size=4)


@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS.filter(bool), CELLS), max_size=4), st.sampled_from(",\t"), st.booleans())
def test_sound_tables_come_back_through_arrow(both, table, delimiter, quote_all):
    text = io.StringIO(newline="")
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("a", "b"), *table])
    rows, _, by_arrow = both(text.getvalue(), "skipRows=0", delimiter=delimiter)
    assert (rows, by_arrow) == ([(a, b or None) for a, b in table], True)


@settings(max_examples=150)
@given(
    st.sampled_from(["a,b\n", "a,b\r\n", "a\r\n"]),
    st.lists(st.sampled_from(["x,x\n", '"x"', *'x ",\n\r\\#']), max_size=16).map("".join),
    st.sampled_from(["mode=FAILFAST", "mode=PERMISSIVE", "mode=DROPMALFORMED"]),
    st.sets(st.sampled_from(["escape=\\", "comment=#", "multiLine=false", "skipFooter=2"])).map(sorted),
)
def test_any_text_gives_the_same_either_way(both, header, body, mode, options):
    assert both(header + body, mode, *options, delimiter=",")[0] is not None


@settings(max_examples=80)
@given(
    st.text('xé ",\t\xa0\n\r\\\x01', max_size=10),
    st.sampled_from(["trim=true", "trim=false", "nullValue=x", "mode=PERMISSIVE", "skipFooter=1"]),
)
def test_any_text_of_fixed_width_gives_the_same_either_way(both, text, option):
    assert both("xy\nxy\n" + text, option, kind="fixed", schema=["a string 1", "b string 2"])[0]
