"""What the dashboard costs a database."""

import pytest

from tests.storage.conftest import on
from tests.support.dashboard import ROUTES, counting_queries, history_statements, serving


@pytest.mark.parametrize("place", on("postgres"), indirect=True)
def test_no_page_or_route_makes_more_queries_for_more_jobs(place, store):
    def queries(route):
        with counting_queries() as statements:
            client.get(route).raise_for_status()
        return len(statements)

    with serving(place.settings, show_rows=True) as client:
        place.sql(*history_statements(range(2), 3, 3, "{schema}"))
        few = {route: queries(route) for route in ROUTES}
        place.sql(*history_statements(range(2, 220), 3, 3, "{schema}"))
        assert {route: queries(route) for route in ROUTES} == few
        pages = [client.get(f"/api/storage/jobs?{query}") for query in ("", "start-dt=2025-01-01")]
        assert [(len(page.json()), page.headers["x-total-count"]) for page in pages] == [(100, "220"), (12, "220")]
        assert client.get("/job?job=%00").status_code == 404
    assert 0 < few["/"] <= max(few.values()) < 60
