"""Failures reach the addresses of their owners, by level."""

from pathlib import Path

import pyarrow as pa
import pytest

import checkmill

EVERYTHING = [["a: warned"], ["a: failed (critical)"], ["a: recovered"]]


class Shop:
    """Of its 10 orders, one with no email is a warning, and more than five are critical."""

    def __init__(self, job):
        self.job, self.day = job, 0
        del job.settings["enablers"]["allowNotifications"]
        self.rule = {"notNull": "email", "warn": 0, "fail": "50%"}
        self.table = {"owner": "ops", "rules": [self.rule]}
        self.owners = {"ops": {"fail": ["mailto:pager@example.com"], "warn": ["mailto:team@example.com"]}}
        self.rules = {"job": "shop", "owners": self.owners, "tables": {"orders": self.table}}

    def run(self, nulls, rows=10, **options):
        emails = pa.array([None] * nulls + ["a"] * (rows - nulls), pa.string())
        return self.run_on(pa.table({"id": pa.array(range(rows), pa.int64()), "email": emails}), **options)

    def run_on(self, orders, **options):
        self.day += 1
        frames, date = {"orders": orders}, f"2026-01-{self.day:02}"
        return checkmill.run(
            self.rules, self.job.settings, reference_date=date, sources=frames, migrate=True, **options
        )


@pytest.fixture
def shop(job):
    return Shop(job)


def told(mail):
    """Since it was last asked: each recipient's name, with the news in the subject."""
    found = [(each.recipients[0].partition("@")[0], each["Subject"].partition(": ")[2]) for each in mail.mails]
    mail.mails.clear()
    return sorted(f"{name}: {news.rpartition(' on ')[0].removeprefix('orders.notNull.email ')}" for name, news in found)


def story(shop, mail, *nulls):
    return [told(mail) for each in nulls if shop.run(each)]


def test_a_failure_is_followed_through_its_levels(shop, mail):
    assert story(shop, mail, 0, 3, 3, 6, 6, 3, 0, 0, 6, 0) == [
        [],
        ["team: warned"],
        [],
        ["pager: failed (critical)"],
        [],
        [],
        ["pager: recovered", "team: recovered"],
        [],
        ["pager: failed (critical)"],
        ["pager: recovered"],
    ]


@pytest.mark.parametrize(
    ("owner", "expected"),
    [
        ({"fail": "mailto:a@example.com"}, [[], ["a: failed (critical)"], ["a: recovered"]]),
        ({"warn": "mailto:a@example.com"}, EVERYTHING),
        ({"warn": "mailto:a@example.com", "fail": []}, EVERYTHING),
        ({"warn": "mailto:a@example.com", "fail": ["MAILTO:a@example.com", "mailto:a@EXAMPLE.com"]}, EVERYTHING),
        ("mailto:a@example.com", EVERYTHING),
        (["mailto:a@example.com"], EVERYTHING),
    ],
)
def test_short_ways_to_write_an_owner(shop, mail, owner, expected):
    shop.owners["ops"] = owner
    assert story(shop, mail, 3, 6, 0) == expected


def test_an_address_keeps_what_it_was_told_when_the_file_is_edited(shop, mail):
    assert story(shop, mail, 6) == [["pager: failed (critical)"]]
    shop.rules["owners"] = {
        "sales": "mailto:sales@example.com",
        "ops": {"warn": "mailto:pager@example.com", "fail": "mailto:new@example.com, pager@example.com"},
    }
    assert story(shop, mail, 6, 0) == [["new: failed (critical)"], ["new: recovered", "pager: recovered"]]


def test_an_address_that_returns_hears_of_what_is_failing(shop, mail):
    for name, nulls, news in (
        ("ann", 6, ["ann: failed (critical)"]),
        ("bob", 0, []),
        ("ann", 6, ["ann: failed (critical)"]),
    ):
        shop.owners["ops"] = f"mailto:{name}@example.com"
        assert story(shop, mail, nulls) == [news]


