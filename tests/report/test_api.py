"""The storage's routes, the pages' status codes, and Prometheus, on a real server."""

import json
import re
from urllib.parse import quote

import pytest

from checkmill.report.server import api, site
from tests.report.stores import HOSTILE, filled, orders, settings_for
from tests.storage.sets import day, make_set
from tests.support.dashboard import ROUTES, serving

JOBS = "/api/storage/jobs"


def summary(day, state, failed=0, complete=True):
    counts = {"failed": failed, "error": 0, "warned": 0, "muted": 0}
    date = f"2026-01-0{day}T00:00:00.000+00:00"
    return {"date": date, "state": state, "failCount": failed, "counts": counts, "complete": complete}


def strict(answer):
    assert answer.status_code == 200, answer.text
    return json.loads(answer.text, parse_constant=pytest.fail)


def test_jobs_come_with_their_failures_by_date(client):
    jobs = strict(client.get(JOBS))
    assert [job["jobId"] for job in jobs] == [HOSTILE, "broken", "calm", "orders"]
    assert jobs[1]["results"] == [summary(1, "incomplete", complete=False)]
    assert [each["failCount"] for each in jobs[3]["results"]] == [0, 0, 1, 0, 1]
    assert strict(client.get(f"{JOBS}?start-dt=2026-01-03&end-dt=2026-01-05T03:00:00+03:00")) == [
        {
            "jobId": "orders",
            "jobDescription": "Orders of one day",
            "lastRun": "2026-01-05T00:00:00.000+00:00",
            "late": True,
            "results": [summary(3, "failed", 1), summary(5, "passed")],
        }
    ]
    assert strict(client.get(f"{JOBS}?start-dt=&end-dt=")) == jobs
    assert strict(client.get(f"{JOBS}?start-dt=2027-01-01&end-dt=9999-12-31")) == []


def test_the_state_is_the_latest_unless_dated_and_holds_no_secret(client):
    latest, dated = (strict(client.get(f"{JOBS}/orders/state{query}")) for query in ("", "?dt=2026-01-02"))
    assert latest["config"]["sources"]["file"][0]["path"] == "in/2026-01-06.csv"
    assert (dated["referenceDate"], dated["versionInfo"]) == ("2026-01-02T00:00:00.000+00:00", {"appVersion": "1"})
    assert dated["config"]["connections"]["postgres"] == [{"id": "db", "password": "***", "user": "***"}]
    for route in ("/run?job=orders&date=2026-01-02", "/check?job=orders&id=enough", f"{JOBS}/orders/results"):
        text = client.get(route).text
        assert "***" in text and "hunter2" not in text


def test_results_are_valid_json_whatever_the_numbers(client):
    results = strict(client.get(f"{JOBS}/orders/results"))
    assert results["regularMetrics"][0] == {
        "metricId": "rows",
        "metricName": "x",
        "sourceId": ["a", "b"],
        "params": {"n": "NaN", "big": "1e999", "half": "?"},
        "result": 7,
    }
    assert [results[name][0]["result"] for name in ("composedMetrics", "trendMetrics")] == ["NaN", "Infinity"]
    assert [(each["checkId"], each["status"]) for each in results["loadChecks"] + results["checks"]] == [
        ("columns", "Success"),
        ("always", "Success"),
        ("enough", "Failure"),
    ]
    earlier = strict(client.get(f"{JOBS}/orders/results", params={"dt": "2026-01-01T00:00:00.000+00:00"}))
    assert earlier["composedMetrics"][0]["result"] == "-Infinity"
    assert strict(client.get(f"{JOBS}/{quote(HOSTILE, safe='')}/results"))["checks"][0]["message"] == HOSTILE


def test_rows_show_only_when_asked_for_and_are_decrypted_with_the_secret(client, rows_client, settings):
    page, results = "/run?job=orders&date=2026-01-06", f"{JOBS}/orders/results"
    assert strict(client.get(results))["errors"] == []
    for route in (page, results, "/job?job=orders", "/metric?job=orders&id=top", "/metrics"):
        assert "@example.com" not in client.get(route).text
    assert [row["rowData"]["email"] for row in strict(rows_client.get(results))["errors"]] == [
        "plain@example.com",
        "sealed@example.com",
    ]
    for route, names in ((page, "plain sealed top next"), (results, "top next plain sealed")):
        assert re.findall(r"(\w+)@example.com", rows_client.get(route).text) == names.split()
    with serving(settings | {"encryption": {"secret": "another" * 5}}, show_rows=True) as other:
        assert ["rowData" in row for row in strict(other.get(results))["errors"]] == [True, False]
        assert "1 row cannot be decrypted" in other.get(page).text


