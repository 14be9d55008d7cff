"""The pages in Chromium, from a file and from the server."""

import math
from datetime import UTC
from pathlib import Path

import pytest

import checkmill
from checkmill.replays import Replay
from checkmill.report import backtest_page, pages_of_runs
from checkmill.results import CheckResult, Status
from tests.report.browsing import CONTRAST, SHOWN, arrives, as_file, follow, texts, visiting
from tests.report.stores import HOSTILE
from tests.storage.sets import day
from tests.support.dashboard import serving

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(params=["file", "server"])
def url(request):
    if request.param == "server":
        return f"{request.getfixturevalue('rows_client').base_url}/"
    request.getfixturevalue("command")("report", "--show-rows")
    return Path("report.html").absolute().as_uri()


def test_from_all_jobs_to_a_failure_and_its_rows(browser, url):
    with visiting(browser, url) as page:
        assert texts(page, "td:first-child") == ["Incomplete Late", "Failed Late", "Error Late", "Passed"]
        assert texts(page, "summary") == ["1 undelivered message"] * 2
        follow(page, "orders", "orders")
        assert texts(page, ".heat-row a") == ["enough", "always", "columns"]
        assert texts(page, "code") == ["checks.snapshot.greaterThan[enough].threshold: 50 → 60"]
        assert page.locator(".page:visible .marker").count() == 1
        strip = page.locator(".page:visible .strip").first
        third = {"x": strip.bounding_box()["width"] * 2.5 / 7, "y": 10}
        strip.hover(position=third)
        assert page.get_by_role("status").inner_text() == "2026-01-03\n1 failed, 2 passed\nenough"
        strip.click(position=third)
        arrives(page, "orders 2026-01-03")
        assert texts(page, "tbody tr")[0] == "Failed enough Critical Owner: ann rows is 4. Failing rows Mute"
        assert texts(page, ".rows td")[:2] == ["1", "plain@example.com"]
        follow(page, "enough", "Check enough")
        assert texts(page, ".figures > div") == ["Results 5", "Failed 2", "Last value 7 allowed: from 60"]
        assert texts(page, ".now h2") == ["Last run, 2026-01-06 Failing since 2026-01-06"]
        page.get_by_role("link", name="rows", exact=True).click()
        arrives(page, "Metric rows")
        assert page.locator(".page:visible circle.failed").count() == 2
        assert page.locator(".page:visible .band").bounding_box()["height"] > 100
        page.go_back()
        arrives(page, "Check enough")


def test_the_keyboard_reaches_any_run(browser, url):
    def tab_to(start):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText").startswith(start):
                return page.evaluate("getComputedStyle(document.activeElement).outlineStyle")
        return None

    with visiting(browser, url) as page:
        assert tab_to("orders") == "solid"
        page.keyboard.press("Enter")
        arrives(page, "orders")
        assert tab_to("Checks by date") == "solid"
        said = []
        for key in ("ArrowLeft", "ArrowLeft", "ArrowLeft", "Escape", "Home", "ArrowRight"):
            page.keyboard.press(key)
            said.append(page.get_by_role("status").inner_text().removeprefix("2026-01-").replace("\n", " "))
        assert said == [
            "06 1 failed, 2 passed enough",
            "05 3 passed Configuration changed",
            "03 1 failed, 2 passed enough",
            "",
            "01 3 passed",
            "02 3 passed",
        ]
        page.keyboard.press("Enter")
        arrives(page, "orders 2026-01-02")


def test_hostile_text_stays_text_even_without_the_policy(browser, url):
    with visiting(browser, url, bypass_csp=True, viewport={"width": 360, "height": 700}) as page:
        for link, heading in (
            (SHOWN, SHOWN),
            (SHOWN, None),
            ("2026-01-02", f"{SHOWN} 2026-01-02"),
            ("..", "Metric .."),
        ):
            if heading is None:
                page.locator(".page:visible .heat-row a").first.click()
                arrives(page, f"Check {SHOWN}")
            elif link == "..":
                page.get_by_role("link", name="..", exact=True).click()
                arrives(page, heading)
            else:
                follow(page, link, heading)
            for figure in page.locator(".page:visible [data-explore][tabindex]").all():
                figure.press("End")
            assert page.locator("img, script, style").count() == 2
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert "\u202e" not in page.locator("body").inner_text()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_kind_of_page_fits_a_phone_and_is_legible(browser, command, scheme):
    command("report", "--show-rows")
    url = Path("report.html").absolute().as_uri()
    with visiting(browser, url, color_scheme=scheme, viewport={"width": 360, "height": 700}, has_touch=True) as page:
        assert (page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(245, 246, 248)") == (
            scheme == "light"
        )
        for place in (
            "jobs",
            "job/broken",
            "check/orders/columns",
            "metric/orders/ratio",
            "run/orders/2026-01-06",
            "job/orders",
        ):
            page.goto(f"{url}#{place}")
            assert page.locator(".page:visible").get_attribute("id") == place
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.evaluate(CONTRAST) >= 4.5
        strip = page.locator(".page:visible .strip").first
        strip.tap(position={"x": 5, "y": 5})
        assert (texts(page, "h1"), page.get_by_role("status").inner_text()[:19]) == (["orders"], "2026-01-01\n3 passed")
        strip.tap(position={"x": 5, "y": 5})
        arrives(page, "orders 2026-01-01")
        page.goto(f"{url}#run/orders/1999-01-01")
        assert "not in this file" in page.get_by_role("alert").inner_text()


