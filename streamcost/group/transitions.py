"""A worker's partitions as Kafka's group moves them: assigned, rebuilding, live, revoked, and dropped."""

import logging
import time
from collections.abc import Mapping

import numpy as np

from streamcost.engine import Outputs
from streamcost.events.batch import Batch
from streamcost.group.core import WorkerCore
from streamcost.group.handover import Handover
from streamcost.group.rebuild import Rebuild
from streamcost.group.vanguard import Vanguard
from streamcost.kafka.clients.base import Commit, Position, TopicPartition
from streamcost.kafka.group import GroupConnection
from streamcost.kafka.membership import Assigned

log = logging.getLogger(__name__)

KEPT_SECONDS = 900.0
"""A partition that comes back within this time, as in a rolling restart, only has to catch up."""
LONG_REBUILD = 20_000
"""In records. A shorter one takes a second or two, and needs no vanguard."""


class Transitions:
    """Call it only while holding the engine, and when every polled record has been processed.

    One partition of the engine is the partitions of the same number in the topics of events and labels.
    """

    def __init__(self, connection: GroupConnection, core: WorkerCore) -> None:
        self._connection, self._core = connection, core
        self._assigned: dict[int, tuple[float, Mapping[TopicPartition, Commit]]] = {}
        self.rebuilds: dict[int, Rebuild] = {}
        self._vanguards: dict[int, Vanguard] = {}
        self._goals: dict[TopicPartition, Position] = {}
        """Where the engine begins to read."""
        self._ends: dict[TopicPartition, int] = {}
        """Where rebuilding ends: at the goal, unless Kafka has lost the records before that."""
        self._revoked_at = dict.fromkeys(core.holdings.held, time.monotonic())

    @property
    def under_way(self) -> bool:
        return bool(self._assigned or self.rebuilds)

    def assign(self, change: Assigned) -> None:
        self._assigned |= dict.fromkeys(change.numbers, (time.monotonic(), change.commits))
        self._connection.survey.hurry()

    def open_assigned(self) -> None:
        connection, ranges = self._connection, self._connection.survey.ranges
        self._core.holdings.divide_among(connection.partition_count())
        for number, (since, commits) in list(self._assigned.items()):
            # The ends must have been looked up after the commits were made.
            if all(p in ranges and ranges[p].taken_at > since for p in connection.numbered(number)):
                del self._assigned[number]
                self._open(number, commits)

    def reread(self, number: int, batch: Batch) -> None:
        by_source = _by_source(self._ends)
        ends = np.array([by_source[source] for source in batch.sources.tolist()])
        self.rebuilds[number].read(batch.where(batch.offsets < ends))

    def score_ahead(self, number: int, batch: Batch) -> Outputs:
        return self._core.score_ahead(self._vanguards[number], batch)

    def rebuilt(self) -> list[int]:
        """The partitions that are ready to go live."""
        connection, rereader = self._connection, self._connection.rereader
        rereader.remove([p for p, offset in rereader.offsets().items() if offset >= self._ends[p]])
        unfinished = {partition.number for partition in rereader.offsets()}
        return [
            number
            for number, rebuild in sorted(self.rebuilds.items())
            # Labels that its last owner applied from the log would otherwise be booked again.
            if number not in unfinished
            and (self._core.log.offset >= (rebuild.handover.log_offset or 0) or not connection.log_behind())
        ]

    def go_live(self, number: int) -> list[Outputs]:
        connection = self._connection
        events, *_ = partitions = connection.numbered(number)
        goals = {partition: self._goals.pop(partition) for partition in partitions}
        outputs = self._core.go_live(
            self.rebuilds.pop(number), {str(p): at.offset for p, at in goals.items()}
        )
        connection.reader.add(goals)
        if self._vanguards.pop(number, None):
            connection.vanguard_reader.remove([events])
        if not self.rebuilds:
            connection.rereader.close()
            connection.vanguard_reader.close()
        log.info("partition %d is ours, from offset %d", number, goals[events].offset)
        return outputs

    def checkpoint(self) -> dict[TopicPartition, Commit]:
        """Note how far each live partition has come, and say what to commit once that is saved."""
        commits = {}
        positions = self._connection.reader.positions()
        for number in self._core.holdings.partitions:
            events, *_ = partitions = self._connection.numbered(number)
            note = self._core.checkpoint(number, {str(p): positions[p].offset for p in partitions}).to_note()
            for partition in partitions:
                offset, leader_epoch, _ = positions[partition]
                commits[partition] = Commit(offset, note if partition == events else "", leader_epoch)
        for number, vanguard in self._vanguards.items():
            events, handover = self._connection.numbered(number)[0], self.rebuilds[number].handover
            offset, leader_epoch, _ = self._goals[events]
            commits[events] = Commit(offset, vanguard.handover(handover).to_note(), leader_epoch)
        return commits

    def revoke(self, number: int) -> None:
        """After a checkpoint."""
        if self._assigned.pop(number, None):
            return
        log.info("partition %d goes to another worker", number)
        for reader in (self._connection.reader, self._connection.rereader, self._connection.vanguard_reader):
            reader.remove([partition for partition in reader.offsets() if partition.number == number])
        self.rebuilds.pop(number, None)
        self._vanguards.pop(number, None)
        self._core.close(number)
        self._revoked_at[number] = time.monotonic()

    def drop_long_gone(self) -> bool:
        """Whether any partition's waiting events were dropped."""
        gone = [
            number for number, since in self._revoked_at.items() if time.monotonic() - since > KEPT_SECONDS
        ]
        for number in gone:
            del self._revoked_at[number]
            self._core.holdings.drop(number)
        return bool(gone)

    def _open(self, number: int, commits: Mapping[TopicPartition, Commit]) -> None:
        survey = self._connection.survey
        partitions, first = self._connection.numbered(number), self._handover(0, commits)
        was_added = first is not None and number >= (first.partitions or number + 1)
        starts = {p: survey.ranges[p].start if was_added else survey.configured_start(p) for p in partitions}
        handover = self._handover(number, commits)
        if handover is None and partitions[0] in commits:  # By a single daemon, or by hand.
            offsets = {p: commits[p].offset for p in partitions if p in commits}
            restart = {p: min(survey.ranges[p].start, offset) for p, offset in offsets.items()}
            handover = Handover(_by_source(offsets), _by_source(restart))

        rebuild = self.rebuilds[number] = self._core.open(number, handover, _by_source(starts))
        self._revoked_at.pop(number, None)
        behind = {}
        for partition in partitions:
            stands = rebuild.holding.marks.positions[str(partition)]
            goal = max(stands, rebuild.handover.positions.get(str(partition), 0))
            commit = commits.get(partition)
            self._goals[partition] = Position(
                goal, commit.leader_epoch if commit and commit.offset == goal else None
            )
            # A goal past the end is a gap, which the live reader will report.
            if stands < (end := min(goal, survey.ranges[partition].high_watermark)):
                behind[partition], self._ends[partition] = Position(stands), end
        if behind:
            count = sum(self._ends[partition] - position.offset for partition, position in behind.items())
            log.info("partition %d: reading %s records again for those that wait", number, f"{count:,}")
            self._connection.rereader.add(behind)
            goal = self._goals[partitions[0]].offset
            if count >= LONG_REBUILD and goal == rebuild.handover.positions.get(str(partitions[0])):
                self._vanguards[number] = self._core.vanguard(rebuild)
                start = max(goal, rebuild.handover.scored_until)
                self._connection.vanguard_reader.add({partitions[0]: Position(start)})
                log.info("partition %d: scoring from offset %d meanwhile", number, start)

    def _handover(self, number: int, commits: Mapping[TopicPartition, Commit]) -> Handover | None:
        partitions = self._connection.numbered(number)
        commit = commits.get(partitions[0])
        return None if commit is None else Handover.from_note(commit.note, map(str, partitions))


def _by_source(offsets: Mapping[TopicPartition, int]) -> dict[str, int]:
    return {str(partition): offset for partition, offset in offsets.items()}
