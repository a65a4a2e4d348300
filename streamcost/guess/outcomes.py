"""Gathers the columns that are known only with the label, for `event.outcome`."""

from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.event_section import EventSection
from streamcost.guess.label import comes_with_the_outcome
from streamcost.guess.leaks import find_leak
from streamcost.guess.other_answers import other_answers
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import listed, toml


class OutcomeFields:
    """The outcome fields of a draft.

    Those that come with the label are taken at once. Leaks wait for `assign`, since one may be the amount.
    """

    def __init__(self, found: SampleAnalysis, event: EventSection, warnings: list[str]) -> None:
        self._found, self._event, self._warnings = found, event, warnings
        self._labels = found.labels()
        self._late = list(filter(self._is_filled_in_later, event.unassigned))
        event.take(self._late)
        self._late += self._other_answers()

    def assign(self) -> None:
        """Set event.outcome, with the columns that give the label away by themselves."""
        leaks = {column: how for column in self._suspects() if (how := find_leak(column, self._labels))}
        for column, how in leaks.items():
            self._warnings.append(
                f"{toml(column.name)} gives the label away: {how}. It is kept from the model; "
                "take it out of event.outcome only if it is known before the outcome is"
            )
        outcomes = [*self._late, *leaks]
        self._event.assign_all("outcome", outcomes, "known only with the label, so never used for scoring")

    def _is_filled_in_later(self, column: ColumnProfile) -> bool:
        found = self._found
        if found.blocked and column is found.blocked.column:
            return False
        if comes_with_the_outcome(column) or (found.late and canonical(column.name) == "label"):
            return True
        labels = {late.source.label.column.name for late in found.late if late.source.label}
        return column.name in labels and not (found.mixed and found.mixed.kind == column.name)

    def _suspects(self) -> list[ColumnProfile]:
        """The columns that may yet turn out to give the label away."""
        blocked = self._found.blocked
        return [
            column
            for column in self._event.unassigned
            if not (blocked and column is blocked.column)
            and canonical(column.name) not in DEFAULT_COST_FIELDS
        ]

    def _other_answers(self) -> list[ColumnProfile]:
        label, suspects = self._found.label, self._suspects()
        if label is None:
            return []
        answers = other_answers([c for c in self._found.columns if c in suspects or c is label.column], label)
        if answers:
            self._warnings.append(
                "votes and other answers that come with the label give it away, so these are kept from the "
                f"model: {listed(answers)}; take out of event.outcome any that is known earlier"
            )
        self._event.take(answers)
        return answers
