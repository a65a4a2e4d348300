"""The aggregate that remembers where each entity was last."""

import numpy as np

from streamcost.events.features import Floats
from streamcost.events.places import km_between, points
from streamcost.history.plan import Plan
from streamcost.history.scan import Clock, Visits
from streamcost.history.sightings import EVENT, Sightings
from streamcost.history.table import Rows


class LastPlaces:
    """For each of `history.places`, the point and the time of an entity's latest event that had one.

    A visit finds the kilometres and the seconds from there; NaN if either place is unknown.
    """

    column = "places"

    def __init__(self, plan: Plan) -> None:
        self._plan, self.parts = plan, [[name] for name in plan.place_names]

    def scan(self, sightings: Sightings, visits: Visits, clock: Clock, rows: Rows) -> Floats:
        stored = rows["places"]
        here = points_in(self._plan, sightings.values).astype(np.float32)[visits.rows]
        # A place cannot be later than the entity, whose date may have been mended.
        stored_times = np.minimum(stored["time"], rows["last"][:, None])
        stored_times[~stored["point"].any(axis=2)] = -np.inf
        is_there = (visits.what == EVENT)[:, None] & ~np.isnan(here[..., 0])
        times = np.where(is_there, clock.times[:, None], -np.inf)
        before, after = visits.running(np.maximum, stored_times, times)

        # The points to choose from are the stored ones, and then the visits'.
        choices, places = np.concatenate([stored["point"], here]), np.arange(here.shape[1])
        numbers = np.arange(len(choices))[:, None].repeat(len(places), axis=1)
        moves = np.where(is_there & (times >= before), numbers[len(rows) :], 0)
        origins, ends = visits.running(np.maximum, numbers[: len(rows)], moves)
        stored["point"], stored["time"] = choices[ends[visits.ends], places], after[visits.ends]

        found = np.stack([km_between(choices[origins, places], here), abs(clock.times[:, None] - before)], 2)
        return np.where((before > -np.inf)[..., None], found, np.nan)


def points_in(plan: Plan, values: Floats) -> Floats:
    """The points of the sightings with these values, by sighting and place."""
    return points(values[:, plan.first_place :: 2], values[:, plan.first_place + 1 :: 2])
