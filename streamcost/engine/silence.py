"""What it means when no label comes for an event."""

import numpy as np

from streamcost.config.settings import LabelSettings
from streamcost.engine.waiting import Scored, is_flagged
from streamcost.events.batch import NO_LABEL
from streamcost.events.costs import FP, TN
from streamcost.events.features import Mask


class Silence:
    def __init__(self, settings: LabelSettings) -> None:
        self._negative = np.array([settings.silence_is_negative(flagged=each) for each in (False, True)])

    def is_negative(self, scored: Scored) -> Mask:
        says_so = self._negative[is_flagged(scored).astype(int)]
        return np.asarray(says_so & _is_costed(scored) & ~scored["blocked"])

    def read(self, scored: Scored) -> None:
        """Give the label 0 to the silent events for which the config says so."""
        scored["label"][(scored["label"] == NO_LABEL) & self.is_negative(scored)] = 0

    def read_blocked(self, scored: Scored) -> Mask:
        """The same for blocked events, and returns which. Their silence teaches nothing.

        A backtest books it as 0, and a live ledger estimates it.
        """
        unheard: Mask = (
            scored["blocked"] & (scored["label"] == NO_LABEL) & _is_costed(scored) & self._negative[0]
        )
        scored["label"][unheard] = 0
        return unheard


def _is_costed(scored: Scored) -> Mask:
    """Under an earlier config, the cost of a negative may have needed a label."""
    return np.asarray(~np.isnan(scored["costs"][:, FP] + scored["costs"][:, TN]))
