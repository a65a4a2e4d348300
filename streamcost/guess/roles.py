"""Which column plays which part, by its name and its values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamcost.events.values import LabelWords
from streamcost.guess.sample import ColumnProfile

# In each list, an earlier word is the stronger hint.
_LABEL = (
    "label fraud fraudulent spam target class chargeback churn churned y betrug fraude urgent relevant "
    "default defaulted outcome verdict disputed result status priority"
)
_ID = "id uuid guid key reference ref number no nr num"
_OWNER = "customer client user account card merchant terminal device kunde"
_TIME = "time timestamp datetime ts created date datum zeit fecha epoch dt at"
_AMOUNT = "amount amt total betrag montant importe importo valor bedrag donation loss price cost value sum"
_CODE = "id zip zipcode postcode postal plz mcc bin code"
_CURRENCY = "currency ccy währung devise moneda"
_BAD_NEWS = "fraud fraudulent spam chargeback bad urgent high positive churned default phishing betrug fraude"
_MOST_LABEL_WORDS = 8


@dataclass(frozen=True)
class LabelGuess:
    column: ColumnProfile
    positive: list[str]
    negative: list[str]
    """Both are empty where the usual spellings serve."""

    @property
    def is_well_named(self) -> bool:
        return _rank(self.column, _LABEL) is not None

    def values(self) -> list[int | None]:
        words = LabelWords(self.positive, self.negative)
        return [words.read(word) for word in self.column.words]


def guess_label(columns: Sequence[ColumnProfile]) -> LabelGuess | None:
    few = [column for column in columns if 0 < len(_spellings(column)) <= _MOST_LABEL_WORDS]
    pairs = [column for column in few if len(_spellings(column)) == 2]
    plainly_named = [column for column in few if len(column.name_parts) <= 2]
    column = _best_named([*pairs, *plainly_named], _LABEL) or (pairs[-1] if pairs else None)
    if column is None:
        return None
    spellings = _spellings(column)
    try:
        for word in spellings:
            LabelWords((), ()).read(word)
    except ValueError:
        positive = [word for word in spellings if word.casefold() in _BAD_NEWS.split()] or spellings[-1:]
        return LabelGuess(column, positive, [word for word in spellings if word not in positive])
    return LabelGuess(column, [], [])


def guess_id(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """Only a column that never repeats will do: a repeat would be taken for the same event."""
    unique = [
        column
        for column in columns
        if column.filled_share > 0.99 and (column.is_whole or not column.is_numeric) and not column.is_date
        if column.distinct_share > (0.95 if column.name_parts == ["id"] else 0.999) and not column.is_text
        if _rank(column, _OWNER) is None  # a customer may come back later in the file
    ]
    named = _best_named(unique, _ID)
    first = [column for column in unique if column is columns[0] and not column.is_numeric]
    return named or next(iter(first), None)


def guess_time(columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    filled = [column for column in columns if column.filled_share > 0.9]
    dates = [column for column in filled if column.is_date and not {"birth", "dob"} & {*column.name_parts}]
    clocks = [
        column
        for column in filled
        if column.is_numeric and len(column.counts) > 2
        if column.is_rising or min(column.finite) > 1e7
    ]
    return _best_named(dates, _TIME) or next(iter(dates), None) or _best_named(clocks, _TIME)


def guess_amount(columns: Iterable[ColumnProfile]) -> ColumnProfile | None:
    usable = (column for column in columns if column.is_numeric and "`" not in column.name)
    return _best_named((column for column in usable if not _is_code(column)), _AMOUNT)


def guess_currency(columns: Iterable[ColumnProfile]) -> ColumnProfile | None:
    return _best_named((column for column in columns if len(column.counts) > 1), _CURRENCY)


def is_category(column: ColumnProfile) -> bool:
    """Whole numbers that name something. Words are categories without being told."""
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in column.counts)
    return column.is_whole and len(column.counts) > 2 and (padded or _is_code(column))


def is_noise(column: ColumnProfile) -> bool:
    """Dates, row numbers and keys: values that will not be seen again."""
    if column.is_date:
        return True
    if column.is_text or column.counts.total() < 50 or column.distinct_share < 0.9:
        return False
    return not column.is_numeric or is_category(column) or (column.is_whole and column.is_rising)


def _is_code(column: ColumnProfile) -> bool:
    return bool(column.name_parts) and column.name_parts[-1] in _CODE.split()


def _spellings(column: ColumnProfile) -> list[str]:
    """The column's values, the commonest first, whatever their case."""
    if len(column.counts) > 3 * _MOST_LABEL_WORDS:
        return []
    rarest_first = reversed(column.counts.most_common())
    return sorted(
        {word.casefold(): word for word, _ in rarest_first}.values(), key=lambda word: -column.counts[word]
    )


def _best_named(columns: Iterable[ColumnProfile], hints: str) -> ColumnProfile | None:
    ranks = {column: rank for column in columns if (rank := _rank(column, hints)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _rank(column: ColumnProfile, hints: str) -> tuple[bool, int, int] | None:
    """Lower is better. A long name such as "avg_amount_last_week" is about something else."""
    parts = [part for part in column.name_parts if part not in ("is", "has")]
    places = [place for place, hint in enumerate(hints.split()) if hint in parts]
    return (len(parts) > 2, places[0], len(parts)) if places else None
