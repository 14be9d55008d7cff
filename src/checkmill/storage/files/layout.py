"""Where a store keeps what."""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from checkmill.filesystems import Folder
from checkmill.stored_dates import from_millis

STATE = "checkmill_state"
PUBLISHED_NAME = re.compile(r"job_id=[^/]*/run-[0-9]{8}T[0-9]{6}\.[0-9]{3}Z\.parquet")

_ESCAPED_BY_HIVE = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")
_LONGEST_NAME_BYTES = 255
_STAMP = re.compile(r"(-?[0-9]+)_([0-9]+)_([0-9]+)_([0-9a-f]+)(\.\w+)?")


@dataclass(frozen=True)
class Layout:
    """The paths are relative to `folder`."""

    folder: Folder
    state: str
    tables: Mapping[str, str]

    def published(self, table: str, job_id: str, date: int) -> str:
        moment = from_millis(date)
        name = f"run-{moment.year:04}{moment:%m%dT%H%M%S}.{date % 1000:03}Z.parquet"
        return f"{self.tables[table]}/{partition_name(job_id)}/{name}"

    def contents(self) -> list[tuple[str, str]]:
        """Each file's table, and its name within that table's folder."""
        return [(table, name) for table, path in self.tables.items() for name in self.folder.files(path)]

    def job_state(self, job_id: str) -> str:
        """The hash keeps ids apart where a file system ignores case."""
        return f"{self.state}/jobs/{re.sub(r'[^A-Za-z0-9-]', '_', job_id[:40])}-{_digest(job_id)}"


class Site(Protocol):
    """All that differs between a plain folder and Hive."""

    label: str
    made_by_script: bool
    """Empty tables that someone else made can be used without a migration."""

    @property
    def layout(self) -> Layout: ...

    def create_tables(self) -> None: ...

    def announce(self, job_id: str) -> None:
        """Make the job's published files visible to outside readers."""


class Stamp(NamedTuple):
    """The name of a state file. It is never reused, and tells whether a commit can still come to need the file."""

    date: int
    """The reference date under which the index has the file; 0 for other files."""
    base: int
    """The version of the head that its writer had read."""
    written: int
    """In seconds since the epoch."""
    token: str

    @classmethod
    def new(cls, base: int, date: int = 0) -> Self:
        return cls(date, base, int(time.time()), secrets.token_hex(8))

    @classmethod
    def of(cls, name: str) -> Self | None:
        found = _STAMP.fullmatch(name.rpartition("/")[2])
        return cls(int(found[1]), int(found[2]), int(found[3]), found[4]) if found else None

    def __str__(self) -> str:
        return "_".join(map(str, self))


def partition_name(job_id: str) -> str:
    """As Hive escapes it, but cut and given a hash if it is too long to name a folder."""
    name = "job_id=" + _ESCAPED_BY_HIVE.sub(lambda found: f"%{ord(found[0]):02X}", job_id)
    if len(name.encode()) <= _LONGEST_NAME_BYTES:
        return name
    return f"{partition_name(job_id[:50])}~{_digest(job_id)}"


def job_of_partition(name: str) -> str | None:
    key, _, value = name.partition("=")
    return re.sub(r"%([0-9A-Fa-f]{2})", lambda found: chr(int(found[1], 16)), value) if key == "job_id" else None


def holds_rows(name: str) -> bool:
    """Spark and Hive skip the others, such as `_SUCCESS` and checksums."""
    return not name.endswith("_$folder$") and not any(part.startswith(("_", ".")) for part in name.split("/"))


def _digest(job_id: str) -> str:
    return hashlib.sha256(job_id.encode()).hexdigest()[:24]
