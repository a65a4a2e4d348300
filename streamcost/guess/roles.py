"""Guesses each column's role, such as id, time, label or amount, from its name and its values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamcost.events.values import LabelWords
from streamcost.guess.sample import ColumnProfile

# Words in a column's name that hint at its role. In each list, an earlier word is the stronger hint.
_LABEL = (
    "label fraud fraudulent spam target class chargeback churn churned y betrug fraude urgent relevant "
    "default defaulted outcome verdict disputed result status priority"
)
_ID = "id uuid guid key reference ref number no nr num"
_ENTITY = "customer client user account card merchant terminal device kunde"
_TIME = "time timestamp datetime ts created date datum zeit fecha epoch dt at"
_AMOUNT = "amount amt total betrag montant importe importo valor bedrag donation loss price cost value sum"
_CODE = "id zip zipcode postcode postal plz mcc bin code"
_CURRENCY = "currency ccy währung devise moneda"
# Values of a label that mean the positive class.
_POSITIVE_VALUES = (
    "fraud fraudulent spam chargeback bad urgent high positive churned default phishing betrug fraude"
)

# A column with more distinct values is a category, not an outcome.
_MAX_LABEL_VALUES = 8
# Each value may come in lower, upper and title case.
_CASES_PER_VALUE = 3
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


@dataclass(frozen=True)
class LabelGuess:
    """The label column, and its values for each class."""

    column: ColumnProfile
    positive: list[str]
    negative: list[str]
    """Both are empty if the column uses values that need no config, such as 0 and 1."""

    @property
    def is_well_named(self) -> bool:
        return _rank(self.column, _LABEL) is not None

    def values(self) -> list[int | None]:
        words = LabelWords(self.positive, self.negative)
        return [words.read(word) for word in self.column.texts]


def guess_label(columns: Sequence[ColumnProfile]) -> LabelGuess | None:
    """A column with few values that is named like an outcome, or else the last one with two values."""
    few = [column for column in columns if 0 < len(_label_values(column)) <= _MAX_LABEL_VALUES]
    pairs = [column for column in few if len(_label_values(column)) == 2]
    plainly_named = [column for column in few if len(column.name_parts) <= _MAX_PLAIN_NAME_PARTS]
    column = _best_named([*pairs, *plainly_named], _LABEL) or (pairs[-1] if pairs else None)
    if column is None:
        return None
    spellings = _label_values(column)
    try:
        for word in spellings:
            LabelWords((), ()).read(word)
    except ValueError:
        positive = [word for word in spellings if word.casefold() in _POSITIVE_VALUES.split()] or spellings[
            -1:
        ]
        return LabelGuess(column, positive, [word for word in spellings if word not in positive])
    return LabelGuess(column, [], [])


def guess_id(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """Only a column that never repeats will do: a repeat would be taken for the same event."""
    unique = [
        column
        for column in columns
        if column.filled_share > _MIN_ID_FILLED and (column.is_whole or not column.is_numeric)
        if not column.is_date and not column.is_text
        if column.distinct_share > _MIN_ID_DISTINCT
        or (column.name_parts == ["id"] and column.distinct_share > _MIN_NAMED_ID_DISTINCT)
        if _rank(column, _ENTITY) is None  # a customer may come back later in the file
    ]
    named = _best_named(unique, _ID)
    first = [column for column in unique if column is columns[0] and not column.is_numeric]
    return named or next(iter(first), None)


def guess_time(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """A column of dates, or else one of rising or epoch numbers that is named like a time."""
    filled = [column for column in columns if column.filled_share > _MIN_TIME_FILLED]
    dates = [column for column in filled if column.is_date and not {"birth", "dob"} & {*column.name_parts}]
    numeric_times = [
        column
        for column in filled
        if column.is_numeric and len(column.counts) > 2
        if column.is_rising or min(column.finite) > _MIN_EPOCH_SECONDS
    ]
    return _best_named(dates, _TIME) or next(iter(dates), None) or _best_named(numeric_times, _TIME)


def guess_amount(columns: Iterable[ColumnProfile]) -> ColumnProfile | None:
    usable = (column for column in columns if column.is_numeric and "`" not in column.name)
    return _best_named((column for column in usable if not _is_code(column)), _AMOUNT)


def guess_currency(columns: Iterable[ColumnProfile]) -> ColumnProfile | None:
    return _best_named((column for column in columns if len(column.counts) > 1), _CURRENCY)


def is_category(column: ColumnProfile) -> bool:
    """Whether whole numbers are codes, such as zip codes. Strings are categories without any config."""
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in column.counts)
    return column.is_whole and len(column.counts) > 2 and (padded or _is_code(column))


def never_recurs(column: ColumnProfile) -> bool:
    """Whether a column holds dates, row numbers or keys, from which a model can learn nothing."""
    if column.is_date:
        return True
    if column.is_text or column.counts.total() < _MIN_KEY_VALUES or column.distinct_share < _MIN_KEY_DISTINCT:
        return False
    return not column.is_numeric or is_category(column) or (column.is_whole and column.is_rising)


def _is_code(column: ColumnProfile) -> bool:
    return bool(column.name_parts) and column.name_parts[-1] in _CODE.split()


def _label_values(column: ColumnProfile) -> list[str]:
    """The distinct values whatever their case, the commonest first. Empty if too many for a label."""
    if len(column.counts) > _CASES_PER_VALUE * _MAX_LABEL_VALUES:
        return []
    rarest_first = reversed(column.counts.most_common())
    return sorted(
        {word.casefold(): word for word, _ in rarest_first}.values(), key=lambda word: -column.counts[word]
    )


def _best_named(columns: Iterable[ColumnProfile], hints: str) -> ColumnProfile | None:
    ranks = {column: rank for column in columns if (rank := _rank(column, hints)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _rank(column: ColumnProfile, hints: str) -> tuple[bool, int, int] | None:
    """How well the name fits the hints, lower being better, or None if it holds none of them."""
    parts = [part for part in column.name_parts if part not in ("is", "has")]
    places = [place for place, hint in enumerate(hints.split()) if hint in parts]
    return (len(parts) > _MAX_PLAIN_NAME_PARTS, places[0], len(parts)) if places else None
