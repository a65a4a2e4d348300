"""The daily totals: the ledger by the day of each event, in all and for each value of `ledger.by`.

An event's row records its day and its segments when it is scored. So a correction or an undo, which takes
that row out of the ledger, takes it out of the same totals.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from streamcost.config import Config
from streamcost.engine.decide.answers import value_hashes
from streamcost.engine.labels.scored import LIVE, Scored
from streamcost.engine.ledger import terms
from streamcost.engine.ledger.confusions import Confusions
from streamcost.engine.ledger.entries import Entries
from streamcost.engine.ledger.segments import NO_SEGMENT, SegmentNamer, segment_key
from streamcost.engine.undo.sweep import Sweep
from streamcost.engine.watermark import DAY
from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Indices

NO_DAY = -1_000_000
"""The day of events without a time, which is before the year 1. Part of the state format."""
_CALENDAR = np.array(["0001-01-01", "9999-12-31"], "datetime64[D]").astype(np.int64)
_ROWS_HELD, _CALLS_HELD, _MONTHS_CACHED = 4_096, 64, 64


class TermSums(NamedTuple):
    """Sums of terms; see terms.py."""

    keys: Indices
    """A row for each. Its last two columns are the term and its part."""
    amounts: Floats


class Segment(NamedTuple):
    """A value of a field that has totals of its own."""

    key: int
    field: str
    name: str


class DayStore(Protocol):
    """Stores the daily totals, durably at the next checkpoint. A month is known by its first day."""

    def add(self, cells: TermSums) -> None:
        """Add to the cells with these books, days, segments, terms and parts."""

    def by_day(self, books: int) -> TermSums: ...
    def by_segment(self, books: int, days: range) -> TermSums: ...
    def segments(self, month: int | None = None) -> list[Segment]: ...

    def admit(self, segment: Segment, month: int) -> bool:
        """Name a segment for a month. Returns False if another has its key."""

    def drop_segments(self, keys: Sequence[int]) -> None: ...
    def drop_segments_before(self, month: int) -> None: ...
    def clear(self, books: int) -> None: ...


class DailyTotals:
    """Enters decisions and bookings in the daily totals. Without a store, it keeps none.

    It holds them back and sums many at once, since most of the cost is for each call. `flush` before saving.
    """

    def __init__(self, config: Config, store: DayStore | None, confusions: Confusions) -> None:
        self.store, self._settings, self._confusions = store, config.ledger, confusions
        self._namers = [SegmentNamer(field, config) for field in config.ledger.by]
        self._admitted: dict[tuple[int, str], dict[str, int]] = {}
        """The segments' keys, by month and field and then by name."""
        self._decided: list[Scored] = []
        self._booked: list[Entries] = []
        self._amounts: list[terms.Amounts] = []
        self._rows_held = 0
        self._expired_before = NO_DAY
        self._recent: list[TermSums] | None = None

    def mark(self, events: Batch, scored: Scored) -> None:
        """Write the segments into the rows of events that have just been scored."""
        if self.store is None:
            return
        scored["has_day"] = True
        for column, namer in enumerate(self._namers):
            pairs = list(zip(months_of(days_of(scored["time"])).tolist(), namer.names(events), strict=True))
            keys = {pair: self._key_of(self.store, namer.field, *pair) for pair in dict.fromkeys(pairs)}
            scored["segments"][:, column] = [keys[pair] for pair in pairs]

    def count(self, scored: Scored) -> None:
        if self.store and len(scored):
            self._decided.append(scored)
            self._hold(len(scored))

    def book(self, entries: Entries) -> None:
        if self.store and len(entries := entries.take(entries.scored["has_day"])):
            self._booked.append(entries)
            self._hold(len(entries))

    def estimate(self, entries: Entries, bounded: Floats) -> None:
        if self.store and (dated := entries.scored["has_day"]).any():
            self._amounts += terms.of_estimates(entries.take(dated), bounded[dated])
            self._hold(len(entries))

    def flush(self) -> None:
        if self.store is None or not self._rows_held:
            return
        amounts = self._amounts
        if self._decided:
            joined = b"".join(rows.tobytes() for rows in self._decided)  # Far quicker than `concatenate`.
            amounts += terms.of_decisions(np.frombuffer(joined, self._decided[0].dtype))
        if self._booked:
            entries = Entries.concatenate(self._booked)
            has_classes = entries.scored["chosen"].any()
            amounts += terms.of_classes(entries, self._confusions) if has_classes else terms.of_flags(entries)
        self.store.add(cells := summed(itertools.chain.from_iterable(map(_cells_of, amounts))))
        if self._recent is not None:
            self._recent.append(cells)
        self._decided, self._booked, self._amounts, self._rows_held = [], [], [], 0

    def expire(self, now: float | None) -> None:
        """Drop the segments of the months that ended more than `ledger.keep` ago."""
        if self.store and now is not None and now - self._settings.keep > (self._expired_before + 28) * DAY:
            [month] = months_of(days_of(np.array([now - self._settings.keep]))).tolist()
            if month > self._expired_before:
                self.flush()
                self.store.drop_segments_before(month)
                self._expired_before, self._admitted = month, {}

    def erase(self, sweep: Sweep) -> None:
        """Erase the segments of named values. Their totals remain among those of the others."""
        segments = self.store.segments() if self.store else []
        named = sweep.erasure.names(value_hashes([(each.field, each.name) for each in segments]))
        sweep.removal.segments = int(named.sum())
        if self.store and named.any() and not sweep.is_preview:
            self.flush()
            self.store.drop_segments([each.key for each in itertools.compress(segments, named)])
            self._admitted = {}

    def set_apart(self, is_apart: bool) -> None:
        """Begin or cease to remember what is added from now on, for `drop_earlier`."""
        self.flush()
        self._recent = [] if is_apart else None

    def drop_earlier(self) -> None:
        """Drop the live totals, except those that have been set apart."""
        self.flush()
        if self.store:
            self.store.clear(LIVE)
            for keys, amounts in self._recent or ():
                self.store.add(TermSums(keys[is_live := keys[:, 0] == LIVE], amounts[is_live]))

    def _hold(self, rows: int) -> None:
        self._rows_held += rows
        if self._rows_held >= _ROWS_HELD or len(self._booked) + len(self._amounts) >= _CALLS_HELD:
            self.flush()

    def _key_of(self, store: DayStore, field: str, month: int, name: str) -> int:
        """A value's key, if it is among the first `ledger.max_values` of its month."""
        if (known := self._admitted.get((month, field))) is None:
            if len(self._admitted) >= _MONTHS_CACHED:
                self._admitted.clear()
            known = {each.name: each.key for each in store.segments(month) if each.field == field}
            self._admitted[month, field] = known
        if name not in known and len(known) < self._settings.max_values:
            segment = Segment(segment_key(field, name), field, name)
            known[name] = segment.key if store.admit(segment, month) else NO_SEGMENT
        return known.get(name, NO_SEGMENT)


