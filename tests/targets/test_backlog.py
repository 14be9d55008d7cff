"""A long outbox costs a run few attempts and few writes, and loses nothing."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from checkmill.cli.terminal import delivery_lines
from checkmill.errors import StorageError
from checkmill.job.loading import load_settings
from checkmill.storage.backends import open_store
from checkmill.storage.ledger import ARRIVING, LEAVING, Ledger, Message
from checkmill.storage.sql.store import SQLStore
from checkmill.targets import outbox
from checkmill.targets.backlog import Backlog, Turn
from checkmill.targets.channels import base
from checkmill.targets.channels.base import PassingError, UnreachableError
from checkmill.targets.channels.webhook import Webhook
from tests.support.in_process import call  # noqa: F401

HOUR = timedelta(hours=1)


@pytest.fixture
def fill(job, web, impatient):
    """Leaves the alerts of an hourly job in the outbox, and gives their ids, oldest first."""

    def fill(count):
        job.alert("webhook", url=f"http://{web.address}/")
        web.faults = [500]
        job.run()
        with closing(open_store(load_settings(job.settings, {}))) as store:
            (first,) = store.ledger("my_orders").messages
            ledger, body = Ledger(), store.message_body("my_orders", first.id)
            for number in range(count):
                date = first.created - (count - number) * HOUR
                ledger = ledger.with_message(replace(first, id=f"m{number}", created=date, reference_date=date), body)
            store.change_ledger("my_orders", lambda _: ledger)
        web.attempts.clear()
        return [each.id for each in ledger.messages]

    return fill


@pytest.fixture
def writes(monkeypatch):
    made, change = [], SQLStore.change_ledger
    monkeypatch.setattr(SQLStore, "change_ledger", lambda *arguments: made.append(1) or change(*arguments))
    return made


def arrived(web):
    return [headers["Idempotency-Key"] for _, headers, _ in web.received]


@pytest.mark.parametrize("fault", [429, 503, 401])
def test_a_server_that_is_down_costs_a_few_attempts_however_many_wait(job, web, fill, writes, fault):
    fill(1000)
    web.always = fault
    writes.clear()
    deliveries = job.run(2).deliveries
    assert (len(deliveries), {(each.is_waiting, str(fault) in each.error) for each in deliveries}) == (
        1001,
        {(True, True)},
    )
    assert (len(web.attempts) <= 6, len(writes) <= 6) == (True, True)


def test_a_backlog_arrives_once_in_order_and_in_few_writes(job, web, fill, writes, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_BATCHES", 5)
    monkeypatch.setattr(outbox, "_BATCH_SECONDS", 1000)
    ids = fill(40)
    writes.clear()
    lines = list(delivery_lines(job.run(2, failing=False).deliveries))
    assert (arrived(web), len(writes), [each.partition(", ")[2] for each in lines]) == (ids, 10, ["for 40 dates."])


def test_a_slow_server_gets_a_record_after_each_message(job, web, fill, writes, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_BATCHES", 1)
    monkeypatch.setattr(outbox, "_BATCH_SECONDS", -1)
    ids = fill(4)
    writes.clear()
    job.run(2, failing=False)
    assert (arrived(web), len(writes)) == (ids, 8)


def test_old_messages_that_a_server_chokes_on_hide_none_behind_them(job, web, fill):
    ids = fill(30)
    web.faults = [500] * 3
    job.run(2, failing=False)
    assert sorted(arrived(web)) == sorted(ids[3:])
    job.run(3, failing=False)
    assert sorted(arrived(web)) == sorted(ids)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), max_size=60), st.integers(1, 9))
@example([("a", True)] * 3 + [("a", False)] * 24, 3)
def test_each_message_is_tried_once_or_reported_and_recent_ones_keep_their_order(messages, most):
    now, turns, fails = datetime.now(UTC), [], {}
    for number, (recipient, is_failing) in enumerate(messages):
        date = now - (len(messages) - number - 0.5) * HOUR
        message = Message(id=str(number), target="t", created=date, reference_date=date, waiting=(recipient,))
        turns.append(Turn(message, message.waiting))
        fails[message.id] = is_failing
    backlog, tried = Backlog(turns, ()), []
    while batch := backlog.take(most):
        for turn in (each for each in batch if not backlog.passes_over(each)):
            assert not backlog.holding_up(turn)
            tried.append(turn.message)
            backlog.note(turn, dict.fromkeys(turn.recipients, PassingError("busy")) if fails[turn.message.id] else {})
    passed_over = [message for message, _, _ in backlog.passed_over()]
    assert sorted(each.id for each in tried + passed_over) == sorted(fails)
    for recipient in "ab":
        own = [each.message for each in turns if each.recipients == (recipient,)]
        recent = [each for each in own if each.created > now - 24 * HOUR]
        sent = [each for each in tried if each in recent and not fails[each.id]]
        assert sent == recent[: len(sent)]
        assert any(fails[each.id] for each in own) or [each for each in tried if each in own] == own


@pytest.fixture
def choking(web, monkeypatch):
    """The ids of the messages that the server always fails on."""
    ids, answer = set(), web.answer
    monkeypatch.setattr(web, "answer", lambda *sent: (500, {}) if sent[2]["Idempotency-Key"] in ids else answer(*sent))
    return ids


def test_the_last_day_keeps_its_order_behind_old_messages_that_fail(job, web, fill, choking, monkeypatch):
    monkeypatch.setattr(outbox, "_MOST_BATCHES", 9)
    ids = fill(27)
    choking.update(ids[:4])
    job.run(2, failing=False)
    assert arrived(web) == ids[4:]


def test_no_message_starves_between_others_that_always_fail(job, web, fill, choking):
    ids = fill(30)
    choking.update(ids[:3], ids[7:])
    job.run(2, failing=False)
    assert sorted(arrived(web)) == ids[3:7]


def test_an_old_message_that_gets_no_answer_holds_up_no_other(job, web, fill, monkeypatch):
    ids = fill(30)
    send = Webhook.send

    def hang_up_on_the_first(self, queued, *rest):
        if queued.message.id == ids[0]:
            raise UnreachableError("the server closed the connection")
        return send(self, queued, *rest)

    monkeypatch.setattr(Webhook, "send", hang_up_on_the_first)
    job.run(2, failing=False)
    assert arrived(web) == [ids[7], *ids[1:7], *ids[8:]]


def test_a_server_that_gives_no_answer_is_tried_with_one_old_message_and_one_recent(job, fill, monkeypatch):
    def hang_up(self, queued, *rest):
        tried.append(queued.message.id)
        raise UnreachableError("the server closed the connection")

    ids, tried = fill(100), []
    monkeypatch.setattr(Webhook, "send", hang_up)
    assert (len(job.run(2).deliveries), tried) == (101, [ids[0], ids[-23]])


def test_two_senders_at_once_keep_the_order(job, web, fill, monkeypatch):
    def answer_once_the_other_has_come(*sent):
        if not other:
            other.append(pool.submit(job.run, 3, failing=False))
            wait([*other, waited], return_when=FIRST_COMPLETED)
        return answer(*sent)

    def sleep(seconds):
        waited.done() or waited.set_result(None)

    ids, answer, other, waited = fill(5), web.answer, [], Future()
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(web, "answer", answer_once_the_other_has_come)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=sleep))
    with ThreadPoolExecutor(1) as pool:
        job.run(2, failing=False)
        other[0].result()
    assert arrived(web) == ids


def test_a_storage_that_fails_in_the_middle_is_not_asked_again_for_each_message(job, web, fill, monkeypatch):
    def fail_from_the_fifth(*arguments):
        asked.append(1)
        if len(asked) >= 5:
            raise StorageError("the disk is full")
        return change(*arguments)

    ids, asked, change = fill(20), [], SQLStore.change_ledger
    with monkeypatch.context() as patch:
        patch.setattr(SQLStore, "change_ledger", fail_from_the_fifth)
        job.run(2)
    *first, own = arrived(web)
    assert (first, len(asked)) == (ids[:2], 7)
    job.run(3, failing=False)
    assert arrived(web) == [*ids[:2], own, *ids[2:], own]


@pytest.mark.parametrize("owner", [LEAVING, ARRIVING])
def test_a_message_whose_move_is_never_finished_can_be_freed(job, web, fill, call, owner):  # noqa: F811
    def hold(ledger):
        return ledger.leased("m0", owner, datetime.now(UTC), datetime.max.replace(tzinfo=UTC))

    fill(1)
    with closing(open_store(load_settings(job.settings, {}))) as store:
        store.change_ledger("my_orders", hold)
    (delivery,) = job.run(2, failing=False).deliveries
    assert "`checkmill outbox retry`" in delivery.error
    assert f"held: {delivery.error}" in call("outbox", "list", *job.files()).stdout
    assert "Freed 1 message" in call("outbox", "retry", *job.files()).stdout
    job.run(3, failing=False)
    assert arrived(web) == ["m0"]


def test_mail_that_one_recipient_defers_and_one_refuses_reaches_the_third_in_order(job, mail_server, impatient):
    job.alert("email", recipients=["full@example.com", "gone@example.com", "ann@example.com"])
    mail_server.refusals = {"full@example.com": "452 mailbox full", "gone@example.com": "550 no such user"}
    for day in range(1, 6):
        job.run(day)
    with mail_server.serving():
        job.run(6, failing=False)
        del mail_server.refusals["full@example.com"]
        job.run(7, failing=False)
    ids = [each["Message-ID"] for each in mail_server.mails]
    assert [each.recipients for each in mail_server.mails] == [["ann@example.com"]] * 5 + [["full@example.com"]] * 5
    assert (ids[:5], [f"2026-01-0{day}" in each.text for day, each in enumerate(mail_server.mails[:5], 1)]) == (
        ids[5:],
        [True] * 5,
    )
