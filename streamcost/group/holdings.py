"""The partitions whose waiting events a worker has on its disk. The live ones are its engine's assignment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamcost.config import Config
from streamcost.engine.assignment import EngineKind
from streamcost.engine.decide.budget import Periods
from streamcost.engine.decide.budgets import Budgets
from streamcost.engine.labels.cohorts import BEFORE_ALL_TIME
from streamcost.engine.labels.join import Join
from streamcost.engine.labels.sources import Sources
from streamcost.engine.labels.waiting import Label, WaitingEvents
from streamcost.engine.ledger.books import Books
from streamcost.engine.partition import latest_time
from streamcost.group.handover import Handover
from streamcost.group.marks import Marks
from streamcost.group.recovery import RecoverablePartition
from streamcost.group.statements import LedgerStatements
from streamcost.model.saved import Snapshot
from streamcost.state.store import Store
from streamcost.state.waiting import PartitionTables

_MOMENT = 1e-3
"""Seconds, to make a time just earlier than another."""


@dataclass
class Holding:
    """One partition on a worker's disk, with what it takes to hand it over."""

    partition: RecoverablePartition
    store: PartitionTables
    marks: Marks = field(default_factory=Marks)
    log_offset: int = 0
    answers_from: int | None = None
    """Like `log_offset`, this is as in `Handover`."""
    taught_until: dict[str, int] = field(default_factory=dict)
    """The positions of the last mark at which no report waited in a queue."""

    @property
    def is_empty(self) -> bool:
        return not (self.partition.join.events_waiting or self.partition.join.stray_count)

    def is_stranded(self, log_starts: Mapping[str, int]) -> bool:
        """Whether Kafka, which begins at those offsets, has deleted records that a rebuild would need."""
        if self.is_empty or not self.marks:
            return False
        return any(offset < log_starts.get(source, 0) for source, offset in self.marks.restart.items())

    def take_in(self, events: WaitingEvents, labels: Sequence[Label]) -> None:
        """Add events and labels that have been waiting elsewhere."""
        self.store.add(events)
        self.store.keep_labels(labels)
        join = self.partition.join
        join.count_in(events.rows)
        join.labels_waiting += len(labels)

    def mark(self, count: int, positions: Mapping[str, int]) -> None:
        join = self.partition.join
        self.marks.add(count, positions, join.earliest_needed)
        join.earliest_needed = math.inf
        if not join.cohorts.report_queues:
            self.taught_until = dict(positions)

    def handover(self, partition_count: int, recall_threshold: float, sources: Sources) -> Handover:
        """The partition's handover, as of the last mark."""
        join, oldest, ending = self.partition.join, self.store.oldest(), self.store.next_to_end()
        return Handover(
            self.marks.positions,
            self.marks.restart_for(oldest.counts[0] if oldest else None),
            partition_count,
            next_to_end=_place_of(ending) if ending else None,
            unheld=join.unheld,
            strays=join.stray_count,
            periods=self.partition.budgets.current_periods(self.partition.now),
            recall_threshold=recall_threshold,
            log_offset=self.log_offset,
            answers_from=self.answers_from,
            amended=self.partition.amended,
            scored_until=self.partition.scored_until[1] if self.partition.scored_until else 0,
            queued_from=self.taught_until if join.cohorts.report_queues else {},
            horizons={
                name: max(time, BEFORE_ALL_TIME)
                for name, time in self.partition.horizons.holding_waits(sources).items()
            },
            cohorts_from=join.cohorts.first_offset,
            taught_before=[] if join.cohorts.first_offset is None else join.cohorts.taught_before.tolist(),
        )

    def snapshot(self) -> Snapshot:
        return self.partition.snapshot() | {
            "marks": self.marks.snapshot(),
            "excused": self.partition.join.excused,
            "unheld": self.partition.join.unheld,
            "budgets": self.partition.budgets.snapshot(only_per_partition=True),
            "answers_from": self.answers_from,
            "log_offset": self.log_offset,
            "taught_until": self.taught_until,
        }

    def restore(self, state: Snapshot) -> None:
        self.partition.restore(state)
        self.marks, self.log_offset = Marks(state["marks"]), state["log_offset"]
        self.partition.join.excused, self.partition.join.unheld = (
            state["excused"],
            tuple(state["unheld"]),
        )
        self.partition.budgets.restore(state["budgets"])
        self.answers_from, self.taught_until = state["answers_from"], state.get("taught_until", {})