def test_a_file_needs_no_script_and_runs_no_other(browser, command):
    command("report", "--show-rows")
    with visiting(browser, Path("report.html").absolute().as_uri(), java_script_enabled=False) as page:
        follow(page, "orders", "orders")
        assert texts(page, ".controls:visible") == []
        page.locator(".page:visible summary").click()
        follow(page, "2026-01-02", "orders 2026-01-02")
        follow(page, "2026-01-03", "orders 2026-01-03")
        follow(page, "Failing rows", "orders 2026-01-03")
    planted = Path("report.html").read_text().replace("<main>", "<script>window.ran = true</script><main>")
    with browser.new_page() as page:
        page.goto(as_file(planted, Path().absolute()))
        assert page.evaluate("window.ran") is None


def test_a_browser_gives_the_token_as_a_password(browser, settings):
    login = {"username": "", "password": "0123456789abcdef"}
    with (
        serving(settings, login["password"]) as client,
        visiting(browser, f"{client.base_url}/", http_credentials=login) as page,
    ):
        follow(page, "calm", "calm")


def test_the_pages_of_runs_just_made(browser, project):
    project.write(
        "orders.csv", f'id,email\n1,a@example.com\n2,"{HOSTILE.replace(chr(34), chr(34) * 2)}"\n'.replace("\\", "")
    )
    project.edit("job.conf", "rowCount:", "nullValues: [{id: broken, source: orders, columns: [absent]}]\nrowCount:")
    results = [checkmill.run("job.conf", settings={}, reference_date=day(number)) for number in (2, 1)]
    assert "onerror" not in pages_of_runs(results, UTC, False)
    with visiting(browser, as_file(pages_of_runs(results[:1], UTC, True), project.path), bypass_csp=True) as page:
        assert (texts(page, "header b"), texts(page, "a")) == (["Incomplete"], ["Failing rows"])
        assert "absent" in texts(page, ".notice")[0]
        assert texts(page, ".rows td")[1].startswith("</script></style><img")
        assert any(row.endswith("1 row in error") for row in texts(page, ".metrics tr"))
    with visiting(browser, as_file(pages_of_runs(results, UTC, True), project.path)) as page:
        follow(page, "emails_valid", "Check emails_valid")
        follow(page, "2026-01-01", "orders 2026-01-01")
    assert "no runs to show" in pages_of_runs([], UTC, False)


def test_the_page_of_a_backtest(browser, tmp_path):
    def replay(number, value, status, stored):
        check = CheckResult(check_id=HOSTILE, check_name="x", status=status, message=HOSTILE, upper_bound=5.0)
        return Replay(day(number), check, value, stored)

    passed, failed = Status.SUCCESS, Status.FAILURE
    replays = [
        replay(1, 9, failed, passed),
        replay(2, 1, passed, passed),
        replay(3, 7, failed, failed),
        replay(4, math.nan, Status.ERROR, None),
    ]
    with visiting(browser, as_file(backtest_page({HOSTILE: replays}, UTC), tmp_path), bypass_csp=True) as page:
        assert texts(page, "h1") == [f"Backtest {SHOWN}"]
        assert texts(page, ".figures dd:not(.detail)") == ["4", "2", "1", "1"]
        assert texts(page, ".figures dt")[1:3] == ["Would fail", "Could not be judged"]
        page.locator("summary").click()
        assert [row.removesuffix(SHOWN) for row in texts(page, "tbody tr")] == [
            "2026-01-01 Failed Passed ",
            "2026-01-03 Failed Failed ",
            "2026-01-04 Error – ",
        ]
    assert "nothing to replay" in backtest_page({"job": []}, UTC)
