"""Assigns numeric fields to columns, and keeps each column's running mean and variance."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Floats, Indices, Keys, Mask
from streamcost.model.saved import Saved, Snapshot

MAX_COLUMNS = 4_096
DENSE_FIELDS = 128
"""So many ordinary columns enter work that is quadratic in their number. Part of the state format."""
DENSE_COLUMNS = 2 * DENSE_FIELDS
"""The most dense columns, which it takes a full history and then as many new fields to reach."""
CLIP = 8.0
"""Values are clipped this many standard deviations from their column's mean."""
MEMORY = 50_000
"""The longest time constant of the running mean and variance, in lessons."""

_DENSE_EXTRAS = 32
"""So many extra columns are dense, however many ordinary ones there are."""
_MAX_CANDIDATES = 20_000
_SIGHTINGS = 3
"""A field gets a column once it has been in this many lessons, so that one-off names take none."""
_STALE_AFTER = 20_000
"""The lessons without a field after which its column may be reused."""
_ASINH_IS_LINEAR_BELOW = 1e-5
_MIN_COUNT_TO_CLIP = 10
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-60
"""A variance within these is rounding error, and the column counts as constant."""


class Columns(Saved):
    """A mapping from numeric fields to columns, with an online scaler for each.

    When all columns are taken, a field that has long been absent gives up its own.

    An *extra* column is one of the many that are made from a single field, as a key's history is. Those are
    dense only in the room that the ordinary columns have left, and never keep a later one out. `dense` lists
    the dense columns, and only grows, since the voters know them by position.

    `keys` holds each column's field, and `order` sorts it. `candidates` has an entry for each occurrence of
    a field that has no column yet. `count`, `mean` and `variance` describe a column's values after asinh.
    `last_seen` is the value of `lessons` when the column last had a value.
    """

    SAVED = (
        "keys", "order", "candidates", "count", "mean", "variance", "last_seen", "lessons",
        "is_extra", "dense",
    )  # fmt: skip

    def __init__(self) -> None:
        self.keys: Keys = np.empty(0, np.uint32)
        self.order: Indices = np.empty(0, np.int64)
        self.candidates: Keys = np.empty(0, np.uint32)
        self.count, self.mean, self.variance, self.last_seen = (np.empty(0) for _ in range(4))
        self.lessons = 0
        self.is_extra: Mask = np.empty(0, bool)
        self.dense: Indices = np.empty(0, np.int64)
        self.overflow: Indices = np.empty(0, np.int64)
        """The columns that are not dense."""
        self._derive()

    def restore(self, state: Snapshot) -> None:
        width = len(state["keys"])
        of_format_2 = {"is_extra": np.zeros(width, bool), "dense": np.arange(min(width, DENSE_FIELDS))}
        super().restore(of_format_2 | state)
        self.overflow = np.setdiff1d(np.arange(width), self.dense)
        self._derive()

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: Keys) -> Indices:
        """The column of each key, or one past the last for a key without one."""
        if not len(self):
            return np.zeros(len(keys), np.int64)
        places = self._sorted_keys.searchsorted(keys)
        return np.where(
            self._sorted_keys.take(places, mode="clip") == keys,
            self.order.take(places, mode="clip"),
            len(self),
        )

    def table(self, *bags: Bag) -> NDArray[np.float32]:
        """A row for each event, NaN where it has no value."""
        table = np.empty((len(bags[0]), len(self) + 1), np.float32)
        table.fill(np.nan)
        filled = [bag for bag in bags if len(bag.keys)]
        if len(table) == 1 and filled:
            keys, values = (
                np.concatenate([b.keys for b in filled]),
                np.concatenate([b.values for b in filled]),
            )
            table.put(self.find(keys), values)
            return table[:, :-1]
        # Bags whose events all have the same keys go in together, and without an index for each entry.
        for is_regular, run in groupby(filled, lambda bag: bag.common_keys is not None):
            if is_regular:
                own, parts = zip(
                    *[(b.keys[: b.width], b.values.reshape(len(table), -1)) for b in run], strict=True
                )
                table[:, self.find(np.concatenate(own))] = np.concatenate(parts, axis=1)
            else:
                for bag in run:
                    table.put(bag.rows * table.shape[1] + self.find(bag.keys), bag.values)
        return np.ascontiguousarray(table[:, :-1])

    def axes(self, table: NDArray[np.float32]) -> Floats:
        """The asinh of each value, with outliers clipped. NaN stays NaN.

        Unlike standardisation, asinh does not change over time, so moments can be accumulated on this scale.
        """
        axes = _asinh(table)
        return np.minimum(np.maximum(axes, self._lowest, out=axes), self._highest, out=axes)

    def learn(self, bags: Sequence[Bag], extra_keys: Callable[[], Keys]) -> NDArray[np.float32]:
        """Take in the lessons' numbers, and return their `table`."""
        self.lessons += len(bags[0])
        fields = np.concatenate([bag.keys if bag.common_keys is None else bag.common_keys for bag in bags])
        if (self.find(fields) == len(self)).any():
            self._admit(np.concatenate([bag.keys for bag in bags]), extra_keys())
        values = self.axes(table := self.table(*bags))
        present = ~np.isnan(values)
        added = present.sum(axis=0)
        self.count = self.count + added
        self.last_seen = np.where(added, self.lessons, self.last_seen)

        # Later values weigh more, so the first ones, which nothing could clip, soon stop mattering.
        share = np.minimum(1.0, added / np.minimum(np.maximum((self.count + added) / 2, 1), MEMORY))
        deviations = np.where(present, values - self.mean, 0.0)
        shift = deviations.sum(axis=0) / np.maximum(added, 1)
        spread = (np.where(present, deviations - shift, 0.0) ** 2).sum(axis=0) / np.maximum(added, 1)
        self.mean = self.mean + share * shift
        variance = (1 - share) * (self.variance + share * shift**2) + share * spread
        rounding = (_RELATIVE_ROUNDING * self.mean) ** 2 + _ABSOLUTE_ROUNDING
        self.variance = np.where(variance > rounding, variance, 0.0)
        self._derive()
        return table

    def _derive(self) -> None:
        """Work out what every batch needs of the keys and the moments."""
        has_varied = self.variance > 0
        self.deviation: Floats = np.where(has_varied, np.sqrt(self.variance), 1.0)
        # A column that has not varied yet has no scale to clip by.
        limit = np.where(
            self.count < _MIN_COUNT_TO_CLIP, np.inf, np.where(has_varied, CLIP * self.deviation, 1.0)
        )
        self._lowest, self._highest = self.mean - limit, self.mean + limit
        self._sorted_keys, self.is_mostly_blank = self.keys[self.order], 2 * self.count < self.lessons

    def _admit(self, keys: Keys, extra_keys: Keys) -> None:
        sightings = np.concatenate([self.candidates, keys[self.find(keys) == len(self)]])
        distinct, counts = np.unique(sightings, return_counts=True)
        admitted = distinct[counts >= _SIGHTINGS]
        self.candidates = sightings[~np.isin(sightings, admitted)][-_MAX_CANDIDATES:]

        fresh, waiting = np.split(admitted, [MAX_COLUMNS - len(self)])
        stale = np.flatnonzero(self.last_seen < self.lessons - _STALE_AFTER)[: len(waiting)]
        self.keys = np.concatenate([self.keys, fresh])
        self.keys[stale] = waiting[: len(stale)]
        self.order = np.argsort(self.keys)
        for name in ("count", "mean", "variance", "last_seen"):
            grown = np.pad(getattr(self, name), (0, len(fresh)))
            grown[stale] = 0
            setattr(self, name, grown)
        self._place(np.isin(fresh, extra_keys))
        self._derive()

    def _place(self, are_extra: Mask) -> None:
        """Make dense those of the newest columns for which there is room."""
        new = len(self.is_extra) + np.arange(len(are_extra))
        self.is_extra = np.append(self.is_extra, are_extra)
        extras = int(self.is_extra[self.dense].sum())
        ordinary = new[~are_extra][: DENSE_FIELDS - (len(self.dense) - extras)]
        room = max(DENSE_FIELDS - len(self.dense) - len(ordinary), _DENSE_EXTRAS - extras, 0)
        self.dense = np.append(self.dense, np.union1d(ordinary, new[are_extra][:room]))
        self.overflow = np.setdiff1d(np.arange(len(self)), self.dense)


def widened(table: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Pad an older table with NaN for the columns that have appeared since."""
    extra = width - table.shape[1]
    return np.pad(table, ((0, 0), (0, extra)), constant_values=np.nan) if extra else table


def _asinh(table: NDArray[np.float32]) -> Floats:
    """The same as numpy's `arcsinh` to ten digits, in half the time on a large table."""
    sizes = np.abs(table, dtype=np.float64)
    axes: Floats = np.square(sizes)
    axes += 1
    np.sqrt(axes, out=axes)
    axes += sizes
    np.log(axes, out=axes)
    np.copyto(axes, sizes, where=sizes < _ASINH_IS_LINEAR_BELOW)
    return np.copysign(axes, table, out=axes)
