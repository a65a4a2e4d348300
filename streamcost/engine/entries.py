"""Entries for the ledger: labelled events, with what each policy's decision on them cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamcost.engine.waiting import OPTION, Options, Scored, StoredEvent, options_of
from streamcost.events.batch import Objects, objects
from streamcost.events.costs import FN, FP, TN, TP
from streamcost.events.features import Floats, Indices, Mask


@dataclass(frozen=True)
class Entries:
    """An event counts by its `weight`; a negative one takes it out again."""

    scored: Scored
    options: Options
    keys: Objects

    @classmethod
    def of(cls, events: Sequence[StoredEvent], scored: Scored) -> "Entries":
        return cls(scored, options_of(events, scored), objects([key for _, key, _, _ in events]))

    @classmethod
    def concatenate(cls, parts: Sequence["Entries"]) -> "Entries":
        scored = np.concatenate([part.scored for part in parts])
        options, start = np.zeros((len(scored), max(part.options.shape[1] for part in parts)), OPTION), 0
        for part in parts:
            options[start : (start := start + len(part)), : part.options.shape[1]] = part.options
        return cls(scored, options, np.concatenate([part.keys for part in parts]))

    def __len__(self) -> int:
        return len(self.scored)

    def take(self, keep: Mask) -> "Entries":
        return Entries(self.scored.compress(keep), self.options.compress(keep, axis=0), self.keys[keep])

    def supposing(self, labels: Indices | int, weights: Floats) -> "Entries":
        """The same events as if they had these labels, and none had been let through."""
        scored = self.scored.copy()
        scored["label"], scored["weight"] = labels, weights
        scored["flags"] |= scored["let_through"]
        return Entries(scored, self.options, self.keys)

    @cached_property
    def costs(self) -> tuple[Floats, Floats]:
        """Of passing and of flagging."""
        return costs_of(self.scored["label"] == 1, self.scored["costs"])

    @cached_property
    def surcharges(self) -> Floats:
        """By how much each of an event's options cost more than its cost of flagging."""
        positive = (self.scored["label"] == 1)[:, None]
        own = np.where(positive, self.options["if_positive"], self.options["if_negative"])
        return np.where(self.options["action"] > 0, own - self.costs[1][:, None], 0.0)

    def spent_by(self, policy: int) -> Floats:
        """What that policy's decision cost for each event, unweighted."""
        bit, (to_pass, to_flag) = np.uint64(1 << policy), self.costs
        surcharge = (self.surcharges * (self.options["policies"] & bit != 0)).sum(axis=1)
        return np.where(self.scored["flags"] & bit != 0, to_flag + surcharge, to_pass)


def costs_of(positive: Mask, costs: Floats) -> tuple[Floats, Floats]:
    """The cost of letting each event pass and of flagging it, given its label."""
    return np.where(positive, costs[:, FN], costs[:, TN]), np.where(positive, costs[:, TP], costs[:, FP])
