"""Turns an event's words, categories and numbers into the tokens and points that the voters take."""

from typing import NamedTuple

import numpy as np

from streamcost.events.features import Bag, Features, Floats, Keys, mixed
from streamcost.events.text import is_word
from streamcost.model.columns import Columns

PAIR_VALUE = 1 / 3
"""The value of a pair of words, where that of a word is 1. Part of the state format."""
_PART_VALUE = 0.3
"""The value of a string's part, where that of the whole string is 1. Part of the state format."""
_BIN_LEVELS = np.array([0, -2, -4])
"""A number falls into one bin of each width: about its column's deviation, times 2 to the power of these."""
_MOST_BINS = 2**31


class FieldTokens(NamedTuple):
    """The tokens of categories, their parts and the bins of numbers, and the key of each entry's field."""

    tokens: Bag
    fields: Keys


def numbers_of(features: Features) -> tuple[Bag, ...]:
    return features.numbers, features.derived, features.history


def word_tokens(words: Bag) -> Bag:
    return words.with_values(np.log1p(words.values) * np.where(is_word(words.keys), 1.0, PAIR_VALUE))


def field_tokens(features: Features, columns: Columns, axes: Floats) -> FieldTokens:
    """`axes` are the events' numbers, as `columns` gives them."""
    kinds = [
        FieldTokens(Bag(bag.offsets, mixed(bag.keys, bag.values), np.full(len(bag.keys), value)), bag.keys)
        for bag, value in ((features.categories, 1.0), (features.parts, _PART_VALUE))
    ]
    kinds.append(_bins(columns, axes))
    fields = Bag.side_by_side(*(tokens.with_values(keys) for tokens, keys in kinds)).values
    return FieldTokens(Bag.side_by_side(*(kind.tokens for kind in kinds)), fields)


def _bins(columns: Columns, axes: Floats) -> FieldTokens:
    """Bins are a power of two wide, so they stay in place while a column's mean and deviation move.

    A missing value is a bin of its own, unless its column is mostly blank.
    """
    rows, places = np.nonzero(~np.isnan(axes) | (2 * columns.count > columns.lessons))
    levels = np.rint(np.log2(columns.deviation))[places, None] + _BIN_LEVELS
    bins = np.nan_to_num(np.floor(axes[rows, places, None] / 2**levels) % _MOST_BINS, nan=_MOST_BINS)
    fields = columns.keys[places].repeat(len(_BIN_LEVELS))
    keys = mixed(mixed(fields, levels.ravel() % _MOST_BINS), bins.ravel())
    values = np.full(len(keys), len(_BIN_LEVELS) ** -0.5)
    return FieldTokens(Bag.of_rows(len(axes), rows.repeat(len(_BIN_LEVELS)), keys, values), fields)
