"""Contamination: what wrong labels leave in the lessons of other events.

A lesson has the votes and features that its event was scored with. While many wrong labels were in force,
those came from a misled model and a misled history.
"""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamcost.events.features import Keys
from streamcost.model.lessons import Lessons

_MISLEADING_SHARE = 0.1
"""The wrong lessons, as a share of the rarer class, up to which the votes were good enough."""
_SWAMPING_SHARE = 0.5
"""The false reports, as a share of the true, up to which the history's counts are worth more than blanks."""


class Contamination(msgspec.Struct):
    """A span in which wrong labels misled the model, by when waits began. Part of the state format."""

    since: float
    until: float
    has_false_reports: bool


def contamination_of(wrong: NDArray[Any], right: NDArray[Any], now: float) -> Contamination | None:
    """The span that the `wrong` lessons have contaminated, if they are many beside the `right` ones."""
    negatives, positives = np.bincount(right["label"], minlength=2)
    if len(wrong) <= _MISLEADING_SHARE * min(negatives, positives):
        return None
    latest = float(np.fmax.reduce(right["heard"][-1:], initial=now))
    swamped = np.count_nonzero(wrong["label"]) > _SWAMPING_SHARE * positives
    return Contamination(float(np.fmin.reduce(wrong["heard"], initial=now)), latest, bool(swamped))


def mended(lessons: Lessons, span: Contamination, report_features: Keys) -> Lessons:
    """The lessons, without the votes and features that the span has made unreliable."""
    began = lessons.rows["began"]
    if not (within := (span.since <= began) & (began <= span.until)).any():
        return lessons
    rows, features = lessons.rows.copy(), lessons.features
    rows["version"][within] = rows["surge"][within] = 0  # As if scored by no model, so that it is done again.
    if span.has_false_reports:
        history = features.history
        blank = within[history.rows] & np.isin(history.keys, report_features)
        features = features._replace(history=history.with_values(np.where(blank, np.nan, history.values)))
    return replace(lessons, rows=rows, features=features)
