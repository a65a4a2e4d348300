"""Spending: granting a batch's events what the budgets allow.

A budget's threshold acts as a price: an event takes the action that saves most beyond its price. An action
whose budget refuses gives way to the next cheapest.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from streamcost.engine.decide.budget import Budget
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.decide.decision import OPEN, Choices
from streamcost.events.features import Floats, Mask

_Choices = TypeVar("_Choices", bound=Choices)


class Spending:
    """Charges some events to the budgets, in order. One without a time counts as `now`.

    A repeat is not charged. If `is_new` is None nothing is, and each gets what it would if it came next.
    """

    def __init__(self, budgets: Budgets, times: Floats, now: float | None, is_new: Mask | None) -> None:
        self._budgets, self._times, self._now, self._is_new = budgets, times, now, is_new

    def on_asks(self, doubts: Callable[[], Floats]) -> Mask:
        """Mask of the events whose label is to be asked for."""
        if (budget := self._budgets.asks) is None:
            return np.zeros(len(self._times), bool)
        return budget.preview(doubts()) if self._is_new is None else budget.spend(doubts(), self._is_new)

    def on_actions(self, choices: _Choices, tag: str = "") -> _Choices:
        """The choices with what is granted. A fixed action is never refused, but leaves less for others."""
        if not (budgets := self._budgets.by_action(tag)):
            return choices
        actions, times = (
            range(1, 1 + choices.savings.shape[1]),
            np.nan_to_num(self._times, nan=self._now or 0.0),
        )
        thresholds = np.array([budgets[a].threshold if a in budgets else -math.inf for a in actions])
        net = np.where(choices.wanted, choices.savings - thresholds.clip(0), -math.inf)
        preferences, is_new = (
            _preferences(choices.wanted & (choices.savings >= thresholds), net),
            self._is_new,
        )
        if is_new is None:
            granted = np.zeros(len(times), np.int64)
            for row, preferred in preferences.items():
                granted[row] = _first_with_room(budgets, preferred, float(times[row]), arrived=False)
            return replace(choices, by_model=granted)

        granted = np.where(is_new, 0, choices.first_choice)
        rows = zip(times.tolist(), choices.fixed.tolist(), strict=True)
        for row, (time, action) in itertools.compress(enumerate(rows), is_new.tolist()):
            for budget in budgets.values():
                budget.arrive(time)
            if row in preferences:
                granted[row] = _first_with_room(budgets, preferences[row], time, arrived=True)
                action = int(granted[row]) if action == OPEN else action
            if action in budgets:
                budgets[action].take(time)
        for action, budget in budgets.items():
            budget.window = np.append(budget.window, _bids(choices, net, action)[is_new])
        met = np.append(math.nan, np.where(np.isinf(thresholds), math.nan, thresholds))[choices.first_choice]
        return replace(choices, by_model=granted, threshold=met)


def _preferences(worthwhile: Mask, net: Floats) -> dict[int, list[int]]:
    """The actions that are worth their price, the best first, by row."""
    return {
        row: [
            1 + column for column in np.argsort(-net[row], kind="stable").tolist() if worthwhile[row, column]
        ]
        for row in np.flatnonzero(worthwhile.any(axis=1)).tolist()
    }


def _first_with_room(budgets: dict[int, Budget], actions: list[int], time: float, *, arrived: bool) -> int:
    return next((a for a in actions if a not in budgets or budgets[a].has_room(time, arrived=arrived)), 0)


def _bids(choices: Choices, net: Floats, action: int) -> Floats:
    """The highest price at which each event would still take this action."""
    savings = choices.savings[:, action - 1]
    next_best = np.delete(net, action - 1, axis=1).max(axis=1, initial=-math.inf)
    bids = np.where(
        choices.wanted[:, action - 1] & (savings >= next_best), savings - next_best.clip(0), -math.inf
    )
    return np.where(choices.fixed == OPEN, bids, np.where(choices.fixed == action, math.inf, -math.inf))
