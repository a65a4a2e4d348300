"""Members of the costing ensemble: building River learners from the config, scoring and saving them."""

import array
import collections
import importlib
import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from river import base, linear_model, optim
from river.utils import VectorDict

from streamcost.config.settings import CostingSettings
from streamcost.errors import ConfigError
from streamcost.events.features import Bag, Floats, Mask
from streamcost.methods.ensemble import Example, Member
from streamcost.model.columns import DENSE_COLUMNS
from streamcost.model.freezing import frozen_copy
from streamcost.model.regression import dot, sigmoid
from streamcost.model.saved import Snapshot

TOKEN_SLOTS = 2**16
"""A member's features are numbered: tokens below this, then the dense columns. Part of the state format."""
LEARNING_RATE = 0.1
SUBSAMPLE_BELOW_ERROR = 0.1
"""An example with a smaller error is kept with a probability in proportion to its error."""
MIN_KEEP_RATE = 0.05
"""Bounds the inverse propensity weight of a subsampled example."""

_EXTRA_COLUMNS = 2
"""The bias and the log cost ratio, which come before the dense columns."""
_MIN_PROBABILITY = 1e-3
"""Keeps the log-odds finite for a learner that answers 0 or 1."""
_MAX_INPUTS, _MAX_INPUT_VALUES = 10_000, 1_000_000
"""A replayed member retires at about this many examples or feature values, to bound the state."""
_INPUTS = {"sizes": "i", "features": "i", "values": "d", "labels": "b", "weights": "d"}
"""The arrays in which a replayed member is saved, with their type codes. Part of the state format."""
_PLAIN_PARAMETERS = {"l2", "intercept_lr", "clip_gradient"}
"""The parameters that `LinearMember` supports. With any other, the regression is a `ReplayedMember`."""
_SHORT_NAMES = {
    "logistic": "linear_model.LogisticRegression",
    "hoeffding_tree": "tree.HoeffdingTreeClassifier",
    "naive_bayes": "naive_bayes.GaussianNB",
}

MemberVote = Callable[[Floats, Bag, Callable[[int], Example]], Floats]
"""Gives a frozen member's log-odds from the dense columns, the tokens, and each row as a River dict."""


class _AdaGrad(optim.AdaGrad):
    """River's AdaGrad, with the weights moved in one native call. That takes 40% less time."""

    def _step_with_vector(self, w: Any, g: Any) -> Any:
        sums, eps, sqrt, moves = self.g2, self.eps, math.sqrt, g.to_dict()
        for i, gradient in moves.items():
            sums[i] = total = sums[i] + gradient * gradient
            moves[i] = gradient / sqrt(total + eps)
        w.isub_scaled(VectorDict(moves), self.learning_rate)
        return w


class LinearMember(Member):
    """A logistic regression whose weights are mirrored in an array, to score many events at once."""

    def __init__(self, parameters: dict[str, Any], serial: int) -> None:
        self._optimizer = _AdaGrad(LEARNING_RATE)
        parameters = {"intercept_lr": 0.0} | parameters
        self._model = linear_model.LogisticRegression(self._optimizer, **parameters)
        self._mirror = np.zeros(TOKEN_SLOTS + _EXTRA_COLUMNS + DENSE_COLUMNS)
        super().__init__(self._model, serial)

    def learn(self, examples: Sequence[Example], labels: Sequence[bool], weights: Sequence[float]) -> None:
        super().learn(examples, labels, weights)
        touched = list(set().union(*examples))
        self._mirror[touched] = self._model._weights.to_numpy(touched)

    def keep_rates(self, dense: Floats, tokens: Bag, labels: Mask) -> Floats:
        """The probability of keeping each example: lower for those that it already classifies well.

        Those would hardly move it, so a few, reweighted, can stand for many.
        """
        errors = np.abs(labels - sigmoid(_linear_scores(self._mirror, self._model.intercept, dense, tokens)))
        return np.asarray((errors / SUBSAMPLE_BELOW_ERROR).clip(MIN_KEEP_RATE, 1.0))

    def frozen(self) -> MemberVote:
        return partial(_linear_scores, self._mirror, self._model.intercept)

    def snapshot(self) -> Snapshot:
        sums = self._optimizer.g2
        features = np.fromiter(sums, np.int32, len(sums))
        return {
            "features": features,
            "weights": self._mirror[features],
            "sums": np.fromiter(sums.values(), np.float64, len(sums)),
            "intercept": float(self._model.intercept),
            "steps": self._optimizer.n_iterations,
        }

    def restore(self, state: Snapshot) -> None:
        features = state["features"].tolist()
        self._mirror[features] = state["weights"]
        for feature, weight in zip(features, state["weights"].tolist(), strict=True):
            self._model._weights[feature] = weight
        self._optimizer.g2 = collections.defaultdict(
            float, zip(features, state["sums"].tolist(), strict=True)
        )
        self._model.intercept, self._optimizer.n_iterations = state["intercept"], state["steps"]


