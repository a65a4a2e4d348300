"""Feature encoding: turns extracted features into the matrices and sparse tokens that voters take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamcost.events.derived import DAY_OF_WEEK
from streamcost.events.features import Bag, Features, Floats, Mask, key_of, mixed
from streamcost.model.categories import PART_OF_A_VALUE, Categories
from streamcost.model.columns import CLIP, DENSE_FIELDS, Columns
from streamcost.model.freezing import frozen_copy
from streamcost.model.lessons import Lessons
from streamcost.model.parts import Parts, part_columns
from streamcost.model.saved import Saved, Snapshot
from streamcost.model.vocabulary import Vocabulary

CATEGORY_VALUE = 0.2
"""The value of a category's token, where an event's words have unit norm. Part of the state format."""

_IMPORTANCE_KEYS = np.array([key_of("\0loss"), key_of("\0gain")], np.uint32)
"""The two importances are numeric features too, under these keys. Part of the state format."""
_BLANK_KEYS = np.array([4, 5], np.uint32)
"""Mixed with a field's key for the tokens that say it is blank, or filled. Part of the state format."""
_OVERFLOW_MIN_COLUMNS, _OVERFLOW_SHRINK = 100, 10
"""Columns that become tokens are scaled to a joint squared norm of about 1 / `_OVERFLOW_SHRINK`, or less
if they are fewer than `_OVERFLOW_MIN_COLUMNS`. Part of the state format."""
_MIN_COST_RATIO = 1e-3
"""Keeps the log of the importances' ratio finite where one is zero or negative."""
_TINY = 1e-300


@dataclass
class View:
    """A batch of events, encoded in each of the forms that some voter needs."""

    raw: NDArray[np.float32]
    """Every column as it came, NaN where missing."""
    axes: Floats
    """The dense columns after asinh and clipping, with the column's mean where missing.

    The ordinary columns for which there is no room are added onto them."""
    dense: Floats
    """The dense columns, standardised."""
    words: Bag
    """TF-IDF vectors of unit norm."""
    tokens: Bag
    """The sparse features: words, common categories, blanks, and the columns that `dense` has no room for.

    All are float32, or an event's rounding would depend on which kinds the others in its batch have."""
    vectors: Bag
    class_importances: Floats
    """The importance under label 0 and under label 1."""

    def __len__(self) -> int:
        return len(self.raw)

    @cached_property
    def log_cost_ratio(self) -> Floats:
        return log_cost_ratio(self.class_importances)


def log_cost_ratio(class_importances: Floats) -> Floats:
    """log(importance under 1 / importance under 0). Flagging pays when this plus the log-odds is > 0."""
    sizes = abs(class_importances)
    floor = _MIN_COST_RATIO * np.maximum(sizes[:, :1], sizes[:, 1:]) + _TINY
    floored = np.maximum(class_importances, floor)
    return np.asarray(np.log(floored[:, 1] / floored[:, 0]))


