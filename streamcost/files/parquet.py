"""Reads the rows of a Parquet file as dicts of the values that JSON has."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from streamcost.files.context import BATCH_BYTES, BATCH_RECORDS, RawRecords, ReadContext
from streamcost.files.source import CHUNK_BYTES, ByteSource

# A repeated number is stored in a few bits, but takes about this much in every row's dict.
_FIELD_BYTES = 50


class ParquetReader:
    """Reads a batch at a time, so that memory does not grow with the size of a row group."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        self._path = source.seekable()
        self._context = context
        self._rows_read = 0
        with self._opened() as file:
            self._rows = file.metadata.num_rows
            # pandas saves an unnamed index as such a column, which is not one of the user's fields.
            self._names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    @property
    def progress(self) -> float:
        return self._rows_read / self._rows if self._rows else 1.0

    def read(self) -> Iterator[RawRecords]:
        for batch in self.preview():
            self._rows_read += len(batch)
            yield batch

    def preview(self) -> Iterator[RawRecords]:
        with self._opened() as file:
            for batch in file.iter_batches(_batch_rows(file.metadata), use_threads=False):
                columns = [_json_values(batch.column(name)) for name in self._names]
                yield list(map(dict, map(zip, repeat(self._names), zip(*columns, strict=True))))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            # With a buffer, pages are read one by one; without, a whole row group at a time.
            with (
                self._path.open("rb") as raw,
                pq.ParquetFile(raw, buffer_size=CHUNK_BYTES, pre_buffer=False) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
            raise self._context.error(f"cannot be read as Parquet: {error}") from error


def _batch_rows(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size / group.num_rows for group in groups if group.num_rows), default=1)
    row_bytes += _FIELD_BYTES * metadata.num_columns
    return max(1, min(BATCH_RECORDS, int(BATCH_BYTES / row_bytes)))


def _json_values(column: Any) -> list[Any]:
    """An Arrow column as a list. Times become ISO strings, durations seconds, and NaN None."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _json_values(column.dictionary_decode())
    if pa.types.is_timestamp(kind):
        return _json_values(column.cast(pa.timestamp(kind.unit)).cast(pa.string()))  # in UTC
    if pa.types.is_date(kind) or pa.types.is_time(kind):
        return _json_values(column.cast(pa.string()))
    if pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return [ticks and ticks / per_second for ticks in column.cast(pa.int64()).to_pylist()]

    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(kind):
        if column.null_count or not math.isfinite(sum(values)):
            return [value if value is not None and math.isfinite(value) else None for value in values]
        return values
    if pa.types.is_decimal(kind):
        return [None if value is None else float(value) if kind.scale else int(value) for value in values]
    if pa.types.is_primitive(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return values
    if pa.types.is_map(kind):
        values = [None if pairs is None else dict(pairs) for pairs in values]
    return [
        _text(value) if isinstance(value, bytes) else msgspec.to_builtins(value, str_keys=True, enc_hook=str)
        for value in values
    ]


def _text(value: bytes) -> str:
    """Binary as text: UTF-8 where it is valid, as older writers store strings, and otherwise hex."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()
