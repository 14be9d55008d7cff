"""How a file's bytes become text, and what is said of those that are none."""

import gzip
import io
import random
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import fastavro
import pyarrow as pa
import pytest

from checkmill.errors import DataError
from tests.support.files import content, reading, write

pytestmark = pytest.mark.usefixtures("project")
read = pytest.fixture(scope="module")(reading)
TEXTS = {"delimited": "имя,счёт\nЖук,1\n", "json": '{"имя": "Жук", "счёт": "1"}\n'}
ROWS = [("имя string", "счёт string"), ("Жук", "1")]


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_needs_no_option_and_refutes_a_wrong_one(read, kind, encoding):
    marked = ("\ufeff" + TEXTS[kind]).encode(encoding)
    write({"in": marked, "packed": gzip.compress(marked)})
    assert (
        read(kind, "in")
        == read(kind, "packed", f"encoding={encoding}")
        == read(kind, "in", f"encoding={encoding}")
        == ROWS
    )
    for wrong in ("windows-1251", "UTF-16BE" if encoding == "utf-16-le" else "UTF-16LE"):
        if (encoding, wrong) != ("utf-32-le", "UTF-16LE"):  # the one's mark starts with the other's
            with pytest.raises(DataError, match=f"starts with the byte order mark of {encoding[:6].upper()}"):
                read(kind, "in", f"encoding={wrong}")


@pytest.mark.parametrize(
    ("data", "options", "rows"),
    [
        ("a\né\n".encode("utf-16-le"), [], [("a string",), ("é",)]),
        ("a\né\n".encode("utf-16-be"), ["encoding=UTF-16"], [("a string",), ("é",)]),
        ("一\né\n".encode("utf-16-le"), ["encoding=UTF-16LE"], [("一 string",), ("é",)]),
        (b"BZh91\nx\n", [], [("BZh91 string",), ("x",)]),
        (b"BMI\n\xe9\n", ["encoding=windows-1252"], [("BMI string",), ("é",)]),
        (b"ORC\nx\0y\n", [], [("ORC string",), ("x\0y",)]),
        (b"name\n\0x\n", [], [("name string",), ("\0x",)]),
        (b"name\nx\0\0\0\0\0\n", ["encoding=UTF-8"], [("name string",), ("x\0\0\0\0\0",)]),
        (b"\x50\x2a\x4d\x18\4\0\0\0size" + pa.compress(b"a\nx\n", "zstd", asbytes=True), [], [("a string",), ("x",)]),
    ],
    ids=["UTF-16", "of either order", "as named", "not bzip2", "no bitmap", "not ORC", "NUL", "NULs", "by pzstd"],
)
def test_text_without_a_mark(read, data, options, rows):
    write({"in.gz": data})
    assert read("delimited", "in.gz", *options) == rows


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "a\n1\n")
    return file.getvalue()


def others():
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    fastavro.writer(avro := io.BytesIO(), "string", ["x"])
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (a)")
        database = connection.serialize()
    return {
        "compressed twice": gzip.compress(gzip.compress(b"a\n1\n")),
        "a zip archive": zipped("a.csv"),
        "a tar archive": gzip.compress(tar.getvalue()),
        "an Excel workbook .xlsx": zipped("[Content_Types].xml", "_rels/.rels", "xl/workbook.xml"),
        "an Excel workbook .xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(512, b"\0") + b"\t\b\x10\0\0\6\5\0" * 9,
        "a SQLite database": database,
        "a Parquet file": content("parquet", {"a": [1]}),
        "an ORC file": content("orc", {"a": [1]}),
        "an Avro file": avro.getvalue(),
        "not UTF-8 text. If it is text, set the option encoding": TEXTS["delimited"].encode("utf-16-le"),
        "not UTF-8 text.* if it is Parquet": content("parquet", {"a": [1]})[:-9],
        "not UTF-8 text": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(1).randbytes(900),
        "not text: it is filled with zero bytes": bytes(5000),
    }


@pytest.mark.parametrize("kind", TEXTS)
def test_what_is_not_text_is_named(read, kind):
    for says, data in others().items():
        write({"in": data})
        with pytest.raises(DataError, match=f"^in is {says}"):
            read(kind, "in", "mode=PERMISSIVE")


def test_zeros_are_no_text_in_any_encoding(read):
    write({"in": bytes(8)})
    with pytest.raises(DataError, match="filled with zero bytes"):
        read("json", "in", "encoding=ISO-8859-1", "mode=PERMISSIVE")


def test_a_byte_order_that_nothing_shows_is_asked_for(read):
    write({"in": TEXTS["delimited"].encode("utf-16-le")})
    with pytest.raises(DataError, match="as in encoding=UTF-16LE"):
        read("delimited", "in", "encoding=UTF-16")


def test_folders_that_are_not_utf8_stay_apart(read):
    write({f"d/k={name}/0": "a\n1\n" for name in ("%C3%A9", "%E8", "%E9")})
    assert read("delimited", "d", only=["k"])[1:] == [("é",), (r"\xe8",), (r"\xe9",)]


def test_a_plain_file_loads_no_library_for_other_files():
    script = "import checkmill, sys; assert not checkmill.run('job.conf', {}).problems; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"filetype", "xopen", "wcmatch", "fsspec"}.isdisjoint(loaded)
