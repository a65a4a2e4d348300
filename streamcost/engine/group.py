"""The engine of one worker in a group: a lane for each of its partitions, and lessons that go by a log."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from streamcost.config import Config
from streamcost.engine.budget import PeriodBudget, Periods
from streamcost.engine.decision import Decider
from streamcost.engine.engine import Engine, Outputs
from streamcost.engine.gate import pass_gate
from streamcost.engine.join import Join, Settlement
from streamcost.engine.lane import Handover, Lane, LaneStore
from streamcost.engine.lesson_log import LessonLog, as_messages, lesson_ids
from streamcost.engine.scorer import Scorer
from streamcost.engine.status import Status
from streamcost.engine.waiting import WaitingStore
from streamcost.events.decoder import Message
from streamcost.events.parse import BadRecord
from streamcost.events.records import Record
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot

_REREAD_STEP = 250


class GroupStore(Protocol):
    @property
    def waiting(self) -> WaitingStore: ...
    def lane(self, number: int) -> LaneStore: ...
    def drop_lane(self, number: int) -> None: ...


class GroupEngine(Engine):
    """Runs the engine's own path with one lane's join at a time. Model, ledger and counters are shared."""

    def __init__(
        self,
        config: Config,
        store: GroupStore,
        executor: Executor,
        snapshot: Snapshot | None = None,
        timer: Callable[[], float] = lambda: 0.0,
    ) -> None:
        super().__init__(config, store.waiting, executor, snapshot, timer)
        self._store, self._whole = store, self.join
        self.log = LessonLog()
        self.lanes: dict[int, Lane] = {}
        """Those that are open, and those that were given up lately and may come back."""
        self.partitions = 1
        self.published: Counter[int] = Counter()
        """Lessons since each lane's last mark."""
        self._open: set[int] = set()
        self._in_step: set[int] = set()
        self._number = 0
        self._reread = 0
        self._rehearsals: dict[int, tuple[Decider, Scorer]] = {}
        self._outbox: dict[int, list[Lessons]] = defaultdict(list)
        # Where a single daemon or a replay left off, if this state is theirs.
        self._inherited_time = self.join.clock.now
        budget = self.decider.budget
        self._inherited_periods = (
            budget.current(self._inherited_time) if isinstance(budget, PeriodBudget) else {}
        )
        if snapshot is not None and (state := snapshot.get("group")):
            self._reread, self._inherited_time, self._inherited_periods = state["reread"], None, {}
            self.log.restore(state["log"])
            for name, lane in state["lanes"].items():
                self._new_lane(int(name)).restore(lane | {"tally": self._whole.tally})
        if lessons := self.take_lessons():  # Left by a replay or a single daemon.
            self.learn(lessons)

    def open_lane(self, number: int, handover: Handover | None, starts: Mapping[str, int]) -> dict[str, int]:
        """Where the lane stands. Up to the handover's positions, its records are for `reread`."""
        kept = self.lanes.get(number)
        if kept is None or (handover is not None and not _serves(kept, handover)):
            self.drop_lane(number)
            self._new_lane(number).mark(self._count, {**starts, **(handover.restart if handover else {})})
        lane = self.lanes[number]
        lane.mark(
            self._count, {source: lane.positions.get(source, start) for source, start in starts.items()}
        )
        if handover and handover.partitions:
            if (recall := self.decider.recall) and not recall.threshold:
                recall.threshold = handover.recall_threshold
        elif lane.budget:
            lane.budget.adopt(_shared_out(self._inherited_periods, self.partitions))
        self._open.add(number)
        return lane.positions

    def close_lane(self, number: int) -> None:
        self._open.discard(number)
        self._in_step.discard(number)
        self._rehearsals.pop(number, None)

    def drop_lane(self, number: int) -> None:
        self.lanes.pop(number, None)
        self._store.drop_lane(number)

    def mark(self, number: int, positions: Mapping[str, int]) -> Handover:
        self.lanes[number].mark(self._count, positions)
        self.published[number] = 0
        handover, recall = self.lanes[number].handover(self.partitions), self.decider.recall
        return replace(handover, recall_threshold=recall.threshold) if recall else handover

    def process_lane(self, number: int, records: Sequence[Record]) -> Outputs:
        self._enter(number)
        self._in_step.add(number)
        return self.process(records)

    def reread(self, number: int, handover: Handover, records: Sequence[Record]) -> Outputs:
        """Let events wait again that another worker scored. Nothing is sent, counted, booked or learned."""
        lane = self.lanes[number]
        lane.tally, out_of_order = dict(lane.tally), lane.clock.out_of_order
        lane.rebuilding = handover
        for start in range(0, len(records), _REREAD_STEP):
            step = records[start : start + _REREAD_STEP]
            self._reread_step(lane, step, *self._rehearsals.get(number) or self._rehearsal(number))
            lane.mark(self._count, lane.positions | {record.source: record.offset + 1 for record in step})
            if not handover.partitions:
                now = lane.clock.now if self._inherited_time is None else self._inherited_time
                lane.end_waits(now, self._take_as_booked)
        lane.rebuilding = None
        lane.tally, lane.clock.out_of_order = self._whole.tally, out_of_order
        return Outputs()

    def _reread_step(self, lane: Lane, records: Sequence[Record], decider: Decider, scorer: Scorer) -> None:
        messages = []
        for record in records:
            with suppress(BadRecord):
                messages.append(self.decoder.decode(record, self._count))
            self._reread += 1
        for part in _cut_at_repeats(messages):
            lane.make_room(part)
            arrivals = lane.sort(part, _ignore)
            if arrivals.events:
                scoring = scorer.score(arrivals.events, lane.clock.now, spend=True)
                lane.admit(arrivals, scoring.scored, self._take_as_booked)
            lane.match(arrivals.labels, self._take_as_booked, _ignore)
        lane.clock.tick()
        if decider.budget:
            decider.budget.close_step(lane.clock.now)

    def take_messages(self) -> list[bytes]:
        """The lessons that have passed the gate here, for the log."""
        outbox, self._outbox = self._outbox, defaultdict(list)
        messages: list[bytes | None] = []
        for number, parts in outbox.items():
            self.published[number] += sum(map(len, parts))
            messages += as_messages(number, Lessons.concatenate(parts))
        if None in messages:
            self._warn("an event was too large to be sent as a lesson; it is in the ledger, but not learned")
        return list(filter(None, messages))

    def read_lessons(self, records: Sequence[Record]) -> Outputs:
        for record in records:
            try:
                step = self.log.read(record.value if type(record.value) is bytes else b"", self.model.version)
            except ValueError:
                self._warn(f"{record.source} holds records that are not lessons; every worker skips them")
                continue
            if step is not None:
                self.learn(step)
        return self._take_outputs()

    def status(self) -> Status:
        self._sum_up()
        return super().status()

    def snapshot(self) -> Snapshot:
        self._sum_up()
        lanes = {str(number): lane.snapshot() for number, lane in self.lanes.items()}
        return super().snapshot() | {
            "group": {"reread": self._reread, "log": self.log.snapshot(), "lanes": lanes}
        }

    def _keep_lessons(self, settlement: Settlement) -> None:
        facts = settlement.facts.copy()
        facts["count"] = lesson_ids(settlement.keys(), facts)
        if lessons := pass_gate(dataclasses.replace(settlement, facts=facts), self.model, self.config):
            self._outbox[self._number].append(lessons)

    def _close_step(self) -> None:
        current = self._number
        for number in sorted(self._in_step - {current}):
            lane = self._enter(number)
            lane.expire(self._settle, labels_behind=self.labels_behind)
            if lane.budget:
                lane.budget.close_step(lane.clock.now)
        self._enter(current)
        self._in_step = {current}
        super()._close_step()

    def _decode(self, records: Sequence[Record]) -> list[Message]:
        messages = super()._decode(records)
        for message in messages:
            message.count += self._reread
        return messages

    @property
    def _count(self) -> int:
        return self.counters.records + self._reread

    def _enter(self, number: int) -> Lane:
        """Figures that are the worker's, not a lane's, are passed along."""
        lane = self.lanes[number]
        lane.take_share(number, self.partitions)
        if lane.budget and self.decider.budget:
            lane.budget.forgone, self.decider.budget = self.decider.budget.forgone, lane.budget
        self._switch_to(lane)
        self._number = number
        return lane

    def _switch_to(self, join: Join) -> None:
        join.label_age, join.clock.out_of_order = self.join.label_age, self.join.clock.out_of_order
        self.join = join

    def _sum_up(self) -> None:
        whole, lanes = self._whole, [self.lanes[number] for number in self._open]
        whole.events_waiting = sum(lane.events_waiting for lane in lanes)
        whole.labels_waiting = sum(lane.strays for lane in lanes)
        times = [lane.clock.now for lane in lanes if lane.clock.now is not None]
        whole.clock.now = max(times, default=whole.clock.now)
        self._switch_to(whole)

    def _new_lane(self, number: int) -> Lane:
        lane = self.lanes[number] = Lane(self.config, self.decoder.costs, self._store.lane(number))
        lane.tally = self._whole.tally
        return lane

    def _rehearsal(self, number: int) -> tuple[Decider, Scorer]:
        """Decides as the engine would, from a budget of its own and without giving reasons."""
        config = replace(self.config, decision=replace(self.config.decision, reasons=0))
        decider, lane = Decider(config), self.lanes[number]
        lane.take_share(number, self.partitions)
        decider.recall = self.decider.recall
        if isinstance(decider.budget, PeriodBudget) and lane.budget:
            decider.budget.flags = lane.budget.flags
        scorer = Scorer(config, self.decoder, self.model, decider, self.ledger, self._warn)
        return self._rehearsals.setdefault(number, (decider, scorer))

    def _take_as_booked(self, settlement: Settlement) -> None:
        settlement.facts["weight"] = self.coverage.weights(settlement.facts)


def _serves(lane: Lane, handover: Handover) -> bool:
    """Whether catching up is less work than rebuilding. An offset that a person has moved is obeyed."""
    reached = (lane.positions.get(source, -1) >= offset for source, offset in handover.restart.items())
    return bool(handover.partitions) and all(reached)


def _cut_at_repeats(messages: list[Message]) -> Iterator[list[Message]]:
    """Parts in which no event's id comes twice, since its first wait may have ended in between."""
    start, seen = 0, set[str]()
    for end, message in enumerate(messages):
        if message.costs is not None:
            if message.key in seen:
                yield messages[start:end]
                start, seen = end, set()
            seen.add(message.key)
    yield messages[start:]


def _shared_out(periods: Periods, lanes: int) -> Periods:
    return {
        name: [events / lanes, math.ceil(flags / lanes), first]
        for name, (events, flags, first) in periods.items()
    }


def _ignore(record: Record, fault: BadRecord) -> None:
    """It became a dead letter when it was first read."""
