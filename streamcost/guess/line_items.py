"""Recognises an export with a row for each line item, in which several rows make one event."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from streamcost.events.features import Mask
from streamcost.guess import roles
from streamcost.guess.amounts import guess_amount, is_named_like_an_amount
from streamcost.guess.classes import spellings_of, tells_of_a_case
from streamcost.guess.join import looks_like_a_key
from streamcost.guess.label import comes_with_the_outcome, guess_label
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.toml_text import is_filled

# The share of rows that begin an order lies between these.
_MIN_ORDERS, _MAX_ORDERS = 0.05, 0.98
_MIN_FURTHER_ROWS = 3


@dataclass(frozen=True)
class Orders:
    """The rows that stand for whole orders."""

    events: FileSample
    key: str
    """The name of the column with the order's id."""
    condition: str | None
    """What selects those rows. None if each row repeats its order's fields, and so counts as a repeat."""


def orders_in_first_rows(sample: FileSample) -> Orders | None:
    """The orders, where only one row of each has its total, and the others add nothing but items."""
    totals = defaultdict(list)
    for column in sample.columns:
        is_partly_filled = _MIN_ORDERS <= column.filled_share <= _MAX_ORDERS and column.is_numeric
        if is_partly_filled and is_named_like_an_amount(column) and not comes_with_the_outcome(column):
            totals[column.is_filled.tobytes()].append(column)
    for alike in totals.values():
        heads = alike[0].is_filled
        if (~heads).sum() < _MIN_FURTHER_ROWS or any(_tells_more(c, heads) for c in sample.columns):
            continue
        keys = [c for c in sample.columns if looks_like_a_key(c) and _names_the_orders(c, heads)]
        dates = [c for c in sample.columns if c.is_date and not comes_with_the_outcome(c)]
        # A key that further rows leave blank proves little, unless they have no time either.
        is_undated = bool(dates) and not any(date.is_filled[~heads].any() for date in dates)
        keys = [key for key in keys if key.is_filled[~heads].all()] or (keys if is_undated else [])
        if keys and all(_is_constant_within(date, keys[0]) for date in dates):
            total = guess_amount(alike, None)
            events = sample.only(np.flatnonzero(heads).tolist())
            return Orders(events, keys[0].name, is_filled(total.column if total else alike[0]))
    return None


def orders_in_every_row(sample: FileSample) -> Orders | None:
    """The orders, where adjacent rows repeat the id, the time, the total and the label of their order."""
    for key in sample.columns:
        is_named = roles.names_an_event(key) or not {"invoice", "receipt"}.isdisjoint(key.name_parts)
        if key.filled_share < 1 or not _MIN_ORDERS <= key.distinct_share <= _MAX_ORDERS:
            continue
        if not (is_named or any(column.is_date for column in sample.columns)):
            continue
        if not looks_like_a_key(key) or sum(1 for _ in groupby(key.texts)) > len(key.counts):
            continue
        amount, label = guess_amount(sample.columns, key), guess_label(sample.columns)
        if amount is None or amount.is_aside or not amount.is_varied:
            continue
        repeated = [amount.column, *(c for c in sample.columns if c.is_date or (label and c is label.column))]
        if all(_is_constant_within(column, key) for column in repeated):
            firsts = [row for row, pair in enumerate(pairwise(["", *key.texts])) if pair[0] != pair[1]]
            return Orders(sample.only(firsts), key.name, None)
    return None


def _tells_more(column: ColumnProfile, heads: Mask) -> bool:
    """Whether the further rows tell of fraud where the first rows do not, as a chargeback's row does."""
    if comes_with_the_outcome(column):
        return not _texts(column, ~heads) <= _texts(column, heads) | {""}
    cases = set(filter(tells_of_a_case, spellings_of(column)))
    return bool(cases) and cases.isdisjoint(_texts(column, heads))


def _names_the_orders(column: ColumnProfile, heads: Mask) -> bool:
    own = _texts(column, heads)
    return len(own - {""}) == heads.sum() and _texts(column, ~heads) <= own | {""}


def _is_constant_within(column: ColumnProfile, key: ColumnProfile) -> bool:
    pairs = {pair for pair in zip(key.texts, column.texts, strict=True) if all(pair)}
    return len(pairs) == len({order for order, _ in pairs})


def _texts(column: ColumnProfile, rows: Mask) -> set[str]:
    return {column.texts[row] for row in np.flatnonzero(rows).tolist()}
