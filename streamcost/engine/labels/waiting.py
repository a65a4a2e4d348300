"""Events that wait for their label, labels that wait for their event, and the store that keeps both."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import NamedTuple, Protocol, Self

import msgspec
import numpy as np

from streamcost.engine.labels.scored import NO_COHORT, OPTION, SCORED, STUB, Options, Scored
from streamcost.events.batch import Batch
from streamcost.events.features import ENTRY_BYTES, Bag, Features, Floats, Indices, Mask
from streamcost.events.records import Cause, Prediction

ROWS_AT_ONCE = 4_096
"""The most waits that end in one step, so that memory stays bounded after a leap in time."""
Body = bytes | bytearray
"""An event as bytes: its SCORED row and its tags', features, trace, options, grounds and cost inputs."""
EncodedEvent = tuple[int, str, float | None, Body]
"""An event as a store has it: its count, its key, when its wait began, and its body."""


class Grounds(msgspec.Struct, omit_defaults=True):
    """What a prediction says beyond its row. Part of the state format."""

    reasons: tuple[Cause, ...] = ()
    probabilities: dict[str, float] = {}
    tags: dict[str, tuple[Cause, ...]] = {}
    """The reasons of each tag that has any."""

    @classmethod
    def of(cls, prediction: Prediction) -> "Grounds":
        if prediction.tags:
            return cls(tags={name: tag.reasons for name, tag in prediction.tags.items() if tag.reasons})
        return cls(prediction.reasons, prediction.probabilities or {})


_decode_grounds = msgspec.json.Decoder(Grounds | tuple[Cause, ...]).decode


