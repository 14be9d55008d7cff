"""One file of a source. Nothing of it is fetched or unpacked until it is asked for."""

import io
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from checkmill.background import raise_if_cancelled
from checkmill.errors import DataError
from checkmill.sources.files.compression import START, Unpacked, codec_of, format_of
from checkmill.sources.files.paths import FoundFile
from checkmill.sources.files.remote import Range, RemoteCopy, RemoteReader, in_parallel

_Result = TypeVar("_Result")

_USUAL_SIZE, _USUAL_RATIO = 64 << 20, 50


class DataFile:
    def __init__(self, found: FoundFile, new_path: Callable[[], Path]) -> None:
        """`new_path` names a scratch file, which its caller removes in the end."""
        self.name = found.shown
        """Its path or URL, for messages."""
        self.size, self.partition, self.is_remote = found.info.size, found.partition, found.is_remote
        self._found, self._new_path = found, new_path

    @cached_property
    def path(self) -> Path:
        """A local file with its content, unpacked if it was compressed."""
        if not self.codec:
            return self.with_ranges([(0, self.size)])
        with self.open() as content, self._copying(), (target := self._new_path()).open("wb") as copy:
            shutil.copyfileobj(content, copy)
        return target

    @cached_property
    def codec(self) -> str | None:
        """That of its compression."""
        with self.open_stored() as stored:
            return codec_of(stored.read(START))

    @property
    def usual_size(self) -> int:
        """A file that unpacks to more may hold one vast record."""
        return max(_USUAL_SIZE, _USUAL_RATIO * self.size)

    def with_ranges(self, ranges: Iterable[Range]) -> Path:
        """A local file in which at least these ranges are as stored."""
        if not self.is_remote:
            return Path(self._found.name)
        with self._copying():
            self._copy.fetch(ranges)
        return self._copy.path

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Its content, unpacked, to be read from the start."""
        with self.open_stored() as stored:
            raw = Unpacked(stored, self.codec, self.name) if self.codec else stored
            with io.BufferedReader(raw) as content:
                yield content

    def raise_if_rewritten(self) -> None:
        """After reading it. A file that was cut meanwhile looks whole. One that has only grown has lost no row."""
        with suppress(OSError):
            now = None if self.is_remote else Path(self._found.name).stat()
            if now and now.st_mtime != self._found.info.modified and now.st_size <= self.size:
                raise DataError(f"{self.name} changed while it was being read; run the job again")

    def format(self) -> str | None:
        """The usual extension for its content, if that is not text. `filetype` knows none of our own formats."""
        from fastavro import is_avro
        from pyarrow import orc, parquet

        for kind, takes in (("avro", is_avro), ("parquet", parquet.ParquetFile), ("orc", orc.ORCFile)):
            with self.open_stored() as stored, suppress(OSError, ValueError):
                if self.size and takes(stored):
                    return kind
        with self.open() as content:
            return format_of(content.read(START))

    @contextmanager
    def open_stored(self) -> Iterator[Any]:
        raise_if_cancelled()
        try:
            with RemoteReader(self._copy) if self.is_remote else io.FileIO(self._found.name) as file:
                yield file
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror or error}") from error

    @cached_property
    def _copy(self) -> RemoteCopy:
        return RemoteCopy(self._found, self._new_path())

    @contextmanager
    def _copying(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(
                f"no working copy of {self.name} can be written ({error.strerror}); set engine.tempDirectory"
            ) from error


def for_each(files: Sequence[DataFile], action: Callable[[DataFile], _Result]) -> list[_Result]:
    """Remote files are taken several at a time, since each is mostly waited for."""
    return in_parallel(action, files) if files and files[0].is_remote else [action(file) for file in files]


def fetch_whole(files: Sequence[DataFile]) -> None:
    for_each(files, lambda file: file.with_ranges([(0, file.size)]))
