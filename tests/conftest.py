import gc
import re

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

# These take 10 to 200 seconds each. Most repeat on a slow server what other tests show on a quick one.
SLOW = re.compile(
    r"storage/test_contract.py::(?!test_a_rerun_replaces).*\[hive\]"
    r"|test_(a_kill_at_each_step_of_(an_adoption|a_save)|adoptions_at_once|sixteen_runs_at_once)\[s3\]"
    r"|test_a_kill_at_each_step_of_(an_adoption_whose_statements_commit|a_migration\[True-postgres\])"
    r"|streaming/test_kafka.py::test_twenty_kills|test_the_command_starts_spark|test_500_failures"
    r"|test_quantiles_are_exact_when_the_values_are_too_many|test_spark_submit_to_a_cluster"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.search(item.nodeid):
            item.add_marker("slow")


def pytest_collection_finish():
    """Otherwise each collection walks every test and library, and a forked child copies them all."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
