"""Label delays: giving each label of a history to the engine only when it would have arrived."""

import heapq
import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.duration import Duration
from streamcost.config.names import suggestion
from streamcost.engine.watermark import Watermark
from streamcost.errors import ConfigError
from streamcost.events.batch import EMPTY, NO_LABEL, Batch, objects
from streamcost.events.costs import cost_matrices
from streamcost.events.dead_letters import LetterWriter
from streamcost.events.features import Floats, Mask
from streamcost.events.parse import BadRecord
from streamcost.events.times import time_reader
from streamcost.report.summary import NO_DELAY

_RECORDS_BEFORE_DOUBT = 500
_LABELS_AT_ONCE = 4_000
"""After a leap in time, the labels that are due go in several batches, so that memory stays bounded."""
_EARLIEST_EPOCH_TIME = 1e8
"""1973, in epoch seconds. An earlier time is likelier a plain count of hours or days."""


class DelayedLabel(NamedTuple):
    """A label that a replay holds back until the time when it is `due`."""

    due: float
    offset: int
    source: str
    key: str
    time: float | None
    value: int
    outcome: bytes
    label_source: str | None
    detail: str

    @classmethod
    def of(cls, batch: Batch, row: int, due: float, time: float) -> "DelayedLabel":
        offset, value = int(batch.offsets[row]), int(batch.labels[row])
        known = None if math.isnan(time) else float(time)
        rest = batch.outcomes[row], batch.label_sources[row], batch.label_details[row]
        return cls(due, offset, batch.sources[row], batch.keys[row], known, value, *rest)


def with_label_times(batch: Batch, config: Config) -> tuple[Batch, Floats]:
    """Each label's event.label_time, or NaN. A record in which it cannot be read becomes a dead letter."""
    times, read, faults = np.full(len(batch), math.nan), time_reader(config), batch.faults.copy()
    is_bad = np.zeros(len(batch), bool)
    rows = np.flatnonzero(batch.labels != NO_LABEL).tolist() if config.event.label_time else []
    for row in rows:
        try:
            times[row] = read(batch.value(row, batch.blocks[row].layout.label_time))
        except ValueError as error:
            fault = BadRecord("bad_time", f"{config.event.label_time!r}: {error}")
            is_bad[row], faults[row] = True, LetterWriter(config).write(fault, batch.record(row))
    labels = np.where(is_bad, np.int32(NO_LABEL), batch.labels)
    return batch.with_columns(faults=faults, labels=labels, scorable=batch.scorable & ~is_bad), times


