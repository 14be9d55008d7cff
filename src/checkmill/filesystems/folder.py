"""What every file system offers. Names are relative to the folder, with `/` between their parts."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

from checkmill.errors import CheckmillError
from checkmill.frozen import frozen


class FolderError(CheckmillError):
    """A file cannot be read or written. The message names it, and holds no secret."""


class UnknownOutcomeError(FolderError):
    """The answer to a conditional write was lost, and the file now holds something else. It may have been applied."""


@frozen
class Tagged:
    data: bytes
    tag: str
    """Identifies this content to `swap`."""


@frozen
class FileInfo:
    name: str
    size: int
    modified: float
    """In seconds since 1970."""
    tag: str = ""
    """Identifies this content, where the file system can."""


Keeps = Callable[[str, bool], bool]
"""Given a name and whether it is a folder's. It keeps no file in a folder that it does not keep."""


class Folder(Protocol):
    """Writes make the folders they need, and are durable when they return."""

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    def exists(self, name: str) -> bool: ...

    def put(self, name: str, data: bytes | Path) -> None:
        """Create or replace a file, with these bytes or those of a local file. A reader never sees part of it."""

    def write(self, name: str, data: bytes) -> None:
        """Create a file for a `swap` to point to. A kill may leave part of it, but nothing under another name.

        Like `swap` and `move`, it fails on a server that cannot write conditionally.
        """

    def move(self, source: str, target: str) -> bool:
        """Replace `target`; False if `source` is gone.

        Whoever deletes `source` and then moves another file to `target` is not overwritten by a slow mover.
        """

    def rename(self, source: str, target: str) -> bool:
        """As `move`, for a file of any size, and with no care for other writers."""

    def delete(self, name: str) -> None:
        """A missing file is no error."""

    def remove_if_empty(self) -> None:
        """The folder itself."""

    def files(self, folder: str = "") -> list[str]:
        """Every file at any depth, sorted and relative to `folder`."""

    def folders(self, folder: str = "") -> list[str]:
        """The folders directly inside, sorted."""

    def info(self, name: str) -> FileInfo | None:
        """None for a folder, or for nothing."""

    def walk(self, keeps: Keeps, prefix: str = "") -> list[FileInfo]:
        """The files that it keeps, at any depth and in any order. All their names are known to start with `prefix`."""

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        """Fewer bytes, or an error, if the file has changed."""

    def read_tagged(self, name: str) -> Tagged | None:
        """Read what `swap` wrote. On HDFS that is not a plain file, so `read` cannot."""

    def swap(self, name: str, data: bytes, tag: str | None) -> bool:
        """Write only if the file still has this tag, or, given None, does not exist. The answer is whether it did."""


def copy_into(file: BinaryIO, data: bytes | Path) -> None:
    if isinstance(data, bytes):
        file.write(data)
        return
    with data.open("rb") as source:
        shutil.copyfileobj(source, file)
