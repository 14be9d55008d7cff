"""More numbers than memory should hold, in sorted runs on disk.

NumPy sorts 64-bit numbers several times faster than DuckDB groups them, and far faster than DuckDB spills.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from checkmill.compute.duckdb.session import Session
from checkmill.syntax.sql import Expr

_RUN_LENGTH = 1 << 20
_INFINITY_BITS = 0x7FF << 52


class SortedNumbers:
    def __init__(self, session: Session, path: Path, query: Expr, code: str) -> None:
        """Those of a query's one column, which has no null. `code` is "d" for doubles, or "Q" for hashes."""
        self._session, self._path, self._code = session, path, code
        self._runs: list[slice] = []
        """The parts of the file."""
        self.count = 0

        def keep(batches: Iterator[Any]) -> None:
            with path.open("wb") as file:
                for run in session.in_parallel(_in_order, _gathered(batches)):
                    file.write(run.data)
                    self._runs.append(slice(self.count, self.count + len(run)))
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
        edges = [self._below(part * 2**64 // parts) for part in range(parts)] + [[*map(len, self._mapped())]]

        def within(part: int) -> tuple[NDArray[Any], int]:
            pieces = zip(self._mapped(), edges[part], edges[part + 1], strict=True)
            hashes = _in_order([run[start:end] for run, start, end in pieces])
            repeats = hashes[1:][hashes[1:] == hashes[:-1]]
            different = np.concatenate([repeats[:1], repeats[1:][repeats[1:] != repeats[:-1]]])
            return different, len(hashes) - len(repeats) - len(different)

        return self._session.in_parallel(within, range(parts))

    def _mapped(self) -> list[NDArray[Any]]:
        """Anew each time, so that the pages that were read do not stay in this process's memory."""
        numbers = np.memmap(self._path, self._code, "r") if self._runs else np.empty(0)
        return [numbers[run] for run in self._runs]

    def _below(self, number: float) -> list[int]:
        """How many numbers of each run are less."""
        return [int(run.searchsorted(run.dtype.type(number))) for run in self._mapped()]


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
