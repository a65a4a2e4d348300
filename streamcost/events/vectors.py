"""Vectors: lists of numbers in which each position has a meaning, such as embeddings."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import LARGEST, Bag

SURE_LENGTH = 65
"""A list of at least so many numbers is a vector and nothing else. A shorter one may be a basket."""
_LONGEST = 8_192
"""Only so much of a vector is read."""

Vector = NDArray[np.float32]


def vector_of(items: list[Any]) -> Vector | None:
    """The list as a vector, if it may be one. A few whole numbers are more likely codes.

    >>> vector_of([0.5, 1]), vector_of([4711, 815]), vector_of([0.5, "red"])
    (array([0.5, 1. ], dtype=float32), None, None)
    """
    kinds = set(map(type, items := items[:_LONGEST]))
    if len(items) > 1 and kinds <= {float, int} and (float in kinds or len(items) >= SURE_LENGTH):
        with suppress(OverflowError):
            if np.isfinite(numbers := np.array(items, float)).all():
                return numbers.clip(-LARGEST, LARGEST).astype(np.float32)
    return None


def vector_bag(events: int, vectors: Sequence[tuple[int, int, Vector]]) -> Bag:
    """A bag of vectors, each of which comes with its event's row and its field's key."""
    if not vectors:
        return Bag.empty(events)
    rows, fields, values = zip(*vectors, strict=True)
    sizes = list(map(len, values))
    keys = np.array(fields, np.uint32).repeat(sizes)
    return Bag.of_unsorted(events, np.repeat(rows, sizes), keys, np.concatenate(values))
