import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.metrics.across_sources import FoundApart
from checkmill.metrics.definition import DEFINITIONS
from checkmill.metrics.failing_rows import FailingRows
from tests.metrics.model import MODELS, text
from tests.support.in_database import PLACES, REFERENCE_DATE, holds

AWKWARD = ["", " ", "жук", "ЖУК", "日本", "😀", "2", " 2 ", "2.50", "-1", "1e2", "1_0", "1,5", "NaN", "1.0E7", "0.05"]
DATES = ["2024-02-28", "2024-02-29", "2024-03-01", "2023-02-29", "2024-2-3"]
TEXTS = st.sampled_from(AWKWARD) | st.sampled_from(DATES) | st.text("aя語'\"\\0. ", max_size=4)
DOUBLES = st.sampled_from([float("nan"), 0.0, 2.0, 2.5, -1.0, 1e7, 1e-5]) | st.integers(-9999, 9999).map(
    lambda n: n / 8
)
COLUMNS = [(pa.string(), TEXTS), (pa.string(), TEXTS), (pa.float64(), DOUBLES), (pa.int64(), st.integers(-3, 1200))]
GROUPS = ["a", "A", "a ", None]


@st.composite
def tables(draw):
    size = draw(st.integers(0, 12))
    columns = {"n": pa.array(range(size), pa.int32())}
    for name in "abc":
        arrow_type, cells = draw(st.sampled_from(COLUMNS))
        columns[name] = pa.array(draw(st.lists(cells | st.none(), min_size=size, max_size=size)), arrow_type)
    groups = draw(st.lists(st.sampled_from(GROUPS), min_size=size, max_size=size))
    return pa.table(columns | {"g": pa.array(groups, pa.string())})


def test_every_metric_has_a_model():
    """Those of rules have theirs in `rules_model.py`."""
    others = {name for name, each in DEFINITIONS.items() if not issubclass(each, FailingRows | FoundApart)}
    assert MODELS.keys() == others
    assert len(MODELS) == 48


@settings(max_examples=40)
@given(table=tables(), reversed=st.booleans(), first=st.none() | st.integers(0, 3))
def test_all_metrics_agree_with_plain_python(table, reversed, first):
    assert_agrees(run_on_duckdb, table, reversed, first)


@pytest.mark.parametrize("database", PLACES[1:], indirect=True)
@settings(max_examples=3, phases=[Phase.generate])
@given(table=tables().filter(len), reversed=st.booleans(), first=st.none() | st.integers(0, 3))
def test_all_metrics_agree_with_plain_python_on_spark_and_inside_databases(
    database, run_anywhere, table, reversed, first
):
    assert_agrees(run_anywhere, as_held(database, table), reversed, first)


def test_letter_case_trailing_spaces_and_sums_past_64_bits(run_anywhere):
    texts = ["жук", "ЖУК", "жук ", "2", "2 ", "", " ", "e", "é", "E", "e", None]
    wholes = [2**63 - 1, 2**63 - 1, 2**62, None, 2**62 + 2**40, -5] * 2
    table = pa.table({"n": range(12), "a": texts, "b": wholes, "c": texts[1:] + texts[:1], "g": GROUPS * 3})
    assert_agrees(run_anywhere, table, True, None)


def test_all_metrics_in_one_job(database, run_anywhere):
    texts = [*AWKWARD, *DATES, None]
    doubles = ([2.5, float("nan"), None, -1.0, 1e7, 2.0] * 4)[: len(texts)]
    table = pa.table(
        {"n": range(len(texts)), "a": texts, "b": doubles, "c": texts[::-1], "g": (GROUPS * 6)[: len(texts)]}
    )
    assert_agrees(run_anywhere, as_held(database, table), False, 1)


def run_on_duckdb(job, tables):
    return checkmill.run(job, reference_date=REFERENCE_DATE, sources=tables)


def as_held(database, table):
    """With null for NaN, where the database has none."""
    if isinstance(database, str) or holds(database, table.columns):
        return table
    columns = (pc.if_else(pc.is_nan(each), None, each) if each.type == pa.float64() else each for each in table.columns)
    return pa.table([*columns], table.column_names)


def without_keys(rows):
    return sorted([cell for name, cell in row.items() if name != "n"] for row in rows)


def assert_agrees(run, table, reversed, first):
    common = {"source": "t", "filter": None if first is None else f"n >= {first}"}
    regular = {
        name: [
            common
            | {"id": f"{name}{width}", "columns": list("abc"[:width]), "params": params}
            | ({} if DEFINITIONS[name].reversed_by_default is None else {"reversed": reversed})
            | ({} if name == "topN" else {"groupBy": ["g"]})
            for width in widths
        ]
        for name, (widths, params, _) in MODELS.items()
    }
    source = {"id": "t", "kind": "parquet", "path": "replaced", "keyFields": ["n"]}
    job = {"jobId": "model", "sources": {"file": [source]}, "metrics": {"regular": regular}}

    result = run(job, {"t": table})

    assert result.problems == ()
    seen = table.to_pylist()[first:]
    for name, (widths, _, model) in MODELS.items():
        for width in widths:
            metric_id, names = f"{name}{width}", "abc"[:width]
            value, in_error = model([[row[each] for each in names] for row in seen], reversed)
            rows = [
                {each: text(row[each]) or "" for each in ("n", *names)}
                for row, is_in_error in zip(seen, in_error, strict=True)
                if is_in_error
            ]
            record = result.metrics[metric_id]
            assert record.result == pytest.approx(value, rel=1e-9, abs=1e-6, nan_ok=True), metric_id
            assert record.error_count == len(rows), metric_id
            found = [error.row_data for error in result.errors if error.metric_id == metric_id]
            # A table has no order, so there the first occurrence is the one whose key comes first as text.
            is_unordered = name == "duplicateValues" and run is not run_on_duckdb
            assert without_keys(found) == without_keys(rows) if is_unordered else found == rows, metric_id
            groups = {} if name == "topN" else dict.fromkeys(row["g"] for row in seen)
            for group in groups:
                value, in_error = model([[row[each] for each in names] for row in seen if row["g"] == group], reversed)
                groups[group] = pytest.approx(value, rel=1e-9, abs=1e-6, nan_ok=True), sum(in_error), len(in_error)
            own = (each for each in result.group_metrics if each.metric_id == metric_id)
            assert {each.group["g"]: (each.result, each.error_count, each.group_rows) for each in own} == groups, (
                metric_id
            )
