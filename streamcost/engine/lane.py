"""One partition's waiting events, and what another worker needs in order to rebuild them."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine import waiting
from streamcost.engine.budget import PeriodBudget, Periods
from streamcost.engine.join import Arrivals, Join, Reject, Settle
from streamcost.engine.waiting import EventRow, Facts, LabelRow, WaitingStore
from streamcost.events.costs import CostRules
from streamcost.events.decoder import Message
from streamcost.events.features import Mask
from streamcost.model.saved import Snapshot

_MOST_MARKS = 256
_ROWS_AT_ONCE = 4_096

Run = tuple[int, int | None]
"""Offsets from the first up to the second, which is None while the run goes on."""


class LaneStore(WaitingStore, Protocol):
    def oldest(self) -> EventRow | None: ...
    def next_to_end(self) -> EventRow | None: ...
    def pop_after(self, count: int, limit: int) -> list[EventRow]: ...


class Handover(msgspec.Struct, tag="1", tag_field="streamcost", omit_defaults=True):
    """Travels with a lane's committed offset, in at most 4 kB. Offsets are by source, the events' first."""

    positions: dict[str, int]
    restart: dict[str, int]
    """Reading again from here meets every event and label that still waits, and some that do not."""
    partitions: int = 0
    """How many the topic had. 0 in one that was made up for an offset which something else committed."""
    next_to_end: tuple[int, float | None] | None = None
    """The offset of the event whose wait ends next, and when that wait began."""
    unheld: Run = (0, None)
    """See Lane.unheld."""
    strays: int = 0
    """How many labels wait for their event."""
    periods: Periods = {}
    """What has been spent of the lane's share of decision.max_flags."""
    recall_threshold: float = 0.0
    """For a worker that has not seen enough positives to have its own."""

    def has_ended(self, offset: int, since: float | None) -> bool:
        """Whether a rebuilt event's wait was over. In doubt, it waits on."""
        if self.next_to_end is None or offset >= self.next_to_end[0]:
            return False
        return since is None or self.next_to_end[1] is None or since <= self.next_to_end[1]


class Mark(msgspec.Struct):
    """Where the sources stood when the engine had counted `count` records."""

    count: int
    reach: int
    """The earliest count that records up to the next mark refer to: an early label's, or a first copy's."""
    positions: dict[str, int]


