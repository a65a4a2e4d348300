"""Opens a file of any supported format as a sequence of records."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, count, islice, repeat
from pathlib import Path

from streamcost.config.settings import Config, LabelSource
from streamcost.events.records import Record
from streamcost.events.table import Table, TableRecords
from streamcost.files.context import FormatReader, RawRecord, RawRecords, ReadContext
from streamcost.files.csv_text import CsvReader
from streamcost.files.dates import resolve_dates
from streamcost.files.json_text import JsonReader, is_json
from streamcost.files.source import ByteSource
from streamcost.schemas.extras import needing_extra


class RecordFile:
    """A file's records, read once from start to end."""

    def __init__(self, source: ByteSource, reader: FormatReader, context: ReadContext) -> None:
        self._source = source
        self._reader = reader
        self._context = context

    def batches(self) -> Iterator[Sequence[Record]]:
        """The records in order, with offsets that count from 0."""
        name, labels, offset = self._source.name, self._context.labels, 0
        for values in chain(self._first_batch, self._raw_batches):
            if isinstance(values, Table):
                yield TableRecords(name, offset, values, labels)
            else:
                yield list(map(Record, repeat(name), count(offset), values, repeat(None), repeat(labels)))
            offset += len(values)

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, where its size is known."""
        return self._reader.progress

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of the first record, which stays the same as the file grows. None for a pipe.

        A replay stores its position under it, so it is part of the state format.
        """
        if not self._source.is_regular:
            return None
        values = self._first_batch[0] if self._first_batch else []
        # A comment or a code fence at the top may be the same in every export.
        first = next(filter(_holds_fields, values), list(values[:1]))
        return hashlib.sha256(ascii(first).encode()).hexdigest()

    @property
    def notes(self) -> list[str]:
        """What has been guessed or skipped so far."""
        return list(self._context.notes.values())

    @cached_property
    def _raw_batches(self) -> Iterator[RawRecords]:
        return resolve_dates(filter(None, self._reader.read()), self._reader.preview, self._context)

    @cached_property
    def _first_batch(self) -> list[RawRecords]:
        return list(islice(self._raw_batches, 1))


@contextmanager
def open_records(path: Path, config: Config, *, labels: LabelSource | None = None) -> Iterator[RecordFile]:
    """Open CSV, JSON or Parquet, told apart by content. The path "-" is standard input."""
    with ExitStack() as stack:
        source = ByteSource(path, stack)
        context = ReadContext(source.name, config, labels)
        yield RecordFile(source, _reader_for(source, context), context)


def _holds_fields(value: RawRecord) -> bool:
    return value.startswith(b"{") if isinstance(value, bytes) else isinstance(value, dict)


def _reader_for(source: ByteSource, context: ReadContext) -> FormatReader:
    if source.head.startswith(b"PAR1") and b"\0" in source.head:
        from streamcost.files.parquet import ParquetReader  # pyarrow is slow to import

        return ParquetReader(source, context)
    if source.head.startswith(b"Obj\x01"):
        with needing_extra("avro"):
            from streamcost.files.avro import AvroFileReader
        return AvroFileReader(source, context)
    return JsonReader(source, context) if is_json(source, context) else CsvReader(source, context)
