"""A failure counts as told only once somebody has it, and what is told of it is true."""

import json
from contextlib import closing
from sqlite3 import connect

import pyarrow as pa
import pytest

import checkmill
from checkmill.errors import StorageError
from checkmill.storage.sql.store import SQLStore
from checkmill.targets.templates import render_markdown
from tests.support.in_process import call  # noqa: F401

ON_CHANGE = {"notify": "onChange", "notifyOnRecovery": True}
ANN, BOB = "ann@example.com", "bob@example.com"


def subjects(mail):
    return [each["Subject"].partition(": ")[2].replace("2026-01-", "") for each in mail.mails]


def run_volumes(job, counts, **keys):
    job.config["metrics"] = {"regular": {"rowCount": [{"id": "rows", "source": "t"}]}}
    job.config["checks"] = {"trend": {"anomaly": [{"id": "usual", "metric": "rows", "minHistory": 4, **keys}]}}
    for day, count in enumerate(counts, 1):
        sources = {"t": pa.table({"id": pa.array(range(count), pa.int64())})}
        checkmill.run(job.config, job.settings, reference_date=f"2026-01-{day:02}", sources=sources, migrate=day == 1)


def test_an_outage_its_recovery_and_a_new_level(job, mail, web):
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    job.alert("webhook", url=f"http://{web.address}/", **ON_CHANGE)
    run_volumes(job, [100] * 5 + [0] * 6 + [100] * 2 + [50] * 5)
    assert subjects(mail) == [
        "usual failed on 06",
        "usual recovered on 12",
        "usual failed on 14",
        "usual reached a new level on 17",
    ]
    assert "rows is 0, a collapse" in mail.mails[0].text
    assert "rows is 100; expected 100" in mail.mails[1].text
    assert ("a new level" in mail.mails[3].text, "recover" in mail.mails[3].html.lower()) == (True, False)
    assert [body[0]["data"].get("isNewLevel") for _, _, body in web.received] == [None, None, None, True]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{^failedChecks}}Recovered{{/failedChecks}}", "**At a new level: usual**"),
        ("{{#newLevelChecks}}{{id}} has moved{{/newLevelChecks}}", "usual has moved"),
    ],
)
def test_a_template_that_knows_no_new_level_is_not_used_for_one(job, mattermost, template, expected):
    job.alert("mattermost", recipients=["@ann"], template=f"News: {template}", **ON_CHANGE)
    run_volumes(job, [100] * 4 + [50] * 4)
    assert expected in mattermost.posts[-1]["text"]


def test_learning_is_no_recovery_and_hides_no_failure(job, mail):
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    run_volumes(job, [100, 100, 0, 30, 0, 100], minHistory=14)
    assert subjects(mail) == ["usual failed on 03", "usual failed on 05", "usual recovered on 06"]


def test_an_empty_weekend_is_no_recovery(job, mail):
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    week = [100] * 5 + [0] * 2
    run_volumes(job, [*week * 3, 100, 100, 100, 100, 60, 0, 0, 100], minHistory=14)
    assert subjects(mail)[-2:] == ["usual failed on 26", "usual recovered on 29"]


def test_a_summary_sets_warnings_and_learning_checks_apart(job, mail):
    job.config["checks"]["trend"] = {"anomaly": [{"id": "usual", "metric": "no_email"}]}
    job.config["checks"]["snapshot"]["equalTo"][0]["isCritical"] = False
    job.target("summary", "email", recipients=[ANN])
    job.run(1)
    job.run(2, failing=False)
    assert subjects(mail) == ["emails_present warned on 01", "no check failed, usual still learning on 02"]
    assert "Warning: emails_present" in mail.mails[0].text
    assert all(words in mail.mails[1].text for words in ("Still learning, so not judged: usual.", "1 of the job's 2"))


def test_a_failure_that_got_a_404_is_told_again(job, web):
    job.alert("webhook", url=f"http://{web.address}/", **ON_CHANGE)
    web.faults.append(404)
    errors = [[each.error for each in job.run(day).deliveries] for day in (1, 2, 3)]
    assert errors == [["the webhook answered 404"], [None], []]


@pytest.mark.parametrize(
    ("refused", "expected"),
    [([ANN, BOB], ["emails_present failed on 02"]), ([BOB], ["emails_present failed on 01"])],
)
def test_a_failure_that_every_recipient_refused_is_told_again(job, mail, refused, expected):
    job.alert("email", recipients=[ANN, BOB], **ON_CHANGE)
    mail.refusals = dict.fromkeys(refused, "550 No such user")
    job.run(1)
    mail.refusals = {}
    job.run(2)
    job.run(3)
    assert subjects(mail) == expected
    assert "ailing since 2026-01-01" in mail.mails[0].text


