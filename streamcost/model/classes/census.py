"""The classes that the lessons have shown: their names, how common they are, and what is at stake."""

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats, Indices, Mask
from streamcost.methods.sampling import ImportanceScale
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

MAX_CLASSES = 1_000
WARM_UP = 20_000
"""The number of lessons until which every labelled event passes the gate."""
YOUNG = 100
"""A class always passes until it has so many lessons, and again after it has drifted."""
USUAL_CHANCE, LEAST_CHANCE = 0.15, 0.05
"""The chances of an event that was classed rightly: at the mean importance, and at the least."""

_RECENT_LESSONS, _RECENT_LESSONS_A_CLASS = 100, 5
"""The recent shares are taken over the first, plus the second for each class."""
_WEIGHT_MEMORY = 2_000
_PSEUDO_LESSONS = 0.5

ClassKeys = NDArray[np.int32]


class Census(Saved):
    """The classes in order of first appearance, which is the order of the model's columns.

    `totals` and `recent` hold their weights over a long and a short memory, and `lessons` the number of
    their lessons, less what has been forgotten. `version` counts all lessons.
    """

    SAVED = ("keys", "names", "totals", "recent", "lessons", "mean_weight", "scale", "version")

    def __init__(self) -> None:
        self.keys: ClassKeys = np.empty(0, np.int32)
        self.names: list[str] = []
        self.totals, self.recent, self.lessons = np.empty(0), np.empty(0), np.empty(0)
        self.mean_weight, self.version = 1.0, 0
        self.scale = ImportanceScale()

    def __len__(self) -> int:
        return len(self.keys)

    def columns_of(self, keys: ClassKeys) -> Indices:
        """The column of each class, or -1 if it has none."""
        if not len(self):
            return np.full(len(keys), -1)
        order = self.keys.argsort()
        columns = order.take(self.keys[order].searchsorted(keys), mode="clip")
        return np.where(self.keys[columns] == keys, columns, -1)

    def learn(self, lessons: Lessons) -> tuple[Indices, Targets]:
        """Count a batch. Return the rows of those whose class has room, and their targets."""
        keys = lessons.rows["class"]
        new = list(dict.fromkeys(keys[self.columns_of(keys) < 0].tolist()))[: MAX_CLASSES - len(self)]
        self.keys = np.append(self.keys, np.array(new, np.int32))
        self.names = [*self.names, *(lessons.names[key] for key in new)]
        self.version += len(lessons)
        share = min(len(lessons) / min(self.version, _WEIGHT_MEMORY), 1.0)
        self.mean_weight += share * (float(lessons.weights.mean()) - self.mean_weight)
        self.scale.update(np.zeros(len(lessons)), lessons.importances, lessons.weights)

        rows = np.flatnonzero((columns := self.columns_of(keys)) >= 0)
        targets = Targets(columns[rows], lessons.weights[rows] / self.mean_weight, len(self))
        kept = np.exp(-len(rows) / (_RECENT_LESSONS + _RECENT_LESSONS_A_CLASS * len(self)))
        self.totals = padded(self.totals, len(self)) + targets.totals
        self.recent = padded(self.recent, len(self)) * kept + targets.totals
        self.lessons = padded(self.lessons, len(self)) + np.bincount(targets.columns, minlength=len(self))
        return rows, targets

    def forget(self, kept: Floats) -> None:
        """Keep only this share of each class's lessons. How common they are changes by the largest."""
        self.lessons, self.totals = self.lessons * kept, self.totals * kept.max()

    @property
    def shares(self) -> Floats:
        """How common each class is."""
        return _shares(self.totals + _PSEUDO_LESSONS)

    @property
    def votes(self) -> Floats:
        """Three votes that hold for every event: how common each class is, was of late, and is young."""
        shares = self.shares
        recent = _shares(self.recent + _PSEUDO_LESSONS * len(self) * shares)
        return np.array([np.log(shares), np.log(recent / shares), (1 + self.lessons) ** -0.5])

    def chances(self, keys: ClassKeys, importances: Floats, were_right: Mask) -> Floats:
        """The probability that each newly labelled event passes the gate.

        It is importance / Z, where Z is the mean importance over `USUAL_CHANCE`. A mistake and a young class
        always pass, and a class that is rarer than the average passes so many times as often.
        """
        if not len(self):
            return np.ones(len(keys))
        columns = self.columns_of(keys)
        rarity = 1 / (len(self) * self.shares[columns])
        by_cost = USUAL_CHANCE * self.scale.ratios(importances)
        by_rarity = np.where(rarity > 1, USUAL_CHANCE * rarity, 0.0)
        floor = max(LEAST_CHANCE, (WARM_UP / (self.version + 1)) ** 2)
        chances = np.maximum(np.maximum(by_cost, by_rarity), floor).clip(max=1.0)
        return np.where(were_right & (columns >= 0) & (self.lessons[columns] >= YOUNG), chances, 1.0)


def _shares(totals: Floats) -> Floats:
    return np.asarray(totals / totals.sum())