def days_of(times: Floats) -> Indices:
    """The days in UTC, counted from 1970."""
    return np.asarray(np.nan_to_num((times // DAY).clip(*_CALENDAR), nan=NO_DAY), np.int64)


def months_of(days: Indices) -> Indices:
    """The first day of each day's month."""
    firsts = days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]")
    return np.where(days == NO_DAY, NO_DAY, firsts.astype(np.int64))


def summed(parts: Iterable[TermSums]) -> TermSums:
    """The cells in the order of their keys, with those that have the same key added up."""
    keys, amounts = map(np.concatenate, zip(*parts, strict=True))
    if not len(keys):
        return TermSums(keys, amounts)
    order = np.lexsort(keys.T[::-1])
    starts = np.flatnonzero(np.append(True, np.diff(keys[order], axis=0).any(axis=1)))
    return TermSums(keys[order[starts]], np.add.reduceat(amounts[order], starts))


def _cells_of(amounts: terms.Amounts) -> Iterator[TermSums]:
    """A cell for each event that adds anything, and one more for each of its segments."""
    term, scored, parts, values, first = amounts
    padded, keys = np.zeros((len(scored), terms.WIDTH)), np.empty((len(scored), 5), np.int64)
    padded[:, first : first + values.shape[1]] = np.nan_to_num(values)
    keys[:, 0], keys[:, 1], keys[:, 2] = scored["books"], days_of(scored["time"]), NO_SEGMENT
    keys[:, 3], keys[:, 4] = term, parts
    yield TermSums(keys[adds := padded.any(axis=1)], padded[adds])
    for segments in scored["segments"].T:
        if (rows := adds & (segments != NO_SEGMENT)).any():
            (own := keys[rows])[:, 2] = segments[rows]
            yield TermSums(own, padded[rows])
