"""What fixtures need to start a server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# Database servers refuse to run as root.
AS_NOBODY = {"user": "nobody", "group": "nogroup", "extra_groups": [], "cwd": "/"} if os.geteuid() == 0 else {}


def require(found, what):
    """Skip when something is not installed, except in CI, where that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server_folder():
    """A temporary folder that a server started with `AS_NOBODY` owns."""
    with tempfile.TemporaryDirectory(prefix="checkmill-test-") as folder:
        if AS_NOBODY:
            shutil.chown(folder, "nobody", "nogroup")
        yield Path(folder)


@contextmanager
def running(command, is_ready, log, **options):
    """Start a server, wait until `is_ready()` stops raising, and kill it afterwards."""
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            deadline = time.monotonic() + 180
            while True:
                try:
                    is_ready()
                    break
                except Exception as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        pytest.fail(f"{command[0]} did not start: {error}\n{log.read_text()[-2000:]}")
                    time.sleep(0.1)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
