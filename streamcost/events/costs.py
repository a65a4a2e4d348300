"""What each of the four outcomes of an event would cost."""

import math
import operator
from collections.abc import Callable, Mapping

from streamcost.config import Config
from streamcost.config.formula import Field, Formula, Lookup, Node, Operation
from streamcost.config.names import canonical, suggestion
from streamcost.events.parse import BadRecord
from streamcost.events.records import Fields
from streamcost.events.scalars import read_amount, spelled_out
from streamcost.events.template import Values

FN, FP, TP, TN = range(4)
DEFAULT_FIELDS = ("cost_fn", "cost_fp", "cost_tp", "cost_tn")
LARGEST = 1e18
"""Beyond this a cost is a fault in the data, and sums of it would swallow every real one."""

Costs = list[float]
"""Indexed by FN, FP, TP and TN. One that needs an outcome field is NaN until the label comes."""
Places = Mapping[str, int]
"""Where each field of a record is among its values, by canonical name."""
_Evaluate = Callable[[Values, Places], float]

_KEYS = ("false_negative", "false_positive", "true_positive", "true_negative")
_OF_LABEL = ((FP, TN), (FN, TP))
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else math.nan,
    "min": lambda left, right: math.nan if math.isnan(right) else min(left, right),
    "max": lambda left, right: math.nan if math.isnan(right) else max(left, right),
}


class CostRules:
    def __init__(self, config: Config) -> None:
        settings = config.costs
        self._tables = {
            name: {entry.strip().casefold(): value for entry, value in entries.items()}
            for name, entries in settings.tables.items()
        }
        self._is_importance = settings.importance is not None
        self.outcome_fields = frozenset(map(canonical, config.event.outcome))
        stated: list[Formula | None] = [getattr(settings, key) for key in _KEYS]
        if settings.importance:
            self.outcome_fields = self.outcome_fields or settings.importance.fields
            stated = [settings.importance, settings.importance, Formula(0), Formula(0)]

        # A recall target needs no costs, so there the two errors may be left to cost 1 each.
        error = 1.0 if config.decision.min_recall else None
        self._evaluators = [
            self._compile(formula.root) if formula else _field(name, fallback)
            for formula, name, fallback in zip(stated, DEFAULT_FIELDS, (error, error, 0.0, 0.0), strict=True)
        ]
        self._inputs = [
            formula.fields if formula else frozenset({name})
            for formula, name in zip(stated, DEFAULT_FIELDS, strict=True)
        ]
        self._late = [not self.outcome_fields.isdisjoint(fields) for fields in self._inputs]
        self._constants = [f.root if f and isinstance(f.root, float) else math.nan for f in stated]
        self._early = [
            (which, evaluate)
            for which, evaluate in enumerate(self._evaluators)
            if math.isnan(self._constants[which]) and not self._late[which]
        ]
        self.need_outcome = any(self._late)

    def at_scoring(self, values: Values, places: Places) -> Costs:
        costs = self._constants.copy()
        for which, evaluate in self._early:
            costs[which] = evaluate(values, places)
        if not math.hypot(*costs) <= LARGEST:
            for which, cost in enumerate(costs):
                if not self._late[which]:
                    self._check(which, cost)
        return costs

    def inputs(self, values: Values, places: Places, *, outcome: bool) -> Fields:
        """The outcome fields of a record, or else its other fields, that the costs are made from."""
        names = frozenset().union(*self._inputs)
        names = names & self.outcome_fields if outcome else names - self.outcome_fields
        return {name: values[places[name]] for name in sorted(names) if name in places}

    def with_outcome(self, costs: Costs, label: int, inputs: Fields) -> Costs:
        """Fill in the two costs that matter under `label`, from the event's and the label's inputs."""
        costs = list(costs)
        values, places = tuple(inputs.values()), {name: place for place, name in enumerate(inputs)}
        for which in _OF_LABEL[label]:
            if math.isnan(costs[which]) or self._late[which]:
                costs[which] = self._check(which, self._evaluators[which](values, places))
        return costs

    def of_labelled(self, costs: Costs, label: int, values: Values, places: Places) -> Costs:
        """The same for an event that brings its own label."""
        inputs = self.inputs(values, places, outcome=False) | self.inputs(values, places, outcome=True)
        return self.with_outcome(costs, label, inputs)

    def _check(self, which: int, cost: float) -> float:
        if abs(cost) <= LARGEST and not (self._is_importance and cost < 0):
            return cost
        key = "importance" if self._is_importance else _KEYS[which]
        fields = ", ".join(map(repr, sorted(self._inputs[which]))) or "the config"
        raise BadRecord("bad_cost", f"costs.{key} comes to {cost} from {fields}")

    def _compile(self, node: Node) -> _Evaluate:
        match node:
            case Field(name):
                return _field(name, None)
            case Lookup(table, name):
                return _lookup(table, self._tables[table], name)
            case Operation(symbol, left, right):
                apply, first, second = _OPERATORS[symbol], self._compile(left), self._compile(right)
                return lambda values, places: apply(first(values, places), second(values, places))
            case _:
                return lambda values, places: node


def _field(name: str, fallback: float | None) -> _Evaluate:
    def evaluate(values: Values, places: Places) -> float:
        if name not in places:
            if fallback is None:
                raise _absent(name, places)
            return fallback
        value = values[places[name]]
        number = value if type(value) is float else read_amount(value)
        if number == number:
            return number
        if fallback is not None and not spelled_out(value):
            return fallback
        raise BadRecord("bad_cost", f"the cost field {name!r} holds {value!r}, which is not a number")

    return evaluate


def _lookup(table: str, entries: Mapping[str, float], name: str) -> _Evaluate:
    def evaluate(values: Values, places: Places) -> float:
        if name not in places:
            raise _absent(name, places)
        value = values[places[name]]
        if (entry := entries.get(spelled_out(value).casefold())) is None:
            raise BadRecord("bad_cost", f"{name!r} holds {value!r}, which is not in costs.tables.{table}")
        return entry

    return evaluate


def _absent(name: str, places: Places) -> BadRecord:
    hint = suggestion(name, list(places)[:200])
    if name in DEFAULT_FIELDS:
        hint = f"; set costs.{_KEYS[DEFAULT_FIELDS.index(name)]} in the config, or send that field"
    return BadRecord("bad_cost", f"the cost field {name!r} is absent{hint}")