def test_a_rule_goes_to_its_own_owner_and_not_to_its_tables(shop, mail):
    shop.owners["Sales & Co"] = "mailto:sales@example.com"
    shop.table["rules"].append({"id": "enough", "value": "rows", "atLeast": 11, "owner": "Sales & Co"})
    assert story(shop, mail, 6) == [["pager: failed (critical)", "sales: enough failed (critical)"]]


def test_an_owner_can_ask_for_reminders_and_rows(shop, mail):
    shop.owners["ops"] |= {"remindAfter": "2d", "attachMetricErrors": True}
    shop.owners["sales"] = "mailto:sales@example.com"
    shop.table["rules"].append({"between": {"id": [0, 8]}, "owner": "sales"})
    for _ in range(3):
        shop.run(6)
    first, reminder = (each for each in mail.mails if each.recipients == ["pager@example.com"])
    assert reminder["Subject"].endswith("2026-01-03")
    assert {row["metricId"] for row in shop.job.tsv(first.files["metricErrors.tsv"])} == {"orders.notNull.email"}
    assert [list(each.files) for each in mail.mails if each.recipients == ["sales@example.com"]] == [
        ["failedChecks.tsv"]
    ]


def test_every_kind_of_address_is_told_and_no_secret_is_kept(shop, mail, mattermost, web, project, caplog):
    shop.owners["ops"] = {"fail": ["mailto:${WHO}", "mattermost:@ann", "mattermost:#somechannel", "${HOOK}", "${CHAT}"]}
    secrets = {"HOOK": f"http://{web.address}/hook-hunter2", "CHAT": f"json://{web.address}/chat-hunter2"}
    result = shop.run(6, variables={"WHO": "pager@example.com", **secrets})
    assert told(mail) == ["pager: failed (critical)"]
    assert [post["to"] for post in mattermost.posts] == ["@ann", "#data/somechannel"]
    assert sorted(path for path, _, _ in web.received) == ["/chat-hunter2", "/hook-hunter2"]
    assert "hunter2" not in f"{result.deliveries} {result.job_state} {caplog.text}"
    assert not any(b"hunter2" in file.read_bytes() for file in Path().glob("results.db*"))


def test_a_url_is_the_same_address_with_a_new_secret(shop, web):
    shop.owners["ops"] = "${HOOK}"
    for nulls, secret in ((6, "old"), (6, "new"), (0, "new")):
        shop.run(nulls, variables={"HOOK": f"http://{web.address}/{secret}"})
    assert [(path, body[0]["data"]["status"]) for path, _, body in web.received] == [
        ("/old", "Failure"),
        ("/new", "Success"),
    ]


def test_a_waiting_message_needs_no_permission_and_keeps_no_secret(shop, mail_server, web, impatient):
    shop.owners["ops"] = ["mailto:a@example.com", f"http://{web.address}/hunter2"]
    web.always = 503
    assert [each.is_waiting for each in shop.run(6).deliveries] == [True, True]
    assert not any(b"hunter2" in file.read_bytes() for file in Path().glob("results.db*"))
    web.always = None
    with mail_server.serving():
        assert story(shop, mail_server, 6) == [["a: failed (critical)"]]
    assert len(web.received) == 1


def test_turning_notifications_off_stops_every_address(shop, web):
    shop.job.settings["enablers"]["allowNotifications"] = False
    shop.owners["ops"] = ["mailto:a@example.com", f"http://{web.address}/"]
    assert (shop.run(6).deliveries, web.received) == ((), [])


def test_with_no_storage_each_failure_is_told(shop, mail, caplog):
    del shop.job.settings["storage"]
    assert story(shop, mail, 3, 3, 6, 0) == [["team: warned"], ["team: warned"], ["pager: failed (critical)"], []]
    assert "no storage, so these owners are told of a failure in every run, and of no recovery: ops" in caplog.text


