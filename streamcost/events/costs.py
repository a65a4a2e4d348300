"""The costs of events: the config's formulas, evaluated a column at a time.

They form one tensor, `costs[event, action, label]`, in which passing is action 0. An event's *cost matrix* is
the part of it for two actions: passing, and the *leading* one, which is the first to beat passing as the
probability rises. That is where "flag or pass" is decided, so it sets the importances of lessons.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.expression import Expression
from streamcost.config.lineage import Lineage
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.blocks import Block
from streamcost.events.evaluate import Evaluator, as_numbers, not_a_number
from streamcost.events.features import Floats
from streamcost.events.operands import LACKING, Rows
from streamcost.events.parse import BadRecord, Faults
from streamcost.events.records import Fields
from streamcost.events.scalars import spelled_out

LARGEST = 1e18
"""The largest valid cost. A larger one is a fault in the data, and would swallow real ones in a sum."""

_SIGNS = np.array([1.0, -1.0])
_CELLS = (
    ("false_negative", 0, 1),
    ("false_positive", 1, 0),
    ("true_positive", 1, 1),
    ("true_negative", 0, 0),
)
"""The keys of `[costs]`, each with its action and label in a cost matrix."""


class _Cost(NamedTuple):
    """Where one cell of the tensor comes from: a formula, or else a field of the event."""

    key: str
    action: int
    label: int
    formula: Expression | None
    field: str = ""
    default: float | None = None
    """The cost of an event that lacks the field."""
    lowest: float = -LARGEST

    @property
    def inputs(self) -> frozenset[str]:
        return self.formula.fields if self.formula else frozenset({self.field})


class CostRules:
    """Evaluates a config's costs. Those that need an outcome field wait until the label brings it."""

    def __init__(self, config: Config) -> None:
        self._evaluator, self._decimal = Evaluator(config), config.input.decimal
        self.outcome_fields = Lineage(config).outcome_fields()
        self._actions = len(config.action_names)
        self._of_matrix = _matrix_costs(config)
        self._of_tensor = self._of_matrix
        if config.actions:
            self._of_tensor = [cost for cost in self._of_matrix if not cost.action] + [
                _Cost(f"actions.{name}.{key}", number, label, getattr(action, key))
                for number, (name, action) in enumerate(config.actions.items(), 1)
                for label, key in enumerate(("if_negative", "if_positive"))
            ]
        self._early = [cost for cost in self._of_tensor if not self._is_late(cost)]
        self._constants, self._varying = np.full((1, self._actions, 2), math.nan), list[_Cost]()
        for cost in self._early:
            if cost.formula and isinstance(cost.formula.root, int | float):
                self._constants[0, cost.action, cost.label] = cost.formula.root
            else:
                self._varying.append(cost)
        self.need_outcome = any(map(self._is_late, self._of_matrix))

    def at_scoring(self, blocks: Sequence[Block]) -> tuple[Floats, Faults]:
        """The tensor of the records, block after block. Costs that need an outcome field are NaN."""
        rows, faults = Rows.of_blocks(blocks), Faults()
        costs = self._constants.repeat(rows.size, axis=0)
        for cost in self._varying:
            costs[:, cost.action, cost.label] = self._evaluate(cost, rows, faults)
        if not costs.size or not 0 <= costs.min() <= costs.max() <= LARGEST:
            for cost in self._early:
                _check_range(cost, costs[:, cost.action, cost.label], faults)
        return costs, faults

    def inputs(self, blocks: Sequence[Block], *, outcome: bool) -> list[Fields]:
        """Each record's outcome fields, or else its other fields, that the costs are made from."""
        names = frozenset().union(*(cost.inputs for cost in self._of_matrix))
        names = names & self.outcome_fields if outcome else names - self.outcome_fields
        inputs = []
        for block in blocks:
            places = block.layout.places
            columns = {name: block.values(places[name]) for name in sorted(names) if name in places}
            inputs += [{name: columns[name][row] for name in columns} for row in range(len(block.rows))]
        return inputs

    def with_outcome(
        self, matrices: Floats, labels: NDArray[np.int32], inputs: Sequence[Fields]
    ) -> tuple[Floats, Faults]:
        """Fill in the two costs that matter under each label, from the event's and the label's inputs."""
        matrices, faults = matrices.copy(), Faults()
        for cost in self._of_matrix:
            column, found = matrices[:, cost.action, cost.label], Faults()
            due = np.flatnonzero((labels == cost.label) & (self._is_late(cost) | np.isnan(column)))
            column[due] = self._evaluate(cost, Rows.of_dicts([inputs[row] for row in due.tolist()]), found)
            _check_range(cost, column[due], found)
            faults = {int(due[index]): fault for index, fault in found.items()} | faults
        return matrices, faults

    def _is_late(self, cost: _Cost) -> bool:
        return not self.outcome_fields.isdisjoint(cost.inputs)

    def _evaluate(self, cost: _Cost, rows: Rows, faults: Faults) -> Floats:
        if cost.formula is None:
            return _own_field(cost, rows, faults, self._decimal)
        costs, problems = self._evaluator.numbers(cost.formula, rows)
        for row, problem in problems.items():
            faults.setdefault(row, BadRecord("bad_cost", problem))
        return costs


