"""Which window a record goes to, when that closes, and what it stores."""

import json
import sqlite3
from contextlib import closing

import pytest

from checkmill.streaming.clock import SECOND
from checkmill.streaming.files import FileFeed
from tests.streaming.harness import alerted, at, counting, file_stream, measuring, order, orders, webhook

YEAR = 365 * 86_400


def test_two_file_streams_store_what_batch_runs_over_each_window_store(streams):
    records = {"orders": orders(1, 200, 4), "refunds": orders(2, 60, 4)}
    for name, size in (("orders", 25), ("refunds", 30)):
        for first in range(0, len(records[name]), size):
            streams.add(f"{name}/{first:03}.json", records[name][first : first + size])
    streams.settings(checkpointDir=None)
    streams.job(
        {"file": [file_stream(name, keyFields=["id"], sensitiveColumns=["email"]) for name in records]},
        virtualStreams=[{"id": "large", "kind": "filter", "parentSources": ["orders"], "expr": ["amount > 700"]}],
        loadChecks={"exactColumnNum": [{"id": "columns", "source": "orders", "option": 4}]},
        **measuring(orders="", refunds="", large=""),
    )

    def sources(minute, own):
        for name in own:
            streams.add(f"{name}-{minute}.json", own[name])
        return {"file": [each | {"path": f"{each['id']}-{minute}.json"} for each in streams.config["streams"]["file"]]}

    process = streams.until_idle()
    assert (process.returncode, process.stderr) == (0, "")
    assert sum(streams.values("orders_rows").values()) == 200
    assert streams.stored(without=["execution_date"]) == streams.in_batches(range(5), sources, records)
    assert "nobody" not in str(streams.stored())
    assert streams.project.query("select count(*) from results_check where execution_date <> reference_date") == [(0,)]


def test_a_window_closes_when_the_watermark_reaches_its_end_and_later_records_are_late(streams):
    streams.job()
    streams.add("orders/1", [order(0), order(89.999)])
    assert "Open windows hold 2 records" in streams.until_idle().stdout
    assert streams.values() == {}
    streams.add("orders/2", [order(59.999), order(90)])
    streams.until_idle()
    streams.add("orders/3", [order(59), order(-600), order(60), order(150)])
    process = streams.until_idle()
    assert streams.values() == {0: 2, 1: 3}
    assert "left out as late: 2 records; windows are closed up to 2026-03-01T10:01:00Z" in process.stderr
    assert (process.returncode, "Took 4 records: 2 late." in process.stdout) == (3, True)


def test_the_slower_stream_holds_windows_open_until_it_is_idle(streams):
    streams.settings(idleTimeout="5m")
    streams.job({"file": [file_stream(), file_stream("refunds")]}, **counting("orders", "refunds"))
    streams.add("orders/1", [order(0), order(70), order(160)])
    streams.add("refunds/1", [order(0)])
    seen = []
    streams.run(
        200, lambda: streams.add("orders/2", [order(161)]), lambda: seen.append(streams.values()), 100, now=1000
    )
    assert seen == [{}]
    assert streams.statuses() == {0: "Success", 1: "Success"}
    assert streams.statuses("has_refunds") == {0: "Success", 1: "Error"}
    assert streams.values("refunds") == {0: 1, 1: 0}


def test_an_outage_raises_an_alert_and_its_end_a_recovery(streams, web):
    streams.settings(idleTimeout=None)
    streams.job(targets=webhook(web, notify="onChange", notifyOnRecovery=True))
    streams.add("orders/1", [order(5)])
    streams.run(80, 50, 50, lambda: streams.add("orders/2", [order(215)]), 60, now=10)
    assert streams.statuses() == {0: "Success", 1: "Error", 2: "Error", 3: "Success"}
    assert alerted(web) == [(1, "Error"), (3, "Success")]


def test_a_replay_that_pauses_does_not_leap_to_the_present(streams):
    streams.settings(idleTimeout=None)
    streams.job()
    streams.add("orders/1", [order(5)])
    streams.run(60, lambda: streams.add("orders/2", [order(125), order(215)]), now=YEAR)
    assert streams.values() == {0: 1, 1: 0, 2: 1}