@pytest.mark.parametrize(
    ("limits", "levels", "who"),
    [({"fail": 5}, "fail warn", "pager"), ({"warn": 0}, "fail warn", "team"), ({"warn": 0}, "fail", "pager")],
)
def test_a_check_that_cannot_be_judged_reaches_its_owner(shop, mail, limits, levels, who):
    shop.table["rules"] = [{"notNull": "email", **limits}]
    shop.owners["ops"] = {level: shop.owners["ops"][level] for level in levels.split()}
    shop.run(0, rows=0)
    assert [(each.recipients, "not be judged" in each.text) for each in mail.mails] == [([f"{who}@example.com"], True)]


def test_a_broken_table_is_for_its_own_owner(shop, mail):
    shop.owners["sales"] = "mailto:sales@example.com"
    shop.rules["tables"]["leads"] = {"path": "absent.csv", "owner": "sales", "key": "id"}
    assert story(shop, mail, 0, 0) == [["sales: leads.key failed (critical), the run is incomplete"], []]
    shop.job.files()
    mute = ("mute", "shop", "leads.key", "--until", "2026-02-01", "--why", "known", "-a", "app.conf")
    assert shop.job.project.call(*mute).returncode == 0
    assert story(shop, mail, 0) == [[]]


def test_a_problem_that_no_check_tells_of_is_told_once_and_so_is_its_end(shop, mail, project):
    project.write("taken", "a file")
    shop.table["rejects"] = "taken/rejects.csv"
    shop.run(0)
    assert "taken" in mail.mails[0].text
    assert [told(mail), *story(shop, mail, 0)] == [["pager: the run is incomplete"], []]
    shop.table["rejects"] = "rejects.csv"
    assert story(shop, mail, 0, 0) == [["pager: the run is complete again"], []]


def test_a_run_that_cannot_start_reaches_every_address_once(shop, mail, project):
    shop.owners["sales"] = "mailto:pager@example.com"
    shop.table["rules"].append({"notNull": "id", "owner": "sales"})
    project.write("results.db", "This is no database, and it is long enough to be taken for one." * 20)
    with pytest.raises(checkmill.CheckmillError):
        shop.run(0)
    assert told(mail) == ["pager: the job could not run", "team: the job could not run"]


def test_groups_go_to_the_addresses_of_their_own_levels(shop, mail):
    shop.rule |= {"by": "shop", "id": "emails"}

    def run(**nulls):
        emails = [None if row < count else "a" for count in nulls.values() for row in range(10)]
        shop.run_on(pa.table({"shop": [name for name in nulls for _ in range(10)], "email": emails}))
        return {each.recipients[0].partition("@")[0]: each.text for each in mail.mails}, told(mail)

    texts, news = run(a=3, b=6)
    assert news == ["pager: emails failed for shop=b (critical)", "team: emails warned for shop=a"]
    assert "2 of 2 groups did not pass." in texts["pager"]
    assert "Not listed, as muted or failing at another level: 1 group." in texts["pager"]
    assert run(a=3, b=0)[1] == ["pager: emails partly recovered for shop=b"]
    assert run(a=0, b=0)[1] == ["team: emails recovered for shop=a"]


def test_a_job_file_watches_by_owner_and_level(job, mail):
    check = job.config["checks"]["snapshot"]["equalTo"][0]
    job.config["checks"]["snapshot"]["equalTo"] = [
        check | {"id": "plain", "metadata": ["owner=ops"]},
        check | {"id": "mild", "metadata": ["owner=ops"], "isCritical": False},
        check | {"id": "other", "metadata": ["owner=sales"], "isCritical": True},
    ]
    watches = {
        "ops": {"owner": "ops"},
        "grave": {"level": "fail"},
        "both": {"owner": "ops", "level": "warn"},
        "listed": {"owner": "ops", "checks": ["plain", "other"]},
    }
    alerts = [{"id": name, "recipients": [f"{name}@example.com"], **keys} for name, keys in watches.items()]
    job.config["targets"] = {"checkAlerts": {"email": alerts}}
    job.run()
    assert told(mail) == [
        "both: mild warned",
        "grave: 2 checks failed (1 critical)",
        "listed: plain failed",
        "ops: plain failed, mild warned",
    ]