@pytest.mark.parametrize(
    ("route", "status", "cause"),
    [
        (f"{JOBS}?start-dt=soon", 400, "'soon' is neither a date"),
        (f"{JOBS}?start-dt=2026-02-01&end-dt=2026-01-01", 400, "after its end"),
        (f"{JOBS}?start_dt=2026-02-01", 400, "did you mean 'start-dt'"),
        (f"{JOBS}?page=0", 400, "page: "),
        (f"{JOBS}?page=2", 404, "no page 2"),
        (f"{JOBS}/orders/state?dt=0001-01-01T00:00%2B03:00", 400, "neither a date"),
        (f"{JOBS}/orders/state?dt=2026-01-04", 404, "for 2026-01-04"),
        (f"{JOBS}/Orders/state", 404, "no run of a job 'Orders'"),
        (f"{JOBS}/broken/state", 404, "no stored state"),
        (f"{JOBS}/orders/results?dt=x", 400, "neither a date"),
        (f"{JOBS}/orders/results?dt=2026-01-04", 404, "for 2026-01-04"),
        (f"{JOBS}/orders/results?page=2", 404, "no page 2"),
        (f"{JOBS}/%00%ff/results", 404, "no run"),
        ("/docs", 404, "no page at this address"),
        ("/api/docs", 404, "Not Found"),
        ("/?status=red", 400, "no status &#39;red&#39;"),
        ("/job?job=orders&from=soon", 400, "neither a date"),
        ("/job?job=orders&from=2026-02-01&to=2026-01-01", 400, "after its end"),
        ("/check?job=orders&id=enough&groups=0", 400, "groups: "),
        ("/api/validation/job-config", 405, "Method Not Allowed"),
        ("/?page=x", 400, "page: "),
        ("/job", 400, "job: Field required"),
        ("/job?job=<b>", 404, "a job &#39;&lt;b&gt;&#39;"),
        ("/job?job=orders&page=2", 404, "no page 2"),
        ("/check?job=orders&id=rows", 404, "no check"),
        ("/metric?job=orders&id=enough", 404, "no metric"),
        ("/run?job=orders&date=2026-01-04", 404, "no run for 2026-01-04"),
        ("/run?job=orders&date=x", 400, "not a date"),
    ],
)
def test_a_refusal_names_its_cause(client, route, status, cause):
    answer = client.get(route)
    assert (answer.status_code, cause in answer.text) == (status, True), answer.text[-600:]
    assert answer.headers["content-type"].startswith("application/json" if route.startswith("/api") else "text/html")


def test_a_short_period_has_whole_pages_of_jobs(client, monkeypatch):
    monkeypatch.setattr(api, "_JOBS_WITH_A_LONG_PERIOD", 1)
    periods = (f"{JOBS}?start-dt=2026-01-01&end-dt={end}" for end in ("2026-01-31", "2026-12-31", ""))
    assert [len(strict(client.get(each))) for each in periods] == [4, 1, 1]


def test_a_probe_may_ask_for_the_head_of_the_health_check(client):
    assert client.head("/healthz").status_code == 200


def test_long_lists_are_paged_and_lose_nothing(tmp_path, monkeypatch):
    for module, names in ((api, "JOBS RECORDS"), (site, "JOBS RUNS ENTRIES ROWS")):
        for name in names.split():
            monkeypatch.setattr(module, f"{name}_PER_PAGE", 2)
    errors = [{"metric_id": "m", "error_hash": f"h{n}", "row_data": f'{{"cell":"cell{n}"}}'} for n in range(5)]
    sets = [*map(orders, (1, 2, 3, 5, 6)), *(make_set(day(1), {"results_metric_error": errors}, job) for job in "ab")]

    def walk(route, following):
        answers = [client.get(route)]
        while link := following(answers[-1]):
            answers.append(client.get(route.partition("?")[0] + link))
        return answers

    def api_pages(route):
        return [strict(each) for each in walk(route, lambda answer: answer.links.get("next", {}).get("url"))]

    def found(route, label, pattern):
        def following(answer):
            link = re.search(
                rf'<span>{label}[^<]*</span>\s*(?:<a[^>]*>←[^<]*</a>\s*)?<a href="([^"]*)">\w+ →', answer.text
            )
            return link and link[1].replace("&amp;", "&")

        return [re.findall(pattern, each.text) for each in walk(route, following)]

    with serving(filled(settings_for(tmp_path / "results.db"), *sets), show_rows=True) as client:
        assert [[job["jobId"] for job in page] for page in api_pages(JOBS)] == [["a", "b"], ["orders"]]
        assert client.get(JOBS).headers["x-total-count"] == "3"
        hashes = [[row["errorHash"] for row in page["errors"]] for page in api_pages(f"{JOBS}/a/results")]
        assert hashes == [["h0", "h1"], ["h2", "h3"], ["h4"]]
        assert found("/", "Jobs", r'"job\?job=(\w+)"') == [["orders", "a"], ["b"]]
        runs = found(
            "/job?job=orders", "Latest", r'<li class="\w+" [^>]*><a [^>]*>2026-01-0(\d)|(Configuration changes)'
        )
        assert [["".join(each) for each in page] for page in runs] == [
            ["Configuration changes", "6", "5"],
            ["3", "2"],
            ["1"],
        ]
        assert found("/job?job=orders", "Checks", r'last run"><a [^>]*>(\w+)') == [["enough", "always"], ["columns"]]
        assert found("/run?job=a&date=2026-01-01", "Error", r"cell(\d)") == [["0", "1"], ["2", "3"], ["4"]]


