"""The rows shown for a check are those at fault, whatever the metric's error rows are."""

import pyarrow as pa

import checkmill

TABLE = pa.table({"id": [1, 2, 3, 4], "a": ["5", "-1", None, "7"], "b": ["5", "x", "3", "7"]})
ZERO = {"params": {"compareValue": 0}}
METRICS = {
    "rowCount": [{"id": "rows", "columns": []}, {"id": "lacking", "columns": [], "filter": "a is null"}],
    "numberLessThan": [{"id": "negative", **ZERO}, {"id": "unclear", "columns": ["b"], **ZERO}],
    "numberGreaterThan": [{"id": "positive", "reversed": True, **ZERO}],
    "nullValues": [{"id": "nulls"}],
    "completeness": [{"id": "filled", "reversed": False}],
    "columnEq": [{"id": "same", "columns": ["a", "b"]}],
    "maxNumber": [{"id": "greatest"}],
}
CHECKS = {
    "equalTo": [
        {"id": "none_negative", "metric": "negative", "threshold": 0},
        {"id": "all_positive", "metric": "positive", "compareMetric": "rows"},
        {"id": "as_many", "metric": "rows", "compareMetric": "positive"},
        {"id": "none_lacking", "metric": "lacking", "threshold": 0},
        {"id": "none_same", "metric": "same", "threshold": 0},
        {"id": "none_unclear", "metric": "unclear", "threshold": 0},
        {"id": "passing", "metric": "nulls", "threshold": 1},
    ],
    "greaterThan": [
        {"id": "mostly_fine", "metric": "fine", "threshold": 0.9},
        {"id": "mostly_filled", "metric": "filled", "threshold": 0.9},
    ],
    "lessThan": [{"id": "small", "metric": "greatest", "threshold": 6}],
}
EXPRESSIONS = {"both": "{{ negative }} == 0 && {{ nulls }} == 0", "one": "{{ negative }} == 0 && {{ nulls }} < 5"}


def test_the_rows_at_fault(engine_settings):
    regular = {name: [{"source": "t", "columns": ["a"], **each} for each in own] for name, own in METRICS.items()}
    job = {
        "jobId": "test",
        "sources": {"file": [{"id": "t", "kind": "parquet", "path": "replaced", "keyFields": ["id"]}]},
        "metrics": {"regular": regular, "composed": [{"id": "fine", "formula": "1 - {{ negative }} / {{ rows }}"}]},
        "checks": {"snapshot": CHECKS, "expression": [{"id": k, "formula": v} for k, v in EXPRESSIONS.items()]},
    }
    result = checkmill.run(job, engine_settings, sources={"t": TABLE})
    assert {
        check_id: ["".join(row.row_data["id"] for row in finding.rows) for finding in findings]
        for check_id, findings in result.findings.items()
    } == {
        "none_negative": ["2"],
        "all_positive": ["23"],
        "as_many": ["23"],
        "none_lacking": ["3"],
        "none_same": ["14"],
        "none_unclear": ["2"],
        "mostly_fine": ["2"],
        "mostly_filled": ["3"],
        "both": ["2", "3"],
        "one": ["2"],
    }
    assert result.findings["none_lacking"][0].rows[0].row_data == {"id": "3", "a": ""}
    assert [result.findings[each][0].text for each in ("none_negative", "none_unclear")] == [
        "negative has 1 row at fault. Expected a not to be a number less than 0.",
        "unclear has 1 row with an unreadable cell. Expected b to be a number or null.",
    ]
    assert [row.row_data["id"] for row in result.errors if row.metric_id == "negative"] == ["1", "3", "4"]
