"""Answers what rules and baselines ask of the history, such as `count(card, "1h")`."""

import math

import numpy as np

from streamcost.events.features import Floats
from streamcost.history.plan import Plan
from streamcost.history.recent import Operand, Track
from streamcost.history.sightings import EVENT, LOOK, REPEAT, Sightings
from streamcost.history.sums import Sums


class Queries:
    """Keeps a track for each query that needs one, and answers all of a plan's queries."""

    def __init__(self, plan: Plan) -> None:
        self.tracks: dict[int, Track] = {}
        self.serial = 0
        """The serial number of the latest change to a list."""
        self.configure(plan)

    def configure(self, plan: Plan) -> None:
        """Switch to a plan's queries. A track that is still needed goes on, whatever its windows are now."""
        self._plan = plan
        self._columns: dict[int, list[int]] = {}
        """For each track's key, the numbers of its queries."""
        for column, query in enumerate(plan.queries):
            if query.function != "reports":
                self._columns.setdefault(Track.key_of(query), []).append(column)
        self.tracks = {
            key: self.tracks.get(key) or Track(plan.queries[own[0]]) for key, own in self._columns.items()
        }
        for key, own in self._columns.items():
            self.tracks[key].reach = max(plan.queries[column].window for column in own)

    def observe(self, sightings: Sightings, sums: Sums) -> Floats:
        """Take in sightings, and return each query's answer just before each. `sums` are as in `Past`."""
        plan = self._plan
        answers = np.empty((len(sightings), len(plan.queries)))
        for column, query in enumerate(plan.queries):
            if query.function == "reports":
                reports = sums[:, plan.roles_of(query.key), plan.columns("positives", "one").stop - 1]
                answers[:, column] = reports.clip(0).sum(axis=1).round()
        for key, columns in self._columns.items():
            answers[:, columns] = self._follow(self.tracks[key], columns, sightings)
        return answers

    def _follow(self, track: Track, columns: list[int], sightings: Sightings) -> Floats:
        plan = self._plan
        query, windows = plan.queries[columns[0]], [plan.queries[column].window for column in columns]
        entities, values = sightings.entities[:, plan.roles_of(query.key)[0]], np.ones(len(sightings))
        if operand := Operand.of(query):
            values = sightings.values[:, len(plan.values) + plan.operands.index(operand)]
        answers = np.full((len(sightings), len(windows)), np.nan)
        parts = (sightings.what, entities, sightings.times, values)
        for row, (what, entity, time, value) in enumerate(
            zip(*(part.tolist() for part in parts), strict=True)
        ):
            if entity and what in (EVENT, LOOK):
                answers[row] = [track.answer(entity, time, window) for window in windows]
            if entity and what in (EVENT, REPEAT) and not math.isnan(value):
                self.serial += 1
                (track.add if what == EVENT else track.take_out)(entity, time, value, self.serial)
        return operand.salted(answers) if operand and operand.is_marked and not query.window else answers
