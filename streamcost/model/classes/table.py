"""A sparse table of tokens by classes, whose size does not grow with the number of classes."""

from collections.abc import Callable
from typing import NamedTuple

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
_LAST_CLASS = 2**_CLASS_BITS - 1

Floats32 = NDArray[np.float32]


class Cells(NamedTuple):
    """Cells of the table, sorted by key. They are never changed in place."""

    keys: Hashes
    """The token in the high half, and the class's column in the low."""
    masses: Floats32
    weights: Floats32

    @classmethod
    def of(cls, tokens: Keys, columns: Indices, masses: Floats, weights: Floats) -> "Cells":
        keys = tokens.astype(np.uint64) << _CLASS_BITS | columns.astype(np.uint64)
        return cls(keys, masses.astype(np.float32), weights.astype(np.float32))

    @property
    def tokens(self) -> Keys:
        return (self.keys >> _CLASS_BITS).astype(np.uint32)

    @property
    def columns(self) -> Keys:
        return self.keys.astype(np.uint32)

    def where(self, keep: Mask | Indices) -> "Cells":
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
        total.keys[is_old], total.masses[is_old], total.weights[is_old] = self
        total.keys[places] = other.keys
        total.masses[places] += other.masses
        total.weights[places] += other.weights
        return total

    def of_tokens(self, tokens: Keys) -> tuple[Indices, "Cells"]:
        """The cells of these tokens, and for each cell the position of its token among them."""
        firsts = tokens.astype(np.uint64) << _CLASS_BITS
        starts = self.keys.searchsorted(firsts)
        sizes = self.keys.searchsorted(firsts | _LAST_CLASS) - starts
        chosen = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
        return np.arange(len(tokens)).repeat(sizes), self.where(chosen)


_NO_CELLS = Cells(np.empty(0, np.uint64), np.empty(0, np.float32), np.empty(0, np.float32))


class TokenTable(Saved):
    """A mass and a weight for each pair of a token and a class that have met.

    The table is the sum of a large part that is `settled` and a small `recent` one, as in a log-structured
    merge tree. A step of learning replaces only the small part, so a shallow copy is a frozen table.
    """

    def __init__(self) -> None:
        self.settled = self.recent = _NO_CELLS

    def rows(self, tokens: Keys, classes: int) -> tuple[Floats32, Floats32]:
        """The masses and the weights, with a row for each token and a column for each class."""
        masses, weights = np.zeros((2, len(tokens) * classes), np.float32)
        for part in (self.settled, self.recent):
            rows, cells = part.of_tokens(tokens)
            places = rows * classes + cells.columns
            masses[places] += cells.masses
            weights[places] += cells.weights
        return masses.reshape(-1, classes), weights.reshape(-1, classes)

    def add(self, cells: Cells) -> None:
        self.recent = self.recent.plus(cells)
        if len(self.recent.keys) > _MOST_RECENT_CELLS:
            self._settle()

    def scale(self, factors: Floats) -> None:
        """Multiply each class's cells by its factor."""

        def scaled(part: Cells) -> Cells:
            each = factors.astype(np.float32)[part.columns]
            return Cells(part.keys, part.masses * each, part.weights * each)

        self.settled, self.recent = scaled(self.settled), scaled(self.recent)

    def erase(self, is_named: Callable[[Keys], Mask]) -> Keys:
        """Drop the named tokens, and return them."""
        self._settle()
        named = is_named(tokens := self.settled.tokens)
        self.settled = self.settled.where(~named)
        return np.unique(tokens[named])

    def snapshot(self) -> Snapshot:
        return {"settled": list(self.settled), "recent": list(self.recent)}

    def restore(self, state: Snapshot) -> None:
        self.settled, self.recent = Cells(*state["settled"]), Cells(*state["recent"])

    def _settle(self) -> None:
        self.settled, self.recent = self.settled.plus(self.recent), _NO_CELLS
        if len(self.settled.keys) > MOST_CELLS:
            self.settled = self.settled.where(_of_heaviest_tokens(self.settled, _KEPT_SHARE * MOST_CELLS))


def _of_heaviest_tokens(cells: Cells, count: float) -> Mask:
    """Mask of at most `count` cells, which are all those of the tokens with the most mass."""
    tokens = cells.tokens
    starts = np.flatnonzero(np.append(True, tokens[1:] != tokens[:-1]))
    sizes = np.diff(starts, append=len(tokens))
    order = np.argsort(-np.add.reduceat(cells.masses, starts), kind="stable")
    kept = np.zeros(len(starts), bool)
    kept[order[sizes[order].cumsum() <= count]] = True
    return kept.repeat(sizes)
