"""The table of entities: a row of fixed size for each, found by its hash."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Hashes, Indices
from streamcost.history.index import UNKNOWN, HashIndex

Rows = NDArray[Any]
"""An array of the dtype that `row_dtype` gives."""

_GROWTH, _FEWEST_ROWS = 1 + 1 / 64, 1_024
_SHARE_FORGOTTEN_AT_ONCE = 1 / 64
"""The share evicted at once. Finding the longest idle takes a pass over all rows, so many go together."""
_PLACE = np.dtype([("time", "<f8"), ("point", "<f4", (3,))])
"""An entity's last place, on the unit sphere. The centre stands for none."""


def row_dtype(sums: int, places: int = 0, *, has_pairs: bool = False) -> np.dtype[Any]:
    """The dtype of an entity's row, given the length of each aggregate. Part of the state format."""
    return np.dtype(
        [
            ("entity", "<u8"),  # 0 in a row that is free.
            *([("first_member", "<u8")] if has_pairs else []),  # See `Plan.entities`.
            ("first", "<f8"),  # The earliest and latest time of its events. The sums are as of the latest.
            ("last", "<f8"),
            ("touched", "<i8"),  # The history's count of events at its last one.
            ("kind", "<u4"),
            ("sums", "<f4", (sums,)),
            *([("places", _PLACE, (places,))] if places else []),
        ]
    )


def has_pairs(rows: Rows) -> bool:
    """Whether the rows have the column that only pairs need."""
    return "first_member" in (rows.dtype.names or ())


class EntityTable:
    """The entities' rows in one array, with a hash index and eviction of the longest idle."""

    def __init__(self, rows: Rows) -> None:
        """Take ownership of `rows`, without a copy."""
        self.rows = rows
        self.changed = np.zeros(len(rows), bool)
        """For each row, whether it differs from what is stored."""
        self._free = np.flatnonzero(rows["entity"] == 0)
        self._index = HashIndex(rows["entity"])
        self._blank = np.zeros(1, rows.dtype)
        self._blank["first"], self._blank["last"] = np.inf, -np.inf

    def __len__(self) -> int:
        return len(self.rows) - len(self._free)

    def get(self, entities: Hashes) -> tuple[Indices, Rows]:
        """The places of distinct entities, and copies of their rows. An unknown one gets a blank row."""
        places = self._index.find(entities, self.rows["entity"])
        rows = self.rows.take(places) if len(self.rows) else np.zeros(len(entities), self.rows.dtype)
        rows.put((places == UNKNOWN).nonzero()[0], self._blank)
        rows["entity"] = entities
        return places, rows

    def put(self, places: Indices, rows: Rows) -> None:
        new = np.flatnonzero(places == UNKNOWN)
        places[new] = self._take_free(len(new))
        self.rows.put(places, rows)
        self.changed[places] = True
        if len(new):
            self._index.add(places[new], self.rows["entity"])

    def shrink_to(self, most: int) -> int:
        """If there are more entities than that, forget the longest idle. Returns how many."""
        if len(self) <= most:
            return 0
        used, touched = self.rows["entity"] != 0, self.rows["touched"]
        excess = len(self) - most + int(most * _SHARE_FORGOTTEN_AT_ONCE)
        latest = np.partition(touched[used], excess - 1)[excess - 1]
        return self.remove(np.flatnonzero(used & (touched <= latest)))

    def remove(self, places: Indices) -> int:
        self.rows[places], self.changed[places] = 0, True
        self._free = np.concatenate([self._free, places])
        return len(places)

    def _take_free(self, count: int) -> Indices:
        if count > len(self._free):
            size = len(self.rows)
            larger = max(int(_GROWTH * size), size + count, size + _FEWEST_ROWS)
            # In place, since a copy would double the memory. No view of either array outlives a call.
            self.rows.resize(larger, refcheck=False)
            self.changed.resize(larger, refcheck=False)
            self._free = np.concatenate([self._free, np.arange(size, larger)])
        places, self._free = self._free[:count], self._free[count:]
        return places
