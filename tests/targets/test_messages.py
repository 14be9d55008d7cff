"""What a message tells of a check: where it is, whose it is, why it fails and where to go next."""

import json
import re
from dataclasses import replace

import pyarrow as pa
import pytest

from checkmill.groups import Group
from checkmill.job.loading import load
from checkmill.report.links import ServerLinks
from checkmill.results import Explanation
from checkmill.targets.dispatch import Dispatch
from tests.targets.test_content import MARKDOWN, as_read

RUNBOOK = "https://wiki.example.com/_run_/(a b)/#no-email"
RUNBOOK_URL = "https://wiki.example.com/_run_/%28a%20b%29/#no-email"
PAGE = "https://dq.example.com/at/check?job=my_orders&id=emails_present"
SEGMENT = "<img src=x> @all [a](http://b.org) **www.c.org** d@e.org"
CAUSE = f"Mostly where shop = {SEGMENT}: 97% of the failing rows, and 14% of all."


@pytest.fixture
def check(job):
    job.settings["dashboardUrl"] = "https://dq.example.com/at/"
    (own,) = job.config["checks"]["snapshot"]["equalTo"]
    own["metadata"] = ["owner=ops", f"runbook={RUNBOOK}"]
    return own


def tell_with_a_cause(job):
    targets = job.config.pop("targets")
    result = job.run()
    cause = Explanation(segment=Group([("shop", SEGMENT)]), text=CAUSE, share_of_trouble=0.97, share_of_rows=0.14)
    result = replace(result, checks=(replace(result.checks[0], explanation=(cause,)),))
    setup = load(job.config | {"targets": targets}, job.settings, None, {})
    deliveries = Dispatch(result, setup.job.targets, setup.target_context).deliver_without_outbox(None, len)
    assert not any(each.error for each in deliveries)


def links_in(markdown):
    tokens = (child for token in MARKDOWN.parse(markdown) for child in token.children or ())
    return [token.attrs["href"] for token in tokens if token.type == "link_open"]


def hrefs(page):
    return [each.replace("&amp;", "&") for each in re.findall('href="(.*?)"', page)]


def test_people_get_the_cause_as_text_and_only_two_links(job, check, mail, mattermost, web):
    job.alert("email", recipients=["a@example.com"])
    job.alert("mattermost", recipients=["@ann"])
    job.alert("apprise", urls=[f"json://{web.address}/?format={each}" for each in ("html", "text")])
    tell_with_a_cause(job)
    (received,), (post,), (page, plain) = mail.mails, mattermost.posts, (body["message"] for *_, body in web.received)
    for text in (received.text, as_read(post["text"])[0], plain.replace("\u200b", "")):
        assert CAUSE in text
        assert "Table: t · Owner: ops" in text
    assert hrefs(received.html) == hrefs(page) == links_in(post["text"]) == [RUNBOOK_URL, PAGE]
    assert f"Runbook: {RUNBOOK_URL} · Dashboard: {PAGE}" in plain
    assert "<img" not in received.html + page
    assert not re.search(r"@all|://b\.org|www\.c|@e\.org", post["text"] + plain)


def test_systems_get_the_same(job, check, web, kafka):
    job.alert("webhook", url=f"http://{web.address}/")
    job.target("summary", "kafka", connection="broker", topic="summary")
    job.target("results", "kafka", connection="broker", topic="results", resultTypes=["checks"])
    tell_with_a_cause(job)
    cause = {"segment": {"shop": SEGMENT}, "text": CAUSE, "shareOfTrouble": 0.97, "shareOfRows": 0.14}
    facts = {"owner": "ops", "runbook": RUNBOOK, "runbookUrl": RUNBOOK_URL, "pageUrl": PAGE, "explanation": [cause]}
    assert web.received[0][2][0]["data"].items() >= (facts | {"table": "t"}).items()
    assert kafka.values("results")[0]["data"].items() >= (facts | {"sourceId": ["t"]}).items()
    found = {"checkId": "emails_present", "level": "fail", "message": "no_email is 1; expected exactly 0."}
    assert kafka.values("summary")[0]["data"]["failures"] == [found | facts | {"table": "t"}]


def test_a_template_gets_the_same(job, check, mattermost):
    inside = "{{table}} {{owner}} [a]({{runbookUrl}}) [b]({{pageUrl}}) {{#explanation}}{{segment}}{{/explanation}}"
    job.alert("mattermost", recipients=["@ann"], template=f"{{{{#failedChecks}}}}{inside}{{{{/failedChecks}}}}")
    tell_with_a_cause(job)
    text = mattermost.posts[0]["text"]
    assert (as_read(text)[0], links_in(text)) == (f"t ops a b shop={SEGMENT}", [RUNBOOK_URL, PAGE])


@pytest.mark.parametrize(
    ("runbook", "shown"),
    [
        ("javascript:alert(1)", "javascript:alert(1)"),
        ("Ask Ann", "Ask Ann"),
        ("https://ann:hunter2@wiki.example.com/", "https://ann:***@wiki.example.com/"),
    ],
)
def test_any_other_runbook_is_text(job, check, mail, runbook, shown):
    check["metadata"] = [f"runbook={runbook}"]
    job.alert("email", recipients=["a@example.com"])
    job.run()
    assert (hrefs(mail.mails[0].html), f"Table: t · Runbook: {shown}\r\n" in mail.mails[0].text) == ([PAGE], True)


def test_the_link_is_the_one_that_the_dashboard_gives():
    assert f"https://dq.example.com/at/{ServerLinks().to('check', 'my_orders', 'emails_present')}" == PAGE


def test_a_description_keeps_its_url(job, check, mattermost):
    check["description"] = "See https://wiki.example.com/a"
    job.alert("mattermost", recipients=["@ann"])
    job.run()
    assert check["description"] in mattermost.posts[0]["text"]


