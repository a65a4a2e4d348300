"""Reads CSV files: turns the rows under the header into records, and skips rows that are not data."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from streamcost.config.names import canonical
from streamcost.config.numbers import TOTAL, parse_number
from streamcost.events.records import Unreadable
from streamcost.events.table import Table
from streamcost.events.values import read_number
from streamcost.files.cells import CellParser, CellsByName, DecimalMarks, as_text
from streamcost.files.context import BATCH_BYTES, BATCH_RECORDS, EXCERPT_BYTES, RawRecords, ReadContext
from streamcost.files.dialect import Row
from streamcost.files.encoding import is_utf8, to_utf8
from streamcost.files.header import CsvHeader, find_header
from streamcost.files.lines import Line, split_lines
from streamcost.files.rows import RowSplitter
from streamcost.files.source import HEAD_BYTES, ByteSource

Rows = list[Row | Unreadable]

# The header and the dialect are found from this many lines. A row of text may take many.
_SAMPLE_LINES = 1_000
# Keeps the batches of a wide table small in memory.
_BATCH_CELLS = 100_000
# A row of units is recognised by the numbers below it: in three rows, or in two if the file ends there.
_UNITS_SAMPLE_ROWS = 4
_MIN_UNITS_SAMPLE_ROWS = 3
# How much of a skipped row a note quotes, so that it fits on a line.
_QUOTED_CHARACTERS = 80
# A Markdown code fence, or the row count that SQL clients print.
_FOOTER = re.compile(r"```|\(\d+ rows?(?: affected)?\)")
_UNIT = re.compile(r"\D{0,12}")


class CsvReader:
    """Reads a CSV file's rows as tables. A file without a header line has no records."""

    def __init__(self, source: ByteSource, context: ReadContext) -> None:
        self._source = source
        self._context = context
        header = find_header(_first_lines(source, context), context)
        self._rows = header and _DataRows(header, source, context)

    @property
    def progress(self) -> float | None:
        return self._source.progress

    def read(self) -> Iterator[RawRecords]:
        return self._rows.batches(self._source.chunks(), self._context) if self._rows else iter(())

    def preview(self) -> Iterator[RawRecords]:
        return (
            self._rows.batches(self._source.preview(), self._context.without_notes())
            if self._rows
            else iter(())
        )