def test_a_stream_that_never_had_a_file_raises_an_alert(streams, web):
    streams.settings(idleTimeout=None)
    streams.job(
        targets=webhook(web),
        loadChecks={"minColumnNum": [{"id": "columns", "source": "orders", "option": 1}]},
        **measuring(orders=""),
    )
    process = streams.run(90, now=0, arguments=["--html", "page.html", "--junit", "junit.xml", "--json", "out.json"])
    assert (process.returncode, process.stderr.count("there is no file orders")) == (0, 1)
    assert alerted(web) == [(0, "Error", "Error", "Error")]


def test_allowed_empty_windows_skip_checks_and_alerts_keep_their_memory(streams, web):
    streams.settings(allowEmptyWindows=True, checkpointDir=None)
    checks = {"snapshot": {"greaterThan": [{"id": "has_orders", "metric": "orders", "threshold": 1}]}}
    streams.job(checks=checks, targets=webhook(web, notify="onChange", notifyOnRecovery=True))
    streams.add("orders/1", [order(0), order(120), order(240), order(241)])
    streams.until_idle()
    assert streams.values() == {0: 1, 1: 0, 2: 1, 3: 0, 4: 2}
    assert streams.statuses() == {0: "Failure", 2: "Failure", 4: "Success"}
    assert alerted(web) == [(0, "Failure"), (4, "Success")]


@pytest.mark.parametrize(("keys", "status"), [({}, "Error"), ({"allowEmpty": True}, "Success")])
def test_an_empty_window_is_judged_only_with_allow_empty_and_a_backtest_agrees(streams, keys, status):
    nulls = {"nullValues": [{"id": "nulls", "source": "orders", "columns": ["email"]}]}
    checks = {"snapshot": {"equalTo": [{"id": "filled", "metric": "nulls", "threshold": 0}]}}
    streams.job({"file": [file_stream(**keys)]}, metrics={"regular": nulls}, checks=checks)
    streams.add("orders/1", [order(0), order(120), order(240)])
    streams.until_idle()
    assert streams.statuses("filled") == {0: "Success", 1: status, 2: "Success"}
    replays = json.loads(streams.call("backtest", "-a", "app.conf", "-j", "job.conf", "--json", "-").stdout)
    assert [each["status"] for each in replays] == ["Success", status, "Success"]


def test_records_with_no_time_or_ahead_of_the_clock_move_no_watermark(streams):
    streams.job()
    streams.add("orders/1", [order(0), order(None), order(-60 * YEAR), order(5 * YEAR), order(3700)])
    streams.add("orders/2", [order(1), order(95)])
    process = streams.until_idle(now=60)
    assert (process.returncode, streams.values()) == (3, {0: 2})
    assert "Took 7 records: 1 ahead of the clock, 1 far ahead, 2 without a time." in process.stdout
    assert process.stderr.count("warning: Stream 'orders'") == 3
    streams.settings(window="1h")
    streams.add("orders/3", [order(7300)])
    streams.until_idle(now=7300)
    assert streams.values() == {0: 2, 1: 1, 60: 1}


def test_a_record_from_long_ago_is_followed_by_one_empty_window_and_a_warning(streams):
    streams.job()
    streams.add("orders/1", [order(-YEAR), order(40), order(100)])
    process = streams.until_idle()
    assert streams.values() == {-525_600: 1, -525_599: 0, 0: 1}
    assert "525,598 empty windows from 2025-03-01T10:02:00Z to 2026-03-01T10:00:00Z" in process.stderr


def test_processing_time_follows_the_clock_even_when_it_is_set_back(streams):
    streams.job({"file": [file_stream(windowBy="processingTime")]})
    streams.add("orders/1", [order(None), order(-YEAR)])
    streams.run(50, -45, lambda: streams.add("orders/2", [order(0)]), 130, now=10)
    assert streams.values() == {0: 2, 1: 1, 2: 0}


@pytest.mark.parametrize(
    ("window_by", "cell"),
    [
        ("eventTime", "2026-03-01 10:01:05"),
        ("custom(timestamp / 1000)", int(at(120).timestamp()) * 1000 - 1),
        ("custom(timestamp_millis(bigint(timestamp)))", int(at(60).timestamp()) * 1000),
    ],
)
def test_text_and_seconds_are_read_as_times(streams, window_by, cell):
    streams.settings(checkpointDir=None)
    streams.job({"file": [{"id": "orders", "kind": "delimited", "header": True, "path": "in", "windowBy": window_by}]})
    streams.add("in/1.csv", f"id,timestamp\n1,{cell}\n2,soon\n".encode())
    assert "1 without a time" in streams.until_idle().stdout
    assert streams.values() == {1: 1}


