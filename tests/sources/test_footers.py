"""Rows of totals at the end of a file, and the option that leaves them out."""

import gzip
import re

import pytest

from checkmill.errors import DataError
from tests.support.files import reading, write

read = pytest.fixture(scope="module")(reading)
pytestmark = pytest.mark.usefixtures("project")

TABLE = "item,kind,amount\npen,a,5\nink,b,13\n"
ROWS = [("pen", "a", "5"), ("ink", "b", "13")]
WIDTHS = ["item string 4", "amount integer 5"]


def totals_in(caplog):
    return re.findall(r"(\S+, line \d+) holds the total of the rows above it, .* skipFooter", caplog.text)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (TABLE + "Total,,18\n", 4),
        (TABLE + '\n,"Grand total (2 items):",18.00', 5),
        (TABLE + "ИТОГО,,18\n,,\nSource: the shop,,\n\n", 4),
        ('item,amount\r\npen,"$1,200.50"\r\nink,($0.50)\r\nTOTALS,"$1,200.00"\r\n', 4),
        ("item;amount\npen;1.200,5\nink;0,75\nSumme;1.201,25\n".encode("utf-16"), 4),
        (gzip.compress(("item,amount\n" + "pen,0.1\n" * 20_000 + "Sum,2000\n").encode(), mtime=0), 20_002),
        (TABLE + "Total,,19\n", None),
        (TABLE + "cap,c,18\n", None),
        (TABLE + "Summer hat,c,18\n", None),
        (TABLE + "Total,,18\ncap,c,0\n", None),
        ("item,amount\npen,0\nTotal,0\n", None),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_a_last_row_that_adds_up_the_others_is_warned_of(read, caplog, content, line):
    write({"in.csv": content})
    read("delimited", "in.csv", only=["item"])
    assert totals_in(caplog) == ([f"in.csv, line {line}"] if line else [])


def test_a_total_is_found_in_any_file_of_a_folder(read, caplog):
    write({"days/1.csv": TABLE, "days/2.csv": TABLE + "Total,,18\n", "days/3.csv": TABLE})
    assert len(read("delimited", "days")[1:]) == 7
    assert totals_in(caplog) == ["days/2.csv, line 4"]


def test_a_fixed_width_file_has_both_the_warning_and_the_option(read, caplog):
    write({"in.txt": "pen     5\nink    13\nSum    18\n"})
    assert read("fixed", "in.txt", "skipFooter=1", schema=WIDTHS)[1:] == [("pen", 5), ("ink", 13)]
    assert caplog.messages == []
    read("fixed", "in.txt", schema=WIDTHS)
    assert totals_in(caplog) == ["in.txt, line 3"]


@pytest.mark.parametrize(
    ("footer", "lines"),
    [
        (b"Total,,18", 1),
        (b"Total,,18\r\n\r\n  \r\n", 1),
        (b"\nTotal,,18\n", 1),
        (b'Total,18\n\n"Made by \xff\n', 3),
        (b"", 0),
    ],
)
def test_a_footer_is_left_out_of_every_file(read, caplog, footer, lines):
    content = TABLE.encode() + footer
    write(
        {"days/1.csv": content, "days/2.csv.gz": gzip.compress(content), "days/3.csv": b"item,kind,amount\n" + footer}
    )
    assert read("delimited", "days", f"skipFooter={lines}")[1:] == ROWS * 2
    assert caplog.messages == []


@pytest.mark.parametrize("footer", ["Total,18\n", "(2 rows)\n"])
def test_a_short_footer_is_refused_with_the_remedy(read, footer):
    write({"in.csv": TABLE + footer})
    with pytest.raises(DataError, match=r"line 4 has .* if it is a footer, set the option skipFooter"):
        read("delimited", "in.csv")


def test_a_total_that_does_not_fit_the_schema_is_refused_with_the_remedy(read):
    write({"in.csv": "id,amount\n1,5\n2,13\nTotal,18\n"})
    with pytest.raises(DataError, match=r"line 4, column 'id' .* if it is a row of totals, set the option skipFooter"):
        read("delimited", "in.csv", schema=["id integer", "amount integer"])


def test_a_footer_that_takes_the_header_is_an_error(read):
    write({"in.csv": TABLE})
    with pytest.raises(DataError, match="is empty without the lines of skipFooter"):
        read("delimited", "in.csv", "skipFooter=3")
