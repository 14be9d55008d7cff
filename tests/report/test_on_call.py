"""From a red check to its cause, in Chromium: on the server's pages and in the single file alike."""

import json
import re
import shlex
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

import checkmill
from checkmill.feedback import Feedback, Mark, Mute
from checkmill.groups import Group
from checkmill.job.loading import load_settings
from checkmill.report import files, pages_of_runs, reader
from checkmill.report.links import FileLinks, ServerLinks
from checkmill.report.server import site
from checkmill.results import Delivery, Explanation
from checkmill.storage.backends import open_store
from checkmill.storage.details import Details
from checkmill.storage.excerpts import Span
from checkmill.storage.ledger import Message
from tests.report.browsing import CONTRAST, SHOWN, arrives, as_file, follow, texts, visiting
from tests.report.stores import HOSTILE, filled, settings_for
from tests.storage.sets import day, group_columns, make_set
from tests.support.dashboard import serving
from tests.support.in_process import call  # noqa: F401

pytestmark = pytest.mark.xdist_group("browser")

LAST = 110
"""20 April."""
LONG = "x" * 100
SHOPS = ["north", "south", "it's; $(rm -rf ~)", f"{LONG}1{LONG}", f"{LONG}2{LONG}"]
FORMULAS = {"ratio": "{{ bad }} / {{ rows }} < 0.01", "exact": "{{ rows }} > 5 && {{ bad }} == 0"}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}


def shop(number):
    """`enough` fails on 10 and 11 January, and from 1 April. The other checks go wrong in the last run."""
    is_last, is_low = number == LAST, number in (10, 11) or number >= 91

    def check(check_id, fails, status="Failure", **more):
        return {"check_id": check_id, "status": status if fails else "Success", "message": f"On {number}.", **more}

    ops, data = '["owner=ops","runbook=https://wiki.example.com/a"]', '["owner=data","runbook=javascript:alert(1)"]'
    checks = [
        check("enough", is_low, base_metric="volume", lower_bound=50.0, is_critical=True, metadata=ops),
        check("soft", is_last, metadata=data),
        check("hushed", is_last),
        check("unsure", is_last, "Error", metadata=ops),
        check("tolerant", False, base_metric="aaa"),
        check("by_shop", number in (20, LAST), check_name="ANOMALY", base_metric="sales"),
        check("ratio", is_last, check_name="EXPRESSION", base_metric="bad", compared_metric='["rows"]'),
        check("exact", is_last, check_name="EXPRESSION", base_metric="rows", compared_metric='["bad"]'),
        *[check("gone", True)] * (number <= 3),
    ]
    values = {"volume": float(number if is_low and number < 50 else 7 if is_low else 100 + number)}
    values |= {"rows": 100.0, "bad": 3.0 * is_last, "aaa": 1.0, "sales": 50.0}
    failing = {20: "north", LAST: SHOPS[2]}.get(number)
    errors = {LAST: {"aaa": 120, "bad": 3}, LAST - 1: {"aaa": 12}}.get(number, {})
    config = {"checks": {"expression": [{"id": name, "formula": text} for name, text in FORMULAS.items()]}}
    tables = {
        "results_check": checks,
        "results_metric_regular": [{"metric_id": name, "result": value} for name, value in values.items()],
        "results_check_group": [
            check("by_shop", name == failing, lower_bound=5.0, **group_columns(shop=name)) for name in SHOPS
        ],
        "results_metric_group": [
            {"metric_id": "sales", "result": 1.0 if name == failing else 10.0, **group_columns(shop=name)}
            for name in SHOPS
        ],
        "results_metric_error": [
            {"metric_id": name, "error_hash": f"{name}{n:03}", "row_data": f'{{"id":"{name}{n}"}}'}
            for name, count in errors.items()
            for n in range(count)
        ],
        "job_state": [{"config": json.dumps(config)}],
    }
    results = make_set(day(number), tables, "shop", executed=datetime.now(UTC) - timedelta(days=LAST - number))
    if not is_last:
        return results
    cause = Explanation(segment=Group([("a", HOSTILE)]), text=HOSTILE, share_of_trouble=0.9, share_of_rows=0.1)
    details = Details((), {"aaa": 25_000, "bad": 3}, {"ratio": ["bad"], "exact": ["bad"]}, {"ratio": [cause]})
    marks = {"soft": ["is_warning"], "hushed": ["is_warning", "is_muted"], "tolerant": ["is_muted"]}
    return replace(results, details=details.encode(), check_marks=json.dumps(marks))