@dataclass(frozen=True)
class WaitingEvents:
    """Some waiting events, as columns. All but the rows stay packed until they are asked for."""

    counts: Sequence[int]
    """The events' sequence numbers in the engine."""
    keys: Sequence[str]
    began: Floats
    """When each wait began; NaN in a stream without times."""
    rows: Scored
    bodies: Sequence[Body]
    bodies_are_stale: bool = False
    """True if `rows` have changed since the bodies were packed."""

    @classmethod
    def decode(cls, encoded: Sequence[EncodedEvent]) -> Self:
        counts, keys, began, bodies = zip(*encoded, strict=True) if encoded else ((), (), (), ())
        rows = np.frombuffer(bytearray().join([body[: SCORED.itemsize] for body in bodies]), SCORED)
        return cls(counts, keys, np.array(began, float), rows, bodies)

    @classmethod
    def of_new(
        cls,
        events: Batch,
        began: Floats,
        rows: Scored,
        options: Options,
        tags: Sequence[Scored],
        grounds: Mapping[str, Grounds],
    ) -> Self:
        """Pack events that have just been scored. The sizes of their parts are written into `rows`."""
        bodies = _packed_bodies(events, rows, options, tags, grounds)
        return cls(events.counts.tolist(), events.keys.tolist(), began, rows, bodies)

    @classmethod
    def concatenate(cls, parts: Sequence["WaitingEvents"]) -> Self:
        return cls.decode(list(chain.from_iterable(part.encode() for part in parts)))

    def encode(self) -> Iterator[EncodedEvent]:
        return zip(self.counts, self.keys, self.began.tolist(), self.fresh_bodies(), strict=True)

    def fresh_bodies(self) -> Sequence[Body]:
        if not self.bodies_are_stale:
            return self.bodies
        return [
            head + body[SCORED.itemsize :] for head, body in zip(_packed(self.rows), self.bodies, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.counts)

    def where(self, keep: Mask) -> Self:
        if keep.all():
            return self
        marks = keep.tolist()
        return replace(
            self,
            counts=list(compress(self.counts, marks)),
            keys=list(compress(self.keys, marks)),
            began=self.began[keep],
            rows=self.rows.compress(keep),
            bodies=list(compress(self.bodies, marks)),
        )

    def take(self, rows: Indices) -> Self:
        """The events at these places. One may come several times."""
        places = rows.tolist()
        counts, keys = [self.counts[row] for row in places], [self.keys[row] for row in places]
        bodies = [self.bodies[row] for row in places]
        return replace(
            self, counts=counts, keys=keys, began=self.began[rows], rows=self.rows.take(rows), bodies=bodies
        )

    def in_order_of(self, keys: Sequence[str]) -> Self:
        """The event of each key. A key may come several times."""
        by_key = dict(zip(self.keys, self.encode(), strict=True))
        return self.decode([by_key[key] for key in keys])

    def with_rows(self, rows: Scored) -> Self:
        return replace(self, rows=rows, bodies_are_stale=True)

    def with_options(self, options: Options) -> Self:
        """A copy with other options, as many for each event as it had."""
        spans = zip(
            self.bodies, options, self._options_start().tolist(), self._options_end().tolist(), strict=True
        )
        bodies = [body[:start] + own.tobytes()[: end - start] + body[end:] for body, own, start, end in spans]
        return replace(self, bodies=bodies)

    def tag_rows(self) -> Scored:
        """The rows of the events' tags, event after event. `rows["tags"]` says how many each has."""
        return np.frombuffer(bytearray().join(self._tag_parts()), SCORED)

    def with_tag_rows(self, rows: Scored) -> Self:
        """A copy with other rows for the same tags."""
        packed, ends = rows.tobytes(), (self.rows["tags"].cumsum(dtype=np.int64) * SCORED.itemsize).tolist()
        bodies = [
            body[: SCORED.itemsize] + packed[start:end] + body[SCORED.itemsize + end - start :]
            for body, start, end in zip(self.bodies, [0, *ends], ends, strict=False)
        ]
        return replace(self, bodies=bodies)

    def features(self) -> Features:
        sizes = self.rows["sizes"]
        ends = self._features_start()[:, None] + sizes.cumsum(axis=1, dtype=np.int64)
        return Features.unpack(list(map(self._parts, (ends - sizes).T, ends.T)))

    def traces(self) -> list[Body]:
        """Each event's trace: what the history needs if a report comes. Empty if it was scored without."""
        return self._parts(self._options_start() - self.rows["trace_size"], self._options_start())

    def options(self) -> Options:
        if not (width := int(self.rows["options"].max(initial=0))):
            return np.empty((len(self), 0), OPTION)
        parts = self._parts(self._options_start(), self._options_end())
        packed = b"".join(part.ljust(width * OPTION.itemsize, b"\0") for part in parts)
        return np.frombuffer(packed, OPTION).reshape(len(self), width)

    def grounds(self) -> list[Grounds]:
        """What was stored of each prediction. Earlier releases stored a bare list of reasons."""
        parts = self._parts(self._options_end(), self._options_end() + self.rows["reasons_size"])
        found = (_decode_grounds(part or b"{}") for part in parts)
        return [each if isinstance(each, Grounds) else Grounds(each) for each in found]

    def cost_inputs(self) -> list[Body]:
        """The fields that a cost is made from, as JSON. Empty unless it also needs a field of the label."""
        starts = (self._options_end() + self.rows["reasons_size"]).tolist()
        return [body[start:] for body, start in zip(self.bodies, starts, strict=True)]

    def trimmed(self) -> Self:
        """A copy with only what the ledger and the history need, for when the wait is over."""
        kept = self._parts(self._options_start() - self.rows["trace_size"], self._options_end())
        rows = self.rows.copy()
        rows["sizes"] = rows["reasons_size"] = 0
        bodies = [b"".join(parts) for parts in zip(_packed(rows), self._tag_parts(), kept, strict=True)]
        return replace(self, rows=rows, bodies=bodies, bodies_are_stale=False)

    def as_stubs(self) -> Self:
        """A copy without features, and without the fields that only the model and `explain` need."""
        tails = zip(self.bodies, (self._options_end() + self.rows["reasons_size"]).tolist(), strict=True)
        trimmed = self.trimmed()
        trimmed.rows["room"], trimmed.rows["queue"] = STUB, NO_COHORT
        trimmed.rows["votes"], trimmed.rows["surge"] = np.nan, 0
        bodies = [
            bytes(kept) + body[start:] for kept, (body, start) in zip(trimmed.bodies, tails, strict=True)
        ]
        return replace(trimmed, bodies=bodies, bodies_are_stale=True)

    def _parts(self, starts: Indices, ends: Indices) -> list[Body]:
        spans = zip(self.bodies, starts.tolist(), ends.tolist(), strict=True)
        return [body[start:end] for body, start, end in spans]

    def _tag_parts(self) -> list[Body]:
        return self._parts(np.full(len(self), SCORED.itemsize), self._features_start())

    def _features_start(self) -> Indices:
        return np.asarray(SCORED.itemsize * (1 + self.rows["tags"].astype(np.int64)))

    def _options_start(self) -> Indices:
        features = self.rows["sizes"].sum(axis=1, dtype=np.int64)
        return np.asarray(self._features_start() + features + self.rows["trace_size"])

    def _options_end(self) -> Indices:
        return np.asarray(self._options_start() + self.rows["options"].astype(np.int64) * OPTION.itemsize)


NO_EVENTS = WaitingEvents.decode([])


class Label(NamedTuple):
    """A label on its way to its event."""

    count: int  # type: ignore[assignment]
    """Its sequence number in the engine."""
    key: str
    since: float | None
    """When it began to wait, if its event has not come."""
    value: int
    source: str
    offset: int
    outcome: bytes
    """The outcome fields, as JSON."""
    origin: str = ""
    """The name of its source, by which `undo` knows it."""
    heard: float = math.nan
    """See `Batch.heard`."""
    detail: str = ""
    """See `Batch.label_details`."""


def labels_at(batch: Batch, rows: list[int], now: float | None) -> list[Label]:
    """The labels in these rows of the batch."""
    if not rows:
        return []
    begun = np.fmax(batch.own_times[rows], math.nan if now is None else now).tolist()
    since = [None if math.isnan(time) else time for time in begun]
    columns = (batch.counts, batch.keys, batch.labels, batch.sources, batch.offsets, batch.outcomes)
    counts, keys, *rest = (column[rows].tolist() for column in columns)
    heard, details = batch.heard[rows].tolist(), batch.label_details[rows].tolist()
    return list(map(Label, counts, keys, since, *rest, batch.origins(rows), heard, details))


def in_rounds(labels: Sequence[Label]) -> Iterable[list[Label]]:
    """Split labels into rounds with at most one for each event. Its later labels are in later rounds."""
    rounds: dict[int, list[Label]] = defaultdict(list)
    seen: dict[str, int] = {}
    for label in sorted(labels, key=lambda label: label.count):
        turn = seen[label.key] = seen.get(label.key, -1) + 1
        rounds[turn].append(label)
    return rounds.values()


class WaitingStore(Protocol):
    """Stores waiting events, and labels that lack their event. Writes are durable at the next checkpoint."""

    def known(self, keys: Sequence[str]) -> set[str]: ...
    def known_labels(self, keys: Sequence[str]) -> set[str]: ...
    def add(self, events: WaitingEvents) -> None: ...
    def get(self, keys: Sequence[str]) -> WaitingEvents: ...
    def replace(self, events: WaitingEvents) -> None: ...
    def after(self, count: int, limit: int) -> WaitingEvents: ...
    def pop_oldest(self, limit: int) -> WaitingEvents: ...
    def pop_begun_by(self, time: float, limit: int) -> WaitingEvents: ...
    def keep_labels(self, labels: Iterable[Label]) -> None: ...
    def get_labels(self, keys: Sequence[str]) -> list[Label]: ...
    def pop_labels(self, keys: Sequence[str]) -> list[Label]: ...
    def in_queues(self, spans: Iterable[tuple[int, float, float]]) -> WaitingEvents: ...
    def nth_in_queue(self, queue: int, start: float, end: float, n: int) -> float | None: ...
    def redate(self, counts: range, later_than: float, now: float) -> int: ...
    def drop_labels(self, begun_by: float | None, at_least: int) -> int: ...
    def scan(self) -> Iterator[WaitingEvents]: ...
    def scan_labels(self) -> Iterator[list[Label]]: ...
    def remove(self, events: WaitingEvents) -> None: ...
    def remove_labels(self, labels: Sequence[Label]) -> None: ...


def _packed_bodies(
    events: Batch, rows: Scored, options: Options, tags: Sequence[Scored], grounds: Mapping[str, Grounds]
) -> list[bytearray]:
    features, traces, texts = events.features, events.traces.tolist(), [b""] * len(events)
    if grounds:
        encoded = {key: msgspec.json.encode(each) for key, each in grounds.items()}
        texts = list(map(encoded.get, events.keys.tolist(), texts))
    sizes = rows["sizes"]
    for column, bag in enumerate(features):
        sizes[:, column] = bag.sizes * ENTRY_BYTES if len(bag.keys) else 0
    rows["trace_size"], rows["reasons_size"] = list(map(len, traces)), list(map(len, texts))
    rows["tags"] = len(tags)

    bags = [bag for bag in features if len(bag.keys)]
    # Where every event has as many features, those go with the rows in one copy.
    is_table = all(bag.width for bag in bags)
    bodies = _side_by_side(np.column_stack([rows, *tags]) if tags else rows, bags if is_table else [])
    tails = [bag.pack() for bag in bags if not is_table]
    tails += [traces, _packed(options) if options.size else [], texts, events.cost_inputs.tolist()]
    if tails := list(filter(any, tails)):
        joined = list(map(b"".join, zip(*tails, strict=True))) if len(tails) > 1 else tails[0]
        for body, tail in compress(zip(bodies, joined, strict=True), joined):
            body.extend(tail)
    return bodies


def _side_by_side(rows: Scored, bags: Sequence[Bag]) -> list[bytearray]:
    """Each event's rows and entries. sqlite3 takes a bytearray as it is, but seeks an adapter for bytes."""
    if not (count := len(rows)):
        return []
    width = rows[:1].nbytes + sum(len(bag.keys) for bag in bags) // count * ENTRY_BYTES
    data = bytearray(count * width)
    table, end = np.frombuffer(data, np.uint8).reshape(count, width), rows[:1].nbytes
    table[:, :end] = rows.view(np.uint8).reshape(count, -1)
    for bag in bags:
        pairs = table[:, end : (end := end + len(bag.keys) // count * ENTRY_BYTES)].view("<u4")
        pairs[:, 0::2] = bag.keys.reshape(count, -1)
        pairs[:, 1::2] = bag.values.view(np.uint32).reshape(count, -1)
    return [data[start : start + width] for start in range(0, len(data), width)]


def _packed(rows: Scored | Options) -> list[bytes]:
    packed: list[bytes] = np.frombuffer(rows.tobytes(), f"V{rows[:1].nbytes or 1}").tolist()
    return packed
