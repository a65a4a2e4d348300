"""A worker's part in undo, explain and forget: requests come through the log, and replies go back through it.

Every worker meets an amendment at the same place among the lessons, so their models stay the same. A
partition applies an undo in the worker that serves it, or else when it next goes live. Workers repeat
their amendments before the log's retention takes them, for a worker that has been away for longer.
"""

from collections.abc import Iterable

from streamcost import consent
from streamcost.control.requests import Explain, Reply, Request
from streamcost.control.service import carry_out, note_wipe
from streamcost.engine import Engine
from streamcost.engine.undo.amendments import Amendment, Erasure, Undo
from streamcost.group.forwarding import Forwarding
from streamcost.group.holdings import Holdings
from streamcost.group.lesson_log import LessonLog
from streamcost.group.messages import AmendmentReminder
from streamcost.group.rebuild import undos_through
from streamcost.group.recovery import RecoverablePartition
from streamcost.state.stored_engine import StoredEngine


class Commands:
    """Carries out the requests in the log, and keeps track of those that this worker has missed."""

    def __init__(
        self, stored: StoredEngine, engine: Engine, holdings: Holdings, forwarding: Forwarding, log: LessonLog
    ) -> None:
        self._stored, self._engine, self._holdings, self._forwarding = stored, engine, holdings, forwarding
        self._log = log
        self.is_listening = False
        """True once the worker has caught up with the log. Before that, nobody waits for its replies."""
        self.needs_checkpoint = False
        self._replies: list[tuple[str, Reply]] = []

    def read(self, name: str, request: Request, log_offset: int) -> None:
        if self.is_listening or isinstance(request, Amendment):
            with self._stored.occupied():
                reply = self.carry_out(request, log_offset)
            if self.is_listening:
                self._replies.append((name, reply))
            self.needs_checkpoint |= isinstance(request, Amendment)

    def carry_out(self, request: Request, log_offset: int | None = None) -> Reply:
        engine, live = self._engine, self._holdings.partitions.values()
        joins = self._holdings.joins()
        if isinstance(request, Explain) and self.is_listening:
            joins = [partition.join for partition in live]  # Those that have moved away are out of date.
        reply = carry_out(request, self._stored, engine, joins, self._stored.pause, log_offset)
        if isinstance(request, Erasure):
            self._forwarding.erase(request)
        for partition in live:
            partition.undos = undos_through(engine, partition.amended)
        return reply

    def catch_up(self, partition: RecoverablePartition) -> None:
        """Apply the undos that came while nobody served the partition. A daemon's of format 2 lack `ends`."""
        for amendment in self._engine.task.training.amendments:
            if isinstance(amendment, Undo) and amendment.ends and amendment.number > partition.amended:
                self._engine.undoing(amendment).in_partition(partition)
        partition.amended = max(partition.amended, self._engine.task.training.amended)
        partition.undos = undos_through(self._engine, partition.amended)

    def reminders(self) -> list[AmendmentReminder]:
        """The amendments that this state has had, one to a message since an erasure can be large."""
        records, inherited = self._stored.amendments, self._holdings.inherited.amended
        numbers = [record.number for record in records]
        whole: dict[int, Amendment] = {record.number: record.undo for record in records if record.undo}
        whole |= {
            each.number: each for each in self._engine.task.training.amendments if each.number in numbers
        }
        reminders = [AmendmentReminder([whole[number]], [], inherited) for number in sorted(whole)]
        return [*reminders, AmendmentReminder([], numbers, inherited)] if numbers else []

    def read_reminder(self, reminder: AmendmentReminder, log_offset: int) -> None:
        """Apply the amendments that were in the part of the log which this worker has missed."""
        inherited, training = self._holdings.inherited, self._engine.task.training
        for amendment in reminder.amendments:
            if inherited.amended < amendment.number <= reminder.inherited:
                # This state is no copy of the daemon's, and needs its amendments only for rebuilds.
                training.note(amendment)
                inherited.amended = amendment.number
                for holding in self._holdings.held.values():
                    holding.partition.amended = max(holding.partition.amended, amendment.number)
            elif self._has_missed(amendment.number):
                with self._stored.occupied():
                    self.carry_out(amendment, log_offset)
                self._log.missed.discard(amendment.number)
                self.needs_checkpoint = True
        self.hear_of(reminder.numbers)

    def hear_of(self, numbers: Iterable[int]) -> None:
        """Take note that another worker has had the amendments with these numbers."""
        self._log.missed.update(filter(self._has_missed, numbers))

    def require_all(self, topic: str) -> None:
        """Raise a GapError if an amendment has been missed for good, unless a person accepts that."""
        if not (missed := sorted(self._log.missed)):
            return
        problem = (
            f"this worker lacks the undo or forget with the number {', '.join(map(str, missed))}, which "
            f"expired from {topic!r} while it was away. Workers that run repeat them for twice labels.wait, "
            "so start the others first, or else start this one with an empty state"
        )
        names = [f"{topic}@amendment-{number}" for number in missed]
        consent.require(names, problem, "go on with what they took out")
        self._log.skipped, self._log.missed = range(0), set()

    def _has_missed(self, number: int) -> bool:
        """Whether an amendment expired unread. Its number is the log offset after its own."""
        is_known = any(record.number == number for record in self._stored.amendments)
        return number - 1 in self._log.skipped and not is_known

    def take_replies(self) -> list[tuple[str, Reply]]:
        """Take the replies to publish. An amendment is confirmed only once it is in a checkpoint."""
        if self.needs_checkpoint:
            return []
        replies, self._replies = self._replies, []
        for _, reply in replies:
            note_wipe(reply, self._stored)
        return replies
