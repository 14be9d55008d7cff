"""Validate HOCON from someone who may not read this machine's files or environment.

A variable whose value is None counts as set, and whatever depends on it is not judged.
"""

import gc
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from checkmill.errors import CheckmillError, ConfigError
from checkmill.job.documents import Document, Posted
from checkmill.job.faults import Faults
from checkmill.job.loading import resolve_job, validate_settings
from checkmill.job.model import JOB_KEYS, build_job
from checkmill.job.resolving import UNSET
from checkmill.job.slips import slips_of_job
from checkmill.job.variables import BUILT_IN

Find = Callable[[bytes, Mapping[str, str | None]], list[str]]

_CPU_SECONDS, _MEBIBYTES, _OUT_OF_MEMORY = 30, 1024, 12


class TooCostlyError(CheckmillError):
    """The text was not judged."""


def found_in_child(find: Find, content: bytes, variables: Mapping[str, str | None]) -> list[str]:
    """Some texts cost minutes and gigabytes, so `find` is called in a process of its own, with limits."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as posted; posted._answer({_CPU_SECONDS}, {_MEBIBYTES})"]
    question = pickle.dumps((find, content, variables))
    with suppress(subprocess.TimeoutExpired):
        child = subprocess.run(command, input=question, stdout=subprocess.PIPE, timeout=4 * _CPU_SECONDS, check=False)
        if child.returncode >= 0 and child.returncode != _OUT_OF_MEMORY:  # the kernel ends it with a signal
            child.check_returncode()
            return list(json.loads(child.stdout))
    raise TooCostlyError(
        f"judging the body takes more than the limit of {_CPU_SECONDS} seconds or {_MEBIBYTES} MiB of memory; "
        "use `checkmill validate`"
    )


def _answer(seconds: int, mebibytes: int) -> None:
    with suppress(ImportError):  # Windows has only the timeout
        import resource

        for kind, most in ((resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, mebibytes << 20)):
            with suppress(ValueError):  # the server's own is lower
                resource.setrlimit(kind, (most, most))
    gc.set_threshold(100_000)
    try:
        find, content, variables = pickle.load(sys.stdin.buffer)
        json.dump(find(content, variables), sys.stdout)
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)  # even raising `SystemExit` takes memory


def faults_of_settings(content: bytes, variables: Mapping[str, str | None]) -> list[str]:
    return _faults(content, "appConfig", variables, validate_settings)


def faults_of_job(content: bytes, variables: Mapping[str, str | None]) -> list[str]:
    def validate(document: Document, values: Mapping[str, str], faults: Faults) -> None:
        tree = resolve_job(document, values, datetime.now(UTC), faults)
        faults.messages += slips_of_job(document, tree, JOB_KEYS)
        # With no settings, targets are not asked to look at their template files and folders.
        build_job(tree, (), None, faults)

    # The dates' formats are in the settings, so their text is not known either.
    return _faults(content, "jobConfig", {**dict.fromkeys(BUILT_IN), **variables}, validate)


def _faults(
    content: bytes,
    root: str,
    variables: Mapping[str, str | None],
    validate: Callable[[Document, Mapping[str, str], Faults], object],
) -> list[str]:
    try:
        document = Document(Posted(content), root)
        faults = Faults(document)
        validate(document, {name: UNSET if value is None else value for name, value in variables.items()}, faults)
    except ConfigError as error:
        return list(error.faults)
    return [*document.unset.values(), *(message for message in faults.messages if UNSET not in message)]
