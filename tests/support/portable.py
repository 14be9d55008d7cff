"""One table and one job, to compare what a warehouse computes with what DuckDB does on the fetched rows."""

import math

import checkmill
from checkmill.compute.choice import EngineRequest
from checkmill.job.loading import load
from checkmill.runs.runner import explain
from tests.support.tables import settings_with

COLUMNS = ("id", "n", "big", "price", "x", "flag", "name", "day", "at")
BIG = 2**63 - 1
ROWS = [
    (1, 1, BIG, "1.50", "0.1", True, "a", "2026-03-07", "2026-03-08 04:59:59.999999"),
    (2, 1, BIG, "-2.25", "NaN", False, "A", "2026-03-08", "2026-03-08 05:00:00"),
    (3, 2, BIG - 1, "1.50", "1e15", True, "a ", "2026-03-08", "2026-03-09 03:59:59.5"),
    (4, None, None, None, None, None, None, None, None),
    (5, -7, -5, "99999999.99", "-0.0", False, "", "2026-03-09", "2026-03-09 04:00:00"),
    (6, 2, 0, "0.00", "0.0", True, "Zoë's \\ 100%😀", "2026-03-08", "2026-03-08 12:00:00"),
    (7, 1, 7, "0.01", "-1e15", True, "a", "2026-03-08", "2026-03-08 12:00:00"),
]
"""`at` is in UTC, around the day on which New York's clocks go forward."""

CORE = [
    ("rowCount", [], {}),
    *(("nullValues", [name], {}) for name in ("at", "n", "x", "name")),
    ("completeness", ["price", "flag", "day"], {}),
    *((kind, [name], {}) for kind in ("sumNumber", "avgNumber", "minNumber") for name in ("big", "price", "x")),
    *((kind, ["x"], {}) for kind in ("maxNumber", "stdNumber", "medianValue", "castedNumber")),
    ("covariance", ["n", "price"], {}),
    ("getQuantile", ["price"], {"target": 0.3}),
    ("numberBetween", ["price"], {"lowerCompareValue": 0, "upperCompareValue": 1.505, "includeBound": True}),
    ("numberGreaterThan", ["big", "x"], {"compareValue": BIG - 1}),
    ("numberOutDomain", ["n", "x"], {"domain": [1, 0.1]}),
    ("sequenceCompleteness", ["n"], {}),
    *(("distinctValues", [name], {}) for name in ("big", "x", "at")),
    *((kind, ["n", "day"], {}) for kind in ("duplicateValues", "repeatedRows")),
    ("topN", ["n"], {"targetNumber": 2}),
    *(("freshness", [name], {}) for name in ("day", "at")),
]
TEXT = [
    ("stringInDomain", ["name"], {"domain": ["a", "", "Zoë's \\ 100%😀"]}),
    ("stringOutDomain", ["name"], {"domain": ["a", ""]}),
    ("emptyValues", ["name"], {}),
    ("maxString", ["name"], {}),
    ("distinctValues", ["name"], {}),
    ("topN", ["name"], {"targetNumber": 2}),
]
REGEX = [("regexMatch", ["name"], {"regex": r"^[a-z]\s?$|ë'"})]
WHOLE = ({},)
VARIANTS = (*WHOLE, {"groupBy": ["n", "day"], "filter": "x >= 0 or day < '2026-03-08' or price > 1"})


def job_on(connections, cases, compute, variants=VARIANTS, **source):
    regular = {}
    for number, keys in enumerate(variants):
        for kind, columns, params in (each for each in cases if each[0] != "topN" or "groupBy" not in keys):
            entry = {"id": "_".join([kind, *columns, str(number)]), "source": "t", **keys}
            own = {name: value for name, value in (("columns", columns), ("params", params)) if value}
            regular.setdefault(kind, []).append(entry | own)
    table = {
        "id": "t",
        "connection": "db",
        "table": "checkmill_test",
        "keyFields": ["id"],
        "compute": compute,
        **source,
    }
    return {"jobId": "test", "connections": connections, "sources": {"table": [table]}, "metrics": {"regular": regular}}


def outcome(job, zone="America/New_York"):
    """Each result to 12 digits, by metric and group, and each error row's message."""
    run = checkmill.run(job, settings_with(zone), reference_date="2026-03-08")
    assert run.problems == ()
    results = {
        (each.metric_id, each.rank, *each.group.values()): (
            None if math.isnan(each.result) else f"{each.result + 0.0:.12g}",
            each.error_count,
            each.additional_result,
        )
        for each in (*run.metric_records, *run.group_metrics)
    }
    return results | {(each.metric_id, "error", *each.row_data.values()): each.message for each in run.errors}


def differences(one, other):
    return {key: (one.get(key), other.get(key)) for key in one | other if one.get(key) != other.get(key)}


def explained(job, zone="America/New_York", queries=False, engine="duckdb"):
    """What `--dry-run` shows: the queries, where the metrics run, and the problems."""
    return explain(load(job, settings_with(zone, queries), "2026-03-08", {}, {}, EngineRequest(engine)))


def places(job, zone="America/New_York", queries=False, engine="duckdb"):
    return explained(job, zone, queries, engine)[1]


def agrees_with_duckdb(connections):
    """The table `checkmill_test` holds `ROWS`."""
    everything = [*CORE, *TEXT, *REGEX]
    inside, local = (outcome(job_on(connections, everything, each)) for each in ("database", "local"))
    assert differences(inside, local) == {}
    inside, fetched = places(job_on(connections, [*CORE, *TEXT], "auto", WHOLE))
    assert (inside.count("_0"), fetched.count("_0")) == (len(CORE), len(TEXT))
    for column, keys in (("day", {}), ("at", {"groupBy": ["at", "flag", "x"]})):
        metrics = [each for each in CORE[:7] if column not in each[1]]  # a slice's column has no nulls to look for
        local, auto = (job_on(connections, metrics, each, [keys], slice=column) for each in ("local", "auto"))
        assert not any("fetched" in each for each in places(auto))
        found = outcome(auto)
        assert (differences(found, outcome(local)), found["rowCount_0", None][0]) == ({}, "4")