def answered(ledger):
    signed = {"who": "ann", "when": day(100), "why": HOSTILE}
    mutes = (Mute(check_id="hushed", until=day(120), **signed), Mute(check_id="soft", until=day(5), **signed))
    marks = (
        Mark(check_id="enough", kind="incident", first=day(10), last=day(12) - timedelta(milliseconds=1), **signed),
        Mark(
            check_id="by_shop", group=Group([("shop", "north")]), kind="normal", first=day(20), last=day(20), **signed
        ),
    )
    message = Message(id="m", target="pager", created=day(LAST), reference_date=day(LAST), waiting=("bob",))
    return replace(ledger.with_message(message, "body"), feedback=Feedback(mutes, marks))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    made = settings_for(tmp_path_factory.mktemp("on_call") / "results.db")
    passing = {"results_check": [{"status": "Success", "metadata": '["owner=data"]'}]}
    unread = make_set(day(1), passing, "unread", complete=False, executed=datetime.now(UTC))
    with closing(open_store(load_settings(made, {}))) as store:
        store.migrate()
        store.save_many([shop(number) for number in range(1, LAST + 1)], replace=True, change=answered)
        store.save(make_set(day(-500), passing, "stopped"), replace=True)
        store.save(make_set(day(-500), passing, "backfilled", executed=datetime.now(UTC)), replace=True)
        store.save(replace(unread, details=Details(["Source 'spare' cannot be read"]).encode()), replace=True)
    return made


def report(settings, span):
    loaded = load_settings(settings, {})
    with closing(open_store(loaded)) as store:
        return files.report_of(reader.Reader(store, loaded), span, True, lambda _: None)


@pytest.fixture(scope="module")
def server(settings):
    with serving(settings, show_rows=True) as client:
        yield client


