"""Guesses each column's role, such as id, time or code, from its name and its values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from streamcost.guess.personal import is_personal
from streamcost.guess.profile import ColumnProfile

# Words in a column's name that hint at its role. In each list, an earlier word is the stronger hint.
_ID = "id uuid guid key reference ref number no nr num"
_ENTITY = "customer client user account card merchant terminal device kunde"
_TIME = "time timestamp datetime ts created date datum zeit fecha epoch dt at"
_EVENT = "payment transaction txn tx trans order charge purchase original psp event claim message"
_QUANTITY = "count n nb length age days months years hours since per avg mean total rate risk score"
_CODE = "id zip zipcode postcode postal plz mcc bin code cd sku icd cpt drg naics sic type category"

# A longer name, such as "avg_amount_last_week", is usually about something else than its hint.
_MAX_PLAIN_NAME_PARTS = 2
# An id may have a few blanks and repeats, as exports do, and more repeats if it is named just "id".
_MIN_ID_FILLED = 0.99
_MIN_ID_DISTINCT = 0.999
_MIN_NAMED_ID_DISTINCT = 0.95
# A date that is blank more often belongs to something that happens to some events only, such as a refund.
_MIN_TIME_FILLED = 0.9
# Larger numbers may be epoch times even when they are out of order.
_MIN_EPOCH_SECONDS = 1e7
# Values are taken never to recur if this share of them is distinct, among enough of them to tell.
_MIN_KEY_DISTINCT = 0.9
_MIN_KEY_VALUES = 50
_MIN_CODE_DIGITS, _MIN_HASH_DIGITS = 3, 15
# Among codes, a value is so many times likelier to come again than the number after it is to come.
_MIN_LUMPINESS = 5
_MIN_ROWS_PER_CODE = 3
# A part of a string, such as a prefix, recurs if at least this share of values have it, and as many lack it.
_MIN_PART_SHARE = 0.02
_VALUES_SPLIT = 1_000
_OPAQUE = re.compile(r"[\w#-]+")
_PART = re.compile(r"^[^\W\d_]{2,}|[^\W_]{2,}")
_LETTERED_CODE = re.compile(r"[A-Z]{1,3}\d+|\d+[A-Z]")


def guess_id(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """The column of event ids. It must never repeat, or a repeat would be taken for the same event."""
    unique = [
        column
        for column in columns
        if column.filled_share > _MIN_ID_FILLED and (column.is_whole or not column.is_numeric)
        if not column.is_date and not column.is_text
        if column.distinct_share > _MIN_ID_DISTINCT
        or (column.name_parts == ["id"] and column.distinct_share > _MIN_NAMED_ID_DISTINCT)
        if _rank(column, _ENTITY) is None  # a customer may come back later in the file
        # Predictions show their ids, and the state stores them. A mail's id only looks like an address.
        if not is_personal(column) or (column.name == "id" and any(c.name == "message_id" for c in columns))
    ]
    named = _best_named(unique, _ID)
    first = [column for column in unique if column is columns[0] and not column.is_numeric]
    return named or next((column for column in first if _rank(column, "amount total price") is None), None)


def names_an_id(column: ColumnProfile) -> bool:
    return _rank(column, _ID) is not None


def names_an_event(column: ColumnProfile) -> bool:
    return _rank(column, _EVENT) is not None


def names_a_party(column: ColumnProfile) -> bool:
    """Whether a column names a customer, merchant or the like. A merchant's reference names the payment."""
    return _rank(column, _ENTITY) is not None and "reference" not in column.name_parts