class ReplayedMember(Member):
    """A member around any River classifier.

    It is saved as its training examples and restored by learning them again, which works under every
    version of River.
    """

    def __init__(self, learner: base.Classifier, serial: int) -> None:
        super().__init__(learner, serial)
        self._positive_only = base.tags.POSITIVE_INPUT in learner._tags
        self._inputs: dict[str, array.array[Any]] = {
            name: array.array(code) for name, code in _INPUTS.items()
        }

    @property
    def fullness(self) -> float:
        return max(len(self._inputs["sizes"]) / _MAX_INPUTS, len(self._inputs["values"]) / _MAX_INPUT_VALUES)

    def learn(self, examples: Sequence[Example], labels: Sequence[bool], weights: Sequence[float]) -> None:
        for x in examples:
            self._inputs["sizes"].append(len(x))
            self._inputs["features"].extend(x)
            self._inputs["values"].extend(x.values())
        self._inputs["labels"].extend(labels)
        self._inputs["weights"].extend(weights)
        super().learn(list(map(self._adapted, examples)), labels, weights)

    def keep_rates(self, dense: Floats, tokens: Bag, labels: Mask) -> Floats:
        return np.ones(len(labels))

    def frozen(self) -> MemberVote:
        return frozen_copy(self, _inputs=None)._log_odds

    def _log_odds(self, dense: Floats, tokens: Bag, example: Callable[[int], Example]) -> Floats:
        probabilities = np.array([self.probability(self._adapted(example(row))) for row in range(len(dense))])
        probabilities = np.nan_to_num(probabilities, nan=0.5).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        return np.asarray(np.log(probabilities / (1 - probabilities)))

    def snapshot(self) -> Snapshot:
        return {name: np.array(column) for name, column in self._inputs.items()}

    def restore(self, state: Snapshot) -> None:
        entries = zip(state["features"].tolist(), state["values"].tolist(), strict=True)
        examples = [dict(next(entries) for _ in range(size)) for size in state["sizes"].tolist()]
        self.learn(examples, state["labels"].astype(bool).tolist(), state["weights"].tolist())

    def _adapted(self, x: Example) -> Example:
        """A copy of `x`. For a learner that needs positive inputs, a negative value gets its own feature."""
        return {(i if v > 0 else ~i): abs(v) for i, v in x.items() if v} if self._positive_only else dict(x)


def _linear_scores(weights: Floats, intercept: float, dense: Floats, tokens: Bag, _: object = None) -> Floats:
    scores = dot(dense, weights[TOKEN_SLOTS : TOKEN_SLOTS + dense.shape[1]]) + intercept
    return scores + tokens.sums(weights.take(tokens.keys) * tokens.values) if len(tokens.keys) else scores


def new_member(settings: CostingSettings, seed: int, serial: int) -> LinearMember | ReplayedMember:
    name = _SHORT_NAMES.get(settings.learner, settings.learner).removeprefix("river.")
    if name == _SHORT_NAMES["logistic"] and settings.parameters.keys() <= _PLAIN_PARAMETERS:
        return LinearMember(settings.parameters, serial)
    learner = _build(name, settings.parameters, seed=(seed + serial) % 2**32)
    if not isinstance(learner, base.Classifier):
        raise ConfigError(f"costing.learner: {name} is not a classifier")
    return ReplayedMember(learner, serial)


def check_learner(settings: CostingSettings) -> None:
    """Try out a member, so that bad parameters fail at startup. River checks few before it uses them."""
    try:
        member = new_member(settings, seed=0, serial=0)
        member.learn([{0: 1.0}, {1: 1.0}], [False, True], [1.0, 2.0])
        member.probability({0: 1.0})
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"costing.parameters do not suit {settings.learner}: {error}") from error


def _build(name: str, parameters: dict[str, Any], seed: int) -> object:
    """Build a River object by name. A nested one is given as a table: {class = "optim.SGD", lr = 0.1}."""
    module, _, attribute = name.rpartition(".")
    try:
        kind = getattr(importlib.import_module(f"river.{module}"), attribute)
    except (ImportError, AttributeError):
        kind = None
    if not (inspect.isclass(kind) and issubclass(kind, base.Base)):
        choices = ", ".join(_SHORT_NAMES)
        raise ConfigError(
            f"costing: {name!r} is not one of {choices}, nor a River class like forest.ARFClassifier"
        )
    arguments = {"seed": seed} if "seed" in inspect.signature(kind).parameters else {}
    for key, value in parameters.items():
        if isinstance(value, dict) and "class" in value:
            value = _build(value["class"], {k: v for k, v in value.items() if k != "class"}, seed)
        arguments[key] = value
    return kind(**arguments)
