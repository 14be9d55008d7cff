"""Failures in a stream's windows are explained."""

from tests.streaming.harness import file_stream, order, webhook


def test_each_window_is_explained_by_its_own_records(streams, web):
    def minute(number, bad):
        return [order(60 * number + 40, each % 4, amount=None if each % 4 == bad else 1) for each in range(80)]

    streams.job(
        {"file": [file_stream(explainBy=["id"])]},
        metrics={"regular": {"nullValues": [{"id": "nulls", "source": "orders", "columns": ["amount"]}]}},
        checks={"snapshot": {"equalTo": [{"id": "filled", "metric": "nulls", "threshold": 0}]}},
        targets=webhook(web),
    )
    streams.add("orders/1", minute(0, 1) + minute(1, 3) + minute(2, None))
    streams.until_idle()
    told = [each["data"] for _, _, records in web.received for each in records]
    assert [[one["segment"] for one in each["explanation"]] for each in told] == [[{"id": "1"}], [{"id": "3"}]]
