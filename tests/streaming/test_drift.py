"""A drift check on a stream's windows."""

from tests.streaming.harness import order


def test_a_window_with_another_mix_fails(streams):
    streams.job(checks={"trend": {"drift": [{"id": "mix", "source": "orders", "column": "email", "minHistory": 2}]}})
    mixes = ["ab" * 20] * 3 + ["c" * 40] + ["ab" * 20] * 2
    streams.add("orders/1", [order(60 * minute + 40, email=each) for minute, mix in enumerate(mixes) for each in mix])
    streams.until_idle()
    assert streams.statuses("mix") == {0: "Success", 1: "Success", 2: "Success", 3: "Failure", 4: "Success"}
