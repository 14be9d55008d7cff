import duckdb
import pyarrow as pa
import pytest

import checkmill
from checkmill.compute.duckdb.failures import translated_errors
from checkmill.compute.duckdb.session import Session
from checkmill.errors import DataError, OutOfMemoryError


@pytest.mark.parametrize("cell", [int, str])
@pytest.mark.parametrize(("failures", "repeats"), [(1, 3), (3, 3), (4, "NaN")])
def test_values_that_outgrow_memory_are_counted_in_slices(monkeypatch, cell, failures, repeats):
    fetch, left = Session.fetch, [failures]

    def short_of_memory(session, query):
        if left[0] and '"kinds"' in session.render(query):
            left[0] -= 1
            raise OutOfMemoryError("the engine ran out of memory")
        return fetch(session, query)

    monkeypatch.setattr(Session, "fetch", short_of_memory)
    table = pa.table({"a": [*map(cell, [*range(1000), 7, 500, 999]), None, None]})
    job = {"jobId": "j", "metrics": {"regular": {"duplicateValues": [{"id": "m", "source": "t", "columns": ["a"]}]}}}
    result = checkmill.run(job, {}, sources={"t": table})
    if repeats == "NaN":
        assert "ran out of memory" in result.problems[0]
    else:
        assert (result.metrics["m"].result, [each.row_data["a"] for each in result.errors]) == (3, ["7", "500", "999"])


def test_a_full_disk_is_named():
    with pytest.raises(DataError, match=r"^the disk is full; make room"), translated_errors():
        raise duckdb.IOException('IO Error: Async write failed: {"exception_message":"No space left on device"}')
