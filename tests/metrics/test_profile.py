import json
import math
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from tests.support.in_database import REFERENCE_DATE, holds

TODAY = date.fromisoformat(str(REFERENCE_DATE)[:10])
SQUARES = [n * n for n in range(1, 201)]
CASES = {
    "few numbers": (pa.array([3, 1, 1, None, 1, 2]), {"nulls": 1, "numbers": [[1, 3, 3], [2, 1, 4], [3, 1, 5]]}),
    "decimals": (pa.array([Decimal("1.50"), Decimal("-2.25")]), {"numbers": [[-2.25, 1, 1], [1.5, 1, 2]]}),
    "zeros": (pa.array([0.0, -0.0, 0.5]), {"numbers": [[0, 2, 2], [0.5, 1, 3]]}),
    "many numbers": (
        pa.array(SQUARES[::-1]),
        {"numbers": [[1, 1, 1], *([n * n, 1, n] for n in range(4, 201, 4))]},
    ),
    "a heavy tie": (
        pa.array([0] * 800 + SQUARES),
        {"numbers": [[0, 800, 800], *([n * n, 1, 800 + n] for n in range(20, 201, 20))]},
    ),
    "not finite": (
        pa.array([1.0, math.nan, math.nan, math.inf, -math.inf, None]),
        {"nulls": 1, "numbers": [[1, 1, 1]], "values": {"NaN": 2, "-Infinity": 1, "Infinity": 1}},
    ),
    "texts": (
        pa.array(["a", "A", "a ", "a", "", None]),
        {
            "nulls": 1,
            "values": {"a": 2, "": 1, "A": 1, "a ": 1},
            "lengths": [[0, 1, 1], [1, 3, 4], [2, 1, 5]],
            "lower": 3,
            "upper": 1,
        },
    ),
    "numbers and dates in text": (
        pa.array(["2", " 2.0", "1e3", "n/a", str(TODAY), f"{TODAY - timedelta(3)}T10:00:00Z"]),
        {
            "numbers": [[2, 2, 2], [1000, 1, 3]],
            "days": [[-3, 1, 1], [0, 1, 2]],
            "origin": str(TODAY),
            "values": {"n/a": 1},
            "lengths": [[3, 1, 1]],
            "lower": 1,
        },
    ),
    "ids": (
        pa.array([f"id{n:03}" for n in range(120)] + ["x"] * 2),
        {"values": {"x": 2}, "lengths": [[1, 2, 2], [5, 120, 122]], "lower": 122},
    ),
    "booleans": (pa.array([True, True, False, None]), {"nulls": 1, "values": {"true": 2, "false": 1}}),
    "dates": (
        pa.array([TODAY, TODAY, TODAY + timedelta(30)]),
        {"days": [[0, 2, 2], [30, 1, 3]], "origin": str(TODAY)},
    ),
    "timestamps": (
        pa.array([datetime(TODAY.year, TODAY.month, TODAY.day, tzinfo=UTC) + timedelta(hours=n) for n in (-1, 1, 23)]),
        {"days": [[-1, 1, 1], [0, 2, 3]], "origin": str(TODAY)},
    ),
    "only nulls": (pa.array([None, None], pa.string()), {"nulls": 2}),
}


def profile_of(cells, **keys):
    job = {"jobId": "j", "metrics": {"regular": {"profile": [{"id": "m", "source": "t", "columns": ["a"], **keys}]}}}
    return checkmill.run(job, reference_date=REFERENCE_DATE, sources={"t": pa.table({"a": cells})}).metrics["m"]


def test_every_place_gives_the_same_profile_of_the_whole_and_of_a_group(database, run_grouped):
    held = {name: each for name, each in CASES.items() if isinstance(database, str) or holds(database, [each[0]])}
    ids = {name: name.replace(" ", "_") for name in held}
    metrics = [{"id": each, "source": each, "columns": ["a"]} for each in ids.values()]
    tables = {ids[name]: pa.table({"a": cells}) for name, (cells, _) in held.items()}

    result = run_grouped({"metrics": {"regular": {"profile": metrics}}}, tables)

    expected = {ids[name]: {"rows": len(cells), "nulls": 0} | parts for name, (cells, parts) in held.items()}
    for records in (result.metric_records, result.group_metrics):
        assert {each.metric_id: json.loads(each.additional_result) for each in records} == expected


def test_no_rows_have_no_profile():
    record = profile_of([1, 2], filter="a > 5")
    assert (math.isnan(record.result), record.additional_result, record.computed) == (True, None, True)


def test_a_filter_chooses_the_rows():
    assert profile_of([1, 2, None], filter="a > 1").additional_result == '{"rows":1,"nulls":0,"numbers":[[2,1,1]]}'


def test_long_values_that_start_alike_stay_apart_and_short():
    values = json.loads(profile_of(["x" * 50_000 + end for end in "aab"]).additional_result)["values"]
    assert [(len(text), times) for text, times in values.items()] == [(49, 2), (49, 1)]


def test_a_day_that_does_not_exist_keeps_its_place():
    days = json.loads(profile_of(["2023-02-28", "2023-02-31", "2023-03-01"]).additional_result)["days"]
    assert [each[0] - days[0][0] for each in days] == [0, 0, 1]


@settings(max_examples=25)
@given(
    st.lists(
        st.integers(-40, 40) | st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1, max_size=300
    )
)
def test_steps_are_exact_few_and_have_every_common_number(numbers):
    steps = json.loads(profile_of(pa.array(numbers, pa.float64())).additional_result)["numbers"]
    assert steps == [[value, numbers.count(value), sum(each <= value for each in numbers)] for value, _, _ in steps]
    common = {value for value, times in Counter(numbers).items() if times >= len(numbers) / 50}
    assert common | {min(numbers), max(numbers)} <= {each[0] for each in steps}
    assert len(steps) <= 51
