"""Notices a file that is sorted by its label, on which a backtest says nothing about a live stream."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from streamcost.events.batch import NO_LABEL, Batch

# With this many of each class, labels that hardly ever change are not chance.
_MIN_EXAMPLES = 10
# A sorted file has at most this share of the changes of label that a shuffled one would have.
_MAX_SHARE_OF_CHANGES = 0.15


class LabelOrder:
    """Counts how often the label changes from one event to the next."""

    def __init__(self, *, is_blank_negative: bool = False) -> None:
        self._is_blank_negative = is_blank_negative
        self._counts = Counter[int]()
        self._last = np.empty(0, np.int32)
        self._changes = 0
        self._latest_time = -math.inf
        self._is_in_time_order = True

    def observe(self, batch: Batch) -> None:
        labels, times = batch.labels[batch.scorable], batch.own_times[batch.scorable]
        self.add(labels.clip(0) if self._is_blank_negative else labels[labels != NO_LABEL])
        if len(times):
            self._is_in_time_order &= bool((np.diff(times, prepend=self._latest_time) >= 0).all())
            self._latest_time = times[-1]

    def add(self, labels: NDArray[np.int32]) -> None:
        self._counts.update(labels.tolist())
        joined = np.concatenate([self._last, labels])
        self._changes += int(np.count_nonzero(np.diff(joined)))
        self._last = joined[-1:]

    @property
    def is_sorted(self) -> bool:
        """Among events that are in order of time, a few runs of positives are attacks, and no sorting."""
        counts = np.array(list(self._counts.values()), float)
        if np.count_nonzero(counts >= _MIN_EXAMPLES) < 2:
            return False
        by_chance = counts.sum() - counts @ counts / counts.sum()
        is_rare = self._changes <= _MAX_SHARE_OF_CHANGES * by_chance
        return self._changes == len(counts) - 1 or bool(is_rare and not self._is_in_time_order)

    def warnings(self, name: str) -> list[str]:
        if not self.is_sorted:
            return []
        changes = "once" if self._changes == 1 else f"{self._changes:,} times"
        return [
            f"{name} seems to be sorted by its label, which changes only {changes} in "
            f"{self._counts.total():,} events, so these figures say little about a live stream; "
            "sort the file by time, or shuffle it"
        ]
