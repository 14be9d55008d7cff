"""Stop work on a SQL store after a chosen statement."""

import itertools
import os
import signal
from contextlib import suppress

import sqlalchemy as sa

from checkmill.storage.sql.migrations.versions import r0003_checkita  # noqa: F401  (so that children need not import it)
from tests.support.faults import exit_code, fork

KILLED = -signal.SIGKILL
CHANGES = ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE")


def is_killed_at(step, work):
    """Kills after that many statements that change something. False once the work has fewer."""

    def doomed():
        steps = itertools.count(1)

        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def count(connection, cursor, statement, *_):
            if statement.lstrip().startswith(CHANGES) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sa.event.listen(sa.Engine, "commit", lambda connection: count(connection, None, "UPDATE"))
        work()

    code = exit_code(fork(doomed))
    assert code in (0, KILLED)
    return code == KILLED


def migrate_with_interruptions(store):
    """Once after each statement that changes anything. The answer is their number.

    A JVM cannot be forked, so an exception stands in for the kill.
    """
    seen = set()

    def interrupt(connection, cursor, statement, *_):
        if statement.lstrip().startswith(CHANGES) and statement not in seen:
            seen.add(statement)
            raise InterruptedError

    sa.event.listen(sa.Engine, "after_cursor_execute", interrupt)
    try:
        while True:
            with suppress(InterruptedError):
                store.migrate()
                return len(seen)
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", interrupt)
