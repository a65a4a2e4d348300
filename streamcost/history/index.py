"""A hash index over a column of 64-bit hashes, which takes a few bytes for each and works on arrays."""

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Hashes, Indices

UNKNOWN = -1
_FEWEST_CELLS, _MANY_CELLS = 1_024, 2**22
_SPARSE, _DENSE = (0.15, 0.25), (0.625, 0.8)
"""The share of cells in use when the index is built, at most, and when it has to be built again.

A sparse index takes fewer probes. From `_MANY_CELLS` on, its memory matters more."""
_ADDED_AT_ONCE = 2**18
"""Bounds the memory that building the index takes."""


class HashIndex:
    """An index from hash to row, by open addressing with double hashing.

    A cell holds a row's number, and the row holds its hash.

    Nothing is ever removed. A cell whose row has got another hash is passed over like any collision.
    """

    def __init__(self, column: Hashes) -> None:
        """Rows whose hash is 0 are left out."""
        self._build(column)

    def find(self, hashes: Hashes, column: Hashes) -> Indices:
        """The row of each hash, or UNKNOWN."""
        places, strides = self._first_places(hashes)
        found = self._cells[places].astype(np.int64)
        (pending,) = (found != UNKNOWN).nonzero()
        while len(pending := pending[column[found[pending]] != hashes[pending]]):
            places[pending] = further = (places[pending] + strides[pending]) & len(self._cells) - 1
            found[pending] = rows = self._cells[further]
            pending = pending[rows != UNKNOWN]
        return found

    def add(self, rows: Indices, column: Hashes) -> None:
        """Index rows that have just got their hashes."""
        if len(rows) > self._room:
            self._build(column)
        else:
            self._insert(column[rows], rows)

    def _build(self, column: Hashes) -> None:
        count = np.count_nonzero(column)
        at_first, at_most = _SPARSE if count <= _SPARSE[0] * _MANY_CELLS else _DENSE
        size = 1 << (max(_FEWEST_CELLS, int(count / at_first)) - 1).bit_length()
        self._cells: NDArray[np.int32] = np.empty(size, np.int32)
        self._cells.fill(UNKNOWN)  # Only now that the old cells are freed.
        self._room = int(at_most * size)
        for start in range(0, len(column), _ADDED_AT_ONCE):
            rows = start + np.flatnonzero(column[start : start + _ADDED_AT_ONCE])
            self._insert(column[rows], rows)

    def _insert(self, hashes: Hashes, rows: Indices) -> None:
        self._room -= len(rows)
        places, strides = self._first_places(hashes)
        while len(rows):
            empty = self._cells[places] == UNKNOWN
            self._cells[places[empty]] = rows[empty]
            pending = self._cells[places] != rows  # Of several that want one cell, one gets it.
            rows, strides = rows[pending], strides[pending]
            places = (places[pending] + strides) & len(self._cells) - 1

    def _first_places(self, hashes: Hashes) -> tuple[Indices, Indices]:
        """Each hash's first cell, and its stride, which is odd so that it reaches every cell."""
        return (hashes & len(self._cells) - 1).view(np.int64), (hashes >> 33 | 1).view(np.int64)
