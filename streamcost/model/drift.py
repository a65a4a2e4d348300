"""Concept drift detection: ADWIN on the model's errors, for each class."""

import statistics

import numpy as np
from river.drift import ADWIN

from streamcost.events.features import Floats, Mask
from streamcost.model.saved import Snapshot

DELTA = 0.01
"""ADWIN's significance level."""
MIN_RISE = 0.2
"""A smaller rise in the mean error, however significant, does not justify discarding what was learned."""
_CHECK_EVERY = 8
"""ADWIN tests for a change once in this many errors."""
_RECENT_ERRORS = 20
"""ADWIN also reports a fall, so the mean of this many latest errors tells whether the error rose."""
_MAX_ERRORS, _ERRORS_KEPT = 8_000, 1_000
"""A detector that has seen more than the first is rebuilt from its latest errors, to bound the state."""


class _ClassDetector:
    """River's ADWIN over the errors on one class. It is saved as the errors that it was fed."""

    def __init__(self, errors: list[float]) -> None:
        self.errors: list[float] = []
        self._adwin = ADWIN(delta=DELTA, clock=_CHECK_EVERY)
        for error in errors:
            self.update(error)

    def update(self, error: float) -> bool:
        """Add an error, and return whether the mean error has risen."""
        self.errors.append(error)
        usual = self._adwin.estimation
        self._adwin.update(error)
        return (
            self._adwin.drift_detected and statistics.fmean(self.errors[-_RECENT_ERRORS:]) > usual + MIN_RISE
        )


class DriftDetector:
    """One ADWIN detector for each class, since a pooled one would miss a change in the rare class."""

    def __init__(self) -> None:
        self._detectors = [_ClassDetector([]), _ClassDetector([])]

    def update(self, errors: Floats, labels: Mask) -> bool:
        """Add errors, and return whether either class has drifted. If so, both detectors start afresh."""
        pairs = zip(errors.tolist(), labels.tolist(), strict=True)
        if any(self._detectors[label].update(error) for error, label in pairs):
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
        return {"errors": [np.array(detector.errors, np.float64) for detector in self._detectors]}

    def restore(self, state: Snapshot) -> None:
        self._detectors = [_ClassDetector(errors.tolist()) for errors in state["errors"]]
