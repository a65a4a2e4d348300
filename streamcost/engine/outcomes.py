"""Outcomes: the fields that come only with a label, and the costs that are made from them."""

import msgspec
import numpy as np

from streamcost.engine import waiting
from streamcost.engine.waiting import Label, Scored, StoredEvent
from streamcost.events.costs import CostRules
from streamcost.events.features import Mask
from streamcost.events.records import DeadLetter, Record


def add_outcomes(
    costs: CostRules, events: list[StoredEvent], labels: list[Label], scored: Scored, changed: Mask
) -> dict[int, DeadLetter]:
    """Complete the costs that wait for a field of the label. Returns the labels that fail, by row."""
    inputs = waiting.cost_inputs_of(events, scored)
    if not (rows := [row for row in np.flatnonzero(changed).tolist() if inputs[row]]):
        return {}
    outcomes = {row: msgspec.json.decode(labels[row].outcome) for row in rows}
    scored["costs"][rows], faults = costs.with_outcome(
        scored["costs"][rows],
        scored["label"][rows],
        [msgspec.json.decode(inputs[row]) | outcomes[row] for row in rows],
    )
    dead_letters = {}
    for index in sorted(faults):
        label = labels[row := rows[index]]
        record = Record(label.source, label.offset, {"id": label.key, "label": label.value} | outcomes[row])
        dead_letters[row] = faults[index].dead_letter(record)
    return dead_letters
