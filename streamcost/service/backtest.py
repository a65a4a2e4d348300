"""Giving labels to the engine only when they would have arrived."""

import contextlib
import heapq
import math
import sqlite3
import uuid
from collections.abc import Iterable, Iterator

import msgspec

from streamcost.config import Config
from streamcost.config.names import suggestion
from streamcost.config.settings import LabelSource
from streamcost.errors import ConfigError, InputError
from streamcost.events.decoder import Decoder, Message
from streamcost.events.parse import BadRecord
from streamcost.events.records import Record
from streamcost.events.times import read_time

Batches = Iterable[list[Record]]

_HELD_BACK = LabelSource(topic="held back", id="\1id", label="\1label", time="\1time")
_BATCH = 2_000


class Backtest:
    """Merges events, the labels taken off them, and those of a labels file, in order of time."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._decoder = Decoder(config)
        self._held: list[tuple[float, int, Record]] = []
        self._run = uuid.uuid4().hex
        self._latest: float | None = None
        self.notes: set[str] = set()

    def merge(self, events: Batches, labels: Batches | None) -> Iterator[list[Record]]:
        if labels is None and self._config.labels.delay is None and not self._config.event.label_time:
            yield from events
            return
        filed = self._by_time(labels or ())
        upcoming = next(filed, None)
        merged: list[Record] = []
        for record, now in self._timed(events):
            while upcoming and upcoming[0] <= now:
                merged.append(upcoming[1])
                upcoming = next(filed, None)
                if len(merged) >= _BATCH:
                    yield merged
                    merged = []
            while self._held and self._held[0][0] <= now:
                merged.append(heapq.heappop(self._held)[2])
            merged += [record] if record else []
            if len(merged) >= _BATCH or not record:
                yield from (merged[start : start + _BATCH] for start in range(0, len(merged), _BATCH))
                merged = []

    def _timed(self, events: Batches) -> Iterator[tuple[Record | None, float]]:
        """Each record, less a label that is not due, and the time by then. At the end all time passes."""
        for batch in events:
            for record in batch:
                before = self._latest
                rest: Record | None = record
                with contextlib.suppress(BadRecord):  # The engine meets the same fault, and reports it.
                    message = self._decoder.decode(record, 0)
                    self._latest = before if message.time is None else message.time
                    rest = self._without_label(message)
                # It takes two events to move time on, or one dated 2999 would release every label.
                now = -math.inf if before is None or self._latest is None else min(before, self._latest)
                if rest:
                    yield rest, now
        yield None, math.inf

    def _without_label(self, message: Message) -> Record | None:
        """What is left of a record once its label is held back."""
        record, layout = message.record, message.layout
        if message.costs is None and self._config.labels.delay and (due := self._due(message)):
            heapq.heappush(self._held, (due, record.offset, record))
            return None
        if (
            message.label is None
            or not isinstance(message.costs, list)
            or (due := self._due(message)) is None
        ):
            return record
        alias = "" if message.id is not None else f"\1{self._run}{record.offset}"
        values = message.values
        label = self._decoder.costs.inputs(values, layout.places, outcome=True)
        label |= {"\1id": message.id, "\1label": values[layout.label], "\1time": due}
        held = Record(record.source, record.offset, label, labels=_HELD_BACK, alias=alias)
        heapq.heappush(self._held, (due, record.offset, held))
        return Record(
            record.source, record.offset, message.fields | {layout.names[layout.label]: None}, alias=alias
        )

    def _due(self, message: Message) -> float | None:
        event, labels = self._config.event, self._config.labels
        if labels.delay is None and not event.label_time:
            return None
        if self._latest is None:
            key = "event.label_time" if event.label_time else "labels.delay"
            hint = suggestion(event.time, message.layout.names)
            raise ConfigError(f"{key} needs event times, but the first event has no {event.time!r}{hint}")
        if labels.delay is not None:
            return self._latest + labels.delay
        if (due := self._label_time(message)) is None:
            self.notes.add(
                f"labels with no {event.label_time!r} were held back for labels.wait ({labels.wait})"
            )
        return self._latest + labels.wait if due is None else due

    def _label_time(self, message: Message) -> float | None:
        try:
            return read_time(message.values[message.layout.label_time], self._config.event.time_format)
        except ValueError as error:
            raise InputError(f"event.label_time, at {message.record.position}: {error}") from None

    def _by_time(self, labels: Batches) -> Iterator[tuple[float, Record]]:
        """An export of labels is rarely in order of time, so it is sorted, on disk."""
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE labels (due REAL, offset INTEGER, value BLOB)")
            record = None
            for batch in labels:
                for record in batch:
                    try:
                        message = self._decoder.decode(record, 0)
                    except BadRecord:
                        yield -math.inf, record
                        continue
                    row = (self._filed_due(message), record.offset, msgspec.json.encode(message.fields))
                    database.execute("INSERT INTO labels VALUES (?, ?, ?)", row)
            if record:
                for due, offset, value in database.execute("SELECT * FROM labels ORDER BY due, offset"):
                    yield due, Record(record.source, offset, value, labels=record.labels)

    def _filed_due(self, message: Message) -> float:
        delay = self._config.labels.delay
        time = self._label_time(message) or message.time
        if time is not None:
            return time + (delay or 0.0)
        if delay:
            raise ConfigError(
                f"labels.delay needs a time on each label, and {message.record.position} has none"
            )
        self.notes.add("labels without a time were taken as known as soon as their event was scored")
        return -math.inf
