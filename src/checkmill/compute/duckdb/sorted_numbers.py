"""More numbers than memory should hold, in sorted runs on disk.

NumPy sorts 64-bit numbers several times faster than DuckDB groups them, and far faster than DuckDB spills.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from checkmill.compute.duckdb.session import Session
from checkmill.frozen import frozen
from checkmill.syntax.sql import Expr

_RUN_LENGTH = 1 << 20
_SIZE = 8
_INFINITY_BITS = 0x7FF << 52


@frozen
class _Run:
    """A part of the file."""

    start: int
    length: int


class SortedNumbers:
    def __init__(self, session: Session, path: Path, query: Expr, code: str) -> None:
        """Those of a query's one column, which has no null. `code` is "d" for doubles, or "Q" for hashes."""
        self._session, self._path, self._code = session, path, code
        self._runs: list[_Run] = []
        self.count = 0

        def keep(batches: Iterator[Any]) -> None:
            with path.open("wb") as file:
                for run in session.in_parallel(_in_order, _gathered(batches)):
                    file.write(run.data)
                    self._runs.append(_Run(self.count, len(run)))
                    self.count += len(run)

        session.stream(query, _RUN_LENGTH, keep)

    def nth(self, rank: int) -> float:
        """Of doubles, counting from 0. Their bits are in the order of their sizes, so it halves the range of those."""
        low, high = -_INFINITY_BITS, _INFINITY_BITS
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if sum(self._below(_double(middle))) <= rank else (low, middle - 1)
        return _double(low)

    def repeated(self) -> Iterator[tuple[NDArray[Any], int]]:
        """Of hashes, a range at a time: those that come more than once, and how many others there are."""
        parts = len(self._runs)
        edges = [self._below(part * 2**64 // parts) for part in range(parts)] + [[run.length for run in self._runs]]

        def within(part: int) -> tuple[NDArray[Any], int]:
            pieces = zip(self._runs, edges[part], edges[part + 1], strict=True)
            hashes = _in_order([self._read(run.start + start, end - start) for run, start, end in pieces])
            repeats = hashes[1:][hashes[1:] == hashes[:-1]]
            different = np.concatenate([repeats[:1], repeats[1:][repeats[1:] != repeats[:-1]]])
            return different, len(hashes) - len(repeats) - len(different)

        return self._session.in_parallel(within, range(parts))

    def _read(self, start: int, count: int) -> NDArray[Any]:
        return np.fromfile(self._path, self._code, count, offset=start * _SIZE)

    def _below(self, number: float) -> list[int]:
        """How many numbers of each run are less."""
        with self._path.open("rb", buffering=0) as file:

            def at(place: int) -> Any:
                file.seek(place * _SIZE)
                return struct.unpack(self._code, file.read(_SIZE))[0]

            return [bisect_left(range(run.start, run.start + run.length), number, key=at) for run in self._runs]


def _gathered(batches: Iterator[Any]) -> Iterator[list[NDArray[Any]]]:
    """The numbers of each run. DuckDB's batches may be far shorter than it was asked for."""
    pieces: list[NDArray[Any]] = []
    length = 0
    for batch in batches:
        pieces.append(np.from_dlpack(batch[0]))
        if (length := length + len(batch)) >= _RUN_LENGTH:
            yield pieces
            pieces, length = [], 0
    if length:
        yield pieces


def _in_order(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    numbers = np.concatenate(pieces)
    numbers.sort()
    return numbers


def _double(bits: int) -> float:
    size: float = struct.unpack("d", struct.pack("q", abs(bits)))[0]
    return -size if bits < 0 else size
