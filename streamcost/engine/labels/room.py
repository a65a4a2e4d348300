"""Making room when more events wait than `labels.max_waiting` allows.

The latest events stay *whole*: they keep their features. A sample of the older ones stays whole for the rest
of its wait, and is upweighted when it is learned. The others become *stubs*, without features: a report for
one still reaches the history and the ledger. Stubs have a limit too, beyond which they are a weighted sample
themselves.
"""

from typing import NamedTuple

import numpy as np

from streamcost.engine.labels.scored import COHORTS, SAMPLED, STUB, Scored
from streamcost.engine.labels.waiting import WaitingEvents
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Floats, key_of
from streamcost.methods.sampling import uniforms
from streamcost.model.saved import Saved

STUBS_PER_EVENT = 16
"""The room for stubs, as a multiple of `max_waiting`."""
_STUBS_BEFORE_DROPPING = 12
_RECENT_SHARES = {True: 0.5, False: 0.1}
"""The latest events' share of the room, by whether half of it would last them until a typical report."""
_EVEN_SHARE = 0.4
"""The share of the sample that is spread evenly, so that a pattern new to the model is still seen."""
_LEAST_RATE, _MOST_RATE = 1e-4, 0.9
_LOSSES_REMEMBERED = 5_000
_DRAW = (0, 4)
"""Extra seeds that make this sample independent of the other draws."""


class Crowding(NamedTuple):
    """How full a partition is."""

    waiting: int
    """The number of waiting events, stubs included."""
    most: int
    """The most events that may keep their features."""
    now: float
    wait: float
    """How long events wait at present, which is longer while a source is behind."""
    typical_delay: float
    """The median delay of a report; 0 if it is not known."""


class Thinned(NamedTuple):
    """The events of a draw, by their fate. Those that stay have their new rows."""

    sampled: WaitingEvents
    stubs: WaitingEvents
    dropped: WaitingEvents


class Room(Saved):
    """Counts one partition's waiting events by how much of them is kept, and draws the sample."""

    SAVED = ("sampled", "stubs", "widest", "thinned_until", "shrunk_until", "usual_loss")

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.sampled = self.stubs = 0
        self.widest = 0
        """The highest limit that has been in force. Lowering it drops none of the events that wait."""
        self.thinned_until = -1
        """The sequence number of the last event that has had its draw."""
        self.shrunk_until = -1
        """The sequence number up to which a sample that was too large has been turned into stubs."""
        self.usual_loss = np.zeros(2)
        """The decayed sum of expected losses, and of the events that had them."""

    def count(self, scored: Scored, sign: int) -> None:
        _, sampled, stubs = np.bincount(scored["room"], minlength=STUB + 1).tolist()
        self.sampled, self.stubs = self.sampled + sign * sampled, self.stubs + sign * stubs

    def thin(self, events: WaitingEvents, crowding: Crowding) -> Thinned:
        """Draw for each of these events whether it stays whole, becomes a stub, or is dropped."""
        waiting, most, now, wait, typical_delay = crowding
        rows, recent = events.rows.copy(), waiting - self.sampled - self.stubs
        # How many events would wait if all were kept, at the pace at which the recent ones have come.
        demand = max(most, recent * wait / max(now - float(np.median(events.began)), _LEAST_RATE * wait))
        is_worth_it = typical_delay <= wait * most * _RECENT_SHARES[True] / demand
        for_recent = most * _RECENT_SHARES[is_worth_it]
        # The sample shrinks as it crowds out the recent events.
        rate = min((most - for_recent) / (demand - for_recent) * min(1.0, recent / for_recent), _MOST_RATE)
        boosts = self._boosts(rows)
        is_queued = rows["queue"] >= COHORTS
        chances = np.where(is_queued, 1, (rate * boosts).clip(_LEAST_RATE, 1))
        # A boost depends on the features alone, so it does not skew the chance of a label given those.
        # Weighing it out again would only add noise.
        rows["sample_rate"] = np.where(is_queued, 1, max(rate, _LEAST_RATE))
        stub_rate = STUBS_PER_EVENT * most / demand if self.stubs > _STUBS_BEFORE_DROPPING * most else 1.0
        stub_rates = np.where((rows["label"] != NO_LABEL) | (stub_rate >= 1), 1, stub_rate * boosts)
        rows["stub_rate"], rows["room"] = stub_rates.clip(chances, 1), SAMPLED

        draws = uniforms(list(map(key_of, events.keys)), self._seed, *_DRAW)
        is_sampled, stays = draws < chances, draws < rows["stub_rate"]
        drawn = events.with_rows(rows)
        return Thinned(
            drawn.where(is_sampled), drawn.where(stays & ~is_sampled).as_stubs(), events.where(~stays)
        )

    def _boosts(self, rows: Scored) -> Floats:
        """Factors that average 1, and rise with the expected loss of letting an event pass."""
        losses = np.nan_to_num(rows["probability"] * rows["gains"][:, 1, 1]).clip(0)
        self.usual_loss = self.usual_loss * np.exp(-len(rows) / _LOSSES_REMEMBERED) + (
            losses.sum(),
            len(rows),
        )
        total, count = self.usual_loss
        return np.asarray(_EVEN_SHARE + (1 - _EVEN_SHARE) * (losses * count / total if total else losses + 1))
