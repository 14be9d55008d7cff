"""The ways to count and rank millions of rows, tried on hundreds."""

import random
from collections import Counter
from math import inf

import pyarrow as pa
import pytest

import checkmill
from checkmill.compute.duckdb import executor, many_rows, sorted_numbers, tallies
from checkmill.compute.duckdb.primitives import DuckDBPrimitives
from checkmill.compute.duckdb.session import Session
from checkmill.compute.scan import Scan
from checkmill.errors import OutOfMemoryError
from checkmill.syntax.sql import call, sql


@pytest.fixture
def streams(monkeypatch):
    """The queries whose numbers were sorted on disk."""
    for name, value in {"MANY_ROWS": 50, "SAMPLED": 20, "_NEARLY_ALL": 18}.items():
        monkeypatch.setattr(many_rows, name, value)
    for name, value in {"SAMPLED": 20, "_FEW": 5, "_MOST_RANKED": 30}.items():
        monkeypatch.setattr(tallies, name, value)
    monkeypatch.setattr(executor, "_MOST_HELD", 100)
    monkeypatch.setattr(sorted_numbers, "_RUN_LENGTH", 64)
    queries, stream = [], Session.stream
    monkeypatch.setattr(Session, "stream", lambda *given: queries.append(given[1]) or stream(*given))
    return queries


def run(name, columns, *entries):
    metrics = [{"id": f"m{n}", "source": "t", "columns": [*columns]} | each for n, each in enumerate(entries or [{}])]
    result = checkmill.run(
        {"jobId": "j", "metrics": {"regular": {name: metrics}}}, {}, sources={"t": pa.table(columns)}
    )
    assert result.problems == ()
    return result


