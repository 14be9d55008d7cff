import pytest


def test_mattermost_finds_users_and_channels(job, mattermost):
    job.alert("mattermost", recipients=["@Ann", "#somechannel", "#sales/town", "#town", "@nobody", "#nowhere"])
    deliveries = job.run().deliveries
    assert [post["to"] for post in mattermost.posts] == ["@ann", "#data/somechannel", "#sales/town"]
    assert [(each.error, each.is_waiting) for each in deliveries[3:]] == [
        ("#town is in several teams; write one of #data/town, #sales/town", False),
        ("Mattermost has no user @nobody", False),
        ("Mattermost has no channel #nowhere that the token's user can see", False),
    ]


def test_an_old_mattermost_with_attachments_off(job, mattermost):
    mattermost.longest_post, mattermost.takes_files = 4000, False
    job.alert("mattermost", recipients=["@ann"], template="{{ jobId }} " + "word " * 1000)
    job.run()
    (post,) = mattermost.posts
    assert post["text"].startswith("my_orders word")
    assert "more characters left out" in post["text"]
    assert post["text"].endswith("Left out, as the server does not take them: failedChecks.tsv (0 of 1 row sent).")


@pytest.mark.parametrize("step", range(5))
def test_a_fault_at_any_call_gives_one_post_later(job, mattermost, impatient, step):
    job.alert("mattermost", recipients=["@ann", "#somechannel"], notify="onChange")
    mattermost.faults = [None] * step + [(429, {"Retry-After": "1"})]
    assert [each.is_waiting for each in job.run(1).deliveries] == [True, True]
    job.run(2)
    assert [post["to"] for post in mattermost.posts] == ["@ann", "#data/somechannel"]


def test_a_wrong_token_leaves_the_post_waiting(job, mattermost):
    job.settings["mattermost"]["token"] = "hunter2"
    job.alert("mattermost", recipients=["@ann"])
    (delivery,) = job.run().deliveries
    assert (delivery.error, delivery.is_waiting) == ("Mattermost refused the login (401); check mattermost.token", True)


def test_a_slack_style_webhook_through_apprise(job, web, impatient):
    job.alert("apprise", urls=[f"mmost://{web.address}/hunter2?image=no"], notify="onChange", remindAfter="2d")
    web.faults = [503]
    assert job.run(1).deliveries[0].error == "Mattermost answered 503"
    assert job.command("outbox", "flush", "-v", "debug").returncode == 0
    job.run(2)
    job.run(3)
    assert [path for path, _, _ in web.received] == ["/hooks/hunter2"] * 2
    assert web.received[1][2]["text"].startswith(
        "**my_orders: emails_present failed**\nReference date 2026-01-03\n\n**Failed: emails_present**\n"
        "- no_email is 1; expected exactly 0.\n- no_email has 1 row in error. Expected email not to be null.\n"
        "- Failing since 2026-01-01.\n"
    )
    assert "hunter2" not in str(job.project.history())


def test_a_service_without_markdown_gets_plain_text(job, web):
    job.config["jobDescription"] = "<b> costs $5 | **x**"
    job.alert("apprise", urls=[f"json://{web.address}/?format=text"])
    job.run()
    assert web.received[0][2]["message"].startswith(
        "my_orders: emails_present failed\nReference date 2026-01-01 · <b> costs $5 | **x**\n"
    )
