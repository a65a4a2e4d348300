"""A worker's route for lessons: out to the log, and back in from it.

Workers that have read the same messages have learned the same lessons in the same steps.
"""

import hashlib
from collections import Counter, defaultdict

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.engine.labels.settlement import Teaching
from streamcost.engine.learn.lesson_route import DirectRoute, without
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.features import Mask
from streamcost.group.messages import LogEntry, PartitionCopy, encode_lessons
from streamcost.group.sighting_log import SightingLog
from streamcost.history.sightings import Sightings
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot

WINDOW = 32_768
"""How many of a partition's latest lessons are recognised. A crash repeats only those since a commit."""
LEARNING_STEP_DIVISOR, _LONGEST_LEARNING_STEP = 64, 256
"""A step of learning takes one lesson for every 64 before it. All workers have to agree on these."""


class LessonLog:
    """A worker's view of the group's log: it queues its own lessons, and reads everyone's without repeats."""

    is_shared = True

    def __init__(self, config: Config, saved: Snapshot | None) -> None:
        state = saved["group"]["log"] if saved and saved["kind"] == "worker" else {}
        self.repeats: int = state.get("repeats", 0)
        self.offset: int = state.get("offset", 0)
        """The offset after the last message read."""
        self.skipped = range(*state.get("skipped", [0]))
        """Offsets that expired before this worker had read them, although it had a state by then."""
        self.missed: set[int] = set(state.get("missed", []))
        """The numbers of the skipped amendments that this worker has heard of, and has yet to apply."""
        self.progress: dict[str, int] = state.get("progress", {})
        self.read_until: dict[str, float] = {}
        """As in `News`. The times are announced again as soon as they change, so are not saved."""
        # A worker of a release that kept no such name has committed offsets if it has had a partition.
        presumed = (
            config.consumer_group if config.kafka and state and saved and saved["group"]["partitions"] else ""
        )
        self.committed_group: str = state.get("committed_group", presumed)
        """The last consumer group that was known to have offsets in Kafka."""
        self.copies = {c.partition: c for c in msgspec.convert(state.get("copies", []), list[PartitionCopy])}
        """The latest copy of each partition that has one in the log."""
        self.unsaved: Counter[int] = Counter()
        """For each partition, the lessons published since its last checkpoint."""
        self.inherited = DirectRoute(saved).take_due()
        """What a single daemon or a replay had not learned yet, if the state is theirs."""
        self.sightings = SightingLog(state.get("sightings", {}))
        self._seen: dict[str, NDArray[np.uint64]] = state.get("seen", {})
        self._step = [Lessons.from_bytes(part) for part in state.get("step", ())]
        self._outbox: dict[int, list[Lessons]] = defaultdict(list)
        self._published: dict[int, tuple[int, int]] = {}
        """By partition: the id of the last lesson published, and how many have not come back."""

    @property
    def on_their_way(self) -> int:
        """About how many of this worker's lessons it has yet to read in the log."""
        unpublished = sum(len(part) for parts in self._outbox.values() for part in parts)
        return unpublished + sum(count for _, count in self._published.values())

    @property
    def pending(self) -> int:
        """How many lessons have been read, and wait for their step to fill."""
        return sum(map(len, self._step))

    def ids(self, teaching: Teaching) -> NDArray[np.uint64]:
        """The lessons' ids: the same for an event and its label, whichever worker joins them, however often.

        Another tag, an id that is used again, or a label that is reversed and restored, makes another lesson.
        """
        columns = (teaching.events.rows[name].tolist() for name in ("offset", "label", "reversals"))
        identities = map(msgspec.msgpack.encode, zip(*columns, teaching.events.keys, strict=True))
        digests = [hashlib.blake2b(identity, digest_size=8).digest() for identity in identities]
        return np.asarray(np.frombuffer(b"".join(digests), "<u8") ^ teaching.events.rows["tag"])

    def add(self, partition: int, lessons: Lessons) -> None:
        self._outbox[partition].append(lessons)

    def share(self, partition: int, sightings: Sightings) -> Mask:
        return self.sightings.share(partition, sightings)

    def take_due(self) -> None:
        """Give no lessons, since a worker learns from the log alone."""

    def erase(self, sweep: Sweep) -> None:
        which = sweep.lessons_to_discard
        self._step = without(self._step, which)

    def take_messages(self) -> list[bytes | None]:
        outbox, self._outbox = self._outbox, defaultdict(list)
        messages: list[bytes | None] = []
        for partition, parts in sorted(outbox.items()):
            lessons = Lessons.in_order(parts)
            self.unsaved[partition] += len(lessons)
            _, earlier = self._published.get(partition, (0, 0))
            self._published[partition] = int(lessons.rows["id"][-1]), earlier + len(lessons)
            messages += encode_lessons(partition, lessons)
        return messages

    def read(self, entry: LogEntry, taught: int) -> Lessons | None:
        """Take in an entry's lessons, less repeats. Returns the next step of learning once it is full."""
        if not len(lessons := entry.lessons):
            return None
        ids, seen = lessons.rows["id"], self._seen.get(str(entry.partition), np.empty(0, np.uint64))
        if awaited := self._published.pop(entry.partition, None):
            last_id, count = awaited
            if last_id != ids[-1]:
                self._published[entry.partition] = last_id, max(0, count - len(ids))
        _, first = np.unique(ids, return_index=True)
        new = np.sort(first[~_among(ids[first], seen)])
        self.repeats += len(ids) - len(new)
        self._seen[str(entry.partition)] = np.concatenate([seen, ids[new]])[-WINDOW:]
        if len(new):
            self._step.append(lessons if len(new) == len(ids) else lessons.take(new))
        if self.pending < min(1 + taught // LEARNING_STEP_DIVISOR, _LONGEST_LEARNING_STEP):
            return None
        step, self._step = Lessons.concatenate(self._step), []
        return step

    def note_copy(self, copy: PartitionCopy) -> None:
        known = self.copies.get(copy.partition)
        if known is None or copy.progress >= known.progress:
            self.copies[copy.partition] = copy

    def snapshot(self) -> Snapshot:
        log = {
            "repeats": self.repeats,
            "seen": self._seen,
            "step": [part.to_bytes() for part in self._step],
            "sightings": self.sightings.snapshot(),
            "offset": self.offset,
            "skipped": [self.skipped.start, self.skipped.stop],
            "missed": sorted(self.missed),
            "progress": self.progress,
            "committed_group": self.committed_group,
            "copies": list(self.copies.values()),
        }
        return {"lessons": None, "group": {"log": log}}


def _among(ids: NDArray[np.uint64], seen: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Like np.isin, which would sort the whole window for every message. The low bits rule most out."""
    low_bits = np.zeros(1 << 16, bool)
    low_bits[ids.astype(np.uint16)] = True
    return np.isin(ids, seen[low_bits.take(seen.astype(np.uint16))])