def test_an_alert_attaches_the_rows_of_its_own_failures(job, mail):
    job.config["metrics"]["regular"]["nullValues"].append({"id": "unused", "source": "t", "columns": ["email"]})
    job.alert("email", recipients=["a@example.com"], attachMetricErrors=True, dumpSize=2)
    job.run(table=pa.table({"id": ["1", "2", "3"], "email": pa.nulls(3, pa.string())}))
    assert [row["metricId"] for row in job.tsv(mail.mails[0].files["metricErrors.tsv"])] == ["no_email"] * 2
    assert "Error rows are cut by dumpSize: 2 of 3 for no_email" in mail.mails[0].text


RULES = """\
tables:
  orders:
    path: orders.csv
    owner: ops
    rules:
      - {notNull: email, warn: 0, fail: 50%}
"""
SETTINGS = """appConfig {
  storage: {dbType: sqlite, url: results.db}
  email: {host: localhost, port: 25, address: "dq@example.com", name: Checkmill}
}"""


def validate(project, text, *options):
    project.write("shop.yml", text)
    project.write("app.conf", SETTINGS)
    process = project.call("validate", "shop.yml", *(options or ("-a", "app.conf")))
    assert "hunter2" not in process.stdout + process.stderr
    return process


@pytest.mark.parametrize(
    ("owners", "fault"),
    [
        ("opps: 'mailto:a@example.com'", "line 4: tables.orders.owner: there is no owner 'ops'; did you mean 'opps'?"),
        ("sales: 'mailto:a@example.com'", "there is no owner 'ops'; the owners are sales"),
        ("ops: {fail: a@example.com}", "line 8: owners.ops.fail: put mailto: before a mail address"),
        ("ops: {fail: ['#data']}", "owners.ops.fail[0]: put mattermost: before a channel"),
        ("ops: {fail: [mailto: a@example.com]}", "with no space after its colon"),
        ("ops: {fail: 'mailto://a@example.com'}", "with no slashes"),
        ("ops: {fail: 'mailto:nobody'}", "line 8: owners.ops.fail: 'nobody' is not a mail address"),
        ("ops: {fail: 'mattermost:data'}", "'data' is not @user, #channel or #team/channel"),
        ("ops: {fail: 'mattermost:#data'}", "owners.ops.fail: it needs a mattermost section in the settings"),
        ("ops: {fail: hooks.example.com/hunter2}", "expected mailto:name@example.com, mattermost:#channel"),
        ("ops: {fail: 'nothing://hunter2'}", "owners.ops.fail: Apprise does not understand"),
        ("ops: {fail: 'https:// hunter2'}", "expected a URL that starts with https://"),
        ("ops: {fail: ''}", "the address is empty"),
        ("ops: {fail: '${ABSENT}'}", "line 8: ${ABSENT} has no value"),
        ("ops: {fial: 'https://a/hunter2'}", "unknown key 'fial'; did you mean 'fail'?"),
        ("ops: {fail: []}", "owners.ops: it has no address"),
        ("ops:", "owners.ops: it has no address"),
        ("ops:\n    fail: 'mailto:a@example.com'\n    warn: #data", "line 10: owners.ops.warn: it has no value"),
        ("ops: {fail: 'mailto:a@example.com', remindAfter: 0d}", "owners.ops.remindAfter: it must be more than zero"),
        ("- ops: 'https://a/hunter2'", "expected a name for each"),
        ("", "line 7: owners: it has no value"),
        ("ops: 'mailto:a@example.com'\ntargets: {checkAlerts: [1]}", "targets.checkAlerts: expected an object"),
    ],
)
def test_a_fault_names_its_line_and_its_remedy(project, owners, fault):
    process = validate(project, f"{RULES}owners:\n  {owners}\n")
    assert process.returncode == 2
    assert fault in process.stderr


