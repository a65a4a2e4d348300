"""What the ledger says about one policy, action or rule. Weights make the counts fractional."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamcost.engine.ledger.estimate import Estimate

SUMS = ("spent", "never", "always", "true_positives", "false_positives", "false_negatives", "true_negatives")
"""The fields of an `Account` that add up."""


@dataclass(frozen=True)
class Account:
    """One policy's costs and confusion matrix, over the labelled events that it decided on."""

    spent: float
    never: float
    """What never flagging would have cost on those same events."""
    always: float
    """What always flagging would have cost; with several actions, always taking the cheapest."""
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    sees_misses: bool = True
    """False where the events that passed get no labels. What they cost is then unknown."""
    estimated_saved: Estimate | None = None
    """The savings with their interval, for a baseline that is estimated because its flags block."""
    best_fixed: float | None = None
    """What the cheapest fixed answer would have cost, where each of several tags has its own."""

    @classmethod
    def total(cls, accounts: Sequence["Account"]) -> "Account":
        """The sum of several tags' accounts."""
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in accounts) for name in SUMS}
        best_fixed = sum(each.reference for each in accounts)
        return cls(**sums, sees_misses=all(each.sees_misses for each in accounts), best_fixed=best_fixed)

    @property
    def reference(self) -> float:
        """What the cheapest fixed answer would have cost, such as never or always flagging."""
        return min(self.never, self.always) if self.best_fixed is None else self.best_fixed

    @property
    def flags(self) -> float:
        return self.true_positives + self.false_positives

    @property
    def saved(self) -> float:
        """The money saved against the `reference`."""
        return self.reference - self.spent

    @property
    def savings(self) -> float | None:
        """`saved` as a share of the `reference`."""
        return _share(self.saved, self.reference) if self.sees_misses else None

    @property
    def precision(self) -> float | None:
        return _share(self.true_positives, self.flags)

    @property
    def recall(self) -> float | None:
        return (
            _share(self.true_positives, self.true_positives + self.false_negatives)
            if self.sees_misses
            else None
        )


@dataclass(frozen=True)
class ActionAccount:
    """The totals of the labelled events that got one action."""

    events: float
    positives: float
    spent: float
    saved: float
    """The money saved against passing them."""


@dataclass(frozen=True)
class RuleAccount:
    """The totals of the labelled events that one rule decided."""

    events: float
    positives: float
    spent: float
    model_spent: float
    """What the model's decisions on them would have cost."""
    saved: Estimate
    """The money saved against the model's decisions. It is negative for a rule that loses money."""


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
