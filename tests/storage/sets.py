"""Result sets for tests."""

import json
import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from checkmill.groups import Group
from checkmill.storage.ledger import Message
from checkmill.storage.rows import ResultSet, StoredRun
from checkmill.storage.tables import TABLES, Kind

_FILLERS = {Kind.ID: "x", Kind.TEXT: "text", Kind.LIST: '["a"]', Kind.OBJECT: '{"a":"1"}', Kind.DOUBLE: 1.5}
_FILLERS |= {Kind.INTEGER: 2**40}
_BY_NAME = {table.name: table for table in TABLES}


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


def row(table, **values):
    """Columns that are not given are null, or a filler where they cannot be."""
    columns = _BY_NAME[table].columns
    return {each.name: None if each.nullable else _FILLERS.get(each.kind, False) for each in columns} | values


def make_set(date, rows, job="job", complete=True, executed=None):
    executed = executed or date + timedelta(hours=1, milliseconds=123)
    every_table = {
        name: [row(name, **each, execution_date=executed) for each in rows.get(name, [])] for name in _BY_NAME
    }
    return ResultSet(job, StoredRun(date, executed, complete), every_table)


def metrics_set(date, job="job", **results):
    return make_set(date, {"results_metric_regular": [{"metric_id": k, "result": v} for k, v in results.items()]}, job)


def full_set(date, mark="a", size=2, **keys):
    """Rows in every table, each of which carries `mark`, so that a mixture of two sets shows."""
    rows = {
        table.name: [dict.fromkeys(table.key, f"{mark}{number}") for number in range(size)]
        for table in TABLES
        if table.key
    }
    results = make_set(date, rows | {"job_state": [{"config": f'{{"mark":"{mark}"}}'}]}, **keys)
    seen, marks = f'{{"{mark}0":{{"rows":1,"source_rows":2}}}}', f'{{"{mark}0":["is_learning"]}}'
    return replace(results, metrics_seen=seen, check_marks=marks, details=f'{{"problems":["{mark}"]}}')


def groups_set(date, job="job", executed=None, **metrics):
    """Each metric has results by carrier. Each result rests on 5 rows."""
    rows = [
        {"metric_id": metric_id, "metric_kind": "regular", **group_columns(carrier=carrier)}
        | {"result": float(result), "group_rows": 5}
        for metric_id, results in metrics.items()
        for carrier, result in results.items()
    ]
    return make_set(date, {"results_metric_group": rows, "job_state": [{}]}, job, executed=executed)


def group_columns(**values):
    return {"group_hash": Group(values.items()).digest, "group_values": json.dumps(values)}


def table_of(series):
    """Its days of the month, and the results by carrier: None where a run lacks the group."""
    cells = zip(series.groups, series.results.tolist(), series.rows.tolist(), strict=True)
    return [date.day for date in series.dates], {
        group["carrier"]: [_plain(result) if size else None for result, size in zip(results, sizes, strict=True)]
        for group, results, sizes in cells
    }


def _plain(value):
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def comparable(results):
    """Without the order of rows, and with a NaN that equals itself."""

    def plain(each):
        return {name: _plain(value) for name, value in each.items()}

    def ordered(name):
        return sorted(map(plain, results.rows[name]), key=lambda each: [each[key] for key in _BY_NAME[name].key])

    return results and replace(results, rows={name: ordered(name) for name in _BY_NAME})


def message(message_id, *recipients):
    return Message(id=message_id, target="t", created=day(9), reference_date=day(1), waiting=recipients or ("a",))


def queue(message_id, body="body", *recipients):
    return lambda ledger: ledger.with_message(message(message_id, *recipients), body)
