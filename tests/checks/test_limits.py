from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import checkmill
from checkmill.checks.limits import parse_limit
from checkmill.errors import ConfigError

TABLE = pa.table({"v": [None] * 7 + [1] * 93, "g": ["a"] * 6 + ["b"] * 94})


def judged(kind, metric="nullRows", table=TABLE, by=None, **keys):
    regular = {metric: [{"id": "m", "source": "t", "columns": ["v"], "groupBy": by}]}
    job = {
        "jobId": "j",
        "metrics": {"regular": regular},
        "checks": {"snapshot": {kind: [{"id": "c", "metric": "m", **keys}]}},
    }
    return checkmill.run(job, {}, sources={"t": table}).checks[0]


@pytest.mark.parametrize(
    ("limits", "status", "is_critical", "message"),
    [
        ({}, "Failure", True, "7 of 100 rows fail; none may."),
        ({"warn": 0}, "Failure", False, "7 of 100 rows fail; none may."),
        ({"fail": 7}, "Success", True, "7 of 100 rows fail; at most 7 may."),
        ({"fail": "7%"}, "Success", True, "7 of 100 rows (7%) fail; at most 7% may."),
        ({"fail": "6.99 %"}, "Failure", True, "7 of 100 rows (7%) fail; at most 6.99% may."),
        ({"warn": 5, "fail": 6}, "Failure", True, "7 of 100 rows fail; at most 6 may."),
        ({"warn": 6, "fail": 7}, "Failure", False, "7 of 100 rows fail; more than 6 is a warning, and at most 7 may."),
        ({"warn": 8, "fail": "50%"}, "Success", True, "7 of 100 rows (7%) fail; at most 8 may."),
    ],
)
def test_the_limits_decide_the_status_and_the_level(limits, status, is_critical, message):
    check = judged("withinLimits", **limits)
    assert (check.status, check.is_critical, check.is_warning) == (status, is_critical, not is_critical)
    assert check.message == message


@pytest.mark.parametrize(("fail", "is_critical"), [(6, False), ("99%", True)])
def test_groups_have_the_level_of_the_worst(fail, is_critical):
    check = judged("withinLimits", by=["g"], warn=0, fail=fail)
    assert (check.status, check.is_critical, check.is_warning) == ("Failure", is_critical, not is_critical)


def test_no_rows_prove_nothing():
    assert judged("withinLimits", table=TABLE[:0]).status == "Error"


@pytest.mark.parametrize(
    ("kind", "keys", "fault"),
    [
        ("withinLimits", {"fail": 0.05}, "or a share, such as 0.5%"),
        ("withinLimits", {"fail": -1}, "is no limit"),
        ("withinLimits", {"fail": "101%"}, "at most 100%"),
        ("withinLimits", {"warn": "9%", "fail": "1%"}, "swap them"),
        ("withinLimits", {"isCritical": False}, "the limits decide"),
        ("inRange", {}, "give atLeast, atMost or both"),
        ("inRange", {"atLeast": 2, "atMost": 1}, "no value could pass"),
    ],
)
def test_limits_that_cannot_be_meant_are_refused(kind, keys, fault):
    with pytest.raises(ConfigError, match=fault):
        judged(kind, **keys)


@given(rows=st.integers(0, 10**12), percent=st.decimals(0, 100, places=3))
def test_a_share_allows_exactly_the_rows_that_are_within_it(rows, percent):
    most = parse_limit(f"{percent}%").rows(rows)
    assert most * 100 <= percent * Decimal(rows) < (most + 1) * 100


@pytest.mark.parametrize(
    ("ends", "status", "expected"),
    [
        ({"atLeast": 7}, "Success", "at least 7"),
        ({"atMost": 7}, "Success", "at most 7"),
        ({"atLeast": 8, "atMost": 8}, "Failure", "exactly 8"),
        ({"atLeast": 0, "atMost": 6.5}, "Failure", "from 0 to 6.5"),
    ],
)
def test_a_range_allows_both_ends(ends, status, expected):
    check = judged("inRange", "nullValues", **ends)
    assert (check.status, check.message) == (status, f"m is 7; expected {expected}.")
