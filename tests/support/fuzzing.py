"""What the parsers must do with any text: work, or raise an error that is meant for the user.

`python -m tests.support.fuzzing NAME -max_total_time=60` fuzzes one by coverage. That needs `pip install atheris`.
"""

import sys
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from checkmill.databases import database_for
from checkmill.databases.connector import Login
from checkmill.syntax.addresses import AddressError
from checkmill.syntax.dates import date_pattern
from checkmill.syntax.durations import parse_duration
from checkmill.syntax.formulas import UndefinedError, parse_formula
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.types import parse_type

ZONE = ZoneInfo("Europe/Berlin")
MOMENT = datetime(2026, 10, 25, 2, 30, 1, 2, ZONE)


def parsed(parse, text, *naming):
    """None if the text is refused in the parser's own words, and not in those of something beneath it."""
    try:
        return parse(text)
    except ValueError as error:
        assert any(words in str(error) for words in naming), error
        return None


def formula(text):
    for condition in (False, True):
        if found := parsed(lambda text, c=condition: parse_formula(text, condition=c), text, "formula"):
            assert isinstance(found.plain_text, str) and isinstance(found.constants, list)
            for value in (0.0, -2.5, 1e308, float("inf")):
                with suppress(UndefinedError):
                    assert isinstance(found.evaluate(lambda _, value=value: value), bool if condition else float)


def duration(text):
    if found := parsed(parse_duration, text, "is not a duration", "is longer than"):
        assert found.after(MOMENT).tzinfo == ZONE


def pattern(text):
    text, _, cell = text.partition("|")
    if found := parsed(date_pattern, text, "is not a date pattern"):
        assert found.truncate(MOMENT) <= MOMENT
        for each in (found.format(MOMENT), cell):
            parsed(lambda each: found.parse(each, ZONE), each, "is not a date in the pattern")


def url(text):
    """It connects to nothing."""
    for kind in ("postgres", "mysql", "mssql", "oracle", "h2", "sqlite"):
        with suppress(AddressError):
            assert "hunter2" not in str(database_for(kind, None).connector(Login(text, "me", "hunter2")))


def type_or_regex(text):
    parsed(parse_type, text, "type", "decimal")
    parsed(parse_regex, text, "regex")


TARGETS = {
    formula: (
        "if ({{ a }} > 1 && not(true)) ln({{ b }}) ^ -2 else round(1e308 * 10) / max(0, .5)",
        "case when {{a}} <> 0 || false then exp(999) - floor(sqrt(2)) else abs(-1) end >= 1",
    ),
    duration: ("14d", " -1.5 hours", "365999 days", "999999999999999999999999ns"),
    pattern: (
        "yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX|0001-01-01T00:00:00+18:00",
        "EEE, d MMM yy h:mm a Z|x",
        "uuuuDDD Q|2024366 4",
    ),
    url: (
        "db.example:5432/dq?sslmode=require&connectTimeout=5&currentSchema=a%20b",
        "[::1]:1433;databaseName=dq;encrypt=true;loginTimeout=3",
        "~nobody-at-all/dq",
        "db.example:3306/dq?useSSL=false&socketTimeout=1000",
    ),
    type_or_regex: ("decimal(10, 2)", r"(?i)^(?<a>[a-z&&[^b]]\p{L}{2,3}+)\k<a>\Q.\E\x{41}$"),
}

if __name__ == "__main__":
    import atheris

    (target,) = (each for each in TARGETS if each.__name__ == sys.argv[1])
    atheris.instrument_all()
    atheris.Setup(sys.argv[1:], lambda data: target(data.decode(errors="replace")))
    atheris.Fuzz()
