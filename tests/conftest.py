import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, on cores that other workers need
pytest.register_assert_rewrite("tests.support")

from tests.support.databases import *  # noqa: E402, F403
from tests.support.project import Project  # noqa: E402
from tests.support.s3 import s3_server, s3_url  # noqa: E402, F401
from tests.support.spark import engine_settings, spark  # noqa: E402, F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

IN_MEMORY = Path("/dev/shm")


def pytest_configure(config):
    """Stores sync each write, which takes no time in memory. Set TMPDIR to keep the tests' files."""
    if "TMPDIR" not in os.environ and os.access(IN_MEMORY, os.W_OK) and shutil.disk_usage(IN_MEMORY).free > 8 << 30:
        os.environ["TMPDIR"] = tempfile.tempdir = folder = tempfile.mkdtemp(prefix="checkmill-", dir=IN_MEMORY)
        Path(folder).chmod(0o1777)  # as /tmp is, since servers run as another user
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_collection_finish():
    """Otherwise each collection walks every test and library, and a forked child copies them all."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
