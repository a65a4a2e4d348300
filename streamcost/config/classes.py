"""Classes: the keys of their names, and the table of what each action costs on each."""

import csv
import hashlib
import io
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamcost.config.lists import listed_form

FIRST_CLASS = 2
"""The lowest key of a class, so that none is taken for the label 0 or 1. Part of the state format."""
MOST_CLASSES, LONGEST_NAME = 1_000, 200
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*,[0-9]+")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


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
        content = repr((self.classes, self.actions, costs.tolist())).encode()
        self.digest = int(hashlib.sha256(content).hexdigest()[:8], 16) or 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text of a CSV file. Its first row names the actions, and its first column the classes."""
        text = re.sub(r"\Asep=.\n", "", text).lstrip("\n")
        try:
            separator = _separator(text)
            rows = [list(map(str.strip, row)) for row in csv.reader(io.StringIO(text), delimiter=separator)]
        except csv.Error as error:
            raise ValueError(f"is not CSV: {error}") from None
        rows = [row for row in map(_without_blank_end, rows) if row]
        if len(rows) < 2:
            raise ValueError("needs a row that names the actions, and a row for each class")
        (_, *actions), classes = rows[0], [row[0] for row in rows[1:]]
        for row in rows[1:]:
            if len(row) - 1 != len(actions):
                raise ValueError(f"has {len(row) - 1} costs for {row[0]!r}, but {len(actions)} actions")
        costs = [
            [
                _cost(_with_point(cell, separator), row[0], action)
                for cell, action in zip(row[1:], actions, strict=True)
            ]
            for row in rows[1:]
        ]
        return cls(classes, actions, np.array(costs))

    @classmethod
    def of_tables(cls, rows: Mapping[str, object]) -> Self:
        """Read a table for each class, with a cost for each action."""
        tables = {name: row for name, row in rows.items() if isinstance(row, Mapping)}
        if len(tables) < len(rows) or not rows:
            raise ValueError("needs a table for each class, with the cost of each action")
        actions = list(dict.fromkeys(action for row in tables.values() for action in row))
        costs = [
            [_cost(row.get(action, ""), name, action) for action in actions] for name, row in tables.items()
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


def _separator(text: str) -> str:
    """The separator that splits the first line into most cells."""
    header = text.partition("\n")[0]
    return max(",;\t", key=lambda each: len(next(csv.reader([header], delimiter=each), ())))


def _without_blank_end(row: list[str]) -> list[str]:
    while row and not row[-1]:
        row.pop()
    return row


def _with_point(cell: str, separator: str) -> str:
    """A number with a decimal comma, written with a point. "1,500" is clear only between semicolons."""
    is_decimal = _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not _THOUSANDS.fullmatch(cell))
    return cell.replace(",", ".") if is_decimal else cell


def _cost(cell: object, name: str, action: str) -> float:
    try:
        cost = float(str(cell))
    except ValueError:
        cost = math.nan
    if not math.isfinite(cost):
        raise ValueError(
            f"has {cell!r} as the cost of {action!r} on {name!r}, where a plain number is needed"
        )
    return cost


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
