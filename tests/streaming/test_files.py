"""Which files a file stream takes, and when."""

import io
import json
import os

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from tests.streaming.harness import SCHEMA, at, file_stream, lines, order

NOW = at(86_400).timestamp()


def as_parquet(*seconds, write=parquet.write_table, **columns):
    write(pa.table({"at": [at(each) for each in seconds], **columns}), content := io.BytesIO())
    return content.getvalue()


def as_avro(*seconds):
    field = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    schema = {"type": "record", "name": "order", "fields": [field]}
    fastavro.writer(content := io.BytesIO(), schema, [{"at": at(each)} for each in seconds])
    return content.getvalue()


def of_kind(kind, **keys):
    return {"file": [{"id": "orders", "kind": kind, "path": "orders", "windowBy": "custom(at)"} | keys]}


@pytest.mark.parametrize(
    ("kind", "content", "keys"),
    [
        ("orc", as_parquet(1, 61, 62, write=orc.write_table), {}),
        ("avro", as_avro(1, 61, 62), {}),
        ("fixed", b"2026-03-01 10:00:01\n2026-03-01 10:01:01\n2026-03-01 10:01:02\n", {"schema": "widths"}),
        (
            "delimited",
            "\ufeffid;at\r\n1;2026-03-01 10:00:01\r\n2;2026-03-01 10:01:01\r\n3;2026-03-01 10:01:02\r\n".encode(),
            {"header": True},
        ),
    ],
    ids=["orc", "avro", "fixed", "delimited"],
)
def test_each_kind_of_file_is_streamed(streams, kind, content, keys):
    streams.settings(checkpointDir=None)
    streams.job(of_kind(kind, **keys), schemas=[SCHEMA, {"id": "widths", "kind": "fixedShort", "schema": ["at:19"]}])
    streams.add("orders/1", content)
    assert (streams.until_idle().returncode, streams.values()) == (0, {0: 1, 1: 2})


def test_each_file_is_taken_once_whatever_its_name_and_types(streams):
    streams.job(
        of_kind("parquet"), metrics={"regular": {"sumNumber": [{"id": "sum", "source": "orders", "columns": ["n"]}]}}
    )
    streams.add("orders/shop=1/z", as_parquet(1, n=[1]))
    streams.add("orders/shop=1/_draft", as_parquet(1, n=[1000]))
    streams.until_idle()
    streams.add("orders/shop=1/" + os.fsdecode(b"a*'\xff"), as_parquet(2, N=[0.5]))
    streams.until_idle()
    streams.add("orders/shop=2/z", as_parquet(3, 90, n=[10, 100]))
    assert streams.until_idle().stderr == ""
    assert streams.values("sum") == {0: 11.5}


def test_a_folder_that_is_away_for_a_while_is_not_read_again(streams):
    streams.job()
    streams.add("orders/1", [order(1)])
    folder = streams.project.path / "orders"
    streams.run(
        lambda: folder.rename("away"),
        lambda: folder.with_name("away").rename(folder),
        lambda: streams.add("orders/2", [order(90)]),
    )
    assert streams.values() == {0: 1}


def test_a_name_that_was_gone_may_come_back_with_new_records(streams):
    streams.job()
    streams.add("orders/1", [order(1)])
    streams.run((streams.project.path / "orders/1").unlink, lambda: streams.add("orders/1", [order(90)], modified=5))
    assert streams.values() == {0: 1}


def test_a_file_that_is_being_written_waits_and_so_do_those_after_it(streams):
    streams.job()
    text = lines([order(1), order(2), order(3)]).encode()
    streams.add("orders/1", text[: text.index(b"\n") + 1], NOW)
    streams.add("orders/2", [order(90)])
    process = streams.run(lambda: streams.add("orders/1", text, NOW + 10), 0)
    assert (process.stderr, streams.values()) == ("", {0: 3})


def test_a_file_whose_writer_pauses_is_tried_again(streams):
    streams.job(of_kind("parquet"))
    streams.add("orders/1", as_parquet(1, 2)[:-20], NOW - 20)
    streams.add("orders/2", as_parquet(90))
    process = streams.run(lambda: streams.add("orders/1", as_parquet(1, 2), NOW + 10), 0)
    assert (process.stderr, streams.values()) == ("", {0: 2})


