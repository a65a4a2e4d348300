"""The cost matrix of each event: the config's formulas, evaluated a column at a time."""

import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.formula import Field, Formula, Lookup, Node, Operation
from streamcost.config.names import canonical, suggestion
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.blocks import Block
from streamcost.events.features import Floats
from streamcost.events.parse import BadRecord, Faults
from streamcost.events.records import Fields
from streamcost.events.scalars import read_amount, spelled_out

COST_COLUMNS = 4
FN, FP, TP, TN = range(COST_COLUMNS)
"""The columns of a cost matrix. Part of the state format."""
LARGEST = 1e18
"""Beyond this a cost is a fault in the data, and sums of it would swallow every real one."""

_KEYS = ("false_negative", "false_positive", "true_positive", "true_negative")
_OF_LABEL = ((FP, TN), (FN, TP))
_OPERATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: np.where(right == 0, math.nan, left / right),
    "min": np.minimum,
    "max": np.maximum,
}
_LACKING = object()
"""In a column, stands for a record that does not have the field at all."""


class _Rows(NamedTuple):
    """Some records, as formulas see them: by the canonical names of their fields."""

    size: int
    column: Callable[[str], Sequence[Any]]
    names: Callable[[int], Iterable[str]]
    """Of one record's fields, for a hint."""


class CostRules:
    def __init__(self, config: Config) -> None:
        settings = config.costs
        self._tables = {
            name: {entry.strip().casefold(): value for entry, value in entries.items()}
            for name, entries in settings.tables.items()
        }
        self._is_importance = settings.importance is not None
        self.outcome_fields = frozenset(map(canonical, config.event.outcome))
        self._formulas: list[Formula | None] = [getattr(settings, key) for key in _KEYS]
        if settings.importance:
            self.outcome_fields = self.outcome_fields or settings.importance.fields
            self._formulas = [settings.importance, settings.importance, Formula(0), Formula(0)]

        # A recall target needs no costs, so there the two errors may be left to cost 1 each.
        error = 1.0 if config.decision.min_recall else None
        self._defaults = (error, error, 0.0, 0.0)
        self._inputs = [
            formula.fields if formula else frozenset({name})
            for formula, name in zip(self._formulas, DEFAULT_COST_FIELDS, strict=True)
        ]
        self._late = [not self.outcome_fields.isdisjoint(fields) for fields in self._inputs]
        self.need_outcome = any(self._late)

    def at_scoring(self, blocks: Sequence[Block]) -> tuple[Floats, Faults]:
        """A row of costs for each record, block after block. Those that need an outcome field are NaN."""
        rows = _rows_of_blocks(blocks)
        costs = np.full((rows.size, COST_COLUMNS), math.nan)
        faults: Faults = {}
        early = [which for which in range(COST_COLUMNS) if not self._late[which]]
        for which in early:
            costs[:, which] = self._cost(which, rows, faults)
        for which in early:
            self._check(which, costs[:, which], faults)
        return costs, faults

    def inputs(self, blocks: Sequence[Block], *, outcome: bool) -> list[Fields]:
        """Each record's outcome fields, or else its other fields, that the costs are made from."""
        names = frozenset().union(*self._inputs)
        names = names & self.outcome_fields if outcome else names - self.outcome_fields
        inputs = []
        for block in blocks:
            places = block.layout.places
            columns = {name: block.values(places[name]) for name in sorted(names) if name in places}
            inputs += [{name: columns[name][row] for name in columns} for row in range(len(block.rows))]
        return inputs

    def with_outcome(
        self, costs: Floats, labels: NDArray[np.int8], inputs: Sequence[Fields]
    ) -> tuple[Floats, Faults]:
        """Fill in the two costs that matter under each label, from the event's and the label's inputs."""
        costs, faults = costs.copy(), Faults()
        for label, relevant in enumerate(_OF_LABEL):
            for which in relevant:
                due = np.flatnonzero((labels == label) & (self._late[which] | np.isnan(costs[:, which])))
                found: Faults = {}
                costs[due, which] = self._cost(
                    which, _rows_of_dicts([inputs[row] for row in due.tolist()]), found
                )
                self._check(which, costs[due, which], found)
                faults = {int(due[index]): fault for index, fault in found.items()} | faults
        return costs, faults

    def _cost(self, which: int, rows: _Rows, faults: Faults) -> Floats:
        if (formula := self._formulas[which]) is None:
            return _field(DEFAULT_COST_FIELDS[which], rows, faults, self._defaults[which])
        with np.errstate(all="ignore"):  # The result is checked.
            return self._evaluate(formula.root, rows, faults)

    def _evaluate(self, node: Node, rows: _Rows, faults: Faults) -> Floats:
        """Adds the first fault of each row to `faults`."""
        match node:
            case Field(name):
                return _field(name, rows, faults)
            case Lookup(table, name):
                return _lookup(table, self._tables[table], name, rows, faults)
            case Operation(symbol, left, right):
                return _OPERATORS[symbol](
                    self._evaluate(left, rows, faults), self._evaluate(right, rows, faults)
                )
            case _:
                return np.full(rows.size, node)

    def _check(self, which: int, costs: Floats, faults: Faults) -> None:
        lowest = 0 if self._is_importance else -LARGEST
        for row in np.flatnonzero(~((lowest <= costs) & (costs <= LARGEST))).tolist():
            key = "importance" if self._is_importance else _KEYS[which]
            fields = ", ".join(map(repr, sorted(self._inputs[which]))) or "the config"
            faults.setdefault(row, BadRecord("bad_cost", f"costs.{key} comes to {costs[row]} from {fields}"))


