"""Classes: the keys of their names, and the table of what each action costs on each."""

import csv
import hashlib
import io
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from itertools import compress, dropwhile
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamcost.config.lists import listed_form
from streamcost.config.names import nearest
from streamcost.config.numbers import TOTAL, parse_number

FIRST_CLASS = 2
"""The lowest key of a class, so that none is taken for the label 0 or 1. Part of the state format."""
MOST_CLASSES, LONGEST_NAME = 1_000, 200
_MISSPELT_SIMILARITY = 0.75
_WIDEST_TITLE = 2
"""The most cells in a line above the table, such as "Exported" and a date."""


def class_key(name: str) -> int:
    """The number that stands for a class or an action in every process. Part of the state format.

    >>> class_key("Billing ") == class_key("billing"), class_key("7.0") == class_key("7")
    (True, True)
    """
    return max(zlib.crc32(listed_form(name).encode(errors="replace")) >> 1, FIRST_CLASS)


class CostTable:
    """`classes.costs`: a row for each true class, and a column for each action.

    An action that is named like a class assigns that class. Any other is a *further* one, such as a person.

    >>> table = CostTable.parse("class,ham,spam,person\\nham,0,9,1\\nspam,2,0,1")
    >>> table.classes, table.is_further.tolist()
    (('ham', 'spam'), [False, False, True])
    """

    def __init__(self, classes: Sequence[str], actions: Sequence[str], costs: NDArray[np.float64]) -> None:
        """Raises ValueError for a table that cannot be used."""
        self.classes, self.actions, self.costs = tuple(classes), tuple(actions), costs
        self.rows, self.columns = _places(self.classes, "class"), _places(self.actions, "action")
        """The place of each class, and of each action, by its key."""
        self.is_further = np.array([key not in self.rows for key in self.columns])
        if self.is_further.all():
            raise ValueError(
                "has no column that is named like a row; give it a row for each true class, "
                "and a column for each action"
            )
        lacking = [name for name, key in zip(self.classes, self.rows, strict=True) if key not in self.columns]
        for action in compress(self.actions, self.is_further):
            if meant := nearest(action, lacking, _MISSPELT_SIMILARITY):
                raise ValueError(
                    f"has a column {action!r} but none for the class {meant!r}; spell them alike, "
                    "or give a further action a name that is unlike the class's"
                )
        content = repr((self.classes, self.actions, costs.tolist())).encode()
        self.digest = int(hashlib.sha256(content).hexdigest()[:8], 16) or 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text of a CSV file. Its first row names the actions, and its first column the classes."""
        separator, rows = _rows(re.sub(r"\Asep=.\n", "", text))
        if len(rows) < 2:
            raise ValueError("needs a row that names the actions, and a row for each class")
        (_, *actions), classes = rows[0], [row[0] for row in rows[1:]]
        for row in rows[1:]:
            if len(row) - 1 != len(actions):
                raise ValueError(f"has {len(row) - 1} costs for {row[0]!r}, but {len(actions)} actions")
        numbers = _Numbers([cell for row in rows[1:] for cell in row[1:]], separator)
        costs = np.array(
            [[numbers.cost(*each, row[0]) for each in zip(row[1:], actions, strict=True)] for row in rows[1:]]
        )
        height, width = _without_total(classes, costs), _without_total(actions, costs.T)
        return cls(classes[:height], actions[:width], costs[:height, :width])

    @classmethod
    def of_tables(cls, rows: Mapping[str, object]) -> Self:
        """Read a table for each class, with a cost for each action."""
        tables = {name: row for name, row in rows.items() if isinstance(row, Mapping)}
        if len(tables) < len(rows) or not rows:
            raise ValueError("needs a table for each class, with the cost of each action")
        actions = list(dict.fromkeys(action for row in tables.values() for action in row))
        cost = _Numbers([], ",").cost
        costs = [
            [cost(row.get(action, ""), action, name) for action in actions] for name, row in tables.items()
        ]
        return cls(list(tables), actions, np.array(costs))

    def prices(self, classes: Sequence[int], actions: Sequence[int]) -> NDArray[np.float64]:
        """The costs by class and action, for these keys. One that the table lacks costs as its dearest."""
        costs = np.column_stack([self.costs, self.costs.max(axis=1)])
        costs = np.vstack([costs, costs.max(axis=0)])
        rows = np.array([self.rows.get(key, -1) for key in classes], np.int64)
        return costs[rows][:, np.array([self.columns.get(key, -1) for key in actions], np.int64)]

    def __repr__(self) -> str:
        return f"CostTable({self.digest:08x})"


class _Numbers:
    """Reads a table's cells as costs. Those that show a decimal mark decide for those that fit both."""

    def __init__(self, cells: Sequence[str], separator: str) -> None:
        self._numbers = {cell: parse_number(cell) for cell in set(cells)}
        numbers = list(filter(None, self._numbers.values()))
        self._marks = {mark for number in numbers if len(number.values) == 1 for mark in number.values}
        self._separator = separator
        if len(currencies := sorted({number.unit for number in numbers if number.is_currency})) > 1:
            raise ValueError(f"has costs in {' and '.join(currencies)}; give them all in one currency")

    def cost(self, cell: object, action: str, name: str) -> float:
        if isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell):
            return float(cell)
        number = self._numbers.get(text := str(cell)) or parse_number(text)
        if number is None or (number.unit and not number.is_currency):
            raise ValueError(f"has {cell!r} as the cost of {action!r} on {name!r}, where a number is needed")
        if len(values := set(number.values.values())) == 1:
            return float(values.pop())
        if len(self._marks) == 1:
            return float(number.values[min(self._marks)])
        if (usual := "," if self._separator == ";" else ".") in text:
            return float(number.values[usual])
        raise ValueError(
            f"has {cell!r} as the cost of {action!r} on {name!r}, which may be {min(values):g} or "
            f"{max(values):g}; write it without a mark between thousands"
        )


