"""A muted check is judged and stored, and neither alerts nor fails the run until it is twice as bad."""

import getpass
import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import checkmill
from checkmill.job.loading import load_settings
from checkmill.storage.backends import open_store
from tests.incidents.conftest import day


def feedback(shop):
    with closing(open_store(load_settings(shop.settings, {}))) as store:
        return store.feedback("shop")


def test_it_is_silent_until_it_doubles(shop):
    assert shop.days(1, 20) == "!m"
    assert shop.mute() == "Muted email until 2026-01-20, unless it gets twice as bad as on 2026-01-01."
    assert shop.days(2, 25, 39, 40, 45, 30, 0, 30) == ". . !m ! . r ."
    assert [status for (status,) in shop.project.query("select status from results_check")].count("Failure") == 7


def test_hovering_around_twice_as_bad_is_told_once(shop):
    shop.days(1, 20)
    shop.mute()
    assert shop.days(2, 40, 39, 40, 80) == "!m . ! !m"


def test_each_mute_is_outgrown_on_its_own(shop):
    shop.days(1, 20)
    shop.mute()
    assert shop.days(2, 100, 45) == "!m !"
    shop.mute()
    assert shop.days(4, 90) == "!m"
    shop.mute()
    assert shop.days(5, 0) == "."


def test_the_later_of_a_groups_mute_and_the_checks_holds(shop):
    shop.rule["by"] = "country"
    shop.days(1, 20)
    shop.mute("--group", "country=DE")
    assert shop.days(2, 50) == "!m"
    shop.mute()
    assert shop.days(3, 50, 100) == ". !m"


def test_an_error_that_breaks_through_says_why_and_its_end_is_told(shop):
    shop.rule["where"] = "country = 'DE'"
    shop.days(1, 20)
    shop.mute()
    assert "(muted, but it may be worse)" in shop.run(2, {"FR": 0}).stdout
    assert "The failure that was muted can no longer be judged" in shop.new_mails()[0].text
    assert shop.days(3, 20, {"FR": 0}, 0) == ". ! r"


def test_a_groups_mute_hides_neither_an_error_of_the_check_nor_its_end(shop):
    shop.rule.update(by="country", where="country <> 'FR'")
    shop.days(1, 20)
    shop.mute("--group", "country=DE")
    assert shop.days(2, {"FR": 0}, {"DE": 20, "IT": 0}) == "!m m"
    assert "can be judged again" in shop.mail.mails[-1]["Subject"]


def test_it_is_kept_with_who_when_and_why(shop):
    shop.run(1, 20)
    shop.mute()
    (mute,) = feedback(shop).mutes
    assert (mute.who, mute.why, datetime.now(UTC) - mute.when < timedelta(hours=1)) == (
        getpass.getuser(),
        "DATA-7",
        True,
    )
    shop.mute("--who", "Ann", until=9)
    assert [(each.who, each.until.day) for each in feedback(shop).mutes] == [("Ann", 9)]


@pytest.mark.parametrize(("notify", "after"), [("onChange", "!m !"), ("always", "!m !m")])
def test_a_failure_that_outlasts_its_mute_is_told_again(shop, notify, after):
    shop.alert["notify"] = notify
    shop.days(1, 20)
    shop.mute(until=3)
    assert shop.days(2, 20, 20, 20, 20) == f". . {after}"


def test_its_last_day_is_taken_whole(shop):
    shop.run(1, 20)
    shop.mute(until=3)
    times = ("2026-01-03T23:59:59", "2026-01-04T00:00:00")
    assert [shop.call("run", "shop.yml", "-d", each).returncode for each in times] == [0, 1]


def test_unmuting(shop):
    shop.days(1, 20)
    shop.mute()
    assert shop.days(2, 20) == "."
    assert [shop.answer("unmute") for _ in range(2)] == ["Unmuted email.", "email is not muted."]
    assert shop.days(3, 20, 0) == "!m r"
    assert "Its mute has ended." in shop.mail.mails[1].text


