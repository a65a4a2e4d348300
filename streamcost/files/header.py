"""How a table is laid out: its separator, and which line holds the names of its columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from streamcost.config.names import canonical
from streamcost.files.context import ReadContext
from streamcost.files.numbers import parse_number
from streamcost.files.rows import Dialect, Row

# On a tie the first wins: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=([^"\\\r])"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class CsvHeader:
    dialect: Dialect
    names: Row
    lines_before_data: int


@dataclass(frozen=True)
class _SampleRow:
    cells: Row
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def numbers(self) -> int:
        return sum(parse_number(cell) is not None for cell in self.filled)

    def known(self, names: set[str]) -> int:
        return len(names.intersection(map(canonical, self.cells)))


def find_header(lines: list[str], context: ReadContext) -> CsvHeader | None:
    """The layout that the first lines of a file show, or None if they are all blank."""
    stated, names = context.config.input, context.named_fields()
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    skipped = stated.header_line - 1 if stated.header_line else int(bool(hint))
    separators = stated.separator or (hint[1] if hint else _SEPARATORS)

    if separators in ('"', "\\", "\r", "\n"):
        raise context.error(f"input.separator cannot be {separators!r}")
    samples = {Dialect(mark): _sample(lines, skipped, Dialect(mark)) for mark in separators}
    dialect = max(samples, key=lambda option: _fit(samples[option], names))
    if _usual_width(samples[dialect]) == 1 and len(separators) > 1:
        dialect = Dialect(",")
    rows = samples[dialect]
    if _escapes_quotes(lines[skipped:], dialect):
        dialect = Dialect(dialect.separator, escape="\\")
        rows = _sample(lines, skipped, dialect)
    if not rows:
        if stated.header_line:
            raise context.error(f"there is nothing at input.header_line = {stated.header_line}")
        return None

    header = rows[0] if stated.header_line else _header(rows, names, context)
    if header is not rows[0]:
        context.note(
            "header", f"names taken from line {header.last_line}; input.header_line can say otherwise"
        )
    return CsvHeader(dialect, header.cells, header.last_line)


def _sample(lines: list[str], skipped: int, dialect: Dialect) -> list[_SampleRow]:
    lines_read = skipped

    def counted(line: str) -> str:
        nonlocal lines_read
        lines_read += 1
        return line

    rows = dialect.rows(map(counted, lines[skipped:]), strict=False)
    sample = (_SampleRow(cells, lines_read) for cells in rows)
    return list(islice((row for row in sample if any(map(str.strip, row.cells))), _SAMPLE_ROWS))


def _usual_width(rows: list[_SampleRow]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: widths[width] * width, default=1)


def _fit(rows: list[_SampleRow], names: set[str]) -> tuple[int, int, int]:
    """The right separator brings out the config's names, and gives rows of one width."""
    width = _usual_width(rows)
    known = max((row.known(names) for row in rows[:30] if len(row.cells) > 1), default=0)
    return known, sum(len(row.cells) == width > 1 for row in rows), width


def _escapes_quotes(lines: list[str], dialect: Dialect) -> bool:
    r"""Whether a quote inside a value is written \" as MySQL and Spark do, and not doubled."""

    def parses(candidate: Dialect) -> bool:
        try:
            for _ in candidate.rows(lines, strict=True):
                pass
        except csv.Error as error:
            return "end of data" in str(error)  # the sample may end inside a value
        return True

    escaped = any('\\"' in line for line in lines)
    return escaped and not parses(dialect) and parses(Dialect(dialect.separator, escape="\\"))


def _header(rows: list[_SampleRow], names: set[str], context: ReadContext) -> _SampleRow:
    """The first row that spans the table, unless it only groups the names in the row below."""
    width = _usual_width(rows)
    most_filled = max(len(row.filled) for row in rows if len(row.cells) == width)
    spanning = [
        row
        for row in rows
        if (2 * len(row.filled) > most_filled and len(row.cells) >= width - 1) or row.known(names) > 1
    ]
    header = spanning[0]
    for below in spanning[1:10]:
        more_names = below.known(names) - header.known(names)
        has_gaps = not all(header.cells[1 : len(below.filled)]) and len(below.filled) > len(header.filled)
        if not below.numbers and (more_names > 1 or (has_gaps and more_names >= 0 and below is spanning[1])):
            header = below
    if not header.known(names) and 3 * header.numbers >= len(header.filled):
        raise context.error(
            f"line {header.last_line} holds values where the names of the columns should be; "
            "add a line of names, or state input.header_line"
        )
    return header
