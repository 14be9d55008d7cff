"""A job's own row, which is its lock and holds its alert state and feedback, and the job's outbox."""

import json
from dataclasses import replace

import sqlalchemy as sa

from checkmill.databases.connector import ConflictError
from checkmill.feedback import Feedback
from checkmill.results import compact_json, storable
from checkmill.storage.ledger import Ledger, Message, alerts_from_json, alerts_to_json
from checkmill.storage.protocol import LedgerChange
from checkmill.storage.sql.schema import Schema


class Job:
    """Within one transaction."""

    def __init__(self, connection: sa.Connection, schema: Schema, job_id: str) -> None:
        self._connection = connection
        self._jobs, self._outbox = schema.jobs, schema.outbox
        self._id = job_id
        self._is_mine = schema.jobs.c.job_id == job_id

    def exists(self) -> bool:
        """A reader asks this first. Where reads lock rather than see a snapshot, it keeps the job's saves out."""
        return self._connection.scalar(sa.select(self._jobs.c.changes).where(self._is_mine)) is not None

    def lock(self) -> bool:
        """Until the transaction ends. False if there is no such job."""
        change = sa.update(self._jobs).where(self._is_mine).values(changes=self._jobs.c.changes + 1)
        return self._connection.execute(change).rowcount > 0

    def lock_or_create(self) -> None:
        if not self.lock():
            try:
                self._connection.execute(sa.insert(self._jobs).values(job_id=self._id, alerts="{}", changes=1))
            except sa.exc.IntegrityError:
                raise ConflictError("another run was saving this job for the first time") from None

    def ledger(self) -> Ledger:
        return self._read()[0]

    def feedback(self) -> Feedback:
        stored = self._connection.scalar(sa.select(self._jobs.c.feedback).where(self._is_mine))
        return Feedback.from_json(json.loads(stored or "{}"))

    def change_ledger(self, change: LedgerChange) -> Ledger:
        """The job must be locked."""
        old, positions = self._read()
        new = change(old)
        if new.alerts != old.alerts:
            alerts = json.dumps(alerts_to_json(new.alerts))
            self._connection.execute(sa.update(self._jobs).where(self._is_mine).values(alerts=alerts))
        if new.feedback != old.feedback:
            feedback = json.dumps(new.feedback.to_json())
            self._connection.execute(sa.update(self._jobs).where(self._is_mine).values(feedback=feedback))
        for message_id in positions.keys() - {message.id for message in new.messages}:
            self._connection.execute(sa.delete(self._outbox).where(self._is_message(message_id)))
        before = {message.id: message for message in old.messages}
        position = 0
        for message in new.messages:
            # Gaps are left, so that one message's leaving does not rewrite the rest.
            position = max(position + 1, positions.get(message.id, 0))
            body = new.new_bodies.get(message.id)
            if body is not None or (message, position) != (before.get(message.id), positions.get(message.id)):
                self._write(message, position, body, is_new=message.id not in before)
                before[message.id] = message
        return replace(new, new_bodies={})

    def message_body(self, message_id: str) -> str | None:
        body = self._connection.scalar(sa.select(self._outbox.c.body).where(self._is_message(message_id)))
        return None if body is None else str(json.loads(body))

    def _read(self) -> tuple[Ledger, dict[str, int]]:
        outbox = self._outbox.c
        alerts = self._connection.scalar(sa.select(self._jobs.c.alerts).where(self._is_mine))
        query = sa.select(outbox.message_id, outbox.position, outbox.delivery).where(outbox.job_id == self._id)
        rows = sorted(self._connection.execute(query), key=lambda row: row.position)
        messages = tuple(Message.from_json(json.loads(row.delivery)) for row in rows)
        ledger = Ledger(messages, alerts_from_json(json.loads(alerts or "{}")), self.feedback())
        return ledger, {row.message_id: row.position for row in rows}

    def _write(self, message: Message, position: int, body: str | None, *, is_new: bool) -> None:
        values = {"position": position, "delivery": json.dumps(message.to_json())}
        if body is not None:
            # As a JSON string, a body may be empty or hold NUL on any database.
            values["body"] = storable(compact_json(body))
        if is_new:
            self._connection.execute(sa.insert(self._outbox).values(job_id=self._id, message_id=message.id, **values))
        else:
            self._connection.execute(sa.update(self._outbox).where(self._is_message(message.id)).values(values))

    def _is_message(self, message_id: str) -> sa.ColumnElement[bool]:
        return sa.and_(self._outbox.c.job_id == self._id, self._outbox.c.message_id == message_id)