def test_times_that_are_all_unreadable_are_an_error_that_names_the_remedy(streams):
    streams.settings(checkpointDir=None)
    streams.job(
        {"file": [{"id": "orders", "kind": "delimited", "header": True, "path": "in", "windowBy": "eventTime"}]}
    )
    streams.add("in/1.csv", b"id,timestamp\n1,01.03.2026 10:01\n")
    process = streams.until_idle()
    assert process.returncode == 3
    streams.project.edit("job.conf", "eventTime", process.stderr.split('"')[1].replace("column", "timestamp"))
    assert (streams.until_idle().returncode, streams.values()) == (0, {1: 1})


def test_a_virtual_stream_may_have_its_own_time_and_keeps_secrets(streams):
    streams.settings(checkpointDir=None)
    outputs = ["id", "upper(email) as contact", "at + interval 1 minute as timestamp"]
    streams.job(
        {"file": [file_stream(windowBy="processingTime", sensitiveColumns=["email"])]},
        virtualStreams=[
            {"id": "paid", "kind": "filter", "parentSources": ["orders"], "expr": ["amount > 0"]},
            {"id": "due", "kind": "select", "parentSources": ["paid"], "expr": outputs, "windowBy": "eventTime"}
            | {"keyFields": ["id"]},
        ],
        metrics={
            "regular": {"regexMatch": [{"id": "m", "source": "due", "columns": ["contact"], "params": {"regex": "B"}}]}
        },
    )
    streams.add("orders/1", [order(0, 7), order(1, email="b"), order(2, amount=0), order(60, email="b")])
    assert streams.until_idle().stderr == ""
    assert streams.values("m") == {1: 1, 2: 1}
    assert streams.project.query("select row_data from results_metric_error") == [('{"id":"7","contact":"***"}',)]


def test_a_batch_source_is_read_anew_for_each_window_with_its_dates(streams):
    def add_customer(number):
        with closing(sqlite3.connect("shop.db")) as database, database:
            database.execute("create table if not exists customers (id integer)")
            database.execute("insert into customers values (?)", [number])

    join = {"id": "known", "kind": "join", "parentSources": ["orders", "customers"], "joinBy": ["id"]}
    streams.job(
        connections={"sqlite": [{"id": "shop", "url": "shop.db"}]},
        sources={"table": [{"id": "customers", "connection": "shop", "table": "customers"}]},
        virtualSources=[join | {"joinType": "semi"}],
        **counting("known"),
    )
    streams.project.edit("job.conf", '"source": "known"', '"source": "known", "description": ${referenceDate}')
    add_customer(1)
    streams.add("orders/1", [order(second, number) for second in (0, 90) for number in (1, 2)])
    streams.run(lambda: (add_customer(2), streams.add("orders/2", [order(150)])))
    assert streams.project.query("select description, result from results_metric_regular order by 1") == [
        ("2026-03-01T10:00:00.000", 1),
        ("2026-03-01T10:01:00.000", 2),
    ]


def test_trend_and_anomaly_checks_and_change_alerts_go_from_window_to_window(streams, web):
    streams.settings(checkpointDir=None)
    trend = {
        "anomaly": [{"id": "usual", "metric": "orders", "minHistory": 10}],
        "averageBoundUpper": [{"id": "steady", "metric": "orders", "rule": "datetime", "windowSize": "3m"}],
    }
    trend["averageBoundUpper"][0]["threshold"] = 0.5
    streams.job(checks={"trend": trend}, targets=webhook(web, checks=["usual"], notify="onChange"))
    sizes = [20, 21, 19, 20, 22, 20, 19, 21, 20, 20, 21, 19, 200, 210, 20]
    streams.add("orders/1", [order(60 * minute) for minute, size in enumerate(sizes) for _ in range(size)])
    assert streams.until_idle("--fail-on", "all").returncode == 1
    assert [minute for minute, status in streams.statuses("steady").items() if status == "Failure"] == [12, 13]
    assert [streams.statuses("usual")[minute] for minute in range(10, 14)] == ["Success"] * 2 + ["Failure"] * 2
    assert [each for each in alerted(web) if each[0] >= 10] == [(12, "Failure")]


