"""Feeds events and reports to the history in their order, and gives each event its history features."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamcost.engine.labels.join import Join
from streamcost.engine.labels.settlement import Arrivals
from streamcost.engine.labels.waiting import Label, WaitingEvents
from streamcost.engine.partition import Partition
from streamcost.engine.undo.sweep import Sweep
from streamcost.events.batch import Batch, objects
from streamcost.events.features import Indices, Mask
from streamcost.history.history import History
from streamcost.history.scan import Past
from streamcost.history.sightings import LOOK, REPEAT, UNDATED, Sightings

Share = Callable[[int, Sightings], Mask]
"""A function that sends a partition's sightings to other workers, and masks those new to this history."""
Reported = Sequence[tuple[WaitingEvents, Indices]]
"""Events whose report has come or been taken back, with the sequence numbers of those labels."""
_ERASED_AT_ONCE = 2**16


class HistoryFeed:
    """Passes events and reports to the history. This base class, for no keys, gives only distances."""

    def __init__(self, history: History, share: Share) -> None:
        self._history, self._share = history, share

    def rows_at_once(self, batch: Batch, join: Join) -> int:
        """How many of these records can be taken in together."""
        return len(batch)

    def add_features(self, partition: Partition, arrivals: Arrivals, reported: Reported) -> Batch:
        """Add the events and reports to the history, and return the events with their history features.

        Each event's features come from what preceded it. `reported` is about events that were waiting. The
        labels of `arrivals` may be for its own events.
        """
        return self.look_up(partition, arrivals.events)

    def after_admission(self, partition: Partition, new: Batch, labels: Sequence[Label]) -> None:
        """A hook that is called once the new events have been decided and stored."""

    def look_up(self, partition: Partition | None, events: Batch) -> Batch:
        """The events with the features that each would get as the next of the stream. Changes nothing."""
        history = self._history
        if not (history.plan.kinds or history.plan.places):
            return events
        looks = self._looks(partition, events)
        return self._with_past(events, history.look_up(looks, partition.now if partition else None), looks)

    def add_traces(self, partition: Partition, events: Batch) -> Batch:
        """Give a rebuild's events traces but no features, since the history has seen what followed them."""
        return events

    def share_as_uncounted(self, partition: Partition, repeats: Batch) -> None:
        """Note that the history has not counted these repeats, so that they are not taken out later."""

    def amend_reports(self, number: int, events: WaitingEvents) -> None:
        """Count or take back the reports of these events of a partition, after an undo."""

    def erase(self, sweep: Sweep) -> None:
        history, erasure = self._history, sweep.erasure
        for start in sweep.paced(range(0, len(history.table.rows), _ERASED_AT_ONCE)):
            named = erasure.names_entities(history.table.rows[start : start + _ERASED_AT_ONCE])
            sweep.removal.entities += int(np.count_nonzero(named))
            if not sweep.is_preview:
                history.table.remove(start + np.flatnonzero(named))
        for track in () if sweep.is_preview else history.queries.tracks.values():
            track.erase(erasure.names)

    def _looks(self, partition: Partition | None, events: Batch) -> Sightings:
        now, tolerance = (partition.now, partition.watermark.tolerance) if partition else (None, 0.0)
        return self._history.sightings_of(events, np.zeros(len(events), bool), now, tolerance)

    def _with_past(self, events: Batch, past: Past, seen: Sightings) -> Batch:
        features = events.features._replace(history=self._history.maker.make(past, seen.values))
        return events.with_columns(features=features, answers=past.answers)