@pytest.mark.parametrize(
    ("keys", "days", "expected"),
    [
        ({}, "!..", []),
        ({"remindAfter": "2d"}, "xx!xx.", ["failed on 01", "failed on 04", "recovered on 06"]),
        ({"remindAfter": "2d"}, "xx!.", ["failed on 01", "recovered on 04"]),
    ],
)
def test_reminders_and_recoveries_go_by_what_was_received(job, mail, keys, days, expected):
    """On a `!` the check fails and the server refuses."""
    job.alert("email", recipients=[ANN], **ON_CHANGE, **keys)
    for day, mark in enumerate(days, 1):
        mail.refusals = {ANN: "550 No such user"} if mark == "!" else {}
        job.run(day, failing=mark != ".")
    assert subjects(mail) == [f"emails_present {each}" for each in expected]


@pytest.mark.parametrize(
    ("answer", "command", "told_on"),
    [("451 Later", ("drop", "--all"), "02"), ("451 Later", ("list",), "01"), ("550 No", ("retry",), "01")],
)
def test_after_a_command_on_the_outbox_a_failure_is_told_once(job, mail, call, impatient, answer, command, told_on):  # noqa: F811
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    mail.refusals = {ANN: answer}
    job.run(1)
    mail.refusals = {}
    assert call("outbox", *command, *job.files()).returncode == 0
    job.run(2)
    job.run(3)
    assert subjects(mail) == [f"emails_present failed on {told_on}"]


def test_a_message_that_waits_for_a_former_url_has_not_told_the_new_one(job, web):
    web.faults.append(401)
    for day, path in enumerate(["old", "new", "new"], 1):
        job.alert("webhook", url=f"http://{web.address}/{path}", **ON_CHANGE)
        job.run(day)
    assert [body[0]["referenceDate"] for path, _, body in web.received if path == "/new"] == ["2026-01-02"]


def test_what_a_failed_save_loses_is_told_by_the_next_run(job, mail, monkeypatch):
    def fail(*arguments, **options):
        raise StorageError("the disk is full")

    job.alert("email", recipients=[ANN], **ON_CHANGE)
    for day, (failing, saves) in enumerate([(True, False), (True, True), (False, False), (False, True)], 1):
        mail.refusals = {ANN: "550 No such user"} if day == 1 else {}
        with monkeypatch.context() as patch:
            if not saves:
                patch.setattr(SQLStore, "save", fail)
            job.run(day, failing)
    assert subjects(mail) == [
        "emails_present failed on 02",
        "the run is incomplete on 03",
        "emails_present recovered on 04",
    ]


def test_without_allow_notifications_a_message_that_is_due_is_undelivered(job, mail, call):  # noqa: F811
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    del job.settings["enablers"]["allowNotifications"]
    assert job.run(1, failing=False).deliveries == ()
    process = call("run", *job.files(), "-d", "2026-01-02")
    assert process.returncode == 4
    assert f"not delivered to {ANN}: enablers.allowNotifications is not set; set it to true" in process.stderr
    job.settings["enablers"]["allowNotifications"] = True
    job.run(3)
    assert subjects(mail) == ["emails_present failed on 03"]


@pytest.mark.parametrize(("allowed", "waiting"), [(None, [True]), (False, [])])
def test_a_waiting_message_needs_allow_notifications_too(job, mail, impatient, allowed, waiting):
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    mail.refusals = {ANN: "451 Later"}
    job.run(1)
    mail.refusals = {}
    job.settings["enablers"] = {} if allowed is None else {"allowNotifications": allowed}
    assert ([each.is_waiting for each in job.run(2).deliveries], mail.mails) == (waiting, [])


def test_a_failure_that_began_while_messages_were_skipped_is_told(job, mail):
    job.alert("email", recipients=[ANN], notify="onChange")
    for day, (failing, allowed) in enumerate([(True, True), (False, False), (True, False), (True, True)], 1):
        job.settings["enablers"]["allowNotifications"] = allowed
        assert bool(job.run(day, failing).deliveries) == allowed
    assert subjects(mail) == ["emails_present failed on 01", "emails_present failed on 04"]


