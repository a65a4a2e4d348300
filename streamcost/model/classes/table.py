"""A sparse table of tokens by classes, whose size does not grow with the number of classes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Hashes, Indices, Keys, Mask
from streamcost.model.saved import Saved, Snapshot

MOST_CELLS = 2_500_000
"""A cell takes 16 bytes. Beyond this many, the tokens with the least mass are dropped."""
_KEPT_SHARE = 0.8
"""The share of the most cells that is kept then, which leaves new tokens time to recur."""
_MOST_RECENT_CELLS = 150_000
_CLASS_BITS = 32

Floats32 = NDArray[np.float32]


@dataclass(frozen=True)
class Cells:
    """Cells of the table, sorted by key. They are never changed in place."""

    keys: Hashes
    """The token in the high half, and the class's column in the low."""
    masses: Floats32
    weights: Floats32

    @classmethod
    def of(cls, tokens: Keys, columns: Indices, masses: Floats, weights: Floats) -> "Cells":
        keys = tokens.astype(np.uint64) << _CLASS_BITS | columns.astype(np.uint64)
        return cls(keys, masses.astype(np.float32), weights.astype(np.float32))

    @functools.cached_property
    def index(self) -> tuple[Keys, NDArray[np.int32]]:
        """The distinct tokens, and the offsets of their cells as in a CSR matrix."""
        tokens = (self.keys >> _CLASS_BITS).astype(np.uint32)
        starts = np.flatnonzero(np.append(len(tokens) > 0, tokens[1:] != tokens[:-1]))
        return tokens[starts], np.append(starts, len(tokens)).astype(np.int32)

    def of_chosen_tokens(self, chosen: Mask) -> "Cells":
        """The cells of some tokens of the `index`."""
        keep = chosen.repeat(np.diff(self.index[1]))
        return Cells(self.keys[keep], self.masses[keep], self.weights[keep])

    def plus(self, other: "Cells") -> "Cells":
        if not len(self.keys):
            return other
        places = self.keys.searchsorted(other.keys)
        is_new = self.keys.take(places, mode="clip") != other.keys
        places += is_new.cumsum() - is_new
        is_old = np.ones(len(self.keys) + np.count_nonzero(is_new), bool)
        is_old[places[is_new]] = False
        total = Cells(np.zeros(len(is_old), np.uint64), *np.zeros((2, len(is_old)), np.float32))
        total.keys[is_old], total.masses[is_old], total.weights[is_old] = self.keys, self.masses, self.weights
        total.keys[places] = other.keys
        total.masses[places] += other.masses
        total.weights[places] += other.weights
        return total

    def find(self, tokens: Keys) -> tuple[Indices, Indices]:
        """For each cell of these tokens: the position of its token among them, and its own position."""
        if not len(self.keys):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        known, offsets = self.index
        places = known.searchsorted(tokens)
        found = np.flatnonzero(known.take(places, mode="clip") == tokens)
        starts = offsets[places[found]]
        sizes = offsets[places[found] + 1] - starts
        return found.repeat(sizes), np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)


_NO_CELLS = Cells(np.empty(0, np.uint64), np.empty(0, np.float32), np.empty(0, np.float32))


class TokenTable(Saved):
    """A mass and a weight for each pair of a token and a class that have met.

    The table is the sum of a large part that is `settled` and a small `recent` one, as in a log-structured
    merge tree. A step of learning replaces only the small part.
    """

    def __init__(self) -> None:
        self.settled = self.recent = _NO_CELLS

    def rows(self, tokens: Keys, classes: int) -> tuple[Floats32, Floats32]:
        """The masses and the weights, with a row for each token and a column for each class."""
        masses, weights = np.zeros((2, len(tokens) * classes), np.float32)
        for part in (self.settled, self.recent):
            rows, cells = part.find(tokens)
            places = rows * classes + part.keys[cells].astype(np.uint32)
            masses[places] += part.masses[cells]
            weights[places] += part.weights[cells]
        return masses.reshape(-1, classes), weights.reshape(-1, classes)

    def add(self, cells: Cells) -> None:
        self.recent = self.recent.plus(cells)
        if len(self.recent.keys) > _MOST_RECENT_CELLS:
            self._settle()

    def scale(self, factors: Floats) -> None:
        """Multiply each class's cells by its factor."""

        def scaled(part: Cells) -> Cells:
            each = factors.astype(np.float32)[part.keys.astype(np.uint32)]
            return Cells(part.keys, part.masses * each, part.weights * each)

        self.settled, self.recent = scaled(self.settled), scaled(self.recent)

    def erase(self, is_named: Callable[[Keys], Mask]) -> Keys:
        """Drop the named tokens, and return them."""
        self._settle()
        named = is_named(tokens := self.settled.index[0])
        self.settled = self.settled.of_chosen_tokens(~named)
        return tokens[named]

    def snapshot(self) -> Snapshot:
        parts = {"settled": self.settled, "recent": self.recent}
        return {name: [part.keys, part.masses, part.weights] for name, part in parts.items()}

    def restore(self, state: Snapshot) -> None:
        self.settled, self.recent = Cells(*state["settled"]), Cells(*state["recent"])

    def _settle(self) -> None:
        self.settled, self.recent = self.settled.plus(self.recent), _NO_CELLS
        if len(self.settled.keys) > MOST_CELLS:
            self.settled = _heaviest(self.settled, _KEPT_SHARE * MOST_CELLS)


def _heaviest(cells: Cells, count: float) -> Cells:
    """At most `count` cells, which are all those of the tokens with the most mass."""
    tokens, offsets = cells.index
    order = np.argsort(-np.add.reduceat(cells.masses, offsets[:-1]), kind="stable")
    kept = np.zeros(len(tokens), bool)
    kept[order[np.diff(offsets)[order].cumsum() <= count]] = True
    return cells.of_chosen_tokens(kept)
