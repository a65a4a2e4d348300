"""How the workers come to share one history: each publishes its sightings, and applies everyone's once."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np

from streamcost.events.features import Floats, Indices, Mask
from streamcost.history.plan import Plan
from streamcost.history.sightings import CORRECTION, EVENT, LOOK, REPEAT, REPORT, Sightings, split
from streamcost.model.saved import Saved, Snapshot

_RUNS_KEPT, _REPORTS_KEPT = 1_024, 32_768
"""How many runs and reports are remembered per partition. A crash repeats only those since a commit."""
_REPEATS_KEPT = 262_144
"""How many repeats are remembered. Those that an ahead scorer found recur only after the rebuild."""


class SharedSightings(msgspec.Struct, array_like=True):
    """One partition's sightings in the log, as little-endian columns. Part of the state format."""

    partition: int
    names: list[int]
    what: bytes
    contents: bytes
    ids: bytes
    timestamps: bytes

    @classmethod
    def of(cls, partition: int, sightings: Sightings) -> "SharedSightings":
        columns = sightings.what, sightings.contents(), sightings.ids, sightings.timestamps
        return cls(partition, list(sightings.names), *(column.tobytes() for column in columns))

    def read(self, plan: Plan) -> Sightings:
        """Decode the sightings. Raises ValueError if the columns do not match."""
        what, ids = np.frombuffer(self.what, np.int8), np.frombuffer(self.ids, "<i8")
        contents = np.frombuffer(self.contents, "<u8").reshape(len(what), len(self.names))
        timestamps = np.frombuffer(self.timestamps, "<f8")
        ids, timestamps = (column.reshape(what.shape) for column in (ids, timestamps))
        return Sightings(what, *split(plan, self.names, contents), ids, timestamps, plan.names)


@dataclass
class _Seen(Saved):
    """Which sightings of one partition the history has had."""

    SAVED = ("runs", "latest_timestamp", "reports", "repeats")

    runs: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """The first and last offset of runs of events, in order. A new owner's may come before the last one's."""
    latest_timestamp: float = 0.0
    reports: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    repeats: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The offsets of the events that have been taken out again, or were known for repeats at once."""

    def add_events(self, offsets: Indices, timestamps: Floats) -> Mask:
        """Record events by their offsets, and return a mask of the new ones."""
        if len(self.runs) and offsets[0] <= self.runs[-1, 1] and timestamps.min() > self.latest_timestamp:
            # The topic has been made anew.
            self.runs, self.reports, self.repeats = self.runs[:0], self.reports[:0], self.repeats[:0]
        reached = np.append(-1, np.maximum.accumulate(self.runs[:, 1]))
        is_new = offsets > reached[self.runs[:, 0].searchsorted(offsets, "right")]
        if is_new.any():
            runs = np.insert(self.runs, self.runs[:, 0].searchsorted(offsets[0]), offsets[[0, -1]], axis=0)
            self.runs = runs[-_RUNS_KEPT:]
            if len(runs) > _RUNS_KEPT:
                self.runs[0, 0] = 0
            self.latest_timestamp = float(np.fmax.reduce(timestamps, initial=self.latest_timestamp))
        return is_new

    def add_reports(self, ids: Indices) -> Mask:
        """Record reports by their ids, and return a mask of the new ones."""
        is_new = ~np.isin(ids, self.reports[self.reports >= ids.min()])
        self.reports = np.append(self.reports, ids[is_new])[-_REPORTS_KEPT:]
        return is_new

    def add_repeats(self, offsets: Indices) -> Mask:
        """Record repeats by their offsets, and return a mask of the new ones."""
        is_new = ~np.isin(offsets, self.repeats[self.repeats >= offsets.min()])
        self.repeats = np.append(self.repeats, offsets[is_new])[-_REPEATS_KEPT:]
        return is_new


class SightingLog:
    """Deduplicates each partition's sightings, and queues this worker's own for publishing."""

    def __init__(self, saved: Snapshot) -> None:
        self._seen: dict[int, _Seen] = defaultdict(_Seen)
        for partition, state in saved.items():
            self._seen[int(partition)].restore(_Seen().snapshot() | state)
        self._outbox: dict[int, list[Sightings]] = defaultdict(list)

    def share(self, partition: int, sightings: Sightings) -> Mask:
        """Queue this worker's own sightings for the log. Returns which of them its history has yet to see."""
        is_new = self.add(partition, sightings)
        if (shared := is_new & (sightings.what != LOOK)).any():
            self._outbox[partition].append(sightings.take(shared))
        return is_new

    def add(self, partition: int, sightings: Sightings) -> Mask:
        """Record sightings, and mask the new ones. A worker's own come back, and a crash repeats some."""
        seen, is_new, is_event = self._seen[partition], np.ones(len(sightings), bool), sightings.what == EVENT
        if is_event.any():
            is_new[is_event] = seen.add_events(sightings.ids[is_event], sightings.timestamps[is_event])
        if (is_report := (sightings.what == REPORT) | (sightings.what == CORRECTION)).any():
            is_new[is_report] = seen.add_reports(sightings.ids[is_report])
        if (is_repeat := sightings.what == REPEAT).any():
            is_new[is_repeat] = seen.add_repeats(sightings.ids[is_repeat])
        return is_new

    def take(self) -> list[tuple[int, Sightings]]:
        """Empty the outbox. A partition's sightings are in one piece, unless a reload came between."""
        outbox, self._outbox = self._outbox, defaultdict(list)
        return [
            (partition, Sightings.concatenate(list(alike)))
            for partition, parts in sorted(outbox.items())
            for _, alike in groupby(parts, attrgetter("names"))
        ]

    def snapshot(self) -> Snapshot:
        return {str(partition): seen.snapshot() for partition, seen in self._seen.items()}
