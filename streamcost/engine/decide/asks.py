"""Active learning: asking for the labels that teach most, which are those of the closest decisions.

An event is in doubt when its probability is near the threshold that its costs set. Nearness to one half would
teach about events whose decision is clear. The choice depends on the features alone, so the labels of the
chosen events stay true to them, and are learned without weights.
"""

import math

import numpy as np

from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Saved

_ASKS_IN_WINDOW, _MIN_WINDOW, _MAX_WINDOW = 6, 300, 100_000
"""The window of recent doubts is short, since each label changes a young model."""
_MAX_CREDIT = 10.0
_PACE_WHEN_EMPTY, _PACE_PER_CREDIT = 0.8, 0.6
"""The share of events that pass the threshold, as a multiple of the rate. Unspent credit lowers the bar."""
_TINY = 1e-300


def doubts_of(log_odds: Floats, importances: Floats) -> Floats:
    """Minus each event's distance from its threshold, in log-odds. It is NaN while the model is not ready."""
    false_alarms, misses = importances.clip(_TINY).T
    return np.asarray(-abs(log_odds + np.log(misses) - np.log(false_alarms)))


class AskBudget(Saved):
    """A token bucket that asks for the labels of at most `rate` of the events, the most doubtful first."""

    SAVED = ("threshold", "window", "credit")

    def __init__(self, rate: float) -> None:
        self._rate, self.threshold, self.credit = rate, -math.inf, 0.0
        self.window = np.empty(0)

    def spend(self, doubts: Floats, is_new: Mask) -> Mask:
        """Mask of the events to ask about, in order. A repeated event is not counted."""
        asks, wanted = np.zeros(len(doubts), bool), self._are_wanted(doubts).tolist()
        for row in np.flatnonzero(is_new).tolist():
            self.credit = min(self.credit + self._rate, _MAX_CREDIT)
            if wanted[row] and self.credit >= 1:
                asks[row], self.credit = True, self.credit - 1
        self.window = np.append(self.window, doubts[is_new & ~np.isnan(doubts)])
        return asks

    def preview(self, doubts: Floats) -> Mask:
        """What `spend` would give each event if it came next, alone. Changes nothing."""
        return np.asarray(self._are_wanted(doubts) & (self.credit + self._rate >= 1))

    def close_step(self) -> None:
        self.window = self.window[-int(min(max(_ASKS_IN_WINDOW / self._rate, _MIN_WINDOW), _MAX_WINDOW)) :]
        share = self._rate * (_PACE_WHEN_EMPTY + _PACE_PER_CREDIT * self.credit)
        rank = len(self.window) - 1 - int(share * len(self.window))
        self.threshold = float(np.partition(self.window, rank)[rank]) if rank >= 0 else -math.inf

    def _are_wanted(self, doubts: Floats) -> Mask:
        """A model that is not ready wants any label."""
        return np.asarray(np.isnan(doubts) | (doubts >= self.threshold))
