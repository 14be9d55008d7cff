"""Cells that a virtual source cannot read, on their way to a metric."""

from tests.checks.test_evidence import judged, metric

TABLE = {
    "k": ["x", "x", "y"],
    "a": ["5", "1,200.50", None],
    "b": ["5", "NaN", None],
    "d": ["2026-01-01", "31.12.2025", None],
}
CASTS = ["k", "cast(a as double) as a", "try_cast(a as double) as t", "double(replace(a, ',', '')) as m", "date(d) d"]
SUMS = ["sum(a) as a", "round(avg(a), 2) as r", "count(a) as n", "avg(a)", "sum(if(k = 'y', a, 0)) as y"]
VIRTUAL = [
    {"id": "cast", "kind": "select", "parentSources": ["t"], "expr": [*CASTS, "cast(b as int) as b"]},
    {"id": "sums", "kind": "aggregate", "parentSources": ["t"], "groupBy": ["k"], "expr": SUMS},
    {"id": "all", "kind": "select", "parentSources": ["cast"], "expr": ["*"]},
    {"id": "top", "kind": "aggregate", "parentSources": ["all"], "groupBy": ["k"], "expr": ["max(a) as a"]},
    {"id": "sql", "kind": "sql", "parentSources": ["t"], "query": "select sum(u.a * 2) as a from t u"},
    {"id": "some", "kind": "sql", "parentSources": ["t"], "query": "select sum(a) as a from t where a not like '%,%'"},
]
LARGE = {"params": {"compareValue": 100}}
CASES = {
    "summed": (metric("maxNumber", source="sums"), "< 100", "Error"),
    "cast": (metric("maxNumber", source="cast"), "< 100", "Error"),
    "none_large": (metric("numberGreaterThan", source="cast", **LARGE), "== 0", "Error"),
    "few_large": (metric("numberGreaterThan", source="cast", **LARGE), "<= 1", "Success"),
    "few_large_sums": (metric("numberGreaterThan", source="sums", **LARGE), "<= 1", "Error"),
    "averaged": (metric("maxNumber", "r", source="sums"), "< 100", "Error"),
    "unnamed": (metric("maxNumber", ["avg(a)"], source="sums"), "< 100", "Error"),
    "chained": (metric("maxNumber", source="top"), "< 100", "Error"),
    "in_sql": (metric("maxNumber", source="sql"), "< 100", "Error"),
    "dated": (metric("freshness", "d", source="cast"), "> -1000000", "Error"),
    "failing": (metric("maxNumber", source="sums"), "> 100", "Failure"),
    "skipped": (metric("maxNumber", source="sums", skipUnreadable=True), "< 100", "Success"),
    "expected": (metric("maxNumber", "t", source="cast"), "< 100", "Success"),
    "mended": (metric("maxNumber", "m", source="cast"), "> 100", "Success"),
    "clean": (metric("maxNumber", "b", source="cast"), "< 100", "Success"),
    "counted": (metric("maxNumber", "n", source="sums"), "== 2", "Success"),
    "guarded": (metric("maxNumber", "y", source="sums"), "== 0", "Success"),
    "left_out": (metric("maxNumber", source="some"), "< 100", "Success"),
    "other_rows": (metric("sumNumber", source="cast", filter="k = 'y'"), "== 0", "Success"),
    "nulls": (metric("nullValues", source="cast"), "== 2", "Success"),
}


def test_a_check_cannot_pass_on_what_was_lost(engine_settings):
    is_spark = engine_settings["engine"]["name"] == "spark"
    cases = {key: CASES[key] for key in ("summed", "cast", "expected")} if is_spark else CASES
    settings = engine_settings | {"enablers": {"allowSqlQueries": True}}
    messages = judged(settings, {"t": TABLE}, cases, virtualSources=VIRTUAL[:2] if is_spark else VIRTUAL)
    assert "cannot read 1 cell of 'a' as a number (they seem to be written with separators" in messages["summed"]


REFUNDS = {"id": [1, 2, 3], "k": ["x", "x", "y"], "a": ["5", "(3.00)", None]}
QUERIES = {
    "where": "select * from t where a < 0",
    "counting": "select count(*) as a from t as u where u.a < 0 and k = 'x'",
    "joined": "select t.id from t join keys on t.k = keys.k where t.a < 0 and keys.n > 0",
    "hinted": "select /*+ broadcast(u) */ id from t as u join keys using (k) where a < 0",
    "nested": "with bad as (select id from t where double(a) < 0) select * from bad",
    "within": "select k from keys where k in (select k from t where a < 0)",
    "sampled": "select * from t where a < 0 and rand() < 2 and exists(array(1), x -> x = 1)",
    "summed": "select sum(a) as a from t where k = 'x'",
    "other_rows": "select * from t where a < 0 and k = 'y'",
    "other_sum": "select sum(a) as a from t where id = 1",
    "expected": "select * from t where try_cast(a as double) < 0",
    "shadowed": "with t as (select 1 as a) select * from t where a < 0",
}
ROWS = {
    "where": ("== 0", "Error"),
    "joined": ("== 0", "Error"),
    "nested": ("== 0", "Error"),
    "within": ("== 0", "Error"),
    "sampled": ("== 0", "Error"),
    "other_rows": ("== 0", "Success"),
    "expected": ("== 0", "Success"),
    "shadowed": ("== 0", "Success"),
    "below_filter": ("== 0", "Error"),
    "sample": ("== 0", "Error"),
    "hinted": ("== 0", "Error"),
}


def test_a_query_that_cannot_decide_on_a_row_is_no_evidence(engine_settings):
    cases = {name: (metric("rowCount", "", source=name), *rest) for name, rest in ROWS.items()} | {
        "few": (metric("rowCount", "", source="where"), "<= 1", "Success"),
        "skipped": (metric("rowCount", "", source="where", skipUnreadable=True), "== 0", "Success"),
        "counting": (metric("maxNumber", source="counting"), "== 0", "Error"),
        "summed": (metric("maxNumber", source="summed"), "== 5", "Error"),
        "other_sum": (metric("maxNumber", source="other_sum"), "== 5", "Success"),
    }
    if engine_settings["engine"]["name"] == "spark":
        cases = {key: cases[key] for key in ("where", "joined", "other_rows")}
    virtual = [
        {"id": name, "kind": "sql", "parentSources": ["t", "keys"], "query": query}
        for name, query in QUERIES.items()
        if name in cases
    ]
    if "below_filter" in cases:
        virtual += [
            {"id": "negative", "kind": "filter", "parentSources": ["t"], "expr": ["a < 0"]},
            {"id": "sample", "kind": "filter", "parentSources": ["t"], "expr": ["rand() < 2", "a < 0"]},
            {"id": "below_filter", "kind": "select", "parentSources": ["negative"], "expr": ["id"]},
        ]
    settings = engine_settings | {"enablers": {"allowSqlQueries": True}}
    messages = judged(settings, {"t": REFUNDS, "keys": {"k": ["x"], "n": [1]}}, cases, virtualSources=virtual)
    assert "could be 1, which would fail. The filter of metric 'where' cannot read 1 cell of 'a'" in messages["where"]
