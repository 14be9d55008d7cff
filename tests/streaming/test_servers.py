"""Streams with other storages and file systems than SQLite and the local disk."""

import json
from urllib.parse import urlsplit

import pytest

from tests.streaming.harness import alerted, file_stream, lines, measuring, order, webhook
from tests.support.databases import on_databases
from tests.support.faults import relay_to
from tests.support.s3 import BUCKET, s3_client


def use(streams, **settings):
    streams.project.write("app.conf", json.dumps({"appConfig": streams.app | settings}))


@on_databases("postgres")
def test_no_window_is_skipped_while_the_database_cannot_be_reached(streams, database, web):
    streams.job(targets=webhook(web), **measuring(orders=""))
    streams.add("orders/1", [order(1), order(90)])
    address, _, name = database.connection["url"].partition("/")
    login = {key: database.connection[key] for key in ("username", "password", "schema")}
    with relay_to(f"tcp://{address}") as relay:
        use(streams, storage={"dbType": "postgres", "url": f"{urlsplit(relay.endpoint).netloc}/{name}", **login})

        def leave():
            relay.verify_request = lambda *_: False
            relay.drop_connections()
            streams.add("orders/2", [order(61), order(125), order(210)])

        process = streams.run(leave, 0, lambda: delattr(relay, "verify_request"))
    assert (process.returncode, process.stderr.count("Windows wait for the storage")) == (0, 2)
    query = "select result from results_metric_regular where metric_id = 'orders_rows' order by reference_date"
    assert [row["result"] for row in database.sql(query)] == [1, 2, 1]
    assert [each[0] for each in alerted(web)] == [0, 1, 2]


@pytest.mark.parametrize("storage", [{"dbType": "file", "url": "history"}, None], ids=["files", "none"])
def test_windows_keep_to_the_epoch_in_any_zone_and_need_no_database(streams, web, storage):
    streams.settings(window="1h", checkpointDir=None)
    del streams.app["storage"]
    use(streams, dateTimeOptions={"timeZone": "Asia/Kathmandu"}, **({"storage": storage} if storage else {}))
    streams.job(targets=webhook(web), **measuring(orders=""))
    streams.add("orders/1", [order(3599), order(None, at="2026-03-01 16:45:00")])
    assert streams.until_idle().returncode == 0
    dates = [records[0]["referenceDate"] for _, _, records in web.received]
    assert dates == ["2026-03-01T15:45:00.000", "2026-03-01T16:45:00.000"]


@pytest.mark.xdist_group("s3")
def test_a_folder_on_s3_is_streamed(streams, s3_server, s3_url):
    streams.job({"file": [file_stream(path=s3_url)]})
    for name, seconds in (("1", 1), ("2", 90)):
        key = f"{urlsplit(s3_url).path[1:]}/{name}"
        s3_client(s3_server).put_object(Bucket=BUCKET, Key=key, Body=lines([order(seconds)]).encode())
        assert streams.until_idle().stderr == ""
    assert streams.values() == {0: 1}
