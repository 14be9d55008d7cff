"""The plain-text part of a mail, from its HTML."""

import re
from html.parser import HTMLParser

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table", "pre", "blockquote", "hr"}
_LINES = {"div", "br", "li", "tr"}
_UNSEEN = {"head", "style", "script", "title"}


def html_to_text(page: str) -> str:
    reader = _Reader()
    reader.feed(page.replace("<![", "<!-["))  # older parsers fail on a marked section that they do not know
    reader.close()
    # Marks stand for breaks until here, so that adjacent blocks make one break between them.
    text = re.sub(r" *[\1\2][\1\2 ]*", lambda gap: "\n\n" if "\2" in gap[0] else "\n", "".join(reader.pieces))
    return re.sub(" +", " ", text).strip() + "\n"


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = 0
        self._link: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        self._break(tag)
        if tag == "li":
            self.pieces.append("- ")
        elif tag == "a":
            self._link = dict(attrs).get("href")

    def handle_endtag(self, tag: str) -> None:
        self._unseen -= bool(self._unseen) and tag in _UNSEEN
        if tag == "a" and self._link:
            self.pieces.append(f" ({self._link})")
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(re.sub(r"\s+", " ", data))

    def _break(self, tag: str) -> None:
        self.pieces.append("\2" if tag in _PARAGRAPHS else "\1" if tag in _LINES else " " * (tag in ("td", "th")))
