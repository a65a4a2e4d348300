"""Guesses which columns name entities, such as cards, and which hold dates from before the event."""

from collections.abc import Sequence
from contextlib import suppress

from streamcost.events.times import read_time
from streamcost.guess.sample import ColumnProfile

# The last word of a column's name, before any word such as "id".
_ENTITIES = (
    "customer client user account card pan merchant terminal device ip email phone iban shop store seller "
    "buyer payer payee sender recipient patient kunde"
)
_IDENTIFIERS = "id uuid key hash token fingerprint number num no nr address"
_DATES = "date at since created opened registered signup birth dob"

_MOST_KEYS = 4
# With fewer values, a column is served as well by being a category.
_MIN_NAMED_VALUES, _MIN_UNNAMED_VALUES = 10, 200
_MAX_UNNAMED_DISTINCT = 0.9
_DATES_COMPARED = 300
# A few dates may be later than their event, by a time zone or a clock. Many mean that the field is a leak.
_MIN_PAST_SHARE = 0.9
_EARLIEST_EPOCH_SECONDS = 1e8


def guess_keys(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Those named like an entity, and then other strings with many values that recur."""
    usable = [c for c in columns if not (c.is_date or c.is_text) and (c.is_whole or not c.is_numeric)]
    named = [c for c in usable if _names_an_entity(c) and len(c.counts) >= _MIN_NAMED_VALUES]
    unnamed = [
        column
        for column in usable
        if column not in named and not column.is_numeric
        if len(column.counts) >= _MIN_UNNAMED_VALUES and column.distinct_share < _MAX_UNNAMED_DISTINCT
    ]
    return (named + unnamed)[:_MOST_KEYS]


def guess_dates(
    columns: Sequence[ColumnProfile], time: ColumnProfile | None, time_format: str | None
) -> list[ColumnProfile]:
    return [c for c in columns if time and _may_hold_dates(c) and _is_past(c, time, time_format)]


def _names_an_entity(column: ColumnProfile) -> bool:
    words = [part for part in column.name_parts if part not in _IDENTIFIERS.split()]
    return bool(words) and words[-1] in _ENTITIES.split()


def _may_hold_dates(column: ColumnProfile) -> bool:
    is_named = not set(column.name_parts).isdisjoint(_DATES.split())
    return column.is_date or (is_named and column.is_numeric and min(column.finite) > _EARLIEST_EPOCH_SECONDS)


def _is_past(column: ColumnProfile, time: ColumnProfile, time_format: str | None) -> bool:
    pairs = [pair for pair in zip(column.texts, time.texts, strict=True) if all(pair)][:_DATES_COMPARED]
    past = 0
    for pair in pairs:
        with suppress(ValueError):
            date, event_time = (read_time(text, time_format) for text in pair)
            past += date is not None and event_time is not None and date <= event_time
    return past > _MIN_PAST_SHARE * len(pairs)
