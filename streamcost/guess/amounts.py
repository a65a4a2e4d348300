"""Guesses which column holds the money that is at stake in an event, and in which currencies."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.guess import roles
from streamcost.guess.classes import yes_or_no
from streamcost.guess.profile import ColumnProfile

_SUMS = "amount amt amnt total betrag summe gesamt montant importe importo totale monto valor bedrag gross"
_OTHER_MONEY = (
    "claimed billed charged charges reimbursed reimbursement payout paid donation loss debit price cost "
    "value net sum subtotal"
)
# Money that is a part of the event's, a statistic of other events, or a bound.
_ASIDES = (
    "fee fees tax taxes vat shipping discount tip deductible copay coinsurance excess premium unit item line "
    "lineitem avg average mean median min max std prior previous prev last past annual lifetime cumulative "
    "balance limit insured coverage income salary"
)
_COUNTS = "count num number qty quantity ratio pct percent score days items votes words"
_CURRENCY = "currency ccy curr währung devise moneda"
_CONVERTED = "usd eur gbp base home converted reporting"
_MIN_VARIED_VALUES = 10
_MIN_NONZERO_SHARE = 0.5
# So many values, such as "10-50", are ranges that stand for categories.
_MAX_AMOUNT_BANDS = 10
_MAX_CURRENCIES = 200
# A larger cost is a dead letter.
_MAX_AMOUNT = 1e18


@dataclass(frozen=True)
class AmountGuess:
    """The column of amounts, with the columns that fit nearly as well."""

    column: ColumnProfile
    rivals: Sequence[ColumnProfile]
    is_aside: bool
    """True if even this column is named like a fee, an average or the like."""
    currency: ColumnProfile | None
    """The column of its currencies, if it has several."""

    @property
    def is_varied(self) -> bool:
        return len(self.column.counts) >= _MIN_VARIED_VALUES

    def rates(self) -> dict[str, float]:
        """Each currency's worth in the first and commonest, if typical amounts are worth the same."""
        sizes = defaultdict(list)
        codes = self.currency.texts if self.currency else []
        for code, number in zip(codes, self.column.numbers, strict=False):
            if code:
                sizes[code].append(number)
        typical = {code: typical_size(sizes[code]) for code in sorted(sizes, key=lambda c: -len(sizes[c]))}
        return {code: float(f"{next(iter(typical.values())) / size:.2g}") for code, size in typical.items()}


class _Doubts(NamedTuple):
    """What speaks against a column as the amount, the weightiest first."""

    is_constant: bool
    is_aside: bool
    is_not_called_amount: bool
    is_coarse: bool
    """It has few values, or is mostly 0."""
    is_vaguely_named: bool
    is_about_something_else: bool
    smallness: float


def guess_amount(columns: Sequence[ColumnProfile], event_id: ColumnProfile | None) -> AmountGuess | None:
    """The column that is named like money and varies like it; among equals, the one with the largest sums."""
    doubts = {c: _doubts(c, event_id) for c in columns if c.is_numeric and is_named_like_an_amount(c)}
    if not doubts:
        return None
    ranked = sorted(doubts, key=doubts.__getitem__)
    best = ranked[0]
    if currency := _currency_of(best, columns):
        converted = (c for c in ranked if _has_word(c, _CONVERTED) and doubts[c][:2] <= doubts[best][:2])
        if column := next(converted, None):
            best, currency = column, None
    rivals = [c for c in ranked if c is not best and doubts[c][:3] <= doubts[best][:3]]
    return AmountGuess(best, rivals, doubts[best].is_aside, currency)


def unreadable_amount(columns: Iterable[ColumnProfile], amount: AmountGuess | None) -> ColumnProfile | None:
    """A column of many strings with digits, unlike "price_plan", that is named more like the amount."""
    for column in columns:
        if column.is_numeric or column.is_date or column.is_text or not is_named_like_an_amount(column):
            continue
        has_digits = sum(any(map(str.isdigit, text)) or text.endswith("=") for text in column.counts)
        is_better = amount is None or _doubts(column, None)[:-1] < _doubts(amount.column, None)[:-1]
        if is_better and has_digits > max(len(column.counts) / 2, _MAX_AMOUNT_BANDS):
            return column
    return None


def is_named_like_an_amount(column: ColumnProfile) -> bool:
    if "`" in column.name or canonical(column.name) in DEFAULT_COST_FIELDS:
        return False
    if roles.is_named_like_a_code(column) or _has_word(column, _COUNTS):
        return False
    return _names_a_sum(column) or (_has_word(column, _OTHER_MONEY) and not _is_a_flag(column))


def typical_size(numbers: Iterable[float]) -> float:
    return statistics.median([abs(number) for number in numbers if 0 < abs(number) <= _MAX_AMOUNT] or [1])


def _doubts(column: ColumnProfile, event_id: ColumnProfile | None) -> _Doubts:
    words = set(column.name_parts)
    others = words - {*_SUMS.split(), *_OTHER_MONEY.split()}
    names_the_event = roles.names_an_event(column) or bool(event_id and others & set(event_id.name_parts))
    zeros = column.finite.count(0)
    return _Doubts(
        is_aside=_has_word(column, _ASIDES) and words.isdisjoint({"incl", "including", "with", "after"}),
        is_constant=len(column.counts) == 1,
        is_not_called_amount=words != {"amount"},
        is_coarse=len(column.counts) < _MIN_VARIED_VALUES
        or column.counts.total() - zeros < _MIN_NONZERO_SHARE * len(column.values),
        is_vaguely_named=not _names_a_sum(column),
        is_about_something_else=bool(others) and not names_the_event,
        smallness=-typical_size(column.finite),
    )


def _currency_of(amount: ColumnProfile, columns: Sequence[ColumnProfile]) -> ColumnProfile | None:
    """The amount's currency, if that varies: the column that is named most alike, or else its own signs."""
    named = (c for c in columns if _has_word(c, _CURRENCY) and "`" not in c.name and not _is_a_flag(c))
    codes = [c for c in named if len(c.counts) <= _MAX_CURRENCIES and (c.is_whole or not c.is_numeric)]
    place = columns.index(amount)
    best = min(
        codes,
        key=lambda c: (-len(set(c.name_parts) & set(amount.name_parts)), abs(columns.index(c) - place - 0.5)),
        default=None,
    )
    best = best or amount.written_currencies
    return best if best and len({code.casefold() for code in best.counts}) > 1 else None


def _names_a_sum(column: ColumnProfile) -> bool:
    return _has_word(column, _SUMS) or "amount" in column.name.casefold()


def _is_a_flag(column: ColumnProfile) -> bool:
    return all(yes_or_no(text) is not None for text in column.counts)


def _has_word(column: ColumnProfile, words: str) -> bool:
    return not set(column.name_parts).isdisjoint(words.split())
