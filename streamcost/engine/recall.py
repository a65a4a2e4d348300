"""The highest threshold on probability that still catches a given share of positives."""

import numpy as np

from streamcost.engine.waiting import Facts
from streamcost.model.saved import Saved

_MISSES_IN_VIEW = 15


class RecallTarget(Saved):
    SAVED = ("threshold", "positives")

    def __init__(self, recall: float) -> None:
        self._missed = 1 - recall
        self.threshold = 0.0
        self.positives = np.empty((0, 4))
        """Count, probability when scored, weight, and whether it came in the open step."""

    def observe(self, facts: Facts) -> None:
        if len(facts := facts[(facts["label"] == 1) & ~np.isnan(facts["probability"])]):
            rows = np.column_stack(
                [facts["count"], facts["probability"], facts["weight"], np.ones(len(facts))]
            )
            self.positives = np.concatenate([self.positives, rows])

    def close_step(self) -> None:
        if not (new := self.positives[:, 3] == 1).any():
            return
        arrived = self.positives[new]
        rows = np.concatenate([self.positives[~new], arrived[np.argsort(arrived[:, 0])]])
        rows[:, 3] = 0
        # With audits, few of the misses are seen, so it takes a longer window to hold enough of them.
        self.positives = rows[-int(min(_MISSES_IN_VIEW / self._missed * rows[:, 2].max(), 50_000)) :]
        _, probabilities, weights, _ = self.positives[np.argsort(self.positives[:, 1], kind="stable")].T
        # The next positive is as likely to fall into any gap between these, hence the one more.
        if (misses := self._missed * (weights.sum() + 1)) >= 1:  # Until then, the first threshold stands.
            spared = np.searchsorted(np.cumsum(weights), misses, side="right")
            self.threshold = float(probabilities[spared - 1]) if spared else 0.0
