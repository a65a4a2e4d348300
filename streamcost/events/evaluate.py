"""Evaluates expressions on records, a column at a time.

A result that cannot be known, as where a field is missing, is NaN. A condition is 1, 0 or NaN, and follows
SQL's logic: `not` of an unknown is unknown, but `unknown or true` is true.
"""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.lists import listed_form
from streamcost.config.names import canonical, suggestion
from streamcost.config.numbers import parse_number
from streamcost.config.syntax import (
    PREVIOUS_TEXT,
    TEXT_FUNCTIONS,
    Choice,
    Field,
    InList,
    Lookup,
    Node,
    Operation,
    Probability,
    Query,
    is_text,
    results,
)
from streamcost.events import text_functions
from streamcost.events.decimals import connect_decimal, how_to_decode, is_base64_decimal
from streamcost.events.features import Floats, Mask
from streamcost.events.operands import LACKING, Rows, compared_text, mark_of
from streamcost.events.places import km_between, points
from streamcost.events.scalars import read_amount
from streamcost.events.values import LabelWords

Problems = dict[int, Callable[[], str]]
"""By row, what gives the message on why there is no value. Most are never asked for, as in a condition."""

_ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: np.where(right == 0, math.nan, left / right),
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "%": np.mod,
    "log": lambda number: np.where(number > 0, np.log(number), math.nan),
    "sqrt": np.sqrt,
    "round": lambda number, places: _rounded(number, 10 ** np.trunc(places)),
    "km": lambda *degrees: km_between(points(*degrees[:2]), points(*degrees[2:])),
}
_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_COMPARISONS = {"==", "!=", *_ORDERINGS}
_LOGIC: dict[str, Callable[..., Floats]] = {
    "not": lambda truth: 1 - truth,
    "and": lambda left, right: np.where((left == 0) | (right == 0), 0.0, left * right),
    "or": lambda left, right: np.where((left == 1) | (right == 1), 1.0, left + right),
}
_YES_OR_NO = LabelWords((), ())