def test_a_recovery_under_the_mute_sends_nothing(shop):
    shop.days(1, 20)
    shop.mute(until=2)
    assert shop.days(2, 0, 20) == ". !m"


def test_a_check_that_passes_is_held_to_its_first_failure(shop):
    shop.days(1, 0)
    assert shop.mute().endswith("twice as bad as its first failure from now on.")
    assert shop.days(2, 0, 30, 59, 60) == ". . . !m"


@pytest.mark.parametrize(("muted_at", "told"), [(20, "!m"), ({"FR": 0}, ".")])
def test_it_covers_an_error_unless_it_was_for_a_failure(shop, muted_at, told):
    shop.rule["where"] = "country = 'DE'"
    shop.days(1, muted_at)
    shop.mute()
    assert shop.days(2, {"FR": 0}) == told


def test_one_group(shop):
    shop.rule["by"] = "country"
    shop.days(1, {"DE": 20, "FR": 0})
    assert shop.mute("--group", "Country=DE").startswith("Muted email for country=DE until")
    days = [(25, 0), (25, 1), (25, 0), (40, 0)]
    assert shop.days(2, *({"DE": de, "FR": fr} for de, fr in days)) == ". !m r !m"
    assert "country=DE" not in shop.mail.mails[1].text
    assert shop.answer("unmute", "--group", "country=DE") == "Unmuted email for country=DE."


def test_a_muted_group_comes_last_and_is_no_cause_of_another(shop):
    shop.rule.update(by="country", warn=0, fail=30)
    shop.table["explainBy"] = ["country"]
    nulls = {"DE": 900, "FR": 20, "IT": 40, "NO": 1}
    shop.days(1, nulls)
    shop.mute("--group", "country=DE", until=2)
    shown = shop.run(2, nulls).stdout
    assert re.findall(r"(?m)^ +country=(..)  (Muted)?", shown) == [("IT", ""), ("FR", ""), ("NO", ""), ("DE", "Muted")]
    assert ("61 rows in error in 3 failing groups" in shown, "where country = DE" in shown) == (True, False)
    assert shop.days(3, nulls) == "!m"
    assert "No longer muted: country=DE" in shop.mail.mails[-1].text


def test_a_rerun_of_an_old_date_is_muted_too(shop):
    shop.days(1, 20, 20)
    shop.mute()
    assert [shop.days(number, 20) for number in (3, 1, 21, 1, 21)] == [".", ".", "!m", ".", "!"]


def test_a_table_that_stays_empty_stays_muted(shop):
    shop.table["rules"] = [{"id": "email", "value": "rows", "where": "country = 'DE'", "atLeast": 5000}]
    assert shop.days(1, 0, {"FR": 0}) == "!m !m"
    shop.mute()
    assert shop.days(3, {"FR": 0}, 0) == ". ."


def test_a_muted_group_does_not_make_a_warning_critical(shop):
    shop.rule.update(by="country", warn=0, fail=10)
    shop.days(1, {"DE": 20, "FR": 0})
    shop.mute("--group", "country=DE")
    assert shop.days(2, {"DE": 20, "FR": 1}) == "m"


@pytest.mark.parametrize(
    ("later", "told"),
    [
        ((20, 5, 1, 0), "."),
        ((20, 10, 0, 0), "!m"),
        ((20, 5, 1, 1), "!m"),
        ((20, 5, 39, 0), "."),
        ((20, 5, 40, 0), "!m"),
    ],
)
def test_all_groups_until_one_doubles_or_twice_as_many_fail(shop, later, told):
    shop.rule["by"] = "country"
    shop.days(1, dict(zip("ABCD", (20, 5, 0, 0), strict=True)))
    shop.mute()
    assert shop.days(2, dict(zip("ABCD", later, strict=True))) == told


