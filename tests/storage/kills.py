"""Stop work on a store after a chosen step."""

import itertools
import os
import re
import signal
import tempfile
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa

from checkmill.filesystems.hdfs import HdfsFolder
from checkmill.filesystems.local import LocalFolder
from checkmill.filesystems.s3 import S3Folder
from checkmill.storage.sql.migrations.versions import r0003_checkita, r0004_groups, r0005_feedback  # noqa: F401
from tests.support.faults import exit_code, fork

KILLED = -signal.SIGKILL
CHANGES = ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE")
_MOST_STEPS = 300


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


class Interrupted(BaseException):
    pass


def interrupt_before_commit(work):
    def interrupt(connection):
        raise Interrupted

    sa.event.listen(sa.Engine, "commit", interrupt)
    try:
        with pytest.raises(Interrupted):
            work()
    finally:
        sa.event.remove(sa.Engine, "commit", interrupt)


def cut_short_at_each_step(work, watch, *, kills=True, after_each=lambda: None):
    """Each attempt goes on from what the last one left, until a step that none has reached. The answer is their number.

    Without `kills` an exception stands in for the kill, since a JVM cannot be forked.
    """
    with tempfile.TemporaryFile("a+") as reached:

        def reach(step):
            reached.seek(0)
            if (line := f"{step!r}\n") not in reached.readlines():
                print(line, end="", file=reached, flush=True)
                if kills:
                    os.kill(os.getpid(), signal.SIGKILL)
                raise Interrupted

        def attempt():
            with watch(reach):
                work()

        def ends():
            if kills:
                code = exit_code(fork(attempt))
                assert code in (0, KILLED)
                return code == 0
            with suppress(Interrupted):
                attempt()
                return True

        for steps in range(_MOST_STEPS):
            if ends():
                return steps
            after_each()
    pytest.fail("It never ends")


@contextmanager
def statements(reach):
    """A step ends with each statement that changes anything."""

    def executed(connection, cursor, statement, *_):
        if statement.lstrip().startswith(CHANGES):
            reach(statement)

    sa.event.listen(sa.Engine, "after_cursor_execute", executed)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", executed)


@contextmanager
def file_writes(reach):
    """A step ends with each change to a file, and before each rename on a disk."""

    def plain(name):
        return re.sub(r"(_[0-9]+_)?[0-9a-f]{16,}", "", str(name))

    def replace(source, target, replace=os.replace):
        reach(("replace", plain(target)))
        replace(source, target)

    def watched(write):
        def watching(folder, name, *more):
            answer = write(folder, name, *more)
            held = more[1] if write.__name__ == "swap" else None
            reach((write.__name__, plain(name), held))
            return answer

        return watching

    with pytest.MonkeyPatch.context() as patch:
        for kind, name in itertools.product((LocalFolder, S3Folder, HdfsFolder), ("write", "move", "delete", "swap")):
            patch.setattr(kind, name, watched(getattr(kind, name)))
        patch.setattr(os, "replace", replace)
        yield
