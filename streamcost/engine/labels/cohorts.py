"""Cohorts: how silent events are learned as negatives long before their wait ends.

A report is learned when it comes. If silent events were learned any sooner or later than that, the classes
would be skewed. So each event is drawn into a cohort, and each cohort is learned once its own share of the
reports has come; see horizons.py. Both classes then reach the model at the same pace.

Reports that come in a batch wait in a queue until it is complete. They are then learned together with the
negatives that the batch has released, in the order of their events.
"""

import math
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.labels.horizons import Completeness
from streamcost.engine.labels.scored import COHORTS, NO_COHORT, Scored
from streamcost.engine.labels.waiting import WaitingEvents, WaitingStore
from streamcost.events.batch import NO_LABEL, Batch
from streamcost.events.features import Floats, Mask, key_of, or_zero
from streamcost.methods.sampling import uniforms
from streamcost.model.saved import Saved

QUANTILES = (np.arange(COHORTS) + 0.5) / COHORTS
"""The share of reports that have come when each cohort is learned."""
BEFORE_ALL_TIME = -1e300
"""A stand-in for minus infinity, which JSON lacks."""

_ROWS_AT_ONCE = 512
"""The most events of a cohort taught in a step, unless more share one time. A backlog takes several steps."""
_COHORT_DRAW = (0, 2)
"""Extra seeds that make the cohorts independent of the other draws."""
_MOST_CHANGE_OF_PACE = 2
_LEAST_CHANCE = 0.01
"""The least chance of being negative that a silent event gets, or a sure model could not learn its error."""


class Cohorts(Saved):
    """How far the cohorts of one partition have been taught, by the times at which waits began."""

    SAVED = ("taught_before", "due_before", "weights", "first_offset", "report_queues")

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.taught_before = np.full(COHORTS, BEFORE_ALL_TIME)
        self.due_before = np.full(COHORTS, BEFORE_ALL_TIME)
        self.weights = np.ones(COHORTS)
        self.report_queues: list[int] = []
        """The queues in which reports may be waiting."""
        self.first_offset: int | None = None
        """The offset of the first event that was given a cohort."""

    def draw(self, events: Batch, eligible: Mask) -> NDArray[np.int8]:
        """Draw each eligible event's cohort, by its id if it has one, so that all workers agree."""
        if not eligible.any():
            return np.full(len(events), NO_COHORT, np.int8)
        if self.first_offset is None:
            self.first_offset = int(events.offsets[eligible][0])
        draws = np.where(events.has_id | events.in_kafka, list(map(key_of, events.keys)), events.counts)
        cohorts = COHORTS * uniforms(draws, self._seed, *_COHORT_DRAW)
        return np.where(eligible, cohorts, NO_COHORT).astype(np.int8)

    @property
    def have_begun(self) -> bool:
        """True once any cohort has been taught, which takes a first report."""
        return bool(self.taught_before.max() > BEFORE_ALL_TIME)

    @property
    def are_behind(self) -> bool:
        """True while reports are queued, or more events are due than a step could teach."""
        return bool(self.report_queues or (self.taught_before < self.due_before).any())

    def have_passed(self, events: WaitingEvents) -> Mask:
        """True where the event's cohort has been taught up to a later time than the event's."""
        cohorts = events.rows["cohort"]
        return np.asarray((cohorts != NO_COHORT) & (events.began < self.taught_before[cohorts]))

    def keep_pace(self, before: Completeness | None, now: Completeness) -> None:
        """Advance the time up to which each cohort is due, after the horizons have moved.

        `before` is the completeness under the old horizons, by today's estimate of the delays.
        """
        goals, reached = now.reached_until(QUANTILES), np.maximum(self.due_before, self.taught_before)
        earlier = before.reached_until(QUANTILES) if before else np.full(COHORTS, -math.inf)
        starting = (reached == BEFORE_ALL_TIME) | np.isinf(earlier)
        self.due_before[starting], self.weights[starting] = np.maximum(goals, reached)[starting], 1.0
        # The estimate shifts, most of all in a young stream. If cohorts stopped to wait for it, the model
        # would see reports alone. So they change their pace, and weights keep their flow even.
        moving = ~starting & (goals > earlier)
        moved = goals[moving] - earlier[moving]
        paces = ((goals - reached)[moving] / moved).clip(1 / _MOST_CHANGE_OF_PACE, _MOST_CHANGE_OF_PACE)
        self.due_before[moving], self.weights[moving] = reached[moving] + paces * moved, 1 / paces

    def weights_of(self, events: WaitingEvents, completeness: Completeness | None) -> Floats:
        """The lesson weights of due events. A silent one counts by its chance of staying so (Bayes' rule).

        That makes up for the positives which are learned as negatives before their report comes.
        """
        rows = events.rows
        positive = or_zero(rows["probability"] * (rows["label"] == NO_LABEL)).clip(max=1 - _LEAST_CHANCE)
        still_to_come = positive * (1 - completeness.at(events.began) if completeness else 0.0)
        paces = np.where(rows["label"] == 1, 1.0, self.weights[rows["cohort"]])
        return np.asarray(paces * (1 - positive) / (1 - positive + still_to_come))

    def note_queued(self, scored: Scored) -> None:
        self.report_queues = sorted(
            {*self.report_queues, *scored["queue"][scored["queue"] >= COHORTS].tolist()}
        )

    def take_due(self, store: WaitingStore, now: float, closed_queues: Container[int]) -> WaitingEvents:
        """Return the events that have become due, or the earliest if there are many. They keep waiting."""
        # No wait begins before `now`, so this keeps events that are yet to come from counting as taught.
        self.due_before = np.minimum(self.due_before, now)
        self.taught_before = np.minimum(self.taught_before, now)
        cohorts = np.flatnonzero(self.taught_before < self.due_before).tolist()
        queues = [queue for queue in self.report_queues if queue not in closed_queues]
        spans = [
            (cohort, float(self.taught_before[cohort]), float(self.due_before[cohort])) for cohort in cohorts
        ]
        spans += [(queue, -math.inf, math.inf) for queue in queues]
        # All stop at the same time, so that both classes stay mixed.
        cut = math.inf
        for queue, start, end in spans:
            if (crowded_at := store.nth_in_queue(queue, start, min(end, cut), _ROWS_AT_ONCE)) is not None:
                cut = math.nextafter(crowded_at, math.inf)
        self.taught_before = np.maximum(self.taught_before, np.minimum(self.due_before, cut))
        if cut == math.inf:
            self.report_queues = [queue for queue in self.report_queues if queue not in queues]
        return store.in_queues((queue, start, min(end, cut)) for queue, start, end in spans)