@pytest.fixture(scope="module")
def file_url(settings, tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "report.html"
    path.write_text(report(settings, Span()).html, encoding="utf-8")
    return path.as_uri()


@contextmanager
def walking(browser, start, links, **options):
    """Gives a function that opens a page, as `go("check", "shop", "enough")`."""
    with visiting(browser, start, **options) as page:

        def go(*place, query=""):
            link = links.to(*place).removeprefix("./")
            page.goto(start + link + (query and ("&" if "?" in link else "?") + query))
            return page

        yield go


@pytest.fixture(scope="module", params=["file", "server"])
def site_of(request):
    if request.param == "file":
        return request.getfixturevalue("file_url"), FileLinks()
    return f"{request.getfixturevalue('server').base_url}/", ServerLinks()


@pytest.fixture(scope="module")
def go(browser, site_of):
    with walking(browser, *site_of) as opened:
        yield opened


def chosen(page):
    url = urlsplit(page.url)
    return sorted(re.findall(r"\b(?:from|to|owner|status)=[^&]*", url.query or url.fragment))


def click(page, name):
    page.locator(".page:visible").get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def owned_by(page, owner):
    page.locator(".page:visible select").select_option(owner)
    page.wait_for_url(re.compile(f"owner={owner}"))


def said(page, selector, *keys):
    figure = page.locator(f".page:visible {selector}").first
    for key in keys:
        figure.press(key)
    return page.get_by_role("status").inner_text().splitlines()


def test_a_period_is_chosen_kept_in_the_url_and_carried_to_checks_and_metrics(go):
    page = go("job", "shop")
    click(page, "30 days")
    assert (chosen(page), texts(page, "[aria-current]")[0]) == (["from=2026-03-22"], "30 days")
    assert texts(page, ".figures > div") == [
        "Runs 30 2026-03-22 to 2026-04-20",
        "Runs that passed 10",
        "Runs that failed 20",
        "Worst incident 2026-04-01 23 failures in 20 runs in a row",
    ]
    for name, date in (("from", "2026-01-09"), ("to", "2026-01-18")):
        page.locator(f".page:visible [name={name}]").fill(date)
    page.get_by_role("button", name="Show").click()
    page.wait_for_url(re.compile("to=2026-01-18"))
    page.reload()
    assert texts(page, ".figures dd:not(.detail)") == ["10", "8", "2", "2026-01-10"]
    assert texts(page, ".heat-row:has([href*=enough]) > small") == ["2"]
    follow(page, "enough", "Check enough")
    assert chosen(page) == ["from=2026-01-09", "to=2026-01-18"]
    assert texts(page, ".figures > div")[:2] == ["Results 10", "Failed 2"]
    assert page.locator(".page:visible circle.failed").count() == 2
    assert said(page, ".chart", "Home", "ArrowRight") == [
        "2026-01-10",
        "10",
        "allowed: from 50",
        "Failed",
        "Marked as an incident",
    ]
    assert said(page, ".chart", "End")[0] == "2026-01-18"
    assert page.locator(".page:visible .grid text").all_text_contents() == ["50", "100"]
    follow(page, "volume", "Metric volume")
    assert texts(page, "[data-rank]") == ["10", "113.5", "118"]
    assert texts(page, "tbody .when:visible")[-2:] == ["2026-01-11", "2026-01-10"]
    page.locator(".page:visible .chips").get_by_role("link", name="All").click()
    page.wait_for_load_state()
    assert (chosen(page), texts(page, "[data-rank]")[::2]) == ([], ["7", "190"])
    page.go_back()
    page.locator(".page:visible [data-rank]").get_by_text("118").wait_for()
    for place in (("job", "shop"), ("check", "shop", "by_shop"), ("metric", "shop", "rows")):
        assert texts(go(*place, query="from=2030-01-01"), ".notice:visible") == ["There are no runs in this period."]


def test_a_failed_check_leads_to_its_own_rows_which_come_first(go):
    page = go("check", "shop", "ratio")
    assert texts(page, ".now .rows td") == ["bad0", "bad1", "bad2"]
    follow(page, "Failing rows", "shop 2026-04-20")
    assert texts(page, ".rows td")[:3] == ["bad0", "bad1", "bad2"]
    assert 0 < page.locator(".page:visible .rows").first.bounding_box()["y"] < page.viewport_size["height"] - 100
    assert texts(go("run", "shop", "2026-04-20"), ".rows td")[:4] == ["bad0", "bad1", "bad2", "aaa0"]


@pytest.mark.parametrize("made_by", ["report", "serve"])
def test_the_rows_of_failing_groups_come_first_if_they_tell(browser, tmp_path, made_by):
    settings = settings_for(tmp_path / "results.db")
    settings["storage"]["saveErrorsToStorage"] = True
    shops = ["big"] * 300 + [None] * 2
    table = pa.table({"id": range(302), "shop": shops, "town": shops, "email": ["a"] * 200 + [None] * 102})
    rules = [{"id": column, "notNull": "email", "by": column, "fail": "50%"} for column in ("shop", "town")]
    job = {"job": "j", "tables": {"t": {"keyFields": ["id"], "rules": rules}}}
    checkmill.run(job, settings, reference_date=day(1), sources={"t": table}, migrate=True)
    with closing(sqlite3.connect(tmp_path / "results.db")) as stored, stored:  # as an earlier release left them
        stored.execute("update results_metric_error set row_data = json_remove(row_data, '$.town')")
    with serving(settings, show_rows=True) as client:
        file = as_file(report(settings, Span()).html, tmp_path), FileLinks()
        with walking(browser, *(file if made_by == "report" else (f"{client.base_url}/", ServerLinks()))) as go:
            for place in (("check", "j", "shop"), ("run", "j", "2026-01-01")):
                page = go(*place)
                assert sorted(texts(page, ".rows td:first-child")[:2]) == ["300", "301"]
                assert "Those of the failing groups come first, 2 in all." in texts(page, ".tables h3")[0]
            assert "They are of any group, failing or not." in texts(page, ".tables h3")[1]


def test_a_jobs_page_shows_the_groups_that_failed(go):
    page = go("job", "shop")
    assert texts(page, ".part") == [f"shop={SHOPS[2]} 1"]
    assert texts(go("job", "shop", query="owner=ops"), ".part:visible") == []


def test_rows_are_counted_exactly_or_not_at_all(go):
    told = [texts(go("run", "shop", date), ".tables h3 > small:last-child") for date in ("2026-04-20", "2026-04-19")]
    assert [re.match(r"[0-9]+ of ([^.]*)", each)[1] for own in told for each in own] == [
        "3 rows",
        "25,000 rows (120 are stored)",
        "12 stored rows",
    ]


def test_the_server_pages_through_one_metrics_rows(browser, server):
    with walking(browser, f"{server.base_url}/", ServerLinks()) as go:
        click(page := go("run", "shop", "2026-04-20"), "See them all")
        assert len(texts(page, ".rows td")) == 100
        click(page, "Next")
        assert texts(page, ".rows td")[::19] == ["aaa100", "aaa119"]


def test_groups_are_a_heat_map_with_a_chart_each(go):
    page = go("check", "shop", "by_shop")
    assert texts(page, ".group > summary")[:3] == [f"shop={SHOPS[2]} 1", "shop=north 1", "shop=south 0"]
    assert page.locator(".page:visible .group .plot:visible").count() == 1
    page.get_by_text("shop=north", exact=True).first.click()
    assert said(page, ".group:nth-child(2) .chart", "Home", "PageDown", "PageDown", "PageDown", *["ArrowLeft"] * 2) == [
        "2026-01-20",
        "1",
        "allowed: from 5",
        "Failed",
        "Marked as normal",
    ]
    titles = [each.get_attribute("title") for each in page.locator(".page:visible .group > summary > span").all()]
    assert titles[3:] == [f"shop={name}" for name in SHOPS[3:]]
    strip = page.locator(".page:visible .group .strip").nth(2)
    strip.click(position={"x": strip.bounding_box()["width"] * 19.5 / LAST, "y": 5})
    arrives(page, "shop 2026-01-20")


def test_many_groups_are_ordered_before_they_are_read_and_then_paged(server, monkeypatch):
    monkeypatch.setattr("checkmill.report.group_maps._MOST_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(site, "GROUPS_PER_PAGE", 2)
    pages = [server.get(f"/check?job=shop&id=by_shop&map={number}").text for number in (1, 2, 3)]
    names = [re.findall(r'<summary class="heat-row"><span class="(\w+)" title="shop=(\w{2})', each) for each in pages]
    assert names == [[("failed", "it"), ("passed", "no")], [("passed", "so"), ("passed", "xx")], [("passed", "xx")]]
    assert '"1 5  failed"' in pages[0] and "Groups 3 to 4 of 5" in pages[1]


def test_the_commands_on_a_page_are_safe_in_a_shell_and_work(go, command, tmp_path, settings):
    page = go("check", "shop", "by_shop")
    page.locator(".page:visible .group .answers summary").click()
    lines = [shlex.split(line) for line in texts(page, ".group .command")]
    assert lines[1] == [
        *["checkmill", "mark", "shop", "by_shop", "2026-04-20", "--as", "normal", "--group"],
        f"shop={SHOPS[2]}",
    ]
    (tmp_path / "copy.db").write_bytes(Path(settings["storage"]["url"]).read_bytes())
    done = [command(*line[1:], "--who", "bob", settings=settings_for("copy.db")) for line in lines]
    assert [(code, SHOPS[2] in output) for code, output, _ in done] == [(0, True)] * 3


def test_explanations_mutes_marks_and_runbooks(go):
    assert [texts(go(*place), ".cause")[0] for place in (("job", "shop"), ("run", "shop", "2026-04-20"))] == [SHOWN] * 2
    assert texts(go("check", "shop", "ratio"), ".now .cause") == [SHOWN]
    page = go("job", "shop")
    assert texts(page, ".hush") == [f"Muted until 2026-04-30: {SHOWN} (ann, 2026-04-10)"]
    assert [row.removesuffix(f" {SHOWN} ann, 2026-04-10") for row in texts(page, ".replies tr")] == [
        "Was muted soft until 2026-01-05",
        "Muted hushed until 2026-04-30",
        "Normal by_shop shop=north 2026-01-20",
        "Incident enough 2026-01-10 to 2026-01-11",
    ]
    runbooks = page.get_by_role("link", name="Runbook").all()
    assert [each.get_attribute("href") for each in runbooks] == ["https://wiki.example.com/a"] * 2
    for place in (("check", "shop", "enough"), ("metric", "shop", "volume")):
        assert go(*place).locator(".page:visible .plot .mark.incident").count() == 1


def test_filters_by_owner_and_status(go):
    page = go("jobs")
    owned_by(page, "data")
    assert texts(page, "tbody th > a:visible") == ["unread", "shop", "stopped", "backfilled"]
    click(page, "Warning")
    assert (chosen(page), texts(page, "tbody th > a:visible")) == (["owner=data", "status=warned"], ["shop"])
    click(page, "Failed 0")
    assert texts(page, ".nothing:visible") == ["No job has this owner and status."]
    page = go("jobs", query="owner=ops")
    follow(page, "shop", "shop")
    assert texts(page, ".heat-row a:visible") == texts(page, ".now th > a:visible") == ["enough", "unsure"]
    click(page, "Error 1")
    assert texts(page, ".heat-row a:visible") == ["unsure"]


def test_a_job_that_has_stopped_is_late_and_a_fresh_backfill_is_not(go):
    assert texts(go("jobs"), "tbody td:first-child") == ["Incomplete", "Failed", "Late", "Passed"]
    page = go("job", "stopped")
    assert (texts(page, "header b"), texts(page, ".notice")[0][:15]) == (["Late"], "Late No run for")


def test_failing_since_looks_beyond_the_period(go):
    page = go("check", "shop", "enough", query="from=2026-04-15")
    assert texts(page, ".now h2") == ["Last run, 2026-04-20 Failing since 2026-04-01"]


def test_failing_since_looks_beyond_a_report_and_a_page_of_runs(browser, settings, server, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_FIRST_LOOK_BACK", 2)
    monkeypatch.setattr(site, "RUNS_PER_PAGE", 3)
    (tmp_path / "r.html").write_text(report(settings, Span(["shop"], day(105), day(108))).html, encoding="utf-8")
    with visiting(browser, (tmp_path / "r.html").as_uri()) as page:
        assert texts(page, ".now th small") == ["since 2026-04-01 · Owner: ops"]
        assert texts(page, ".now h2, .page:visible .notice:visible") == [
            "This report ends on 2026-04-18. The job has 2 later runs.",
            "Last run of this report, 2026-04-18 1 failed, 7 passed",
        ]
    with walking(browser, f"{server.base_url}/", ServerLinks()) as go:
        click(page := go("job", "shop"), "Older")
        assert texts(page, ".figures > div")[0] == "Runs 3 2026-04-15 to 2026-04-17"
        assert texts(page, ".now h2")[0].startswith("Last run, 2026-04-20")
        assert "since 2026-04-01 · Owner: ops" in texts(page, ".now th small")


def test_an_expression_is_charted_on_what_it_compares_and_blames_no_normal_metric(go):
    page = go("check", "shop", "ratio")
    assert "bad / rows" in texts(page, "h2")
    assert said(page, ".chart", "End") == ["2026-04-20", "0.03", "allowed: up to 0.01", "Failed"]
    page = go("check", "shop", "exact")
    assert [said(page, f".chart >> nth={n}", "End")[1:] for n in (0, 1)] == [
        ["100", "allowed: from 5"],
        ["3", "allowed: exactly 0", "Failed"],
    ]
    found = [go("metric", "shop", name).locator(".page:visible circle.failed").count() for name in ("rows", "bad")]
    assert found == [0, 1]


def test_a_run_names_its_unreadable_source_and_its_undelivered_alert(go):
    assert texts(go("run", "unread", "2026-01-01"), ".notice") == ["Source 'spare' cannot be read"]
    assert texts(go("run", "shop", "2026-04-20"), "h2.error") == ["1 message about this run was not delivered"]
    assert texts(go("run", "shop", "2026-04-19"), "h2.error") == []


@pytest.mark.parametrize("made_by", ["report", "serve"])
def test_a_job_that_passes_again_says_why_each_check_last_failed(browser, tmp_path, made_by):
    def run(number, *failing):
        rows = [
            {"check_id": each, "status": "Failure" if each in failing else "Success", "message": f"On {number}."}
            for each in "ab"
        ]
        cause = Explanation(segment=Group([("x", "y")]), text=HOSTILE, share_of_trouble=0.9, share_of_rows=0.1)
        details = Details(explanations={each: [cause] for each in failing})
        return replace(make_set(day(number), {"results_check": rows}, "j"), details=details.encode())

    settings = filled(settings_for(tmp_path / "results.db"), run(1, "a", "b"), run(2, "a"), run(3))
    with serving(settings) as client:
        file = as_file(report(settings, Span()).html, tmp_path), FileLinks()
        with walking(browser, *(file if made_by == "report" else (f"{client.base_url}/", ServerLinks()))) as go:
            told = [f"Failed a 2026-01-02 On 2. {SHOWN}", f"Failed b 2026-01-01 On 1. {SHOWN}"]
            assert texts(go("job", "j"), "article") == told
            assert texts(go("job", "j", query="from=2026-01-02"), "article:visible") == told[:1]
            assert "Why" not in "".join(texts(go("job", "j", query="from=2026-01-03"), "h2:visible"))


def test_a_removed_check_is_not_failing(go):
    page = go("check", "shop", "gone")
    assert (texts(page, "header b"), texts(page, ".now")) == (["Removed"], [])
    assert texts(go("job", "shop", query="status=removed"), ".heat-row a:visible") == ["gone"]
    assert texts(page, "article") == []


def test_states_are_counted_one_way_on_every_page(go):
    troubles = "4 failed, 1 could not be judged, 1 warned, 1 muted"
    page = go("jobs")
    assert f"{troubles}, 1 passed" in texts(page, "td small")
    assert said(page, "tr:has([href$=shop]) [data-explore]", "End") == ["2026-04-20", troubles]
    assert texts(go("job", "shop"), ".now h2 small") == [f"{troubles}, 1 passed"]
    assert texts(go("run", "shop", "2026-04-20"), ".figures > div") == [
        "Failed 4",
        "Could not be judged 1",
        "Warnings 1",
        "Muted 1",
        "Passed 1",
    ]


def test_states_are_counted_the_same_way_for_programs(server, command):
    counts = {"failed": 4, "error": 1, "warned": 1, "muted": 1}
    jobs = {job["jobId"]: job for job in server.get("/api/storage/jobs").json()}
    last = jobs["shop"]["results"][-1]
    assert (last["counts"], last["failCount"], [name for name in jobs if jobs[name]["late"]]) == (
        counts,
        7,
        ["stopped"],
    )
    results = server.get("/api/storage/jobs/shop/results").json()
    checks = {each["checkId"]: each for each in results["checks"]}
    assert [checks[name]["state"] for name in ("soft", "hushed", "tolerant")] == ["warned", "muted", "passed"]
    assert (checks["ratio"]["explanation"][0]["segment"], results["errorCounts"]["aaa"]) == ({"a": HOSTILE}, 25_000)
    gauges = re.findall(r'run_checks\{job_id="shop",state="(\w+)"} (\d)', server.get("/metrics").text)
    assert {state: int(count) for state, count in gauges} == counts | {"learning": 0, "passed": 1}
    listed = {each["jobId"]: each for each in json.loads(command("history", "--json")[1])}
    assert (listed["shop"].items() >= counts.items(), listed["stopped"]["state"]) == (True, "late")


def test_a_status_for_programs_knows_nothing_of_warnings_mutes_or_lateness(command, tmp_path):
    tables = {
        "results_check": [{"check_id": "c", "status": "Failure", "base_metric": "m"}],
        "results_metric_regular": [{"metric_id": "m", "result": 1.0}],
    }
    marks = ({"c": ["is_warning"]}, {"c": ["is_muted"]})
    sets = [replace(make_set(day(n), tables, "j"), check_marks=json.dumps(each)) for n, each in enumerate(marks, 1)]
    made = filled(settings_for(tmp_path / "own.db"), *sets)

    def listed(*arguments):
        records = json.loads(command("history", *arguments, "--json", settings=made)[1])
        return [(each["status"], each["state"]) for each in records]

    assert listed() == [("failed", "late")]
    assert listed("j") == listed("j", "m") == listed("j", "--check", "c") == [("failed", "warned"), ("failed", "muted")]


def test_history_lists_mutes_and_marks(command):
    lines = [re.split("  +", line)[:-1] for line in command("history", "shop", "--last", "1")[1].splitlines()]
    assert lines[2:] == [
        [],
        ["Muted check", "Until", "By", "On"],
        ["hushed", "2026-04-30", "ann", "2026-04-10"],
        [],
        ["Marked check", "Group", "As", "From", "To", "By", "On"],
        ["enough", "incident", "2026-01-10", "2026-01-11", "ann", "2026-04-10"],
        ["by_shop", "shop=north", "normal", "2026-01-20", "2026-01-20", "ann", "2026-04-10"],
    ]


def test_room_that_small_jobs_leave_goes_to_the_large_one(browser, settings, tmp_path, monkeypatch):
    span = Span(end=day(12))
    whole = report(settings, span).html
    monkeypatch.setattr(files, "_ROOM", len(whole))
    made = report(settings, span)
    (tmp_path / "r.html").write_text(made.html, encoding="utf-8")
    with visiting(browser, (tmp_path / "r.html").as_uri()) as page:
        assert (made.notes, page.locator("[id^='run/shop/'].page").count()) == ([], 12)
    monkeypatch.setattr(files, "_ROOM", len(whole) // 3)
    assert [note[:22] for note in report(settings, span).notes] == ["shop: Left out to keep"]


def test_on_a_phone_the_second_tap_opens_the_run_that_the_first_described(browser, site_of):
    with walking(browser, *site_of, color_scheme="dark", **PHONE) as go:
        for place in (("jobs",), ("job", "shop"), ("run", "shop", "2026-04-20"), ("check", "shop", "by_shop")):
            page = go(*place)
            assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(CONTRAST) >= 4.5) == (
                360,
                True,
            )
        plot = go("check", "shop", "enough").locator(".page:visible .plot")
        plot.tap(position={"x": 100, "y": 50})
        first = datetime.fromisoformat(page.locator("#tip strong").inner_text())
        page.get_by_role("button", name="Later run").tap()
        plot.tap(position={"x": 112, "y": 56})
        arrives(page, f"shop {first + timedelta(days=1):%Y-%m-%d}")


def test_an_unknown_path_is_a_page_that_leads_back(browser, server):
    with browser.new_page() as page:
        assert page.goto(f"{server.base_url}/no/such/page").status == 404
        assert texts(page, ".notice") == ["There is no page at this address."]
        follow(page, "All jobs", "All jobs")


@pytest.fixture(scope="module")
def drifted(tmp_path_factory):
    """On the fifth day every flight of UA leaves from JFK. These are real runs."""
    made = settings_for(tmp_path_factory.mktemp("drift") / "results.db")
    drift = {"source": "t", "column": "origin", "minHistory": 4}
    job = {
        "jobId": "j",
        "checks": {"trend": {"drift": [drift | {"id": "all"}, drift | {"id": "each", "groupBy": ["c"]}]}},
    }
    results = []
    for number in range(1, 6):
        usual = ["EWR", "JFK", "LGA", "EWR"] * 200
        table = pa.table(
            {"c": ["AA"] * 800 + ["UA"] * 800, "origin": usual + (["JFK"] * 800 if number == 5 else usual)}
        )
        results.append(checkmill.run(job, made, reference_date=day(number), sources={"t": table}, migrate=True))
    return made, results


@pytest.mark.parametrize("made_by", ["report", "backfill", "serve"])
def test_drift_is_the_runs_distribution_over_the_usual_one(browser, drifted, tmp_path, made_by):
    settings, results = drifted
    html = report(settings, Span()).html if made_by == "report" else pages_of_runs(results, UTC, True)
    with serving(settings, show_rows=True) as client:
        start = (f"{client.base_url}/", ServerLinks()) if made_by == "serve" else (as_file(html, tmp_path), FileLinks())
        with walking(browser, *start) as go:
            for place in (("check", "j", "all"), ("run", "j", "2026-01-05"), ("job", "j")):
                assert texts(go(*place), ".shares .moved") == ["JFK 62% usually 25%", "EWR 25% usually 50%"]
            assert texts(go("check", "j", "each"), ".shares .moved:visible")[0] == "JFK 100% usually 25%"
            for place in (("run", "j", "2026-01-05"), ("metric", "j", "all.profile"), ("job", "j")):
                assert "{" not in texts(go(*place), ".card:has(h2)")[-1] + "".join(texts(go(*place), "table"))


def test_a_profile_is_never_listed_raw(drifted, command):
    with serving(drifted[0], show_rows=True) as client:
        answers = [json.dumps(client.get("/api/storage/jobs/j/results").json()["regularMetrics"])]
    for arguments in (["all.profile"], ["each.profile", "--groups"]):
        answers.append(command("history", "j", *arguments, settings=drifted[0])[1])
    assert [("800" in each or "1600" in each, "JFK" in each) for each in answers] == [(True, False)] * 3


def test_a_backtest_counts_as_its_page_does_and_charts_what_an_expression_compares(browser, project, call):  # noqa: F811
    project.write("t.csv", "day,a\n2026-01-01,1\n2026-01-01,\n2026-01-03,1\n")
    metrics = {"rowCount": [{"id": "n", "source": "t"}], "nullValues": [{"id": "a", "source": "t", "columns": ["a"]}]}
    job = {
        "jobId": "j",
        "sources": {"file": [{"id": "t", "kind": "delimited", "path": "t.csv", "header": True, "slice": "day"}]},
        "metrics": {"regular": metrics},
        "checks": {"expression": [{"id": "few", "formula": "{{ a }} / {{ n }} < 0.1"}]},
    }
    project.write("j.conf", json.dumps({"jobConfig": job}))
    call("backfill", "j.conf", "--from", "2026-01-01", "--to", "2026-01-03")
    told = call("backtest", "j.conf", "--html", "page.html").stdout
    assert "few: would fail on 1 of 3 dates, and could not be judged on 1; stored: 1 of 3, and 1 could not" in told
    with visiting(browser, (project.path / "page.html").as_uri()) as page:
        assert texts(page, ".figures > div")[1:3] == ["Would fail 1 as stored: 1", "Could not be judged 1 as stored: 1"]
        assert said(page, ".chart", "Home") == ["2026-01-01", "0.5", "allowed: up to 0.1", "Failed"]


def test_a_runs_own_page_says_that_its_alert_was_not_delivered(browser, drifted, tmp_path):
    result = drifted[1][-1]
    deliveries = [Delivery("pager", name, error, True, day(5)) for name, error in (("ann", None), ("bob", "no answer"))]
    with visiting(
        browser, as_file(pages_of_runs([replace(result, deliveries=deliveries)], UTC, False), tmp_path)
    ) as page:
        assert texts(page, ".plain li") == ["pager, for 2026-01-05: waiting for bob (no answer)."]
