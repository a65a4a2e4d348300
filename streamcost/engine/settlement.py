"""The values that the join returns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from streamcost.engine.waiting import Label, Scored, StoredFeatures
from streamcost.events.batch import Batch
from streamcost.events.features import Features, Mask
from streamcost.events.records import DeadLetter

TALLIES = (
    "labels", "duplicate_events", "duplicate_labels", "early_labels", "reversed_labels", "unmatched_labels",
    "silent_events", "evicted_events",
)  # fmt: skip
"""What the join counts. Part of the state format."""


@dataclass(frozen=True)
class Arrivals:
    """A batch, told apart."""

    events: Batch
    """All that need a prediction."""
    is_new: Mask
    """For each of `events`: false if it repeats one that is waiting already."""
    labels: list[Label]
    """Those in the batch, and those that had been waiting for one of its events."""
    dead_letters: list[DeadLetter]
    tally: Counter[str]


@dataclass(frozen=True)
class Settlement:
    """Events whose label is now known, each with the weight that it has in the ledger."""

    scored: Scored
    keys: Sequence[str]
    features: Features | StoredFeatures
    withdrawn: Scored | None = None
    """Those among them that are in the ledger under another label, as they were booked."""

    def ledger_entries(self) -> Iterator[Scored]:
        """First those that take the withdrawn events out, by negative weights."""
        if self.withdrawn is not None and len(self.withdrawn):
            reversal = self.withdrawn.copy()
            reversal["weight"] *= -1
            yield reversal
        yield self.scored


@dataclass
class Joined:
    """What one call of the join brought about."""

    settlements: list[Settlement] = field(default_factory=list)
    strays: list[Label] = field(default_factory=list)
    """Labels that met no event, and now wait for it."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    label_age: float | None = None
    """How long the latest labels took to come, in seconds of event time."""
