"""Reads an Avro container file as JSON records.

fastavro's own reader of these files would unpack a block of any size, and read it without limits.
"""

import bz2
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO, Any

import cramjam
import fastavro
import zstandard

from streamcost.events.connect import operand_names
from streamcost.events.parse import BadRecord
from streamcost.events.records import Unreadable
from streamcost.files.context import BATCH_BYTES, BATCH_RECORDS, RawRecord, RawRecords, ReadContext
from streamcost.files.source import ByteSource
from streamcost.schemas.avro import MISMATCH, AvroReader

MOST_BLOCK_BYTES = 64 << 20
"""The largest unpacked block, unless limits.record_bytes is more. Usual blocks are a thousandth of that."""
_MOST_EMPTY_RECORDS = 1_000_000
"""A record without fields takes no bytes, so its block's size does not bound the count."""
_MAGIC_BYTES, _MARKER_BYTES, _CHECKSUM_BYTES = 4, 16, 4
_DAMAGE = (*MISMATCH, OSError, cramjam.DecompressionError, lzma.LZMAError, zlib.error, zstandard.ZstdError)


def _unsnappy(block: bytes, most: int) -> bytes:
    packed, checksum = block[:-_CHECKSUM_BYTES], block[-_CHECKSUM_BYTES:]
    if cramjam.snappy.decompress_raw_len(packed) > most:
        return bytes(most)
    content = bytes(cramjam.snappy.decompress_raw(packed))
    if zlib.crc32(content) != int.from_bytes(checksum):
        raise ValueError("wrong checksum")
    return content


# Each codec unpacks a block up to the given number of bytes.
_CODECS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda block, most: block[:most],
    "deflate": lambda block, most: zlib.decompressobj(-zlib.MAX_WBITS).decompress(block, most),
    "snappy": _unsnappy,
    "zstandard": lambda block, most: zstandard.ZstdDecompressor().stream_reader(block).read(most),
    "bzip2": lambda block, most: bz2.BZ2Decompressor().decompress(block, most),
    "xz": lambda block, most: lzma.LZMADecompressor().decompress(block, most),
}


class AvroFileReader:
    """Reads an Avro container file block by block, within the size limits."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        self._path, self._context = source.seekable(), context
        self._most_bytes = max(MOST_BLOCK_BYTES, context.config.limits.record_bytes)
        self.progress = 0.0
        with self._opened() as file:
            header = self._header(file)
            self._marker, self._start = file.read(_MARKER_BYTES), file.tell()
            self._size = os.fstat(file.fileno()).st_size
            schema, codec = header[b"avro.schema"], header.get(b"avro.codec", b"null").decode()
        if codec not in _CODECS:
            raise context.error(f"its Avro codec {codec!r} is not one of {', '.join(_CODECS)}")
        self._unpack = _CODECS[codec]
        try:
            self._reader = AvroReader(schema, (), context.config.limits, operand_names(context.config))
        except BadRecord as fault:
            raise context.error(f"its schema cannot be used: {fault}") from None

    def read(self) -> Iterator[RawRecords]:
        for batch, position in self._batches():
            self.progress = position / self._size
            yield batch

    def preview(self) -> Iterator[RawRecords]:
        return (batch for batch, _ in self._batches())

    def _batches(self) -> Iterator[tuple[RawRecords, int]]:
        """The batches, each with the position in the file that it has reached."""
        batch: list[RawRecord] = []
        size = 0
        with self._opened() as file:
            file.seek(self._start)
            while file.tell() < self._size:
                for record in self._next_block(file):
                    batch.append(record)
                    size += len(record) if isinstance(record, bytes) else 0
                    if len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES:
                        yield batch, file.tell()
                        batch, size = [], 0
        yield batch, self._size

    def _next_block(self, file: IO[bytes]) -> Iterator[RawRecord]:
        count, content = _read_long(file), self._unpack(self._read_bytes(file), self._most_bytes + 1)
        if len(content) > self._most_bytes:
            raise self._too_large()
        if file.read(_MARKER_BYTES) != self._marker or not 0 <= count <= (
            len(content) or _MOST_EMPTY_RECORDS
        ):
            raise ValueError("not the end of a block")
        stream = BytesIO(content)
        for number in range(count):
            try:
                yield self._reader.next_json(stream)
            except BadRecord as fault:
                # Records have no separators, so the next that can be found is the next block's first.
                yield Unreadable(fault.reason, str(fault), "")
                behind = Unreadable("bad_avro", "it follows a record that cannot be read in its block", "")
                yield from (behind for _ in range(number + 1, count))
                return
        if stream.read(1):
            raise ValueError("more than the records")

    def _header(self, file: IO[bytes]) -> dict[bytes, bytes]:
        file.seek(_MAGIC_BYTES)
        header: dict[bytes, bytes] = {}
        while count := _read_long(file):
            if count < 0:  # The size of these entries follows.
                _read_long(file)
            header |= {self._read_bytes(file): self._read_bytes(file) for _ in range(abs(count))}
        return header

    def _read_bytes(self, file: IO[bytes]) -> bytes:
        if (size := _read_long(file)) > self._most_bytes:
            raise self._too_large()
        if size < 0 or len(content := file.read(size)) < size:
            raise EOFError
        return content

    def _too_large(self) -> Exception:
        return self._context.error(
            f"has an Avro block of over {self._most_bytes:,} bytes; if it is not damaged, "
            "raise limits.record_bytes to the size of its blocks"
        )

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self._path.open("rb") as file:
            try:
                yield file
            except _DAMAGE as error:
                raise self._context.error(
                    f"cannot be read as Avro: it is damaged or cut short before byte {file.tell():,}"
                ) from error


def _read_long(file: IO[bytes]) -> int:
    number: Any = fastavro.schemaless_reader(file, "long")
    return int(number)
