import pytest

import checkmill
from tests.explaining.flights import LAST_DAY, connections_to
from tests.support.in_database import PLACES, store
from tests.support.in_process import call  # noqa: F401


@pytest.fixture(params=PLACES)
def database(request):
    """The one to measure in. On an engine, that engine's name."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param if request.param in ("duckdb", "spark") else request.getfixturevalue("database")


@pytest.fixture
def run_anywhere(database, caplog):
    """Run rules on each engine, and inside each database, from which no row may be fetched. Nothing may warn."""

    def run(tables, frames):
        rules, settings = {"tables": tables}, {"enablers": {"allowSqlQueries": True}}
        if isinstance(database, str):
            settings["engine"] = {"name": database}
        else:
            for name, frame in frames.items():
                store(database, name, frame)
                tables[name] = tables.get(name, {}) | {"connection": "db", "compute": "database"}
            rules["connections"], frames = connections_to(database), {}
        result = checkmill.run(rules, settings, reference_date=LAST_DAY, sources=frames)
        assert (result.problems, [each.message for each in caplog.records if each.name.startswith("checkmill")]) == (
            (),
            [],
        )
        return result

    return run