class Evaluator:
    """Evaluates expressions on rows of records, with the config's lists and cost tables."""

    def __init__(self, config: Config) -> None:
        self._lists, self._decimal = config.lists, config.input.decimal
        self._made = set(map(canonical, config.fields))
        self._tables = {
            name: {listed_form(entry): value for entry, value in entries.items()}
            for name, entries in config.costs.tables.items()
        }
        self._marked: dict[frozenset[str], frozenset[float]] = {}
        """The marks of the values of each list that a `previous` has been looked up in."""

    def numbers(self, expression: Expression, rows: Rows) -> tuple[Floats, dict[int, str]]:
        """The results, and by row why one is no number."""
        problems: Problems = {}
        with np.errstate(all="ignore"):  # The caller checks the result.
            numbers = self._numbers(expression.root, rows, problems)
        return numbers, {row: problem() for row, problem in problems.items() if math.isnan(numbers[row])}

    def values(self, expression: Expression, rows: Rows) -> Sequence[Any]:
        """The results as a record would hold them: numbers or text, and None where they are unknown."""
        with np.errstate(all="ignore"):
            values = self._values(expression.root, rows, {})
        return list(map(text_functions.plain, values))

    def holds(self, condition: Expression, rows: Rows) -> Mask:
        """Mask of the rows that meet the condition. False where it is unknown."""
        with np.errstate(all="ignore"):
            return np.asarray(self._truths(condition.root, rows, {}) == 1)

    def _numbers(self, node: Node, rows: Rows, problems: Problems) -> Floats:
        match node:
            case Field(name):
                return self._field(name, rows, problems)
            case Operation("decimal", (Field(name), places)):
                scales = self._numbers(places, rows, problems).tolist()
                read = map(partial(connect_decimal, mark=self._decimal), rows.column(name), scales)
                return self._explained(name, np.fromiter(read, float), rows, problems)
            case Lookup():
                return self._lookup(node, rows, problems)
            case Query() | Probability():
                return rows.answers[node]
            case InList():
                return self._membership(node, rows, problems)
            case Choice():
                holds, both = self._branches(node, self._numbers, rows, problems)
                return np.asarray(np.where(holds, *both))
            case Operation(symbol) if symbol in text_functions.MEASURES:
                return np.array(self._of_text(node, rows, problems), float)
            case Operation(symbol) if symbol in TEXT_FUNCTIONS:
                return self._parsed(self._of_text(node, rows, problems), symbol, problems)
            case Operation("==" | "!=" as symbol, (left, right)):
                equal = self._equal(left, right, rows, problems)
                return equal if symbol == "==" else 1 - equal
            case Operation(symbol, operands) if symbol in _LOGIC:
                return _LOGIC[symbol](*(self._truths(operand, rows, problems) for operand in operands))
            case Operation(symbol, operands):
                columns = [self._numbers(operand, rows, problems) for operand in operands]
                if symbol in _ORDERINGS:
                    return _unless_unknown(_ORDERINGS[symbol](*columns), *columns)
                return _ARITHMETIC[symbol](*columns)
            case _:
                return np.array([float(node)]).repeat(rows.size)

    def _values(self, node: Node, rows: Rows, problems: Problems) -> Sequence[Any]:
        """Evaluate a node without forcing a type on it."""
        match node:
            case Field(name):
                values = rows.column(name)
                for row, value in enumerate(values):
                    if value is LACKING or value is None or value == "":
                        problems.setdefault(row, partial(_absent, name, rows, row, value))
                return values
            case str():
                return [text_functions.Literal(node)] * rows.size
            case int():
                return [node] * rows.size
            case Choice():
                holds, both = self._branches(node, self._values, rows, problems)
                return [a if is_met else b for is_met, a, b in zip(holds.tolist(), *both, strict=True)]
            case Operation(symbol) if symbol in TEXT_FUNCTIONS:
                return self._of_text(node, rows, problems)
            case _:
                numbers = self._numbers(node, rows, problems).tolist()
                return [number if math.isfinite(number) else None for number in numbers]

    def _of_text(self, node: Operation, rows: Rows, problems: Problems) -> list[Any]:
        function = text_functions.FUNCTIONS[node.symbol]
        return list(map(function, *(self._values(operand, rows, problems) for operand in node.operands)))

    def _parsed(self, texts: list[Any], function: str, problems: Problems) -> Floats:
        numbers = as_numbers(texts, self._decimal)
        for row in np.flatnonzero(np.isnan(numbers)).tolist():
            problems.setdefault(row, lambda: f"{function}(...) gives no number")
        return numbers

    def _branches(
        self, node: Choice, evaluate: Callable[[Node, Rows, Problems], Any], rows: Rows, problems: Problems
    ) -> tuple[Mask, list[Any]]:
        """Where a choice's condition holds, and both branches. Only the chosen one's problems are kept."""
        holds, both = self._truths(node.condition, rows, {}) == 1, []
        for branch, is_chosen in ((node.then, holds), (node.otherwise, ~holds)):
            own: Problems = {}
            both.append(evaluate(branch, rows, own))
            problems |= {row: text for row, text in own.items() if is_chosen[row] and row not in problems}
        return holds, both

    def _field(self, name: str, rows: Rows, problems: Problems) -> Floats:
        if (numbers := rows.numbers(name)) is not None:
            return numbers
        return self._explained(name, as_numbers(rows.column(name), self._decimal), rows, problems)

    def _explained(self, name: str, numbers: Floats, rows: Rows, problems: Problems) -> Floats:
        """Notes why the field gave no number, wherever it did not."""
        unknown = np.isnan(numbers).nonzero()[0].tolist()
        values = rows.column(name) if unknown else ()
        for row in unknown:
            problems.setdefault(row, partial(self._no_number, name, rows, row, values[row]))
        return numbers

    def _no_number(self, name: str, rows: Rows, row: int, value: object) -> str:
        if value is LACKING:
            return _absent(name, rows, row)
        if value is None and name in self._made:
            return f"the cost field {name!r} cannot be made from this record; see fields.{name}"
        return not_a_number(name, value)

    def _truths(self, node: Node, rows: Rows, problems: Problems) -> Floats:
        """Evaluate a node as a condition. A number is true unless 0, and a field may also say yes or no."""
        if isinstance(node, Choice):
            holds, both = self._branches(node, self._truths, rows, problems)
            return np.asarray(np.where(holds, *both))
        numbers = self._numbers(node, rows, problems)
        if isinstance(node, Operation) and node.symbol in _COMPARISONS:
            return numbers
        truths = _unless_unknown(numbers != 0, numbers)
        if isinstance(node, Field) and len(unknown := np.flatnonzero(np.isnan(numbers))):
            values = rows.column(node.name)
            truths[unknown] = [_yes_or_no(values[row]) for row in unknown.tolist()]
        return truths

    def _texts(self, node: Node, rows: Rows, problems: Problems) -> list[str]:
        """Evaluate a node as text; empty where the value is missing."""
        if isinstance(node, str | int):
            return [compared_text(node)] * rows.size
        if not isinstance(node, Field):
            return list(map(compared_text, self._values(node, rows, problems)))
        values = rows.column(node.name)
        texts = list(map(compared_text, values))
        for row in [row for row, text in enumerate(texts) if not text]:
            problems.setdefault(row, partial(_absent, node.name, rows, row, values[row]))
        return texts

    def _marks(self, node: Node, rows: Rows, problems: Problems) -> Floats:
        """Evaluate a node as the hash of its text, which is all that the history has of a previous one."""
        if _is_marked(node):
            return self._numbers(node, rows, problems)
        return np.array(list(map(mark_of, self._texts(node, rows, problems))))

    def _membership(self, node: InList, rows: Rows, problems: Problems) -> Floats:
        listed = self._lists[node.values].values if isinstance(node.values, str) else node.values
        if not _is_marked(node.operand):
            texts = self._texts(node.operand, rows, problems)
            return np.array([text in listed if text else math.nan for text in texts], float)
        if listed not in self._marked:
            self._marked[listed] = frozenset(map(mark_of, listed))
        marks, marked = self._marks(node.operand, rows, problems), self._marked[listed]
        return _unless_unknown(np.array([mark in marked for mark in marks.tolist()]), marks)

    def _equal(self, left: Node, right: Node, rows: Rows, problems: Problems) -> Floats:
        sides = (left, right)
        if any(map(_is_marked, sides)):
            first, second = (self._marks(side, rows, problems) for side in sides)
            if "" in sides:
                return np.asarray(np.isnan(first) & np.isnan(second), float)
            return _unless_unknown(first == second, first, second)
        if not any(map(is_text, sides)) and not all(map(_may_be_field, sides)):
            first, second = (self._numbers(side, rows, problems) for side in sides)
            return _unless_unknown(first == second, first, second)
        # Comparing with "" asks whether a value is missing, so that is never unknown.
        pairs = zip(*(self._texts(side, rows, problems) for side in sides), strict=True)
        return np.array([a == b if (a and b) or "" in sides else math.nan for a, b in pairs], float)

    def _lookup(self, node: Lookup, rows: Rows, problems: Problems) -> Floats:
        entries, values = self._tables[node.table], rows.column(node.name)
        found = np.array(
            [None if value is LACKING else entries.get(compared_text(value)) for value in values], float
        )
        if node.default is not None:
            return np.where(np.isnan(found), self._numbers(node.default, rows, problems), found)
        for row in np.flatnonzero(np.isnan(found)).tolist():
            problems.setdefault(row, partial(_unlisted, node, rows, row, values[row]))
        return found


