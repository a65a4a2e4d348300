"""Counts the features that events had a field for, but no usable value."""

import collections

import numpy as np

from streamcost.config import Config
from streamcost.engine.outputs import EventsScored
from streamcost.events.features import Bag
from streamcost.monitor.base import Monitor, Seen
from streamcost.monitor.findings import Findings


class MissingValues(Monitor):
    """Keeps the count for a metric and for the report. It has no findings."""

    READS = (EventsScored,)
    STORED_AS = "missing_values"
    SAVED = ("count",)

    def __init__(self, config: Config, findings: Findings) -> None:
        super().__init__(config, findings)
        self.count = 0

    def observe(self, seen: Seen) -> None:
        if isinstance(seen, EventsScored):
            features, blocks = seen.events.features, collections.Counter(seen.events.blocks.tolist())
            expected = sum(n * (len(b.layout.plain) + len(b.layout.categories)) for b, n in blocks.items())
            given = _count_values(features.numbers, features.categories.without_repeats())
            self.count += max(0, expected - given)


def _count_values(numbers: Bag, categories: Bag) -> int:
    """How many values gave these features. One, such as "36 months" or a card number, can give several."""
    if not len(categories.keys):
        return len(numbers.keys)
    features = len(numbers.keys) + len(categories.keys)
    if not (fields := categories.key_counts().keys() & numbers.key_counts()):
        return features
    categories, numbers = (bag.where(np.isin(bag.keys, list(fields))) for bag in (categories, numbers))
    both = np.isin(categories.rows << 32 | categories.keys, numbers.rows << 32 | numbers.keys)
    return features - int(both.sum())
