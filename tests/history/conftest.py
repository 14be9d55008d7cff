import pytest

from tests.support.in_process import call  # noqa: F401


@pytest.fixture
def dated(project):
    """The job has the date in a filter, so it can be backfilled, and its source stays the same."""
    project.edit(
        "job.conf", "{id: rows, source: orders", "{id: rows, source: orders, filter: \"'\"${referenceDate}\"' > ''\""
    )
