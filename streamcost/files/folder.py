"""Reads a folder of part files, as Spark and Hive write them, as one file."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import msgspec

from streamcost.errors import InputError
from streamcost.events.records import Fields
from streamcost.events.table import Table
from streamcost.files.context import FormatReader, RawRecord, RawRecords, ReadContext
from streamcost.files.source import ByteSource

ReaderFactory = Callable[[ByteSource, ReadContext], FormatReader]

# Spark and Hive skip such names too: _SUCCESS, _temporary, .part-00000.crc.
_HIDDEN = ("_", ".")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These tables keep replaced rows in old files, and only their logs say which files count.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class FolderReader:
    """Reads a folder's part files one at a time.

    A subfolder such as `day=2026-01-05` gives its records that field.
    """

    def __init__(self, folder: Path, reader_for: ReaderFactory, context: ReadContext) -> None:
        self._folder = folder
        self._reader_for = reader_for
        self._context = context
        self._parts = _parts_of(folder)
        self._parts_read = 0.0

    @property
    def progress(self) -> float:
        return self._parts_read / len(self._parts)

    def read(self) -> Iterator[RawRecords]:
        for number, part in enumerate(self._parts):
            for batch, share in self._batches(part, self._context):
                self._parts_read = number + share
                yield batch
        self._parts_read = len(self._parts)

    def preview(self) -> Iterator[RawRecords]:
        for part in self._parts:
            yield from (batch for batch, _ in self._batches(part, self._context.without_notes()))

    def first_batches(self) -> Iterator[RawRecords]:
        """The start of each part that has records."""
        for part in self._parts:
            for batch, _ in self._batches(part, self._context.without_notes()):
                yield batch
                break

    def _batches(self, part: Path, context: ReadContext) -> Iterator[tuple[RawRecords, float]]:
        """Each batch of a part, with the share of the part that has then been read."""
        partition = _partition_fields(part)
        with ExitStack() as stack:
            source = ByteSource(self._folder / part, stack)
            reader = self._reader_for(source, replace(context, name=f"{context.name}/{source.name}"))
            for batch in filter(None, reader.read()):
                yield _with_fields(batch, partition) if partition else batch, reader.progress or 0.0


def _parts_of(folder: Path) -> list[Path]:
    """The paths within the folder, in the order of their names."""
    for log, kind in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise InputError(f"{folder} is a table in {kind} format; export it as plain Parquet files")
    try:
        parts = [path.relative_to(folder) for path in _files_in(folder)]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if not parts:
        raise InputError(f"cannot read {folder}: the folder holds no part files")
    if other := next((part for part in parts if part.suffix.lower() != parts[0].suffix.lower()), None):
        raise InputError(f"{folder} holds files of several kinds, such as {parts[0]} and {other}; name one")
    return parts


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=natural_order):
        if path.name.startswith(_HIDDEN) and not (path.is_dir() and "=" in path.name):
            continue
        if path.is_dir():
            yield from _files_in(path)
        elif path.stat().st_size:
            yield path


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts month=2 before month=10."""
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path.name


def _partition_fields(part: Path) -> Fields:
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def _with_fields(batch: RawRecords, fields: Fields) -> RawRecords:
    """Add the fields to each record, unless it has them itself."""
    if isinstance(batch, Table):
        return Table({name: [value] * len(batch) for name, value in fields.items()} | batch.columns)
    opening = msgspec.json.encode(fields).removesuffix(b"}") + b","

    def extended(record: RawRecord) -> RawRecord:
        if isinstance(record, bytes) and re.match(rb'\{\s*"', record):
            return opening + record[1:]
        return fields | record if isinstance(record, dict) else record

    return list(map(extended, batch))
