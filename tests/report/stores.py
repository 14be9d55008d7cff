"""Small histories, saved straight into a store."""

import json
import math
from contextlib import closing
from datetime import UTC, datetime

from checkmill.job.loading import load_settings
from checkmill.storage.backends import open_store
from checkmill.storage.encryption import Cipher
from tests.storage.sets import day, make_set, queue

SECRET = "a secret of more than 32 characters"
HOSTILE = "</script></style><img src=/planted onerror=alert(1)>\"' {{7*7}} &amp; ../?#%2F\\\n\x1b[31m\u202e"
ROWS = {1: 100.0, 2: 110.0, 3: 4.0, 5: 105.0, 6: 7.0}
"""By day of January. The fourth has no run."""


def settings_for(path, **more):
    return {"storage": {"dbType": "sqlite", "url": str(path)}, **more}


def filled(settings, *sets, messages=()):
    with closing(open_store(load_settings(settings, {}))) as store:
        store.migrate()
        for results in sets:
            store.save(results, replace=True)
        for job_id in messages:
            store.change_ledger(job_id, queue("m", "body", HOSTILE if job_id == HOSTILE else "ann"))
    return settings


def orders(number):
    """`enough` fails on the third and the sixth, and its threshold changes on the fifth."""
    rows, threshold = ROWS[number], 50 if number < 5 else 60
    config = {
        "jobDescription": "Orders of one day",
        "connections": {"postgres": [{"id": "db", "password": "hunter2", "user": Cipher(SECRET).encrypt("ann")}]},
        "sources": {"file": [{"id": "orders", "path": f"in/2026-01-{number:02}.csv"}]},
        "checks": {"snapshot": {"greaterThan": [{"id": "enough", "threshold": threshold}]}},
    }
    enough = {"check_id": "enough", "base_metric": "rows", "lower_bound": float(threshold), "is_critical": True}
    enough |= {"metadata": '["owner=ann","token=hunter2"]'}
    enough |= {"status": "Success" if rows > threshold else "Failure", "message": f"rows is {rows:g}."}
    cells = [
        '{"id":"1","email":"plain@example.com"}',
        Cipher(SECRET).encrypt('{"id":"2","email":"sealed@example.com"}'),
    ]
    tables = {
        "results_check": [enough, {"check_id": "always", "base_metric": "rows", "status": "Success"}],
        "results_check_load": [{"check_id": "columns", "status": "Success"}],
        "results_metric_regular": [
            {
                "metric_id": "rows",
                "result": rows,
                "source_id": "[a,b]",
                "params": '{"n":NaN,"big":1e999,"half":"\\ud800"}',
            },
            {"metric_id": "top", "metric_name": "TOP_N_1", "result": 0.5, "additional_result": "top@example.com"},
            {"metric_id": "top", "metric_name": "TOP_N_2", "result": 0.25, "additional_result": "next@example.com"},
        ],
        "results_metric_composed": [{"metric_id": "ratio", "result": math.nan if number == 6 else -math.inf}],
        "results_metric_trend": [{"metric_id": "growth", "result": math.inf}],
        "results_metric_error": [
            {"metric_id": "rows", "error_hash": f"h{n}", "row_data": each} for n, each in enumerate(cells)
        ],
        "job_state": [{"config": json.dumps(config), "version_info": '{"appVersion":"1"}'}],
    }
    return make_set(day(number), tables, "orders")


def hostile(number):
    """The text is in every field that holds text."""
    listed, pair = json.dumps([HOSTILE]), json.dumps({HOSTILE: HOSTILE})
    common = {"description": HOSTILE, "metadata": listed, "source_id": listed}
    check = {**common, "check_name": HOSTILE, "message": HOSTILE, "status": HOSTILE}
    metric = {**common, "metric_name": HOSTILE, "additional_result": HOSTILE}
    tables = {
        "results_check": [{**check, "check_id": HOSTILE, "base_metric": HOSTILE, "compared_metric": listed}],
        "results_check_load": [{**check, "check_id": "=cmd()", "source_id": HOSTILE, "expected": HOSTILE}],
        "results_metric_regular": [{**metric, "metric_id": HOSTILE, "column_names": listed, "params": pair}],
        "results_metric_composed": [{**metric, "metric_id": "..", "formula": HOSTILE}],
        "results_metric_error": [{"metric_id": HOSTILE, "message": HOSTILE, "row_data": pair}],
        "job_state": [{"config": json.dumps({"jobDescription": f"={HOSTILE}", HOSTILE: f"{HOSTILE}{number}"})}],
    }
    return make_set(day(number), tables, HOSTILE)


def usual(settings):
    """A failing job, a passing one, an incomplete one and a hostile one."""
    calm = make_set(
        day(2), {"results_check": [{"status": "Success"}], "job_state": [{}]}, "calm", executed=datetime.now(UTC)
    )
    broken = make_set(day(1), {}, "broken", complete=False)
    return filled(settings, *map(orders, ROWS), calm, broken, hostile(1), hostile(2), messages=("orders", HOSTILE))
