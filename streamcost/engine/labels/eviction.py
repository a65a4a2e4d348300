"""Eviction: applies the draws of `room.py` to a join's store, until its events fit `labels.max_waiting`."""

from typing import TYPE_CHECKING

import numpy as np

from streamcost.engine.labels.room import STUBS_PER_EVENT, Crowding
from streamcost.engine.labels.scored import STUB, WHOLE, is_booked
from streamcost.engine.labels.settlement import Moment, Settlement
from streamcost.engine.labels.waiting import ROWS_AT_ONCE, WaitingEvents

if TYPE_CHECKING:
    from streamcost.engine.labels.join import Join

_MOST_PER_EVENT = 2 * STUBS_PER_EVENT
_MOST_SAMPLED = 0.95
"""The sample's largest share of the room. It has more after `max_waiting` has been lowered."""


class Eviction:
    """One round of making room in a join. What it evicts is recorded in the settlement."""

    def __init__(self, join: "Join", settlement: Settlement) -> None:
        self._join, self._store, self._room, self._settlement = join, join.store, join.room, settlement

    def make_room(self, moment: Moment, until: float | None = None) -> WaitingEvents:
        """Bring the whole events down to `max_waiting`. Returns those whose wait ends early.

        A wait ends early if its event is booked already, or has no time, so that nothing else would end it.
        """
        ended, allowance, now = list[WaitingEvents](), 2 * ROWS_AT_ONCE, moment.now
        self._room.widest = max(self._room.widest, self._join.max_waiting)
        while (excess := min(self._join.whole_count - self._join.max_waiting, allowance)) > 0:
            allowance -= excess
            # Time stands still, or a source does for good.
            if now is not None and self._join.events_waiting > _MOST_PER_EVENT * self._room.widest:
                self._join.remove(events := self._store.after(-1, excess))
                self._settlement.tally.update(evicted_events=len(events), dropped_events=len(events))
                self._settlement.thinned.append(events)
                continue
            events = self._store.after(-1 if now is None else self._room.thinned_until, excess)
            if not events or self._room.sampled > _MOST_SAMPLED * self._join.max_waiting:
                self._shrink_sample(excess)
                continue
            ends = is_booked(events.rows) | np.isnan(events.began) | (now is None)
            is_undrawn = ~ends & (events.rows["room"] == WHOLE)  # Inherited events may have had their draw.
            if now is not None and is_undrawn.any():
                wait = self._join.wait + (0.0 if until is None else min(now - until, self._join.wait))
                crowding = Crowding(
                    self._join.events_waiting, self._join.max_waiting, now, wait, moment.typical_delay()
                )
                self._thin(events.where(is_undrawn), crowding)
            self._join.remove(gone := events.where(ends))
            ended.append(gone)
            self._room.thinned_until = events.counts[-1]
            self._settlement.tally["evicted_events"] += len(gone)
        return WaitingEvents.concatenate(ended)

    def _thin(self, events: WaitingEvents, crowding: Crowding) -> None:
        sampled, stubs, dropped = self._room.thin(events, crowding)
        self._rewrite(events, WaitingEvents.decode(sorted([*sampled.encode(), *stubs.encode()])))
        self._settlement.tally.update(evicted_events=len(stubs) + len(dropped), dropped_events=len(dropped))
        self._settlement.thinned.append(events.where(~np.isin(events.counts, sampled.counts)))

    def _shrink_sample(self, count: int) -> None:
        """Make stubs of the oldest of the sample. The model loses both classes alike, and the ledger none."""
        oldest = self._store.after(self._room.shrunk_until, ROWS_AT_ONCE)
        has_features = oldest.rows["room"] != STUB
        events = oldest.where(has_features & (has_features.cumsum() <= count))
        self._room.shrunk_until = (events or oldest).counts[-1] if oldest else -1
        self._rewrite(events, events.as_stubs())
        self._settlement.tally["evicted_events"] += len(events)
        self._settlement.thinned.append(events)

    def _rewrite(self, events: WaitingEvents, kept: WaitingEvents) -> None:
        # Rows that merely shrank would leave their pages as they are, and free no disk.
        self._join.remove(events)
        self._store.add(kept)
        self._join.count_in(kept.rows)