def test_mail_needs_its_settings(project):
    process = validate(project, f"{RULES}owners:\n  ops: mailto:a@example.com\n", "--show-job")
    assert "shop.yml, line 8: owners.ops: it needs an email section in the settings" in process.stderr


def test_with_no_owners_an_owner_is_only_a_label(project):
    process = validate(project, RULES)
    assert (process.returncode, "alert" in process.stderr) == (0, False)


def test_the_lowered_job_is_shown_without_secrets(project):
    text = f"{RULES}owners:\n  ops: {{fail: 'https://a/hunter2', warn: 'mailto:a@example.com'}}\n"
    shown = validate(project, text, "-a", "app.conf", "--show-job").stdout
    keys = 'notify: "onChange", notifyOnRecovery: true}'
    assert f'{{id: "ops.c18e1fec", owner: "ops", level: "fail", url: "***", {keys}' in shown
    assert f'{{id: "ops.8c3714f2", owner: "ops", level: "warn", recipients: ["a@example.com"], {keys}' in shown


def test_validate_warns_of_what_reaches_nobody(project):
    more = "  leads: {path: leads.csv, key: id}\nowners:\n  ops: {fail: 'https://a/b'}\n  idle: 'https://a/b'\n"
    process = validate(project, RULES + more)
    assert process.returncode == 0
    for warning in (
        "shop.yml, line 10: owners.idle: no rule has this owner, so it is told nothing",
        "No alert watches the warnings of 1 check: orders.notNull.email (shop.yml, line 6). Give the owner ops a warn",
        "No alert watches 1 check: leads.key (shop.yml, line 7). Give it an owner.",
    ):
        assert warning in process.stderr


@pytest.mark.parametrize(
    ("keys", "warnings"),
    [
        ({}, []),
        ({"owner": "ops", "level": "fail"}, []),
        ({"level": "warn"}, ["No alert watches the critical failures of 1 check: emails_present."]),
        ({"owner": "opps"}, ["No alert watches 1 check: emails_present.", "the owner 'opps'; did you mean 'ops'?"]),
    ],
)
def test_validate_warns_in_a_job_file_too(job, keys, warnings):
    job.config["checks"]["snapshot"]["equalTo"][0]["metadata"] = ["owner=ops"]
    job.alert("webhook", url="https://example.com/hunter2", **keys)
    lines = job.command("validate").stderr.splitlines()
    assert len(lines) == len(warnings)
    assert all(warning in line for warning, line in zip(warnings, lines, strict=True))


def test_an_address_of_two_owners_hears_once_of_an_incomplete_run(shop, mail, project):
    project.write("taken", "a file")
    shop.owners["sales"] = "mailto:pager@example.com"
    shop.table["rules"].append({"columns": ["id"], "owner": "sales"})
    shop.table["rejects"] = "taken/rejects.csv"
    assert story(shop, mail, 0) == [["pager: the run is incomplete"]]


def test_a_check_that_cannot_be_judged_hides_no_later_problem(shop, mail, project):
    shop.rule |= {"where": "id < 0", "id": "orders.notNull.email"}
    assert story(shop, mail, 0) == [["pager: failed (critical)"]]
    project.write("taken", "a file")
    shop.table["rejects"] = "taken/rejects.csv"
    assert story(shop, mail, 0) == [["pager: failed (critical), the run is incomplete"]]


def test_an_error_that_gives_way_to_warnings_is_no_recovery(shop, mail):
    shop.rule |= {"by": "id", "fail": 1, "id": "emails"}
    shop.run(0, rows=0)
    mail.mails.clear()
    assert story(shop, mail, 1) == [["pager: emails can be judged again", "team: emails warned for id=0"]]


def test_checking_a_frame_tells_nobody_and_needs_no_server(shop, web):
    shop.owners["ops"]["fail"].append(f"http://{web.address}/")
    result = checkmill.check(pa.table({"email": pa.nulls(1, pa.string())}), shop.rules)
    assert (result.ok, web.received) == (False, [])
