"""Parses the cells of a CSV file into numbers and strings, one column at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import msgspec

from streamcost.config.currencies import may_be_same
from streamcost.config.numbers import WrittenNumber, parse_number
from streamcost.errors import InputError
from streamcost.events.values import read_number
from streamcost.files.context import ReadContext

Cell = str | int | float | None
CellsByName = dict[str, Sequence[str]]

# Whether a column is numeric is judged from this many of its distinct values in a batch.
_SAMPLE_CELLS = 100
# A column's decimal mark is the majority of this many unambiguous cells, so one typo does not decide it.
_MARK_VOTES = 15
_PLAIN_CHARACTERS = b"0123456789+-.,eE\n"
_ZERO_PADDED = re.compile(r"0[0-9]+")


class AmbiguousNumber(InputError):
    """Raised when nothing in the file shows whether its decimal mark is a point or a comma."""


def as_text(cells: Sequence[str]) -> Sequence[Cell]:
    """The cells without padding, and None for each blank one."""
    return [cell.strip().strip("\0") or None for cell in cells]


class DecimalMarks:
    """Decides from the other cells of a file whether 1,234 means 1234 or 1.234."""

    def __init__(
        self, preview: Callable[[], Iterator[CellsByName]], separator: str, context: ReadContext
    ) -> None:
        self._preview = preview
        self._separator = separator
        self._context = context

    def for_column(self, name: str, example: str) -> str:
        """The decimal mark of a column in which `example` could be read either way."""
        if stated := self._context.config.input.decimal:
            return stated
        if name in self._marks_in_first_batch:
            return self._marks_in_first_batch[name]
        marks = set(self._marks_in_first_batch.values())
        # Programs write 1.234 too: mostly between commas, and hardly ever between semicolons.
        has_point = "," not in example
        if has_point and self._separator == "," and marks != {","}:
            return "."
        if len(marks := marks or set(self._first_marks_in_file.values())) == 1:
            return marks.pop()
        if has_point and not marks and self._separator != ";":
            return "."
        raise AmbiguousNumber(
            f"{self._context.name}: nothing says whether {self._context.quoted(example, name)} in the column "
            f'{name!r} has a decimal or a thousands mark; state input.decimal = "." or ","'
        )

    @cached_property
    def _marks_in_first_batch(self) -> dict[str, str]:
        return _unambiguous_marks(next(self._preview(), {}))

    @cached_property
    def _first_marks_in_file(self) -> dict[str, str]:
        return next(filter(None, map(_unambiguous_marks, self._preview())), {})


class CellParser:
    """Parses one column. It gives text until half of a batch's distinct values are numbers, then numbers.

    The column's decimal mark and unit are kept from batch to batch. A cell that is no number stays text.
    """

    def __init__(self, name: str, marks: DecimalMarks, context: ReadContext) -> None:
        self._name = name
        self._marks = marks
        self._context = context
        self._mark: str | None = context.config.input.decimal
        self._unit: str | None = None
        self._holds_numbers = False
        self._credits_are_negative: bool | None = None

    def values(self, cells: Sequence[str]) -> Sequence[Cell]:
        self._holds_numbers = self._holds_numbers or _holds_numbers(cells)
        if not self._holds_numbers:
            return as_text(cells)
        if numbers := self._plain_numbers(cells):
            return numbers
        texts = as_text(cells)
        parsed = [parse_number(str(text)) if text else None for text in texts]
        self._survey([number for number in parsed if number])
        return [text and self._number(str(text), number) for text, number in zip(texts, parsed, strict=True)]

    def _survey(self, numbers: list[WrittenNumber]) -> None:
        """Settle the column's unit, and what a credit is in it, by the first batch that shows each."""
        if self._unit is None and (units := Counter(number.unit for number in numbers if number.unit)):
            [(self._unit, _)] = units.most_common(1)
            if currencies := Counter(number.unit for number in numbers if number.is_currency):
                self._context.currencies.setdefault(self._name, currencies)
            elif self._unit != "%":
                self._context.note(
                    f"unit {self._name}",
                    f"the column {self._name!r} read as numbers in {self._quoted(self._unit)}; "
                    "event.categories can say otherwise",
                )
        if self._credits_are_negative is None and any(number.side for number in numbers):
            # A card's statement marks only its refunds, which go against the unmarked payments.
            sides = {number.side for number in numbers if any(number.values.values())}
            self._credits_are_negative = sides == {"credit", ""}
            negative = "credits" if self._credits_are_negative else "debits"
            self._context.note(f"sides {self._name}", f"{negative} in {self._name!r} read as negative")

    def _plain_numbers(self, cells: Sequence[str]) -> list[Cell] | None:
        """The fast path: parse the cells as one JSON array, if all are numbers with one decimal mark."""
        text = "\n".join(cells).encode()
        marks = [mark for mark in ".," if mark.encode() in text]
        if len(marks) > 1 or text.translate(None, _PLAIN_CHARACTERS):
            return None
        if marks and self._mark is None:
            for cell in cells:
                if marks[0] in cell:
                    self._number(cell, parse_number(cell))  # sets the column's mark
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

    def _number(self, cell: str, number: WrittenNumber | None) -> Cell:
        if number is None or not (
            number.unit in ("", self._unit) or may_be_same(number.unit, self._unit or "")
        ):
            return self._keep_as_text(cell)
        if _ZERO_PADDED.fullmatch(cell):
            return cell  # it still reads as a number, and may be the key "0742" of a cost table
        values = number.values
        if number.side and self._credits_are_negative:
            values = {
                mark: abs(value) if number.side == "debit" else -abs(value) for mark, value in values.items()
            }
        if len(values) == 1:
            (mark,) = values
            if self._context.config.input.decimal not in (None, mark):
                return self._keep_as_text(cell)
            if self._set_mark(self._mark or mark) != mark:
                self._context.detected["decimal"].add(mark)
                self._context.note(
                    f"marks {self._name}",
                    f"the column {self._name!r} has both decimal marks, as in {self._quoted(cell)}; where a "
                    f"cell could be either, {self._mark!r} was taken. input.decimal can say otherwise",
                )
            return values[mark]
        if values["."] == values[","]:
            return values["."]
        return values[self._set_mark(self._mark or self._marks.for_column(self._name, cell))]

    def _quoted(self, text: str) -> str:
        return self._context.quoted(text, self._name)

    def _set_mark(self, mark: str) -> str:
        if self._mark is None and mark == ",":
            self._context.note("decimal", "a comma read as the decimal mark; input.decimal can say otherwise")
        self._mark = mark
        self._context.detected["decimal"].add(mark)
        return mark

    def _keep_as_text(self, cell: str) -> str:
        """Keep a cell of a numeric column as text, and tell the user unless it marks a missing value."""
        if read_number(cell) is None:
            shows_unit = self._unit and not self._context.is_private(self._name)
            kind = f"numbers in {self._unit}" if shows_unit else "numbers"
            self._context.note(
                f"column {self._name}",
                f"the column {self._name!r} holds {kind}, but also {self._quoted(cell)}, "
                "which is not read as one",
            )
        return cell


def _numbers(cells: Iterable[str]) -> list[WrittenNumber | None]:
    """The first distinct cells that are not missing, each as a number or None."""
    parsed = ((parse_number(cell), cell) for cell in dict.fromkeys(cells) if cell)
    present = (number for number, cell in parsed if number or read_number(cell) is None)
    return list(islice(present, _SAMPLE_CELLS))


def _holds_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half the cells are numbers. "12 kg" is one only if no cell has another such unit."""
    sample = _numbers(cells)
    numbers = [number for number in sample if number]
    words = Counter(number.unit for number in numbers if number.unit and not number.has_known_unit)
    counted = len(numbers) - (words.total() if len(words) > 1 else 0)
    return counted > 0 and counted >= len(sample) / 2


def _unambiguous_marks(columns: CellsByName) -> dict[str, str]:
    """The decimal mark of each column that has a cell which can be read in only one way."""
    marks = {}
    for name, cells in columns.items():
        if _holds_numbers(cells):
            numbers = (parse_number(cell) for cell in cells if "." in cell or "," in cell)
            clear = (next(iter(number.values)) for number in numbers if number and len(number.values) == 1)
            for mark, _ in Counter(islice(clear, _MARK_VOTES)).most_common(1):
                marks[name] = mark
    return marks
