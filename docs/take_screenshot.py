"""Take docs/images/report.png from the report that `make demo` writes. It needs the dev extra and Chromium."""

import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent))

from tests.support.browser import chromium  # noqa: E402

WIDTH, MARGIN = 1200, 11

if __name__ == "__main__":
    report = Path(sys.argv[1]) if sys.argv[1:] else DOCS.parent / "examples/flights/report.html"
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, color_scheme="light")
        page.goto(report.resolve().as_uri())
        first, last = (
            page.locator(f".page:visible {each}").bounding_box() for each in (".figures", ".card:has(.causes)")
        )
        top, bottom = first["y"] - MARGIN, last["y"] + last["height"] + MARGIN
        area = {"x": 0, "y": top, "width": WIDTH, "height": bottom - top}
        page.screenshot(path=DOCS / "images/report.png", full_page=True, clip=area)
