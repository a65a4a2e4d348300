"""The frozen model: all that scoring reads. Scoring is a pure function of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamcost.config.settings import VOTERS, VoterName
from streamcost.events.features import Features, Floats
from streamcost.methods.sampling import ImportanceScale
from streamcost.model.balance import Balance
from streamcost.model.blend import Blend
from streamcost.model.importance import ImportanceEstimate, fill_in_importances
from streamcost.model.salience import Salience
from streamcost.model.view import Encoder
from streamcost.model.voters.base import FrozenVoter

_LOG_ODDS_LIMIT_SLOPE = 2
"""Log-odds are compressed beyond this multiple of the log of the number of lessons."""


@dataclass(frozen=True)
class Scores:
    """The model's output for a batch of events."""

    votes: Floats
    """The votes, with a column for each of VOTERS; NaN from one that cannot vote."""
    log_odds: Floats
    """The blend's log-odds; NaN while no voter can vote."""
    importances: Floats
    """The importance under label 0 and 1: as given, or else as expected."""


@dataclass(frozen=True)
class FrozenModel:
    """A `Model` as it stood at one version. It holds until that learns more."""

    version: int
    """The number of lessons that had been applied."""
    encoder: Encoder
    estimates: Sequence[ImportanceEstimate]
    voters: Mapping[VoterName, FrozenVoter | None]
    """The voters by name; None for one that cannot vote yet."""
    blend: Blend
    salience: Salience
    balance: Balance
    scale: ImportanceScale
    label_delay: float
    """About how long the labels of its recent lessons took, in seconds of event time."""

    def score(self, features: Features, importances: Floats) -> Scores:
        """Score a batch of events. `importances` has a column for each label, NaN where unknown."""
        view = self.encoder.view(features, importances)
        fill_in_importances(view, self.estimates)
        votes = np.full((len(view), len(VOTERS)), np.nan)
        for name, voter in self.voters.items():
            if voter:
                votes[:, VOTERS.index(name)] = voter.vote(view)
        log_odds = self.blend.log_odds(votes, self.blend.surge)
        # A few lessons cannot justify extreme log-odds. Compressing them with asinh keeps their order.
        limit = _LOG_ODDS_LIMIT_SLOPE * math.log(2 + self.version)
        within = np.minimum(np.maximum(log_odds, -limit), limit)
        return Scores(votes, within + np.arcsinh(log_odds - within), view.class_importances)
