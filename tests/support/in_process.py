"""Call the command in this process, where its start-up costs nothing."""

import logging
import subprocess

import pytest

from checkmill.cli.app import invoke


@pytest.fixture
def call(project, capsys):
    def call(*arguments):
        logger = logging.getLogger("checkmill")
        handlers, level = list(logger.handlers), logger.level
        try:
            code = invoke(arguments, was_stopped=lambda: False)
        finally:
            logger.handlers, _ = handlers, logger.setLevel(level)
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    return call
