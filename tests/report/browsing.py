"""Walk the pages in a browser."""

from contextlib import contextmanager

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
