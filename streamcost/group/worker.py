"""A worker's transport: it reads the partitions that Kafka's group assigns, from their committed offsets."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from streamcost.config import Config
from streamcost.engine import Outputs
from streamcost.engine.decide.answers import Answer
from streamcost.events.batch import EMPTY, Batch
from streamcost.group.core import WorkerCore
from streamcost.group.inheritance import InheritedEvents
from streamcost.group.lesson_log import WINDOW
from streamcost.group.lifecycle import PartitionLifecycle
from streamcost.group.messages import News
from streamcost.group.pacing import Pacing, largest_fetch
from streamcost.kafka.clients.base import Commit, TopicPartition
from streamcost.kafka.gaps import require_consent_to_start_over
from streamcost.kafka.group import REREAD_POLL_SECONDS, GroupConnection
from streamcost.kafka.membership import Assigned, Revoked
from streamcost.monitor.findings import log_findings
from streamcost.state.stored_engine import StoredEngine

log = logging.getLogger(__name__)

PUBLISH_EVERY = 0.1
"""The seconds for which lessons are gathered, since every worker pays for every message."""
REPEAT_PROGRESS_EVERY = 60.0
"""How often progress is repeated, so that news of quiet partitions outlasts the log's retention."""
REREAD_AT_ONCE = 250
"""The engine is held for so many records of a rebuild at a time."""
MESSAGES_AT_ONCE = 16
"""The log's messages that are applied together. The history takes their sightings in much faster so."""
LEAVING_SECONDS = 15.0
"""How long a worker that stops may take to publish its copies."""