class LiveFeed(HistoryFeed):
    """The feed of a stream in which every label may be seen."""

    def add_features(self, partition: Partition, arrivals: Arrivals, reported: Reported) -> Batch:
        history, events = self._history, arrivals.events
        if arrivals.miscounted:
            repeats = self._as_repeats(partition, arrivals.miscounted)
            if len(repeats := repeats.take(self._share(partition.number, repeats))):
                history.observe(repeats, partition.now)
        seen = history.sightings_of(events, arrivals.is_new, partition.now, partition.watermark.tolerance)
        events = events.with_columns(traces=objects(seen.traces(history.plan)))
        changes = [(self._reports_of(some), places[some.rows["trace_size"] > 0]) for some, places in reported]
        changes += self._reports_before_scoring(replace(arrivals, events=events))
        sightings, order = seen, np.arange(len(events))
        if changes:
            reports, places = zip(*changes, strict=True)
            # The sort is stable, so a report that has its event's place comes just after it.
            order = np.argsort(np.concatenate([events.counts, *places]), kind="stable")
            sightings = Sightings.concatenate([seen, *reports]).take(order)

        is_fresh = self._share(partition.number, sightings)
        if not (is_all_fresh := is_fresh.all()):
            sightings = replace(sightings, what=np.where(is_fresh, sightings.what, np.int8(LOOK)))
        past, rows = history.observe(sightings, partition.now), np.flatnonzero(order < len(events))
        events = self._with_past(events, past.take(rows) if changes else past, seen)
        # After a crash the history may have these events from another worker, and would leak their future.
        if not is_all_fresh:
            features, is_known = events.features.history, ~is_fresh[rows]
            features.values[is_known[features.rows]], events.answers[is_known] = np.nan, np.nan
        return events

    def add_traces(self, partition: Partition, events: Batch) -> Batch:
        return events.with_columns(traces=objects(self._looks(partition, events).traces(self._history.plan)))

    def share_as_uncounted(self, partition: Partition, repeats: Batch) -> None:
        sightings = self._as_repeats(partition, repeats)
        self._share(partition.number, replace(sightings, entities=np.zeros_like(sightings.entities)))

    def amend_reports(self, number: int, events: WaitingEvents) -> None:
        if len(sightings := self._reports_of(events)):
            self._history.observe(sightings.take(self._share(number, sightings)))

    def _reports_before_scoring(self, arrivals: Arrivals) -> list[tuple[Sightings, Indices]]:
        if not (arrivals.labels or (arrivals.events.labels == 1).any()):
            return []
        return [self._reports_on_new(arrivals.events.where(arrivals.is_new), arrivals.labels)]

    def _as_repeats(self, partition: Partition, events: Batch) -> Sightings:
        """Sightings that take these events out of the history again."""
        looks = self._looks(partition, events)
        times = np.where(looks.times == events.times, looks.times, UNDATED)
        return replace(looks, what=np.full(len(looks), REPEAT, np.int8), times=times)

    def _reports_of(self, events: WaitingEvents) -> Sightings:
        """Sightings that count or take back these events' reports, for the events that the history saw."""
        events = events.where(events.rows["trace_size"] > 0)
        offsets, serials = (events.rows[name].astype(np.int64) for name in ("offset", "reports"))
        return Sightings.of_reports(self._history.plan, events.traces(), offsets, serials)

    def _reports_on_new(self, new: Batch, labels: Sequence[Label]) -> tuple[Sightings, Indices]:
        """Sightings of the reports on events that are yet to be scored, and their sequence numbers.

        These events have no rows for a transition yet, and later events of the batch must see their reports.
        """
        own = np.flatnonzero(new.labels == 1).tolist()
        serials, changes = dict.fromkeys(own, 1), [(row, new.counts[row], 1) for row in own]
        rows = dict(zip(new.keys.tolist(), range(len(new)), strict=True)) if labels else {}
        for label in sorted(labels, key=lambda label: label.count):
            if (row := rows.get(label.key)) is not None and serials.get(row, 0) % 2 != (label.value == 1):
                serials[row] = serials.get(row, 0) + 1
                changes.append((row, max(label.count, new.counts[row]), serials[row]))
        of_rows, places, numbers = np.array(changes, np.int64).reshape(-1, 3).T
        traces = new.traces[of_rows].tolist()
        return Sightings.of_reports(self._history.plan, traces, new.offsets[of_rows], numbers), places


class BlockingBacktestFeed(LiveFeed):
    """The feed of a backtest in which an action blocks.

    Live, a blocked event would never be reported. So a report counts only once its event has been decided,
    and no later event is scored until then.
    """

    def rows_at_once(self, batch: Batch, join: Join) -> int:
        """The length of the longest prefix in which only the last record can report on one of its events."""
        keys, own = batch.keys.tolist(), (batch.scorable & (batch.labels == 1)).tolist()
        awaited, seen = join.awaited(keys), set[str]()
        for row, key in enumerate(keys):
            if key and key in seen:
                return row
            if own[row] or key in awaited:
                return row + 1
            seen.add(key)
        return len(keys)

    def after_admission(self, partition: Partition, new: Batch, labels: Sequence[Label]) -> None:
        last = new.take(slice(-1, None))
        reports, _ = self._reports_on_new(last, labels)
        if len(reports) and not partition.join.waiting_for(last.keys).rows["blocked"].any():
            self._history.observe(reports, partition.now)

    def _reports_before_scoring(self, arrivals: Arrivals) -> list[tuple[Sightings, Indices]]:
        return []


def feed_for(history: History, share: Share, *, hides_blocked: bool) -> HistoryFeed:
    if not history.plan.kinds:
        return HistoryFeed(history, share)
    return (BlockingBacktestFeed if hides_blocked else LiveFeed)(history, share)
