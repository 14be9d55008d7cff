"""Where pages are: on a server, or inside one file. Ids are always escaped, so none can leave its place in a URL."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from checkmill.syntax.pages import page_path

KINDS = ("jobs", "job", "check", "metric", "run")
CHOICES = ("from", "to", "owner", "status")
"""What a reader may choose. It is kept in the URL."""


@dataclass(frozen=True)
class ServerLinks:
    """Relative, so that the pages work under a proxy's prefix."""

    chosen: Mapping[str, str] = field(default_factory=dict)
    root: str = "./"

    def to(self, kind: str, *ids: str) -> str | None:
        """The owner stays chosen, and so does the period within a job."""
        kept = ("from", "to", "owner") if ids else ("owner",)
        return self._url(kind, ids, {name: each for name, each in self.chosen.items() if name in kept})

    def choosing(self, place: tuple[str, ...], changes: Mapping[str, str]) -> str:
        return self._url(place[0], place[1:], {name: each for name, each in {**self.chosen, **changes}.items() if each})

    def to_rows(self, job_id: str, date: str, check_id: str) -> str | None:
        return f"{self.to('run', job_id, date)}&check={quote(check_id, safe='')}#{rows_anchor(job_id, date, check_id)}"

    def to_all_rows(self, job_id: str, date: str, metric_id: str) -> str | None:
        return f"{self.to('run', job_id, date)}&metric={quote(metric_id, safe='')}#rows"

    def _url(self, kind: str, ids: tuple[str, ...], chosen: Mapping[str, str]) -> str:
        return page_path(kind if ids else self.root, *ids, chosen=chosen)


@dataclass(frozen=True)
class FileLinks:
    """A file holds everything, and its script applies what is chosen."""

    kinds: Collection[str] = KINDS
    """Of the pages that the file has."""
    chosen: Mapping[str, str] = field(default_factory=dict, init=False)

    def to(self, kind: str, *ids: str) -> str | None:
        return f"#{anchor(kind, *ids)}" if kind in self.kinds else None

    def choosing(self, place: tuple[str, ...], changes: Mapping[str, str]) -> str:
        return f"#{anchor(*place)}"

    def to_rows(self, job_id: str, date: str, check_id: str) -> str | None:
        return f"#{rows_anchor(job_id, date, check_id)}"

    def to_all_rows(self, job_id: str, date: str, metric_id: str) -> str | None:
        return None


Links = ServerLinks | FileLinks


def anchor(kind: str, *ids: str) -> str:
    return "/".join([kind, *(quote(each, safe="", errors="replace") for each in ids)])


def rows_anchor(job_id: str, date: str, check_id: str) -> str:
    return anchor("run", job_id, date, check_id)


@dataclass(frozen=True)
class Pager:
    """Links to the pages of a list before and after this one."""

    label: str
    previous: str | None
    next: str | None
    words: tuple[str, str] = ("Previous", "Next")


Paging = Callable[[str, int], tuple[slice, Pager | None]]
"""From a list's name and length to the part of it that is shown."""


def unpaged(name: str, total: int) -> tuple[slice, None]:
    return slice(None), None
