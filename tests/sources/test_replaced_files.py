"""A Parquet file is read by each query, so it may be replaced between two of them."""

import os
from contextlib import closing
from pathlib import Path

import pytest

import checkmill
from checkmill.compute.catalog import Catalog
from checkmill.compute.choice import start_engine
from checkmill.job.loading import load
from checkmill.runs.runner import evaluate
from checkmill.runs.source_metrics import SourceMetrics
from checkmill.sources.files.duckdb.reader import FileReader
from tests.support.files import content, write

pytestmark = pytest.mark.usefixtures("project")

CHANGED = "a.parquet changed while it was being read; run the job again"
JOB = {
    "jobId": "test",
    "sources": {"file": [{"id": name, "kind": "parquet", "path": f"{name}.parquet"} for name in "ab"]},
    "virtualSources": [{"id": "some", "kind": "filter", "parentSources": ["a"], "expr": ["n <> 0"]}],
    "metrics": {
        "regular": {
            "numberLessThan": [
                {"id": name, "source": name, "columns": ["n"], "params": {"compareValue": 5}}
                for name in ("a", "some", "b")
            ]
        }
    },
}


def test_no_run_mixes_two_versions_and_the_next_reads_the_new_one(engine_settings, monkeypatch):
    old, new = (content("parquet", {"n": values}, compression="none") for values in ([1, 2, 7], [1, 8, 9]))
    assert len(old) == len(new)
    write({"a.parquet": old, "b.parquet": old, "new": new})
    compute, setup = SourceMetrics.ask, load(JOB, engine_settings, None, {})

    def compute_and_replace(*arguments):
        compute(*arguments)
        if Path("new").exists():
            Path("new").replace("a.parquet")

    monkeypatch.setattr(SourceMetrics, "ask", compute_and_replace)
    with closing(start_engine(setup.settings)) as engine:
        catalog = Catalog(engine)
        first, second = (evaluate(setup, catalog, {}, None, None, lambda _: None) for _ in range(2))
    assert (first.metrics["a"].result, first.metrics["b"].result, first.complete) == (2, 2, False)
    assert first.metrics["some"].additional_result.endswith(CHANGED)
    assert [problem.endswith(CHANGED) for problem in first.problems] == [True, True]
    assert [(error.metric_id, error.row_data) for error in first.errors if error.row_data] == [("b", {"n": "7"})]
    assert ({name: each.result for name, each in second.metrics.items()}, second.complete) == (
        {"a": 1, "some": 1, "b": 2},
        True,
    )


@pytest.mark.parametrize(("kind", "row"), [("delimited", "1\n"), ("json", '{"a": 1}\n')])
@pytest.mark.parametrize(("rows", "is_refused"), [(2, True), (9, False)])
def test_a_text_file_may_grow_while_it_is_read_but_not_be_cut(tmp_path, monkeypatch, kind, row, rows, is_refused):
    def rewritten_first(reader, wanted):
        path.write_text(row * rows)
        return read(reader, wanted)

    (path := tmp_path / "in").write_text(row * 5)
    os.utime(path, (0, 0))
    read = FileReader.read
    monkeypatch.setattr(FileReader, "read", rewritten_first)
    source = {"id": "t", "kind": kind, "path": str(path)} | ({"header": True} if kind == "delimited" else {})
    job = {
        "jobId": "j",
        "sources": {"file": [source]},
        "metrics": {"regular": {"rowCount": [{"id": "m", "source": "t"}]}},
    }
    problems = checkmill.run(job, {}).problems
    assert ["in changed while it was being read" in each for each in problems] == [True] * is_refused
