"""A long outbox costs a run few attempts and few writes, and loses nothing."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkmill.cli.terminal import delivery_lines
from checkmill.config.loading import load_settings
from checkmill.storage.backends import open_store
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.sql.store import SQLStore
from checkmill.targets import outbox
from checkmill.targets.backlog import Backlog, Turn
from checkmill.targets.channels.base import PassingError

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
