"""Reads a Parquet file as tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamcost.config.names import canonical
from streamcost.events.table import Table
from streamcost.files.arrow import is_number, table_of
from streamcost.files.context import BATCH_BYTES, BATCH_RECORDS, RawRecords, ReadContext
from streamcost.files.source import CHUNK_BYTES, ByteSource

# A repeated number is stored in a few bits, but can take about this much once it is decoded.
_FIELD_BYTES = 50


class ParquetReader:
    """Reads Parquet a batch at a time, so that memory does not grow with the size of a row group."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        self._path = source.seekable()
        self._context = context
        self._rows_read = 0
        with self._opened() as file:
            self._rows = file.metadata.num_rows
            categories = _numeric_categoricals(file.schema_arrow)
        context.categories.update(categories)
        for name in categories:
            if canonical(name) not in context.named_fields():
                context.note(
                    f"category {name}",
                    f"{name!r} read as pandas' category; for other input, list it in event.categories",
                )

    @property
    def progress(self) -> float:
        return self._rows_read / self._rows if self._rows else 1.0

    def read(self) -> Iterator[RawRecords]:
        for batch in self.preview():
            self._rows_read += len(batch)
            yield batch

    def preview(self) -> Iterator[RawRecords]:
        with self._opened() as file:
            int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
            for batch in file.iter_batches(_batch_rows(file.metadata), use_threads=False):
                yield _with_nanoseconds(table_of(batch), int96)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            # With a buffer, pages are read one by one; without, a whole row group at a time.
            with (
                self._path.open("rb") as raw,
                # In nanoseconds, which is the default, a year past 2262 wraps around.
                pq.ParquetFile(
                    raw, buffer_size=CHUNK_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
                ) as file,
            ):
                yield file
        except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
            raise self._context.error(f"cannot be read as Parquet: {error}") from error


def _numeric_categoricals(schema: Any) -> list[str]:
    """The columns of numbers that were categoricals in pandas. Only its own metadata says so."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    names = {column.get("field_name") for column in columns if column.get("pandas_type") == "categorical"}
    return [column.name for column in schema if column.name in names and is_number(column.type)]


def _with_nanoseconds(table: Table, names: list[str]) -> Table:
    """Pad INT96 times to nine decimals, as in the records by which a stored state recognises a file."""
    columns = table.columns
    padded = {name: [time and f"{time}000" for time in columns[name]] for name in names if name in columns}
    return Table(columns | padded)


def _batch_rows(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size / group.num_rows for group in groups if group.num_rows), default=1)
    row_bytes += _FIELD_BYTES * metadata.num_columns
    return max(1, min(BATCH_RECORDS, int(BATCH_BYTES / row_bytes)))
