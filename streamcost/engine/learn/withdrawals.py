"""Finds the lessons of the verdicts that were taken back.

A verdict that is taken back sends a notice with its own event, source and answer. Each notice cancels one
such lesson, so it does not matter in which order a step has them, or that the verdict was given again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Indices, Mask


def withdrawn(rows: NDArray[Any], steps: Indices) -> tuple[Mask, Mask]:
    """Masks of the lessons and corrections that notices cancel, and of the notices that found a lesson."""
    cancelled, served = np.zeros((2, len(rows)), bool)
    for notice in np.flatnonzero(rows["withdraws"]).tolist():
        same = np.flatnonzero(rows["event"] == rows["event"][notice])
        same = same[(steps[same] <= steps[notice]) & ~rows["withdraws"][same] & ~cancelled[same]]
        for name in ("tag", "origin", "label", "class"):
            same = same[rows[name][same] == rows[name][notice]]
        lessons, corrections = same[~rows["retracts"][same]], same[rows["retracts"][same]]
        cancelled[lessons[-1:]] = cancelled[corrections[-1:]] = True
        served[notice] = len(lessons) > 0
    return cancelled, served
