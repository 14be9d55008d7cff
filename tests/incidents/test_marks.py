import json

from checkmill.feedback import accepted_values
from checkmill.groups import WHOLE, Group
from checkmill.storage import accepted as keeping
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


def test_a_rerun_is_not_excused_and_a_mark_has_bounds(shop, monkeypatch):
    shop.table["rules"] = [{"id": "email", "usual": "rows", "minHistory": 2}]
    big, small = dict.fromkeys("ABCDEFGHIJKLMNOPQRST", 0), {"DE": 0}
    assert [shop.run(number, each).returncode for number, each in enumerate((big, big, small), 1)] == [0, 0, 1]
    monkeypatch.setattr(keeping, "_ROOM_IF_PASSED", 0)
    shop.answer("mark", day(1), "--to", day(3), "--as", "normal")
    assert accepted(shop, "email") == {3: 1000}
    assert [shop.run(3, each).returncode for each in (small, {})] == [0, 1]
    assert "an outage may pass too" in shop.answer("mark", day(3), "--as", "normal")
    monkeypatch.setattr(keeping, "_ROOM", 0)
    assert "more failures than one mark can keep" in shop.call("mark", "shop", "email", day(3), "--as", "normal").stderr
