"""River learners as members of the costing ensemble: how they are built, asked and saved."""

import array
import collections
import importlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import base, linear_model, optim
from river.utils import VectorDict

from streamcost.config.settings import CostingSettings
from streamcost.errors import ConfigError
from streamcost.events.features import Bag, Floats, Mask
from streamcost.methods.ensemble import Example, Member
from streamcost.model.regression import dot, sigmoid
from streamcost.model.saved import Snapshot
from streamcost.model.view import DENSE_COLUMNS

TOKEN_SLOTS = 2**16
"""A member's features are numbered: tokens below this, then the dense columns."""
RATE = 0.1
TELLING_ERROR = 0.1
"""A member that is nearer than this to an example's label loses interest in it, in proportion."""
LEAST_INTEREST = 0.05
_MAX_INPUTS = 10_000
_MAX_INPUT_VALUES = 1_000_000
_INPUTS = {"sizes": "i", "features": "i", "values": "d", "labels": "b", "weights": "d"}
_PLAIN_PARAMETERS = {"l2", "intercept_lr", "clip_gradient"}
_SHORT_NAMES = {
    "logistic": "linear_model.LogisticRegression",
    "hoeffding_tree": "tree.HoeffdingTreeClassifier",
    "naive_bayes": "naive_bayes.GaussianNB",
}


class _AdaGrad(optim.AdaGrad):
    """River's AdaGrad, with the weights moved in one native call. That takes 40% less time."""

    def _step_with_vector(self, w: Any, g: Any) -> Any:
        sums, eps, sqrt, moves = self.g2, self.eps, math.sqrt, g.to_dict()
        for i, slope in moves.items():
            sums[i] = total = sums[i] + slope * slope
            moves[i] = slope / sqrt(total + eps)
        w.isub_scaled(VectorDict(moves), self.learning_rate)
        return w


class LinearMember(Member):
    """A logistic regression whose weights are mirrored in an array, to score many events at once."""

    def __init__(self, parameters: dict[str, Any], serial: int) -> None:
        self._optimizer = _AdaGrad(RATE)
        parameters = {"intercept_lr": 0.0} | parameters
        self._model = linear_model.LogisticRegression(self._optimizer, **parameters)
        self._mirror = np.zeros(TOKEN_SLOTS + 2 + DENSE_COLUMNS)
        super().__init__(self._model, serial)

    def learn(self, examples: Sequence[Example], labels: Sequence[bool], weights: Sequence[float]) -> None:
        super().learn(examples, labels, weights)
        touched = list(set().union(*examples))
        self._mirror[touched] = self._model._weights.to_numpy(touched)

    def interests(self, dense: Floats, tokens: Bag, labels: Mask) -> Floats:
        """What it gets right already would hardly move it, so a few such examples can stand for many.

        Not those with tokens: AdaGrad's first step on a new token is a full one, however small the error.
        """
        if tokens.sizes.all():
            return np.ones(len(labels))
        errors = np.abs(labels - sigmoid(self._scores(dense, tokens)))
        return np.where(tokens.sizes, 1.0, (errors / TELLING_ERROR).clip(LEAST_INTEREST, 1.0))

    def log_odds(self, dense: Floats, tokens: Bag, example: Callable[[int], Example]) -> Floats:
        return self._scores(dense, tokens)

    def _scores(self, dense: Floats, tokens: Bag) -> Floats:
        scores = dot(dense, self._mirror[TOKEN_SLOTS : TOKEN_SLOTS + dense.shape[1]]) + self._model.intercept
        return scores + tokens.sums(self._mirror[tokens.keys] * tokens.values) if len(tokens.keys) else scores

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
    """Any River classifier. It is saved as its inputs, which every version of River can learn again."""

    def __init__(self, learner: base.Classifier, serial: int) -> None:
        super().__init__(learner, serial)
        self._positive_only = base.tags.POSITIVE_INPUT in learner._tags
        self._inputs: dict[str, array.array[Any]] = {
            name: array.array(code) for name, code in _INPUTS.items()
        }

    @property
    def wear(self) -> float:
        return max(len(self._inputs["sizes"]) / _MAX_INPUTS, len(self._inputs["values"]) / _MAX_INPUT_VALUES)

    def learn(self, examples: Sequence[Example], labels: Sequence[bool], weights: Sequence[float]) -> None:
        for x in examples:
            self._inputs["sizes"].append(len(x))
            self._inputs["features"].extend(x)
            self._inputs["values"].extend(x.values())
        self._inputs["labels"].extend(labels)
        self._inputs["weights"].extend(weights)
        super().learn(list(map(self._adapted, examples)), labels, weights)

    def interests(self, dense: Floats, tokens: Bag, labels: Mask) -> Floats:
        return np.ones(len(labels))

    def log_odds(self, dense: Floats, tokens: Bag, example: Callable[[int], Example]) -> Floats:
        chances = np.array([self.probability(self._adapted(example(row))) for row in range(len(dense))])
        chances = np.nan_to_num(chances, nan=0.5).clip(1e-3, 1 - 1e-3)
        return np.asarray(np.log(chances / (1 - chances)))

    def snapshot(self) -> Snapshot:
        return {name: np.array(column) for name, column in self._inputs.items()}

    def restore(self, state: Snapshot) -> None:
        entries = zip(state["features"].tolist(), state["values"].tolist(), strict=True)
        examples = [dict(next(entries) for _ in range(size)) for size in state["sizes"].tolist()]
        self.learn(examples, state["labels"].astype(bool).tolist(), state["weights"].tolist())

    def _adapted(self, x: Example) -> Example:
        """For a learner of counts, a negative value is a count of the opposite feature."""
        return {(i if v > 0 else ~i): abs(v) for i, v in x.items() if v} if self._positive_only else dict(x)


def new_member(settings: CostingSettings, seed: int, serial: int) -> LinearMember | ReplayedMember:
    name = _SHORT_NAMES.get(settings.learner, settings.learner).removeprefix("river.")
    if name == _SHORT_NAMES["logistic"] and settings.parameters.keys() <= _PLAIN_PARAMETERS:
        return LinearMember(settings.parameters, serial)
    learner = _build(name, settings.parameters, seed=(seed + serial) % 2**32)
    if not isinstance(learner, base.Classifier):
        raise ConfigError(f"costing.learner: {name} is not a classifier")
    return ReplayedMember(learner, serial)


def check_learner(settings: CostingSettings) -> None:
    """River checks few parameters before it uses them, so try one out now rather than fail mid-stream."""
    try:
        member = new_member(settings, seed=0, serial=0)
        member.learn([{0: 1.0}, {1: 1.0}], [False, True], [1.0, 2.0])
        member.probability({0: 1.0})
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"costing.parameters do not suit {settings.learner}: {error}") from error


def _build(name: str, parameters: dict[str, Any], seed: int) -> object:
    """A River object by name. A parameter that is itself one is a table: {class = "optim.SGD", lr = 0.1}."""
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
