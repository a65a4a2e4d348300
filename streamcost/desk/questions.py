"""What a reviewer is asked about an event: yes or no, its class, or its tags."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.config.classes import class_key
from streamcost.config.lineage import Lineage
from streamcost.config.names import suggestion
from streamcost.config.privacy import Privacy
from streamcost.config.settings import DEFAULT_COST_FIELDS
from streamcost.events.batch import Batch
from streamcost.events.labels import ClassLabels
from streamcost.events.records import Fields
from streamcost.events.values import LabelWords

CostRow = tuple[str, float | None, float | None]
"""A name, and the costs if the event is negative and if it is positive. None where that is unknown."""

_KEYS = "123456789"
_CLASSES_OFFERED, _CLASSES_COSTED = 5, 3


class VerdictChoice(NamedTuple):
    """One answer that the page offers."""

    label: Any
    caption: str
    key: str = ""
    """The keyboard's key that gives it."""
    probability: float | None = None
    is_set: bool = False
    """For a tag: whether it starts out ticked."""


class CostLine(NamedTuple):
    """One row of a case's table of costs."""

    name: str
    costs: Sequence[float | None]
    is_taken: bool


class Question:
    """The question of a stream with two labels: is this event positive? The others are built on it."""

    form: Literal["binary", "classes", "tags"] = "binary"

    def __init__(self, config: Config) -> None:
        self._config, event = config, config.event
        self._words = LabelWords(event.positive, event.negative, event.unlabelled)
        self._captions = ("Good", "Fraud") if config.labels.has_silent_negatives else ("Negative", "Positive")
        self.outcome_fields = sorted(Lineage(config).outcome_fields() - config.fields.keys())
        of_costs = (
            e for key, e in config.expressions().items() if key.startswith(("actions", "classes", "tags"))
        )
        inputs = {name for formula in (*config.costs.stated().values(), *of_costs) for name in formula.fields}
        self._hides_costs = any(map(Privacy(config).__contains__, (*inputs, *DEFAULT_COST_FIELDS)))

    def choices(self, prediction: Fields, label: Any = None) -> list[VerdictChoice]:
        """The answers to offer for an event with this prediction, and with this label so far."""
        return [VerdictChoice(1, self._captions[1], "1"), VerdictChoice(0, self._captions[0], "0")]

    def decisions(self, prediction: Fields) -> list[str]:
        """What the daemon decided, in a word or a few."""
        return [prediction["action"]] if prediction["action"] else []

    def checked(self, label: Any) -> Any:
        """A reviewer's label as it is written to the stream. Raises a ValueError if it is none."""
        is_code = type(label) is int and label in (0, 1)
        if (code := label if is_code else self._words.read(label)) is None:
            raise ValueError("a verdict needs a label: 1 or 0")
        words = (code, *(self._config.event.positive if code else self._config.event.negative))
        return next((word for word in words if self.plain(word) == code), code)

    def plain(self, written: Any) -> Any:
        """The label that `checked` wrote, as the desk's JSON has it."""
        try:
            return self._words.read(written)
        except ValueError:
            return None

    def of_reading(self, value: int, detail: str) -> Any:
        """A label that the decoder has read, as the desk's JSON has it."""
        return value

    def caption(self, label: Any) -> str:
        return self._captions[label] if label in (0, 1) else str(label)

    def costs_in(self, events: Batch) -> list[list[CostRow]]:
        """Each event's costs, or none if they would give away a private field that they are made from."""
        names, table = self._named_costs(events)
        is_hidden = (events.uncosted | self._hides_costs).tolist()
        return [
            [] if hidden else [(name, no, yes) for name, (no, yes) in zip(names, costs, strict=True)]
            for costs, hidden in zip(table, is_hidden, strict=True)
        ]

    def cost_table(self, costs: list[CostRow], prediction: Fields) -> tuple[list[str], list[CostLine]]:
        """The headings and rows of a case's table of costs."""
        chance = prediction["probability"] if prediction.get("ready", True) else None
        taken = prediction["action"]
        rows = [
            CostLine(name, [yes, no, _expected(no, yes, chance)], name == taken) for name, no, yes in costs
        ]
        return ["Action", *(f"If {caption.lower()}" for caption in self._captions[::-1]), "Expected"], rows

    def stake(self, costs: list[CostRow]) -> float | None:
        """What it costs to let the event pass if it is positive."""
        return costs[0][2] if costs else None

    def needs_outcome(self, label: Any, costs: list[CostRow]) -> bool:
        """Whether the daemon cannot cost this label without the outcome fields."""
        return any(row[1 + label] is None for row in costs) if costs else bool(label == 1)

    def _named_costs(self, events: Batch) -> tuple[Sequence[str], list[Any]]:
        return self._config.action_names, events.costs.tolist()


