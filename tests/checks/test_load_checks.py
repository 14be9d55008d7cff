import pyarrow as pa
import pytest

import checkmill

TABLE = pa.table({"Id": [1], "name": ["a"], "address": [{"zip": 1}]})
FLAT = TABLE.select(["Id", "name"])


def judge(name, table=TABLE, fields="id:long", case_sensitive=False, **keys):
    schema = [dict(zip(("name", "type"), field.split(":"), strict=True)) for field in fields.split()]
    job = {
        "jobId": "test",
        "schemas": [{"id": "s", "kind": "delimited", "schema": schema}],
        "loadChecks": {name: [{"id": "check", "source": "t", **keys}]},
    }
    (result,) = checkmill.run(job, {"enablers": {"enableCaseSensitivity": case_sensitive}}, sources={"t": table}).checks
    return result


@pytest.mark.parametrize(
    ("name", "keys", "status", "expected"),
    [
        ("minColumnNum", {"option": 3}, "Success", "3"),
        ("minColumnNum", {"option": 4}, "Failure", "4"),
        ("exactColumnNum", {"option": 3}, "Success", "3"),
        ("exactColumnNum", {"option": 2}, "Failure", "2"),
        ("columnsExist", {"columns": ["id", "address.zip"]}, "Success", "[id,address.zip]"),
        ("columnsExist", {"columns": ["id"], "case_sensitive": True}, "Failure", "[id]"),
        ("columnsExist", {"columns": ["id"], "table": None}, "Error", "[id]"),
        ("schemaMatch", {"schema": "s", "table": FLAT, "fields": "id:long name:string"}, "Success", "Schema(s)"),
    ],
)
def test_statuses(name, keys, status, expected):
    result = judge(name, **keys)
    assert (result.status, result.expected) == (status, expected)


@pytest.mark.parametrize(("ignore_order", "status"), [(False, "Failure"), (True, "Success")])
def test_the_order_of_columns(ignore_order, status):
    assert judge("schemaMatch", FLAT, "name:string id:long", schema="s", ignoreOrder=ignore_order).status == status


def test_the_message_lists_each_difference():
    message = judge("schemaMatch", TABLE, "id:integer address:string age:short", schema="s").message
    differences = ("id is long, not integer", "address is struct<zip: long>, not string", "age is missing")
    assert all(difference in message for difference in (*differences, "name is not in the schema"))
