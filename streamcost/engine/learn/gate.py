"""The gate: rejection sampling that picks the labelled events which the model learns from."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcost.config import Config
from streamcost.config.classes import FIRST_CLASS
from streamcost.engine.labels.scored import NO_COHORT, NO_SOURCE, Scored
from streamcost.engine.labels.settlement import Settlement, Teaching
from streamcost.engine.learn.lesson_route import LessonRoute
from streamcost.engine.partition import Partition
from streamcost.engine.undo.amendments import event_hashes
from streamcost.events.costs import costs_under
from streamcost.events.features import Features, Floats, Indices, Mask
from streamcost.methods.sampling import uniforms
from streamcost.model import lessons
from streamcost.model.frozen import FrozenModel
from streamcost.model.lessons import Lessons

MIN_PROBABILITY = 0.01
"""The least chance of passing the gate, which bounds a lesson's inverse propensity weight."""
MAX_CLASS_RATIO = 12
"""The most ordinary lessons for each of the rarer class. More take time and do not improve the model."""
WARM_UP = 3_000
"""The number of lessons until which every labelled event passes."""

_PLENTY, _LEAST_NEED = 10_000, 0.3
"""Beyond so many lessons, ever fewer of the commoner class pass, down to this share."""
_MIN_RELATIVE_IMPORTANCE = 1e-9
"""The least mean importance, as a share of Z. It avoids dividing by 0 if the commoner class costs nothing."""


Gate = Callable[[Scored], tuple[Floats, Floats]]
"""A function from labelled rows to their importances, and to their chances of becoming lessons."""


def lessons_of(
    settlement: Settlement, partition: Partition, route: LessonRoute, gate: Gate, config: Config
) -> Iterator[Lessons]:
    """The lessons that pass the gate, and a notice for each label that has been reversed."""
    if not config.model.learn:
        return
    found = [_retractions(each, route.ids(each)) for each in settlement.corrections]
    found += (_retractions(each, route.ids(each), withdraws=True) for each in settlement.withdrawals)
    found += filter(None, (_sample(each, route.ids(each), gate, config) for each in settlement.teachings))
    for some in found:
        some.rows["amended"] = partition.amended
        some.rows["heard"][some.rows["origin"] == NO_SOURCE] = (
            math.nan if partition.now is None else partition.now
        )
        yield some


def _sample(teaching: Teaching, ids: NDArray[np.uint64], gate: Gate, config: Config) -> Lessons | None:
    """Sample lessons from newly labelled events, each with its inverse propensity weight; None if none."""
    importances, chances = gate(teaching.events.rows)
    chances = np.minimum(1.0, np.maximum(teaching.weights, 1) * chances)
    # `learn_from` subsamples all events alike, which biases nothing, so the weights leave it out.
    passed = uniforms(ids, config.seed) < chances * config.model.learn_from
    if not len(rows := np.flatnonzero(passed)):
        return None

    taught = _rows(teaching, rows, ids)
    taught["importance"], taught["weight"] = importances[rows], teaching.weights[rows] / chances[rows]
    features, traces = teaching.contents(passed)
    return Lessons(taught, features, traces if any(traces) else ())


def _retractions(corrections: Teaching, ids: NDArray[np.uint64], *, withdraws: bool = False) -> Lessons:
    """Make notices that these events' earlier labels were wrong, or are taken back. All pass the gate."""
    rows = _rows(corrections, np.arange(len(ids)), ~ids)
    rows["retracts"], rows["withdraws"] = True, withdraws
    return Lessons(rows, Features.empty(len(rows)))


def _rows(teaching: Teaching, rows: Indices, ids: NDArray[np.uint64]) -> NDArray[Any]:
    taught, scored = np.zeros(len(rows), lessons.LESSON), teaching.events.rows.take(rows)
    for name in ("tag", "class_importances", "votes", "surge", "version", "heard", "origin"):
        taught[name] = scored[name]
    taught["label"], taught["class"] = (
        scored["label"] == 1,
        scored["label"] * (scored["label"] >= FIRST_CLASS),
    )
    taught["id"], taught["event"] = (
        ids[rows],
        event_hashes(teaching.events.keys[row] for row in rows.tolist()),
    )
    taught["count"], taught["began"] = teaching.order[rows], teaching.events.began[rows]
    taught["is_report"] = (scored["label"] == 1) & (scored["cohort"] != NO_COHORT)
    return taught


def gate_of_flags(scored: Scored, model: FrozenModel) -> tuple[Floats, Floats]:
    """The `Gate` of a question of yes or no."""
    positive = scored["label"] == 1
    to_pass, to_flag = costs_under(scored["label"], scored["cost_matrix"]).T
    importances = np.where(positive, to_pass - to_flag, to_flag - to_pass).clip(0)
    return importances, _chances(positive, importances, scored["probability"], model)


def _chances(positive: Mask, importances: Floats, probabilities: Floats, model: FrozenModel) -> Floats:
    """The probability that each event passes the gate; values above 1 mean 1.

    The rarer class always passes. The other passes more often the higher its importance or its error.
    """
    scale, balance = model.scale, model.balance
    if not scale.z:
        return np.ones(len(positive))
    common = 1 - balance.rarer
    usual = max(scale.means[common], _MIN_RELATIVE_IMPORTANCE * scale.z)
    ordinary = min(usual / scale.z, MAX_CLASS_RATIO * math.exp(-abs(balance.log_odds)))
    by_cost = ordinary * np.maximum(importances / usual, 1)
    # Roughly the cost-weighted odds of a wrong decision: hard examples teach more than easy ones.
    error = np.fmax(np.abs(common - probabilities), 0)
    by_error = error * scale.means[balance.rarer] / usual
    floor = max(MIN_PROBABILITY, (WARM_UP / (model.version + 1)) ** 2)
    need = min(max(math.sqrt(_PLENTY / (model.version + 1)), _LEAST_NEED), 1)
    return np.where(positive == common, np.maximum(need * np.maximum(by_cost, by_error), floor), 1.0)
