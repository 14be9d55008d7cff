import time
from contextlib import closing

import pytest

from tests.storage.places.files import *  # noqa: F403
from tests.storage.places.sql import *  # noqa: F403

BACKENDS = [
    "sqlite",
    "postgres",
    "mariadb",
    "h2_file",
    "h2_server",
    "mssql",
    "oracle",
    "local",
    "s3",
    "hdfs",
    "hdfs_stand_in",
    "hive",
]


def on(*backends):
    """Parameters for `place`. Each backend's tests share a worker, so that its server starts once."""
    return [pytest.param(name, marks=pytest.mark.xdist_group("spark" if name == "hive" else name)) for name in backends]


@pytest.fixture(params=on(*BACKENDS))
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture
def store(place):
    with closing(place.open()) as opened:
        opened.migrate()
        yield opened


@pytest.fixture(autouse=True)
def _far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/St_Johns")
        time.tzset()
        yield
    time.tzset()