def test_a_faulty_file_is_set_aside_with_an_error_and_taken_once_it_is_mended(streams):
    streams.job(of_kind("parquet"))
    streams.add("orders/1", b"not Parquet", NOW - 20)
    streams.add("orders/2", as_parquet(1))
    streams.add("orders/3", as_parquet(2).replace(b"at", b"no"))
    process = streams.run(0, 0, 0, lambda: streams.add("orders/1", as_parquet(3, 90)))
    assert (process.returncode, streams.values()) == (3, {0: 2})
    first, second, third = process.stderr.splitlines()
    assert ("left out records of orders/3, which" in third, streams.completeness()) == (True, {0: False})
    assert "orders/1 is set aside until it changes: orders/1 is not a whole Parquet file" in first
    assert "orders/3 is set aside until it changes: the windowBy of 'orders' gives no time" in second


def test_a_file_that_grows_after_it_was_taken_is_an_error(streams):
    streams.job()
    streams.add("orders/1", [order(1)])
    process = streams.run(
        lambda: streams.add("orders/1", [order(1), order(2)]), 0, lambda: streams.add("orders/2", [order(90)])
    )
    assert streams.completeness() == {0: False}
    assert (process.returncode, process.stderr.count("orders/1 has another size since it was taken")) == (3, 1)


def test_columns_that_cannot_be_matched_fail_one_window_only(streams):
    streams.settings(checkpointDir=None)
    streams.job(of_kind("parquet"))
    streams.add("orders/1", as_parquet(1, n=[{"a": 1}]))
    streams.add("orders/2", as_parquet(2, 61, n=[1, 2]))
    process = streams.until_idle()
    assert (process.returncode, streams.statuses()) == (3, {0: "Error", 1: "Success"})
    assert "Stream 'orders' has records whose columns do not match" in process.stderr
    assert streams.completeness() == {0: False, 1: True}


@pytest.mark.parametrize(
    ("kind", "keys", "first", "second", "is_complete"),
    [
        ("parquet", {}, as_parquet(1, n=[1]), as_parquet(2, 61, m=[1, 2]), False),
        ("delimited", {"header": True}, f"at,n\n{at(1)},1".encode(), f"at,m\n{at(2)},1\n{at(61)},2".encode(), False),
        ("json", {}, b'{"at": 1772359201, "n": 1}', b'{"at": 1772359202, "m": 1}\n{"at": 1772359261}', True),
    ],
    ids=["parquet", "delimited", "json"],
)
def test_a_window_in_which_some_files_lack_a_column_is_incomplete(streams, kind, keys, first, second, is_complete):
    streams.settings(checkpointDir=None)
    streams.job(of_kind(kind, **keys))
    streams.add("orders/1", first)
    streams.add("orders/2", second)
    process = streams.until_idle()
    assert (streams.values(), streams.completeness()) == ({0: 2, 1: 1}, {0: is_complete, 1: True})
    assert streams.statuses() == {0: "Success" if is_complete else "Error", 1: "Success"}
    assert (process.returncode, "some lack m, n" in process.stderr) == ((0, False) if is_complete else (3, True))


def test_until_idle_waits_for_a_fresh_file_and_refuses_a_path_that_never_matched(streams):
    streams.settings(checkpointDir=None)
    streams.job({"file": [file_stream(path="odrers")]})
    streams.add("orders/1", [order(1)], NOW)
    process = streams.until_idle()
    assert (process.returncode, "did you mean 'orders'?" in process.stderr) == (3, True)
    streams.job()
    assert (streams.until_idle().returncode, streams.values()) == (0, {0: 1})


def test_a_backlog_whose_names_are_not_in_the_order_of_time_makes_no_record_late(streams):
    streams.settings(checkpointDir=None)
    streams.job(of_kind("parquet"))
    for minute in range(12):
        streams.add(f"orders/{minute}", as_parquet(60 * minute))
    assert (streams.until_idle().returncode, streams.values()) == (0, dict.fromkeys(range(12), 1))


@pytest.mark.parametrize("allows_empty", [False, True])
def test_backtest_leaves_an_empty_window_as_the_stream_did(streams, call, allows_empty):
    streams.settings(checkpointDir=None, allowEmptyWindows=allows_empty)
    streams.job(of_kind("parquet"))
    streams.add("orders/1", as_parquet(1, 121))
    streams.until_idle()
    replays = json.loads(call("backtest", "-a", "app.conf", "-j", "job.conf", "--json", "-").stdout)
    expected = ["Success", *([] if allows_empty else ["Error"]), "Success"]
    assert [each["status"] for each in replays] == list(streams.statuses().values()) == expected
