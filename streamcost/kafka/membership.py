"""A worker's seat in the consumer group, kept by a thread of its own.

kafka-python throws away a join that ends between two polls, so the seat is polled back to back and does
nothing else. The records are fetched by a reader that belongs to no group.
"""

import logging
import queue
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Any, NamedTuple

from streamcost.kafka.client import (
    BrokerAwayError,
    Client,
    Commit,
    Member,
    Partition,
    SeatLostError,
)

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
HANDOVER_SECONDS = 8.0
"""How long a partition's next owner waits for a last checkpoint. No heartbeat goes out meanwhile."""
LAST_COMMIT_SECONDS = 6.0


class Granted(NamedTuple):
    numbers: set[int]
    commits: dict[Partition, Commit]
    """Of those partitions in every input topic, and of the first partition of events."""


class Withdrawn(NamedTuple):
    numbers: set[int]
    last_commits: Future[Mapping[Partition, Commit]]
    """For the worker to set, once it has let go of them."""


class Membership:
    def __init__(self, client: Client, topics: Sequence[str]) -> None:
        """The first topic's partitions are shared out. Those of the others go with them by number."""
        self._client, self._topics = client, topics
        self._changes: queue.SimpleQueue[Granted | Withdrawn | Exception] = queue.SimpleQueue()
        self._owned: set[int] = set()
        self._unannounced: set[int] = set()
        self._commits: Mapping[Partition, Commit] = {}
        self._committed: Mapping[Partition, Commit] = self._commits
        self._leaving: Future[Any] = Future()
        self._thread = threading.Thread(target=self._run, name="membership", daemon=True)
        self._thread.start()

    def changes(self) -> Iterator[Granted | Withdrawn]:
        while not self._changes.empty():
            if isinstance(change := self._changes.get(), Exception):
                raise change
            yield change

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        """Soon. A commit that is lost costs only repeated work."""
        self._commits = commits

    def close(self) -> None:
        self._leaving.set_result(None)
        self._thread.join()

    def assigned(self, numbers: set[int]) -> None:
        self._owned |= numbers
        self._unannounced |= numbers

    def revoked(self, numbers: set[int]) -> Mapping[Partition, Commit]:
        held = numbers - self._unannounced
        answer = self._withdraw(numbers)
        wait([answer, self._leaving], HANDOVER_SECONDS, return_when="FIRST_COMPLETED")
        commits = answer.result() if answer.done() else self._commits
        return {partition: commit for partition, commit in commits.items() if partition.number in held}

    def lost(self, numbers: set[int]) -> None:
        self._withdraw(numbers)

    def _withdraw(self, numbers: set[int]) -> Future[Mapping[Partition, Commit]]:
        self._changes.put(change := Withdrawn(numbers - self._unannounced, Future()))
        self._owned -= numbers
        self._unannounced -= numbers
        return change.last_commits

    def _run(self) -> None:
        try:
            while not self._leaving.done():
                with suppress(BrokerAwayError):
                    self._take_a_seat()
        except Exception as error:
            self._changes.put(error)

    def _take_a_seat(self) -> None:
        try:
            with closing(self._client.member(self._topics[0], self)) as member:
                self._attend(member)
        except SeatLostError as error:
            log.warning("this worker was left out of its group (%s); joining again", error)
            self.lost(set(self._owned))

    def _attend(self, member: Member) -> None:
        while not self._leaving.done():
            self._turn(member)
        deadline = time.monotonic() + LAST_COMMIT_SECONDS
        while self._commits is not self._committed and time.monotonic() < deadline:
            self._turn(member)

    def _turn(self, member: Member) -> None:
        try:
            if member.poll(POLL_SECONDS):
                self._announce(member)
                self._commit(member)
        except BrokerAwayError:
            time.sleep(0.001)

    def _announce(self, member: Member) -> None:
        if numbers := set(self._unannounced):
            partitions = {Partition(topic, number) for topic in self._topics for number in numbers}
            commits = member.committed(partitions | {Partition(self._topics[0], 0)})
            self._unannounced -= numbers
            self._changes.put(Granted(numbers, commits))

    def _commit(self, member: Member) -> None:
        if (commits := self._commits) is not self._committed:
            if ours := {partition: c for partition, c in commits.items() if partition.number in self._owned}:
                member.commit(ours)
            self._committed = commits
