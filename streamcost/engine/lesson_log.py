"""Lessons on their way between workers. Whoever has read the same messages has learned in the same steps."""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.engine.waiting import Facts
from streamcost.errors import StateError
from streamcost.model.lessons import FORMAT, Lessons
from streamcost.model.saved import Snapshot

MESSAGE_BYTES = 900_000
WINDOW = 32_768
"""So many of each lane's latest lessons are recognised. A crash repeats only those since a commit."""
LONGEST_STEP = 128


class _Header(msgspec.Struct):
    format: int


class _Message(_Header):
    lane: int
    lessons: bytes


def lesson_ids(keys: Sequence[str], facts: Facts) -> NDArray[np.uint64]:
    """The same for an event and its label, whichever worker joins them and however often.

    An id that is used again, or a label that is reversed and then restored, makes another lesson.
    """
    marks = zip(*(facts[name].tolist() for name in ("offset", "label", "reversals")), keys, strict=True)
    digests = [hashlib.blake2b(msgspec.msgpack.encode(mark), digest_size=8).digest() for mark in marks]
    return np.frombuffer(b"".join(digests), "<u8")


def as_messages(lane: int, lessons: Lessons) -> Iterator[bytes | None]:
    """None stands for a single lesson that no broker would take."""
    message = msgspec.msgpack.encode(_Message(FORMAT, lane, lessons.to_bytes()))
    if len(message) <= MESSAGE_BYTES:
        yield message
    elif len(lessons) == 1:
        yield None
    else:
        for half in np.array_split(np.arange(len(lessons)), 2):
            yield from as_messages(lane, lessons.take(half))


class LessonLog:
    def __init__(self) -> None:
        self.repeats = 0
        self._seen: dict[str, NDArray[np.uint64]] = {}
        self._step: list[Lessons] = []

    @property
    def pending(self) -> int:
        return sum(map(len, self._step))

    def read(self, content: bytes, version: int) -> Lessons | None:
        """Take in a message, and give the next step once it is full. Raises ValueError for a foreign one."""
        if (found := msgspec.msgpack.decode(content, type=_Header).format) > FORMAT:
            raise StateError(f"another worker writes lessons of format {found}; upgrade this one")
        message = msgspec.msgpack.decode(content, type=_Message)
        lessons = Lessons.from_bytes(message.lessons)
        ids, seen = lessons.rows["id"], self._seen.get(str(message.lane), np.empty(0, np.uint64))
        _, first = np.unique(ids, return_index=True)
        new = np.sort(first[~_among(ids[first], seen)])
        self.repeats += len(ids) - len(new)
        self._seen[str(message.lane)] = np.concatenate([seen, ids[new]])[-WINDOW:]
        if len(new):
            self._step.append(lessons if len(new) == len(ids) else lessons.take(new))
        if self.pending < min(1 + version // 64, LONGEST_STEP):
            return None
        step, self._step = Lessons.concatenate(self._step), []
        return step

    def snapshot(self) -> Snapshot:
        return {"repeats": self.repeats, "seen": self._seen, "step": [part.to_bytes() for part in self._step]}

    def restore(self, state: Snapshot) -> None:
        self.repeats, self._seen = state["repeats"], state["seen"]
        self._step = list(map(Lessons.from_bytes, state["step"]))


def _among(ids: NDArray[np.uint64], seen: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Like np.isin, which would sort the whole window for every message."""
    hints = np.zeros(1 << 16, bool)
    hints[ids.astype(np.uint16)] = True
    return np.isin(ids, seen[hints.take(seen.astype(np.uint16))])
