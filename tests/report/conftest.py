import json
import logging

import pytest

from checkmill.cli.app import invoke
from tests.report.stores import SECRET, settings_for, usual
from tests.support.browser import chromium
from tests.support.dashboard import serving


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    return usual(settings_for(tmp_path_factory.mktemp("store") / "results.db"))


@pytest.fixture(scope="session")
def client(settings):
    with serving(settings) as opened:
        yield opened


@pytest.fixture(scope="session")
def rows_client(settings):
    """Of a server that shows rows, and has the secret."""
    with serving(settings | {"encryption": {"secret": SECRET}}, show_rows=True) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def command(settings, tmp_path, monkeypatch, capfd):
    """Runs a command in this process, on these settings; gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CHECKMILL_TOKEN", raising=False)
    logger = logging.getLogger("checkmill")
    level = logger.level

    def call(*arguments, settings=settings):
        monkeypatch.setattr(logger, "handlers", [])
        (tmp_path / "app.conf").write_text(json.dumps({"appConfig": settings}))
        return invoke([*arguments, "-a", "app.conf"], lambda: False), *capfd.readouterr()

    yield call
    logger.setLevel(level)
