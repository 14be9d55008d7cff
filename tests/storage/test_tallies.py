"""Every store counts a run's checks as its pages do."""

import json
from dataclasses import replace

from checkmill.storage.excerpts import Span
from tests.storage.sets import day, make_set


def test_a_tally_has_each_check_in_one_state(store):
    def judged(number, *statuses, **marks):
        checks = [{"check_id": each, "status": each} for each in ("Success", "Failure", *statuses)]
        results = make_set(day(number), {"results_check": checks, "results_check_load": [{"status": "Failure"}]})
        return replace(results, check_marks=json.dumps(marks))

    warning, muted = ["is_warning"], ["is_warning", "is_muted"]
    sets = [
        judged(1, "Error"),
        judged(2, Failure=warning),
        judged(3, "Error", Error=warning, x=muted, Success=muted[1:]),
    ]
    store.save_many(sets, replace=True)
    found = [(each.failed, *each.troubles.values()) for each in store.tallies(Span())["job"]]
    assert found == [(3, 2, 1, 0, 0), (2, 1, 0, 1, 0), (3, 1, 0, 1, 1)]
