"""Where pages are: on a server, or inside one file. Ids are always escaped, so none can leave its place in a URL."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, urlencode

KINDS = ("jobs", "job", "check", "metric", "run")


class ServerLinks:
    """Relative, so that the pages work under a proxy's prefix. Ids are parameters, since `..` is a valid one."""

    def to(self, kind: str, *ids: str) -> str | None:
        names = ("job", "date" if kind == "run" else "id")
        return f"{kind}?{urlencode(dict(zip(names, ids, strict=False)), quote_via=quote)}" if ids else "./"


@dataclass(frozen=True)
class FileLinks:
    kinds: Collection[str] = KINDS
    """Of the pages that the file has."""

    def to(self, kind: str, *ids: str) -> str | None:
        return f"#{anchor(kind, *ids)}" if kind in self.kinds else None


Links = ServerLinks | FileLinks


def anchor(kind: str, *ids: str) -> str:
    return "/".join([kind, *(quote(each, safe="", errors="replace") for each in ids)])


@dataclass(frozen=True)
class Pager:
    """Links to the pages of a list before and after this one."""

    label: str
    previous: str | None
    next: str | None
    words: tuple[str, str] = ("Previous", "Next")
