"""The single cases that a risk manager asks about: the dearest mistakes, and the riskiest entities."""

import heapq
from typing import NamedTuple

import numpy as np

from streamcost.config import Config
from streamcost.config.names import canonical
from streamcost.config.privacy import Privacy
from streamcost.engine.ledger.entries import Entries
from streamcost.events.batch import Batch
from streamcost.events.features import Floats, Mask
from streamcost.events.scalars import spelled_out
from streamcost.report.causes import TopSums

SHOWN = 10
_KEPT, _NAME_CHARACTERS = 200, 60
"""More mistakes are kept than shown, since a corrected label can take one off the list."""
_KEPT_CHARACTERS = 400
"""How much of an entity's name is kept: enough for what is shown of it to be masked as a whole."""
_NOTABLE_PROBABILITY = 0.01


class Mistake(NamedTuple):
    """One wrongly decided event, as the report lists it."""

    cost: float
    """What the decision cost over the right one."""
    id: str
    time: float
    probability: float
    question: int
    """The key of the tag that was wrong, or of the event's class; else 0."""
    action: int
    """With classes, the key of the action that it got."""


class Mistakes:
    """Keeps a replay's most expensive mistakes of one kind, such as misses."""

    def __init__(self, config: Config) -> None:
        self._id, self._privacy = config.event.id, Privacy(config)
        self._kept: dict[tuple[str, int], Mistake] = {}

    @property
    def dearest(self) -> list[Mistake]:
        return heapq.nlargest(SHOWN, self._kept.values(), key=lambda mistake: mistake.cost)

    def book(self, entries: Entries, costs: Floats) -> None:
        """Add the entries whose extra cost is above 0, or take out those that are withdrawn."""
        for row in np.flatnonzero(costs > 0).tolist():
            key, event = entries.keys[row], entries.scored[row]
            tag, action = int(event["tag"]), int(event["chosen"])
            if entries.weights[row] < 0:
                self._kept.pop((key, tag), None)
                continue
            name = f"record {event['offset']}" if key.startswith("\1") else key
            shown = self._privacy.shown(self._id, name)[:_NAME_CHARACTERS]
            time, probability = float(event["time"]), float(event["probability"])
            question = int(event["label"]) if action else tag
            self._kept[key, tag] = Mistake(float(costs[row]), shown, time, probability, question, action)
        if len(self._kept) > 2 * _KEPT:
            self._kept = dict(heapq.nlargest(_KEPT, self._kept.items(), key=lambda item: item[1].cost))


class RiskyEntities:
    """Sums the loss that the model expected of each entity, for the history's keys that are not private."""

    def __init__(self, config: Config) -> None:
        self._privacy = Privacy(config)
        self._by_field = {key: TopSums() for key in config.history.key_fields if key not in self._privacy}

    def riskiest(self) -> dict[str, list[tuple[str, float]]]:
        """For each key that has any, the names and losses. Two entities may be masked to the same name."""
        return {
            field: [(self._privacy.shown(field, name)[:_NAME_CHARACTERS], loss) for name, loss in top]
            for field, sums in self._by_field.items()
            if (top := sums.top(SHOWN))
        }

    def count(self, events: Batch, entries: Entries, counted: Mask) -> None:
        chances = entries.scored["probability"]
        losses = np.nan_to_num(chances * entries.scored["cost_matrix"][:, 0, 1])
        rows = np.flatnonzero(counted & (chances > _NOTABLE_PROBABILITY) & (losses > 0)).tolist()
        for field, sums in self._by_field.items():
            for row in rows:
                if name := spelled_out(events.field(row, canonical(field)))[:_KEPT_CHARACTERS]:
                    sums.add(name, float(losses[row]))
