"""The outlook: what the decisions on the events that still wait are expected to save.

A label that has come counts as it is. Beyond those, each event may still be reported, with its probability
times the share of reports that have yet to come for events of its age. The probabilities are scaled by how
they have fared so far.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcost.engine.labels.horizons import Completeness
from streamcost.engine.labels.scored import BACKTEST, NO_PERIOD, Scored, is_booked, was_wrongly_approved
from streamcost.engine.ledger.estimate import NORMAL_QUANTILE, Estimate
from streamcost.events.batch import NO_LABEL
from streamcost.events.features import Floats, or_zero
from streamcost.model.saved import Saved

_PERIODS, _PERIODS_IN_A_WAIT = 256, 32
"""The size of the ring of periods by which waiting events are summed. Part of the state format."""
_UNOBSERVED = _PERIODS
"""The period of events that cannot be reported: those that we block, and those without times."""
_EVENTS, _KNOWN, _EXPECTED, _REPORTED, _SQUARES, _SQUARED_CHANCES = 0, slice(1, 3), slice(3, 5), 5, 6, 7
"""The columns of the sums. A pair is for our action and for the leading one. Part of the state format."""
COLUMNS = 8
_PRIOR_ERROR, _LASTING_ERROR = 0.25, 0.1
"""The relative error of the expected gains: before any has been checked, and however many have."""


class TrackRecord(NamedTuple):
    """The savings over passing, as forecast and as booked, of the events that have finished waiting."""

    events: float
    expected: float
    """The savings that were expected when they were decided."""
    booked: float


class Forecast(NamedTuple):
    """The money that waiting events are expected to save."""

    events: int
    saved: Estimate
    earlier: TrackRecord


class Outlook(Saved):
    """Sums over one partition's waiting events that are not in the ledger yet, by their books and period."""

    SAVED = ("sums",)

    def __init__(self, wait: float) -> None:
        self._width = wait / _PERIODS_IN_A_WAIT
        self.sums = np.zeros((BACKTEST + 1, _PERIODS + 1, COLUMNS))

    def periods_of(self, scored: Scored, now: float | None) -> NDArray[np.int16]:
        """The period in the ring for each event that begins to wait."""
        times = scored["time"] if now is None else np.array(now)
        is_observed = ~np.isnan(times) & (~scored["blocked"] | (scored["books"] == BACKTEST))
        periods = or_zero(times) // self._width % _PERIODS
        return np.where(is_observed, periods, _UNOBSERVED).astype(np.int16)

    def count(self, scored: Scored, sign: int) -> None:
        """Add events as their rows stand, or with a sign of -1 take them out."""
        if not (is_open := ~is_booked(scored) & (scored["period"] != NO_PERIOD)).any():
            return
        # What somebody else blocked is never booked, unless a report says that it went through.
        is_stopped = scored["blocked_elsewhere"] & (scored["label"] == scored["verdict"])
        scored = scored.compress(is_open & ~is_stopped)
        places = scored["books"].astype(np.int64) * (_PERIODS + 1) + scored["period"]
        cells = places[:, None] * COLUMNS + np.arange(COLUMNS)
        np.add.at(self.sums.reshape(-1), cells.ravel(), sign * terms_of(scored).ravel())

    def summed(self, books: int, now: float | None, completeness: Completeness | None) -> Floats:
        """Three rows of totals: weighted by the share of reports to come, by the share come, and by 1."""
        latest = (now or 0.0) // self._width
        middles = (latest - (latest - np.arange(_PERIODS)) % _PERIODS + 0.5) * self._width
        come = completeness.at(middles) if completeness else np.zeros(_PERIODS)
        shares, sums = np.append(1 - come, 1.0), self.sums[books] * (self.sums[books, :, :1] > 0.5)
        weighted = np.array([shares, 1 - shares, np.ones(len(shares))]) @ sums
        weighted[:2, _SQUARED_CHANCES] = np.array([shares, 1 - shares]) ** 2 @ sums[:, _SQUARED_CHANCES]
        return np.asarray(weighted)


def terms_of(scored: Scored) -> Floats:
    """Each event's contribution to the outlook's sums, as one row."""
    gains, weights = scored["gains"].astype(float), 1 / scored["stub_rate"].astype(float)
    stakes = (gains[:, :, 1] - gains[:, :, 0]) * weights[:, None]
    has_verdict, is_positive = scored["verdict"] != NO_LABEL, scored["label"] == 1
    chances = or_zero(scored["probability"]) * (~has_verdict & (scored["label"] != 0))
    terms = np.empty((len(scored), COLUMNS))
    terms[:, _EVENTS], terms[:, _EXPECTED] = 1, chances[:, None] * stakes
    terms[:, _KNOWN] = (
        gains[:, :, 0] * weights[:, None] + stakes * (is_positive & ~was_wrongly_approved(scored))[:, None]
    )
    terms[:, _REPORTED] = stakes[:, 0] * (is_positive & ~has_verdict)
    terms[:, _SQUARES] = chances * stakes[:, 0] ** 2
    terms[:, _SQUARED_CHANCES] = chances * terms[:, _SQUARES]
    return terms


def track_of(scored: Scored, saved: Floats, signs: Floats) -> Floats:
    """The fields of a `TrackRecord` for events that are booked, and have `saved` so much each."""
    gains, chances = scored["gains"][:, 0].astype(float), or_zero(scored["probability"])
    has_waited = signs * ((scored["period"] != NO_PERIOD) & ~scored["came_labelled"])
    expected = (1 - chances) * gains[:, 0] + chances * gains[:, 1]
    return np.asarray(np.array([np.ones(len(scored)), expected, saved]) @ has_waited)


def forecast(summed: Floats, earlier: TrackRecord, unseen_share: float) -> Forecast | None:
    """Forecast the savings of the waiting events, from the total of `Outlook.summed`; None if none wait.

    In a young stream, `unseen_share` of the distribution of delays is a guess.
    """
    to_come, come, whole = summed
    if not (events := round(whole[_EVENTS])):
        return None
    # The factor by which the probabilities are off: 1 a priori, and updated by the reports that have come.
    prior_variance = (_PRIOR_ERROR * (expected := come[_EXPECTED][0])) ** 2
    noise = max(come[_SQUARES] - come[_SQUARED_CHANCES], 0.0)
    trust = prior_variance / (prior_variance + noise) if prior_variance else 0.0
    factor = 1 + trust * (whole[_REPORTED] / expected - 1) if trust else 1.0
    ours, leading = whole[_KNOWN] + factor * to_come[_EXPECTED]
    value, outstanding = float(ours - max(leading, 0.0)), factor * to_come[_EXPECTED][0]
    relative = (1 - trust) * _PRIOR_ERROR**2 + _LASTING_ERROR**2 + unseen_share**2
    variance = max(factor * (to_come[_SQUARES] - to_come[_SQUARED_CHANCES]), 0.0) + relative * outstanding**2
    margin = NORMAL_QUANTILE * math.sqrt(variance)
    return Forecast(events, Estimate(value, value - margin, value + margin), earlier)
