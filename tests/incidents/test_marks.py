import json

from checkmill.feedback import accepted_values
from checkmill.groups import WHOLE, Group
from tests.incidents.conftest import day
from tests.incidents.test_mutes import feedback


def accepted(shop, check, group=WHOLE):
    return {date.day: value for date, value in accepted_values(feedback(shop).marks_of(check, group), group).items()}


def test_a_mark_keeps_what_was_stored(shop):
    shop.table["rules"] = [
        {"id": "all", "usual": "rows"},
        {"id": "each", "usual": "rows", "by": "country"},
        {"id": "mix", "drift": "country"},
    ]
    shop.run(1, {"DE": 0})
    shop.run(2, {"DE": 0, "FR": 0})
    for check in ("all", "each", "mix"):
        shop.answer("mark", day(1), "--to", day(3), "--as", "normal", check=check)
    shop.answer("mark", day(1), "--as", "incident", "--group", "country=DE", check="each")
    assert accepted(shop, "all") == {1: 1000, 2: 2000}
    assert [accepted(shop, "each", Group([("country", each)])) for each in ("DE", "FR")] == [{2: 1000}, {2: 1000}]
    assert "FR" in json.dumps(json.loads(accepted(shop, "mix")[2]))
