"""Copies of partitions: how waiting events reach another worker once their topic no longer has them.

1. A worker that has such events on its disk, and does not serve their partition, writes them to the log.
2. It ends with a `PartitionCopy`, of which every worker takes note.
3. The partition's next owner loads the copy, and catches up from there as it would from its own disk.
"""

import uuid
from collections.abc import Iterator, Sequence
from itertools import chain, compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.engine import Engine
from streamcost.engine.labels.waiting import Label, WaitingEvents
from streamcost.engine.ledger.ledger import Ledger
from streamcost.engine.undo.amendments import Erasure, event_hashes
from streamcost.events.features import Indices
from streamcost.group.holdings import Holding, Holdings
from streamcost.group.messages import MAX_ITEM_BYTES, CopyPart, News, PartitionCopy, encode_whole
from streamcost.group.snapshots import packed, unpacked

_NAMES = ("policies", "actions", "rules")
_decode_rows = msgspec.msgpack.Decoder(tuple[list[tuple[int, str, float | None, bytes]], list[Label]]).decode


def messages_of_copy(holding: Holding, engine: Engine, log_offset: int) -> Iterator[bytes]:
    """The messages that put a partition into the log after that offset. It must not be served meanwhile."""
    name, parts = uuid.uuid4().hex, 0
    state = {
        "holding": holding.snapshot(),
        "names": {kind: getattr(engine.task.ledger, kind).snapshot() for kind in _NAMES},
        "next_count": engine.next_count,
    }
    copy = PartitionCopy(
        name, holding.partition.number, holding.marks.positions, log_offset, 0, packed(state)
    )
    encoded_rows = chain(
        (msgspec.msgpack.encode((list(events.encode()), [])) for events in holding.store.scan()),
        (msgspec.msgpack.encode(([], labels)) for labels in holding.store.scan_labels()),
    )
    for encoded in encoded_rows:
        for start in range(0, len(encoded), MAX_ITEM_BYTES):
            end = start + MAX_ITEM_BYTES
            yield encode_whole(News(copy_part=CopyPart(name, parts, encoded[start:end], end < len(encoded))))
            parts += 1
    yield encode_whole(News(copy=msgspec.structs.replace(copy, parts=parts)))


class CopyLoader:
    """Fills a partition's tables from the parts of a copy, in place of what they held."""

    def __init__(self, copy: PartitionCopy, engine: Engine, holdings: Holdings) -> None:
        self.copy, self._engine = copy, engine
        self._state = unpacked(copy.state)
        self._numbers = _own_numbers(engine.task.ledger, self._state["names"])
        self._next, self._early, self._encoded = 0, dict[int, CopyPart](), bytearray()
        holdings.reread += max(
            0, self._state["next_count"] - engine.next_count
        )  # Counts have to go on rising.
        holdings.drop(copy.partition)
        self._holding = holdings.add(copy.partition)

    @property
    def is_done(self) -> bool:
        return self._next == self.copy.parts

    def read(self, part: CopyPart) -> None:
        """Take in a part from the log. A producer that has had a failure may repeat and reorder them."""
        if part.copy == self.copy.name and part.number >= self._next:
            self._early[part.number] = part
        while due := self._early.pop(self._next, None):
            self._next += 1
            self._encoded += due.content
            if not due.is_continued:
                events, labels = _decode_rows(self._encoded)
                self._encoded = bytearray()
                self._holding.take_in(
                    *self._without_erased(self._renumbered(WaitingEvents.decode(events)), labels)
                )

    def finish(self) -> None:
        """Make the partition usable. Until then it has no marks, and would be dropped."""
        counted, saved = self._holding.partition.join.snapshot(), self._state["holding"]
        counts = {
            name: counted[name] for name in ("events_waiting", "labels_waiting", "came_unlabelled", "outlook")
        }
        room = saved["room"] | {name: counted["room"][name] for name in ("sampled", "stubs")}
        self._holding.restore(saved | counts | {"room": room})

    def _without_erased(
        self, events: WaitingEvents, labels: list[Label]
    ) -> tuple[WaitingEvents, list[Label]]:
        """Apply later erasures to a copy's events and labels, since the log keeps it as written."""
        for erasure in self._engine.task.training.amendments:
            if not isinstance(erasure, Erasure) or erasure.number <= self._state["holding"]["amended"]:
                continue
            if events:
                hashes, features = event_hashes(events.keys), events.features()
                erased = erasure.concerns(hashes, events.traces(), features.categories, features.numbers)
                events = events.where(~erased)
            labels = list(compress(labels, ~erasure.names(event_hashes(label.key for label in labels))))
        return events, labels

    def _renumbered(self, events: WaitingEvents) -> WaitingEvents:
        """The rows with this ledger's numbers for policies, actions and rules, in place of the sender's."""
        policies, actions, rules = self._numbers
        if all(np.array_equal(own, np.arange(len(own))) for own in self._numbers):
            return events
        scored, options = events.rows.copy(), events.options().copy()
        for rows, field in ((scored, "policies"), (scored, "flags"), (options, "policies")):
            rows[field] = _moved_bits(rows[field], policies)
        scored["action"], options["action"] = actions[scored["action"]], actions[options["action"]]
        scored["rule"] = rules[scored["rule"]]
        return events.with_rows(scored).with_options(options)


def _own_numbers(ledger: Ledger, names: dict[str, Sequence[str]]) -> list[Indices]:
    """This ledger's numbers for the sender's names. Each worker numbers names as it meets them."""
    return [getattr(ledger, kind).numbers(names[kind]) for kind in _NAMES]


def _moved_bits(masks: NDArray[np.uint64], places: Indices) -> NDArray[np.uint64]:
    moved = np.zeros_like(masks)
    for old, new in enumerate(places.tolist()):
        moved |= (masks >> old & 1) << new
    return moved
