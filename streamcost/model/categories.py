"""Target and frequency encoding of categorical values, from a hash table of fixed size."""

from typing import Self

import numpy as np

from streamcost.events.features import Bag, Floats, Indices, Keys, Mask, mixed
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

SLOTS = 2**17
"""The size of the hash table, a power of two. Part of the state format."""
SMOOTHING = 2.0
"""The pseudo-count added to each class of a value, in events of the rarer class."""
COMMON_SHARE = 0.005
"""A value that occurs in more than this share of events also gets a one-hot token."""
PART_OF_A_VALUE = 0xFFFFFFFF << 32
"""In an erasure, this marks the key of a named value's part. Part of the state format."""

_ONE = np.int32(1)
"""`add.at` is ten times as fast if it has no type to convert."""
_ROUNDING = 1.001
_MAX_HOLD = 8
"""A value that stops occurring loses its slot after at most this many collisions."""
_MIN_TOTAL = 300.0
"""Shares are taken of at least this many events, so that one early occurrence is not common."""
_FREQUENCY_SCALE = 1e4
"""Frequencies are given per this many events. Part of the state format."""
_STATISTIC_KEYS = np.array([1, 2], np.uint64)
"""Mixed with a field's key to name its risk and its frequency column. Part of the state format."""


class Categories(Saved):
    """Weighted counts by class for each categorical value.

    A value keeps its slot while it occurs more often than those that collide with it. For each slot,
    `owners` is the value's key, `holds` rises with each occurrence and falls with each collision, and
    `events` holds the counts. `totals` holds the counts of all events.

    A value that has not been seen gets neutral statistics, so an id-like field has no effect.
    """

    SAVED = ("owners", "holds", "events", "totals")

    def __init__(self) -> None:
        self.owners = np.zeros(SLOTS, np.uint32)
        self.holds = np.zeros(SLOTS, np.int32)
        self.events = np.zeros((SLOTS, 2), np.float32)
        self.totals = np.zeros(2)

    def frozen(self) -> Self:
        return frozen_copy(self, holds=None)

    def statistics(self, categories: Bag) -> Bag:
        """Two numeric features for each field: its value's risk (a smoothed log-odds ratio) and frequency."""
        if not len(categories.keys):
            return Bag.empty(len(categories))
        numbers = np.array(self.risks_and_frequencies(categories), np.float32).T
        # A list's values share one column and the last write wins, so the riskiest is sorted last.
        order = np.lexsort((numbers[:, 0], categories.rows))
        keys = mixed(categories.keys[order, None], _STATISTIC_KEYS)
        return Bag(2 * categories.offsets, keys.ravel(), numbers.take(order, axis=0).ravel())

    def risks_and_frequencies(self, categories: Bag) -> tuple[Floats, Floats]:
        events, totals = self.counts_of(categories), self.totals + 1.0
        # Both classes are scaled to the size of the rarer one, so that the smoothing pulls to the base rate.
        negatives, positives = (events * (min(totals.tolist()) / totals) + SMOOTHING).T
        return np.log(positives / negatives), _FREQUENCY_SCALE * self._shares(events)

    def counts_of(self, categories: Bag) -> Floats:
        """The weighted counts of negatives and positives, in a row for each entry."""
        return self._events(_keys(categories))

    def knows(self, categories: Bag) -> Mask:
        return self._look_up(_keys(categories))[1]

    def tokens(self, categories: Bag, value: float) -> Bag:
        """A token of size `value` for each category that is common enough to have its own weight."""
        if not len(categories.keys):
            return Bag.empty(len(categories))
        tokens = Bag(categories.offsets, keys := _keys(categories), np.full(len(keys), value, np.float32))
        return tokens.where(self._shares(self._events(keys)) > COMMON_SHARE)

    def learn(self, categories: Bag, lessons: Lessons) -> None:
        if not len(categories.keys):
            return
        slots, known = self._look_up(keys := _keys(categories))
        np.subtract.at(self.holds, slots[~known], _ONE)
        won = ~known & (self.holds[slots] <= 0)
        self.owners[slots[won]], self.holds[slots[won]], self.events[slots[won]] = keys[won], 0, 0.0

        owned = self.owners[slots] == keys
        slots, rows = slots[owned], categories.rows[owned]
        np.add.at(self.holds, slots, _ONE)
        self.holds[slots] = np.minimum(self.holds[slots], _MAX_HOLD)
        np.add.at(
            self.events.reshape(-1),
            2 * slots + lessons.labels[rows],
            lessons.weights[rows].astype(np.float32),
        )
        self.totals += np.bincount(lessons.labels, lessons.weights, minlength=2)

    def erase_unshared(self, slots: Mask, own_events: float) -> None:
        """Clear these slots, except those that are common, and count more than `own_events`."""
        most = max(_ROUNDING * own_events, COMMON_SHARE * self.totals.sum())
        self.erase(slots & (self.events.sum(axis=1) <= most))

    def erase(self, slots: Mask) -> None:
        self.owners[slots] = self.holds[slots] = self.events[slots] = 0

    def forget(self, keep: float) -> None:
        if self.totals.any():
            self.events *= keep
            self.totals *= keep

    def _look_up(self, keys: Keys) -> tuple[Indices, Mask]:
        slots = (keys & (SLOTS - 1)).astype(np.int64)
        return slots, self.owners.take(slots) == keys

    def _events(self, keys: Keys) -> Floats:
        slots, known = self._look_up(keys)
        return np.asarray(self.events.take(slots, axis=0) * known[:, None], np.float64)

    def _shares(self, events: Floats) -> Floats:
        return np.asarray((events[:, 0] + events[:, 1]) / max(sum(self.totals.tolist()), _MIN_TOTAL))


def _keys(categories: Bag) -> Keys:
    """One key for each pair of field and value."""
    return mixed(categories.keys, categories.values)