class TagCosts:
    """Evaluates the costs of a config's tags. Tags with the same formulas share the work."""

    def __init__(self, config: Config) -> None:
        configs = [config.of_tag(name) for name in config.tags]
        self._formulas = [repr((each.costs, each.decision.min_recall)) for each in configs]
        self._rules = {
            formulas: CostRules(each) for formulas, each in zip(self._formulas, configs, strict=True)
        }

    def at_scoring(self, blocks: Sequence[Block]) -> tuple[Floats, Faults]:
        """The records' cost matrices, by record and tag."""
        costs, faults = {}, Faults()
        for formulas, rules in self._rules.items():
            costs[formulas], found = rules.at_scoring(blocks)
            faults = found | faults
        return np.stack([costs[formulas] for formulas in self._formulas], axis=1), faults


def cost_matrices(costs: Floats) -> Floats:
    """The tensor cut down to passing and each event's leading action."""
    if costs.shape[1] == 2:
        return costs
    with np.errstate(all="ignore"):
        loss = costs[:, 1:, 0] - np.nan_to_num(costs[:, :1, 0])
        gain = costs[:, :1, 1] - costs[:, 1:, 1]
        break_even = np.where(gain > 0, loss / gain, math.inf)
    leading = 1 + np.lexsort((loss, break_even))[:, 0]
    return np.stack([costs[:, 0], costs[np.arange(len(costs)), leading]], axis=1)


def importances_of(matrices: Floats) -> Floats:
    """By event and label: what the wrong one of the two actions costs over the right one."""
    return np.asarray((matrices[:, 1] - matrices[:, 0]) * _SIGNS + 0.0)  # The 0 turns -0 into it.


def costs_under(labels: NDArray[Any], costs: Floats) -> Floats:
    """By event and action: what the action costs, given the event's label."""
    return np.where((labels == 1)[:, None], costs[:, :, 1], costs[:, :, 0])


def _matrix_costs(config: Config) -> list[_Cost]:
    if config.classes:  # The matrix of a wrong class that costs 1. The table's costs multiply it.
        scale = config.classes.scale or Expression(1)
        return [
            _Cost("classes.scale", action, label, scale if action != label else Expression(0), lowest=0)
            for _, action, label in _CELLS
        ]
    settings, costs = config.costs, []
    for (key, action, label), field in zip(_CELLS, DEFAULT_COST_FIELDS, strict=True):
        is_error = action != label
        # A recall target needs no costs, so there the two errors may be left to cost 1 each.
        default = (1.0 if config.decision.min_recall else None) if is_error else 0.0
        cost = _Cost(f"costs.{key}", action, label, getattr(settings, key), field, default)
        if settings.importance:
            formula = settings.importance if is_error else Expression(0)
            cost = _Cost("costs.importance", action, label, formula, lowest=0)
        if config.actions and action:  # The leading action's own costs stand there.
            cost = cost._replace(formula=Expression(0))
        costs.append(cost)
    return costs


def _check_range(cost: _Cost, values: Floats, faults: Faults) -> None:
    for row in np.flatnonzero(~((cost.lowest <= values) & (values <= LARGEST))).tolist():
        fields = ", ".join(map(repr, sorted(cost.inputs))) or "the config"
        faults.setdefault(row, BadRecord("bad_cost", f"{cost.key} comes to {values[row]} from {fields}"))


def _own_field(cost: _Cost, rows: Rows, faults: Faults, decimal: str | None) -> Floats:
    """A cost that the config leaves to a field of the event."""
    values, default = rows.column(cost.field), cost.default
    if default is not None and values.count(LACKING) == rows.size:
        return np.full(rows.size, default)
    numbers = as_numbers(values, decimal)
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        value = values[row]
        if default is not None and (value is LACKING or not spelled_out(value)):
            numbers[row] = default
        elif value is LACKING:
            hint = f"set {cost.key} in the config, or send that field"
            faults.setdefault(row, BadRecord("bad_cost", f"the cost field {cost.field!r} is absent; {hint}"))
        else:
            faults.setdefault(row, BadRecord("bad_cost", not_a_number(cost.field, value)))
    return numbers
