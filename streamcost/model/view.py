"""Features in the forms that the voters want."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Features, Floats, key_of
from streamcost.model.categories import Categories
from streamcost.model.columns import CLIP, Columns
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved
from streamcost.model.vocabulary import Vocabulary

DENSE_COLUMNS = 128
"""How many columns enter work that is quadratic in their number. The rest join the tokens."""
CATEGORY_VALUE = 0.2
"""A category's size among the tokens, where all words together have the length 1."""

_IMPORTANCE_KEYS = np.array([key_of("\0loss"), key_of("\0gain")], np.uint32).tobytes()


@dataclass
class View:
    raw: NDArray[np.float32]
    """Every column as it came, NaN where missing."""
    axes: Floats
    """The same on fixed axes, clipped, the mean where missing."""
    dense: Floats
    """The first columns, standardised."""
    words: Bag
    """Weighted, of unit length."""
    tokens: Bag
    """All that is not in `dense`: words, categories, and further columns."""
    class_importances: Floats
    """The importance under label 0 and under label 1."""

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def log_cost_ratio(self) -> Floats:
        """By how much the costs favour flagging: flag when this and the log-odds add up to over 0."""
        loss, gain = self.class_importances.T
        floor = 1e-3 * np.maximum(abs(loss), abs(gain)) + 1e-300
        return np.asarray(np.log(np.maximum(gain, floor) / np.maximum(loss, floor)))


class Encoder(Saved):
    SAVED = ("columns", "categories", "vocabulary")

    def __init__(self) -> None:
        self.columns = Columns()
        self.categories = Categories()
        self.vocabulary = Vocabulary()

    def with_category_stats(self, features: Features) -> Features:
        """Note what is known of the categories now.

        It is kept with the event and learned from as it was. By the time a late label comes, the table
        knows the event's neighbours in time, and voters would learn to trust it more than it deserves.
        """
        return features._replace(category_stats=self.categories.describe(features.categories))

    def view(self, features: Features, class_importances: Floats) -> View:
        raw = self.columns.table(features.numbers, features.category_stats, _as_numbers(class_importances))
        axes = self.columns.axes(raw)
        np.copyto(axes, self.columns.mean, where=np.isnan(axes))
        scaled = axes - self.columns.mean
        scaled /= self.columns.deviation
        scaled.clip(-CLIP, CLIP, out=scaled)
        words = self.vocabulary.weigh(features.words)
        common = self.categories.tokens(features.categories, CATEGORY_VALUE)
        tokens = _side_by_side(words, common, self._further(scaled))
        return View(
            raw, axes, np.ascontiguousarray(scaled[:, :DENSE_COLUMNS]), words, tokens, class_importances
        )

    def learn(self, lessons: Lessons) -> View:
        """Returns the lessons' view, in which no word's weight knows these labels yet."""
        features, class_importances = lessons.features, lessons.rows["class_importances"]
        self.columns.learn(features.numbers, features.category_stats, _as_numbers(class_importances))
        view = self.view(features, class_importances)
        self.categories.learn(lessons)
        self.vocabulary.learn(lessons)
        return view

    def _further(self, scaled: Floats) -> Bag:
        further = scaled[:, DENSE_COLUMNS:]
        if not further.size:
            return Bag.empty(len(scaled))
        keys = np.tile(self.columns.keys[DENSE_COLUMNS:], len(further))
        values = further.ravel() / np.sqrt(max(further.shape[1], 100) * 10)
        return Bag(np.arange(len(further) + 1) * further.shape[1], keys, values)


def _as_numbers(class_importances: Floats) -> Bag:
    keys = np.frombuffer(_IMPORTANCE_KEYS * len(class_importances), np.uint32)
    return Bag(np.arange(len(class_importances) + 1) * 2, keys, class_importances.ravel())


def _side_by_side(*bags: Bag) -> Bag:
    filled = [bag for bag in bags if len(bag.keys)]
    if len(filled) < 2:
        return filled[0] if filled else bags[0]
    rows, keys, values = map(np.concatenate, zip(*((b.rows, b.keys, b.values) for b in filled), strict=True))
    order = np.argsort(rows, kind="stable")
    return Bag.of_rows(len(bags[0]), rows[order], keys[order], values[order])
