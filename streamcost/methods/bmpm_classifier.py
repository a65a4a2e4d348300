"""BMPM as a River classifier."""

import math
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base
from scipy.special import expit

from streamcost.methods.bmpm import Hyperplane, Infeasible
from streamcost.methods.examples import check_example
from streamcost.methods.fitting import Beta0, check_settings, fit_hyperplane
from streamcost.methods.moments import Array, Moments

# Beyond this, sums of squares could overflow and spoil the moments for good.
_LARGEST_VALUE = 1e100
# A young model is solved again after one new example for this many seen.
_SEEN_PER_NEW = 10


class BMPMClassifier(base.Classifier):
    """The Biased Minimax Probability Machine, learned from a stream. `True` is the important class.

    Features are numbers; one that is absent, `None` or NaN counts as 0. The weight `w` is the cost of
    getting an example wrong. Until both classes have been seen nothing is flagged. Nor is anything
    while `beta0` is out of reach, and a warning says so.

    Parameters
    ----------
    beta0
        The worst-case share of negatives to let pass. "auto" minimises the worst-case cost.
    ridge
        Added to the diagonal of both covariances, as a share of the mean variance. Try 0.5 for text.
    solver
        "eigen" or "socp", as in `solve_bmpm`.
    memory
        About how many recent examples of each class count. `None` never forgets.
    solve_every
        The most examples between two solves. A young model is solved more often.
    max_features
        More feature names than this are an error, since memory grows with their square.

    Attributes
    ----------
    hyperplane
        The current `Hyperplane`, or `None`.
    axes
        The position of each feature in `hyperplane.a`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = BMPMClassifier(beta0=0.7)
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Recall())
    Recall: 84.12%
    >>> model.hyperplane.beta
    0.7

    References
    ----------
    Peng and King, "Efficient Training on Biased Minimax Probability Machine for Imbalanced Text
    Classification", WWW 2007.
    """

    def __init__(
        self,
        beta0: Beta0 = "auto",
        ridge: float = 1e-6,
        solver: str = "eigen",
        memory: int | None = None,
        solve_every: int = 100,
        max_features: int = 2048,
    ) -> None:
        check_settings(beta0, ridge, solver)
        if ridge == 0:
            raise ValueError("ridge must be above 0: the first covariances of a stream are singular")
        if memory is not None and not memory > 1:
            raise ValueError(f"memory must be above 1, or None, not {memory!r}")
        if not solve_every >= 1:
            raise ValueError(f"solve_every must be 1 or more, not {solve_every!r}")
        self.beta0 = beta0
        self.ridge = ridge
        self.solver = solver
        self.memory = memory
        self.solve_every = solve_every
        self.max_features = max_features
        self.hyperplane: Hyperplane | None = None
        self.axes: dict[Hashable, int] = {}
        self._positives, self._negatives = _ClassMoments(), _ClassMoments()
        self._seen = 0
        self._unsolved = 0
        self._warned = False

    def learn_one(self, x: dict[Hashable, Any], y: base.typing.ClfTarget, w: float = 1.0) -> None:
        check_example(y, w)
        values = _numbers(x)
        self._add_axes(values)
        if w > 0:
            own = self._positives if y else self._negatives
            own.pending.append(({self.axes[name]: value for name, value in values.items()}, w))
        self._seen += 1
        self._unsolved += 1
        if self._unsolved >= min(self.solve_every, self._seen / _SEEN_PER_NEW):
            self._solve()

    def predict_proba_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[base.typing.ClfTarget, float]:
        """A score that passes one half at the hyperplane. It ranks well, but is not calibrated."""
        margin = 0.0
        if self.hyperplane is not None:
            a = self.hyperplane.a
            axes = ((self.axes.get(name, len(a)), value) for name, value in _numbers(x).items())
            margin = math.fsum(a[axis] * value for axis, value in axes if axis < len(a)) - self.hyperplane.b
        score = float(expit(margin))
        return {False: 1 - score, True: score}

    def _add_axes(self, values: dict[Hashable, float]) -> None:
        # Sorted, so that the order of a dict's keys changes nothing.
        new = sorted((name for name in values if name not in self.axes), key=repr)
        if len(self.axes) + len(new) > self.max_features:
            raise ValueError(
                f"more than max_features={self.max_features} feature names: "
                "put a seeded river.preprocessing.FeatureHasher in front, or raise the limit"
            )
        for name in new:
            self.axes[name] = len(self.axes)

    def _solve(self) -> None:
        positives, negatives = self._positives, self._negatives
        for own in (positives, negatives):
            own.merge(len(self.axes), self._unsolved, self.memory)
        self._unsolved = 0
        if not (self.axes and positives.moments.weight and negatives.moments.weight):
            return
        try:
            self.hyperplane = fit_hyperplane(
                positives.moments,
                negatives.moments,
                beta0=self.beta0,
                ridge=self.ridge,
                solver=self.solver,
                class_costs=(positives.cost_rate, negatives.cost_rate),
            )
        except Infeasible as error:
            # Flagging nothing is then the only way to guarantee beta0.
            self.hyperplane = None
            if not self._warned:
                self._warned = True
                warnings.warn(f"{error}. Nothing is flagged while that lasts.", RuntimeWarning, stacklevel=3)


class _ClassMoments:
    """One class's moments, and its examples that wait to be merged as a batch."""

    def __init__(self) -> None:
        self.moments = Moments(0)
        self.pending: list[tuple[dict[int, float], float]] = []
        # How many examples of the whole stream the moments span. It is more for a rare class.
        self._span = 0.0

    @property
    def cost_rate(self) -> float:
        """The cost of misclassifying this whole class, per example of the stream."""
        return self.moments.weight / self._span

    def merge(self, dimension: int, elapsed: int, memory: int | None) -> None:
        keep = 1.0 if memory is None else (1 - 1 / memory) ** len(self.pending)
        rows: Array = np.zeros((len(self.pending), dimension))
        for row, (values, _) in zip(rows, self.pending, strict=True):
            row[list(values)] = list(values.values())
        self.moments.grow(dimension)
        self.moments.forget(keep)
        self.moments.update(rows, np.array([cost for _, cost in self.pending], dtype=float))
        self._span = self._span * keep + elapsed
        self.pending.clear()


def _numbers(x: dict[Hashable, Any]) -> dict[Hashable, float]:
    numbers = {}
    for name, value in x.items():
        try:
            number = math.nan if value is None else float(value)
        except (TypeError, ValueError):
            raise ValueError(f"feature {name!r} is {value!r}, not a number: encode it first") from None
        if abs(number) > _LARGEST_VALUE:
            raise ValueError(f"feature {name!r} is {value!r}, too large to take its variance")
        if not math.isnan(number):
            numbers[name] = number
    return numbers
