"""Compressed files, known by their first bytes and not by their names."""

import io
import re
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from checkmill.errors import CheckmillError, DataError

MAGIC_SIZE = 10


class Codec(NamedTuple):
    name: str
    magic: bytes
    unpack: Callable[[BinaryIO], Any]
    """Gives a file, which raises where the stream is cut short."""


def _gzip(packed: BinaryIO) -> Any:
    import gzip

    return gzip.open(packed)


def _zstd(packed: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(packed, "zstd")


def _bzip2(packed: BinaryIO) -> Any:
    import bz2

    return bz2.open(packed)


def _xz(packed: BinaryIO) -> Any:
    import lzma

    return lzma.open(packed)


_CODECS = (
    Codec("gzip", rb"\x1f(?:\x8b|\Z)", _gzip),
    Codec("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd),  # the second starts a frame to be skipped
    Codec("bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", _bzip2),
    Codec("xz", rb"\xfd7zXZ\0", _xz),
)


def codec_of(start: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, start)), None)


class Unpacked(io.RawIOBase):
    def __init__(self, packed: BinaryIO, codec: Codec, name: str) -> None:
        self._stream, self._codec, self._name = codec.unpack(packed), codec, name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except CheckmillError:
            raise
        except Exception as error:  # each codec has its own, and some quote the bytes
            raise DataError(
                f"{self._name} is not a whole {self._codec.name} file: it is truncated or corrupt"
            ) from error
