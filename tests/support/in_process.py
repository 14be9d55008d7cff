"""Call the command in this process, where its start-up costs nothing."""

import logging
import subprocess
from functools import cache

import pytest
import typer.main

from checkmill.cli.app import invoke

# Typer would build every command anew for each call, which takes longer than many of them run.
typer.main.get_command = cache(typer.main.get_command)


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
