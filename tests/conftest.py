import gc

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.databases import *  # noqa: E402, F403
from tests.support.project import Project  # noqa: E402
from tests.support.s3 import s3_server, s3_url  # noqa: E402, F401
from tests.support.spark import engine_settings, spark  # noqa: E402, F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Otherwise each collection walks every test and library, and a forked child copies them all."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
