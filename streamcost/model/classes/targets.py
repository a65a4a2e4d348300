"""The answers that the voters for many classes learn from, and two helpers for their arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Indices


class Targets(NamedTuple):
    """The answers of a batch of lessons."""

    columns: Indices
    """The column of each lesson's class."""
    weights: Floats
    """Inverse propensity weights, scaled so that those of the stream's lessons average 1."""
    classes: int
    """The number of classes known, with these."""

    @property
    def totals(self) -> Floats:
        """The weight of each class."""
        return np.asarray(np.bincount(self.columns, self.weights, self.classes), float)

    @property
    def one_hot(self) -> Floats:
        return np.asarray(self.columns[:, None] == np.arange(self.classes), float)

    def take(self, rows: Indices) -> "Targets":
        return Targets(self.columns[rows], self.weights[rows], self.classes)


def padded(array: Floats, *shape: int) -> Floats:
    """The array with zeros after it, for the classes or the columns that have appeared since."""
    if array.shape == shape:
        return array
    return np.pad(array, [(0, new - old) for new, old in zip(shape, array.shape, strict=True)])


def products(rows: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    """rows @ matrix, a row at a time, so that no row's rounding depends on the others."""
    return np.asarray(np.matmul(np.ascontiguousarray(rows)[:, None, :], matrix)[:, 0])
