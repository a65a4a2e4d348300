"""Detects target leakage: columns that predict the label too well to be known before the outcome."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from streamcost.guess.profile import ColumnProfile

# With fewer examples, a value could match the label by chance.
_MIN_EXAMPLES = 5
# A leaking column may still disagree with this share of the labels, since some labels are wrong.
_TOLERATED_SHARE = 0.02


def find_leak(column: ColumnProfile, labels: Sequence[int | None]) -> str | None:
    """How the column gives the label away, in words for a warning, or None if it does not."""
    classes = Counter(label for label in labels if label is not None)
    # What is in a basket is known beforehand, however well it predicts.
    if column.is_list or len(classes) < 2 or min(classes.values()) < _MIN_EXAMPLES:
        return None
    rare = min(classes, key=classes.__getitem__)
    rows = [row for row, label in enumerate(labels) if label is not None]
    is_rare = [labels[row] == rare for row in rows]
    texts = [column.texts[row] for row in rows]

    if _rare_rows_identified([bool(text) for text in texts], is_rare) >= max(
        classes[rare] / 2, _MIN_EXAMPLES
    ):
        return "whether it is blank tells the label"
    enough = (1 - _TOLERATED_SHARE) * classes[rare]
    if _rare_rows_identified(texts, is_rare) >= enough:
        return "its values tell the label"
    if column.is_numeric and _best_threshold([column.numbers[row] for row in rows], is_rare) >= enough:
        return "one threshold on it tells the label"
    return None


def follows_from(column: ColumnProfile, labels: Sequence[Hashable]) -> bool:
    """Whether each class has one value in the column, as it has of a coarser class."""
    pairs = Counter((label, text) for label, text in zip(labels, column.texts, strict=True) if label)
    sizes, usual, values = Counter[Hashable](), Counter[Hashable](), Counter[str]()
    for (label, text), count in pairs.items():
        sizes[label] += count
        values[text] += count
        usual[label] = max(usual[label], count)
    if column.is_list or sizes.total() < _MIN_EXAMPLES * max(len(sizes), 1):
        return False
    unexplained, varying = sizes.total() - usual.total(), values.total() - max(values.values())
    return varying >= _MIN_EXAMPLES**2 and unexplained <= _TOLERATED_SHARE * varying


def _rare_rows_identified(values: Sequence[object], is_rare: Sequence[bool]) -> int:
    """How many rows of the rare class hold a value that recurs, and almost never in the other class."""
    totals = Counter(values)
    hits = Counter(value for value, rare in zip(values, is_rare, strict=True) if rare)
    return sum(
        count
        for value, count in hits.items()
        if count >= max(_MIN_EXAMPLES, (1 - _TOLERATED_SHARE) * totals[value])
    )


def _best_threshold(numbers: Sequence[float], is_rare: Sequence[bool]) -> float:
    """The most by which the rare class outnumbers the other on one side of a threshold."""
    known = np.isfinite(numbers)
    _, ranks = np.unique(np.array(numbers)[known], return_inverse=True)
    gains = np.bincount(ranks, np.where(np.array(is_rare)[known], 1, -1), minlength=1)
    return float(max(gains.cumsum().max(), gains[::-1].cumsum().max()))