def test_the_execution_date_in_a_jobs_text_is_the_windows_start(streams):
    streams.settings(checkpointDir=None)
    streams.job()
    streams.project.edit("job.conf", '"source": "orders"', '"source": "orders", "description": ${executionDate}')
    streams.add("orders/1", [order(70)])
    streams.until_idle()
    assert streams.project.query("select description from results_metric_regular") == [("2026-03-01T10:01:00.000",)]


def test_a_long_backlog_does_not_leave_another_stream_unread(streams, monkeypatch):
    take = FileFeed.take

    def slowly(feed, *arguments):
        if feed.id == "orders":
            streams.add(f"refunds/{streams.clock.time}", [order(0)])
            streams.clock.time += 25 * SECOND
        take(feed, *arguments)

    monkeypatch.setattr(FileFeed, "take", slowly)
    entries = [file_stream(name, windowBy="processingTime") for name in ("orders", "refunds")]
    streams.job({"file": entries}, **counting("orders", "refunds"))
    for number in range(3):
        streams.add(f"orders/{number}", [order(0)])
    (streams.project.path / "refunds").mkdir()
    streams.run(now=-10)
    assert streams.statuses("has_refunds")[0] == "Success"


def timed_again(streams, *outputs, sensitive, key_fields):
    """A virtual stream with its own time, whose every record is an error row."""
    outputs = ["id", "at as timestamp", *outputs]
    metric = {"id": "m", "source": "due", "columns": ["id"], "params": {"regex": "none"}}
    streams.job(
        {"file": [{"id": "orders", "kind": "json", "path": "orders", "sensitiveColumns": sensitive}]},
        virtualStreams=[
            {"id": "due", "kind": "select", "parentSources": ["orders"], "expr": outputs, "windowBy": "eventTime"}
            | {"keyFields": key_fields}
        ],
        metrics={"regular": {"regexMatch": [metric]}},
    )


def error_rows(streams):
    query = "select row_data from results_metric_error order by reference_date"
    return [json.loads(text) for (text,) in streams.project.query(query)]


def test_a_virtual_stream_masks_only_the_fields_that_are_sensitive(streams):
    streams.settings(checkpointDir=None)
    outputs = ["payer as who", "upper(payer.card) as card", "payer.town as town"]
    timed_again(streams, *outputs, sensitive=["payer.card"], key_fields=["who.card", "who.town", "card", "town"])
    streams.add("orders/1", [order(0, payer={"card": "x41", "town": "Ely"})])
    assert streams.until_idle().stderr == ""
    assert error_rows(streams) == [{"id": "0", "who.card": "***", "who.town": "Ely", "card": "***", "town": "Ely"}]


def test_what_is_masked_follows_changes_to_the_job(streams):
    timed_again(streams, "email as contact", sensitive=[], key_fields=["contact"])
    streams.add("orders/1", [order(0, 1)])
    streams.until_idle()
    timed_again(streams, "email as contact", sensitive=["email"], key_fields=["contact"])
    assert "open windows mask all columns" in streams.until_idle().stderr
    streams.add("orders/2", [order(90, 2)])
    streams.until_idle()
    timed_again(streams, "email as address", sensitive=["email"], key_fields=[])
    for name, second in (("3", 150), ("4", 210)):
        streams.add(f"orders/{name}", [order(second, int(name))])
    assert streams.until_idle().returncode == 0
    assert error_rows(streams) == [{"id": "***", "contact": "***"}, {"id": "2"}, {"id": "3"}]


def test_the_checkpoints_path_is_no_glob_and_gives_no_column(streams):
    streams.settings(checkpointDir="_kept/day=1/[a]{b,c}*")
    streams.job(loadChecks={"exactColumnNum": [{"id": "columns", "source": "orders", "option": 4}]})
    streams.add("orders/1", [order(0), order(90)])
    assert "2 of 2 checks passed; records: 1 in orders" in streams.until_idle().stdout