def _rows(text: str) -> tuple[str, list[list[str]]]:
    """The separator that splits most lines, and the rows under it, without any titles above the table."""
    try:
        readings = {
            separator: [_trimmed(row) for row in csv.reader(io.StringIO(text), delimiter=separator)]
            for separator in "\t;,"
        }
    except csv.Error as error:
        raise ValueError(f"is not CSV: {error}") from None
    separator = max(readings, key=lambda each: sum(len(row) > 1 for row in readings[each]))
    rows = list(filter(None, readings[separator]))
    narrowest = min(max(map(len, rows), default=0), _WIDEST_TITLE + 1)
    return separator, list(dropwhile(lambda row: len(row) < narrowest, rows))


def _trimmed(row: list[str]) -> list[str]:
    row = list(map(str.strip, row))
    while row and not row[-1]:
        row.pop()
    return row


def _without_total(names: Sequence[str], costs: NDArray[np.float64]) -> int:
    """How many rows there are, less a last one that is called a total and holds the others' sums."""
    is_total = (
        len(names) > 1 and TOTAL.fullmatch(names[-1]) and np.allclose(costs[:-1].sum(axis=0), costs[-1])
    )
    return len(names) - 1 if is_total else len(names)


def _places(names: Sequence[str], kind: str) -> dict[int, int]:
    if len(names) > MOST_CLASSES:
        raise ValueError(f"has more than {MOST_CLASSES:,} rows or columns")
    places: dict[int, int] = {}
    for place, name in enumerate(names):
        if not 0 < len(name) <= LONGEST_NAME:
            raise ValueError(
                f"has no name of 1 to {LONGEST_NAME} characters for its {kind} number {place + 1}"
            )
        if (first := places.setdefault(class_key(name), place)) != place:
            raise ValueError(f"has the {kind} {names[first]!r} twice, the second time as {name!r}")
    return places
