"""What `csv` cannot do by itself: long delimiters, escapes that are text elsewhere, broken quotes and long fields."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.tokenizer import Flaw, Tokenizer

DIALECTS = [
    Dialect(delimiter, quote, escape, "", True)
    for delimiter in (",", "||", "§")
    for quote, escape in (('"', ""), ('"', "\\"), ("^", "]"))
]
PIECES = st.sampled_from(
    ["{delimiter}", "{quote}", "{escape}", "\\", '"', "a", " ", "\0", "\n", "\r\n", "\u2028", "😀"]
)
CELLS = st.lists(st.tuples(st.lists(PIECES, max_size=5).map("".join), st.booleans()), min_size=2, max_size=4)


def records(text, dialect=DIALECTS[0]):
    return list(Tokenizer(enumerate(io.StringIO(text, newline=""), 1), dialect))


def written(value, is_quoted, dialect):
    quote, escape = dialect.quote, dialect.escape
    if not (is_quoted or value.startswith(quote) or dialect.delimiter in value or "\n" in value):
        return value
    return quote + value.replace(escape, escape * 2).replace(quote, (escape or quote) + quote) + quote


@settings(max_examples=300)
@given(st.sampled_from(DIALECTS), CELLS, st.booleans())
def test_values_come_back_even_beside_a_broken_field(dialect, cells, is_broken):
    values = [template.format(**vars(dialect)) for template, _ in cells]
    fields = [written(value, is_quoted, dialect) for value, (_, is_quoted) in zip(values, cells, strict=True)]
    broken = [f"{dialect.quote}a{dialect.quote}b"] * is_broken
    (record,) = records(dialect.delimiter.join(fields + broken) + "\n", dialect)
    assert (record.fields, record.flaw) == (values + broken, (len(values), Flaw.STRAY) if is_broken else None)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('"a "b" c","x,y"\n', [['"a "b" c"', "x,y"]]),
        ('1,"open,2\n3,4\n', [["1", '"open', "2"], ["3", "4"]]),
        ('1,"open\n\n2,3\n4,"x\ny"\n', [["1", '"open'], [], ["2", "3"], ["4", "x\ny"]]),
    ],
)
def test_broken_quotes_spoil_only_their_field(text, rows):
    assert [record.fields for record in records(text)] == rows


def test_a_long_field_is_read_and_the_hosts_limit_stays():
    assert records(f'1,"{"x" * 200_000}"')[0].fields == ["1", "x" * 200_000]
    assert csv.field_size_limit() == 131_072
