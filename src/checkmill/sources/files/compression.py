"""Compressed files, known by their first bytes and not by their names."""

import io
from typing import Any, BinaryIO

from checkmill.errors import CheckmillError, DataError

START = 4096
"""So many bytes tell what a file is."""
CODECS = {"gz": "gzip", "zst": "zstd", "bz2": "bzip2", "xz": "xz"}


def format_of(start: bytes) -> str | None:
    """The usual extension of such a file."""
    import filetype

    return filetype.guess_extension(start)  # type: ignore[no-any-return]


def codec_of(start: bytes) -> str | None:
    """ASCII is not looked up, which spares most runs an import of 4 ms, and text may start with bzip2's `BZh`."""
    found = None if start.isascii() else format_of(start)
    return found if found in CODECS else None


class Unpacked(io.RawIOBase):
    def __init__(self, packed: BinaryIO, codec: str, name: str) -> None:
        from xopen import xopen

        self._stream: Any = xopen(packed, "rb", threads=0, format=codec)
        self._fault = f"{name} is not a whole {CODECS[codec]} file: it is truncated or corrupt"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except CheckmillError:
            raise
        except Exception as error:  # each codec has its own, and some quote the bytes
            raise DataError(self._fault) from error