def guess_time(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """A column of dates, or else one of sorted or epoch numbers that is named like a time."""
    filled = [column for column in columns if column.filled_share > _MIN_TIME_FILLED]
    dates = [column for column in filled if column.is_date and not {"birth", "dob"} & {*column.name_parts}]
    numeric_times = [
        column
        for column in filled
        if column.is_numeric and len(column.counts) > 2
        if column.is_sorted or min(column.finite) > _MIN_EPOCH_SECONDS
    ]
    return _best_named(dates, _TIME) or next(iter(dates), None) or _best_named(numeric_times, _TIME)


def rival_times(time: ColumnProfile, columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The other dates that nearly every event has. A time that is called just that has no rivals."""
    if set(time.name_parts) <= set(_TIME.split()):
        return []
    filled = (column for column in columns if column.filled_share > _MIN_TIME_FILLED)
    return [column for column in filled if column.is_date and may_hold_times(column)]


def may_hold_times(column: ColumnProfile) -> bool:
    """Whether a column holds dates, or numbers that are named like a time."""
    if column.is_numeric:
        return _rank(column, f"{_TIME} reported step") is not None and not names_an_id(column)
    return column.is_date and not {"birth", "dob"} & {*column.name_parts}


def is_category(column: ColumnProfile) -> bool:
    """Whether a column's numbers are codes, such as zip codes. Strings are categories without any config."""
    if len(column.counts) <= 2 or column.is_text or column.is_date:
        return False
    if not column.is_numeric:  # As among diagnoses, where "4019" stands beside "V4581".
        words = list(islice(column.counts, _VALUES_SPLIT))
        has_numbers = any(word.replace(".", "", 1).isdigit() for word in words)
        return has_numbers and (is_named_like_a_code(column) or any(map(_LETTERED_CODE.fullmatch, words)))
    if not column.is_whole:
        return _last_word(column) in ("code", "icd")
    is_padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in column.counts)
    return is_padded or is_named_like_a_code(column) or _is_spread_like_codes(column)


def is_named_like_a_code(column: ColumnProfile) -> bool:
    if len(column.name_parts) == 2 and column.name_parts[0] == "id" and column.name_parts[1].isdigit():
        return False  # One of many anonymous features.
    return _last_word(column) in _CODE.split() or (
        "code" in column.name_parts and not names_a_quantity(column)
    )


def names_a_quantity(column: ColumnProfile) -> bool:
    """Whether a name speaks of a count or a length, as "months_as_customer" and "num_cards" do."""
    return _rank(column, _QUANTITY) is not None or column.name_parts[:1] in (["num"], ["number"], ["no"])


def never_recurs(column: ColumnProfile) -> bool:
    """Whether a column holds dates, row numbers or opaque keys, from which a model can learn nothing."""
    if column.is_date:
        return True
    if column.is_text or column.counts.total() < _MIN_KEY_VALUES or column.distinct_share < _MIN_KEY_DISTINCT:
        return False
    if column.is_numeric:
        return is_category(column) or (column.is_whole and column.is_sorted)
    return not _has_parts(column)


def _has_parts(column: ColumnProfile) -> bool:
    """Whether strings have a structure to learn from, as addresses and lists do and random tokens do not."""
    texts = list(islice(column.counts, _VALUES_SPLIT))
    if not all(map(_OPAQUE.fullmatch, texts)):
        return True
    parts = Counter(part for text in texts for part in set(_PART.findall(text)))
    least = max(_MIN_PART_SHARE * len(texts), _MIN_KEY_VALUES / 10)
    return any(least <= count <= len(texts) - least for count in parts.values())


def _is_spread_like_codes(column: ColumnProfile) -> bool:
    """Whether whole numbers are hashes, or of one length and recur far more than their neighbours come.

    A quantity that recurs is a round number or a price such as 1999, or else its neighbours are as common.
    """
    digits = Counter(len(text.lstrip("-")) for text in column.counts)
    if digits.most_common(1)[0][0] >= _MIN_HASH_DIGITS:
        return column.distinct_share < _MIN_KEY_DISTINCT
    if len(digits) > 1 or min(digits) < _MIN_CODE_DIGITS or column.distinct_share > 1 / _MIN_ROWS_PER_CODE:
        return False
    counts = Counter(column.finite)
    if 2 * sum(number % 5 == 0 or number % 50 == 49 for number in counts) > len(counts):
        return False
    repeats = sum(count * (count - 1) for count in counts.values())
    return repeats > _MIN_LUMPINESS * sum(count * counts[number + 1] for number, count in counts.items())


def _last_word(column: ColumnProfile) -> str:
    """The last word of the name, before any number such as the 1 of "ProcedureCode_1"."""
    return next((part for part in reversed(column.name_parts) if not part.isdigit()), "")


def _best_named(columns: Iterable[ColumnProfile], hints: str) -> ColumnProfile | None:
    ranks = {column: rank for column in columns if (rank := _rank(column, hints)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _rank(column: ColumnProfile, hints: str) -> tuple[bool, int, int] | None:
    """How well the name fits the hints, lower being better, or None if it holds none of them."""
    parts = [part for part in column.name_parts if part not in ("is", "has")]
    places = [place for place, hint in enumerate(hints.split()) if hint in parts]
    return (len(parts) > _MAX_PLAIN_NAME_PARTS, places[0], len(parts)) if places else None
