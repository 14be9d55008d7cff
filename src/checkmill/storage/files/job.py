"""One job's state: a head, which each commit replaces, and the files it points to, which never change."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from checkmill.errors import StorageError
from checkmill.feedback import Feedback
from checkmill.storage.excerpts import Part
from checkmill.storage.files.entries import Entry
from checkmill.storage.files.index import Index, Link, links_from_json, links_to_json
from checkmill.storage.files.layout import Layout, Stamp
from checkmill.storage.ledger import Ledger, Message, alerts_from_json, alerts_to_json
from checkmill.storage.rows import ResultSet

HEAD = "head.json"

T = TypeVar("T")


@dataclass(frozen=True)
class Head:
    job_id: str
    version: int = 0
    root: Sequence[Link] = ()
    ledger: Ledger = field(default_factory=Ledger)
    bodies: Mapping[str, str] = field(default_factory=dict)
    """File names by message id."""
    floor: int = 0
    """Runs that were staged on a version below this can no longer be committed."""
    recent: Sequence[str] = ()
    """Tokens of the latest commits, by which a writer whose answer was lost learns that it won."""
    adopted_until: int | None = None

    def encode(self) -> bytes:
        messages = [message.to_json() for message in self.ledger.messages]
        alerts, feedback = alerts_to_json(self.ledger.alerts), self.ledger.feedback.to_json()
        ledger = {"messages": messages, "alerts": alerts, "feedback": feedback}
        return json.dumps(vars(self) | {"root": links_to_json(self.root), "ledger": ledger}).encode()

    @classmethod
    def decode(cls, data: bytes, name: str) -> Self:
        try:
            fields = json.loads(data)
            messages, alerts = fields["ledger"]["messages"], fields["ledger"]["alerts"]
            feedback = Feedback.from_json(fields["ledger"].get("feedback", {}))
            ledger = Ledger(tuple(map(Message.from_json, messages)), alerts_from_json(alerts), feedback)
            return cls(**fields | {"root": links_from_json(fields["root"]), "ledger": ledger})
        except (ValueError, KeyError, TypeError):
            raise damaged(name) from None


@dataclass(frozen=True)
class Snapshot:
    head: Head
    tag: str | None
    index: Index

    def can_commit(self, draft: Stamp) -> bool:
        """Once false, it is false in every later snapshot."""
        entry = self.index.get(draft.date)
        return draft.base >= max(self.head.floor, entry.version if entry else 0)

    def has_run(self, draft: Stamp) -> bool:
        entry = self.index.get(draft.date)
        return entry is not None and entry.stamp == str(draft)


class _MissingFileError(Exception):
    pass


class JobFiles:
    def __init__(self, layout: Layout, job_id: str) -> None:
        self.layout = layout
        self.folder = layout.folder
        self.id = job_id
        self._state = layout.job_state(job_id)

    def path(self, name: str) -> str:
        return f"{self._state}/{name}"

    def reading(self, use: Callable[[Snapshot], T]) -> T:
        """Readers take no lock. When a later commit removes a file that `use` needs, it starts again."""
        snapshot = self._snapshot()
        while True:
            try:
                return use(snapshot)
            except _MissingFileError as missing:
                tried, snapshot = snapshot, self._snapshot()
                if snapshot.head.version == tried.head.version:
                    raise damaged(str(missing), "missing") from None

    def read(self, name: str) -> bytes:
        """Only within `reading`."""
        data = self.folder.read(self.path(name))
        if data is None:
            raise _MissingFileError(self.path(name))
        return data

    def results(self, entry: Entry, parts: Sequence[Part] | None = None, *, with_seen: bool = True) -> ResultSet:
        """Whole, unless parts are named."""
        from checkmill.storage.files import parquet

        def decoded(data: bytes) -> ResultSet:
            rows = parquet.archived_rows(data) if parts is None else parquet.archived_parts(data, parts)
            return ResultSet(self.id, entry.run, rows, **parquet.archived_evidence(data, with_seen=with_seen))

        return self.from_archive(entry, decoded)

    def from_archive(self, entry: Entry, decode: Callable[[bytes], T]) -> T:
        from checkmill.storage.files.parquet import UNREADABLE

        name = archive_name(entry.stamp)
        try:
            return decode(self.read(name))
        except UNREADABLE:
            raise damaged(self.path(name)) from None

    def dates(self) -> list[int]:
        """Oldest first."""
        return self.reading(lambda snapshot: [entry.date for entry in snapshot.index.newest_first()])[::-1]

    def _snapshot(self) -> Snapshot:
        found = self.folder.read_tagged(self.path(HEAD))
        head = Head.decode(found.data, self.path(HEAD)) if found else Head(self.id)
        return Snapshot(head, found.tag if found else None, Index(head.root, self._read_json))

    def _read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            raise damaged(self.path(name)) from None


def heads(layout: Layout) -> list[Head]:
    """Of every job."""
    names = [f"{layout.state}/jobs/{job}/{HEAD}" for job in layout.folder.folders(f"{layout.state}/jobs")]
    return [Head.decode(found.data, name) for name in names if (found := layout.folder.read_tagged(name))]


def archive_name(stamp: Stamp | str) -> str:
    return f"runs/{stamp}.zip"


def staged_name(stamp: Stamp | str, table: str) -> str:
    return f"staging/{stamp}.{table}"


def damaged(name: str, state: str = "damaged") -> StorageError:
    return StorageError(f"The storage's file {name} is {state}; restore it from a backup")