class Encoder(Saved):
    """The learned preprocessing: scaling of numbers, statistics of categories and weights of words."""

    SAVED = ("columns", "categories", "parts", "vocabulary")

    def __init__(self) -> None:
        self.columns = Columns()
        self.categories = Categories()
        self.parts = Parts()
        self.vocabulary = Vocabulary()

    def frozen(self) -> Self:
        return frozen_copy(
            self,
            columns=frozen_copy(self.columns, candidates=None),
            categories=self.categories.frozen(),
            parts=self.parts.frozen(),
        )

    def restore(self, state: Snapshot) -> None:
        """Formats 1 and 2 have no parts."""
        super().restore(state if "parts" in state else state | {"parts": Parts().snapshot()})

    def forget(self, keep: float) -> None:
        """Scale down the counts of categories and of their parts."""
        self.categories.forget(keep)
        self.parts.counts.forget(keep)

    def erase(self, is_named: Callable[[NDArray[Any]], Mask]) -> None:
        """Erase the named categories, and those of their parts that are not common among others."""
        wholes, parts = self.categories, self.parts.counts
        named = is_named(wholes.owners)
        parts.erase_unshared(is_named(parts.owners | np.uint64(PART_OF_A_VALUE)), wholes.events[named].sum())
        wholes.erase(named)

    def with_category_stats(self, features: Features) -> Features:
        """Attach the categories' current statistics to the features.

        They are stored with the event, and it is learned with them. By the time a late label comes, the
        table includes the event's neighbours in time, and that leak would make voters overrate it.
        """
        stats = self.categories.statistics(features.categories)
        if len(features.parts.keys):
            stats = Bag.side_by_side(stats, self.parts.statistics(features.parts))
        return features._replace(category_stats=stats)

    def view(self, features: Features, class_importances: Floats) -> View:
        raw = self.columns.table(*features.numeric, Bag.of_table(_IMPORTANCE_KEYS, class_importances))
        return self._view(raw, features, class_importances)

    def _view(self, raw: NDArray[np.float32], features: Features, class_importances: Floats) -> View:
        columns = self.columns
        axes = columns.axes(raw)
        np.copyto(axes, columns.mean, where=np.isnan(axes))
        scaled = axes - columns.mean
        scaled /= columns.deviation
        np.minimum(np.maximum(scaled, -CLIP, out=scaled), CLIP, out=scaled)
        words = self.vocabulary.weigh(features.words)
        tokens = [words, self.categories.tokens(features.categories, CATEGORY_VALUE), self._blank_tokens(raw)]
        if len(columns.overflow):
            tokens.append(self._overflow_tokens(scaled))
            axes, scaled = self._folded(axes), scaled.take(columns.dense, axis=1)
        return View(raw, axes, scaled, words, Bag.side_by_side(*tokens), features.vectors, class_importances)

    def learn(self, lessons: Lessons, *, with_weekdays: bool) -> View:
        """Update the encoding, and return the lessons' view from before their labels reach word weights."""
        features, class_importances = lessons.features, lessons.rows["class_importances"]
        derived = features.derived
        if not with_weekdays:
            derived = derived.where(derived.keys != DAY_OF_WEEK)
        bags = (
            *features._replace(derived=derived).numeric,
            Bag.of_table(_IMPORTANCE_KEYS, class_importances),
        )
        raw = self.columns.learn(
            bags, lambda: np.append(features.history.keys, part_columns(self.parts.varied))
        )
        view = (
            self._view(raw, features, class_importances)
            if with_weekdays
            else self.view(features, class_importances)
        )
        if len(features.parts.keys):
            self.parts.learn(lessons, self.categories)
        self.categories.learn(features.categories, lessons)
        self.vocabulary.learn(lessons)
        return view

    def _blank_tokens(self, raw: NDArray[np.float32]) -> Bag:
        """Tokens for blank numbers, since being blank can tell more than a value.

        A column that is mostly blank gets its token where it is filled, so that tokens stay few.
        """
        columns = self.columns
        dense = columns.dense if len(columns.overflow) else slice(None)
        is_mostly_blank = columns.is_mostly_blank[dense]
        rows, unusual = (np.isnan(raw[:, dense]) != is_mostly_blank).nonzero()
        if not len(rows):
            return Bag.empty(len(raw))
        keys = mixed(columns.keys[dense][unusual], _BLANK_KEYS[is_mostly_blank[unusual].astype(int)])
        return Bag.of_rows(len(raw), rows, keys, np.full(len(rows), CATEGORY_VALUE, np.float32))

    def _overflow_tokens(self, scaled: Floats) -> Bag:
        overflow = self.columns.overflow
        shrink = np.sqrt(max(len(overflow), _OVERFLOW_MIN_COLUMNS) * _OVERFLOW_SHRINK)
        return Bag.of_table(
            self.columns.keys[overflow], (scaled.take(overflow, axis=1) / shrink).astype(np.float32)
        )

    def _folded(self, axes: Floats) -> Floats:
        columns = self.columns
        folded, rest = axes.take(columns.dense, axis=1), columns.overflow[~columns.is_extra[columns.overflow]]
        for start in range(0, len(rest), DENSE_FIELDS):
            some = rest[start : start + DENSE_FIELDS]
            folded[:, : len(some)] += axes[:, some]
        return folded
