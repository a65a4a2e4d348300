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
        stored, count = rows["places"], len(visits.rows)
        here = points_in(self._plan, sightings.values).astype(np.float32)[visits.rows]
        # A place cannot be later than the entity, whose date may have been mended.
        stored_times = np.minimum(stored["time"], rows["last"][:, None])
        stored_times[~stored["point"].any(axis=2)] = -np.inf
        times = np.where(
            (visits.what == EVENT)[:, None] & ~np.isnan(here[..., 0]), clock.times[:, None], -np.inf
        )
        before, after = visits.running(np.maximum, stored_times, times)

        # The points to choose from are the stored ones, and then the visits'.
        choices, places = np.concatenate([stored["point"], here]), np.arange(here.shape[1])
        own = np.arange(len(rows), len(rows) + count)[:, None]
        moves = np.where((times >= before) & (times > -np.inf), own, 0)
        origins, ends = visits.running(
            np.maximum, np.arange(len(rows))[:, None].repeat(len(places), 1), moves
        )
        stored["point"], stored["time"] = choices[ends[visits.ends], places], after[visits.ends]

        found = np.stack([km_between(choices[origins, places], here), abs(clock.times[:, None] - before)], 2)
        return np.where((before > -np.inf)[..., None], found, np.nan)


def points_in(plan: Plan, values: Floats) -> Floats:
    """The points of the sightings with these values, by sighting and place."""
    return points(values[:, plan.first_place :: 2], values[:, plan.first_place + 1 :: 2])
