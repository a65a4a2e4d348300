"""Partitions, and who assigns them to an engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from streamcost.config import Config
from streamcost.engine.clock import EventClock
from streamcost.engine.decide.budget import Budget, budget_of
from streamcost.engine.join import Join
from streamcost.engine.waiting import WaitingStore
from streamcost.model.saved import Snapshot

WHOLE_STREAM = 0
"""The number of a single daemon's one partition, however many its topics have."""


@dataclass(eq=False)
class Partition:
    """A part of the stream with its own waiting events, event time, and share of the budget of flags."""

    number: int
    join: Join
    budget: Budget | None
    clock: EventClock = field(default_factory=EventClock)
    in_step: bool = False
    """Whether it has had records in the open step. Only then does its time move on when that closes."""

    def tick(self) -> None:
        """Move its time on, at the end of a step."""
        had_no_time = self.clock.now is None
        self.clock.tick()
        if had_no_time and self.clock.now is not None:
            self.join.begin_waits(self.clock.now)

    def snapshot(self) -> Snapshot:
        return self.join.snapshot() | {"clock": self.clock.snapshot(), "in_step": self.in_step}

    def restore(self, state: Snapshot) -> None:
        self.join.restore(state)
        self.clock.restore(state["clock"])
        self.in_step = state.get("in_step", False)


def latest_time(partitions: Iterable[Partition]) -> float | None:
    return max(
        (partition.clock.now for partition in partitions if partition.clock.now is not None), default=None
    )


class Assignment(Protocol):
    """The partitions that an engine serves."""

    @property
    def partitions(self) -> Mapping[int, Partition]: ...

    @property
    def budget(self) -> Budget | None:
        """That of all of them together."""

    @property
    def reread(self) -> int:
        """How many records have been read again, to rebuild partitions that came from another worker."""

    def snapshot(self) -> Snapshot:
        """Its entries in the engine's snapshot."""


class WholeStream:
    """The assignment of a single daemon, a replay or a Stream: everything, as one partition."""

    reread = 0

    def __init__(self, config: Config, store: WaitingStore, saved: Snapshot | None) -> None:
        self.budget = budget_of(config, saved)
        self.partitions = {WHOLE_STREAM: Partition(WHOLE_STREAM, Join(config, store), self.budget)}
        if saved:
            self.partitions[WHOLE_STREAM].restore(saved["join"])

    def snapshot(self) -> Snapshot:
        return {"join": self.partitions[WHOLE_STREAM].snapshot()}