@dataclass
class Inheritance:
    """What a single daemon or a replay has left to the partitions, if the state was theirs."""

    time: float | None = None
    """The time up to which it had ended waits. That is behind its watermark if a source held them open."""
    cohorts: Snapshot | None = None
    periods: Periods = field(default_factory=dict)
    amended: int = 0
    """The number of the daemon's last amendment. Its ledger and its waiting events have had them all."""
    has_events: bool = False
    """Whether the daemon's table of waiting events has yet to be given up; see inheritance.py."""


class Holdings:
    """The partitions on a worker's disk."""

    kind: EngineKind = "worker"

    def __init__(self, config: Config, store: Store, saved: Snapshot | None) -> None:
        self._config, self._store = config, store
        self.budgets = Budgets(config)
        self.budgets.restore(saved["budgets"] if saved else {})
        self.partitions: dict[int, RecoverablePartition] = {}
        """The live partitions."""
        self.held: dict[int, Holding] = {}
        """All partitions on the disk: live, being rebuilt, or given up lately and kept in case they return.
        """
        self.served: set[int] = set()
        """The numbers of the partitions that are live or being rebuilt."""
        self.statements = LedgerStatements(saved)
        self.partition_count = 1
        """How many partitions the topic of events has."""
        self.reread = 0
        self.inherited = Inheritance()
        if saved and saved["kind"] == self.kind:
            self.reread = saved["group"]["reread"]
            self.inherited = Inheritance(**saved["group"].get("inheritance", {}))
            for number, state in saved["group"]["partitions"].items():
                self.add(int(number)).restore(state)
        elif saved:
            join, time = saved["join"], saved["join"]["watermark"]["now"]
            cohorts = None if join["cohorts"]["first_offset"] is None else join["cohorts"]
            periods = self.budgets.current_periods(time)
            if time is not None and (ending := store.waiting.next_to_end()):
                time = float(np.fmin(time, ending.began[0] + config.labels.wait - _MOMENT))
            self.inherited = Inheritance(time, cohorts, periods, join["amended"], has_events=True)

    def reported(self, own: Books) -> Mapping[str, Books]:
        return self.statements.reported(own, self.served)

    def known_ledgers(self, own: Books) -> tuple[str, Mapping[str, Books]]:
        return self.statements.known(own)

    def joins(self) -> list[Join]:
        """The joins that hold all the waiting events on this disk."""
        joins: list[Join] = [holding.partition.join for holding in self.held.values()]
        if self.inherited.has_events:
            joins.append(Join(self._config, self._store.waiting))
        return joins

    def add(self, number: int) -> Holding:
        tables = self._store.partition(number)
        budgets = Budgets(self._config)
        budgets.share_with(self.budgets)
        partition = RecoverablePartition(number, self._config, tables, budgets)
        partition.amended = self.inherited.amended
        holding = self.held[number] = Holding(partition, tables)
        self._give_share(holding)
        return holding

    def drop(self, number: int) -> None:
        self.held.pop(number, None)
        self._store.drop_partition(number)

    def configure(self, config: Config) -> None:
        spent, self._config, self.budgets = self.budgets.snapshot(), config, Budgets(config)
        self.budgets.restore(spent)
        for holding in self.held.values():
            holding.partition.configure(config, Budgets(config))
            holding.partition.budgets.share_with(self.budgets)
            self._give_share(holding)

    def divide_among(self, partition_count: int) -> None:
        """Give each partition its share of the config's limits, which are the whole group's."""
        self.partition_count = partition_count
        for holding in self.held.values():
            self._give_share(holding)

    def inherited_periods(self) -> Periods:
        """One partition's share of what a single daemon had spent."""
        shares = self.partition_count
        return {
            name: [events / shares, math.ceil(flags / shares), first]
            for name, (events, flags, first) in self.inherited.periods.items()
        }

    def snapshot(self) -> Snapshot:
        live, inherited = self.partitions.values(), self.inherited
        return {
            "join": {
                "events_waiting": sum(partition.join.whole_count for partition in live),
                "labels_waiting": sum(partition.join.stray_count for partition in live),
                "watermark": {"now": latest_time(live)},
            },
            "group": {
                "reread": self.reread,
                "ledgers": self.statements.snapshot(),
                "inheritance": vars(inherited) if inherited.has_events else {"amended": inherited.amended},
                "partitions": {str(number): holding.snapshot() for number, holding in self.held.items()},
            },
        }

    def _give_share(self, holding: Holding) -> None:
        partition, shares = holding.partition, self.partition_count
        partition.join.max_waiting = -(-self._config.labels.max_waiting // shares)
        partition.budgets.take_share(partition.number, shares)


def _place_of(event: WaitingEvents) -> tuple[int, float | None]:
    """One event's offset, and when its wait began."""
    [offset], [began] = event.rows["offset"].tolist(), event.began.tolist()
    return offset, None if math.isnan(began) else began