def as_numbers(values: Sequence[Any], decimal: str | None = None) -> Floats:
    """The values as floats, with NaN for any that is no number."""
    with suppress(struct.error):
        return np.frombuffer(bytearray(struct.pack(f"{len(values)}d", *values)))
    return np.array([read_amount(value, decimal) for value in values])


def not_a_number(name: str, value: object) -> str:
    hint = ""
    if isinstance(value, str) and value.endswith("=") and is_base64_decimal(value):
        hint = f"; {how_to_decode(name)}"
    elif isinstance(value, str) and (number := parse_number(value)) and len(set(number.values.values())) > 1:
        hint = '; input.decimal = "." or "," would say which one it is'
    return f"the cost field {name!r} holds {value!r}, which is not a number{hint}"


def _absent(name: str, rows: Rows, row: int, value: object = LACKING) -> str:
    if value is not LACKING:
        return f"the cost field {name!r} is blank"
    return f"the cost field {name!r} is absent{suggestion(name, rows.names(row))}"


def _unlisted(node: Lookup, rows: Rows, row: int, value: object) -> str:
    if value is LACKING:
        return _absent(node.name, rows, row)
    return f"{node.name!r} holds {value!r}, which is not in costs.tables.{node.table}"


def _may_be_field(node: Node) -> bool:
    return any(isinstance(each, Field) for each in results(node))


def _is_marked(node: Node) -> bool:
    return isinstance(node, Query) and node.function == PREVIOUS_TEXT


def _rounded(numbers: Floats, scale: Floats) -> Floats:
    """Round to multiples of 1 / scale. A half goes away from zero, as with money."""
    return np.asarray(np.trunc(numbers * scale + np.copysign(0.5, numbers)) / scale)


def _yes_or_no(value: object) -> float:
    with suppress(ValueError):
        if (answer := _YES_OR_NO.read(value)) is not None:
            return answer
    return math.nan


def _unless_unknown(truths: Mask, *numbers: Floats) -> Floats:
    return np.where(reduce(np.logical_or, map(np.isnan, numbers)), math.nan, truths)
