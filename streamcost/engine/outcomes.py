"""Outcomes: the fields that come only with a label, and the costs that are made from them."""

import msgspec
import numpy as np

from streamcost.config import Config
from streamcost.engine import waiting
from streamcost.engine.waiting import Label, Scored, StoredEvent
from streamcost.events.costs import CostRules
from streamcost.events.dead_letters import LetterWriter
from streamcost.events.features import Mask
from streamcost.events.records import DeadLetter, Record


class Outcomes:
    def __init__(self, config: Config) -> None:
        self._costs, self._letters = CostRules(config), LetterWriter(config)

    def add(
        self, events: list[StoredEvent], labels: list[Label], scored: Scored, changed: Mask
    ) -> dict[int, DeadLetter]:
        """Complete the costs that wait for a field of the label. Returns the labels that fail, by row."""
        inputs = waiting.cost_inputs_of(events, scored)
        if not (rows := [row for row in np.flatnonzero(changed).tolist() if inputs[row]]):
            return {}
        outcomes = {row: msgspec.json.decode(labels[row].outcome) for row in rows}
        scored["costs"][rows], faults = self._costs.with_outcome(
            scored["costs"][rows],
            scored["label"][rows],
            [msgspec.json.decode(inputs[row]) | outcomes[row] for row in rows],
        )
        dead_letters = {}
        for index in sorted(faults):
            label = labels[row := rows[index]]
            fields = {"id": label.key, "label": label.value} | outcomes[row]
            dead_letters[row] = self._letters.write(faults[index], Record(label.source, label.offset, fields))
        return dead_letters
