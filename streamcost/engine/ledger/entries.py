"""Entries for the ledger: labelled events, with what each policy's decision on them cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamcost.engine.labels.scored import OPTION, Options, Scored, copied, was_wrongly_approved
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.events.batch import Objects, objects
from streamcost.events.costs import costs_under
from streamcost.events.features import Floats, Indices, Mask

LEADING = -1
"""A stand-in for an action's number that means each event's leading action; see events/costs.py."""


@dataclass(frozen=True)
class Entries:
    """Scored events as the ledger sees them."""

    scored: Scored
    options: Options
    keys: Objects
    weights: Floats
    """How many events each counts for. A negative weight takes a booking out again."""
    tags: Sequence[Scored] = ()
    """For events that have just been scored: the rows of each tag."""

    @classmethod
    def of(cls, events: WaitingEvents) -> "Entries":
        return cls(events.rows, events.options(), objects(events.keys), events.rows["booked_weight"])

    @classmethod
    def concatenate(cls, parts: Sequence["Entries"]) -> "Entries":
        scored = np.frombuffer(
            bytearray().join(part.scored.tobytes() for part in parts), parts[0].scored.dtype
        )
        options, start = np.zeros((len(scored), max(part.options.shape[1] for part in parts)), OPTION), 0
        for part in parts:
            options[start : (start := start + len(part)), : part.options.shape[1]] = part.options
        keys, weights = np.concatenate([p.keys for p in parts]), np.concatenate([p.weights for p in parts])
        return cls(scored, options, keys, weights)

    def __len__(self) -> int:
        return len(self.scored)

    def take(self, keep: Mask) -> "Entries":
        if keep.all():
            return self
        options = self.options.compress(keep, axis=0)
        tags = [rows.compress(keep) for rows in self.tags]
        return Entries(self.scored.compress(keep), options, self.keys[keep], self.weights[keep], tags)

    def by_tag(self) -> Iterator[tuple[int, "Entries"]]:
        """Split entries that are for tags, by the tag's key."""
        for tag in np.unique(self.scored["tag"]).tolist():
            yield tag, self.take(self.scored["tag"] == tag)

    def withdrawn(self) -> "Entries":
        return replace(self, weights=-self.weights)

    def supposing(self, labels: Indices | int, weights: Floats) -> "Entries":
        """The same events as if they had these labels, and none had been let through."""
        scored = copied(self.scored)
        scored["label"] = labels
        scored["flags"] |= scored["let_through"]
        return replace(self, scored=scored, weights=weights)

    @cached_property
    def costs(self) -> Floats:
        """The tensor of costs, by event, the ledger's number of an action, and label.

        An action that was not on offer for an event has the costs of its leading one. So does LEADING.
        """
        matrices, numbers = self.scored["cost_matrix"], self.options["action"]
        costs = np.repeat(matrices[:, 1:], int(numbers.max(initial=0)) + 2, axis=1)
        costs[:, 0] = matrices[:, 0]
        if numbers.size:
            offered, rows = self.options[numbers > 0], numbers.nonzero()[0]
            costs[rows, offered["action"]] = np.column_stack([offered["if_negative"], offered["if_positive"]])
        scored = self.scored
        if (failed := was_wrongly_approved(scored) & ~(scored["blocked"] | scored["let_through"])).any():
            reviews = np.where(scored["options"][failed], scored["action"][failed], 1)
            costs[failed] = _with_failed_reviews(costs[failed], reviews.clip(max=costs.shape[1] - 1))
        return costs

    @cached_property
    def prices(self) -> Floats:
        """The unweighted cost under each event's label, by event and action as in `costs`."""
        return costs_under(self.scored["label"], self.costs)

    @property
    def cost_of_passing(self) -> Floats:
        return self.prices[:, 0]

    def cost_of(self, action: int) -> Floats:
        return self.prices[:, min(action, self.prices.shape[1] - 1)]

    def spent_by(self, policies: int | Indices) -> Floats:
        """What a policy's decision cost for each event, unweighted. Several policies give a row each."""
        bits = np.uint64(1) << np.asarray(policies, np.uint64)[..., None]
        actions: Indices | int = LEADING
        for option in self.options.T:
            actions = np.where(option["policies"] & bits != 0, option["action"].astype(np.int64), actions)
        return self.prices[np.arange(len(self)), np.where(self.scored["flags"] & bits != 0, actions, 0)]


def _with_failed_reviews(costs: Floats, reviews: Indices) -> Floats:
    """The costs of frauds that a reviewer approved: the review as on a good event, and then the loss.

    `reviews` are the actions that were taken. Any other action, such as a decline, would still have worked.
    """
    passing, acting = costs[:, :1], costs[:, 1:]
    taken = costs[np.arange(len(costs)), reviews][:, None]
    is_review = np.isclose(acting, taken, equal_nan=True).all(axis=2)
    fees = np.where(np.isnan(acting[..., 0]), acting[..., 1], acting[..., 0] - np.nan_to_num(passing[..., 0]))
    acting[..., 1] = np.where(is_review, fees + passing[..., 1], acting[..., 1])
    return costs
