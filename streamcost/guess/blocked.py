"""Finds the column in which somebody else, such as a fraud vendor, says that they stopped an event."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Mask
from streamcost.guess import roles, wording
from streamcost.guess.amounts import is_named_like_an_amount
from streamcost.guess.classes import yes_or_no
from streamcost.guess.evidence import SURE_Z, quantities, rows_by_value, separation
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import can_be_in_formula, is_filled, one_of, toml

_PAST_WORDS = "prior previous previously prev past last ever history count num"
_MIN_EVENTS, _MAX_SHARE = 5, 0.4
# With so many reports expected, none has a chance below 2%.
_MIN_EXPECTED = 4
# A few stopped payments are released by hand, and may then be reported.
_TOLERATED_SHARE = 0.1
# A score predicts the positives, and sets the stopped events far apart from the others.
_MIN_SCORE_AUC = 0.9
_MIN_NEIGHBOURS = 50
# A value is sent to review if most of its events get a verdict, and few of the others do.
_MIN_REVIEWED, _MAX_OTHERS_REVIEWED = 0.5, 0.1


@dataclass(frozen=True)
class BlockedGuess:
    """The events that somebody else stopped, and the evidence for it in words."""

    column: ColumnProfile
    condition: str
    events: int
    reports: int
    evidence: list[str]
    rivals: tuple[str, ...] = ()
    """Other conditions that fit."""


@dataclass(frozen=True)
class SampledOutcomes:
    """Masks over the sampled events."""

    reported: Mask
    reviewed: Mask
    positive: Mask
    """True where a report or a verdict says 1."""


def guess_blocked(columns: Sequence[ColumnProfile], outcomes: SampledOutcomes) -> BlockedGuess | None:
    """The values that draw no reports, although other evidence makes them the riskiest."""
    if not outcomes.reported.any():
        return None
    search = _Search(columns, outcomes)
    found = sorted(
        filter(None, map(search.guess_in, columns)), key=lambda each: (-len(each.evidence), -each.events)
    )
    return replace(found[0], rivals=tuple(each.condition for each in found[1:])) if found else None


class _Search:
    def __init__(self, columns: Sequence[ColumnProfile], outcomes: SampledOutcomes) -> None:
        self._outcomes = outcomes
        # The amount is no score: the largest payments may be transfers, which cannot be charged back.
        self._scores = [
            (column, numbers)
            for column, numbers in quantities(columns)
            if not is_named_like_an_amount(column) and not roles.is_category(column)
        ]

    def guess_in(self, column: ColumnProfile) -> BlockedGuess | None:
        if not set(column.name_parts).isdisjoint(_PAST_WORDS.split()):
            return None
        groups = rows_by_value(column)
        if not can_be_in_formula(column.name, list(groups)):
            return None
        if wording.says_stopped(column.name) and any(yes_or_no(text) is None for text in groups or ["many"]):
            # As with "decline_reason", which is filled only for a decline.
            evidence = self._evidence(column.is_filled, None, is_worded=True)
            if evidence:
                return self._guess(column, is_filled(column), column.is_filled, evidence)
        queue = next(filter(self._is_reviewed, groups.items()), None)
        worded = [text for text in groups if _says_stopped(text, column)]
        others = [text for text in groups if text not in worded and wording.verdict_of(text) != 0]
        for values in filter(None, [worded, *([text] for text in others)]):
            rows = np.logical_or.reduce([groups[text] for text in values])
            if evidence := self._evidence(rows, queue, is_worded=values is worded):
                return self._guess(column, one_of(column.name, values), rows, evidence)
        return None

    def _guess(self, column: ColumnProfile, condition: str, rows: Mask, evidence: list[str]) -> BlockedGuess:
        return BlockedGuess(
            column, condition, int(rows.sum()), int(self._outcomes.reported[rows].sum()), evidence
        )

    def _is_reviewed(self, group: tuple[str, Mask]) -> bool:
        rows, reviewed = group[1], self._outcomes.reviewed
        is_most = reviewed[rows].mean() > _MIN_REVIEWED
        return bool(is_most and reviewed[~rows].sum() <= _MAX_OTHERS_REVIEWED * (~rows).sum())

    def _evidence(self, rows: Mask, queue: tuple[str, Mask] | None, *, is_worded: bool) -> list[str]:
        """Why these events count as stopped; empty if they do not."""
        outcomes, count = self._outcomes, int(rows.sum())
        if (
            not _MIN_EVENTS <= count <= _MAX_SHARE * len(rows)
            or outcomes.reviewed[rows].mean() > _MIN_REVIEWED
        ):
            return []
        # For each piece of evidence, the share of positives that it leads one to expect.
        rates = {}
        risks = list(self._risks(rows))
        if risks:
            auc, name, risk = max(risks, key=lambda each: each[0])
            if auc >= _MIN_SCORE_AUC:
                known = np.flatnonzero(~rows & np.isfinite(risk))
                neighbours = known[np.argsort(-risk[known], kind="stable")[: max(count, _MIN_NEIGHBOURS)]]
                rates[f"they are the riskiest by {toml(name)}"] = outcomes.positive[neighbours].mean()
            elif not is_worded and any(
                each[0] <= 0.5 or each[0] < self._auc(each[2], queue) for each in risks
            ):
                return []  # They are safer than those that are reviewed, as a list of trusted customers is.
        if queue:
            rates[f"{toml(queue[0])} goes to review"] = outcomes.positive[queue[1]].mean()
        expected = count * max([outcomes.reported[~rows].mean(), *rates.values()])
        if outcomes.reported[rows].sum() > _TOLERATED_SHARE * expected:
            return []
        if is_worded:
            return [*rates, "the wording says so"]
        return list(rates) if expected >= _MIN_EXPECTED else []

    def _risks(self, rows: Mask) -> Iterator[tuple[float, str, NDArray[np.float64]]]:
        """For each score that predicts the others' labels: its AUC for these events, its name, the risks."""
        positive = self._outcomes.positive
        for column, numbers in self._scores:
            z = separation(numbers, positive & ~rows, ~positive & ~rows).z
            if abs(z) >= SURE_Z:
                risk = numbers if z > 0 else -numbers
                yield separation(risk, rows, ~rows).auc, column.name, risk

    @staticmethod
    def _auc(risk: NDArray[np.float64], queue: tuple[str, Mask] | None) -> float:
        return separation(risk, queue[1], ~queue[1]).auc if queue else 0.5


def _says_stopped(text: str, column: ColumnProfile) -> bool:
    """Whether a value says so, or answers a name that does, such as "declined" or "approved"."""
    answer = yes_or_no(text)
    if answer is None:
        return wording.says_stopped(text)
    return wording.says_stopped(column.name) if answer else wording.says_approved(column.name)