class ClassQuestion(Question):
    """Which class does the event have? Its one row of costs holds `classes.scale`."""

    form = "classes"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.table, self._labels = config.classes.costs if config.classes else None, ClassLabels(config)

    def choices(self, prediction: Fields, label: Any = None) -> list[VerdictChoice]:
        first = dict.fromkeys(self.table.classes[:_CLASSES_OFFERED] if self.table else ())
        pairs = zip((prediction.get("probabilities") or first).items(), _KEYS, strict=False)
        return [VerdictChoice(name, name, key, chance) for (name, chance), key in pairs]

    def checked(self, label: Any) -> Any:
        if isinstance(label, dict) or (reading := self._labels.read(label)) is None:
            raise ValueError("a verdict needs a label: the name of a class")
        return reading[1]

    def plain(self, written: Any) -> Any:
        return written

    def of_reading(self, value: int, detail: str) -> Any:
        return detail

    def cost_table(self, costs: list[CostRow], prediction: Fields) -> tuple[list[str], list[CostLine]]:
        if not (costs and self.table):
            return [], []
        table, taken = self.table, prediction["action"]
        classes = [choice.label for choice in self.choices(prediction)[:_CLASSES_COSTED]]
        further = np.array(table.actions)[table.is_further].tolist()
        actions = [name for name in dict.fromkeys((*classes, taken, *further)) if name in table.actions]
        scale = super().stake(costs) or 0.0
        prices = scale * table.prices(list(map(class_key, classes)), list(map(class_key, actions)))
        rows = [
            CostLine(name, own, name == taken) for name, own in zip(actions, prices.T.tolist(), strict=True)
        ]
        return ["Action", *(f"If {name}" for name in classes)], rows

    def stake(self, costs: list[CostRow]) -> float | None:
        """What the dearest mistake costs."""
        scale = super().stake(costs)
        return scale * float(self.table.costs.max()) if scale and self.table else scale

    def _named_costs(self, events: Batch) -> tuple[Sequence[str], list[Any]]:
        return ["scale"], events.costs[:, :1].tolist()


class TagQuestion(Question):
    """Which tags apply to the event? Each has a row of costs: those of a false alarm, and of a miss."""

    form = "tags"

    def choices(self, prediction: Fields, label: Any = None) -> list[VerdictChoice]:
        """A box for each tag. A few tags always have the same keys; among many, the likeliest get them."""
        names, decided = list(self._config.tags), prediction.get("tags", {})
        chances = {name: tag["probability"] for name, tag in decided.items() if tag.get("ready", True)}
        if len(names) > len(_KEYS):
            names.sort(key=lambda name: -chances.get(name, 0))
        ticked = label if isinstance(label, list) else self.decisions(prediction)
        return [
            VerdictChoice(name, name, _KEYS[n : n + 1], chances.get(name), name in ticked)
            for n, name in enumerate(names)
        ]

    def decisions(self, prediction: Fields) -> list[str]:
        return [name for name, tag in prediction.get("tags", {}).items() if tag["flag"]]

    def checked(self, label: Any) -> Any:
        if not (isinstance(label, list) and all(isinstance(name, str) for name in label)):
            raise ValueError("a verdict needs a label: the list of the tags that apply")
        if unknown := [name for name in label if name not in self._config.tags]:
            raise ValueError(f"there is no tag {unknown[0]!r}{suggestion(unknown[0], self._config.tags)}")
        return [name for name in self._config.tags if name in label]

    def plain(self, written: Any) -> Any:
        return written

    def of_reading(self, value: int, detail: str) -> Any:
        return [name for name, answer in msgspec.json.decode(detail).items() if answer]

    def caption(self, label: Any) -> str:
        return (", ".join(map(str, label)) or "no tags") if isinstance(label, list) else str(label)

    def cost_table(self, costs: list[CostRow], prediction: Fields) -> tuple[list[str], list[CostLine]]:
        flags = {choice.label: choice.is_set for choice in self.choices(prediction) if choice.key}
        rows = [CostLine(name, [miss, alarm], flags[name]) for name, alarm, miss in costs if name in flags]
        return ["Tag", "A miss", "A false alarm"], rows

    def stake(self, costs: list[CostRow]) -> float | None:
        """What it costs to miss them all."""
        return sum(miss or 0.0 for _, _, miss in costs) if costs else None

    def _named_costs(self, events: Batch) -> tuple[Sequence[str], list[Any]]:
        return list(self._config.tags), events.tag_costs[:, :, [1, 0], [0, 1]].tolist()


def question_of(config: Config) -> Question:
    return (ClassQuestion if config.classes else TagQuestion if config.tags else Question)(config)


def _expected(if_negative: float | None, if_positive: float | None, chance: float | None) -> float | None:
    if if_negative is None or if_positive is None or chance is None:
        return None
    return if_negative + chance * (if_positive - if_negative)
