"""Costing and BMPM as scikit-learn classifiers. In both, `sample_weight` is the cost of a mistake."""

import warnings
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from streamcost.methods.bmpm import Hyperplane
from streamcost.methods.fitting import Beta0, check_settings, fit_hyperplane
from streamcost.methods.moments import Array, Moments

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.dummy import DummyClassifier
    from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "streamcost.sklearn needs scikit-learn 1.6 or later: pip install 'streamcost[sklearn]'"
    ) from error

__all__ = ["BMPMClassifier", "CostingClassifier"]

# A covariance of this many columns takes 800 MB, and a solve holds several.
_MAX_COLUMNS = 10_000
# Sparse rows are made dense this many at a time.
_BATCH_ROWS = 2048


class CostingClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """An ensemble that makes any classifier cost-sensitive: copies fitted on rejection samples vote.

    Each member keeps each example with probability `cost / largest cost`, and sees no weights
    (Zadrozny, Langford and Abe, 2003). `X` reaches the members as it is, so a pipeline can take
    data frames or raw text.

    Parameters
    ----------
    estimator : the classifier to copy.
    n_estimators : the number of members.
    n_jobs : how many members are fitted at once. It does not change the result.
    random_state : seeds the samples and the members.

    Attributes
    ----------
    estimators_ : the fitted members. One whose sample held a single class always votes for it.

    Examples
    --------
    One in five is a fraud, and missing it costs ten times as much as a false alarm:

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y, costs = [[0]] * 100, [1, 0, 0, 0, 0] * 20, [10, 1, 1, 1, 1] * 20
    >>> model = CostingClassifier(DecisionTreeClassifier(), n_estimators=10, random_state=0)
    >>> model.fit(X, y).predict([[0]]), model.fit(X, y, sample_weight=costs).predict([[0]])
    (array([0]), array([1]))
    """

    def __init__(
        self, estimator: Any, n_estimators: int = 100, *, n_jobs: int | None = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit every member on a sample of its own."""
        if not (isinstance(self.n_estimators, Integral) and self.n_estimators >= 1):
            raise ValueError(f"n_estimators must be a whole number of 1 or more, not {self.n_estimators!r}")
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        X, labels = indexable(validate_data(self, X, skip_check_array=True), labels)
        costs = _costs(sample_weight, len(labels))
        if not costs.any():
            raise ValueError("there is nothing to learn: no example has a sample_weight above zero")
        self.classes_: NDArray[Any] = np.unique(labels)

        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        self.estimators_: list[Any] = Parallel(n_jobs=self.n_jobs)(
            delayed(_fit_member)(self.estimator, X, labels, costs, int(seed)) for seed in seeds
        )
        if 2 * sum(isinstance(member, _OneClass) for member in self.estimators_) > self.n_estimators:
            warnings.warn(
                "most members drew a single class. If a few costs dwarf the rest, cap them: the largest "
                f"is {costs.max():g} and the mean {costs.mean():g}",
                stacklevel=2,
            )
        return self

    def predict_proba(self, X: Any) -> Array:
        """The share of members that vote for each class: a confidence that it is the cheapest choice."""
        check_is_fitted(self)
        votes = sum(np.asarray(member.predict(X))[:, None] == self.classes_ for member in self.estimators_)
        return np.asarray(votes / len(self.estimators_))

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        return tags


class _OneClass(DummyClassifier):  # type: ignore[misc]
    """Stands in for a member whose sample has one class, which many classifiers refuse."""


def _fit_member(estimator: Any, X: Any, labels: NDArray[Any], costs: Array, seed: int) -> Any:
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(costs)) < costs / costs.max())
    member = clone(estimator) if len(np.unique(labels[kept])) > 1 else _OneClass()
    member.set_params(
        **{name: seed for name in member.get_params() if name.split("__")[-1] == "random_state"}
    )
    return member.fit(_safe_indexing(X, kept), labels[kept])


class BMPMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The Biased Minimax Probability Machine (Peng and King, 2007). `classes_[1]` is the important class.

    Parameters
    ----------
    beta0 : the worst-case accuracy on the other class. "auto" minimises the worst-case cost.
        A value out of reach raises `streamcost.Infeasible`.
    ridge : added to the diagonal of both covariances, as a share of the mean variance. Try 0.5 for text.
    solver : "eigen" or "socp", as in `streamcost.solve_bmpm`.

    Attributes
    ----------
    hyperplane_ : the `streamcost.Hyperplane`, with its bounds `alpha` and `beta`.
    coef_, intercept_ : the same, in the form of scikit-learn's linear models.

    Examples
    --------
    >>> model = BMPMClassifier(beta0=0.8).fit([[-1], [1], [3], [5]], [0, 0, 1, 1])
    >>> model.predict([[1.9], [2.1]]), round(model.hyperplane_.alpha, 3)
    (array([0, 1]), 0.8)
    """

    def __init__(self, beta0: Beta0 = "auto", *, ridge: float = 1e-6, solver: str = "eigen") -> None:
        self.beta0 = beta0
        self.ridge = ridge
        self.solver = solver

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take the moments of both classes, and solve."""
        self._learn(X, y, sample_weight, classes=None, first=True)
        self.hyperplane_ = self._solve()
        return self

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch to the moments. The hyperplane is solved when it is next needed.

        `classes` is needed when the first batch does not hold both.
        """
        self._learn(X, y, sample_weight, classes, first=not hasattr(self, "classes_"))
        return self

    def decision_function(self, X: Any) -> Array:
        """The signed distance from the hyperplane, in standard deviations of the important class."""
        plane = self.hyperplane_
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return np.asarray(X @ plane.a - plane.b)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class on whose side of the hyperplane each row lies."""
        flags = self.decision_function(X) > 0
        return np.asarray(self.classes_[flags.astype(int)])

    @cached_property
    def hyperplane_(self) -> Hyperplane:
        return self._solve()

    @property
    def coef_(self) -> Array:
        return self.hyperplane_.a[None, :]

    @property
    def intercept_(self) -> Array:
        return np.array([-self.hyperplane_.b])

    def _learn(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None, *, first: bool
    ) -> None:
        check_settings(self.beta0, self.ridge, self.solver)
        X, labels = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, reset=first)
        check_classification_targets(labels)
        costs = _costs(sample_weight, len(labels))
        if first:
            self._start(np.unique(labels if classes is None else classes), X.shape[1])
        if not np.isin(labels, self.classes_).all():
            raise ValueError(f"y holds {np.unique(labels)}, but the classes are {self.classes_}")

        self.__dict__.pop("hyperplane_", None)
        for label, moments in zip(self.classes_, self._moments, strict=True):
            members = np.flatnonzero(labels == label)
            for start in range(0, len(members), _BATCH_ROWS):
                batch = members[start : start + _BATCH_ROWS]
                moments.update(X[batch].toarray() if sparse.issparse(X) else X[batch], costs[batch])

    def _start(self, classes: NDArray[Any], columns: int) -> None:
        if len(classes) > 2:
            raise ValueError(f"Only binary classification is supported. There are {len(classes)} classes.")
        if len(classes) < 2:
            raise ValueError("y holds one class, and BMPM needs two. partial_fit can be told both `classes`.")
        if columns > _MAX_COLUMNS:
            raise ValueError(
                f"X has {columns:,} columns, and BMPM keeps a dense covariance of them: "
                f"hash or select them down to {_MAX_COLUMNS:,} at most"
            )
        self.classes_ = classes
        self._moments = Moments(columns), Moments(columns)

    def _solve(self) -> Hyperplane:
        check_is_fitted(self, "classes_")
        for label, moments in zip(self.classes_, self._moments, strict=True):
            if moments.weight == 0:
                raise ValueError(f"class {label} has no example yet with a sample_weight above zero")
        negatives, positives = self._moments
        class_costs = positives.weight, negatives.weight
        return fit_hyperplane(
            positives,
            negatives,
            beta0=self.beta0,
            ridge=self.ridge,
            solver=self.solver,
            class_costs=class_costs,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


def _costs(sample_weight: ArrayLike | None, count: int) -> Array:
    costs = np.ones(count) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if costs.shape != (count,):
        raise ValueError(f"sample_weight must hold one cost for each of {count} rows, not {costs.shape}")
    if not (np.isfinite(costs) & (costs >= 0)).all():
        raise ValueError("sample_weight holds a cost that is negative or not finite")
    return costs