def _field(name: str, rows: _Rows, faults: Faults, default: float | None = None) -> Floats:
    values = rows.column(name)
    if default is not None and values.count(_LACKING) == rows.size:
        return np.full(rows.size, default)
    numbers = _as_numbers(values)
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        value = values[row]
        if default is not None and (value is _LACKING or not spelled_out(value)):
            numbers[row] = default
        elif value is _LACKING:
            faults.setdefault(row, _lacking(name, rows.names(row)))
        else:
            detail = f"the cost field {name!r} holds {value!r}, which is not a number"
            faults.setdefault(row, BadRecord("bad_cost", detail))
    return numbers


def _as_numbers(values: Sequence[Any]) -> Floats:
    with suppress(struct.error):
        return np.frombuffer(bytearray(struct.pack(f"{len(values)}d", *values)))
    return np.array(list(map(read_amount, values)))


def _lookup(table: str, entries: Mapping[str, float], name: str, rows: _Rows, faults: Faults) -> Floats:
    found = []
    for row, value in enumerate(rows.column(name)):
        found.append(None if value is _LACKING else entries.get(spelled_out(value).casefold()))
        if value is _LACKING:
            faults.setdefault(row, _lacking(name, rows.names(row)))
        elif found[-1] is None:
            detail = f"{name!r} holds {value!r}, which is not in costs.tables.{table}"
            faults.setdefault(row, BadRecord("bad_cost", detail))
    return np.array(found, float)


def _lacking(name: str, present: Iterable[str]) -> BadRecord:
    if name in DEFAULT_COST_FIELDS:
        hint = f"; set costs.{_KEYS[DEFAULT_COST_FIELDS.index(name)]} in the config, or send that field"
    else:
        hint = suggestion(name, present)
    return BadRecord("bad_cost", f"the cost field {name!r} is absent{hint}")


def _rows_of_blocks(blocks: Sequence[Block]) -> _Rows:
    ends = np.cumsum([len(block.rows) for block in blocks])

    def column(name: str) -> list[Any]:
        values: list[Any] = []
        for block in blocks:
            place = block.layout.places.get(name)
            values += [_LACKING] * len(block.rows) if place is None else block.values(place)
        return values

    def names(row: int) -> Iterable[str]:
        return blocks[int(ends.searchsorted(row, side="right"))].layout.places

    return _Rows(int(ends[-1]) if blocks else 0, column, names)


def _rows_of_dicts(records: Sequence[Fields]) -> _Rows:
    return _Rows(
        len(records), lambda name: [fields.get(name, _LACKING) for fields in records], records.__getitem__
    )
