"""The pages in Chromium, from a file and from the server."""

import math
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path

import pytest

import checkmill
from checkmill.report import backtest_page, pages_of_runs
from checkmill.results import CheckResult, Replay, Status
from tests.report.stores import HOSTILE
from tests.storage.sets import day
from tests.support.browser import chromium
from tests.support.dashboard import serving

pytestmark = pytest.mark.xdist_group("browser")

SHOWN = "</script></style><img src=/planted onerror=alert(1)>\"' {{7*7}} &amp; ../?#%2F\\ \\x1b[31m\\u202e"
CONTRAST = """() => {
  const paint = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (paint.fillStyle of colours) paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const shown = [...document.querySelectorAll("main *")].filter((each) => each.checkVisibility() && each.innerText);
  return Math.min(...shown.map((each) => {
    const pair = [light(behind(each)), light([getComputedStyle(each).color])];
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@contextmanager
def visiting(browser, url, **options):
    """Fails on any request for anything but a page of the same origin, and on any error, refusal or dialog."""
    complaints = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on(
            "request",
            lambda each: (each.is_navigation_request() and each.url.startswith(url)) or complaints.append(each),
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda each: complaints.append(each))
        page.goto(url)
        yield page
    assert complaints == []


@pytest.fixture(params=["file", "server"])
def url(request):
    if request.param == "server":
        return f"{request.getfixturevalue('rows_client').base_url}/"
    request.getfixturevalue("command")("report", "--show-rows")
    return Path("report.html").absolute().as_uri()


def as_file(html, folder):
    (folder / "page.html").write_text(html, encoding="utf-8")
    return (folder / "page.html").as_uri()


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(f".page:visible {selector}").all_inner_texts()]


def arrives(page, heading):
    page.get_by_role("heading", level=1, name=heading, exact=True).wait_for()
    page.wait_for_load_state()
    assert texts(page, "h1") == [heading]


def follow(page, link, heading):
    page.get_by_role("link", name=link).first.click()
    arrives(page, heading)


def test_from_all_jobs_to_a_failure_and_its_rows(browser, url):
    with visiting(browser, url) as page:
        assert texts(page, "td:first-child") == ["Incomplete", "Failed", "Failed", "Passed"]
        assert texts(page, "summary") == ["1 undelivered message"] * 2
        follow(page, "orders", "orders")
        assert texts(page, ".heat-row a") == ["enough", "always", "columns"]
        assert texts(page, "code") == ["checks.snapshot.greaterThan[enough].threshold: 50 → 60"]
        assert page.locator(".page:visible .marker").count() == 1
        strip = page.locator(".page:visible .strip").first
        third = {"x": strip.bounding_box()["width"] * 2.5 / 12, "y": 10}
        strip.hover(position=third)
        assert page.get_by_role("status").inner_text() == "2026-01-03\n1 of 3 failed: enough"
        strip.click(position=third)
        arrives(page, "orders 2026-01-03")
        assert texts(page, "tbody tr")[0] == "Failed enough Critical rows is 4."
        assert texts(page, ".rows td")[:2] == ["1", "plain@example.com"]
        follow(page, "enough", "Check enough")
        assert texts(page, ".figures > div") == [
            "Last value 7 on 2026-01-06",
            "Allowed above 60",
            "Failures 2 in 5 runs",
            "Failing since 2026-01-06",
        ]
        follow(page, "rows", "Metric rows")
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
            "06 1 of 3 failed: enough",
            "05 All passed Configuration changed",
            "03 1 of 3 failed: enough",
            "",
            "01 All passed",
            "02 All passed",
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
            for figure in page.locator(".page:visible [data-tips]").all():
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
        assert (texts(page, "h1"), page.get_by_role("status").inner_text()) == (["orders"], "2026-01-01\nAll passed")
        strip.tap(position={"x": 5, "y": 5})
        arrives(page, "orders 2026-01-01")
        page.goto(f"{url}#run/orders/1999-01-01")
        assert "not in this file" in page.get_by_role("alert").inner_text()


def test_a_file_needs_no_script_and_runs_no_other(browser, command):
    command("report")
    with visiting(browser, Path("report.html").absolute().as_uri(), java_script_enabled=False) as page:
        follow(page, "orders", "orders")
        page.locator(".page:visible summary").click()
        follow(page, "2026-01-02", "orders 2026-01-02")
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
        assert (texts(page, "header b"), page.get_by_role("link").count()) == (["Incomplete"], 0)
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
        page.locator("summary").click()
        assert [row.removesuffix(SHOWN) for row in texts(page, "tbody tr")] == [
            "2026-01-01 Failed Passed ",
            "2026-01-03 Failed Failed ",
            "2026-01-04 Error – ",
        ]
    assert "nothing to replay" in backtest_page({"job": []}, UTC)
