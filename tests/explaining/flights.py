"""A timetable in which every combination of the columns is equally common."""

from datetime import date, timedelta
from itertools import count, product

import pyarrow as pa

import checkmill

LAST_DAY = date(2026, 3, 3)
COLUMNS = ["origin", "carrier", "gate"]


def flights(days=(0,), copies=5):
    """So many days before the last. Each has 3 origins, 4 carriers and 5 gates, and so 60 rows for each copy."""
    ids = count()
    cells = product(days, range(copies), ["EWR", "JFK", "LGA"], ["AA", "B6", "EV", "UA"], range(5))
    return [
        {"id": next(ids), "day": LAST_DAY - timedelta(day), "copy": copy, "origin": origin, "carrier": carrier}
        | {"gate": gate, "tail": "N1", "miles": 100 + 10 * copy}
        for day, copy, origin, carrier, gate in cells
    ]


def table(rows):
    return pa.Table.from_pylist(rows)


def changed(rows, where, **cells):
    return [row | cells if where(row) else row for row in rows]


def connections_to(database):
    return {"db": {"kind": database.kind} | {key: value for key, value in database.connection.items() if key != "id"}}


def check(rows, *rules, by=COLUMNS, settings=None, **keys):
    given = {"explainBy": by, "rules": list(rules), **keys}
    return checkmill.check(table(rows), given, settings, reference_date=LAST_DAY)


def segments(result, check_id=None):
    """Those of a check, which must have failed. By default, of the only one."""
    (own,) = (each for each in result.checks if check_id in (None, each.check_id))
    assert own.status == "Failure", own.message
    return [dict(each.segment) for each in own.explanation]


def texts(result):
    return [one.text for each in result.checks for one in each.explanation]
