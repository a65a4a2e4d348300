"""The ledger: what each decision policy cost, or would have cost, on the same labelled events."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.waiting import Scored
from streamcost.errors import ConfigError
from streamcost.events.costs import FN, FP, TN, TP
from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Saved

OURS = "streamcost"
"""The policy of the decisions that were really made. Part of the state format."""
_MAX_POLICIES = 64
"""Each policy has one bit of a waiting event's 64-bit masks. Part of the state format."""
_NEGATIVES, _POSITIVES, _COST_TO_PASS, _COST_TO_FLAG = range(4)
"""The last axis of `Ledger.sums`. Part of the state format."""


@dataclass(frozen=True)
class Account:
    """One policy's costs and confusion matrix, over the labelled events that it decided on.

    Audit weights make the counts fractional.
    """

    spent: float
    never: float
    """What never flagging would have cost on those same events."""
    always: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float

    @property
    def flags(self) -> float:
        return self.true_positives + self.false_positives

    @property
    def saved(self) -> float:
        """The money saved against the cheaper of never and always flagging."""
        return min(self.never, self.always) - self.spent

    @property
    def savings(self) -> float | None:
        """`saved` as a share of that cheaper cost."""
        return _share(self.saved, min(self.never, self.always))

    @property
    def precision(self) -> float | None:
        return _share(self.true_positives, self.flags)

    @property
    def recall(self) -> float | None:
        return _share(self.true_positives, self.true_positives + self.false_negatives)


class Ledger(Saved):
    """Running totals of labels and costs for each policy: streamcost's own, each voter, each baseline."""

    SAVED = ("policies", "sums")

    def __init__(self) -> None:
        self.policies = [OURS]
        """A policy's index never changes, since waiting events refer to it by that bit."""
        self.sums = np.zeros((_MAX_POLICIES, 2, 4))
        """Indexed by policy, then passed or flagged, then the quantity summed."""

    def bits(self, decisions: Mapping[str, Mask]) -> tuple[int, NDArray[np.uint64]]:
        """A bit mask of the policies that decided, and for each event a mask of those that flagged it."""
        self.policies += [name for name in decisions if name not in self.policies]
        if len(self.policies) > _MAX_POLICIES:
            raise ConfigError(
                f"baselines: one state can know {_MAX_POLICIES} policies; reuse an earlier name"
            )
        values = np.array([1 << self.policies.index(name) for name in decisions], np.uint64)
        return int(values.sum()), values @ np.array(list(decisions.values()))

    def book(self, scored: Scored) -> None:
        """Add labelled events by their weights; a negative weight takes one out again."""
        positive, costs = scored["label"] == 1, scored["costs"]
        amounts = (
            np.column_stack([~positive, positive, *costs_of(positive, costs)]) * scored["weight"][:, None]
        )
        bits = np.uint64(1) << np.arange(len(self.policies), dtype=np.uint64)[:, None]
        for action, chosen in enumerate((scored["policies"] & ~scored["flags"], scored["flags"].copy())):
            self.sums[: len(bits), action] += (chosen & bits != 0).astype(float) @ amounts

    def account(self, policy: str) -> Account:
        passed, flagged = (
            self.sums[self.policies.index(policy)] if policy in self.policies else np.zeros((2, 4))
        )
        return Account(
            spent=float(passed[_COST_TO_PASS] + flagged[_COST_TO_FLAG]),
            never=float(passed[_COST_TO_PASS] + flagged[_COST_TO_PASS]),
            always=float(passed[_COST_TO_FLAG] + flagged[_COST_TO_FLAG]),
            true_positives=float(flagged[_POSITIVES]),
            false_positives=float(flagged[_NEGATIVES]),
            false_negatives=float(passed[_POSITIVES]),
            true_negatives=float(passed[_NEGATIVES]),
        )


def costs_of(positive: Mask, costs: Floats) -> tuple[Floats, Floats]:
    """The cost of letting each event pass and of flagging it, given its label."""
    return np.where(positive, costs[:, FN], costs[:, TN]), np.where(positive, costs[:, TP], costs[:, FP])


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
