"""The cost matrix of each event: the config's formulas, evaluated a column at a time."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.lineage import Lineage
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.blocks import Block
from streamcost.events.evaluate import LACKING, Evaluator, Rows, as_numbers, not_a_number
from streamcost.events.features import Floats
from streamcost.events.parse import BadRecord, Faults
from streamcost.events.records import Fields
from streamcost.events.scalars import spelled_out

COST_COLUMNS = 4
FN, FP, TP, TN = range(COST_COLUMNS)
"""The columns of a cost matrix. Part of the state format."""
LARGEST = 1e18
"""Beyond this a cost is a fault in the data, and sums of it would swallow every real one."""

_KEYS = ("false_negative", "false_positive", "true_positive", "true_negative")
_OF_LABEL = ((FP, TN), (FN, TP))


class CostRules:
    def __init__(self, config: Config) -> None:
        settings = config.costs
        self._evaluator, self._actions = Evaluator(config), config.actions
        self._is_importance = settings.importance is not None
        self.outcome_fields = Lineage(config).outcome_fields()
        self._decimal = config.input.decimal
        self._formulas: list[Expression | None] = [getattr(settings, key) for key in _KEYS]
        if settings.importance:
            self._formulas = [settings.importance, settings.importance, Expression(0), Expression(0)]
        if config.actions:  # These two are then those of one of the actions.
            self._formulas[FP] = self._formulas[TP] = Expression(0)

        # A recall target needs no costs, so there the two errors may be left to cost 1 each.
        error = 1.0 if config.decision.min_recall else None
        self._defaults = (error, error, 0.0, 0.0)
        self._inputs = [
            formula.fields if formula else frozenset({name})
            for formula, name in zip(self._formulas, DEFAULT_COST_FIELDS, strict=True)
        ]
        self._late = [not self.outcome_fields.isdisjoint(fields) for fields in self._inputs]
        self.need_outcome = any(self._late)

    def at_scoring(self, blocks: Sequence[Block]) -> tuple[Floats, Floats, Faults]:
        """For each record, block after block: its cost matrix, and each of `[actions]` under label 0 and 1.

        Costs that need an outcome field are NaN.
        """
        rows = Rows.of_blocks(blocks)
        costs = np.full((rows.size, COST_COLUMNS), math.nan)
        faults: Faults = {}
        early = [which for which in range(COST_COLUMNS) if not self._late[which]]
        for which in early:
            costs[:, which] = self._cost(which, rows, faults)
        for which in early:
            self._check(which, costs[:, which], faults)

        of_actions = np.empty((rows.size, len(self._actions), 2))
        for number, (name, action) in enumerate(self._actions.items()):
            for label, key in enumerate(("if_negative", "if_positive")):
                formula = getattr(action, key)
                column = of_actions[:, number, label] = self._evaluate(formula, rows, faults)
                _check_range(column, -LARGEST, f"actions.{name}.{key}", formula.fields, faults)
        if self._actions:
            costs[:, (FP, TP)] = _first_to_pay(costs, of_actions)
        return costs, of_actions, faults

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
                    which, Rows.of_dicts([inputs[row] for row in due.tolist()]), found
                )
                self._check(which, costs[due, which], found)
                faults = {int(due[index]): fault for index, fault in found.items()} | faults
        return costs, faults

    def _cost(self, which: int, rows: Rows, faults: Faults) -> Floats:
        if (formula := self._formulas[which]) is None:
            return _own_field(which, rows, faults, self._defaults[which], self._decimal)
        return self._evaluate(formula, rows, faults)

    def _evaluate(self, formula: Expression, rows: Rows, faults: Faults) -> Floats:
        costs, problems = self._evaluator.numbers(formula, rows)
        for row, problem in problems.items():
            faults.setdefault(row, BadRecord("bad_cost", problem))
        return costs

    def _check(self, which: int, costs: Floats, faults: Faults) -> None:
        lowest, key = (0, "importance") if self._is_importance else (-LARGEST, _KEYS[which])
        _check_range(costs, lowest, f"costs.{key}", self._inputs[which], faults)


def _first_to_pay(costs: Floats, of_actions: Floats) -> Floats:
    """The costs of the action that beats passing at the lowest probability.

    That is where "flag or pass" is decided, so it sets the importances with which the voters learn.
    """
    with np.errstate(all="ignore"):
        loss = of_actions[:, :, 0] - np.nan_to_num(costs[:, [TN]])
        gain = costs[:, [FN]] - of_actions[:, :, 1]
        break_even = np.where(gain > 0, loss / gain, math.inf)
    best = np.lexsort((loss, break_even))[:, 0]
    return of_actions[np.arange(len(costs)), best]


def _check_range(costs: Floats, lowest: float, key: str, inputs: frozenset[str], faults: Faults) -> None:
    for row in np.flatnonzero(~((lowest <= costs) & (costs <= LARGEST))).tolist():
        fields = ", ".join(map(repr, sorted(inputs))) or "the config"
        faults.setdefault(row, BadRecord("bad_cost", f"{key} comes to {costs[row]} from {fields}"))


def _own_field(which: int, rows: Rows, faults: Faults, default: float | None, decimal: str | None) -> Floats:
    """A cost that the config leaves to a field of the event."""
    values = rows.column(name := DEFAULT_COST_FIELDS[which])
    if default is not None and values.count(LACKING) == rows.size:
        return np.full(rows.size, default)
    numbers = as_numbers(values, decimal)
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        value = values[row]
        if default is not None and (value is LACKING or not spelled_out(value)):
            numbers[row] = default
        elif value is LACKING:
            hint = f"set costs.{_KEYS[which]} in the config, or send that field"
            faults.setdefault(row, BadRecord("bad_cost", f"the cost field {name!r} is absent; {hint}"))
        else:
            faults.setdefault(row, BadRecord("bad_cost", not_a_number(name, value)))
    return numbers