class _DataRows:
    """The rows under a known header. Each call of `batches` is a pass of its own over the file."""

    def __init__(self, header: CsvHeader, source: ByteSource, context: ReadContext) -> None:
        self._header = header
        self._indexes = _column_indexes(header.names, context)
        self._width = max(self._indexes.values()) + 1
        self._verbatim = {name for name in self._indexes if canonical(name) in context.verbatim_fields()}

        def preview() -> Iterator[CellsByName]:
            for rows in self._row_batches(source.preview(), context.without_notes()):
                yield {
                    name: cells for name, cells in self._columns(rows).items() if name not in self._verbatim
                }

        self._marks = DecimalMarks(preview, header.dialect.separator, context)

    def batches(self, chunks: Iterable[bytes], context: ReadContext) -> Iterator[RawRecords]:
        names = list(self._indexes)
        parsers = {
            name: as_text if name in self._verbatim else CellParser(name, self._marks, context).values
            for name in names
        }
        for rows in self._row_batches(chunks, context):
            values = [parsers[name](cells) for name, cells in self._columns(rows).items()]
            table = Table(dict(zip(names, values, strict=False)))
            if len(table) == len(rows):
                yield table
            else:
                fields = iter(table)
                yield [row if isinstance(row, Unreadable) else next(fields) for row in rows]

    def _columns(self, rows: Rows) -> CellsByName:
        columns = list(zip(*(row for row in rows if not isinstance(row, Unreadable)), strict=False))
        return {name: columns[index] for name, index in self._indexes.items()} if columns else {}

    def _row_batches(self, chunks: Iterable[bytes], context: ReadContext) -> Iterator[Rows]:
        lines = islice(_lines(chunks, context), self._header.lines_before_data, None)
        limit = context.config.limits.record_bytes
        splitter = RowSplitter(lines, self._header.dialect, width=self._width, limit=limit)
        max_rows = min(BATCH_RECORDS, _BATCH_CELLS // self._width + 1)
        batch: Rows = []
        full_at = BATCH_BYTES
        for row in self._without_units(self._data_rows(splitter, context), context):
            if len(batch) >= max_rows or splitter.bytes_read > full_at:
                yield batch
                batch, full_at = [], splitter.bytes_read + BATCH_BYTES
            batch.append(row)
        if splitter.may_have_joined_rows:
            context.note("quotes", "quotes join lines that look like whole rows; check for a stray quote")
        if batch and _is_total(batch[-1]):
            context.note("total", f"the last row skipped as a total: {self._quoted(batch.pop(), context)}")
        yield batch

    def _data_rows(
        self, rows: Iterable[Row | Unreadable], context: ReadContext
    ) -> Iterator[Row | Unreadable]:
        header = self._header.names
        for row in rows:
            if isinstance(row, Unreadable):
                yield row
            elif not any(map(str.strip, row)) or (len(row) == 1 and _FOOTER.fullmatch(row[0])):
                continue
            elif row[-1] == header[-1] and [row[0].lstrip("\ufeff"), *row[1:]] == header:
                context.note("repeat", "a repeat of the header skipped")
            elif len(row) < self._width or any(map(str.strip, row[len(header) :])):
                detail = f"the row has {len(row)} cells, but the header has {len(header)}"
                yield Unreadable("bad_row", detail, self._text(row))
            else:
                yield row

    def _without_units(
        self, rows: Iterator[Row | Unreadable], context: ReadContext
    ) -> Iterator[Row | Unreadable]:
        start = list(islice(rows, _UNITS_SAMPLE_ROWS))
        if _is_units(start):
            context.note("units", f"the first row skipped as units: {self._quoted(start.pop(0), context)}")
        return chain(start, rows)

    def _quoted(self, row: Row | Unreadable, context: ReadContext) -> str:
        """A skipped row as a note may show it."""
        if isinstance(row, Unreadable):
            return context.quoted(row.text, *context.config.event.private)
        cells = zip(self._header.names, row, strict=False)
        row = [cell and context.shown(name, cell) for name, cell in cells]
        return repr(self._text(row)[:_QUOTED_CHARACTERS])

    def _text(self, row: Row | Unreadable) -> str:
        text = row.text if isinstance(row, Unreadable) else self._header.dialect.separator.join(row)
        return text[:EXCERPT_BYTES]


def _lines(chunks: Iterable[bytes], context: ReadContext) -> Iterator[Line]:
    return chain.from_iterable(split_lines(to_utf8(chunks, context), context.config.limits.record_bytes))


def _first_lines(source: ByteSource, context: ReadContext) -> list[str]:
    """The lines in which to look for the header."""
    wanted = _SAMPLE_LINES + (context.config.input.header_line or 0)
    lines: list[bytes] = []
    size = 0
    for line in _lines(source.preview(), context.without_notes()):
        if isinstance(line, Unreadable) and not lines:
            raise context.error(f"in the first line, {line.detail}")
        lines.append(line if isinstance(line, bytes) else b"\n")
        size += len(lines[-1])
        if len(lines) == wanted or (size > HEAD_BYTES and len(lines) > wanted - _SAMPLE_LINES + 1):
            break
    if lines and b"\0" in lines[0]:
        raise context.error("this is not text; only CSV, JSON, spreadsheets, Avro and Parquet are read")
    if lines and not is_utf8(lines[0]):
        raise context.error("not UTF-8, UTF-16 or Windows-1252; state input.encoding, or save it as UTF-8")
    return [line.decode(errors="replace") for line in lines]


def _column_indexes(header: Row, context: ReadContext) -> dict[str, int]:
    """Each column's index by its name. A name that is already taken gets the column's number added."""
    if len(header) > (limit := context.config.limits.fields):
        raise context.error(f"the header has {len(header):,} columns, more than limits.fields ({limit:,})")
    indexes: dict[str, int] = {}
    taken: set[str] = set()
    for index, name in enumerate(header):
        if not name.strip():
            if any(header[index:]):
                context.note("unnamed", f"column {index + 1} skipped, since it has no name")
            continue
        if canonical(name) in taken and canonical(name) in context.named_fields():
            raise context.error(f"two columns are named {name.strip()!r}; rename or remove one")
        while canonical(name) in taken:
            name = f"{name.strip()} {index + 1}"
            context.note("twice", f"column {index + 1} read as {name!r}, since its name is taken")
        taken.add(canonical(name))
        indexes[name] = index
    return indexes


def _is_total(row: Row | Unreadable) -> bool:
    """Whether the row is a word such as "Total", then only numbers and at least one blank."""
    if isinstance(row, Unreadable):
        return False
    word, *rest = (cell.strip() for cell in row if cell.strip())
    return bool(TOTAL.fullmatch(word)) and len(rest) + 1 < len(row) and all(map(parse_number, rest))


def _is_units(start: Rows) -> bool:
    """Whether the first row has short words above columns of numbers, and no digit anywhere."""
    rows = [row for row in start if not isinstance(row, Unreadable)]
    if (
        len(rows) < _MIN_UNITS_SAMPLE_ROWS
        or rows[0] is not start[0]
        or not all(map(_UNIT.fullmatch, rows[0]))
    ):
        return False
    return any(
        read_number(top) is None and all(map(parse_number, below)) for top, *below in zip(*rows, strict=False)
    )