class LabelDelays:
    """Merges events, the labels that it takes off them, and those of a labels file, in order of time."""

    def __init__(
        self, config: Config, filed: Iterable[DelayedLabel] = (), *, with_label_rows: bool = False
    ) -> None:
        """`filed` is in the order in which the labels are due.

        `with_label_rows` is for a file in which some rows are labels of a source, with their own times.
        """
        self._config = config
        self._holds_early_rows = with_label_rows
        self.takes_labels_off = config.labels.delay is not None or bool(config.event.label_time)
        self._filed = iter(filed)
        self._next_filed = next(self._filed, None)
        self._held: list[DelayedLabel] = []
        self._latest = math.nan
        self._watermark, self._records = Watermark(config.labels.wait), 0
        self._span = math.inf, -math.inf
        self._run = uuid.uuid4().hex
        self.notes: set[str] = set()

    @property
    def holds_labels(self) -> bool:
        return bool(self._held)

    def merge(self, batch: Batch) -> Iterator[Batch]:
        """The records, less the labels that are not due, and with those that have become so."""
        if not (self.takes_labels_off or self._holds_early_rows) and self._next_filed is None:
            yield batch
            return
        batch, stated = with_label_times(batch, self._config)
        latest, now = self._follow_time(batch)
        due_times = self._due_times(batch, latest, stated) if self.takes_labels_off else {}
        if self._holds_early_rows:
            due_times = _early_rows(batch) | due_times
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
        """The labels that are still held back when the events end."""
        labels = iter(lambda: self._pop_due(math.inf), None)
        while some := [label for _, label in zip(range(_LABELS_AT_ONCE), labels, strict=False)]:
            yield self._as_batch(some)

    def warnings(self) -> list[str]:
        """Warnings about the delay, for when the events have ended."""
        delay, (first, last) = self._config.labels.delay, self._span
        if not (delay and 0 <= last - first < delay):
            return []
        warning = (
            f"labels.delay ({delay}) is longer than the file, whose events span "
            f"{Duration.rounded_up(last - first)}, so nothing was learned in time for any of them"
        )
        if abs(last) < _EARLIEST_EPOCH_TIME and not self._config.input.time_unit:
            warning += '. Its times were read as seconds; if they count hours, set input.time_unit = "1h"'
        return [warning]

    def _follow_time(self, batch: Batch) -> tuple[list[float], list[float]]:
        """For each row: the latest time seen, NaN before the first, and the time that has surely come."""
        tells_time = batch.usable & ~_is_label_row(batch) if self._holds_early_rows else batch.usable
        times = np.concatenate([[self._latest], np.where(tells_time, batch.times, math.nan)])
        self._span = (
            np.fmin.reduce(times, initial=self._span[0]),
            np.fmax.reduce(times, initial=self._span[1]),
        )
        latest = times[np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))]
        self._latest = float(latest[-1])
        # It takes two events to move time on, or one dated 2999 would release every label.
        now = np.minimum(latest[:-1], latest[1:])
        come = np.where(np.isnan(now), -math.inf, now).tolist()
        return latest[1:].tolist(), list(
            map(self._trusted, come)
        ) if self._config.labels.has_silent_negatives else come

    def _trusted(self, time: float) -> float:
        """A run of events from a wrong clock must not release days of reports ahead of their events."""
        self._records += 1
        if time == -math.inf or self._records < _RECORDS_BEFORE_DOUBT:
            self._watermark.now = None
            return time
        return min(time, self._watermark.move_to(time, self._records))

    def _due_times(self, batch: Batch, latest: Sequence[float], stated: Floats) -> dict[int, float]:
        event, settings = self._config.event, self._config.labels
        delayed = (batch.labels != NO_LABEL) & batch.scorable
        if settings.delay:
            delayed |= batch.usable & ~batch.scorable & ~batch.faults.astype(bool)
        due_times = {}
        for row in np.flatnonzero(delayed).tolist():
            if settings.delay and batch.label_sources[row] and not math.isnan(batch.own_times[row]):
                due_times[row] = batch.own_times[row] + settings.delay
                continue
            if math.isnan(latest[row]):
                key = "event.label_time" if event.label_time else "labels.delay"
                hint = suggestion(event.time_name, batch.blocks[row].layout.names)
                raise ConfigError(
                    f"{key} needs event times, but the first event has no {event.time_name!r}{hint}"
                )
            if settings.delay is not None:
                due_times[row] = latest[row] + settings.delay
            elif not math.isnan(stated[row]):
                due_times[row] = float(stated[row])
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
        keyed = batch.with_columns(keys=keys)
        taken_off = {
            row: DelayedLabel.of(keyed, row, due, due if batch.scorable[row] else batch.own_times[row])
            for row, due in due_times.items()
        }
        labels, faults, costs = batch.labels.copy(), batch.faults.copy(), batch.labelled_costs.copy()
        labels[rows], faults[rows], costs[rows] = NO_LABEL, None, cost_matrices(batch.costs[rows])
        return keyed.with_columns(labels=labels, faults=faults, labelled_costs=costs), taken_off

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
        _, offsets, sources, keys, times, values, outcomes, label_sources, details = zip(*labels, strict=True)
        return Batch.blank(len(labels), self._config).with_columns(
            sources=objects(sources),
            offsets=np.array(offsets, np.int64),
            has_id=np.ones(len(labels), bool),
            keys=objects(keys),
            own_times=np.array(times, float),
            labels=np.array(values, np.int32),
            label_details=objects(details),
            outcomes=objects(outcomes),
            label_sources=objects(label_sources),
        )


def ending_in_events(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same records, cut so that a label's row is in one batch with the event that follows it."""
    tail = EMPTY
    for batch in batches:
        whole = Batch.concatenate([tail, batch])
        end = int(np.flatnonzero(whole.scorable).max(initial=-1)) + 1
        end = end if len(whole) - end < _LABELS_AT_ONCE else len(whole)
        tail = whole.take(slice(end, None))
        if end:
            yield whole.take(slice(end))
    if len(tail):
        yield tail


def _is_label_row(batch: Batch) -> Mask:
    return np.asarray(batch.usable & batch.label_sources.astype(bool))


def _early_rows(batch: Batch) -> dict[int, float]:
    """The times of the labels that stand before an earlier event, as in an export sorted by payment."""
    events, labels = np.flatnonzero(batch.scorable), np.flatnonzero(_is_label_row(batch))
    next_times = np.append(batch.times[events], math.nan)[events.searchsorted(labels)]
    early = labels[batch.own_times[labels] > next_times]
    return dict(zip(early.tolist(), batch.own_times[early].tolist(), strict=True))


def described_delay(config: Config, labels_file: str | None = None) -> str:
    """When labels are taken to arrive, in words."""
    if config.labels.delay is not None:
        return f"{config.labels.delay} after {'their own time' if labels_file else 'their event'}"
    if labels_file:
        return f"at their times in {labels_file}"
    if config.event.label_time:
        return f"at the time in {config.event.label_time!r}"
    if config.sources_among_events:
        return "where they stand in the file, or at their own time if that is later"
    return NO_DELAY
