"""Data quality checks from a job file. The names in `__all__` are the whole public API."""

import logging

from checkmill.api import run
from checkmill.errors import CheckmillError, ChecksFailedError, ConfigError, StorageError
from checkmill.results import CheckResult, ErrorRow, MetricResult, RunResult, Status
from checkmill.version import __version__

__all__ = [
    "CheckResult",
    "CheckmillError",
    "ChecksFailedError",
    "ConfigError",
    "ErrorRow",
    "MetricResult",
    "RunResult",
    "Status",
    "StorageError",
    "__version__",
    "run",
]

# Without a handler, Python would print warnings for a program that has not set up logging.
logging.getLogger(__name__).addHandler(logging.NullHandler())
