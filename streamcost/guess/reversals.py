"""Finds the status column by which a source of reports takes some of them back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamcost.guess import wording
from streamcost.guess.classes import yes_or_no
from streamcost.guess.evidence import MAX_OPTIONS
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import can_be_in_formula

_STATUS_NAMES = "status state stage outcome result statut etat estado stato stand"
# Without a known word, one row of a new value may be chance.
_MIN_UNWORDED_ROWS = 2
# A value that other rows follow more often than this is a stage, not an outcome.
_MAX_FOLLOWED_SHARE = 0.2


@dataclass(frozen=True)
class Reversal:
    """A status column, with the values that report a positive and those that take the report back."""

    column: ColumnProfile
    positive: list[str]
    negative: list[str]
    outcomes: list[str]
    """The values that end a case which began with another value."""
    is_worded: bool
    """False if only the order of the rows speaks for it."""


def find_reversal(columns: Sequence[ColumnProfile], cases: Sequence[Sequence[int]]) -> Reversal | None:
    """The likeliest status column. Each of `cases` is the rows of one id, in order of time."""
    usable = (c for c in columns if 1 < len(c.counts) <= MAX_OPTIONS and not c.is_date)
    found = (_reversal_in(c, cases) for c in usable if can_be_in_formula(c.name, list(c.counts)))
    return max(filter(None, found), key=_strength, default=None)


def _strength(reversal: Reversal) -> tuple[bool, bool, bool]:
    column = reversal.column
    is_named = not set(column.name_parts).isdisjoint(_STATUS_NAMES.split())
    return reversal.is_worded, not column.is_numeric, is_named


def _reversal_in(column: ColumnProfile, cases: Sequence[Sequence[int]]) -> Reversal | None:
    histories = [texts for rows in cases if (texts := [column.texts[r] for r in rows if column.texts[r]])]
    first, last = (Counter(texts[place] for texts in histories) for place in (0, -1))
    cases_with = Counter(text for texts in histories for text in set(texts))
    # A case that began before the export shows a later value first.
    later = [text for text, count in cases_with.items() if first[text] < count / 2]
    outcomes = [text for text in later if last[text] >= (1 - _MAX_FOLLOWED_SHARE) * cases_with[text]]
    worded = [text for text in later if wording.says_reversed(text) or yes_or_no(text) == 0]
    unknown = [
        text
        for text in outcomes
        if not (wording.says_upheld(text) or wording.says_undecided(text) or yes_or_no(text) == 1)
        if _MIN_UNWORDED_ROWS <= cases_with[text] < len(histories) / 2
    ]
    # Merchants lose most disputes, so of several outcomes the rarest is the reversal.
    negative = worded or sorted(unknown, key=cases_with.__getitem__)[:1]
    if not negative:
        return None
    # A stage such as "closed" must not turn a reversal back into a report.
    after_reversal = {
        text
        for texts in histories
        for place, text in enumerate(texts)
        if text in later and not wording.says_upheld(text) and not set(texts[:place]).isdisjoint(negative)
    }
    positive = [text for text in cases_with if text not in negative and text not in after_reversal]
    return Reversal(column, sorted(positive), sorted(negative), outcomes, is_worded=bool(worded))
