from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

NAN = float("nan")
TEXT = ["1", "2", "4", "9", "x", None]
PAIRS = ([1.0, 2.0, 3.0, NAN, 5.0], [2, 4, 9, 1, None])


def test_statistics_skip_unusable_cells(measure_each):
    cases = [
        ("minString", (["жук", None, None], [None, "😀", None]), {}, 1, 1),
        ("maxString", (["жук", None, None], [None, 12345, None]), {}, 5, 1),
        ("avgString", (["abc", "", None], ["abc", None, None]), {}, 2, 1),
        ("minNumber", (["5", "x", None], [7, -2, None]), {}, -2, 1),
        ("maxNumber", ([5.0, NAN, NAN], [2, 3, None]), {}, 5, 1),
        ("sumNumber", (["5", "x", "0.5"], [7, -2, 1]), {}, 11.5, 1),
        ("avgNumber", (TEXT,), {}, 4, 2),
        ("stdNumber", (TEXT,), {}, 9.5**0.5, 2),
        ("medianValue", (TEXT,), {}, 3, 2),
        ("firstQuantile", (TEXT,), {}, 1.75, 2),
        ("thirdQuantile", (TEXT,), {"accuracyError": 0.1}, 5.25, 2),
        ("getQuantile", (TEXT,), {"target": 0.9}, 7.5, 2),
        ("getQuantile", ([1, 2],), {"target": 0}, 1, 0),
        ("getPercentile", (TEXT,), {"target": 4}, 0.75, 2),
        ("coMoment", PAIRS, {}, 7, 2),
        ("covariance", PAIRS, {}, 7 / 3, 2),
        ("covarianceBessel", PAIRS, {}, 3.5, 2),
    ]
    expected = [(pytest.approx(result, rel=1e-12), in_error) for *_, result, in_error in cases]
    assert [each.summary for each in measure_each(case[:3] for case in cases)] == expected


def test_with_no_usable_cell(measure_each):
    cases = [
        *((name, 1, "NaN") for name in ("minString", "avgString", "maxNumber", "avgNumber", "stdNumber")),
        *((name, 1, "NaN") for name in ("medianValue", "freshness")),
        *((name, 2, "NaN") for name in ("coMoment", "covariance", "covarianceBessel")),
        ("sumNumber", 1, 0),
    ]
    found = measure_each((name, [pa.array([None], pa.string())] * width, {}) for name, width, _ in cases)
    assert [each.summary for each in found] == [(expected, 1) for *_, expected in cases]


def test_row_count(measure):
    assert measure("rowCount", [1, None, 3], columns=[]).summary == (3, 0)


def test_bessel_covariance_of_one_pair_is_nan(measure):
    assert measure("covarianceBessel", [1], [2]).value == "NaN"


def test_sums_are_exact(measure_each):
    cases = [
        ([2**63 - 1, 2**63 - 1], 2.0**64),
        ([2**62 + 1, -(2**62)], 1),
        ([Decimal("0.1")] * 3, 0.3),
        ([Decimal(10**30) * 1, Decimal("0.5"), Decimal(-(10**30))], 0.5),
        ([1.0, float("inf")], float("inf")),
        ([float("-inf"), float("inf")], "NaN"),
    ]
    found = measure_each(("sumNumber", [cells], {}) for cells, _ in cases)
    assert [each.value for each in found] == [expected for _, expected in cases]


@pytest.mark.parametrize(
    ("cells", "params", "zone", "expected"),
    [
        ([datetime(2026, 1, 31, 11, tzinfo=UTC), None], {}, "UTC", (3600, 1)),
        ([datetime(2026, 1, 31, 8, tzinfo=UTC)], {}, "GMT+3", (3600, 0)),
        ([datetime(2026, 1, 31, 11)], {}, "Asia/Tokyo", (3600, 0)),
        ([date(2026, 1, 30), date(2026, 1, 31)], {}, "+05:30", (43200, 0)),
        (["2026-01-31 11:59:58.5", "2026-01-31T14:00+03:00", "2026-01-01", "soon"], {}, "UTC", (1.5, 1)),
        (["31.01.2026 01:00 PM"], {"dateFormat": "dd.MM.yyyy hh:mm a"}, "Europe/Paris", (-3600, 0)),
        (["2026-01-31 06:00 EST"], {"dateFormat": "yyyy-MM-dd HH:mm z"}, "UTC", (3600, 0)),
    ],
)
def test_freshness_at_noon_on_the_reference_date(measure, cells, params, zone, expected):
    assert measure("freshness", cells, settings={"dateTimeOptions": {"timeZone": zone}}, **params).summary == expected


def test_freshness_as_of_the_execution_date(measure):
    before = datetime.now(UTC).timestamp()
    age = measure("freshness", [datetime.fromtimestamp(0, UTC)], asOf="execution").value
    assert before - 0.001 <= age <= datetime.now(UTC).timestamp()


@pytest.mark.parametrize("start", [1_767_225_600_000, -(2**62), 1e15, Decimal("1E20") + Decimal("0.25"), "1e12"])
def test_deviations_keep_their_digits_far_from_zero(measure, start):
    steps = [n % 7 for n in range(70)]
    cells = [str(float(start) + n) if isinstance(start, str) else start + n for n in steps]
    assert measure("stdNumber", [*cells, None]).summary == (pytest.approx(2, rel=1e-12), 1)
    assert measure("covariance", steps, cells).value == pytest.approx(4, rel=1e-12)


def test_rows_outside_a_filter_do_not_disturb_a_covariance(measure):
    far = [2**62, 2**62 + 2, -(2**63)]
    assert measure("covariance", far, far, filter="a > 0").value == 1


@pytest.mark.parametrize("cells", [[1.7e308, -1.7e308], [1.0, float("inf")]])
def test_deviations_past_the_range_of_a_double_are_nan_and_spare_other_metrics(run_on, cells):
    widths = {"stdNumber": 1, "covariance": 2, "maxNumber": 1}
    metrics = {name: [{"id": name, "source": "t", "columns": ["a", "b"][:width]}] for name, width in widths.items()}
    result = run_on({"metrics": {"regular": metrics}}, {"t": pa.table({"a": cells, "b": cells})})
    assert [str(result.metrics[name].result) for name in widths] == ["nan", "nan", str(max(cells))]
