"""Concept drift detection: ADWIN on the model's errors, for each class."""

import math
import statistics

import numpy as np
from river.drift import ADWIN

from streamcost.events.features import Floats, Mask, or_zero
from streamcost.model.lessons import Lessons
from streamcost.model.saved import Snapshot

DELTA = 0.01
"""ADWIN's significance level."""
MIN_RISE = 0.2
"""A smaller rise in the mean error, however significant, does not justify discarding what was learned."""
_CHECK_EVERY = 8
"""ADWIN tests for a change once in this many errors."""
_RECENT_ERRORS = 20
"""ADWIN also reports a fall, so the mean of this many latest errors tells whether the error rose."""
_FORESIGHT_MEMORY, _TINY = _RECENT_ERRORS / 2, 1e-300
_MAX_ERRORS, _ERRORS_KEPT = 8_000, 1_000
"""A detector that has seen more than the first is rebuilt from its latest errors, to bound the state."""


class _ClassDetector:
    """River's ADWIN over the errors on one class. It is saved as the errors that it was fed."""

    def __init__(self, errors: list[float]) -> None:
        self.errors: list[float] = []
        self._adwin = ADWIN(delta=DELTA, clock=_CHECK_EVERY)
        for error in errors:
            self.update(error)

    def update(self, error: float, foreseen: float = 0.0) -> bool:
        """Add an error, and return whether the mean error has risen, beyond what the model foresaw."""
        self.errors.append(error)
        usual = max(self._adwin.estimation, foreseen)
        self._adwin.update(error)
        return (
            self._adwin.drift_detected and statistics.fmean(self.errors[-_RECENT_ERRORS:]) > usual + MIN_RISE
        )


class DriftDetector:
    """One ADWIN detector for each class, since a pooled one would miss a change in the rare class.

    Errors also rise when harder events come, as they may every morning. That is no change of concept, and
    the model's own probabilities foresee it. `foreseen` holds, for each class, the decayed sum of the errors
    that they led one to expect, and of the expected count of such events.
    """

    def __init__(self) -> None:
        self._detectors = [_ClassDetector([]), _ClassDetector([])]
        self._foreseen = np.zeros((2, 2))

    def update(self, probabilities: Floats, scores: Floats, lessons: Lessons, sampled: Mask) -> bool:
        """Return whether either class has drifted. If so, both detectors start afresh.

        `scores` are what the probabilities would be if both classes were equally common. The detectors
        get the errors of the `sampled` lessons.
        """
        labels = lessons.labels
        for label, chances, errors in ((0, 1 - probabilities, scores), (1, probabilities, 1 - scores)):
            own = sampled & (labels == label)
            # Decayed up to the latest lesson, by the errors of this class that came after each.
            ages = (count := np.count_nonzero(own)) - own.cumsum()
            expected = or_zero(lessons.weights * chances) * np.exp(-ages / _FORESIGHT_MEMORY)
            self._foreseen[label] *= math.exp(-count / _FORESIGHT_MEMORY)
            self._foreseen[label] += expected @ or_zero(errors), expected.sum()

        foreseen = (self._foreseen[:, 0] / np.maximum(self._foreseen[:, 1], _TINY)).tolist()
        pairs = zip(np.abs(labels - scores)[sampled].tolist(), labels[sampled].tolist(), strict=True)
        if any(self._detectors[label].update(error, foreseen[label]) for error, label in pairs):
            self._detectors = [_ClassDetector([]), _ClassDetector([])]
            return True
        self._detectors = [
            _ClassDetector(detector.errors[-_ERRORS_KEPT:])
            if len(detector.errors) > _MAX_ERRORS
            else detector
            for detector in self._detectors
        ]
        return False

    def snapshot(self) -> Snapshot:
        errors = [np.array(detector.errors, np.float64) for detector in self._detectors]
        return {"errors": errors, "foreseen": self._foreseen}

    def restore(self, state: Snapshot) -> None:
        self._detectors = [_ClassDetector(errors.tolist()) for errors in state["errors"]]
        self._foreseen = state["foreseen"]
