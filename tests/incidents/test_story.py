"""One incident from its first warning to its end, and the page that tells how to answer one."""

import shlex

from tests.incidents.conftest import day
from tests.test_docs import ROOT, console, examples, save, shell  # noqa: F401

USUAL = [2, 4, 3, 5, 2, 3, 4, 3, 2, 5, 4, 3, 2, 4]


def test_an_incident_is_warned_of_escalated_muted_doubled_marked_and_over(shop):
    """Germany's orders lose their emails. One rule has fixed limits, and one learns what is usual."""
    del shop.rules["targets"], shop.settings["enablers"]
    shop.rules["owners"] = {"ops": {"fail": "mailto:pager@example.com", "warn": "mailto:team@example.com"}}
    shop.rule.update(warn=20, fail=100, owner="ops", runbook="https://wiki.example.com/email")
    shop.table["rules"].append({"id": "usual", "usual": "nulls(email)", "level": "warn"})
    shop.table["explainBy"] = ["country"]

    def run(number, nulls):
        code = shop.run(number, {"DE": nulls, "FR": 0, "IT": 0, "NO": 0}).returncode
        return code, sorted((mail.recipients[0], mail["Subject"].partition(": ")[2]) for mail in shop.new_mails())

    def usual_rule(number):
        query = "select status, upper_bound from results_check where check_id = 'usual' order by reference_date"
        return shop.project.query(query)[number - 1]

    assert [run(number, nulls) for number, nulls in enumerate(USUAL, 1)] == [(0, [])] * 14

    assert run(15, 90) == (0, [("team@example.com", "email warned on 2026-01-15")])
    for part in ("Owner: ops", "Table: orders", "where country = DE", "https://wiki.example.com/email"):
        assert part in shop.mail.mails[-1].text
    assert run(16, 110) == (1, [("pager@example.com", "email failed (critical) on 2026-01-16")])

    shop.mute(until=31)
    assert [run(number, nulls) for number, nulls in ((17, 110), (18, 112), (19, 110))] == [(0, [])] * 3
    assert usual_rule(19)[0] == "Success"  # it has taken the incident for a new level

    code, ((recipient, _),) = run(20, 220)
    assert (code, recipient, "twice as bad" in shop.mail.mails[-1].text.lower()) == (1, "pager@example.com", True)

    shop.answer("mark", day(15), "--to", day(21), "--as", "incident", check="usual")
    assert run(21, 110) == (0, [])
    status, upper = usual_rule(21)
    assert (status, upper < 20) == ("Failure", True)

    assert run(22, 3) == (0, [("pager@example.com", "email recovered on 2026-01-22")])  # for the team it stayed muted
    status, upper = usual_rule(22)
    assert (status, upper < 20) == ("Success", True)


def test_the_page(project, shell, console):  # noqa: F811
    page = "docs/incidents.md"
    shell(f"python {shlex.quote(str(ROOT / 'examples/shop.py'))}")
    save(*examples(page, "yaml"))
    mute, mark = examples(page, "sh")
    assert "Muted amounts until 2026-01-24" in shell(mute)
    console(*examples(page, "console"), 0)
    assert "Marked volume for country=FR on 2026-01-28 (1 stored result) as an incident" in shell(mark)
    assert "The French feed was down" in shell("checkmill history daily")
