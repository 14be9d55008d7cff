import io

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.streaming.harness import at
from tests.streaming.test_files import of_kind

PAST = "if(at <> current_timestamp and at < '9999-12-31', at, null)"
PICKED = {"id": "picked", "kind": "select", "parentSources": ["orders"], "windowBy": "custom(past)"}


@pytest.mark.parametrize(("source", "zone"), [("orders", None), ("picked", "UTC")])
def test_a_window_takes_no_timestamps_for_duplicates_that_differ_in_nanoseconds(streams, source, zone):
    times = [int(at(seconds).timestamp()) * 10**9 + more for seconds, more in ((1, 5), (1, 5), (61, 1), (61, 2))]
    parquet.write_table(pa.table({"at": pa.array(times, pa.timestamp("ns", zone))}), content := io.BytesIO())
    streams.settings(checkpointDir=None)
    streams.job(
        of_kind("parquet", windowBy=f"custom({PAST})"),
        virtualStreams=[PICKED | {"expr": ["*", f"{PAST} as past"]}] if source == "picked" else [],
        metrics={"regular": {"duplicateValues": [{"id": "repeats", "source": source, "columns": ["at"]}]}},
    )
    streams.add("orders/1", content.getvalue())
    ended = streams.until_idle()
    assert "differ only in nanoseconds" in ended.stdout + ended.stderr
    assert {minute: count for minute, count in streams.values("repeats").items() if count is not None} == {0: 1}
