"""Finds the columns that were filled in together with the label: the votes behind it, and other tags."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Mask
from streamcost.guess.amounts import guess_amount
from streamcost.guess.classes import yes_or_no
from streamcost.guess.evidence import SURE_Z, separation
from streamcost.guess.label import LabelGuess
from streamcost.guess.profile import ColumnProfile

_MAX_VOTES = 100
_MIN_VOTERS = 3
_MIN_AUC_OF_VOTES = 0.95
# With fewer labels of a class for each column, a fit would be good by chance.
_MIN_EXAMPLES_PER_COLUMN = 2
_MIN_EXAMPLES = 5
# Two tags that exclude or imply each other may have this share of the exceptions that chance would give.
_TOLERATED_SHARE = 0.15
_ROUNDING = 1e-6


def other_answers(columns: Sequence[ColumnProfile], label: LabelGuess) -> list[ColumnProfile]:
    """The answers among `columns`, which are in the file's order and include the label's.

    Answers are blank just where the label is, or stand side by side. Beside a text, small numbers are
    likelier answers than features. Elsewhere they count only if they are votes by their form: in the label's
    values, or with a total beside them.
    """
    labels = np.array(label.values(), float)
    positive, negative = labels == 1, labels == 0
    others = [column for column in columns if column is not label.column]
    are_documents = bool(texts_of_documents(others))
    answers = _tags(columns, label, positive, negative) if are_documents else []
    if positive.any() and negative.any() and (~label.column.is_filled).sum() >= _MIN_EXAMPLES:
        alike = [column for column in others if np.array_equal(column.is_filled, label.column.is_filled)]
        # Where most of a row is blank, that says nothing of the label.
        answers += alike if 2 * len(alike) < len(others) else []
    for are_tallies, run in groupby(
        others, lambda column: _is_tally(column) or _is_like(column, label.column)
    ):
        if are_tallies:
            answers += _votes(list(run), label, positive, negative, are_documents=are_documents)
    return [column for column in others if column in answers]


def texts_of_documents(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The columns of free text, unless an amount shows that the records are payments."""
    texts = [column for column in columns if column.is_text]
    amount = guess_amount(columns, None) if texts else None
    return [] if amount and amount.is_varied else texts


def describes_the_document(column: ColumnProfile, label: ColumnProfile) -> bool:
    """Whether a flag is named like "has_attachment", and the label is not named in the same way."""
    return not ({"is", "has"} - set(label.name_parts)).isdisjoint(column.name_parts[:1])


def _tags(
    columns: Sequence[ColumnProfile], label: LabelGuess, positive: Mask, negative: Mask
) -> list[ColumnProfile]:
    """The label's neighbours with the same values, if it is just one of them, or is tied to one."""
    runs = (list(run) for _, run in groupby(columns, lambda column: _is_like(column, label.column)))
    run = [c for c in next(run for run in runs if label.column in run) if c is not label.column]
    tied = [column for column in run if _is_tied(_numbers(column, label) > 0, positive, negative)]
    if not tied and label.is_well_named:
        return []
    return [column for column in run if column in tied or not describes_the_document(column, label.column)]


def _is_tied(flags: Mask, positive: Mask, negative: Mask) -> bool:
    """Whether a flag all but never comes with one of the classes, or never lacks in the positive one."""
    known = positive | negative
    return any(
        (expected := rows[known].mean() * labelled.sum()) >= _MIN_EXAMPLES
        and (rows & labelled).sum() <= _TOLERATED_SHARE * expected
        for rows, labelled in ((flags, positive), (flags, negative), (~flags, positive))
    )


def _votes(
    run: list[ColumnProfile], label: LabelGuess, positive: Mask, negative: Mask, *, are_documents: bool
) -> list[ColumnProfile]:
    """The columns of a run that together settle the label."""
    if len(run) < 2 or min(positive.sum(), negative.sum()) < max(
        _MIN_EXAMPLES_PER_COLUMN * len(run), _MIN_EXAMPLES
    ):
        return []
    known = positive | negative
    table = np.column_stack([_numbers(column, label) for column in run])
    if separation(_fitted(table, positive.astype(float), known), positive, negative).auc < _MIN_AUC_OF_VOTES:
        return []
    telling, summed = [], []
    for place, column in enumerate(run):
        own, rest = table[:, place], np.delete(table, place, axis=1)
        if abs(separation(own, positive, negative).z) >= SURE_Z:
            telling.append(column)
        if own.max() > 1 and own.std() and np.abs(_fitted(rest, own, known) - own).max() < _ROUNDING:
            summed.append(column)
    if are_documents and len(telling + summed) > 1:
        return telling + summed
    voters = [
        column for column in telling if _is_like(column, label.column) and _is_numbered(column, telling)
    ]
    return (summed if set(summed) & set(telling) else []) + (voters if len(voters) >= _MIN_VOTERS else [])


def _fitted(table: NDArray[np.float64], target: NDArray[np.float64], rows: Mask) -> NDArray[np.float64]:
    """The target as least squares on these rows would predict it from the table's columns."""
    design = np.column_stack([table, np.ones(len(table))])
    return np.asarray(design @ np.linalg.lstsq(design[rows], target[rows])[0])


def _numbers(column: ColumnProfile, label: LabelGuess) -> NDArray[np.float64]:
    """A column's numbers; for one in the label's words, 1 where it has the positive one. A blank is 0."""
    if column.is_numeric:
        return np.nan_to_num(column.numbers)
    return np.isin(column.texts, label.positive_texts()).astype(float)


def _is_tally(column: ColumnProfile) -> bool:
    """Whether a column holds small counts, or shares."""
    if not column.is_numeric or len(column.counts) < 2 or min(column.finite) < 0:
        return False
    return max(column.finite) <= (_MAX_VOTES if column.is_whole else 1)


def _is_like(column: ColumnProfile, label: ColumnProfile) -> bool:
    if column.counts.keys() <= label.counts.keys():
        return bool(column.counts)
    return len(column.counts) == 2 and all(
        yes_or_no(text) is not None for text in [*column.counts, *label.counts]
    )


def _is_numbered(column: ColumnProfile, run: Sequence[ColumnProfile]) -> bool:
    """Whether another column is named the same but for one word, as "reviewer_1" and "reviewer_2" are."""
    parts = column.name_parts
    return len(parts) > 1 and any(c is not column and len(set(parts) - set(c.name_parts)) == 1 for c in run)
