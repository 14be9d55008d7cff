"""A local copy of a remote file, in which only the parts that are asked for are filled in, each once.

Neither PyArrow nor fsspec can be left to do it: the first joins parts of two versions of a replaced object, and the
cache of the second gives zeros for a part whose request has failed.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from checkmill.background import raise_if_cancelled
from checkmill.errors import DataError
from checkmill.filesystems import FolderError
from checkmill.sources.files.paths import FoundFile

Range = tuple[int, int]
"""A first byte, and the one after the last."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

SMALL = 32 << 10
"""So many bytes cost less than a request of their own."""
_BLOCK, _LARGEST_REQUEST = SMALL // 2, 4 << 20


class RemoteCopy:
    def __init__(self, file: FoundFile, path: Path) -> None:
        self._file, self.path, self.size = file, path, file.info.size
        self._held: set[int] = set()
        with path.open("wb") as copy:
            copy.truncate(self.size)

    def fetch(self, ranges: Iterable[Range]) -> None:
        spans = (range(max(start, 0) // _BLOCK, -(-min(end, self.size) // _BLOCK)) for start, end in ranges)
        missing = sorted(set().union(*spans) - self._held)
        runs = groupby(enumerate(missing), lambda each: (each[1] - each[0], each[1] * _BLOCK // _LARGEST_REQUEST))
        in_parallel(self._request, [[block for _, block in run] for _, run in runs], 4)

    def ahead(self, at: int) -> int:
        """How much more to fetch for a reader: as much again as is behind it, if it has come from the start."""
        return min(at, 4 * _LARGEST_REQUEST) if len(self._held) == -(-at // _BLOCK) else 0

    def _request(self, blocks: list[int]) -> None:
        start, end = blocks[0] * _BLOCK, min((blocks[-1] + 1) * _BLOCK, self.size)
        try:
            data = self._file.folder.read_range(self._file.info, start, end)
        except FolderError as error:
            hidden = f"{self._file.shown} cannot be fetched"  # the cause would spell out its URL
            raise DataError(hidden if self._file.masked_name else str(error)) from None
        if len(data) != end - start:
            raise DataError(f"{self._file.shown} changed while it was being read")
        with self.path.open("r+b") as copy:
            copy.seek(start)
            copy.write(data)
        self._held.update(blocks)


class RemoteReader(io.FileIO):
    """It fetches what is read."""

    read, readall = io.RawIOBase.read, io.RawIOBase.readall  # type: ignore[assignment]  # these call `readinto`

    def __init__(self, copy: RemoteCopy) -> None:
        super().__init__(copy.path)
        self._copy = copy

    def readinto(self, buffer: Any) -> int:
        at = self.tell()
        self._copy.fetch([(at, at + max(len(buffer), self._copy.ahead(at)))])
        return super().readinto(buffer) or 0


def in_parallel(action: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 8) -> list[_Result]:
    """After a failure, no more items are started."""
    context = copy_context()

    def unless_cancelled(item: _Item) -> _Result:
        raise_if_cancelled()
        return action(item)

    if len(items) <= 1:
        return [unless_cancelled(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda item: context.copy().run(unless_cancelled, item), items))
