"""Vectorised scoring of small LightGBM trees, several times as fast on a batch as LightGBM's own.

Every split is tested on every event at once. One that sends an event right rules out the leaves on its left,
and the event's leaf is the leftmost that remains: the QuickScorer of Lucchese and others (2015).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats

MAX_LEAVES = 12
"""The most leaves in a tree. Stored trees are read at this width, so it cannot be lowered.

Part of the state format.
"""
_EVENTS_AT_ONCE = 256
_LOWEST, _HIGHEST = np.float32(-np.inf), np.float32(np.inf)
_GRAIN = 2.0**-40
"""Leaf values are multiples of this, so that their sum is exact, in whatever order it is taken."""
_DEFAULT_LEFT, _KNOWS_MISSING = 2, 8
"""Bits of LightGBM's `decision_type`: missing values go left; NaN was seen in training."""


class _Split(NamedTuple):
    """One node's test. The defaults make a padding node, which rules out nothing."""

    column: int = 0
    threshold: float = 0.0
    missing_goes_right: bool = False
    left_leaves: int = 0
    """A bit mask of the leaves in the left subtree, numbered from the left of the tree."""


Tree = tuple[list[_Split], list[float]]
"""A tree's splits, and its leaf values from left to right, both padded to the largest tree size."""


def trees_of(model: str, count: int | None = None) -> list[Tree]:
    """The first `count` trees of a model's text form, or all."""
    return [_read_tree(text) for text in model.split("\nTree=")[1:][:count]]


class Forest:
    """The trees of LightGBM models as arrays."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        splits = np.array([splits for splits, _ in trees], np.float64).T[..., None]
        self._used, columns = np.unique(splits[0].astype(np.intp), return_inverse=True)
        # Each column is read twice, with its missing values at either end. Many splits make the same test.
        tests = np.stack([columns + len(self._used) * splits[2], _rounded_down(splits[1])]).reshape(2, -1)
        distinct, tests = np.unique(tests, axis=1, return_inverse=True)
        self._tests = tests.reshape(splits.shape[1:3])
        self._columns, self._thresholds = distinct[0].astype(np.intp), distinct[1, :, None].astype(np.float32)
        self._left_leaves = splits[3].astype(np.uint16, order="C")
        self._values = np.round(np.array([values for _, values in trees]) / _GRAIN) * _GRAIN
        self._first_leaves = np.arange(len(trees), dtype=np.uint16)[:, None] * np.uint16(MAX_LEAVES)

    def scores(self, table: NDArray[np.float32]) -> Floats:
        """The sum of the trees for each row."""
        sums = [np.add.reduce(values) for values in self._chunks(table)]
        return np.asarray(sums[0] if len(sums) == 1 else np.concatenate(sums))

    def staged_scores(self, table: NDArray[np.float32]) -> Floats:
        """The running sum over the trees, indexed by the count of trees from 1, and then by row."""
        return np.hstack([values.cumsum(axis=0) for values in self._chunks(table)])

    def _chunks(self, table: NDArray[np.float32]) -> Iterator[Floats]:
        """The leaf values, for as many rows at a time as fit the processor's cache."""
        for start in range(0, len(table), _EVENTS_AT_ONCE):
            yield self._leaf_values(table[start : start + _EVENTS_AT_ONCE])

    def _leaf_values(self, table: NDArray[np.float32]) -> Floats:
        columns = table.T[self._used]
        both = np.concatenate([np.fmax(columns, _LOWEST), np.fmin(columns, _HIGHEST)])
        goes_right = np.negative(both.take(self._columns, axis=0) > self._thresholds, dtype=np.uint16)
        by_split = goes_right.take(self._tests, axis=0)  # By split, then tree, then event.
        by_split &= self._left_leaves
        ruled_out = np.bitwise_or.reduce(by_split)
        leftmost_open = np.bitwise_count(ruled_out & ~(ruled_out + 1))  # The count of trailing ones.
        return np.asarray(self._values.take(leftmost_open + self._first_leaves))


def _read_tree(text: str) -> Tree:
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
        # Where training saw no missing value in a column, LightGBM treats one as 0.
        missing_goes_right = not kind & _DEFAULT_LEFT if kind & _KNOWS_MISSING else threshold < 0
        splits.append(_Split(int(tree["split_feature"][node]), threshold, missing_goes_right, left))
        return left | leaves_under(int(tree["right_child"][node]))

    leaves_under(0 if tree["left_child"] else ~0)
    spare = MAX_LEAVES - len(values)
    return splits + [_Split()] * spare, values + [0.0] * spare


def _rounded_down(thresholds: Floats) -> NDArray[np.float32]:
    """Round down to float32, so that comparing a float32 with the result is exact."""
    nearest = thresholds.clip(max=np.finfo(np.float32).max).astype(np.float32, order="C")
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
