"""Finds the vectors among the lessons' lists of numbers, and gives each as a table."""

from collections.abc import Collection, Iterator

import numpy as np

from streamcost.events.features import Bag, Floats, Indices, mixed
from streamcost.events.vectors import SURE_LENGTH
from streamcost.model.saved import Saved

MAX_VECTORS = 4
MAX_WIDTH = 512
"""A longer vector is folded onto this many columns, with random signs. Part of the state format."""
_LESSONS_OF_PROOF = 20
"""A short list of numbers is a vector once it has had one length in so many lessons in a row."""
_MOST_CANDIDATES = 64

VectorKey = tuple[int, int]
"""A vector's field and its length."""


class VectorFinder(Saved):
    """Tells vectors from other lists, such as a basket's prices, whose number varies.

    `streaks` has an entry for each candidate: its field, its last length, and the lessons in a row with that.
    """

    SAVED = ("streaks",)

    def __init__(self) -> None:
        self.streaks: list[list[int]] = []

    def new_vectors(self, bag: Bag, known: Collection[VectorKey]) -> list[VectorKey]:
        starts, lengths = _runs(bag)
        streaks, found = {field: (length, count) for field, length, count in self.streaks}, [*known]
        for field, length in zip(bag.keys[starts].tolist(), lengths.tolist(), strict=True):
            if (field, length) in found or len(found) == MAX_VECTORS:
                continue
            last, count = streaks.pop(field, (length, 0))
            if (count := 1 + count * (last == length)) >= _LESSONS_OF_PROOF or length >= SURE_LENGTH:
                found.append((field, length))
            elif len(streaks) < _MOST_CANDIDATES:
                streaks[field] = length, count
        self.streaks = [[field, *streak] for field, streak in streaks.items()]
        return found[len(known) :]


def vectors_in(bag: Bag, keys: Collection[VectorKey]) -> Iterator[tuple[VectorKey, Indices, Floats]]:
    """For each of these vectors: the rows of the events that have it, and a table of them."""
    starts, lengths = _runs(bag)
    for field, length in keys:
        if len(own := starts[(bag.keys[starts] == field) & (lengths == length)]):
            table = bag.values[own[:, None] + np.arange(length)].astype(float)
            yield (field, length), bag.rows[own], _folded(table)


def _runs(bag: Bag) -> tuple[Indices, Indices]:
    """Where each vector starts among the bag's entries, and its length."""
    starts = np.flatnonzero(np.diff(bag.rows << 32 | bag.keys, prepend=-1))
    return starts, np.diff(starts, append=len(bag.keys))


def _folded(vectors: Floats) -> Floats:
    if (length := vectors.shape[1]) <= MAX_WIDTH:
        return vectors
    signed = np.where(mixed(np.arange(length), 0) & 1, vectors, -vectors)
    padded = np.pad(signed, ((0, 0), (0, -length % MAX_WIDTH)))
    return np.asarray(padded.reshape(len(vectors), -1, MAX_WIDTH).sum(axis=1))