class Worker(GroupConnection):
    """The transport of one member of a group. Each poll also reads the log, and works on rebuilds."""

    brings_commands = True

    def __init__(self, config: Config, stored: StoredEngine, core: WorkerCore) -> None:
        super().__init__(config)
        self._stored, self._core = stored, core
        self._lifecycle = PartitionLifecycle(self, core)
        self._revoked: Revoked | None = None
        """A pending revocation, which takes effect with the next checkpoint."""
        self._commits: Mapping[TopicPartition, Commit] = {}
        self._owned = Assigned(set(), {})
        """The partitions that the group has given this worker, and their latest commits."""
        self._is_rewinding = False
        self._is_saved = False
        """Whether nothing has happened since the last checkpoint."""
        self._expects_offsets = False
        self._inherited = InheritedEvents(stored, self, core)
        self._announced = News()
        self._statements: list[bytes] = []
        """The statements to publish once their checkpoint is on the disk."""
        self._reminded_at = -1
        """The offset of the log from which it has this worker's latest reminders."""
        self._next_publication = self._next_repeat = 0.0
        self._pacing = Pacing()

    def poll(self, timeout: float) -> Batch:
        self._is_saved = False
        if not self.topics_are_fit():  # Until then the state stays as it is, and can go back to a daemon.
            return super().poll(timeout)
        self.linger = min(self._pacing.end_turn(), self.log_poll_seconds)
        self._count_partitions()
        self._read_log()
        is_outside = not self.membership or self._is_rewinding
        if is_outside and self.has_read_log() and self._inherited.sort_out():
            self._join()
        self._follow_the_group()
        self._keep_up_with_amendments()
        if self.writer.has_room(0):
            self._send_copies()
        if self._lifecycle.under_way and not self._revoked:
            self._rebuild()
        self.backlog.most_released = largest_fetch(self._core)
        outruns = self._pacing.outruns_lessons(self._core)
        if outruns or time.monotonic() >= self._next_publication:
            self._publish()
        if outruns:
            self._read_log(wait=True)
        if self.checkpoint_due or outruns:
            return EMPTY
        is_busy = self._lifecycle.is_reading or self._inherited.is_under_way or self.log_behind()
        batch = super().poll(0 if is_busy and self.survey.reachable() else self.log_poll_seconds)
        self._pacing.note_fetch(len(batch), is_full=len(batch) >= self.backlog.most_released)
        # Asked after the poll: a process that was suspended during it gets records newer than what it knew.
        self.label_progress = self.label_progress._replace(everywhere=self._labels_read_by_all())
        return batch

    def rewind(self, positions: Mapping[str, Any]) -> bool:
        """Resume as after a restart, without leaving the group, which would only pass the bad record on."""
        super().rewind(positions)
        self._core = WorkerCore.of(self._stored)
        self._inherited = InheritedEvents(self._stored, self, self._core)
        self._lifecycle, self._is_rewinding = PartitionLifecycle(self, self._core), True
        return False

    def split(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        return self.by_number(batch)

    def send(self, outputs: Outputs) -> None:
        followed_up = []
        if outputs.strays or outputs.new_keys or outputs.answers:
            with self._stored.changing():
                followed_up.append(self._core.follow_up(outputs))
        super().send(outputs)
        self._send_own(followed_up)
        self._hurry_answers(outputs)

    def _hurry_answers(self, outputs: Outputs) -> None:
        if outputs.answers and self._stored.config.http.ingest:
            self._next_publication = 0.0  # Someone may be waiting for them.

    def keep_answers(self, answers: list[Answer], keep: Callable[[list[Answer]], None]) -> None:
        """Do nothing: answers come back through the log, which makes them the whole group's."""

    def flush(self, timeout: float) -> bool:
        self._publish()
        return super().flush(timeout)

    def positions(self) -> dict[str, Any]:
        with self._stored.reading():
            commits, dropped = self._lifecycle.checkpoint(), self._lifecycle.drop_long_gone()
            self._statements += self._core.statement(self._revoked.numbers if self._revoked else ())
        self._owned.commits.update(commits)
        if commits != self._commits or dropped or self._statements:
            self._commits, self._stored.changed = commits, True
        return super().positions()

    def commit(self) -> None:
        self._is_saved = not self._stored.changed
        statements, self._statements = self._statements, []
        self.publish(statements)
        if self.membership:
            self.membership.commit(self._commits)
        if self._revoked:
            with self._stored.changing():
                for number in sorted(self._revoked.numbers):
                    self._lifecycle.revoke(number)
            self._owned.numbers.difference_update(self._revoked.numbers)
            self._revoked.last_commits.set_result(self._commits)
        self._revoked, self.checkpoint_due, self._core.commands.needs_checkpoint = None, False, False

    def lag(self) -> dict[tuple[str, int], int]:
        stalled = self._lifecycle.stalled_lag()
        return super().lag() | {(topic, number): lag for (topic, number), lag in stalled.items()}

    def close(self) -> None:
        """After a last checkpoint, first leave the group what only this disk has, as far as time allows."""
        try:
            if self._is_saved and self.membership and self.survey.reachable():
                self.refresh_survey(deadline := time.monotonic() + LEAVING_SECONDS)
                while time.monotonic() < deadline:
                    if self.writer.flush(self.log_poll_seconds) and not self._send_copies(is_leaving=True):
                        break
        finally:
            super().close()

    def _labels_read_by_all(self) -> float:
        """The event time up to which all workers have read the labels, as the log tells.

        By then the log has brought the labels that were not in their event's partition.
        """
        log = self._core.log
        times = (
            log.read_until.get(str(partition), -math.inf)
            if self.survey.has_unread(partition, log.progress.get(str(partition)))
            else self.labels.surveyed_until
            for partition in self.survey.partitions(*self.label_topics)
        )
        return min(times, default=math.inf)

    def _count_partitions(self) -> None:
        count = self.partition_count()
        if count not in (0, self._core.holdings.partition_count):
            with self._stored.changing():
                self._core.holdings.divide_among(count)

    def _read_log(self, *, wait: bool = False) -> None:
        messages, start = self.poll_log(wait=wait), self.survey.ranges[self.log_partition].start
        if not messages and start > self._core.log.offset:
            with self._stored.changing():
                self._core.skip_log(start)
        for first in range(0, len(messages), MESSAGES_AT_ONCE):
            with self._stored.changing():
                outputs = self._core.read_log(messages[first : first + MESSAGES_AT_ONCE])
            self._send_own(outputs)
        with self._stored.reading() as engine:
            engine.task.training.keep_pace(self._pacing.most_for_the_trainer(self._core))
        self.checkpoint_due |= self._core.commands.needs_checkpoint

    def _join(self) -> None:
        """Take part in the group, for the first time or again after a rewind."""
        self._core.commands.require_all(self.log_partition.topic)
        self._core.join()
        self._is_rewinding = False
        if self.membership:
            self._lifecycle.assign(self._owned)
            return
        # Known before joining, so that what a new group commits meanwhile is not taken for a past.
        self._expects_offsets = self.group == self._core.log.committed_group or self.log_has_expired()
        self.join()

    def _keep_up_with_amendments(self) -> None:
        """Repeat what retention takes from the log, and stop if this worker lacks something that has gone."""
        if not self.membership or self._is_rewinding:
            return
        # A log that has expired is the only sign that a group has run, until Kafka has its offsets again.
        may_write = self.membership.has_offsets or not self.log_has_expired()
        if may_write and self._reminded_at < self.survey.ranges[self.log_partition].start:
            self._reminded_at = self._core.log.offset
            self.publish(self._core.reminders())
        self._core.commands.require_all(self.log_partition.topic)

    def _send_copies(self, *, is_leaving: bool = False) -> bool:
        """Publish some more of the partitions that Kafka could not restore. Whether there was any more."""
        if not self.membership or self._is_rewinding:
            return False
        with self._stored.reading():
            messages = self._lifecycle.copy_messages(is_leaving=is_leaving)
        self.publish(messages)
        return bool(messages)

    def _follow_the_group(self) -> None:
        if not self.membership or self._revoked or self._is_rewinding:
            return
        for change in self.membership.changes():
            if isinstance(change, Revoked):
                self._revoked, self.checkpoint_due = change, True
                return
            self._check_offsets(change)
            self._owned.numbers.update(change.numbers)
            self._owned.commits.update(change.commits)
            self._lifecycle.assign(change)

    def _check_offsets(self, change: Assigned) -> None:
        if self._expects_offsets and not any(p.topic == self.settings.events for p in change.commits):
            require_consent_to_start_over(self.group)
        self._expects_offsets = False

    def _rebuild(self) -> None:
        lifecycle = self._lifecycle
        with self._stored.changing():
            lifecycle.open_assigned()
        if self.ahead_scorer_reader.offsets() and self.writer.has_room(0):
            for number, batch in self.by_number(self.ahead_scorer_reader.poll(0)):
                self._guarded(lifecycle.score_ahead, number, batch)
            self.writer.has_room(0)  # So that they leave before the rebuild's turn.
        # The log comes first, since it has the answers that those events were given.
        can_reread = self.rereader.offsets() and not self.log_behind()
        past = self.rereader.poll(REREAD_POLL_SECONDS) if can_reread else EMPTY
        for number, batch in self.by_number(past):
            for start in range(0, len(batch), REREAD_AT_ONCE):
                self._guarded(lifecycle.reread, number, batch.take(slice(start, start + REREAD_AT_ONCE)))
        for number in lifecycle.rebuilt():
            with self._stored.changing():
                caught_up = lifecycle.go_live(number)
            self._send_own(caught_up)
            self.checkpoint_due = True  # Or "latest" would mean something else after a crash.

    def _guarded(self, work: Callable[[int, Batch], Outputs | None], number: int, batch: Batch) -> None:
        """Work on records that do not pass through the loop, under the same quarantine as those that do."""

        def work_and_send(part: Batch) -> None:
            with self._stored.changing():
                outputs = work(number, part)
            if outputs:
                self._send_own([outputs])
                self._hurry_answers(outputs)

        list(self._stored.quarantine.guard(batch, work_and_send))

    def _publish(self) -> None:
        now = time.monotonic()
        progress = {
            str(p): offset for p, offset in self.reader.offsets().items() if p.topic in self.label_topics
        }
        # Of a partition that is caught up, the offset says it all, and changes less often.
        read_until = {
            str(p): until
            for p, until in self.labels.read_until.items()
            if str(p) in progress and self.survey.has_unread(p, progress[str(p)])
        }
        group = self.group if self.membership and self.membership.has_offsets else ""
        state = News(progress=progress, read_until=read_until, group=group)
        announce = state != self._announced or now >= self._next_repeat
        with self._stored.reading():
            messages = self._core.take_messages(state if announce else None)
        self.publish(messages)
        if announce:
            self._announced, self._next_repeat = state, now + REPEAT_PROGRESS_EVERY
        self._next_publication = now + PUBLISH_EVERY
        # Whatever a crash makes us publish again must still be within what the others remember.
        self.checkpoint_due |= max(self._core.log.unsaved.values(), default=0) > WINDOW // 4

    def _send_own(self, outputs: Iterable[Outputs]) -> None:
        """Send the outputs that came of the log, and so did not pass through the loop."""
        for output in outputs:
            super().send(output)
            log_findings(output, log)
