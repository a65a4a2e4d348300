"""A cheap ranking of an event's features, to pick the few that are worth testing as reasons for a flag."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Keys
from streamcost.model.balance import Balance
from streamcost.model.columns import widened
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved
from streamcost.model.view import Encoder, View

_SAMPLE = 101
"""The lessons of each class from which medians are taken."""
_CATEGORY_SAMPLE = 1_000
_ORDINARY_WEIGHT = 0.9
"""A lesson with less than this share of its class's mean weight passed the gate for being unusual."""
_BASE_SEPARATION = 0.2
"""Added to the gap between the classes' medians, so that a field where they agree can still rank."""


class Salience(Saved):
    """Samples of recent typical lessons, against which a feature is ranked without asking any voter."""

    SAVED = ("samples", "categories")

    def __init__(self, encoder: Encoder, balance: Balance) -> None:
        self._columns, self._vocabulary, self._balance = encoder.columns, encoder.vocabulary, balance
        self.samples = [np.empty((0, 0), np.float32)] * 2
        """The raw columns of the latest ordinary lessons of each class."""
        self.categories = np.empty(0, np.uint64)
        """The latest ordinary negatives' categories: the field's key in the high half, the value's below."""
        self._known_medians: dict[int, NDArray[np.float32]] = {}
        """Only a frozen copy is asked for medians, so they never change."""

    def frozen(self, encoder: Encoder) -> Self:
        """A copy on the frozen `encoder`."""
        return frozen_copy(self, _columns=encoder.columns, _known_medians={})

    def learn(self, view: View, lessons: Lessons) -> None:
        ordinary = (
            lessons.weights >= _ORDINARY_WEIGHT * self._balance.mean_weights[lessons.labels.astype(int)]
        )
        for label in (0, 1):
            own = lessons.labels == label
            sample = widened(self.samples[label], view.raw.shape[1])
            self.samples[label] = np.concatenate([sample, view.raw[own & ordinary]])[-_SAMPLE:]
        if len((bag := lessons.features.categories).keys):
            pairs = (bag.keys.astype(np.uint64) << 32 | bag.values)[(ordinary & ~lessons.labels)[bag.rows]]
            self.categories = np.append(self.categories, pairs)[-_CATEGORY_SAMPLE:]

    def usual_categories(self, fields: Keys) -> Keys:
        """The most common value among negatives in each field, or the placeholder key 0 if there is none."""
        pairs, counts = np.unique(self.categories, return_counts=True)
        pairs = pairs[np.lexsort((counts, pairs >> 32))]
        commonest = pairs[np.diff(pairs >> 32, append=np.uint64(2**32)) != 0]
        usual = dict(zip((commonest >> 32).tolist(), commonest.astype(np.uint32).tolist(), strict=True))
        return np.array([usual.get(field, 0) for field in fields.tolist()], np.uint32)

    def of_numbers(self, keys: Keys, values: NDArray[np.float32]) -> Floats:
        """Each number's distance from the negatives' median, scaled up where the classes' medians differ."""
        columns = self._columns
        negative, positive = self._medians(0), self._medians(1)
        where, deviation = columns.find(keys), np.append(columns.deviation, 1.0)
        gap = np.fmax(np.abs(np.arcsinh(positive) - np.arcsinh(negative)) / deviation, 0)
        distance = np.abs(np.arcsinh(values) - np.arcsinh(negative[where])) / deviation[where]
        unusual = np.where(where < len(columns), np.nan_to_num(distance, nan=1.0), 0.0)
        return np.asarray(unusual * (_BASE_SEPARATION + gap[where]))

    def typical(self, keys: Keys) -> NDArray[np.float32]:
        """The negatives' median in each of these columns."""
        return self._medians(0)[self._columns.find(keys)]

    def of_words(self, keys: Keys) -> NDArray[np.float32]:
        return self._vocabulary.log_ratio(keys)

    def _medians(self, label: int) -> NDArray[np.float32]:
        """A class's median in each column, and then NaN for a field without one."""
        if label not in self._known_medians:
            medians = _medians(widened(self.samples[label], len(self._columns)))
            self._known_medians[label] = np.append(medians, np.float32(np.nan))
        return self._known_medians[label]


def _medians(sample: NDArray[np.float32]) -> NDArray[np.float32]:
    """The lower median of each column; NaN if it is mostly missing.

    It is a value that really occurs, since a tree's output for others is arbitrary.
    """
    if not len(sample):
        return np.full(sample.shape[1], np.nan, np.float32)
    present = (~np.isnan(sample)).sum(axis=0)
    middle = np.sort(sample, axis=0)[np.maximum(present - 1, 0) // 2, np.arange(sample.shape[1])]
    return np.where(2 * present >= len(sample), middle, np.float32(np.nan))
