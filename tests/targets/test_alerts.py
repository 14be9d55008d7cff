import pyarrow as pa
import pytest

import checkmill


@pytest.fixture
def days_alerted(job, web):
    """Run day after day, failing on each x, and give the days on which the webhook heard something."""

    def run(pattern, **keys):
        job.alert("webhook", url=f"http://{web.address}/hook", **keys)
        for day, mark in enumerate(pattern, 1):
            job.run(day, failing=mark == "x")
        return [(int(body[0]["referenceDate"][-2:]), body[0]["data"]["status"]) for _, _, body in web.received]

    return run


@pytest.mark.parametrize(
    ("keys", "failures", "recoveries"),
    [
        ({}, [2, 3, 4, 5, 6, 9], []),
        ({"notifyOnRecovery": True}, [2, 3, 4, 5, 6, 9], [7]),
        ({"notify": "onChange"}, [2, 9], []),
        ({"notify": "onChange", "remindAfter": "2d", "notifyOnRecovery": True}, [2, 4, 6, 9], [7]),
    ],
)
def test_when_an_alert_speaks(days_alerted, keys, failures, recoveries):
    expected = [(day, "Failure") for day in failures] + [(day, "Success") for day in recoveries]
    assert days_alerted(".xxxxx..x", **keys) == sorted(expected)


@pytest.mark.parametrize("down_at_first", [False, True])
def test_thirty_failures_and_a_recovery_are_two_mails(job, mail_server, impatient, down_at_first):
    job.alert("email", recipients=["a@example.com"], notify="onChange", notifyOnRecovery=True)
    if down_at_first:
        assert job.run(1).deliveries[0].is_waiting
    with mail_server.serving():
        for day in range(1 + down_at_first, 32):
            job.run(day, failing=day <= 30)
    assert [mail["Subject"].partition(": ")[2] for mail in mail_server.mails] == [
        "emails_present failed on 2026-01-01",
        "emails_present recovered on 2026-01-31",
    ]
    assert "It had been failing since 2026-01-01." in mail_server.mails[1].text


def test_a_date_out_of_order_alerts_and_leaves_the_state_alone(job, web, days_alerted):
    days_alerted("....x", notify="onChange", notifyOnRecovery=True)
    for day, failing in [(5, True), (2, False), (3, True), ("2999-01-01", True), ("2999-01-02", False), (6, True)]:
        job.run(day, failing)
    assert [body[0]["referenceDate"] for _, _, body in web.received] == ["2026-01-05", "2026-01-03", "2999-01-01"]


def test_an_alert_watches_only_its_checks_and_errors_count(job, mail):
    job.config["loadChecks"] = {"columnsExist": [{"id": "has_name", "source": "t", "columns": ["name"]}]}
    job.config["checks"]["expression"] = [{"id": "unjudged", "formula": "1 / 0 > 1"}]
    job.alert("email", recipients=["a@example.com"], checks=["has_name", "unjudged"])
    job.run()
    (received,) = mail.mails
    attached = {
        name: [(row["checkId"], row["status"]) for row in job.tsv(content)] for name, content in received.files.items()
    }
    assert attached == {"failedChecks.tsv": [("unjudged", "Error")], "failedLoadChecks.tsv": [("has_name", "Failure")]}
    assert "emails_present" not in received.text


def test_a_summary_says_since_when(job, mattermost):
    job.target("summary", "mattermost", recipients=["@ann"])
    for day, failing in enumerate([False, True, True], 1):
        job.run(day, failing)
    assert "**my_orders: all checks passed**" in mattermost.posts[0]["text"]
    assert "- Failing since 2026-01-02." in mattermost.posts[2]["text"]


def test_with_notifications_off_only_systems_are_told(job, web, caplog):
    job.settings["enablers"] = {"allowNotifications": False}
    job.alert("email", recipients=["a@example.com"], templateFile="absent")
    job.alert("webhook", url=f"http://{web.address}/")
    assert [each.target for each in job.run().deliveries] == ["checkAlerts.webhook.by_webhook"]
    assert "skipped: checkAlerts.email.by_email" in caplog.text


@pytest.mark.parametrize(
    ("channel", "keys", "message"),
    [
        ("email", {"recipients": ["a@example.com"]}, "needs an email section"),
        ("email", {"recipients": ["a@example.com\nBcc: b@example.com"]}, "not a mail address"),
        ("mattermost", {"recipients": ["ann"]}, "not @user"),
        ("mattermost", {"recipients": ["@ann"], "templateFile": "absent.md"}, "absent.md cannot be read"),
        ("mattermost", {"recipients": ["@ann"], "template": "{{#a}}"}, "is not closed"),
        ("mattermost", {"recipients": ["@ann"], "checks": ["email_present"]}, "did you mean 'emails_present'"),
        ("mattermost", {"recipients": ["@ann"], "notfy": "onChange"}, "did you mean 'notify'"),
        ("mattermost", {"recipients": ["@ann"], "notify": "onChange"}, "needs a storage"),
        ("mattermost", {"recipients": ["@ann"], "remindAfter": "1d"}, "needs notify: onChange"),
        ("webhook", {"url": "ftp://hunter2"}, "starts with https://"),
        ("apprise", {"urls": "json://127.0.0.1/hunter2"}, "expected a list"),
        ("apprise", {"urls": ["nothing://hunter2"]}, "URL number 1"),
        ("apprise", {"urls": ["mmost://127.0.0.1/hunter2?channel=a,b"]}, "several recipients"),
        ("mattermost", {"recipients": ["https://example.com/hunter2"]}, "a URL is not @user"),
        ("kafka", {}, "unknown key 'kafka'; the keys here are apprise, email, mattermost, webhook"),
        ("emial", {}, "did you mean 'email'"),
        ("base", {}, "unknown key 'base'"),
    ],
)
def test_faults(job, channel, keys, message):
    job.settings |= {"storage": None, "mattermost": {"host": "127.0.0.1:1", "token": "t"}}
    job.alert(channel, **keys)
    with pytest.raises(checkmill.ConfigError) as raised:
        job.run()
    assert [message in fault and "hunter2" not in fault for fault in raised.value.faults] == [True]


def test_a_check_that_returns_to_an_alert_starts_afresh(job, web):
    job.config["checks"]["expression"] = [{"id": "fine", "formula": "true"}]
    for day, checks in enumerate([["emails_present"], ["fine"], ["emails_present"]], 1):
        job.alert("webhook", url=f"http://{web.address}/", notify="onChange", checks=checks)
        job.run(day)
    assert [body[0]["referenceDate"] for _, _, body in web.received] == ["2026-01-01", "2026-01-03"]


@pytest.mark.parametrize("by", [None, "shop"])
def test_a_warning_that_turns_critical_is_told_each_time(job, mail, by):
    job.config = {"tables": {"t": {"rules": [{"id": "emails", "notNull": "email", "warn": 0, "fail": 1, "by": by}]}}}
    job.alert("email", recipients=["a@example.com"], notify="onChange")
    for day, nulls in enumerate([1, 1, 2, 2, 1, 2], 1):
        job.run(day, table=pa.table({"shop": ["a"] * 3, "email": [None] * nulls + ["x"] * (3 - nulls)}))
    assert [(each["subject"][-2:], "(critical)" in each["subject"]) for each in mail.mails] == [
        ("01", False),
        ("03", True),
        ("06", True),
    ]
    assert ("New: shop=a" if by else "New: it is no longer only a warning.") in mail.mails[1].text
