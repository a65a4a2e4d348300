"""The engine's counts of records, events, flags and labels, over all of its partitions."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from streamcost.engine.labels.scored import Scored, is_flagged
from streamcost.engine.labels.settlement import TALLIES, Arrivals, Settlement
from streamcost.engine.ledger.ledger import Ledger
from streamcost.events.features import Indices
from streamcost.events.records import DeadLetter
from streamcost.model.saved import Saved

PROBABILITY_BOUNDS = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0)
"""The upper bounds of the buckets of the histogram of probabilities. Part of the state format."""


class Counters(Saved):
    """Running counts, for the metrics and the summary."""

    SAVED = (
        "records",
        "events",
        "flags",
        "audits",
        "dead_letters",
        "probabilities",
        "probability_sum",
        "tally",
        "out_of_order",
        "label_age",
        "actions",
        "rules",
        "let_through",
        "unmeasured",
    )

    def __init__(self) -> None:
        self.records = self.events = self.flags = self.audits = 0
        self.dead_letters: dict[str, int] = {}
        self.probabilities = np.zeros(len(PROBABILITY_BOUNDS), np.int64)
        self.probability_sum = 0.0
        self.tally = dict.fromkeys(TALLIES, 0)
        self.out_of_order = 0
        """Events dated before the event ahead of them."""
        self.label_age = math.nan
        self.actions: dict[str, int] = {}
        self.rules: dict[str, int] = {}
        """How many events each rule has decided, as `actions` has it for each action."""
        self.let_through = self.unmeasured = 0

    def count_arrivals(self, records: int, arrivals: Arrivals) -> None:
        self.records += records
        self._add(arrivals.tally)
        self.count_dead_letters(arrivals.dead_letters)

    def count_events(self, scored: Scored, ledger: Ledger) -> None:
        _count_by_name(self.actions, scored["action"] * is_flagged(scored), ledger.actions.names)
        _count_by_name(self.rules, scored["rule"][scored["rule"] > 0], ledger.rules.names)
        self.let_through += int(np.count_nonzero(scored["let_through"]))
        self.unmeasured += int(np.count_nonzero(scored["unmeasured"]))
        self.events += len(scored)
        self.flags += int(np.count_nonzero(is_flagged(scored)))
        self.audits += int(np.count_nonzero(scored["audit"]))
        ready = scored["probability"][~np.isnan(scored["probability"])]
        buckets = np.searchsorted(PROBABILITY_BOUNDS, ready)
        self.probabilities += np.bincount(buckets, minlength=len(PROBABILITY_BOUNDS))
        self.probability_sum += float(ready.sum())

    def count_settled(self, settlement: Settlement) -> None:
        self._add(settlement.tally)
        self.count_dead_letters(settlement.dead_letters)
        if settlement.label_age is not None:
            self.label_age = settlement.label_age

    def count_dead_letters(self, dead_letters: Iterable[DeadLetter]) -> None:
        for letter in dead_letters:
            self.dead_letters[letter.reason] = self.dead_letters.get(letter.reason, 0) + 1

    def _add(self, tally: Counter[str]) -> None:
        for name, count in tally.items():
            self.tally[name] += count


def _count_by_name(counts: dict[str, int], numbers: Indices, names: list[str]) -> None:
    for name, count in zip(names, np.bincount(numbers).tolist(), strict=False):
        if count:
            counts[name] = counts.get(name, 0) + count
