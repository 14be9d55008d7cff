"""Run the command in a process that is forked from one that has done the imports, which are most of a short run.

It goes through `main()` and the exit handlers, with its own folder, environment and streams.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")
_OWN = (
    *("cli.app", "runs.runner", "job.loading", "compute.duckdb.engine", "sources.delimited.duckdb.reader"),
    *("databases.sqlite.store", "storage.files.store", "storage.sql.migrations", "storage.sql.store"),
)
_IMPORTS = (
    *(f"checkmill.{name}" for name in _OWN),
    *("boto3", "httpx", "jinja2", "psycopg", "pyarrow.parquet", "sqlalchemy.dialects.sqlite"),
    *("sqlglot.dialects.duckdb",),
)
_SMALL_JOB = {"jobId": "a", "sources": {"file": [{"id": "a", "kind": "delimited", "path": "a", "header": True}]}}
_LONGEST_RUN = 300


def _start_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


_FIRST_FOLDER, _FIRST_ENVIRONMENT = Path.cwd(), dict(os.environ)


def can_fork(environment):
    """Some variables take effect only in a new interpreter."""
    return _start_variables(environment) == _start_variables(_FIRST_ENVIRONMENT)


def run_forked(arguments, folder, environment):
    (out, their_out), (err, their_err) = os.pipe(), os.pipe()
    line, their_line = socket.socketpair()
    with their_line:
        socket.send_fds(_warm_process(), [b"."], [their_line.fileno(), their_out, their_err])
    os.close(their_out)
    os.close(their_err)
    with line, line.makefile() as answers, ThreadPoolExecutor() as pool:
        line.sendall(json.dumps([arguments, folder, environment], default=os.fspath).encode() + b"\n")
        child, printed = int(answers.readline()), pool.map(_read_all, (out, err))
        line.settimeout(_LONGEST_RUN)
        try:
            code = int(answers.readline())
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        return subprocess.CompletedProcess(arguments, code, *printed)


def run_at_once(commands):
    """Their exit codes, and all that they wrote to standard error. No imports stagger them."""
    _warm_process()
    with ThreadPoolExecutor(len(commands)) as pool:
        ended = list(pool.map(lambda arguments: run_forked(arguments, Path.cwd(), dict(os.environ)), commands))
    return [each.returncode for each in ended], "".join(each.stderr for each in ended)


def _read_all(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as stream:
        return stream.read()


@cache
def _warm_process():
    """The socket that it listens to. It ends when that is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            command, cwd=_FIRST_FOLDER, env=_FIRST_ENVIRONMENT, pass_fds=[theirs.fileno()], text=True, **streams
        )
    assert ours.recv(1), process.stdout.read()
    atexit.register(lambda: (ours.shutdown(socket.SHUT_RDWR), process.communicate()))
    return ours


def _warm_up():
    gc.disable()
    for name in _IMPORTS:
        import_module(name)
    import_module("checkmill.job.loading").load(_SMALL_JOB, {}, None, {})  # builds the models
    commands = import_module("checkmill.cli.app")
    import_module("typer.main").get_command(commands.app_with(commands.COMMANDS))
    gc.freeze()
    gc.enable()


def _serve(requests):
    """Returns only in a command's process, whose parent waits to tell its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.sendall(b".")
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if not os.fork():
            requests.close()
            return _become_command(*descriptors)
        for each in descriptors:
            os.close(each)
    os._exit(0)


def _become_command(line, out, err):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=line) as test, test.makefile() as request:
        arguments, folder, environment = json.loads(request.readline())
        if child := os.fork():
            with suppress(OSError):  # the test gave up
                test.sendall(b"%d\n" % child)
                test.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    for descriptor, standard in ((out, 1), (err, 2)):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    sys.argv = ["checkmill", *arguments]


if __name__ == "__main__":
    from checkmill.__main__ import main

    _warm_up()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    try:
        main()
    except SystemExit as finished:
        # The rest of an exit frees every module, which takes as long as the run.
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(finished.code)
