"""The labels of `replay --labels`. An export is rarely in order of time, so they are sorted on disk."""

import math
import sqlite3
from collections.abc import Iterator

import numpy as np

from streamcost.config import Config
from streamcost.errors import ConfigError
from streamcost.events.batch import Batch
from streamcost.replay.delays import DelayedLabel, with_label_times


class SortedLabels:
    """The labels of a replay's label files, in a temporary database, given in the order they are due."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._database = sqlite3.connect("")
        self._database.execute(f"CREATE TABLE labels ({', '.join(DelayedLabel._fields)})")
        self.notes: set[str] = set()

    def add(self, batch: Batch) -> Batch:
        """Store a batch's labels. Returns the unusable records, so that they still become dead letters."""
        batch, stated = with_label_times(batch, self._config)
        times = np.where(np.isnan(stated), batch.own_times, stated)
        labels = [
            DelayedLabel.of(batch, row, self._due(batch, row, float(times[row])), batch.own_times[row])
            for row in np.flatnonzero(batch.usable).tolist()
        ]
        self._database.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", labels)
        return batch.where(~batch.usable)

    def __iter__(self) -> Iterator[DelayedLabel]:
        return map(DelayedLabel._make, self._database.execute("SELECT * FROM labels ORDER BY due, rowid"))

    def close(self) -> None:
        self._database.close()

    def _due(self, batch: Batch, row: int, time: float) -> float:
        delay = self._config.labels.delay
        if not math.isnan(time):
            return time + (delay or 0.0)
        if delay:
            raise ConfigError(f"labels.delay needs a time on each label, and {batch.position(row)} has none")
        self.notes.add("labels without a time were taken as known as soon as their event was scored")
        return -math.inf
