"""The aggregate of exponentially decaying sums, which counts an entity's events and reports."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Floats
from streamcost.history.plan import Plan, Role
from streamcost.history.scan import Clock, Visits
from streamcost.history.sightings import CORRECTION, EVENT, LOOK, REPEAT, REPORT, UNDATED, Sightings
from streamcost.history.table import Rows

Sums = NDArray[np.float32]

LOG_SCALE = 100.0
"""A value's "log" is asinh(100 x), which is a logarithm from about 0.05 up. Part of the state format."""
_LARGEST_SIZE = 1e24
"""A value counts as at most this large, so that a sum cannot overflow."""


class DecayingSums:
    """Keeps each of `Plan.sums` for each entity. A visit finds them as they have decayed by its time."""

    column = "sums"

    def __init__(self, plan: Plan) -> None:
        self._plan, self.parts = plan, [list(each) for each in plan.sums]
        self._signs = np.zeros((max(EVENT, REPORT, CORRECTION, LOOK, REPEAT) + 1, len(plan.sums)), np.float32)
        """By what a visit is: whether it adds to each sum, or takes from it."""
        self._signs[[EVENT, REPEAT]] = np.outer((1, -1), ~plan.is_over_positives)
        self._signs[[REPORT, CORRECTION]] = np.outer((1, -1), plan.is_over_positives)
        self._is_partners = np.array([kind.role is Role.PARTNERS for kind in plan.kinds], bool)

    def scan(self, sightings: Sightings, visits: Visits, clock: Clock, rows: Rows) -> Sums:
        decays = self._decays(clock.gaps)
        if not np.count_nonzero(visits.what != LOOK):
            return np.asarray(decays * rows["sums"][visits.entities])
        additions = self._additions(sightings, visits, clock)
        kept = np.where((visits.what == EVENT)[:, None], decays, np.float32(1))
        if visits.are_distinct:
            before = rows["sums"].copy()
            rows["sums"] = before * kept + additions
            return np.asarray(decays * before)
        # Each entity's first visits are taken together, then its second ones, and so on.
        by_turn = np.argsort(visits.turns, kind="stable")
        entities, kept, additions = (
            visits.entities[by_turn],
            kept.take(by_turn, 0),
            additions.take(by_turn, 0),
        )
        sums, found = rows["sums"].copy(), np.empty_like(additions)
        for start, end in pairwise([0, *np.bincount(visits.turns).cumsum().tolist()]):
            own = entities[start:end]
            found[start:end] = before = sums.take(own, axis=0)
            sums[own] = before * kept[start:end] + additions[start:end]
        rows["sums"] = sums
        decays[by_turn] *= found
        return decays

    def _additions(self, sightings: Sightings, visits: Visits, clock: Clock) -> Sums:
        """What each visit adds to each sum."""
        additions = self._signs.take(visits.what, axis=0) * self._amounts(sightings).take(visits.rows, axis=0)
        # An undated repeat takes out only as much as has surely not decayed.
        is_undated = (visits.what == REPEAT) & (clock.times == UNDATED) & (clock.last > -np.inf)
        times = np.where(is_undated, clock.first, clock.times)
        # What comes out of time order has decayed already. A forgotten entity has lost its reports too.
        if len(late := np.flatnonzero(clock.last > times)):
            additions[late] *= self._decays(clock.last[late] - times[late])
        additions[times < clock.first] = 0
        # A partner that comes back is topped up to 1, so the sum counts distinct partners.
        if len(own := np.flatnonzero(self._is_partners[visits.kinds])):
            away = clock.since_last[visits.rows[own], visits.kinds[own] - 1]
            additions[own] *= np.where(
                np.isinf(away)[:, None], 1, 1 - self._decays(np.where(np.isfinite(away), away, 0))
            )
        return additions

    def _amounts(self, sightings: Sightings) -> Sums:
        """By sighting and sum: one, or one of `AMOUNTS` of a value."""
        values = sightings.values[:, : len(self._plan.values)]
        present = ~np.isnan(values)
        values = np.where(present, values, 0)
        log, size = logs(values), np.minimum(abs(values), _LARGEST_SIZE)
        amounts = [np.ones((len(values), 1)), present, log, log * log, size]
        return np.concatenate(amounts, axis=1, dtype=np.float32).take(self._plan.amount_of_sum, axis=1)

    def _decays(self, seconds: Floats) -> Sums:
        """The share of each sum that is left after so long."""
        shares: Sums = np.exp2(-seconds[:, None] / self._plan.half_lives).astype(np.float32)
        return shares.take(self._plan.half_life_of_sum, axis=1)


def logs(values: Floats | Sums) -> Sums:
    return np.arcsinh(LOG_SCALE * values).astype(np.float32)
