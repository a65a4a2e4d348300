"""Finds the column in which reviewers give their verdicts, and which of its values means fraud."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamcost.events.features import Mask
from streamcost.guess import wording
from streamcost.guess.classes import yes_or_no
from streamcost.guess.evidence import MAX_OPTIONS, mask_of, quantities, separation
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import can_be_in_formula

_VERDICT_NAMES = "verdict decision outcome result label ergebnis entscheidung resultat resultado esito"
_MAX_UNWORDED_VALUES = 3
_MIN_FILLED = 0.5
_MIN_REPORTS = 3
# The score that picks events for review sets them this far apart from the others.
_MIN_PICKING_AUC = 0.8
_MIN_Z = 2.0


@dataclass(frozen=True)
class VerdictGuess:
    """A column of verdicts, with its values for each class. Any other value decides nothing."""

    column: ColumnProfile
    positive: list[str]
    negative: list[str]
    rivals: Sequence[ColumnProfile] = ()


def worded_verdicts(columns: Sequence[ColumnProfile], *, needs_both: bool) -> VerdictGuess | None:
    """The column whose words tell both classes or, unless `needs_both`, one of its two."""
    found = []
    for column in filter(_may_hold_verdicts, columns):
        labels = {text: _label_of(text, column) for text in column.counts}
        positive, negative = ([text for text in labels if labels[text] == label] for label in (1, 0))
        unknown = [text for text in labels if labels[text] is None and not wording.says_undecided(text)]
        knows_both = bool(positive and negative)
        if knows_both or (not needs_both and len(unknown) == 1 and (positive or negative)):
            # A bare yes or no may answer any question, such as whether the customer was called.
            is_bare = (
                all(yes_or_no(text) is not None for text in labels)
                and wording.verdict_of(column.name) is None
            )
            strength = not is_bare, knows_both, _is_named(column)
            found.append((strength, VerdictGuess(column, positive or unknown, negative or unknown)))
    found.sort(key=lambda pair: pair[0], reverse=True)
    if not found:
        return None
    best, rivals = (
        found[0][1],
        [other.column for strength, other in found[1:] if strength[0] == found[0][0][0]],
    )
    return VerdictGuess(best.column, best.positive, best.negative, rivals)


def unworded_verdicts(
    columns: Sequence[ColumnProfile],
    event_rows: Mapping[int, int],
    events: Sequence[ColumnProfile],
    reported: Mask,
) -> VerdictGuess | None:
    """The likeliest column of verdicts in unknown words. `reported` marks the events of other sources."""
    found = []
    for column in filter(_may_hold_verdicts, columns):
        values = [text for text, _ in column.counts.most_common() if not wording.says_undecided(text)]
        if not 2 <= len(values) <= _MAX_UNWORDED_VALUES or any(map(wording.verdict_of, values)):
            continue
        common, rare = (
            mask_of((e for row, e in event_rows.items() if column.texts[row] == text), len(reported))
            for text in values[:2]
        )
        rare_is_fraud = _by_reports(rare, common, reported)
        if rare_is_fraud is None:
            rare_is_fraud = _by_score(rare, common, events)
        # Reviewers share the work evenly, whereas most of their verdicts are alike.
        skew = column.counts[values[0]] / column.counts.total()
        negative, positive = values[1::-1] if rare_is_fraud is False else values[:2]
        found.append(((rare_is_fraud is not None, _is_named(column), skew), column, positive, negative))
    if not found:
        return None
    found.sort(key=lambda each: each[0], reverse=True)
    _, column, positive, negative = found[0]
    return VerdictGuess(column, [positive], [negative], [each[1] for each in found[1:]])


def _by_reports(one: Mask, other: Mask, reported: Mask) -> bool | None:
    """Whether the first group is the frauds, going by the reports that followed; None if they do not tell.

    Most frauds are reported if they go through, and none if the reviewer stops them.
    """
    for group, rest, is_first in ((one, other, True), (other, one, False)):
        if reported[group].sum() >= _MIN_REPORTS and rest.any():
            if reported[group].mean() > 0.5 > reported[rest].mean():
                return is_first
            if not reported[rest].any() and reported[group].mean() * rest.sum() >= _MIN_REPORTS:
                return not is_first
    return None


def _by_score(one: Mask, other: Mask, events: Sequence[ColumnProfile]) -> bool | None:
    """Whether the first group is riskier, by a score that picked both for review; None if none tells."""
    for _, numbers in quantities(events):
        picking = separation(numbers, one | other, ~(one | other)).auc
        z = separation(numbers, one, other).z
        if max(picking, 1 - picking) >= _MIN_PICKING_AUC and abs(z) >= _MIN_Z:
            return (z > 0) == (picking > 0.5)
    return None


def _label_of(text: str, column: ColumnProfile) -> int | None:
    answer = yes_or_no(text)
    if answer is None:
        return wording.verdict_of(text)
    return 1 - answer if wording.verdict_of(column.name) == 0 else answer  # As in "approved".


def _may_hold_verdicts(column: ColumnProfile) -> bool:
    has_few = 1 < len(column.counts) <= MAX_OPTIONS and column.filled_share > _MIN_FILLED
    return has_few and not column.is_date and can_be_in_formula(column.name, list(column.counts))


def _is_named(column: ColumnProfile) -> bool:
    return not set(column.name_parts).isdisjoint(_VERDICT_NAMES.split())
