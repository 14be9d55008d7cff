"""Neither an empty source nor an unreadable cell turns a failing check into a passing one, for any metric."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from tests.metrics.model import MODELS

EXEMPT = {"castedNumber", "formattedNumber", "formattedDate"}
OF_DATES = {"freshness", "dayDistance"}
# Any cell can be read as text, so to these a spoilt cell is another value, and not an unreadable one.
OF_TEXT = {"rowCount", "nullValues", "emptyValues", "emptiness", "completeness", "columnEq", "levenshteinDistance"}
OF_TEXT |= {"topN", "distinctValues", "approximateDistinctValues", "duplicateValues"}
OF_TEXT |= {name for name in MODELS if name.startswith(("string", "regex")) or name.endswith("String")}

NUMBERS = st.sampled_from(["-3", "-1", "0", "1", "2", "2.5", "7", None])
DAYS = st.sampled_from(["2026-01-01", "2026-01-02", "2026-01-20", None])
ROWS = st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS, DAYS, DAYS), min_size=1, max_size=5)
SPOILT = st.sampled_from(["-$3.00", "(3.00)", "3.00-", "9999999 EUR", "1,200.50", "n/a", "", "31/01/2026"])
THRESHOLDS = st.lists(st.sampled_from([-2, 0, 0.5, 1, 2, 3, 5, 1e6, 3e6]), min_size=3, max_size=3)


def statuses(app_config, tables, thresholds, filtered):
    """Of each kind of comparison on every metric, by source and then by the metric's name and the check."""
    regular, snapshot = {}, {}
    for source in tables:
        for name, (widths, params, _) in MODELS.items():
            columns = list(("de" if name in OF_DATES else "abc")[: widths[-1]])
            own = {"id": f"{source}.{name}", "source": source, "columns": columns, "params": params}
            regular.setdefault(name, []).append(own | {"filter": "true" if filtered else None})
            for kind, threshold in zip(("equalTo", "lessThan", "greaterThan"), thresholds, strict=True):
                check = {"id": f"{source}.{name}.{kind}", "metric": own["id"], "threshold": threshold}
                snapshot.setdefault(kind, []).append(check)
    schema = pa.schema([(name, pa.string()) for name in "abcde"])
    frames = {
        source: pa.Table.from_pylist([dict(zip("abcde", row, strict=True)) for row in rows], schema)
        for source, rows in tables.items()
    }
    job = {"jobId": "test", "metrics": {"regular": regular}, "checks": {"snapshot": snapshot}}
    app_config = app_config | {"enablers": {"errorDumpSize": 0}}
    result = checkmill.run(job, app_config, reference_date="2026-01-31", sources=frames)
    assert result.problems == ()
    found = {source: {} for source in tables}
    for check in result.checks:
        source, *key = check.check_id.split(".")
        found[source][tuple(key)] = check.status
    return found


def assert_nothing_is_mended(app_config, rows, place, column, spoilt, thresholds, filtered):
    """One number and one date of a row are spoilt, and no metric reads both."""
    damaged = [list(row) for row in rows]
    damaged[place % len(rows)][column] = damaged[place % len(rows)][3 + column] = spoilt
    found = statuses(app_config, {"whole": rows, "empty": [], "damaged": damaged}, thresholds, filtered)
    for (name, kind), status in found["whole"].items():
        if name != "rowCount" or filtered:
            assert found["empty"][name, kind] != "Success", (name, kind)
        if status == "Failure" and name not in EXEMPT | OF_TEXT:
            assert found["damaged"][name, kind] != "Success", (name, kind)


@settings(max_examples=25)
@given(ROWS, st.integers(0, 4), st.integers(0, 1), SPOILT, THRESHOLDS, st.booleans())
def test_losing_data_never_mends_a_check(rows, place, column, spoilt, thresholds, filtered):
    assert_nothing_is_mended({}, rows, place, column, spoilt, thresholds, filtered)


def test_on_each_engine(engine_settings):
    rows = [("-3", "7", "0", "2026-01-01", "2026-01-02"), ("2", "2", None, "2026-01-20", "2026-01-01")]
    assert_nothing_is_mended(engine_settings, rows, 0, 0, "-$3.00", [0, 1, 0], False)
