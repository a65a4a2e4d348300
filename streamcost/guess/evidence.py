"""Measures how a group of the sampled events differs from the others."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Mask
from streamcost.guess.profile import ColumnProfile

MAX_OPTIONS = 8
"""A column with more values holds no decision or status."""
SURE_Z = 3.0
"""So many standard errors are not chance."""
_DOCUMENTS_READ, _CHARACTERS_READ = 1_000, 600


class Separation(NamedTuple):
    """How far a number tells one group from another."""

    auc: float
    z: float
    """The AUC's distance from chance, in standard errors; positive if the first group is higher."""


def separation(numbers: NDArray[np.float64], one: Mask, other: Mask) -> Separation:
    """The Mann-Whitney test, without the missing numbers."""
    known = np.isfinite(numbers)
    ones, others = numbers[one & known], np.sort(numbers[other & known])
    if not (len(ones) and len(others)):
        return Separation(0.5, 0.0)
    below = others.searchsorted(ones, "left") + others.searchsorted(ones, "right")
    auc = float(below.mean() / (2 * len(others)))
    error = math.sqrt((len(ones) + len(others) + 1) / (12 * len(ones) * len(others)))
    return Separation(auc, (auc - 0.5) / error)


def text_signal(texts: Sequence[ColumnProfile], column: ColumnProfile) -> float:
    """How surely the texts predict a column's commonest value: a z, by each word's other documents."""
    filled = [row for row, text in enumerate(column.texts) if text]
    rows = filled[:: math.ceil(len(filled) / _DOCUMENTS_READ)]
    documents = [
        {w for text in texts for w in text.texts[row][:_CHARACTERS_READ].lower().split()} for row in rows
    ]
    commonest = column.counts.most_common(1)[0][0]
    classes = [column.texts[row] == commonest for row in rows]
    share = sum(classes) / len(classes)
    seen = Counter(word for words in documents for word in words)
    hits = Counter(word for words, hit in zip(documents, classes, strict=True) if hit for word in words)
    scores = [
        sum((hits[word] - hit - share * (seen[word] - 1)) / seen[word] for word in sorted(words))
        for words, hit in zip(documents, classes, strict=True)
    ]
    return separation(np.array(scores, float), np.array(classes), ~np.array(classes)).z


def mask_of(rows: Iterable[int], size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[list(rows)] = True
    return mask


def rows_by_value(column: ColumnProfile) -> dict[str, Mask]:
    """The rows of each value of a column with few values; nothing for any other column."""
    if not 0 < len(column.counts) <= MAX_OPTIONS:
        return {}
    texts = np.array(column.texts, object)
    return {text: texts == text for text in column.counts}


def quantities(columns: Sequence[ColumnProfile]) -> Iterator[tuple[ColumnProfile, NDArray[np.float64]]]:
    """The columns that may be a score, with their numbers. A sorted one is a time or a row's number."""
    for column in columns:
        if column.is_numeric and len(column.counts) > MAX_OPTIONS and not column.is_sorted:
            yield column, np.array(column.numbers)
