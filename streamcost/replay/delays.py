"""Label delays: giving each label of a history to the engine only when it would have arrived."""

import heapq
import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.errors import ConfigError, InputError
from streamcost.events.batch import NO_LABEL, Batch, objects
from streamcost.events.times import time_reader

_LABELS_AT_ONCE = 4_000
"""After a leap in time, the labels that are due go in several batches, so that memory stays bounded."""


class DelayedLabel(NamedTuple):
    due: float
    offset: int
    source: str
    key: str
    time: float | None
    value: int
    outcome: bytes
    label_source: str | None

    @classmethod
    def of(cls, batch: Batch, row: int, due: float, time: float) -> "DelayedLabel":
        offset, value = int(batch.offsets[row]), int(batch.labels[row])
        known = None if math.isnan(time) else float(time)
        outcome, label_source = batch.outcomes[row], batch.label_sources[row]
        return cls(due, offset, batch.sources[row], batch.keys[row], known, value, outcome, label_source)


def label_time_at(batch: Batch, row: int, config: Config) -> float | None:
    """The record's event.label_time."""
    try:
        return time_reader(config)(batch.value(row, batch.blocks[row].layout.label_time))
    except ValueError as error:
        raise InputError(f"event.label_time, at {batch.position(row)}: {error}") from None


class LabelDelays:
    """Merges events, the labels that it takes off them, and those of a labels file, in order of time."""

    def __init__(self, config: Config, filed: Iterable[DelayedLabel] = ()) -> None:
        """`filed` is in the order in which the labels are due."""
        self._config = config
        self._takes_labels_off = config.labels.delay is not None or bool(config.event.label_time)
        self._filed = iter(filed)
        self._next_filed = next(self._filed, None)
        self._held: list[DelayedLabel] = []
        self._latest = math.nan
        self._run = uuid.uuid4().hex
        self.notes: set[str] = set()

    @property
    def holds_labels(self) -> bool:
        return bool(self._held)

    def merge(self, batch: Batch) -> Iterator[Batch]:
        """The records, less the labels that are not due, and with those that have become so."""
        if not self._takes_labels_off and self._next_filed is None:
            yield batch
            return
        latest, now = self._follow_time(batch)
        due_times = self._due_times(batch, latest) if self._takes_labels_off else {}
        batch, taken_off = self._take_off(batch, due_times)
        rows: list[int] = []
        labels: list[DelayedLabel] = []
        places: list[int] = []
        for row, time in enumerate(now):
            if row in taken_off:
                heapq.heappush(self._held, taken_off[row])
                if not batch.scorable[row]:
                    continue  # It was nothing but a label.
            while label := self._pop_due(time):
                labels.append(label)
                places.append(len(rows))
                if len(labels) == _LABELS_AT_ONCE:
                    yield self._interleaved(batch, rows, labels, places)
                    rows, labels, places = [], [], []
            rows.append(row)
        yield self._interleaved(batch, rows, labels, places)

    def remaining(self) -> Iterator[Batch]:
        """At the end of the events, all time passes."""
        labels = iter(lambda: self._pop_due(math.inf), None)
        while some := [label for _, label in zip(range(_LABELS_AT_ONCE), labels, strict=False)]:
            yield self._as_batch(some)

    def _follow_time(self, batch: Batch) -> tuple[list[float], list[float]]:
        """For each row: the latest time seen, NaN before the first, and the time that has surely come."""
        times = np.concatenate([[self._latest], np.where(batch.usable, batch.times, math.nan)])
        latest = times[np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))]
        self._latest = float(latest[-1])
        # It takes two events to move time on, or one dated 2999 would release every label.
        now = np.minimum(latest[:-1], latest[1:])
        return latest[1:].tolist(), np.where(np.isnan(now), -math.inf, now).tolist()

    def _due_times(self, batch: Batch, latest: Sequence[float]) -> dict[int, float]:
        event, settings = self._config.event, self._config.labels
        delayed = (batch.labels != NO_LABEL) & batch.scorable
        if settings.delay:
            delayed |= batch.usable & ~batch.scorable & ~batch.faults.astype(bool)
        due_times = {}
        for row in np.flatnonzero(delayed).tolist():
            if math.isnan(latest[row]):
                key = "event.label_time" if event.label_time else "labels.delay"
                hint = suggestion(event.time_name, batch.blocks[row].layout.names)
                raise ConfigError(
                    f"{key} needs event times, but the first event has no {event.time_name!r}{hint}"
                )
            if settings.delay is not None:
                due_times[row] = latest[row] + settings.delay
            elif (stated := label_time_at(batch, row, self._config)) is not None:
                due_times[row] = stated
            else:
                due_times[row] = latest[row] + settings.wait
                self.notes.add(
                    f"labels with no {event.label_time!r} were held back for labels.wait ({settings.wait})"
                )
        return due_times

    def _take_off(self, batch: Batch, due_times: dict[int, float]) -> tuple[Batch, dict[int, DelayedLabel]]:
        if not due_times:
            return batch, {}
        rows = list(due_times)
        keys = batch.keys.copy()
        for row in rows:  # An event without an id needs a key by which its label can find it.
            keys[row] = keys[row] or f"\1{self._run}{batch.offsets[row]}"
        keyed = replace(batch, keys=keys)
        taken_off = {
            row: DelayedLabel.of(keyed, row, due, due if batch.scorable[row] else batch.own_times[row])
            for row, due in due_times.items()
        }
        labels, faults, costs = batch.labels.copy(), batch.faults.copy(), batch.labelled_costs.copy()
        labels[rows], faults[rows], costs[rows] = NO_LABEL, None, batch.costs[rows]
        return replace(keyed, labels=labels, faults=faults, labelled_costs=costs), taken_off

    def _pop_due(self, now: float) -> DelayedLabel | None:
        if (label := self._next_filed) and label.due <= now:
            self._next_filed = next(self._filed, None)
            return label
        return heapq.heappop(self._held) if self._held and self._held[0].due <= now else None

    def _interleaved(
        self, batch: Batch, rows: list[int], labels: list[DelayedLabel], places: list[int]
    ) -> Batch:
        """Those rows of the batch, with each label before the one at its place among them."""
        if not labels and len(rows) == len(batch):
            return batch
        order = np.insert(np.array(rows, np.int64), places, len(batch) + np.arange(len(labels)))
        return Batch.concatenate([batch, self._as_batch(labels)] if labels else [batch]).take(order)

    def _as_batch(self, labels: Sequence[DelayedLabel]) -> Batch:
        _, offsets, sources, keys, times, values, outcomes, label_sources = zip(*labels, strict=True)
        return replace(
            Batch.blank(len(labels), self._config),
            sources=objects(sources),
            offsets=np.array(offsets, np.int64),
            has_id=np.ones(len(labels), bool),
            keys=objects(keys),
            own_times=np.array(times, float),
            labels=np.array(values, np.int8),
            outcomes=objects(outcomes),
            label_sources=objects(label_sources),
        )


def described_delay(config: Config, labels_file: str | None = None) -> str:
    """When labels are taken to arrive, in words."""
    if config.labels.delay is not None:
        return f"{config.labels.delay} after {'their own time' if labels_file else 'their event'}"
    if labels_file:
        return f"at their times in {labels_file}"
    if config.event.label_time:
        return f"at the time in {config.event.label_time!r}"
    return "where they stand in the file, with no delay added"