def test_it_shows_as_muted_and_hides_no_other_check(shop):
    shop.table["rules"].append({"id": "size", "value": "rows", "atMost": 1000})
    shop.days(1, 20)
    shop.mute()
    done = shop.run(2, 20, "--json", "out.json", "--junit", "out.xml")
    assert (done.returncode, "MUTED  email" in done.stdout, "1 muted, 1 passed" in done.stdout) == (0, True, True)
    assert '<skipped message="MUTED: 20 of 1,000 rows fail' in Path("out.xml").read_text()
    checks = [each["data"] for each in json.loads(Path("out.json").read_text()) if each["entityType"] == "checkResult"]
    assert [(each["status"], each.get("isMuted")) for each in checks] == [("Failure", True), ("Success", None)]
    result = checkmill.run("shop.yml", "app.conf", reference_date=day(3))
    assert (result.ok, result.raise_for_failures()) == (True, None)
    assert shop.days(4, {"DE": 20, "FR": 0}) == "!m"
    assert "email" not in shop.mail.mails[-1]["Subject"]
    assert "(muted, but now twice as bad)" in shop.run(5, 40).stdout


def test_a_backtest_says_what_would_fail_without_the_mute(shop):
    shop.days(1, 20)
    shop.mute()
    shop.days(2, 20)
    assert "2 of 2 dates" in shop.call("backtest", "shop.yml").stdout


def test_a_copy_of_the_storage_has_mutes_and_marks(shop):
    shop.days(1, 20)
    shop.mute()
    shop.answer("mark", day(1), "--as", "incident")
    before = feedback(shop)
    shop.project.write("new.conf", json.dumps({"appConfig": {"storage": {"dbType": "file", "url": "new"}}}))
    for _ in range(2):
        assert shop.call("storage", "copy", "--to", "new.conf").returncode == 0
    shop.settings["storage"] = {"dbType": "file", "url": "new"}
    assert (feedback(shop), len(before.mutes), len(before.marks)) == (before, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mute shp email --until 2026-02-01 --why x", "no job 'shp'; did you mean 'shop'?"),
        ("mute shop emial --until 2026-02-01 --why x", "no check 'emial'; did you mean 'email'?"),
        ("mute shop email --until soon --why x", "--until: "),
        ("mute shop email --until 2026-02-01 --why=", "--why takes a reason"),
        ("mute shop email --until 2026-02-01 --why x --group DE", "--group takes COLUMN=VALUE"),
        ("mute shop email --until 2026-02-01 --why x --group country=ED", "has no group country=ED"),
        ("mute shop email --until 2026-02-01 --why x --group shop=DE", "is grouped by country, and not by 'shop'"),
        ("unmute shop emial", "no check 'emial'"),
        ("mark shop email 2026-01-01 --as odd", "--as: "),
        ("mark shop email 2026-01-01 --as normal", "email does not learn what is normal"),
        ("mark shop email 2026-01-02 --to 2026-01-01 --as incident", "--to is before DATE"),
        ("mark shop rows 2026-01-09 --as normal", "rows has no result for 2026-01-09; its last is of 2026-01-01"),
        ("unmark shop email 2026-01-01", "email has no such mark"),
    ],
)
def test_a_slip_changes_nothing(shop, arguments, cause):
    shop.rule["by"] = "country"
    shop.table["rules"].append({"id": "rows", "usual": "rows"})
    shop.run(1, 20)
    done = shop.call(*arguments.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert feedback(shop).mutes + feedback(shop).marks == ()


def test_a_later_mark_takes_the_place_of_those_that_it_covers(shop):
    shop.table["rules"] = [{"id": "email", "usual": "rows"}]
    shop.days(1, 0, 0)
    told = shop.answer("mark", day(1), "--as", "normal", "--why", "A sale")
    assert told == "Marked email on 2026-01-01 (1 stored result) as normal: such values are accepted from now on."
    shop.answer("mark", day(1), "--to", day(3), "--as", "incident")
    shop.answer("mark", day(5), "--as", "incident")
    assert [(each.kind, each.first.day, each.last.day) for each in feedback(shop).marks] == [
        ("incident", 1, 3),
        ("incident", 5, 5),
    ]
    assert shop.answer("unmark", day(2)) == "Unmarked email on 2026-01-01 to 2026-01-03."
    assert [each.first.day for each in feedback(shop).marks] == [5]
