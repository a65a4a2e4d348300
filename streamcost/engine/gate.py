"""The rejection gate: score everything, learn from little."""

import math

import numpy as np

from streamcost.config import Config
from streamcost.engine.join import Settlement
from streamcost.engine.ledger import costs_of
from streamcost.events.features import Floats, Mask
from streamcost.methods.sampling import uniforms
from streamcost.model import lessons
from streamcost.model.lessons import Lessons
from streamcost.model.model import Model

FLOOR = 0.01
PLENTY = 12
"""More ordinary lessons than this for each of the rarer class add time and nothing else."""
YOUTH = 3_000
"""Up to this many events, all are lessons."""


def pass_gate(settlement: Settlement, model: Model, config: Config) -> Lessons | None:
    facts = settlement.facts
    positive = facts["label"] == 1
    to_pass, to_flag = costs_of(positive, facts["costs"])
    importances = np.where(positive, to_pass - to_flag, to_flag - to_pass).clip(0)
    chances = np.minimum(1.0, facts["weight"] * _chances(positive, importances, facts["probability"], model))
    # Leaving out a share of all events makes a thinner stream of the same kind, so no weight makes up for it.
    passed = uniforms(facts["count"], config.seed) < chances * config.model.learn_from
    if not len(rows := np.flatnonzero(passed)):
        return None

    taught = np.empty(len(rows), lessons.LESSON)
    taught["id"], taught["label"] = facts["count"][rows], positive[rows]
    taught["importance"] = importances[rows]
    taught["weight"] = facts["weight"][rows] / chances[rows]
    for name in ("class_importances", "votes", "surge", "version"):
        taught[name] = facts[name][rows]
    return Lessons(taught, settlement.features(rows))


def _chances(positive: Mask, importances: Floats, probabilities: Floats, model: Model) -> Floats:
    """The rarer class is never thinned. The other passes by its cost, or for having looked like the rarer."""
    scale, balance = model.scale, model.balance
    if not scale.z:
        return np.ones(len(positive))
    common = 1 - balance.rarer
    usual = max(scale.means[common], 1e-9 * scale.z)
    ordinary = min(usual / scale.z, PLENTY * math.exp(-abs(balance.log_odds)))
    by_cost = ordinary * np.maximum(importances / usual, 1)
    # The odds of having been flagged, roughly: near misses teach more than the obvious.
    doubt = np.nan_to_num(np.abs(common - probabilities))
    by_surprise = doubt * scale.means[balance.rarer] / usual
    floor = max(FLOOR, (YOUTH / (model.version + 1)) ** 2)
    return np.where(positive == common, np.maximum(np.maximum(by_cost, by_surprise), floor), 1.0)