def nulls(**by_shop):
    shops = [name for name, count in by_shop.items() for _ in range(count)]
    return pa.table({"id": range(len(shops)), "shop": shops, "email": pa.nulls(len(shops), pa.string())})


def mute(job, *options):
    job.files()
    arguments = ("my_orders", "emails_present", "--until", "2099-01-01", "--why", "known", "-a", "app.conf")
    assert job.project.call("mute", *arguments, *options).returncode == 0


def test_it_says_when_a_failure_has_doubled_or_outgrown_its_mute(job, mail, web):
    job.alert("email", recipients=["a@example.com"], notify="onChange")
    job.alert("webhook", url=f"http://{web.address}/", notify="onChange")
    for day, count in enumerate((10, 30, 31, 90), 1):
        job.run(day, table=nulls(a=count))
        if day == 2:
            mute(job)
    _, worse, outgrown = mail.mails
    assert worse["Subject"].endswith(": emails_present failed, twice as bad on 2026-01-02")
    assert "It is at least twice as bad as when it was last told." in worse.text
    assert outgrown["Subject"].endswith(": emails_present failed and outgrew its mute on 2026-01-04")
    assert "It has outgrown its mute" in outgrown.text
    flags = [[key for key in ("isWorse", "outgrewMute") if body[0]["data"].get(key)] for *_, body in web.received]
    assert flags == [[], ["isWorse"], ["isWorse", "outgrewMute"]]


def test_only_the_group_that_has_doubled_is_said_to(job, mail):
    job.config["metrics"]["regular"]["nullValues"][0]["groupBy"] = ["shop"]
    job.alert("email", recipients=["a@example.com"], notify="onChange")
    job.run(1, table=nulls(a=10, b=10))
    job.run(2, table=nulls(a=10, b=30))
    assert "emails_present failed, twice as bad for shop=b on" in mail.mails[1]["Subject"]
    assert re.findall(r"(.*): (shop=.): ", mail.mails[1].text) == [
        ("Twice as bad", "shop=b"),
        ("Still failing", "shop=a"),
    ]


def test_a_summary_shows_a_muted_check_as_muted(job, mail, web):
    job.run(1)
    mute(job)
    job.target("summary", "email", recipients=["a@example.com"], attachFailedChecks=True)
    template = "{{#failedChecks}}failed{{/failedChecks}}{{#mutedChecks}}{{id}} {{isMuted}}{{/mutedChecks}}"
    job.target("summary", "apprise", urls=[f"json://{web.address}/?format=text"], template=template)
    job.run(2)
    (received,), ((_, _, chat),) = mail.mails, web.received
    assert received["Subject"].endswith(": nothing needs attention, 1 check muted on 2026-01-02")
    assert ("Muted: emails_present" in received.text, "Failed" in received.text, received.files) == (True, False, {})
    assert (chat["message"], chat["type"]) == ("emails_present true", "success")


def test_a_muted_group_is_in_the_summary_and_not_in_an_alert(job, mail):
    job.config["metrics"]["regular"]["nullValues"][0]["groupBy"] = ["shop"]
    job.run(1, table=nulls(a=1, b=1))
    mute(job, "--group", "shop=a")
    job.target("summary", "email", recipients=["a@example.com"])
    job.alert("email", recipients=["b@example.com"])
    job.run(2, table=nulls(a=1, b=1))
    summary, alert = mail.mails
    assert "emails_present failed for shop=b on" in summary["Subject"]
    assert "Muted: shop=a: no_email is 1" in summary.text
    assert "shop=a" not in alert.text
    assert [json.loads(row["group"]) for row in job.tsv(alert.files["failedGroups.tsv"])] == [{"shop": "b"}]


def test_no_record_or_template_of_an_alert_names_a_muted_group(job, web, mattermost):
    job.config["metrics"]["regular"]["nullValues"][0]["groupBy"] = ["shop"]
    job.run(1, table=nulls(a=1, b=1))
    mute(job, "--group", "shop=a")
    job.alert("webhook", url=f"http://{web.address}/")
    template = "{{#failedChecks}}{{message}}{{/failedChecks}} {{numFailedGroups}}"
    job.alert("mattermost", recipients=["@ann"], template=template)
    job.run(2, table=nulls(a=1, b=1))
    message = "2 of 2 groups: shop=b is 1; expected exactly 0; 1 is muted or at another level."
    assert (web.received[0][2][0]["data"]["message"], mattermost.posts[0]["text"]) == (message, f"{message} 1")


def test_a_summary_record_counts_muted_checks_apart(job, web):
    job.target("summary", "webhook", url=f"http://{web.address}/")
    job.run(1)
    mute(job)
    job.run(2)
    keys = ("jobStatus", "numFailedChecks", "listFailedChecks", "numMutedChecks", "listMutedChecks")
    assert [[body[0]["data"].get(key) for key in keys] for *_, body in web.received] == [
        ["Failure", 1, ["emails_present"], None, None],
        ["Success", 0, [], 1, ["emails_present"]],
    ]


def test_a_doubled_group_is_not_a_new_one_for_a_webhook(job, web):
    job.config["metrics"]["regular"]["nullValues"][0]["groupBy"] = ["shop"]
    job.alert("webhook", url=f"http://{web.address}/", notify="onChange")
    job.run(1, table=nulls(a=50, b=10))
    job.run(2, table=nulls(a=50, b=30))
    check, *groups = (each["data"] for each in web.received[1][2])
    assert (check["numNewGroups"], check["numStillFailingGroups"]) == (0, 2)
    assert [(each["group"]["shop"], each["isNew"], each.get("isWorse")) for each in groups] == [
        ("b", False, True),
        ("a", False, None),
    ]
