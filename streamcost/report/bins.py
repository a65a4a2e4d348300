"""Weighted histograms over a range that is not known in advance, in bounded memory."""

from collections.abc import Mapping

import numpy as np

from streamcost.events.features import Floats, Indices

Columns = dict[str, Floats]

_MAX_BINS = 1_000


class Bins:
    """A sparse histogram of several named sums, whose bin width doubles when over `limit` bins are in use.

    Empty bins are not stored, so an outlier takes up only one.

    >>> bins = Bins(width=1, limit=3)
    >>> bins.add(np.array([0, 1, 2, 3, 1e9]), {"events": np.ones(5)})
    >>> bins.starts.tolist(), bins.sums["events"].tolist()
    ([0.0, 2.0, 1000000000.0], [2.0, 2.0, 1.0])
    """

    def __init__(self, width: float, limit: int = _MAX_BINS) -> None:
        self.width, self._limit = width, limit
        self.starts: Floats = np.empty(0)
        self.sums: Columns = {}

    def add(self, positions: Floats, columns: Mapping[str, Floats]) -> None:
        positions = np.concatenate([self.starts, positions])
        while len(keys := np.unique(np.floor(positions / self.width))) > self._limit:
            self.width *= 2
        self.starts = keys * self.width
        rows = np.searchsorted(keys, np.floor(positions / self.width))
        self.sums = {
            name: np.bincount(rows, np.concatenate([self.sums.get(name, ()), values]), len(keys)).astype(
                float
            )
            for name, values in columns.items()
        }


def grouped(sums: Columns, by: Floats, count: int) -> tuple[Indices, Columns]:
    """Neighbouring bins joined into at most `count` groups with about the same sum of `by`.

    Returns the index of each group's first bin, and the groups' sums.
    """
    middles = np.maximum.accumulate(np.cumsum(by) - by / 2)
    groups = np.searchsorted(np.linspace(0, by.sum(), count + 1)[1:-1], middles)
    firsts = np.unique(groups, return_index=True)[1]
    return firsts, {name: np.add.reduceat(values, firsts) for name, values in sums.items()}
