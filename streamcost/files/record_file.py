"""Opens a file of any supported format as a sequence of records."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count, repeat
from pathlib import Path

from streamcost.config.settings import Config, LabelSource
from streamcost.events.records import Record
from streamcost.events.table import Table, TableRecords
from streamcost.events.traits import ColumnTraits
from streamcost.files.context import FormatReader, RawRecord, RawRecords, ReadContext
from streamcost.files.dates import resolve_dates
from streamcost.files.folder import FolderReader
from streamcost.files.formats import reader_for
from streamcost.files.mail_folder import MailFolderReader, is_mail_folder
from streamcost.files.order import TimeOrder
from streamcost.files.source import ByteSource, display_name
from streamcost.files.traits import traits_of_file


class RecordFile:
    """A file's records, read once from start to end."""

    def __init__(self, reader: FormatReader, context: ReadContext, *, is_pipe: bool = False) -> None:
        self._reader = reader
        self._context = context
        self._is_pipe = is_pipe
        self._order: TimeOrder | None = None
        self._peeked: deque[RawRecords] = deque()

    def batches(self) -> Iterator[Sequence[Record]]:
        """The records in order, with offsets that count from 0."""
        name, labels, offset = self._context.name, self._context.labels, 0
        for values in _drained(self._peeked, self._raw_batches):
            if isinstance(values, Table):
                yield TableRecords(name, offset, values, labels)
            else:
                yield list(map(Record, repeat(name), count(offset), values, repeat(None), repeat(labels)))
            offset += len(values)

    def put_oldest_first(self) -> bool:
        """Before reading: sort a file in falling time order, or a folder whose parts overlap in time.

        Returns whether the records will be sorted. Their offsets and the fingerprint then follow that order.
        """
        order = TimeOrder(self._context)
        if falling := order.is_falling(self._peek()):
            cause = "its times fall"
        elif isinstance(self._reader, FolderReader) and order.parts_overlap(self._reader.first_batches()):
            cause = "its parts overlap in time"
        else:
            return False
        self._context.note(
            "order", f"{cause}, so it was replayed oldest first; positions count in that order"
        )
        self._raw_batches = order.oldest_first(_drained(self._peeked, self._raw_batches), falling=falling)
        self._order, self._peeked = order, deque()
        vars(self).pop("fingerprint", None)
        return True

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, where its size is known."""
        return (self._order or self._reader).progress

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of the first record, which stays the same as the file grows. None for a pipe.

        A replay stores its position under it, so it is part of the state format.
        """
        if self._is_pipe:
            return None
        values = next(self._peek(), [])
        # A comment or a code fence at the top may be the same in every export.
        first = next(filter(_holds_fields, values), list(values[:1]))
        return hashlib.sha256(ascii(first).encode()).hexdigest()

    @cached_property
    def traits(self) -> ColumnTraits:
        """Before reading: what the first records show about the columns, for the decoder."""
        return traits_of_file(next(self._peek(), []), self._context)

    @property
    def notes(self) -> list[str]:
        """Notes on what has been guessed or skipped so far."""
        return list(self._context.notes.values())

    @property
    def detected(self) -> dict[str, set[str | int]]:
        """The ways in which the file has so far turned out to be written, by the keys of [input]."""
        return dict(self._context.detected)

    @cached_property
    def _raw_batches(self) -> Iterator[RawRecords]:
        return resolve_dates(filter(None, self._reader.read()), self._reader.preview, self._context)

    def _peek(self) -> Iterator[RawRecords]:
        """The batches from the start. Those that are taken are kept for `batches`."""
        yield from list(self._peeked)
        for batch in self._raw_batches:
            self._peeked.append(batch)
            yield batch


@contextmanager
def open_records(path: Path, config: Config, *, labels: LabelSource | None = None) -> Iterator[RecordFile]:
    """Open a file, whose format is told by its content. The path "-" is standard input.

    A folder is read as its files, one after the other, and a folder of mail in order of time.
    """
    if path != Path("-") and path.is_dir():
        context = ReadContext(display_name(path), config, labels)
        holds_mail = is_mail_folder(path)
        reader = MailFolderReader(path, context) if holds_mail else FolderReader(path, reader_for, context)
        yield RecordFile(reader, context)
        return
    with ExitStack() as stack:
        source = ByteSource(path, stack)
        context = ReadContext(source.name, config, labels)
        yield RecordFile(reader_for(source, context), context, is_pipe=not source.is_regular)


def _drained(peeked: deque[RawRecords], rest: Iterator[RawRecords]) -> Iterator[RawRecords]:
    while peeked:
        yield peeked.popleft()
    yield from rest


def _holds_fields(value: RawRecord) -> bool:
    return value.startswith(b"{") if isinstance(value, bytes) else isinstance(value, dict)
