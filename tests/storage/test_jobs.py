"""Whole runs on every backend: trends read its history, and alerts rely on its outbox and state."""

import pyarrow as pa

import checkmill
from checkmill.targets import attempts
from tests.support.web import Web


def test_a_job_learns_from_history_and_loses_no_alert(place, monkeypatch):
    monkeypatch.setattr(attempts, "RETRY_SECONDS", 0)
    steady = {"id": "steady", "metric": "rows", "rule": "record", "windowSize": 2, "windowOffset": 0, "threshold": 0.6}
    with Web().serving() as web:
        alert = {"id": "a", "url": f"http://{web.address}/", "notify": "onChange", "notifyOnRecovery": True}
        job = {
            "jobId": "job",
            "jobDescription": "NUL \0 and 😀",
            "metrics": {
                "regular": {
                    "rowCount": [{"id": "rows", "source": "t", "description": "\0"}],
                    "castedNumber": [{"id": "numbers", "source": "t", "columns": ["cell"]}],
                    "topN": [{"id": "top", "source": "t", "columns": ["cell"]}],
                }
            },
            "checks": {"trend": {"averageBoundFull": [steady]}},
            "targets": {"checkAlerts": {"webhook": [alert]}},
        }
        settings = place.settings | {"storage": place.storage | {"saveErrorsToStorage": True}}
        web.faults = [503]
        results = [
            checkmill.run(
                job,
                settings,
                reference_date=f"2026-01-0{day}",
                sources={"t": pa.table({"cell": ["\0😀"] * rows})},
                migrate=day == 1,
            )
            for day, rows in enumerate([2, 9, 6], 1)
        ]
    assert [(result.saved, result.checks[0].status) for result in results] == [
        (True, "Error"),
        (True, "Failure"),
        (True, "Success"),
    ]
    assert [(body[0]["referenceDate"][:10], body[0]["data"]["status"]) for _, _, body in web.received] == [
        ("2026-01-01", "Error"),
        ("2026-01-02", "Failure"),
        ("2026-01-03", "Success"),
    ]
