from pathlib import Path

import pytest

from checkmill.errors import ConfigError
from checkmill.job.loading import load

SETTINGS = {"dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd"}, "enablers": {"allowSqlQueries": True}}


@pytest.fixture
def loaded(project):
    """The setup of a mapping, or of a text that is saved as rules.yml."""

    def loaded(rules, date="2026-01-31", **variables):
        if isinstance(rules, str):
            Path("rules.yml").write_bytes(rules.encode())
        return load("rules.yml" if isinstance(rules, str) else rules, SETTINGS, date, variables)

    return loaded


@pytest.fixture
def faults(loaded):
    def faults(rules, **variables):
        with pytest.raises(ConfigError) as raised:
            loaded(rules, **variables)
        return list(raised.value.faults)

    return faults
