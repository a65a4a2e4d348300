"""Guesses how labels that come after their events are read: from a file of their own, or from later rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamcost.guess import roles
from streamcost.guess.envelope import Envelope
from streamcost.guess.label import Evidence, LabelGuess, guess_label
from streamcost.guess.later_rows import MixedRows
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.sample import FileSample
from streamcost.guess.times import TimeParser, completed
from streamcost.guess.toml_text import can_be_in_formula, is_filled, one_of

_REPORT_WORDS = "report dispute chargeback fraud label"
_DEADLINE_WORDS = "due deadline expir respond valid"
# Enough to tell which of a label's times is the latest.
_TIMES_COMPARED = 200


@dataclass(frozen=True)
class LabelSourceGuess:
    """A guessed entry of labels.sources, with its sampled rows."""

    rows: FileSample
    key: ColumnProfile | None
    where: str | None
    label: LabelGuess | None
    """The column that says what happened, if there is one."""
    tells_both: bool
    """Whether that column gives labels of both classes. Otherwise every row that is taken is a positive."""
    columns: Sequence[ColumnProfile] = ()
    """In a file of labels, the columns that may hold a status or a verdict."""
    kind: Literal["report", "verdict"] = "report"
    why: str = "only positives come"
    """The evidence for the kind."""
    reverses: bool = False
    """Whether its 0s only take back its earlier 1s."""

    @property
    def is_silent_on_negatives(self) -> bool:
        return self.kind == "report" and (self.reverses or not self.tells_both)

    def labels(self) -> list[int | None]:
        """Each row's label; None for a row that is not taken."""
        if self.label is None:
            return [1] * self.rows.size
        return [value if self.tells_both or value else None for value in self.label.values()]

    def positive_rows(self) -> list[int]:
        return [row for row, value in enumerate(self.labels()) if value == 1]


def reports_in_file(rows: FileSample, key: ColumnProfile | None, envelope: Envelope) -> LabelSourceGuess:
    """A first guess, from the file alone."""
    columns = [column for column in rows.columns if column is not key and not envelope.wraps(column)]
    label = _label_of(columns)
    if label is None or (set(label.values()) == {1} and not label.positive):
        return LabelSourceGuess(rows, key, None, None, tells_both=False, columns=columns)
    if label.clears() > label.values().count(1):
        where = _is_known(label) if None in label.values() else None
        return LabelSourceGuess(rows, key, where, label, tells_both=True, columns=columns)
    where = one_of(label.column.name, label.positive_texts())
    return LabelSourceGuess(rows, key, where, label, tells_both=False, columns=columns)


def reports_in_later_rows(mixed: MixedRows, envelope: Envelope) -> LabelSourceGuess | None:
    """The label source among a file's later rows; None if they say nothing of fraud, as with refunds."""
    later = mixed.later
    kind = later.column(mixed.kind)
    label = _label_of([kind] if kind else []) or _label_of(
        [c for c in later.columns if not envelope.wraps(c)]
    )
    if label is None or mixed.key is None or not label.positive_texts():
        return None
    # A no that the event had already is a default, not a verdict.
    at_first = mixed.events.column(label.column.name)
    tells_both = bool(label.clears()) and not (at_first and at_first.counts)
    where = _is_known(label) if tells_both else one_of(label.column.name, label.positive_texts())
    if label.column is not kind:
        where = f"{mixed.later_condition} and {where}"
    return LabelSourceGuess(later, later.column(mixed.key[1]), where, label, tells_both)


def time_candidates(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The columns that may say when a label came."""
    times = (c for c in columns if not _is_named(c, _DEADLINE_WORDS) and roles.may_hold_times(c))
    return [completed(column, columns) for column in times]


def arrival_time(
    candidates: Sequence[ColumnProfile], rows: Sequence[int], clock: TimeParser
) -> ColumnProfile | None:
    """The column that says when a label came: one named after the report, or else the latest.

    A backtest must not get its labels early.
    """

    def lateness(column: ColumnProfile) -> tuple[bool, float]:
        times = [clock.seconds(column.values[row]) for row in rows[:_TIMES_COMPARED]]
        known = list(filter(math.isfinite, times))
        return _is_named(column, _REPORT_WORDS), float(np.median(known)) if known else -math.inf

    filled = (c for c in candidates if sum(bool(c.texts[row]) for row in rows) > len(rows) / 2)
    return max(filled, key=lateness, default=None)


def _label_of(columns: Sequence[ColumnProfile]) -> LabelGuess | None:
    """The label column of a label source, if one is clear.

    Among reports, a column such as "status" tells how a case is going, not whether there is one.
    """
    label = guess_label(columns)
    if label is None or not can_be_in_formula(label.column.name, [*label.positive, *label.negative]):
        return None
    is_clear = label.evidence <= Evidence.TOPIC_IN_VALUES
    return label if is_clear or (label.evidence < Evidence.TWO_VALUES and label.clears()) else None


def _is_known(label: LabelGuess) -> str:
    """The condition that a record's label is one of the two classes."""
    if not label.unlabelled:
        return is_filled(label.column)
    known = (
        text for text, value in zip(label.column.texts, label.values(), strict=True) if value is not None
    )
    return one_of(label.column.name, list(dict.fromkeys(known)))


def _is_named(column: ColumnProfile, stems: str) -> bool:
    return any(part.startswith(tuple(stems.split())) for part in column.name_parts)
