"""Word weighting: document frequencies by class, in a hash table of fixed size."""

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Bag, Keys
from streamcost.events.text import is_word
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Saved

SLOTS = 2**19
"""Words and other tokens are hashed into this many slots. Part of the state format."""
PAIR_VALUE = 0.5
"""The weight of a word pair relative to a single word. Part of the state format."""
LOG_RATIO_BOOST = 4.0
"""How much more a word counts for each unit of its absolute log-ratio. Part of the state format."""
_DOCUMENTS_FOR_COMMON_WORDS = 300
"""A cautious vocabulary gives a word that is in every text half of its weight after so many lessons."""
_SMOOTHING = 2.0
"""The pseudo-count added to each class of a word."""
_MEMORY = 50_000
"""A class's counts are halved when they cover more lessons than this."""

Floats32 = NDArray[np.float32]


def slots(keys: Keys) -> NDArray[np.intp]:
    return (keys & (SLOTS - 1)).astype(np.intp)


class Vocabulary(Saved):
    """By class, the number of lessons that held each word (`counts`) and of all lessons (`documents`)."""

    SAVED = ("counts", "documents", "is_cautious")

    def __init__(self) -> None:
        self.counts = np.zeros((SLOTS, 2), np.float32)
        self.documents = np.zeros(2)
        self.is_cautious = False
        """Whether the commonest words count less at first. With few lessons, rare words hardly outweigh them,
        and through them each lesson moves the scores of all texts."""

    def weigh(self, words: Bag) -> Bag:
        """TF-IDF of unit norm. Words that separate the classes are boosted, which helps a young model."""
        if not len(words.keys):
            return words
        counts = self.counts.take(slots(words.keys), axis=0)
        documents = self.documents.sum() + 2
        idf = np.log(np.float32(documents) / (counts[:, 0] + counts[:, 1] + 1))
        least_idf = documents / (documents + _DOCUMENTS_FOR_COMMON_WORDS) if self.is_cautious else 1
        values = (
            np.log1p(words.values)
            * (np.float32(least_idf) + np.maximum(idf, 0))
            * (1 + LOG_RATIO_BOOST * abs(self._log_ratio(counts)))
        )
        values *= np.float32(PAIR_VALUE) + np.float32(1 - PAIR_VALUE) * is_word(words.keys)
        return words.with_values(
            values / words.spread(np.sqrt(words.sums(values * values)).astype(np.float32))
        )

    def log_ratio(self, keys: Keys) -> Floats32:
        """The smoothed log-ratio of each word's frequency in positives to that in negatives."""
        return self._log_ratio(self.counts.take(slots(keys), axis=0))

    def learn(self, lessons: Lessons) -> None:
        words = lessons.features.words
        if not len(words.keys):
            return
        np.add.at(
            self.counts.reshape(-1), 2 * slots(words.keys) + words.spread(lessons.labels), np.float32(1)
        )
        self.documents += np.bincount(lessons.labels, minlength=2)
        for label in np.flatnonzero(self.documents > _MEMORY):
            self.counts[:, label] /= 2
            self.documents[label] /= 2

    def _log_ratio(self, counts: Floats32) -> Floats32:
        negative, positive = ((self.documents.min() + 1) / (self.documents + 1)).tolist()
        ratios = (counts[:, 1] * positive + _SMOOTHING) / (counts[:, 0] * negative + _SMOOTHING)
        return np.asarray(np.log(ratios))
