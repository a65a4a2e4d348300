"""Finds the header of a CSV file, below any titles, and the dialect in which to read it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from streamcost.config.names import canonical
from streamcost.config.numbers import parse_number
from streamcost.files.context import ReadContext
from streamcost.files.dialect import Dialect, Row, dialect_for

# The first wins a tie. The comma is last because it is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([^"\\\r])"?\s*', re.IGNORECASE)
# Enough for the table's rows to outnumber any titles.
_SAMPLE_ROWS = 200
# The config's field names are sought in this many rows. Further down, a match is more likely a value.
MAX_TITLE_ROWS = 30
# A header may have group names above it, and takes at most this many rows with them.
_MAX_HEADER_ROWS = 10
# A row is data if one cell in this many is a number. A header may hold a few, such as years.
_CELLS_PER_NUMBER = 3
# More words than a name has, or an end that it does not have.
_SENTENCE = re.compile(r"(?:\S+\s+){3}\S|.*\s.*[.!…]$")
# The name of a lone column has at most four words, and none of the punctuation of sentences or of code.
_NAME = re.compile(r"(?:[^\s:=;<>{}]+ +){0,3}[^\s:=;<>{}]*[^\s:=;<>{}!]")
# A table may have a few broken rows.
_RAGGED_SHARE = 0.25


@dataclass(frozen=True)
class CsvHeader:
    """A CSV file's dialect, its column names, and the number of lines above its data."""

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
    def number_count(self) -> int:
        return sum(parse_number(cell) is not None for cell in self.filled)

    def matches(self, names: set[str]) -> int:
        """How many of these canonical names the row holds."""
        return len(names.intersection(map(canonical, self.cells)))


def find_header(lines: list[str], context: ReadContext) -> CsvHeader | None:
    """The header among the first lines of a file, or None if they are all blank."""
    stated, names = context.config.input, context.named_fields()
    hint = _EXCEL_SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    skipped = stated.header_line - 1 if stated.header_line else int(bool(hint))
    separator = stated.separator or (hint[1] if hint else None)
    if separator in ('"', "\\", "\r", "\n"):
        raise context.error(f"input.separator cannot be {separator!r}")

    body = lines[skipped:]
    dialect = dialect_for(separator, body) if separator else _best_dialect(body, names)
    rows = _sample(body, dialect)
    if not rows:
        if stated.header_line:
            raise context.error(f"there is nothing at input.header_line = {stated.header_line}")
        return None

    header = rows[0] if stated.header_line else _header_row(rows, names)
    line = skipped + header.last_line
    is_guessed = not (stated.header_line or header.matches(names))
    if is_guessed and _is_running_text(header, rows, lines[line - 1], dialect):
        raise context.error(
            "this seems to be running text, and no table; if it is one with no header, add a line of names, "
            "and otherwise state input.header_line"
        )
    if is_guessed and _holds_values(header, rows):
        raise context.error(
            f"there seems to be no header: line {line} holds values where the names of the columns "
            "should be; add a line of names, or state input.header_line"
        )
    if header is not rows[0]:
        context.note("header", f"names taken from line {line}; input.header_line can say otherwise")
    context.detected["separator"].add(dialect.separator)
    context.detected["header_line"].add(line if header is not rows[0] and _is_one_line(header) else 1)
    return CsvHeader(dialect, header.cells, line)


def _is_one_line(row: _SampleRow) -> bool:
    return not any("\n" in cell or "\r" in cell for cell in row.cells)


