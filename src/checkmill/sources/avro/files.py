"""Avro's container files, whose blocks fastavro finds and unpacks."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from typing import Any, BinaryIO

import fastavro
import pyarrow as pa
from fastavro.schema import SchemaParseException, UnknownType

from checkmill.errors import DataError
from checkmill.sources.avro.types import AvroType, parse_avro
from checkmill.sources.avro.values import Resolution, decoder
from checkmill.sources.files.datafile import DataFile

_CODECS = ("null", "deflate", "snappy", "zstandard", "bzip2", "xz")
_SYNC_SIZE, _CHECKSUM_SIZE = 16, 4
_MOST_ROWS, _MOST_BYTES = 60_000, 8_000_000
_LARGEST_BLOCK = 128_000_000


class AvroFile:
    def __init__(self, file: DataFile) -> None:
        self.name, self._path = file.name, file.path
        with self._opened() as (_, blocks):
            if blocks.codec not in _CODECS:
                codec = f"{blocks.codec!r:.40}"
                raise DataError(f"{self.name} has the codec {codec}, which is not one of {', '.join(_CODECS)}")
        try:
            self.type = _record_type(blocks.metadata["avro.schema"])
        except (ValueError, RecursionError) as error:
            raise DataError(f"the schema of {self.name} cannot be used: {error}") from error

    def arrays(self, fitting: Resolution) -> Iterator[pa.Array]:
        """All its records, some thousands at a time."""
        decode, size = decoder(AvroType("array", members=(self.type,))), 0
        records: list[Any] = []
        with self._opened() as (content, blocks):
            end = self._path.stat().st_size
            while (start := content.tell()) < end:
                try:
                    block = _next_block(content, blocks)
                    records += map(fitting, decode(block)) if fitting.change else decode(block)
                    size += len(block)
                    if len(records) >= _MOST_ROWS or size >= _MOST_BYTES or content.tell() == end:
                        yield fitting.array(records)
                        records, size = [], 0
                except ValueError as error:
                    raise DataError(f"{self.name} cannot be read at the block at byte {start:,}: {error}") from None

    @contextmanager
    def _opened(self) -> Iterator[tuple[BinaryIO, Any]]:
        try:
            with self._path.open("rb") as content:
                if not fastavro.is_avro(content):
                    raise DataError(f"{self.name} is not an Avro file" if content.tell() else f"{self.name} is empty")
                content.seek(0)
                try:
                    # With any schema to read by, it lets the invalid defaults of old writers pass.
                    blocks = fastavro.block_reader(content, "null")
                except (SchemaParseException, UnknownType) as error:
                    raise DataError(f"the schema of {self.name} cannot be used: {error!r:.200}") from error
                except Exception as error:  # bytes that are not Avro cause many kinds
                    raise DataError(f"{self.name} is cut short or corrupt in its header") from error
                yield content, blocks
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror}") from error


def _next_block(content: BinaryIO, blocks: Any) -> bytes:
    """Its records, encoded as one array so that one call decodes them."""
    too_large = f"larger than the limit of {_LARGEST_BLOCK // 10**6} MB; write smaller blocks"
    try:
        block = next(blocks)
    except MemoryError:
        raise ValueError(f"it is corrupt, or {too_large}") from None
    except Exception:
        raise ValueError("it is cut short or corrupt") from None
    if len(unpacked := block.bytes_.getvalue()) > _LARGEST_BLOCK:
        raise ValueError(f"it is {too_large}")
    if blocks.codec == "snappy":  # fastavro skips the checksum, and would give changed values
        content.seek(-_CHECKSUM_SIZE - _SYNC_SIZE, 1)
        if not content.read(_CHECKSUM_SIZE + _SYNC_SIZE).startswith(zlib.crc32(unpacked).to_bytes(_CHECKSUM_SIZE)):
            raise ValueError("its checksum is wrong")
    fastavro.schemaless_writer(count := BytesIO(), "long", block.num_records)
    return b"".join([count.getvalue(), unpacked, b"\0" if block.num_records else b""])


@lru_cache(maxsize=16)
def _record_type(schema: str) -> AvroType:
    return parse_avro(json.loads(schema)).as_record()
