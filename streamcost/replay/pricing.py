"""Prices the decisions of two replays on the same questions, at the same labels and by A's costs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.config.classes import CostTable
from streamcost.engine.ledger.confusions import prices
from streamcost.events.features import Floats, Indices, Mask
from streamcost.replay.decisions import DecisionLog

Pair = tuple[NDArray[Any], NDArray[Any]]
"""The rows of A's and of B's `DecisionLog` for the same questions."""


class Priced(NamedTuple):
    """What each question cost under A and under B."""

    known: Mask
    """True where every action has a price."""
    spent: Floats
    """A row for A and one for B."""
    rival_cost: float
    """What the cheapest fixed answers would have cost on the known questions."""
    is_repriced: bool
    """True if B's own costs would have given other figures."""


def price_flags(a: DecisionLog, b: DecisionLog, pair: Pair, labels: Indices) -> Priced:
    (first, second), rows = pair, np.arange(len(labels))
    by_name = dict(zip(b.actions, second["costs"][rows, :, labels].T, strict=True))
    own_prices = np.array(list(by_name.values()))
    # Where a cost needs an outcome, only the replay that had that label knows it.
    for name, price in zip(a.actions, first["costs"][rows, :, labels].T, strict=True):
        by_name[name] = np.where(np.isnan(price), by_name.get(name, price), price)
    offered = [np.array([by_name[name] for name in log.actions]) for log in (a, b)]
    is_repriced = not np.allclose(offered[1], np.where(np.isnan(own_prices), offered[1], own_prices))

    every = np.array(list(by_name.values()))
    known = ~np.isnan(every).any(axis=0)
    spent = np.array([each[side["action"], rows] for each, side in zip(offered, pair, strict=True)])
    by_tag = (every[:, known & (first["tag"] == tag)].sum(axis=1) for tag in np.unique(first["tag"]))
    return Priced(known, spent, float(sum(costs.min() for costs in by_tag)), is_repriced)


def price_classes(a: DecisionLog, b: DecisionLog, pair: Pair, labels: Indices) -> Priced:
    """An action that only B's table has is priced by that."""
    of_a, of_b = (log.config.classes.costs if log.config.classes else None for log in (a, b))
    classes, rows = np.unique(labels, return_inverse=True)
    fixed = sorted({*_actions(of_a, classes), *_actions(of_b, classes)})
    actions = np.union1d(fixed, [side["chosen"] for side in pair]).astype(np.int64)
    table, own_table = (prices(each, classes.tolist(), actions.tolist()) for each in (of_a, of_b))
    if of_b:
        is_added = np.isin(actions, list(of_b.columns)) & ~np.isin(actions, _actions(of_a, classes))
        table[:, is_added] = own_table[:, is_added]
    scales, own_scales = (side["costs"][:, 0, 1] for side in pair)
    columns = [actions.searchsorted(side["chosen"]) for side in pair]
    spent = np.array([scales * table[rows, chosen] for chosen in columns])
    fixed_costs = np.bincount(rows, scales, len(classes)) @ table[:, np.isin(actions, fixed)]
    is_repriced = not np.allclose(spent[1], own_scales * own_table[rows, columns[1]])
    return Priced(np.ones(len(labels), bool), spent, float(min(fixed_costs, default=0.0)), is_repriced)


def _actions(table: CostTable | None, classes: Indices) -> list[int]:
    return list(table.columns if table else classes.tolist())