@pytest.mark.parametrize(("answer", "told_on"), [("550 No", "02"), ("451 Later", "01"), (None, "01")])
def test_a_state_as_the_first_release_stored_it(job, mail, impatient, answer, told_on):
    job.alert("email", recipients=[ANN], **ON_CHANGE)
    mail.refusals = {ANN: answer} if answer else {}
    job.run(1)
    state = dict.fromkeys(("as_of", "failing_since", "alerted_on"), "2026-01-01T00:00:00+00:00")
    with closing(connect("results.db")) as database, database:
        database.execute("update checkmill_jobs set alerts = ?", [json.dumps({"by_email": {"emails_present": state}})])
    mail.refusals = {}
    job.run(2)
    job.run(3, failing=False)
    assert subjects(mail) == [f"emails_present failed on {told_on}", "emails_present recovered on 03"]


def nulls(ids):
    return pa.table({"id": ids, "email": pa.nulls(len(ids), pa.string())})


@pytest.mark.parametrize(
    ("ids", "dump_size", "written", "cut"),
    [
        (range(50), 5, 5, "dumpSize: 5 of 50"),
        (range(50), 100, 20, "errorDumpSize: 20 of 50"),
        ([*range(10)] * 5, 4, 4, "dumpSize: 4 of 50"),
        ([*range(10)] * 5, 10, 10, None),
        (range(20), 20, 20, None),
        (range(50), 0, 0, "dumpSize: 0 of 50"),
    ],
)
def test_every_cut_of_a_target_is_in_its_delivery(job, mail, kafka, project, ids, dump_size, written, cut):
    job.settings["enablers"]["errorDumpSize"] = 20
    job.target("errorCollection", "file", save={"kind": "json", "path": "out"}, dumpSize=dump_size)
    job.target("errorCollection", "kafka", connection="broker", topic="errors", dumpSize=dump_size)
    job.target("summary", "email", recipients=[ANN], attachMetricErrors=True, dumpSize=dump_size)
    result = job.run(table=nulls(list(ids)))
    said = (f"Error rows are cut by {cut} for no_email (distinct rows kept, of all rows in error).",) if cut else ()
    assert [(each.error, each.cuts) for each in result.deliveries] == [(None, said)] * 3
    assert sum(len(file.read_text().splitlines()) for file in project.path.glob("out/*/*.json")) == written
    assert all(each in " ".join(mail.mails[0].text.split()) for each in said)


def test_the_command_states_the_cuts_of_targets_the_storage_and_json(job, project, call):  # noqa: F811
    project.write("orders.csv", "id,email\n" + "".join(f"{number},\n" for number in range(1500)))
    job.settings["storage"]["saveErrorsToStorage"] = True
    job.settings["enablers"]["errorDumpSize"] = 1000
    job.target("errorCollection", "file", save={"kind": "json", "path": "out"})
    printed = call("run", "-m", *job.files(), "--json", "run.json").stdout
    assert "to out (json). Error rows are cut by dumpSize: 100 of 1,500 for no_email" in printed
    assert "In the storage and the --json output: Error rows are cut by errorDumpSize: 1,000 of 1,500" in printed


def test_the_cuts_of_many_metrics_are_added_up(job):
    metrics = [{"id": f"m{number}", "source": "t", "columns": ["email"]} for number in range(6)]
    job.config["metrics"]["regular"]["nullValues"] += metrics
    job.target("errorCollection", "file", save={"kind": "json", "path": "out"}, dumpSize=2)
    (cut,) = checkmill.run(job.config, {}, sources={"t": nulls([1, 2, 3])}).deliveries[0].cuts
    assert "2 of 3 for m3, 4 of 6 for 2 more metrics" in cut


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("`{{a}}` {{a}}", "_raw_", r"`_raw_` \_raw\_"),
        ("`` {{a}} ``", "$a*b", "`` $a*b ``"),
        ("```\n{{a}}\n```\n{{a}}", "_x", "```\n_x\n```\n\\_x"),
        ("`{{a}}`", "` **b** | @all", "`\u02cb **b** \u2223 @\u200ball`"),
        ("\\`{{a}}`", "_x_", r"\`\_x\_`"),
        ("- `\n- {{a}} `", "_x_", "- `\n- \\_x\\_ `"),
        ("`a` {{a}} `b`", "_x_", r"`a` \_x\_ `b`"),
    ],
)
def test_a_value_in_markdown_code_has_no_backslashes(template, value, expected):
    assert render_markdown(template, {"a": value}) == expected
