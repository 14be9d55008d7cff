"""DuckDB's quick spellings give what the plain ones do."""

from contextlib import closing
from datetime import UTC

import pytest

from checkmill.compute.duckdb.primitives import DuckDBPrimitives
from checkmill.compute.duckdb.session import Session
from checkmill.compute.primitives import Primitives
from checkmill.settings import EngineSettings
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import call, column, sql

PIECES = ["", *"01.eE+-_ \t\x0bxdf,\0\xa0١", "inf", "Infinity", "nan", "e999"]
TEXTS = """
select a || b || c || d as t from unnest($all) a(a), unnest($all) b(b), unnest($all) c(c), unnest($all) d(d)
union all select null
"""


@pytest.fixture(scope="module")
def differences():
    """The texts, of all that have up to four pieces, on which two ways disagree."""
    with closing(Session(EngineSettings(), UTC)) as session:
        primitives = DuckDBPrimitives(session)
        session.connection.execute(f"create table texts as {TEXTS}", {"all": PIECES})
        query = "select t from texts where $quick is distinct from $plain"
        yield lambda quick, plain: session.fetch(
            sql(query, quick=quick(primitives, column("t")), plain=plain(primitives, column("t")))
        )


def test_a_number_is_only_what_the_regex_takes(differences):
    assert differences(DuckDBPrimitives.number, Primitives.number) == []


@pytest.mark.parametrize("domain", [["1"], ["", "01", "x"], [f"{n:b}" for n in range(40)]])
def test_a_domain_of_any_length(differences, domain):
    quick, plain = (
        lambda primitives, text, kind=kind: kind.is_among(primitives, text, domain)
        for kind in (DuckDBPrimitives, Primitives)
    )
    assert differences(quick, plain) == []


@pytest.mark.parametrize("pattern", ["", "0|01|", "1|10", "[01]*?", r"(?i)E\d+?x?", "[^0]{0,2}1?"])
def test_a_whole_match(differences, pattern):
    regex = parse_regex(pattern)
    found = differences(
        lambda primitives, text: primitives.matches(text, regex, whole=True),
        lambda _, text: call("regexp_full_match", text, regex.re2.whole),
    )
    assert found == []
