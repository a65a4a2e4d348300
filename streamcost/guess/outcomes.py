"""Gathers the columns that are known only with the label, for `event.outcome`."""

from streamcost.config.names import canonical
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.guess.analysis import SampleAnalysis
from streamcost.guess.event_section import EventSection
from streamcost.guess.label import comes_with_the_outcome
from streamcost.guess.leaks import find_leak, follows_from
from streamcost.guess.other_answers import other_answers
from streamcost.guess.profile import ColumnProfile
from streamcost.guess.toml_text import listed, toml

_ANSWERS_TRIED = 5


class OutcomeFields:
    """The outcome fields of a draft.

    Those that come with the label are taken at once. Leaks wait for `assign`, since one may be the amount.
    """

    def __init__(self, found: SampleAnalysis, event: EventSection, warnings: list[str]) -> None:
        self._found, self._event, self._warnings = found, event, warnings
        self._labels, self._answers = found.labels(), [found.label] if found.label else []
        """The label; or the commonest classes or tags, each as a label of yes or no."""
        if question := found.question:
            names = question.counts().most_common(_ANSWERS_TRIED)
            self._answers = [question.against_the_rest(name) for name, _ in names]
        self._values_of_answers = [answer.values() for answer in self._answers]
        self._late = list(filter(self._is_filled_in_later, event.unassigned))
        event.take(self._late)
        self._late += self._other_answers()

    def assign(self) -> None:
        """Set event.outcome, with the columns that give the label away by themselves."""
        leaks = {column: how for column in self._suspects() if (how := self._leak_in(column))}
        for column, how in leaks.items():
            self._warnings.append(
                f"{toml(column.name)} gives the label away: {how}. It is kept from the model; "
                "take it out of event.outcome only if it is known before the outcome is"
            )
        outcomes = [*self._late, *leaks]
        self._event.assign_all("outcome", outcomes, "known only with the label, so never used for scoring")

    def _leak_in(self, column: ColumnProfile) -> str | None:
        """How a column gives the label away. Among classes or tags, it has to for most of the commonest."""
        question = self._found.question
        if question is None:
            return find_leak(column, self._labels)
        leaks = list(filter(None, (find_leak(column, labels) for labels in self._values_of_answers)))
        if 2 * len(leaks) > len(self._answers):
            return leaks[0]
        return "the label tells its values" if follows_from(column, question.answers) else None

    def _is_filled_in_later(self, column: ColumnProfile) -> bool:
        found = self._found
        if found.blocked and column is found.blocked.column:
            return False
        if comes_with_the_outcome(column) or (found.late and canonical(column.name) == "label"):
            return True
        if found.question and any(column.name == own.name for own in found.question.columns):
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
        suspects, found = self._suspects(), set[ColumnProfile]()
        for label in self._answers:
            columns = [c for c in self._found.columns if c in suspects or c is label.column]
            found.update(
                other_answers(columns if label.column in columns else [*columns, label.column], label)
            )
        answers = [column for column in suspects if column in found]
        if answers:
            self._warnings.append(
                "votes and other answers that come with the label give it away, so these are kept from the "
                f"model: {listed(answers)}; take out of event.outcome any that is known earlier"
            )
        self._event.take(answers)
        return answers
