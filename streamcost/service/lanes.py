"""A worker's lanes as they come and go: granted, rebuilt, live, withdrawn, and at last dropped."""

import logging
import time
from collections.abc import Iterator, Mapping

import msgspec

from streamcost.engine.group import GroupEngine
from streamcost.engine.lane import Handover
from streamcost.events.records import Record
from streamcost.kafka.clients.base import Commit, Position, TopicPartition
from streamcost.kafka.group import GroupLink
from streamcost.kafka.membership import Assigned

log = logging.getLogger(__name__)

KEPT_SECONDS = 900.0
"""A lane that comes back within this time, as in a rolling restart, only has to catch up."""


class Lanes:
    """Lanes change only under the engine's lock, and only when every polled record has been processed."""

    def __init__(self, link: GroupLink, engine: GroupEngine) -> None:
        self._link, self._engine = link, engine
        self._granted: dict[int, tuple[float, Mapping[TopicPartition, Commit]]] = {}
        self.rebuilding: dict[int, Handover] = {}
        self._live: set[int] = set()
        self._idle_since = dict.fromkeys(engine.lanes, time.monotonic())
        self._goals: dict[TopicPartition, int] = {}

    def grant(self, change: Assigned) -> None:
        self._granted |= dict.fromkeys(change.numbers, (time.monotonic(), change.commits))
        self._link.survey.hurry()

    def advance(self) -> bool:
        """Move lanes on where they are ready to. True if one went live, and so has offsets to commit."""
        link, ranges = self._link, self._link.survey.ranges
        if ranges:
            self._engine.partitions = link.lanes()
        for number, (since, commits) in list(self._granted.items()):
            # The ends must have been looked up after the commits were made.
            if all(p in ranges and ranges[p].taken_at > since for p in link.lane(number)):
                del self._granted[number]
                self._open(number, commits)

        positions = link.rereader.offsets()
        for partition in [p for p, offset in positions.items() if offset >= self._goals[p]]:
            link.rereader.remove([partition])
        unfinished = {partition.number for partition in link.rereader.offsets()}
        finished = self.rebuilding.keys() - unfinished
        for number in sorted(finished):
            self._go_live(number)
        if finished and not self.rebuilding:
            link.rereader.close()
        return bool(finished)

    def before_goal(self, records: list[Record]) -> list[Record]:
        goals = {str(partition): goal for partition, goal in self._goals.items()}
        return [record for record in records if record.offset < goals[record.source]]

    def checkpoint(self) -> dict[TopicPartition, Commit]:
        """Note in the engine how far each lane has come, and say what to commit once that is saved."""
        commits = {}
        positions = self._link.reader.offsets()
        for number in self._live:
            events, *labels = lane = self._link.lane(number)
            handover = self._engine.mark(number, {str(partition): positions[partition] for partition in lane})
            commits[events] = Commit(positions[events], msgspec.json.encode(handover).decode())
            commits |= {partition: Commit(positions[partition]) for partition in labels}
        for number in [n for n, since in self._idle_since.items() if time.monotonic() - since > KEPT_SECONDS]:
            del self._idle_since[number]
            self._engine.drop_lane(number)
        return commits

    def withdraw(self, number: int) -> None:
        """After a checkpoint."""
        if self._granted.pop(number, None):
            return
        log.info("partition %d goes to another worker", number)
        for reader in (self._link.reader, self._link.rereader):
            reader.remove([partition for partition in reader.offsets() if partition.number == number])
        self.rebuilding.pop(number, None)
        self._live.discard(number)
        self._engine.close_lane(number)
        self._idle_since[number] = time.monotonic()

    def _open(self, number: int, commits: Mapping[TopicPartition, Commit]) -> None:
        link, ranges = self._link, self._link.survey.ranges
        lane = link.lane(number)
        first = _noted(commits.get(TopicPartition(lane[0].topic, 0)))
        added = first is not None and number >= first.partitions
        starts = {p: ranges[p].start if added else link.survey.configured_start(p) for p in lane}
        handover = _noted(commits.get(lane[0]))
        if handover is None and lane[0] in commits:  # By a single daemon, or by hand.
            offsets = {p: commits[p].offset for p in lane if p in commits}
            restart = {p: min(ranges[p].start, offset) for p, offset in offsets.items()}
            handover = Handover(_by_source(offsets), _by_source(restart))

        stands = self._engine.open_lane(number, handover, _by_source(starts))
        self._idle_since.pop(number, None)
        handover = self.rebuilding[number] = handover or Handover(stands, stands, link.lanes())
        goals = {p: max(stands[str(p)], handover.positions.get(str(p), 0)) for p in lane}
        self._goals |= goals
        # A goal past the end is a gap, which the live reader will report.
        if behind := {
            p: stands[str(p)] for p in lane if stands[str(p)] < goals[p] <= ranges[p].high_watermark
        }:
            count = sum(goals[partition] - offset for partition, offset in behind.items())
            log.info("partition %d: reading %s records again for those that wait", number, f"{count:,}")
            link.rereader.add({p: Position(offset) for p, offset in behind.items()})

    def _go_live(self, number: int) -> None:
        positions = {partition: self._goals[partition] for partition in self._link.lane(number)}
        self._engine.lanes[number].take_over(self.rebuilding.pop(number))
        self._engine.mark(number, _by_source(positions))
        self._link.reader.add({p: Position(offset) for p, offset in positions.items()})
        self._live.add(number)
        log.info("partition %d is ours, from offset %d", number, positions[self._link.lane(number)[0]])

    def split(self, records: list[Record]) -> Iterator[tuple[int, list[Record]]]:
        """The records of each lane, in their order."""
        numbers = {str(partition): partition.number for partition in self._goals} if records else {}
        parts: dict[int, list[Record]] = {}
        for record in records:
            parts.setdefault(numbers[record.source], []).append(record)
        yield from parts.items()


def _noted(commit: Commit | None) -> Handover | None:
    try:
        return None if commit is None else msgspec.json.decode(commit.note, type=Handover)
    except msgspec.DecodeError:
        return None


def _by_source(offsets: Mapping[TopicPartition, int]) -> dict[str, int]:
    return {str(partition): offset for partition, offset in offsets.items()}
