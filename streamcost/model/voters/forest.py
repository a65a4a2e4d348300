"""Small trees as arrays, which score a batch several times as fast as LightGBM walks them.

Every split is tested on every event at once. One that sends an event right rules out the leaves on its left,
and the event's leaf is the leftmost that remains: the QuickScorer of Lucchese and others (2015).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats

MAX_LEAVES = 12
_EVENTS_AT_ONCE = 256
_GRAIN = 2.0**-40
"""Leaf values are multiples of this, so that their sum is exact, in whatever order it is taken."""
_DEFAULT_LEFT, _KNOWS_MISSING = 2, 8
_LEFTMOST_OPEN = np.array([(~bits & (bits + 1)).bit_length() - 1 for bits in range(1 << MAX_LEAVES)])


class _Split(NamedTuple):
    column: int = 0
    threshold: float = 0.0
    missing_goes_right: bool = False
    left_leaves: int = 0
    """A bit for each, counted from the left. With none, the split does nothing."""


class Forest:
    """The sum of the trees of a LightGBM model, given as its text."""

    def __init__(self, model: str) -> None:
        trees = [_read_tree(text) for text in model.split("\nTree=")[1:]]
        splits = np.array([splits for splits, _ in trees], np.float64).T[..., None]
        self._columns = splits[0, ..., 0].astype(np.intp, order="C")
        self._thresholds = _rounded_down(splits[1])
        self._missing_goes_right = splits[2].astype(bool, order="C")
        self._left_leaves = splits[3].astype(np.uint16, order="C")
        self._values = np.round(np.array([values for _, values in trees]) / _GRAIN) * _GRAIN
        self._first_leaves = np.arange(len(trees))[:, None] * MAX_LEAVES

    def scores(self, table: NDArray[np.float32]) -> Floats:
        """A few events at a time, so that the work stays in the processor's cache."""
        starts = range(0, len(table), _EVENTS_AT_ONCE)
        return np.concatenate([self._scores(table[start : start + _EVENTS_AT_ONCE]) for start in starts])

    def _scores(self, table: NDArray[np.float32]) -> Floats:
        tested = table.T.take(self._columns, axis=0)  # By split, then tree, then event.
        right = tested > self._thresholds
        if np.isnan(table).any():
            right |= np.isnan(tested) & self._missing_goes_right
        ruled_out = np.bitwise_or.reduce(right * self._left_leaves)
        return np.asarray(self._values.take(_LEFTMOST_OPEN.take(ruled_out) + self._first_leaves).sum(axis=0))


def _read_tree(text: str) -> tuple[list[_Split], list[float]]:
    """Its splits, and its leaves' values from left to right, both filled up to the largest size."""
    lines = (line.partition("=") for line in text.partition("\n\n")[0].splitlines())
    tree = {name: cells.split() for name, _, cells in lines}
    splits: list[_Split] = []
    values: list[float] = []

    def leaves_under(node: int) -> int:
        if node < 0:
            values.append(float(tree["leaf_value"][~node]))
            return 1 << (len(values) - 1)
        left = leaves_under(int(tree["left_child"][node]))
        threshold, kind = float(tree["threshold"][node]), int(tree["decision_type"][node])
        # A column that was never missing in the fit takes a missing value for 0.
        missing_goes_right = not kind & _DEFAULT_LEFT if kind & _KNOWS_MISSING else threshold < 0
        splits.append(_Split(int(tree["split_feature"][node]), threshold, missing_goes_right, left))
        return left | leaves_under(int(tree["right_child"][node]))

    leaves_under(0 if tree["left_child"] else ~0)
    spare = MAX_LEAVES - len(values)
    return splits + [_Split()] * spare, values + [0.0] * spare


def _rounded_down(thresholds: Floats) -> NDArray[np.float32]:
    """A float32 is above the result exactly when it is above the threshold."""
    nearest = thresholds.clip(max=np.finfo(np.float32).max).astype(np.float32, order="C")
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
