"""The history of all entities. Unlike the model, it takes in every event and every report, in order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamcost.config.settings import HistorySettings
from streamcost.config.syntax import Query
from streamcost.events import operands
from streamcost.events.batch import Batch
from streamcost.events.entities import key_hash
from streamcost.events.features import Floats, Hashes, Mask
from streamcost.history.features import FeatureMaker
from streamcost.history.last_places import LastPlaces
from streamcost.history.plan import SECONDS_PER_EVENT, Plan
from streamcost.history.queries import Queries
from streamcost.history.scan import Aggregate, Past, Visits, scan
from streamcost.history.sightings import EVENT, LOOK, REPEAT, Sightings
from streamcost.history.sums import DecayingSums
from streamcost.history.table import EntityTable, Rows, has_pairs, row_dtype
from streamcost.model.saved import Snapshot

_LEAST_TOLERANCE = 86_400.0
"""An event may be dated at least this far ahead of the stream, and still be taken at its word."""


class History:
    """The running statistics of all entities, updated by events and reports.

    Its snapshot holds only counts and names. The rows are stored apart, so that a checkpoint can write just
    those that changed.
    """

    def __init__(
        self, settings: HistorySettings, queries: Sequence[Query] = (), decimal: str | None = None
    ) -> None:
        """`queries` are those of the rules and baselines, and `decimal` is input.decimal."""
        self._settings, self._decimal = settings, decimal
        self._follow(Plan(settings, queries))
        self.queries = Queries(self.plan)
        dtype = _dtype_of(self._layout(), has_pairs=bool(self.plan.is_pair.any()))
        self.table = EntityTable(np.zeros(0, dtype))
        self.events = 0
        self.forgotten = 0
        """How many entities have been evicted for want of room."""

    def configure(self, queries: Sequence[Query]) -> None:
        """Switch to the queries of reloaded rules. What only the old ones needed is dropped."""
        if list(queries) != list(self.plan.queries):
            self._follow(Plan(self._settings, queries))
            self.queries.configure(self.plan)
            self._drop_unknown_kinds()

    def _follow(self, plan: Plan) -> None:
        self.plan, self.maker = plan, FeatureMaker(plan)
        aggregates: list[Aggregate] = [DecayingSums(plan), LastPlaces(plan)]
        self._aggregates = [each for each in aggregates if each.parts]

    def sightings_of(self, events: Batch, is_new: Mask, now: float | None, tolerance: float) -> Sightings:
        """Turn events into sightings.

        The watermark `now` stands in for a time that is missing, or further ahead than `tolerance`.
        """
        times = events.times
        if self.plan.counts_events or now is None:
            counted = (self.events + is_new.cumsum() - is_new) * SECONDS_PER_EVENT
            times = np.where(np.isnan(times) | self.plan.counts_events, counted, times)
        else:
            times = np.where(times <= now + max(tolerance, _LEAST_TOLERANCE), times, now)
        what = np.where(is_new, EVENT, LOOK).astype(np.int8)
        keys, values = self._keys_and_values(events)
        entities = self.plan.entities(keys)
        return Sightings(what, times, entities, values, events.offsets, events.timestamps, self.plan.names)

    def _keys_and_values(self, events: Batch) -> tuple[Hashes, Floats]:
        """The decoder's columns, with those that only the rules need."""
        plan, keys, values = self.plan, events.key_hashes, events.history_values
        if not (plan.extra_keys or plan.operands):
            return keys, values
        column = operands.Rows.picked(events.blocks.tolist(), events.block_rows).column
        extra = [np.array(list(map(key_hash, column(key))), np.uint64) for key in plan.extra_keys]
        asked = [each.read(column(each.field), self._decimal) for each in plan.operands]
        stated, coordinates = np.hsplit(values, [len(plan.values)])
        return np.column_stack([keys, *extra]), np.column_stack([stated, *asked, coordinates])

    def observe(self, sightings: Sightings, now: float | None = None) -> Past:
        """Take in sightings. Returns what was known of each one's entities just before it."""
        visits = Visits.of(sightings, self.plan.only_read)
        places, rows = self.table.get(visits.hashes)
        past = self._scan(sightings, visits, rows, now)

        is_event = sightings.what == EVENT
        own = np.flatnonzero(visits.what == EVENT)  # Of an entity's several, the last one is kept.
        entities, kinds, at = visits.entities[own], visits.kinds[own], visits.rows[own]
        rows["touched"][entities] = np.maximum(rows["touched"][entities], self.events + is_event.cumsum()[at])
        rows["kind"][entities] = self.plan.kind_keys[kinds]
        if (pairs := self.plan.is_pair[kinds]).any():
            rows["first_member"][entities[pairs]] = sightings.entities[at[pairs], kinds[pairs] + 1]
        changed = np.logical_or.reduceat(visits.what != LOOK, visits.starts)
        changed &= rows["touched"] > 0  # A report alone makes no entity.
        self.table.put(places[changed], rows.compress(changed))
        repeats = sightings.entities[sightings.what == REPEAT].any(axis=1)
        self.events += int(np.count_nonzero(is_event) - np.count_nonzero(repeats))
        return past

    def observe_elsewhere(self, sightings: Sightings) -> None:
        """Take in what another worker has seen."""
        self.observe(sightings)
        if self.plan.counts_events:  # A worker that missed the start of the log has counted fewer.
            self.events = max(self.events, int(sightings.times.max(initial=0) / SECONDS_PER_EVENT))
        self.make_room(-math.inf)  # Its own partitions tell when windows have passed.

    def look_up(self, looks: Sightings, now: float | None) -> Past:
        """What each of these would find as the next event. Changes nothing."""
        visits = Visits.of(looks, self.plan.only_read)
        return self._scan(looks, visits, self.table.get(visits.hashes)[1], now)

    def _scan(self, sightings: Sightings, visits: Visits, rows: Rows, now: float | None) -> Past:
        self._mend_dates(rows, now)
        past = scan(self._aggregates, sightings, visits, rows)
        if self.plan.queries:
            return replace(past, answers=self.queries.observe(sightings, past.found["sums"]))
        return past

    def make_room(self, now: float | None) -> None:
        """Evict the longest idle, and drop the recent events that no window from `now` on can reach."""
        now = self.events * SECONDS_PER_EVENT if now is None else now
        self.forgotten += self.table.shrink_to(self._settings.max_entities)
        for track in self.queries.tracks.values():
            track.shrink(now, self._settings.max_entities)

    def snapshot(self) -> Snapshot:
        counts = {"events": self.events, "forgotten": self.forgotten, "entities": len(self.table)}
        return counts | self._layout() | {"has_pairs": has_pairs(self.table.rows)}

    def restore(self, state: Snapshot) -> None:
        self.events, self.forgotten = state["events"], state["forgotten"]

    def adopt(self, load: Callable[[np.dtype[Any]], Rows], state: Snapshot) -> None:
        """Load the rows of a snapshot. What the config has dropped goes, and what it has added is empty."""
        stored: Snapshot = {column: state[column] for column in ("sums", "places") if column in state}
        had_pairs = state.get("has_pairs", True)  # Format 2 always had their column.
        rows = load(_dtype_of(stored, has_pairs=had_pairs))
        is_reshaped = stored != self._layout() or (has_pairs(self.table.rows) and not had_pairs)
        self.table = EntityTable(self._reshaped(rows, stored) if is_reshaped else rows)
        self.table.changed[:] = is_reshaped
        self._drop_unknown_kinds()

    def _layout(self) -> Snapshot:
        return {each.column: each.parts for each in self._aggregates}

    def _reshaped(self, rows: Rows, stored: Snapshot) -> Rows:
        reshaped = np.zeros(len(rows), self.table.rows.dtype)
        for name in set(rows.dtype.names or ()).intersection(reshaped.dtype.names or ()) - stored.keys():
            reshaped[name] = rows[name]
        for column, parts in self._layout().items():
            for place, part in enumerate(parts):
                if part in stored.get(column, ()):
                    reshaped[column][:, place] = rows[column][:, stored[column].index(part)]
        return reshaped

    def _drop_unknown_kinds(self) -> None:
        rows, is_known = self.table.rows, np.zeros(len(self.table.rows), bool)
        for key in self.plan.kind_keys:  # Unlike `np.isin`, this copies no column.
            is_known |= rows["kind"] == key
        self.table.remove(np.flatnonzero((rows["entity"] != 0) & ~is_known))

    def _mend_dates(self, rows: Rows, now: float | None) -> None:
        """Pull dates far in the future back to `now`, or such an entity would never decay."""
        if now is not None and not self.plan.counts_events:
            ahead = rows["last"] > now + max(self.plan.spans[-1], _LEAST_TOLERANCE)
            if np.count_nonzero(ahead):
                rows["last"][ahead], rows["first"][ahead] = now, rows["first"][ahead].clip(max=now)


def _dtype_of(layout: Snapshot, *, has_pairs: bool) -> np.dtype[Any]:
    return row_dtype(**{column: len(parts) for column, parts in layout.items()}, has_pairs=has_pairs)
