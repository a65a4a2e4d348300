"""What a reviewer is asked about an event: yes or no, its class, or its tags."""

from typing import Any, Literal, NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.lineage import Lineage
from streamcost.config.privacy import Privacy
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.records import Fields
from streamcost.events.values import LabelWords

CostRow = tuple[str, float | None, float | None]
"""An action, and its costs if the event is negative and if it is positive. None where that is unknown."""


class Choice(NamedTuple):
    """One answer that the page offers."""

    label: Any
    caption: str
    key: str = ""
    """The keyboard's key that gives it."""
    probability: float | None = None
    is_set: bool = False
    """For a tag: whether it starts out ticked."""


class CostLine(NamedTuple):
    """One action in a case's table of costs."""

    action: str
    costs: list[float | None]
    is_taken: bool


class CostTable(NamedTuple):
    """What each action costs under each answer, and what it is expected to cost."""

    headings: list[str]
    rows: list[CostLine]


class Question:
    """The question of a stream with two labels: is this event positive?"""

    form: Literal["binary", "classes", "tags"] = "binary"

    def __init__(self, config: Config) -> None:
        self._config, event = config, config.event
        self._words = LabelWords(event.positive, event.negative, event.unlabelled)
        self.captions = ("Good", "Fraud") if config.labels.has_silent_negatives else ("Negative", "Positive")
        self.outcome_fields = sorted(Lineage(config).outcome_fields() - config.fields.keys())
        formulas = [*config.costs.stated().values(), *_action_formulas(config)]
        privacy = Privacy(config)
        self._hides_costs = any(name in privacy for formula in formulas for name in formula.fields)

    def reviewed_actions(self) -> list[str]:
        """The actions that make a case, unless `desk.actions` says otherwise."""
        return [name for name, handling in self._config.handlings.items() if not handling.blocks]

    def choices(self, prediction: Fields) -> list[Choice]:
        return [Choice(1, self.captions[1], "1"), Choice(0, self.captions[0], "0")]

    def checked(self, label: Any) -> Any:
        """A reviewer's label as it is written to the stream. Raises a ValueError if it is none."""
        is_code = type(label) is int and label in (0, 1)
        if (code := label if is_code else self._words.read(label)) is None:
            raise ValueError("a verdict needs a label: 1 or 0")
        event = self._config.event
        return next(w for w in (code, *(event.positive if code else event.negative)) if self._code(w) == code)

    def plain(self, written: Any) -> Any:
        """The label that `checked` wrote, as the desk's JSON has it."""
        return self._code(written)

    def caption(self, label: Any) -> str:
        return self.captions[label] if label in (0, 1) else str(label)

    def labels_in(self, batch: Batch) -> dict[int, Any]:
        """The labels that a batch holds, by row."""
        rows = np.flatnonzero(batch.labels != NO_LABEL)
        return dict(zip(rows.tolist(), batch.labels[rows].tolist(), strict=True))

    def costs_in(self, events: Batch) -> list[list[CostRow]]:
        """Each event's costs. They would give away a private field that they are made from."""
        names = self._config.action_names
        is_hidden = (events.uncosted | self._hides_costs).tolist()
        return [
            [] if hidden else [(name, no, yes) for name, (no, yes) in zip(names, costs, strict=True)]
            for costs, hidden in zip(events.costs.tolist(), is_hidden, strict=True)
        ]

    def cost_table(self, costs: list[CostRow], prediction: Fields) -> CostTable:
        chance, taken = prediction["probability"], prediction["action"]
        rows = [
            CostLine(name, [yes, no, _expected(no, yes, chance)], name == taken) for name, no, yes in costs
        ]
        return CostTable([*(f"If {caption.lower()}" for caption in self.captions[::-1]), "Expected"], rows)

    def stake(self, costs: list[CostRow]) -> float | None:
        """What it costs to let the event pass if it is positive."""
        return costs[0][2] if costs else None

    def needs_outcome(self, label: Any, costs: list[CostRow]) -> bool:
        """Whether the daemon cannot cost this label without the outcome fields."""
        return bool(self.outcome_fields) and (
            any(row[1 + label] is None for row in costs) if costs else label == 1
        )

    def _code(self, word: Any) -> int | None:
        try:
            return self._words.read(word)
        except ValueError:
            return None


def question_of(config: Config) -> Question:
    return Question(config)


def _action_formulas(config: Config) -> list[Any]:
    return [formula for each in config.actions.values() for formula in (each.if_positive, each.if_negative)]


def _expected(if_negative: float | None, if_positive: float | None, chance: float | None) -> float | None:
    if if_negative is None or if_positive is None or chance is None:
        return None
    return if_negative + chance * (if_positive - if_negative)
