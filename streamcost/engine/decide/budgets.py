"""All budgets of a config: those of its actions or its tags, and that of the labels which it asks for."""

from streamcost.config import Config
from streamcost.config.settings import FLAG
from streamcost.engine.decide.asks import AskBudget
from streamcost.engine.decide.budget import Budget, Periods, budget_of
from streamcost.engine.decide.decision import Choices
from streamcost.model.saved import Snapshot

_ASKS = "AskBudget"
"""Part of the state format."""


class Budgets:
    """Keeps the budgets. A `Spending` charges events to them."""

    def __init__(self, config: Config) -> None:
        self._actions = config.action_names
        handlings = {name: config.of_tag(name).decision for name in config.tags} or config.handlings
        self.by_name = {name: budget for name, each in handlings.items() if (budget := budget_of(each))}
        """The budgets, by the name of their action or tag."""
        self.asks = AskBudget(config.decision.ask_rate) if config.decision.ask_rate else None

    def __bool__(self) -> bool:
        return bool(self.by_name or self.asks)

    def by_action(self, tag: str) -> dict[int, Budget]:
        """The budgets of one tag, or with "" those of the actions, by the number of the action."""
        names = enumerate([tag] if tag else self._actions[1:], 1)
        return {action: self.by_name[name] for action, name in names if name in self.by_name}

    def count_forgone(self, choices: Choices, tag: str) -> None:
        for action, budget in self.by_action(tag).items():
            lost = choices.saving_of(choices.first_choice) - choices.saving_of(choices.intended)
            budget.forgone += float(lost[choices.refused & (choices.first_choice == action)].clip(0).sum())

    def close_step(self, now: float | None) -> None:
        for budget in self.by_name.values():
            budget.close_step(now)
        if self.asks:
            self.asks.close_step()

    def share_with(self, worker: "Budgets") -> None:
        """Use the worker's own budgets in place of those that are not per partition."""
        self.asks = worker.asks
        self.by_name |= {name: each for name, each in worker.by_name.items() if not each.IS_PER_PARTITION}

    def take_share(self, number: int, shares: int) -> None:
        """Keep only the share of each limit that falls to partition `number` of so many."""
        for budget in self.by_name.values():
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
        asks = {_ASKS: self.asks.snapshot()} if self.asks and not only_per_partition else {}
        return {_key(name, budget): budget.snapshot() for name, budget in saved.items()} | asks

    def restore(self, state: Snapshot) -> None:
        """Restore the saved budgets. A new action, or a new kind of budget, starts afresh."""
        for name, budget in self.by_name.items():
            if saved := state.get(_key(name, budget)):
                budget.restore(saved)
        if self.asks and _ASKS in state:
            self.asks.restore(state[_ASKS])


def _prefix(name: str) -> str:
    """Part of the state format."""
    return "" if name == FLAG else f"{name}/"


def _key(name: str, budget: Budget) -> str:
    return f"{_prefix(name)}{budget.STORED_AS}"