def _is_running_text(header: _SampleRow, rows: list[_SampleRow], line: str, dialect: Dialect) -> bool:
    """Whether the lines are prose, a log or code, in which a separator is only punctuation.

    `line` is the header as written.
    """
    # Titles are no misfits, unless they are very many or there is no data.
    place = rows.index(header)
    others = rows[min(place, MAX_TITLE_ROWS) :] if header is not rows[-1] else rows
    width = len(header.cells)
    misfits = sum(len(row.cells) < len(header.filled) or any(row.cells[width:]) for row in others) / len(
        others
    )
    if width == 1:
        return misfits > _RAGGED_SHARE or not _NAME.fullmatch(header.filled[0])
    if dialect.separator in "\t|" or re.search(rf"{re.escape(dialect.separator)}[^\s0-9]", line):
        return misfits > 2 * _RAGGED_SHARE  # Punctuation would have a space after it.
    is_sentence = any(map(_SENTENCE.match, header.filled)) and line.rstrip().endswith((".", "!"))
    return misfits > _RAGGED_SHARE or is_sentence


def _holds_values(header: _SampleRow, rows: list[_SampleRow]) -> bool:
    """Whether many of the row's cells are numbers, or most are like the cells below them."""
    if _CELLS_PER_NUMBER * header.number_count >= len(header.filled):
        return True
    below = [row.cells for row in rows if row.last_line > header.last_line and row.cells != header.cells]
    alike = sum(
        _is_like(cell.strip(), [row[index].strip() for row in below if index < len(row)])
        for index, cell in enumerate(header.cells)
        if cell.strip()
    )
    return alike > len(header.filled) / 2


def _is_like(cell: str, column: list[str]) -> bool:
    """Whether the column repeats the cell, but for its digits, or both are sentences."""
    if _SENTENCE.match(cell):
        return sum(bool(_SENTENCE.match(other)) for other in column) > len(column) / 2
    return _shape(cell) in map(_shape, column)


def _shape(cell: str) -> str:
    return re.sub(r"[0-9]+", "0", cell)


def _best_dialect(lines: list[str], names: set[str]) -> Dialect:
    """The dialect that reveals most of the config's names, then has most rows of one width, then is widest.

    A general detector such as clevercsv can prefer the commas in values like "Doe, J" to the real
    separator, even where the header has no comma.
    """

    def score(dialect: Dialect) -> tuple[int, int, int]:
        rows = _sample(lines, dialect)
        width = _usual_width(rows)
        if width == 1:
            return 0, 0, 0
        matches = (row.matches(names) for row in rows[:MAX_TITLE_ROWS] if len(row.cells) > 1)
        return max(matches, default=0), sum(len(row.cells) == width for row in rows), width

    best = max((dialect_for(separator, lines) for separator in _SEPARATORS), key=score)
    # A single column is read with commas, so that a stray tab or semicolon does not split a value.
    return best if any(score(best)) else dialect_for(",", lines)


def _sample(lines: list[str], dialect: Dialect) -> list[_SampleRow]:
    """The first rows that are not blank."""
    lines_read = 0

    def counted(line: str) -> str:
        nonlocal lines_read
        lines_read += 1
        return line

    rows = dialect.rows(map(counted, lines), strict=False)
    sample = (_SampleRow(cells, lines_read) for cells in rows)
    return list(islice((row for row in sample if any(map(str.strip, row.cells))), _SAMPLE_ROWS))


def _usual_width(rows: list[_SampleRow]) -> int:
    """The row width that accounts for the most cells."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: widths[width] * width, default=1)


def _header_row(rows: list[_SampleRow], names: set[str]) -> _SampleRow:
    """The first row that spans the table, unless it only groups the names in a row below."""
    width = _usual_width(rows)
    most_filled = max(len(row.filled) for row in rows if len(row.cells) == width)
    spanning = [
        row
        for row in rows
        if (len(row.filled) > most_filled / 2 and len(row.cells) >= width - 1) or row.matches(names) > 1
    ]
    header = spanning[0]
    for below in spanning[1:_MAX_HEADER_ROWS]:
        more_names = below.matches(names) - header.matches(names)
        # A spreadsheet saves a merged cell as its text followed by blanks.
        has_gaps = not all(header.cells[1 : len(below.filled)]) and len(below.filled) > len(header.filled)
        is_grouped = has_gaps and more_names >= 0 and below is spanning[1]
        if not below.number_count and (more_names > 1 or is_grouped):
            header = below
    return header