@pytest.mark.parametrize("repeats", [0, 1, 40, 900])
@pytest.mark.parametrize("has_collisions", [False, True])
def test_keys_are_counted_exactly_and_their_repeats_found(streams, monkeypatch, repeats, has_collisions):
    if has_collisions:
        weak = lambda _, value: sql("$hash >> 53 << 53", hash=call("hash", value))  # noqa: E731
        monkeypatch.setattr(DuckDBPrimitives, "fingerprint", weak)
    chance = random.Random(repeats)
    rows = [(n // 7 or None, f"k{n % 7}") for n in range(300)]
    rows += [*chance.choices(rows, k=repeats), (None, None), (None, None)]
    result = run("duplicateValues", dict(zip("ab", zip(*rows, strict=True), strict=True)))
    assert (result.metrics["m0"].result, len(streams)) == (repeats, 1)
    repeated = {(str(a or ""), b) for (a, b), times in Counter(rows).items() if times > 1 and b}
    assert {tuple(each.row_data.values()) for each in result.errors} == repeated


@pytest.mark.parametrize(("step", "is_hashed"), [(1, False), (-(10**15), True)])
def test_only_sparse_numbers_are_hashed(streams, step, is_hashed):
    result = run("duplicateValues", {"a": [n * step for n in [*range(200), 5, 5, 199]]})
    assert (result.metrics["m0"].result, bool(streams)) == (3, is_hashed)
    assert {each.row_data["a"] for each in result.errors} == {str(5 * step), str(199 * step)}


def test_doubles_that_group_together_have_one_hash(streams):
    values = [*(n / 3 for n in range(1, 100)), 0.0, -0.0, float("nan"), -float("nan")]
    assert (run("distinctValues", {"a": values}).metrics["m0"].result, len(streams)) == (101, 1)


SHARES = [0, 0.1, 0.25, 0.5, 0.77, 1]


@pytest.mark.parametrize(
    ("draw", "is_sorted"),
    [
        (lambda chance, n: chance.choice([-1.5, 0.0, 7, None]), False),
        (lambda chance, n: None, False),
        (lambda chance, n: chance.gauss(0, 1) * 10.0 ** chance.randint(-300, 300), True),
        (lambda chance, n: chance.choice([-inf, inf, -0.0, 0.0, 5e-324, None, float("nan"), n, n, n]), True),
        (lambda chance, n: 1.0 if n < 100 else chance.random(), True),  # the first rows mislead
    ],
)
def test_quantiles_are_those_of_a_small_source(streams, monkeypatch, draw, is_sorted):
    def quantiles():
        result = run("getQuantile", {"a": values}, *({"params": {"target": each}} for each in SHARES))
        return [result.metrics[f"m{n}"].result for n in range(len(SHARES))]

    chance = random.Random(1)
    values = pa.array([draw(chance, n) for n in range(301)], pa.float64())
    large = quantiles()
    assert len(streams) == is_sorted
    monkeypatch.setattr(many_rows, "MANY_ROWS", 10**6)
    monkeypatch.setattr(tallies, "SAMPLED", 10**6)
    assert large == pytest.approx(quantiles(), rel=1e-12, abs=0, nan_ok=True)


def test_first_rows_that_are_all_null_do_not_make_a_tally_of_the_rest(monkeypatch):
    monkeypatch.delattr(Scan, "tallied")
    values = pa.chunked_array([pa.nulls(60_000, pa.int64()), pa.array(range(1_000_001))])
    assert run("medianValue", {"a": values}).metrics["m0"].result == 500_000


def test_a_full_disk_leaves_it_to_the_engine(streams, monkeypatch):
    def fail(*given):
        raise OSError("No space left on device")

    monkeypatch.setattr(Session, "stream", fail)
    values = {"a": [f"{n}" for n in range(201)]}
    assert [run(name, values).metrics["m0"].result for name in ("distinctValues", "medianValue")] == [201, 100]


def test_a_quantile_that_outgrows_memory_is_found_by_a_query_that_spills(monkeypatch):
    def short_of_memory(session, query):
        if "QUANTILE_CONT" in session.render(query):
            raise OutOfMemoryError("the engine ran out of memory")
        return fetch(session, query)

    fetch = Session.fetch
    monkeypatch.setattr(Session, "fetch", short_of_memory)
    assert run("medianValue", {"a": [1, 2, 4, 8]}).metrics["m0"].result == 3


@pytest.mark.parametrize("repeats", [0, 3])
@pytest.mark.parametrize("where", [None, "n % 50 <> 7"])
@pytest.mark.parametrize("count_nulls", [False, True])
def test_the_rows_that_break_a_unique_rule(streams, repeats, where, count_nulls):
    keys = [*range(200), *[7, 8, 8][:repeats], None]
    metric = {"id": "m", "source": "t", "columns": ["a"], "filter": where, "params": {"countNulls": count_nulls}}
    job = {
        "jobId": "j",
        "sources": {"file": [{"id": "t", "kind": "parquet", "path": "replaced", "keyFields": ["n"]}]},
        "metrics": {"regular": {"repeatedRows": [metric]}},
    }
    result = checkmill.run(job, {}, sources={"t": pa.table({"n": range(len(keys)), "a": keys})})
    failing = ([8, 201, 202] + ([] if where else [7, 200])) * bool(repeats) + [len(keys) - 1] * count_nulls
    assert (result.metrics["m"].result, len(streams)) == (len(failing), 1)
    assert sorted(int(each.row_data["n"]) for each in result.errors) == sorted(failing)


def test_hashes_that_repeat_by_chance_hide_no_row_of_a_unique_rule(streams, monkeypatch):
    mark = "(case when $value between 40 and 99 then $value // 2 * 2 else $value + 100 end)::ubigint"
    monkeypatch.setattr(DuckDBPrimitives, "fingerprint", lambda _, value: sql(mark, value=value))
    monkeypatch.setattr("checkmill.compute.executor.FEWEST_READ", 5)
    job = {"jobId": "j", "metrics": {"regular": {"repeatedRows": [{"id": "m", "source": "t", "columns": ["a"]}]}}}
    settings = {"enablers": {"errorDumpSize": 5}}
    result = checkmill.run(job, settings, sources={"t": pa.table({"a": [*range(200), 150]})})
    assert (result.metrics["m"].result, len(streams)) == (2, 1)
    assert [each.row_data for each in result.errors] == [{"a": "150"}]


TEXTS = {"a": ["1", " 2.5", "x", None, "NaN", "7"] * 40, "b": ["2026-01-31", "2026-02-30", None] * 80}
OF_TEXTS = {
    "numberBetween": {"columns": ["a"], "params": {"lowerCompareValue": 0, "upperCompareValue": 3}},
    "numberInDomain": {"columns": ["a"], "params": {"domain": [9]}},
    "maxNumber": {"columns": ["a"], "filter": "b is not null"},
    "regexMatch": {"columns": ["b"], "params": {"regex": "(?!2026-02).*"}},
    "formattedDate": {"columns": ["b"], "params": {"dateFormat": "yyyy-MM-dd"}},
    "minNumber": {"columns": ["a"], "filter": "cast(zero as string) = '-0.0'"},
}


def test_texts_that_are_read_once_for_all_their_rows_give_the_same(monkeypatch):
    def outcome():
        metrics = {name: [{"id": name, "source": "t"} | each] for name, each in OF_TEXTS.items()}
        table = pa.table(TEXTS | {"zero": [0.0] * 235 + [-0.0] * 5})
        result = checkmill.run({"jobId": "j", "metrics": {"regular": metrics}}, {}, sources={"t": table})
        return {
            name: (each.result, each.error_count, each.seen) for name, each in result.metrics.items()
        }, result.errors

    small, tallied, tally = outcome(), set(), Scan.tallied
    monkeypatch.setattr(tallies, "SAMPLED", 100)
    monkeypatch.setattr(Scan, "tallied", lambda scan, names: tallied.add(names) or tally(scan, names))
    assert outcome() == small
    assert [small[0][name][0] for name in OF_TEXTS] == [80, 0, 2.5, 80, 80, 2.5]
    assert tallied == {("a",), ("b",), ("a", "b")}
