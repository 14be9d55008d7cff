import pytest

from tests.streaming.harness import Streams
from tests.support.in_process import call  # noqa: F401
from tests.support.web import Web


@pytest.fixture
def streams(project, call, monkeypatch):  # noqa: F811
    return Streams(project, call, monkeypatch)


@pytest.fixture
def web():
    with Web().serving() as web:
        yield web