class Lane(Join):
    def __init__(self, config: Config, costs: CostRules, store: LaneStore) -> None:
        super().__init__(config.labels, costs, store)
        self._lane_store, self._config = store, config
        self.marks: list[Mark] = []
        self.excused = 0
        """Labels that look unmatched only because their events were not read again."""
        self.unheld: Run = (0, None)
        """Where labels are held: the latest run of events whose own labels were still booked at once."""
        self.rebuilding: Handover | None = None
        decision = config.decision
        self.budget = PeriodBudget(0, decision.per) if decision.max_flags and decision.per else None

    @property
    def positions(self) -> dict[str, int]:
        return self.marks[-1].positions

    @property
    def strays(self) -> int:
        """How many labels really wait for their event."""
        return max(0, self.labels_waiting - self.excused)

    def take_share(self, number: int, partitions: int) -> None:
        """The limits in the config are the whole group's."""
        labels = self._config.labels
        self._settings = msgspec.structs.replace(labels, max_waiting=-(-labels.max_waiting // partitions))
        if self.budget and (flags := self._config.decision.max_flags):
            self.budget.flags = flags // partitions + (number < flags % partitions)

    def sort(self, messages: Sequence[Message], reject: Reject) -> Arrivals:
        arrivals = super().sort(messages, reject)
        # Without its first copy, a rebuild would take a repeat for a new event.
        for count, *_ in self._lane_store.get([arrivals.events[row].key for row in arrivals.repeats]):
            self.marks[-1].reach = min(self.marks[-1].reach, count)
        return arrivals

    def match(self, labels: Sequence[LabelRow], settle: Settle, reject: Reject) -> None:
        if labels:
            self.marks[-1].reach = min(self.marks[-1].reach, min(labels).count)
        super().match(labels, settle, reject)

    def expire(self, settle: Settle, *, labels_behind: bool) -> None:
        before = self.tally["unmatched_labels"]
        super().expire(settle, labels_behind=labels_behind)
        excused = min(self.excused, self.tally["unmatched_labels"] - before)
        self.excused -= excused
        self.tally["unmatched_labels"] -= excused

    def mark(self, count: int, positions: Mapping[str, int]) -> None:
        marks = self.marks
        for mark in marks:  # A source that is new to the config has no past to read again.
            mark.positions = {source: mark.positions.get(source, now) for source, now in positions.items()}
        if not marks or positions != self.positions:
            marks.append(Mark(count, count, dict(positions)))
        if len(marks) > _MOST_MARKS:
            closest = min(range(1, len(marks) - 1), key=lambda i: marks[i + 1].count - marks[i - 1].count)
            marks[closest - 1].reach = min(marks[closest - 1].reach, marks.pop(closest).reach)

    def handover(self, partitions: int) -> Handover:
        """As of the last mark. Marks that no rebuild will need are let go."""
        marks, oldest, ending = self.marks, self._lane_store.oldest(), self._lane_store.next_to_end()
        first = len(marks) - 1 if oldest is None else self._mark_before(oldest[0])
        first = self._mark_before(min(mark.reach for mark in marks[first:]))
        # Labels that came while no event did have not begun to age.
        events = [next(iter(mark.positions.values())) for mark in marks]
        del marks[: events.index(events[first])]
        return Handover(
            self.positions,
            marks[0].positions,
            partitions,
            next_to_end=(int(waiting.facts_of([ending])["offset"][0]), ending[2]) if ending else None,
            unheld=self.unheld,
            strays=self.strays,
            periods=self.budget.current(self.clock.now) if self.budget else {},
        )

    def _mark_before(self, count: int) -> int:
        return max((index for index, mark in enumerate(self.marks) if mark.count <= count), default=0)

    def make_room(self, messages: Sequence[Message]) -> None:
        """In a rebuild, end the waits that were over by these messages, which may use an id again."""
        if (handover := self.rebuilding) is None or handover.next_to_end is None:
            return
        store, settings = self._lane_store, self._settings
        events = [message for message in messages if message.costs is not None]
        known = store.known([event.key for event in events])
        times = [self.clock.now, *(event.time for event in events if event.key in known)]
        latest = max((time for time in times if time is not None), default=-math.inf)
        self._forget_ended(store.pop_begun_by(latest - settings.wait, _ROWS_AT_ONCE), handover)
        if (excess := self.events_waiting + len(events) - settings.max_waiting) > 0:
            self._forget_ended(store.pop_oldest(min(excess, _ROWS_AT_ONCE)), handover)

    def take_over(self, handover: Handover) -> None:
        """Called when the lane has come as far as the handover."""
        count, ending = -1, handover.next_to_end
        while ending and (rows := self._lane_store.pop_after(count, _ROWS_AT_ONCE)):
            self._forget_ended(rows, handover)
            count, offset = rows[-1][0], waiting.facts_of(rows[-1:])["offset"][0]
            if offset >= ending[0]:
                break
        self.excused = max(self.excused, self.labels_waiting - handover.strays)
        if self.budget:
            self.budget.adopt(handover.periods)

    def _forget_ended(self, popped: list[EventRow], handover: Handover) -> None:
        facts = waiting.facts_of(popped)
        beginnings = [since for _, _, since, _ in popped]
        ended = np.fromiter(map(handover.has_ended, facts["offset"].tolist(), beginnings), bool)
        self._lane_store.add(popped[row] for row in np.flatnonzero(~ended))
        self.events_waiting -= int(ended.sum())
        self.came_unlabelled -= int((ended & ~facts["came_labelled"]).sum())

    def _unheld(self, facts: Facts) -> Mask:
        offsets = facts["offset"]
        if self.rebuilding and self.rebuilding.partitions:
            start, end = self.unheld = self.rebuilding.unheld
            return np.asarray(facts["came_labelled"] & (offsets >= start) & (end is None or offsets < end))
        unheld, (start, end) = super()._unheld(facts), self.unheld
        if unheld.any() and end is not None:
            start, end = int(offsets[0]), None
        if not unheld.all() and end is None:
            end = int(offsets[~unheld][0])
        self.unheld = start, end
        return unheld

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "marks": [msgspec.structs.astuple(mark) for mark in self.marks],
            "excused": self.excused,
            "unheld": self.unheld,
            "budget": self.budget and self.budget.snapshot(),
        }

    def restore(self, state: Snapshot) -> None:
        super().restore(state)
        self.marks, self.excused = [Mark(*mark) for mark in state["marks"]], state["excused"]
        self.unheld = tuple(state["unheld"])
        if self.budget and state["budget"]:
            self.budget.restore(state["budget"])
