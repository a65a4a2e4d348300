"""A table's cells to values, a column at a time. What one cell leaves open, its neighbours settle."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import msgspec

from streamcost.errors import InputError
from streamcost.events.values import read_number
from streamcost.files.context import ReadContext
from streamcost.files.numbers import WrittenNumber, parse_number

Cell = str | int | float | None
CellsByName = dict[str, Sequence[str]]

_SAMPLE_CELLS = 100
_PLAIN_CHARACTERS = b"0123456789+-.,eE\n"
_PADDED = re.compile(r"0[0-9]+")


class AmbiguousNumber(InputError):
    """The whole file leaves the decimal mark open."""


def as_text(cells: Sequence[str]) -> Sequence[Cell]:
    return [cell.strip().strip("\0") or None for cell in cells]


class DecimalMarks:
    """Whether 1,234 is a thousand and more, or one and a bit."""

    def __init__(
        self, preview: Callable[[], Iterator[CellsByName]], separator: str, context: ReadContext
    ) -> None:
        self._preview = preview
        self._separator = separator
        self._context = context

    def of(self, name: str, example: str) -> str:
        """The decimal mark of a column in which `example` could be read either way."""
        if stated := self._context.config.input.decimal:
            return stated
        if name in self._at_start:
            return self._at_start[name]
        marks = set(self._at_start.values())
        # Programs write 1.234 too: mostly between commas, and hardly ever between semicolons.
        has_point = "," not in example
        if has_point and self._separator == "," and marks != {","}:
            return "."
        if len(marks := marks or set(self._anywhere.values())) == 1:
            return marks.pop()
        if has_point and not marks and self._separator != ";":
            return "."
        raise AmbiguousNumber(
            f"{self._context.name}: nothing says whether {example!r} in the column {name!r} has a decimal "
            'or a thousands mark; state input.decimal = "." or ","'
        )

    @cached_property
    def _at_start(self) -> dict[str, str]:
        return _shown_marks(next(self._preview(), {}))

    @cached_property
    def _anywhere(self) -> dict[str, str]:
        return next(filter(None, map(_shown_marks, self._preview())), {})


class CellParser:
    """Gives numbers once most of its different values are numbers. Anything else stays as written."""

    def __init__(self, name: str, marks: DecimalMarks, context: ReadContext) -> None:
        self._name = name
        self._marks = marks
        self._context = context
        self._mark: str | None = context.config.input.decimal
        self._unit: str | None = None
        self._holds_numbers = False

    def values(self, cells: Sequence[str]) -> Sequence[Cell]:
        self._holds_numbers = self._holds_numbers or _holds_numbers(cells)
        if not self._holds_numbers:
            return as_text(cells)
        return self._plain_numbers(cells) or [cell and self._number(str(cell)) for cell in as_text(cells)]

    def _plain_numbers(self, cells: Sequence[str]) -> list[Cell] | None:
        """All cells in one call, if they are bare digits with one kind of decimal mark."""
        text = "\n".join(cells).encode()
        marks = [mark for mark in ".," if mark.encode() in text]
        if len(marks) > 1 or text.translate(None, _PLAIN_CHARACTERS):
            return None
        if marks and self._mark is None:
            for cell in cells:
                if marks[0] in cell:
                    self._number(cell)
                    break
        if marks and marks[0] != self._mark:
            return None
        if "" in cells:
            text = "\n".join([cell or "null" for cell in cells]).encode()
        with suppress(msgspec.DecodeError):
            numbers: list[Cell] = msgspec.json.decode(b"[%s]" % text.replace(b",", b".").replace(b"\n", b","))
            if len(numbers) == len(cells):
                return numbers
        return None

    def _number(self, cell: str) -> Cell:
        number = parse_number(cell)
        if number and number.unit and self._unit is None:
            self._unit = number.unit
            if not number.has_known_unit:
                self._context.note(
                    f"unit {self._name}",
                    f"the column {self._name!r} read as numbers in {number.unit!r}; "
                    "event.categories can say otherwise",
                )
        if number is None or number.unit not in ("", self._unit):
            return self._no_number(cell)
        if _PADDED.fullmatch(cell):
            return cell  # it still reads as a number, and may be the key "0742" of a cost table
        values = number.values
        if len(values) == 1:
            (mark,) = values
            if self._context.config.input.decimal not in (None, mark):
                return self._no_number(cell)
            if self._settle(self._mark or mark) != mark:
                self._context.note(
                    f"marks {self._name}",
                    f"the column {self._name!r} has both decimal marks, as in {cell!r}; where a cell could "
                    f"be either, {self._mark!r} was taken. input.decimal can say otherwise",
                )
            return values[mark]
        if values["."] == values[","]:
            return values["."]
        return values[self._settle(self._mark or self._marks.of(self._name, cell))]

    def _settle(self, mark: str) -> str:
        if self._mark is None and mark == ",":
            self._context.note("decimal", "a comma read as the decimal mark; input.decimal can say otherwise")
        self._mark = mark
        return mark

    def _no_number(self, cell: str) -> str:
        if read_number(cell) is None:
            kind = f"numbers in {self._unit}" if self._unit else "numbers"
            self._context.note(
                f"column {self._name}",
                f"the column {self._name!r} holds {kind}, but also {cell[:40]!r}, which is not read as one",
            )
        return cell


def _numbers(cells: Iterable[str]) -> list[WrittenNumber | None]:
    """The first different cells that are not missing, as numbers."""
    parsed = ((parse_number(cell), cell) for cell in dict.fromkeys(cells) if cell)
    present = (number for number, cell in parsed if number or read_number(cell) is None)
    return list(islice(present, _SAMPLE_CELLS))


def _holds_numbers(cells: Iterable[str]) -> bool:
    """A cell such as "12 kg" counts only where the whole column is in kg."""
    sample = _numbers(cells)
    numbers = [number for number in sample if number]
    words = Counter(number.unit for number in numbers if number.unit and not number.has_known_unit)
    counted = len(numbers) - (words.total() if len(words) > 1 else 0)
    return counted > 0 and 2 * counted >= len(sample)


def _shown_marks(columns: CellsByName) -> dict[str, str]:
    """The decimal mark of each column that has a cell which can be read in only one way."""
    shown = {}
    for name, cells in columns.items():
        if _holds_numbers(cells):
            numbers = (parse_number(cell) for cell in cells if "." in cell or "," in cell)
            clear = (next(iter(number.values)) for number in numbers if number and len(number.values) == 1)
            for mark, _ in Counter(islice(clear, 15)).most_common(1):
                shown[name] = mark
    return shown
