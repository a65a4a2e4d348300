"""Columns that give the label away: no honest feature separates the classes this well."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamcost.guess.sample import ColumnProfile

_FEWEST_EXAMPLES = 5
_TOLERATED_SHARE = 0.02


def leak(column: ColumnProfile, labels: Sequence[int | None]) -> str | None:
    """How the column tells the label, if it does."""
    classes = Counter(label for label in labels if label is not None)
    if len(classes) < 2 or min(classes.values()) < _FEWEST_EXAMPLES:
        return None
    rare = min(classes, key=classes.__getitem__)
    rows = [row for row, label in enumerate(labels) if label is not None]
    is_rare = [labels[row] == rare for row in rows]
    words = [column.words[row] for row in rows]

    if _rare_rows_told([bool(word) for word in words], is_rare) >= max(classes[rare] / 2, _FEWEST_EXAMPLES):
        return "whether it is blank tells the label"
    enough = (1 - _TOLERATED_SHARE) * classes[rare]
    if _rare_rows_told(words, is_rare) >= enough:
        return "its values tell the label"
    if column.is_numeric and _best_threshold([column.numbers[row] for row in rows], is_rare) >= enough:
        return "one threshold on it tells the label"
    return None


def _rare_rows_told(values: Sequence[object], is_rare: Sequence[bool]) -> int:
    """How many rows of the rare class hold a value that recurs, and next to never in the other class."""
    totals = Counter(values)
    hits = Counter(value for value, rare in zip(values, is_rare, strict=True) if rare)
    return sum(
        count
        for value, count in hits.items()
        if count >= max(_FEWEST_EXAMPLES, (1 - _TOLERATED_SHARE) * totals[value])
    )


def _best_threshold(numbers: Sequence[float], is_rare: Sequence[bool]) -> float:
    """The most by which the rare class outnumbers the other on one side of a threshold."""
    known = np.isfinite(numbers)
    _, ranks = np.unique(np.array(numbers)[known], return_inverse=True)
    gains = np.bincount(ranks, np.where(np.array(is_rare)[known], 1, -1), minlength=1)
    return float(max(gains.cumsum().max(), gains[::-1].cumsum().max()))