def test_prometheus_gets_each_jobs_latest_run(client):
    answer = client.get("/metrics")
    assert answer.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"
    lines = answer.text.removesuffix("\n").split("\n")
    assert sorted(line.removeprefix("checkmill_") for line in lines if 'job_id="orders"' in line) == [
        'check_status{job_id="orders",check_id="always",critical="false"} 0',
        'check_status{job_id="orders",check_id="columns",critical="false"} 0',
        'check_status{job_id="orders",check_id="enough",critical="true"} 1',
        'check_trouble{job_id="orders",check_id="enough",owner="ann",state="failed"} 1',
        'job_late{job_id="orders"} 1',
        'metric_value{job_id="orders",metric_id="growth"} +Inf',
        'metric_value{job_id="orders",metric_id="ratio"} NaN',
        'metric_value{job_id="orders",metric_id="rows"} 7.0',
        'metric_value{job_id="orders",metric_id="top",rank="1"} 0.5',
        'metric_value{job_id="orders",metric_id="top",rank="2"} 0.25',
        *(
            f'run_checks{{job_id="orders",state="{state}"}} {count}'
            for state, count in {"error": 0, "failed": 1, "learning": 0, "muted": 0, "passed": 2, "warned": 0}.items()
        ),
        'run_complete{job_id="orders"} 1',
        'run_execution_timestamp_seconds{job_id="orders"} 1767661200.123',
        'run_failed_checks{job_id="orders"} 1',
        'run_reference_timestamp_seconds{job_id="orders"} 1767657600.0',
        'undelivered_messages{job_id="orders"} 1',
    ]
    label = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
    samples = [line for line in lines if not line.startswith("#")]
    assert all(re.fullmatch(rf"\w+\{{{label}(,{label})*\}} \S+", line) for line in samples)
    job_ids = {json.loads(f'"{re.search(label, line)[2]}"', strict=False) for line in samples}
    assert job_ids == {HOSTILE, "broken", "calm", "orders"}


def test_the_openapi_document_lists_the_routes_and_their_codes(client):
    paths = strict(client.get("/openapi.json"))["paths"]
    stored, posted = "200 400 404 4XX 503", "200 400 406 413 4XX"
    assert {path: " ".join(sorted(next(iter(each.values()))["responses"])) for path, each in paths.items()} == {
        "/api/validation/app-config": posted,
        "/api/validation/job-config": posted,
        JOBS: stored,
        f"{JOBS}/{{job_id}}/state": stored,
        f"{JOBS}/{{job_id}}/results": stored,
        "/metrics": "200 503",
        "/healthz": "200 503",
    }


@pytest.mark.parametrize("kind", ["sqlite", "file"])
def test_the_server_changes_no_store_and_makes_none(tmp_path, kind):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def statuses():
        routes = (route.replace("job1", "orders").replace("2025", "2026") for route in ROUTES[:-1])
        return {
            client.get(route.replace("check1", "enough").replace("metric1", "rows")).status_code for route in routes
        }

    settings = {"storage": {"dbType": kind, "url": str(tmp_path / "results")}}
    with serving(settings, show_rows=True) as client:
        assert (statuses(), files()) == ({503}, {})
        assert client.get("/healthz").json() == {"status": "unavailable"}
        assert "checkmill storage migrate" in client.get(JOBS).json()["error"]
        filled(settings)
        assert "There are no runs to show." in client.get("/").text
        filled(settings, orders(1), orders(2))
        before = files()
        assert (statuses(), files()) == ({200}, before)
