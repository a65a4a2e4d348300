"""The partitions whose waiting events a worker has on its disk. The live ones are its engine's assignment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from streamcost.config import Config
from streamcost.engine import waiting
from streamcost.engine.decide.budget import PeriodBudget, Periods, budget_of
from streamcost.engine.partition import Partition, latest_time
from streamcost.group.handover import Handover
from streamcost.group.marks import Marks
from streamcost.model.saved import Snapshot
from streamcost.state.store import Store
from streamcost.state.waiting import PartitionTables


@dataclass
class Holding:
    partition: Partition
    store: PartitionTables
    marks: Marks = field(default_factory=Marks)
    log_offset: int = 0
    """See `Handover.log_offset`."""

    @property
    def period_budget(self) -> PeriodBudget | None:
        """A budget by the rate is the worker's, and has nothing to hand over."""
        budget = self.partition.budget
        return budget if isinstance(budget, PeriodBudget) else None

    def mark(self, count: int, positions: Mapping[str, int]) -> None:
        trail = self.partition.join.trail
        self.marks.add(count, positions, trail.earliest_needed)
        trail.earliest_needed = math.inf

    def handover(self, partition_count: int, recall_threshold: float) -> Handover:
        """As of the last mark."""
        join, oldest, ending = self.partition.join, self.store.oldest(), self.store.next_to_end()
        return Handover(
            self.marks.positions,
            self.marks.restart_for(oldest[0] if oldest else None),
            partition_count,
            next_to_end=(int(waiting.scored_of([ending])["offset"][0]), ending[2]) if ending else None,
            unheld=join.trail.unheld,
            strays=join.stray_count,
            periods=self.period_budget.current(self.partition.now) if self.period_budget else {},
            recall_threshold=recall_threshold,
            log_offset=self.log_offset,
            cohorts_from=join.cohorts.first_offset,
            taught_before=[] if join.cohorts.first_offset is None else join.cohorts.taught_before.tolist(),
        )

    def snapshot(self) -> Snapshot:
        return self.partition.snapshot() | {
            "marks": self.marks.snapshot(),
            "excused": self.partition.join.excused,
            "unheld": self.partition.join.trail.unheld,
            "budget": self.period_budget and self.period_budget.snapshot(),
            "log_offset": self.log_offset,
        }

    def restore(self, state: Snapshot) -> None:
        self.partition.restore(state)
        self.marks, self.log_offset = Marks(state["marks"]), state["log_offset"]
        self.partition.join.excused, self.partition.join.trail.unheld = (
            state["excused"],
            tuple(state["unheld"]),
        )
        if self.period_budget and state["budget"]:
            self.period_budget.restore(state["budget"])


class Holdings:
    def __init__(self, config: Config, store: Store, saved: Snapshot | None) -> None:
        self._config, self._store = config, store
        self.budget = budget_of(config, saved)
        self.partitions: dict[int, Partition] = {}
        """The live ones."""
        self.held: dict[int, Holding] = {}
        """Also those that are being rebuilt, and those that were given up lately and may come back."""
        self.partition_count = 1
        """Of the topic of events."""
        self.reread = 0
        self.inherited_time: float | None = None
        """Where a single daemon or a replay left off, if the state is theirs."""
        self.inherited_cohorts: Snapshot | None = None
        self._inherited_periods: Periods = {}
        if saved and "group" in saved:
            self.reread = saved["group"]["reread"]
            for number, state in saved["group"]["partitions"].items():
                self.add(int(number)).restore(state)
        elif saved:
            store.waiting.clear()  # They are rebuilt from Kafka, each in its partition.
            self.inherited_time = saved["join"]["watermark"]["now"]
            if saved["join"]["cohorts"]["first_offset"] is not None:
                self.inherited_cohorts = saved["join"]["cohorts"]
            if isinstance(self.budget, PeriodBudget):
                self._inherited_periods = self.budget.current(self.inherited_time)

    def add(self, number: int) -> Holding:
        tables = self._store.partition(number)
        budget = budget_of(self._config) if isinstance(self.budget, PeriodBudget) else self.budget
        holding = self.held[number] = Holding(Partition(number, self._config, tables, budget), tables)
        self._give_share(holding)
        return holding

    def drop(self, number: int) -> None:
        self.held.pop(number, None)
        self._store.drop_partition(number)

    def divide_among(self, partition_count: int) -> None:
        """The limits in the config are the whole group's."""
        self.partition_count = partition_count
        for holding in self.held.values():
            self._give_share(holding)

    def inherited_periods(self) -> Periods:
        """One partition's share of what a single daemon had spent."""
        shares = self.partition_count
        return {
            name: [events / shares, math.ceil(flags / shares), first]
            for name, (events, flags, first) in self._inherited_periods.items()
        }

    def snapshot(self) -> Snapshot:
        live = self.partitions.values()
        return {
            "join": {
                "events_waiting": sum(partition.join.events_waiting for partition in live),
                "labels_waiting": sum(partition.join.stray_count for partition in live),
                "watermark": {"now": latest_time(live)},
            },
            "group": {
                "reread": self.reread,
                "partitions": {str(number): holding.snapshot() for number, holding in self.held.items()},
            },
        }

    def _give_share(self, holding: Holding) -> None:
        partition, shares = holding.partition, self.partition_count
        partition.join.max_waiting = -(-self._config.labels.max_waiting // shares)
        if holding.period_budget and (flags := self._config.decision.max_flags):
            holding.period_budget.flags = flags // shares + (partition.number < flags % shares)
