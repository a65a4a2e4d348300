"""Active learning: asking for the labels that teach most, which are those of the closest decisions.

An event is in doubt when its probability is near the threshold that its costs set. Nearness to one half would
teach about events whose decision is clear. The choice depends on the features alone, so the labels of the
chosen events stay true to them, and are learned without weights.

A model that saw only close calls would still take the rest of the stream to be like them, and nothing would
correct it. So some asks go to ordinary events, which anchor the probabilities far from the threshold.
"""

import math

import numpy as np

from streamcost.engine.decide.budget import RateBudget
from streamcost.events.features import Floats, Mask
from streamcost.model.view import log_cost_ratio

_ASKS_FOR_EACH_BLIND = 4
"""One in so many asks goes to whichever event comes next."""
_ANY_TIME = math.nan
"""A token bucket goes by counts alone."""


def doubts_of(log_odds: Floats, importances: Floats) -> Floats:
    """Minus each event's distance from its threshold, in log-odds. It is NaN while the model is not ready."""
    return np.asarray(-abs(log_odds + log_cost_ratio(importances)))


class AskBudget(RateBudget):
    """A budget that asks for the labels of at most `rate` of the events, mostly the most doubtful.

    Its window is short and unspent credit soon lowers the bar, since each label changes a young model.
    """

    STORED_AS = "AskBudget"
    SAVED = (*RateBudget.SAVED, "asked")
    FLAGS_IN_WINDOW, MIN_WINDOW = 6, 300
    MAX_CREDIT, PACE_WHEN_EMPTY, PACE_RANGE = 10.0, 0.8, 6.0

    def __init__(self, rate: float) -> None:
        super().__init__(rate)
        self.asked = 0

    def spend(self, doubts: Floats, is_new: Mask) -> Mask:
        """Mask of the events to ask about, in order. A repeated event is not counted."""
        asks, doubtful = np.zeros(len(doubts), bool), self._are_doubtful(doubts).tolist()
        for row in np.flatnonzero(is_new).tolist():
            self.arrive(_ANY_TIME)
            if (doubtful[row] or self._asks_blind) and self.has_room(_ANY_TIME, arrived=True):
                self.take(_ANY_TIME)
                asks[row], self.asked = True, self.asked + 1
        self.window = np.append(self.window, doubts[is_new & ~np.isnan(doubts)])
        return asks

    def preview(self, doubts: Floats) -> Mask:
        """What `spend` would give each event if it came next, alone. Changes nothing."""
        return (self._are_doubtful(doubts) | self._asks_blind) & self.has_room(_ANY_TIME, arrived=False)

    @property
    def _asks_blind(self) -> bool:
        return (self.asked + 1) % _ASKS_FOR_EACH_BLIND == 0

    def _are_doubtful(self, doubts: Floats) -> Mask:
        """A model that is not ready is in doubt about every event."""
        return np.asarray(np.isnan(doubts) | (doubts >= self.threshold))
