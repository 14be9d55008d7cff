"""Mutes and alert state from window to window."""

from tests.streaming.harness import order, webhook


def test_a_stream_honours_a_mute_until_it_is_outgrown_and_after_its_alert_is_renamed(streams, web):
    def job(**keys):
        streams.job(
            metrics={"regular": {"rowCount": [{"id": "orders", "source": "orders"}]}},
            checks={"snapshot": {"lessThan": [{"id": "few", "metric": "orders", "threshold": 1}]}},
            targets=webhook(web, notify="onChange", **keys),
        )

    def windows(first, *sizes):
        records = [order(60 * minute + 40) for minute, size in enumerate(sizes, first) for _ in range(size)]
        streams.add(f"orders/{first}", records)
        return streams.until_idle("--fail-on", "all").returncode, [
            each[0]["referenceDate"][14:16] for *_, each in web.received
        ]

    job()
    assert windows(0, 2, 3) == (1, ["00"])
    job_id = web.received[0][2][0]["jobId"]
    assert streams.call("mute", job_id, "few", "--until", "2026-03-01", "--why", "x", "-a", "app.conf").returncode == 0
    assert windows(2, 3, 4) == (0, ["00"])
    assert windows(4, 4, 4, 3) == (1, ["00", "03"])
    job(id="renamed")
    assert windows(7, 9, 9) == (1, ["00", "03", "07"])
