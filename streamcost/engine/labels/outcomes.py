"""Outcomes: the fields that come only with a label, and the costs that are made from them."""

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine.labels.waiting import Label, WaitingEvents
from streamcost.events.batch import Labels
from streamcost.events.costs import CostRules
from streamcost.events.dead_letters import LetterWriter
from streamcost.events.features import Floats
from streamcost.events.records import DeadLetter, Record


class Outcomes:
    """Completes the cost matrices of waiting events from the outcome fields of their labels."""

    def __init__(self, config: Config) -> None:
        self._costs, self._letters = CostRules(config), LetterWriter(config)

    def complete(
        self, events: WaitingEvents, labels: list[Label], values: Labels
    ) -> tuple[Floats, dict[int, DeadLetter]]:
        """Return the events' cost matrices under these labels, and by row a dead letter where one fails."""
        costs, inputs = events.rows["cost_matrix"].copy(), events.cost_inputs()
        if not (
            rows := [row for row in np.flatnonzero(values != events.rows["label"]).tolist() if inputs[row]]
        ):
            return costs, {}
        outcomes = {row: msgspec.json.decode(labels[row].outcome) for row in rows}
        costs[rows], faults = self._costs.with_outcome(
            costs[rows], values[rows], [msgspec.json.decode(inputs[row]) | outcomes[row] for row in rows]
        )
        dead_letters = {}
        for index in sorted(faults):
            label = labels[row := rows[index]]
            fields = {"id": label.key, "label": label.value} | outcomes[row]
            dead_letters[row] = self._letters.write(faults[index], Record(label.source, label.offset, fields))
        return costs, dead_letters
