"""Turns the parts and shapes of strings into columns, for the fields that have many values.

Parts get no tokens. One value has many that say the same, and together they would outweigh a text's words.
"""

from typing import Self

import numpy as np

from streamcost.events.features import Bag, Keys, Mask, mixed
from streamcost.events.parts import SHAPE_BIT
from streamcost.model.categories import Categories
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

MANY_VALUES = 32
"""A field's parts count once it has shown so many values. With fewer, each is soon known by itself."""

_MAX_NEW_VALUES = 20_000
_COLUMN_KEYS = np.arange(16, 22)
"""Mixed with a field's key to name the columns of its parts. Part of the state format."""


def part_columns(fields: Keys) -> Keys:
    """The keys of the columns that the parts of each field give, in a row for each."""
    return mixed(fields[:, None], _COLUMN_KEYS)


class Parts(Saved):
    """Weighted counts by class for the parts and shapes of strings.

    They have a table of their own, since they are many and would crowd out whole values. `varied` holds the
    keys of the fields with many values, and `new_values` a field's key for each value that another has shown.
    """

    SAVED = ("counts", "varied", "new_values")

    def __init__(self) -> None:
        self.counts = Categories()
        self.varied: Keys = np.empty(0, np.uint32)
        self.new_values: Keys = np.empty(0, np.uint32)

    def frozen(self) -> Self:
        """The copy for scoring. Until a field is varied, nothing reads the counts."""
        return frozen_copy(self, counts=self.counts.frozen() if len(self.varied) else None)

    def statistics(self, parts: Bag) -> Bag:
        """For each varied field's parts and shapes: the highest risk, the lowest, and how common they are."""
        if not len((parts := self.of_varied(parts)).keys):
            return Bag.empty(len(parts))
        is_first = np.append(True, (parts.keys[1:] != parts.keys[:-1]) | (parts.rows[1:] != parts.rows[:-1]))
        firsts, is_shape = np.flatnonzero(is_first), (parts.values & SHAPE_BIT).astype(bool)
        kinds = np.array([~is_shape, is_shape])
        risks, frequencies = self.counts.risks_and_frequencies(parts)
        risks = np.where(kinds, risks, np.nan)
        sizes = np.add.reduceat(kinds, firsts, axis=1, dtype=np.float64)
        familiarity = np.add.reduceat(kinds * np.log1p(frequencies), firsts, axis=1) / sizes.clip(1)
        extremes = [pick.reduceat(risks, firsts, axis=1) for pick in (np.fmax, np.fmin)]
        table = np.concatenate([*extremes, familiarity]).T.astype(np.float32)
        offsets = len(_COLUMN_KEYS) * firsts.searchsorted(parts.offsets)
        return Bag(offsets, part_columns(parts.keys[firsts]).ravel(), table.ravel())

    def learn(self, lessons: Lessons, wholes: Categories) -> None:
        """Count the lessons' parts. `wholes` has the whole values, and has yet to learn these."""
        parts, values = lessons.features.parts, lessons.features.categories
        self.counts.learn(parts, lessons)
        if len(others := np.unique(parts.keys[~self._are_varied(parts.keys)])):
            is_new = np.isin(values.keys, others) & ~wholes.knows(values)
            distinct = np.unique(values.keys[is_new].astype(np.uint64) << 32 | values.values[is_new])
            seen = np.append(self.new_values, (distinct >> 32).astype(np.uint32))
            fields, counts = np.unique(seen, return_counts=True)
            self.varied = np.union1d(self.varied, fields[counts >= MANY_VALUES])[:_MAX_NEW_VALUES]
            self.new_values = seen[~np.isin(seen, self.varied)][-_MAX_NEW_VALUES:]

    def of_varied(self, parts: Bag) -> Bag:
        """The entries of the fields with many values."""
        if not len(self.varied):
            return Bag.empty(len(parts), np.uint32)
        return parts.where(self._are_varied(parts.keys))

    def _are_varied(self, fields: Keys) -> Mask:
        if not len(self.varied):
            return np.zeros(len(fields), bool)
        return np.asarray(self.varied.take(self.varied.searchsorted(fields), mode="clip") == fields)
