"""Concept drift detection for many classes: CUSUM tests on how surprising the labels are."""

import numpy as np

from streamcost.events.features import Floats, Mask
from streamcost.model.classes.targets import Targets, padded
from streamcost.model.saved import Saved

THRESHOLD = 12.0
"""The log-likelihood ratio at which a class has drifted."""
STREAM_THRESHOLD, THRESHOLD_IN_A_DRIFT = 30.0, 0.5
"""Where that of all lessons together exceeds the first, a class has drifted from the second on."""
_CHANGED_SHARE = 0.5
"""The tests are against a stream in which this share of the labels has nothing to do with the votes."""
_MOST_EVIDENCE = 3.0
"""No one label counts for more, since it may be wrong."""
_MOST_IN_A_BATCH = 4.5
"""Nor does one batch for a class. A burst of new cases is learned at once, and a drift outlasts that."""


class ClassDriftDetector(Saved):
    """Tests the whole stream and each class. A lesson counts half for its class and half for the guessed one.

    A mistake counts only as far as the model was sure, so hard events and young classes are no drift.
    """

    SAVED = ("evidence", "stream_evidence")

    def __init__(self) -> None:
        self.evidence, self.stream_evidence = np.empty(0), 0.0

    def update(self, probabilities: Floats, shares: Floats, targets: Targets) -> Mask:
        """Return which classes have drifted. Their tests start afresh."""
        labels, guesses = targets.columns, probabilities.argmax(axis=1)
        by_chance = shares[labels] / probabilities[np.arange(len(labels)), labels]
        ratios = np.log1p(_CHANGED_SHARE * (by_chance - 1)).clip(max=_MOST_EVIDENCE) * targets.weights
        halves = np.bincount(np.append(labels, guesses), np.tile(ratios / 2, 2), targets.classes)
        halves = halves.clip(max=_MOST_IN_A_BATCH)
        evidence = padded(self.evidence, targets.classes) + halves
        self.stream_evidence = float(np.clip(self.stream_evidence + halves.sum(), 0, 2 * STREAM_THRESHOLD))
        drifted = evidence > (THRESHOLD_IN_A_DRIFT if self.stream_evidence > STREAM_THRESHOLD else THRESHOLD)
        self.evidence = np.where(drifted, 0.0, evidence.clip(0))
        return np.asarray(drifted)
