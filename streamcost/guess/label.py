"""Guesses which column is the label, and which columns come with it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from streamcost.events.values import LabelWords
from streamcost.guess.classes import (
    DISPUTE_TOPICS,
    KNOWN_BEFORE,
    MAX_SPARSE_SHARE,
    TOPICS,
    asks_if_innocent,
    classes_of,
    first_topic,
    known_values,
    says_no,
    tells_of_a_case,
    topic_of_value,
    yes_or_no,
)
from streamcost.guess.evidence import SURE_Z, text_signal
from streamcost.guess.profile import ColumnProfile

# In each list, an earlier word is the stronger hint.
_NAMES = "target class churn churned y urgent relevant included default defaulted outcome verdict"
_VAGUE_NAMES = "result status priority"
# A column with more distinct values is a category, not an outcome.
_MAX_VALUES = 8
# A longer name, such as "has_default_address", is usually about something else than its hint.
_MAX_PLAIN_NAME_PARTS = 2
_MOST_TRIED_ON_TEXT = 30


class Evidence(enum.IntEnum):
    """Why a column may be the label, the strongest first."""

    CALLED_LABEL = enum.auto()
    TOPIC_IN_NAME = enum.auto()
    TOPIC_IN_VALUES = enum.auto()
    PLAIN_NAME = enum.auto()
    TOPIC_WITH_UNCLEAR_VALUES = enum.auto()
    VAGUE_NAME = enum.auto()
    TWO_VALUES = enum.auto()


@dataclass(frozen=True)
class LabelGuess:
    """The label column, and its values for each class."""

    column: ColumnProfile
    evidence: Evidence
    positive: Sequence[str]
    negative: Sequence[str]
    unlabelled: Sequence[str] = ()
    is_by_rarity: bool = False
    """For these four, see `LabelClasses`."""
    rivals: tuple[ColumnProfile, ...] = ()
    """The columns that might as well be the label."""

    @property
    def is_well_named(self) -> bool:
        return self.evidence < Evidence.VAGUE_NAME

    @property
    def marks_only_cases(self) -> bool:
        """Whether a blank means that nothing happened."""
        is_sparse = _is_about(self.column, DISPUTE_TOPICS) and self.column.filled_share < MAX_SPARSE_SHARE
        return set(self.values()) == {1, None} or (is_sparse and bool(self.positive) and not self.clears())

    def values(self) -> list[int | None]:
        words = LabelWords(self.positive, self.negative, self.unlabelled)
        return [words.read(word) for word in self.column.texts]

    def positive_texts(self) -> list[str]:
        return list(self.positive) or [text for text in self.column.counts if yes_or_no(text) == 1]

    def clears(self) -> int:
        """How many rows say outright that all is well, as "genuine" does and "not_received" does not."""
        is_inverted = any(yes_or_no(text) == 0 for text in self.positive)
        counts = self.column.counts.items()
        return sum(n for text, n in counts if (yes_or_no(text) == 1 if is_inverted else says_no(text)))


def guess_label(columns: Sequence[ColumnProfile]) -> LabelGuess | None:
    """The column with the strongest evidence; without any, the likeliest of those with two values."""
    ranks = {column: rank for place, column in enumerate(columns) if (rank := _rank(column, place))}
    if not ranks:
        return None
    ranked = sorted(ranks, key=ranks.__getitem__)
    evidence = ranks[ranked[0]][0]
    if evidence is Evidence.TWO_VALUES:
        ranked = _by_text(ranked, [column for column in columns if column.is_text])
    if evidence is Evidence.CALLED_LABEL:
        rivals = []
    elif evidence >= Evidence.TOPIC_WITH_UNCLEAR_VALUES:
        rivals = ranked[1:]
    else:
        rivals = [column for column in ranked[1:] if ranks[column][0] < Evidence.VAGUE_NAME]
    classes = classes_of(
        ranked[0],
        yes_may_be_good=evidence >= Evidence.VAGUE_NAME,
        any_value_is_a_case=evidence is Evidence.TOPIC_WITH_UNCLEAR_VALUES,
    )
    return LabelGuess(ranked[0], evidence, *classes, rivals=tuple(rivals))


def _by_text(candidates: list[ColumnProfile], texts: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The candidates, with the one first that the documents' words predict best, if they predict any."""
    if not texts or len(candidates) < 2:
        return candidates
    signals = {column: text_signal(texts, column) for column in candidates[:_MOST_TRIED_ON_TEXT]}
    best = max(signals, key=signals.__getitem__)
    return (
        sorted(candidates, key=lambda column: column is not best) if signals[best] >= SURE_Z else candidates
    )


def comes_with_the_outcome(column: ColumnProfile) -> bool:
    """Whether the name says that the column is filled in later, as "Dispute Date" or "Amount Refunded" is."""
    return _is_about(column, (*DISPUTE_TOPICS, "refunded"))


def _rank(column: ColumnProfile, position: int) -> tuple[Evidence, int, int] | None:
    """A column's rank as the label, lower being better; None if it cannot be the label."""
    spellings = known_values(column)
    parts = [part for part in column.name_parts if part not in ("is", "has")]
    is_plain, has_cases = len(parts) <= _MAX_PLAIN_NAME_PARTS, any(map(tells_of_a_case, spellings))
    if len(spellings) == 2 and asks_if_innocent(column) and None not in map(yes_or_no, spellings):
        return Evidence.PLAIN_NAME, len(_NAMES.split()), len(parts)
    if _is_about(column, TOPICS) and spellings and (len(spellings) <= _MAX_VALUES or not column.is_numeric):
        if has_cases or all(yes_or_no(word) is not None for word in spellings):
            return Evidence.TOPIC_IN_NAME, first_topic(parts) or 0, len(parts)
        if not column.is_date and (len(spellings) <= 2 or not column.is_numeric):
            return Evidence.TOPIC_WITH_UNCLEAR_VALUES, first_topic(parts) or 0, len(parts)
    is_early = not set(parts).isdisjoint(KNOWN_BEFORE.split())
    is_few = 0 < len(spellings) <= _MAX_VALUES
    if is_few and is_plain and "label" in parts and (len(parts) == 1 or not is_early):
        return Evidence.CALLED_LABEL if len(parts) == 1 else Evidence.PLAIN_NAME, 0, len(parts)
    if has_cases and not is_early and not column.is_text:
        return (
            Evidence.TOPIC_IN_VALUES,
            min(t for t in map(topic_of_value, spellings) if t is not None),
            len(parts),
        )
    hints = f"label {_NAMES} {_VAGUE_NAMES}".split()
    place = next((place for place, hint in enumerate(hints) if hint in parts), None)
    if place is not None and is_few and (is_plain or len(spellings) == 2):
        is_vague = not is_plain or hints[place] in _VAGUE_NAMES.split()
        return (
            Evidence.VAGUE_NAME if is_vague else Evidence.PLAIN_NAME,
            place + len(hints) * (not is_plain),
            len(parts),
        )
    return (Evidence.TWO_VALUES, is_early, -position) if len(spellings) == 2 else None


def _is_about(column: ColumnProfile, topics: Sequence[str]) -> bool:
    parts = column.name_parts
    is_early = any(part in KNOWN_BEFORE.split() or part.isdigit() for part in parts)
    return not is_early and any(topic in part for topic in topics for part in parts)
