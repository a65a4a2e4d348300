"""The budgets of all actions together. An action whose budget refuses gives way to the next cheapest."""

import itertools
import math
from dataclasses import replace

import numpy as np

from streamcost.config import Config
from streamcost.config.settings import FLAG
from streamcost.engine.decide.asks import AskBudget, doubts_of
from streamcost.engine.decide.budget import Budget, Periods, budget_of
from streamcost.engine.decide.decision import OPEN, Decisions
from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Snapshot

_ASKS = "AskBudget"
"""Part of the state format."""


class Budgets:
    """The budgets of a config's actions, and that of the labels which it asks for.

    A budget's threshold acts as a price: an event takes the action that saves most beyond its price.
    """

    def __init__(self, config: Config) -> None:
        self._names = config.action_names
        budgets = (budget_of(handling) for handling in config.handlings.values())
        self._by_action = {action: budget for action, budget in enumerate(budgets, 1) if budget}
        self._asks = AskBudget(config.decision.ask_rate) if config.decision.ask_rate else None

    def __bool__(self) -> bool:
        return bool(self._by_action)

    @property
    def by_name(self) -> dict[str, Budget]:
        return {self._names[action]: budget for action, budget in self._by_action.items()}

    def spend(self, decisions: Decisions, times: Floats, now: float | None, is_new: Mask) -> Decisions:
        """Grant, in order, what the budgets allow. An event without a time counts as `now`.

        A fixed action is never refused, but leaves less for the others. A repeated event is not counted.
        """
        if self._asks:
            decisions = replace(decisions, asks=self._asks.spend(_doubts(decisions), is_new))
        if not self:
            return decisions
        net, budgets = self._net_savings(decisions), self._by_action
        preferences, granted = self._preferences(decisions, net), np.where(is_new, 0, decisions.first_choice)
        rows = zip(np.nan_to_num(times, nan=now or 0.0).tolist(), decisions.fixed.tolist(), strict=True)
        for row, (time, action) in itertools.compress(enumerate(rows), is_new.tolist()):
            for budget in budgets.values():
                budget.arrive(time)
            if row in preferences:
                granted[row] = self._first_with_room(preferences[row], time, arrived=True)
                action = int(granted[row]) if action == OPEN else action
            if action in budgets:
                budgets[action].take(time)
        for action, budget in budgets.items():
            budget.window = np.append(budget.window, _bids(decisions, net, action)[is_new])
        return replace(decisions, by_model=granted, threshold=self._thresholds_met(decisions))

    def preview(self, decisions: Decisions, times: Floats, now: float | None) -> Decisions:
        """Return what `spend` would grant to each event if it came next, alone. Changes nothing."""
        if self._asks:
            decisions = replace(decisions, asks=self._asks.preview(_doubts(decisions)))
        if not self:
            return decisions
        times, granted = np.nan_to_num(times, nan=now or 0.0), np.zeros(len(times), np.int64)
        for row, actions in self._preferences(decisions, self._net_savings(decisions)).items():
            granted[row] = self._first_with_room(actions, float(times[row]), arrived=False)
        return replace(decisions, by_model=granted)

    def count_forgone(self, decisions: Decisions) -> None:
        for action, budget in self._by_action.items():
            lost = decisions.saving_of(decisions.first_choice) - decisions.saving_of(decisions.intended)
            budget.forgone += float(
                lost[decisions.refused & (decisions.first_choice == action)].clip(0).sum()
            )

    def close_step(self, now: float | None) -> None:
        for budget in self._by_action.values():
            budget.close_step(now)
        if self._asks:
            self._asks.close_step()

    def share_with(self, worker: "Budgets") -> None:
        """Use the worker's own budgets in place of those that are not per partition."""
        self._asks = worker._asks
        self._by_action |= {
            a: budget for a, budget in worker._by_action.items() if not budget.IS_PER_PARTITION
        }

    def take_share(self, number: int, shares: int) -> None:
        """Keep only the share of each limit that falls to partition `number` of so many."""
        for budget in self._by_action.values():
            budget.take_share(number, shares)

    def current_periods(self, now: float | None) -> Periods:
        """What has been spent lately, for another owner to `adopt`."""
        return {
            f"{_prefix(name)}{period}": counts
            for name, budget in self.by_name.items()
            for period, counts in budget.current(now).items()
        }

    def adopt(self, periods: Periods) -> None:
        for name, budget in self.by_name.items():
            parts = ((key.rpartition("/"), counts) for key, counts in periods.items())
            budget.adopt({own: counts for (of, slash, own), counts in parts if of + slash == _prefix(name)})

    def snapshot(self, *, only_per_partition: bool = False) -> Snapshot:
        saved = {name: b for name, b in self.by_name.items() if b.IS_PER_PARTITION or not only_per_partition}
        asks = {_ASKS: self._asks.snapshot()} if self._asks and not only_per_partition else {}
        return {_key(name, budget): budget.snapshot() for name, budget in saved.items()} | asks

    def restore(self, state: Snapshot) -> None:
        """Restore the saved budgets. A new action, or a new kind of budget, starts afresh."""
        for name, budget in self.by_name.items():
            if saved := state.get(_key(name, budget)):
                budget.restore(saved)
        if self._asks and _ASKS in state:
            self._asks.restore(state[_ASKS])

    def _thresholds(self) -> Floats:
        budgets = map(self._by_action.get, range(1, len(self._names)))
        return np.array([budget.threshold if budget else -math.inf for budget in budgets])

    def _thresholds_met(self, decisions: Decisions) -> Floats:
        """The expected saving that the budget of each event's first choice asked for."""
        thresholds = np.append(math.nan, self._thresholds())
        return np.where(np.isinf(thresholds), math.nan, thresholds)[decisions.first_choice]

    def _net_savings(self, decisions: Decisions) -> Floats:
        return np.where(decisions.wanted, decisions.savings - self._thresholds().clip(0), -math.inf)

    def _preferences(self, decisions: Decisions, net: Floats) -> dict[int, list[int]]:
        """The actions that are worth their price, the best first, by row."""
        worthwhile = decisions.wanted & (decisions.savings >= self._thresholds())
        return {
            row: [
                1 + column
                for column in np.argsort(-net[row], kind="stable").tolist()
                if worthwhile[row, column]
            ]
            for row in np.flatnonzero(worthwhile.any(axis=1)).tolist()
        }

    def _first_with_room(self, actions: list[int], time: float, *, arrived: bool) -> int:
        budgets = self._by_action
        return next((a for a in actions if a not in budgets or budgets[a].has_room(time, arrived=arrived)), 0)


def _doubts(decisions: Decisions) -> Floats:
    return doubts_of(decisions.scores.log_odds, decisions.scores.importances)


def _bids(decisions: Decisions, net: Floats, action: int) -> Floats:
    """The highest price at which each event would still take this action."""
    savings = decisions.savings[:, action - 1]
    next_best = np.delete(net, action - 1, axis=1).max(axis=1, initial=-math.inf)
    bids = np.where(
        decisions.wanted[:, action - 1] & (savings >= next_best), savings - next_best.clip(0), -math.inf
    )
    return np.where(decisions.fixed == OPEN, bids, np.where(decisions.fixed == action, math.inf, -math.inf))


def _prefix(name: str) -> str:
    """Part of the state format."""
    return "" if name == FLAG else f"{name}/"


def _key(name: str, budget: Budget) -> str:
    return f"{_prefix(name)}{budget.STORED_AS}"
