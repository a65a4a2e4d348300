"""The Biased Minimax Probability Machine (Peng and King, 2007), from the moments of two classes.

Whatever its distribution, a class whose mean lies kappa standard deviations from a hyperplane has at
least kappa² / (1 + kappa²) of its mass on that side. That share is alpha for positives, beta for negatives.

Every optimum has the direction (tilt·cov_pos + cov_neg)⁻¹·gap, for the gap between the means and one
tilt > 0. As the tilt grows, alpha rises and beta falls. So the exact solver only has to find that scalar.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from streamcost.methods.moments import Array

_EPSILON = float(np.finfo(float).eps)
_SEARCH_GRIDS = (256, 32, 32, 32, 32, 32)
"""The points of each round of the grid search: the whole frontier, then ever closer around the best."""
_NEGLIGIBLE_KAPPA = 0.01
"""The frontier is traced until a class's kappa falls to about this."""
_NEWTON_STEPS = 100
_KAPPA_TOLERANCE = 1e-10
_SYMMETRY_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """A linear classifier with worst-case accuracy bounds: flag `z` when `a @ z > b`.

    At worst, a share `alpha` of positives is flagged and a share `beta` of negatives is let pass.
    `a` is scaled so that positives have a standard deviation of 1 along it.

    >>> plane = solve_bmpm([4], [[1]], [0], [[1]], beta0=0.8)
    >>> np.array([[1.9], [2.1]]) @ plane.a > plane.b
    array([False,  True])
    """

    a: Array
    b: float
    alpha: float
    beta: float


class Infeasible(ValueError):
    """Raised when no hyperplane can guarantee `beta0`. Any `beta0` below `max_beta` is feasible.

    >>> try:
    ...     solve_bmpm([1], [[1]], [0], [[1]], beta0=0.8)
    ... except Infeasible as error:
    ...     print(error)
    beta0 is out of reach: with these means and covariances it must be below 0.5
    """

    def __init__(self, max_beta: float) -> None:
        super().__init__(max_beta)
        self.max_beta = max_beta

    def __str__(self) -> str:
        if self.max_beta == 0:
            return "the two classes have the same mean, so no beta0 is within reach"
        return f"beta0 is out of reach: with these means and covariances it must be below {self.max_beta:.9g}"


def solve_bmpm(
    mean_pos: ArrayLike,
    cov_pos: ArrayLike,
    mean_neg: ArrayLike,
    cov_neg: ArrayLike,
    beta0: float,
    solver: str = "eigen",
) -> Hyperplane:
    """Maximise the worst-case accuracy on positives, keeping that on negatives at `beta0`.

    `solver` is "eigen" (exact, and much the faster) or "socp" (the paper's cone program, by cvxpy).
    The covariances must be positive definite. Raises `Infeasible` when `beta0` is out of reach.

    >>> plane = solve_bmpm([4], [[1]], [0], [[1]], beta0=0.8)
    >>> print(f"a={plane.a[0]:.2f} b={plane.b:.2f} alpha={plane.alpha:.2f}")
    a=1.00 b=2.00 alpha=0.80
    """
    if solver == "eigen":
        return _solve_exact(_Classes(mean_pos, cov_pos, mean_neg, cov_neg), beta0)
    if solver == "socp":
        return _solve_cone(_Classes(mean_pos, cov_pos, mean_neg, cov_neg), beta0)
    raise ValueError(f'solver must be "eigen" or "socp", not {solver!r}')


def solve_mpm(mean_pos: ArrayLike, cov_pos: ArrayLike, mean_neg: ArrayLike, cov_neg: ArrayLike) -> Hyperplane:
    """The unbiased Minimax Probability Machine: the best hyperplane with `alpha` equal to `beta`.

    >>> plane = solve_mpm([6], [[1]], [0], [[1]])
    >>> print(f"b={plane.b:.2f} alpha={plane.alpha:.2f} beta={plane.beta:.2f}")
    b=3.00 alpha=0.90 beta=0.90
    """
    return Frontier(mean_pos, cov_pos, mean_neg, cov_neg).balanced()


class Frontier:
    """The Pareto frontier of `alpha` against `beta`, from one eigendecomposition.

    Equal means have no frontier, and raise `Infeasible`.

    >>> frontier = Frontier([4], [[1]], [0], [[1]])
    >>> round(frontier.max_beta, 3), round(frontier.at(0.9).alpha, 3)
    (0.941, 0.5)
    >>> round(frontier.cheapest(miss_cost=1, false_alarm_cost=2).beta, 3)
    0.843
    >>> alphas, betas = frontier.curve(points=50)
    """

    def __init__(
        self, mean_pos: ArrayLike, cov_pos: ArrayLike, mean_neg: ArrayLike, cov_neg: ArrayLike
    ) -> None:
        self._classes = classes = _Classes(mean_pos, cov_pos, mean_neg, cov_neg)
        # On these axes both covariances are diagonal, so trying a tilt takes only a division.
        # Whitening the sum keeps the eigenvalues within (0, 1), however small a class's variance.
        shares, self._axes = linalg.eigh(classes.cov_neg, classes.cov_pos + classes.cov_neg)
        self._var_neg: Array = np.clip(shares, _EPSILON, 1 - _EPSILON)
        self._var_pos: Array = 1 - self._var_neg
        self._gap: Array = classes.gap @ self._axes
        self.max_beta = classes.max_beta

    def at(self, beta0: float) -> Hyperplane:
        """The hyperplane with the largest `alpha` whose `beta` is `beta0`."""

        def probe(tilt: float) -> tuple[Array, float, float]:
            mixed = tilt * self._var_pos + self._var_neg
            direction = self._gap / mixed
            terms = self._var_neg * direction**2
            return direction, terms.sum(), np.sum(terms * self._var_pos / mixed)

        direction = _find_direction(probe, self._classes.feasible_kappa(beta0))
        return self._classes.hyperplane(self._axes @ direction, beta0)

    def curve(self, points: int = 200) -> tuple[Array, Array]:
        """`(alphas, betas)` along the frontier, from `beta` near 0 to `beta` near `max_beta`."""
        kappa_pos, kappa_neg = self._kappas(np.geomspace(*self._ends(), points))
        return _bound(kappa_pos), _bound(kappa_neg)

    def cheapest(self, miss_cost: float, false_alarm_cost: float) -> Hyperplane:
        """The hyperplane that minimises `miss_cost·(1 − alpha) + false_alarm_cost·(1 − beta)`.

        For the worst-case cost of an event, multiply each cost by the share of its class.
        """
        if not (0 <= miss_cost < math.inf and 0 <= false_alarm_cost < math.inf):
            raise ValueError(f"costs must be finite and not negative, not {miss_cost} and {false_alarm_cost}")
        return self._minimise(lambda pos, neg: miss_cost / (1 + pos**2) + false_alarm_cost / (1 + neg**2))

    def balanced(self) -> Hyperplane:
        """The hyperplane whose `alpha` equals its `beta`."""
        return self._minimise(lambda pos, neg: np.abs(pos - neg))

    def _minimise(self, loss: Callable[[Array, Array], Array]) -> Hyperplane:
        # The loss can have a local minimum near each end of the frontier, so scan all of it first.
        first, last = self._ends()
        for points in _SEARCH_GRIDS:
            tilts = np.geomspace(first, last, points)
            kappa_pos, kappa_neg = self._kappas(tilts)
            best = int(np.argmin(loss(kappa_pos, kappa_neg)))
            first, last = tilts[max(best - 1, 0)], tilts[min(best + 1, points - 1)]
        direction = self._gap / (tilts[best] * self._var_pos + self._var_neg)
        return self._classes.hyperplane(self._axes @ direction, float(_bound(kappa_neg[best])))

    def _kappas(self, tilts: Array) -> tuple[Array, Array]:
        squares = (self._gap / (tilts[:, None] * self._var_pos + self._var_neg)) ** 2
        return tilts * np.sqrt(squares @ self._var_pos), np.sqrt(squares @ self._var_neg)

    def _ends(self) -> tuple[float, float]:
        """The range of tilts: from one where `beta` is nearly 0 to one where `alpha` is."""

        def end(given_up: Array, kept: Array) -> float:
            negligible = _NEGLIGIBLE_KAPPA * min(1.0, math.sqrt(np.sum(self._gap**2 / given_up)))
            return math.sqrt(given_up @ (self._gap / kept) ** 2) / negligible

        return end(self._var_neg, self._var_pos), 1 / end(self._var_pos, self._var_neg)


class _Classes:
    """The validated moments of both classes, and what both solvers need from them."""

    def __init__(
        self, mean_pos: ArrayLike, cov_pos: ArrayLike, mean_neg: ArrayLike, cov_neg: ArrayLike
    ) -> None:
        size = np.size(mean_pos)
        if size == 0:
            raise ValueError("mean_pos is empty")
        self.mean_neg = _checked("mean_neg", mean_neg, (size,))
        self.gap = _checked("mean_pos", mean_pos, (size,)) - self.mean_neg
        self.cov_pos = _checked("cov_pos", cov_pos, (size, size))
        self.cov_neg = _checked("cov_neg", cov_neg, (size, size))
        self.root_pos = _root("cov_pos", self.cov_pos)
        self.root_neg = _root("cov_neg", self.cov_neg)
        max_kappa = linalg.norm(linalg.solve_triangular(self.root_neg, self.gap, trans="T"))
        self.max_beta = float(_bound(max_kappa))
        if self.max_beta == 0:
            raise Infeasible(0.0)

    def feasible_kappa(self, beta0: float) -> float:
        if not 0 < beta0 < 1:
            raise ValueError(f"beta0 must lie strictly between 0 and 1, not {beta0}")
        if beta0 >= self.max_beta:
            raise Infeasible(self.max_beta)
        return _kappa(beta0)

    def hyperplane(self, direction: Array, beta: float) -> Hyperplane:
        """Place the threshold along `direction`. The bounds hold even if the direction is inexact."""
        a = direction / linalg.norm(self.root_pos @ direction)
        margin_neg = _kappa(beta) * linalg.norm(self.root_neg @ a)
        margin_pos = max(a @ self.gap - margin_neg, 0.0)
        return Hyperplane(a, float(a @ self.mean_neg + margin_neg), float(_bound(margin_pos)), float(beta))


def _find_direction(probe: Callable[[float], tuple[Array, float, float]], kappa: float) -> Array:
    """The optimal direction that gives negatives this `kappa`.

    `probe(tilt)` gives a direction, its kappa squared, and half the rate at which that falls with the tilt.
    """
    # 1 / kappa is concave in the tilt, so Newton's method climbs from 0 and never overshoots.
    tilt = 0.0
    for _ in range(_NEWTON_STEPS):
        direction, squared, fall = probe(tilt)
        excess = math.sqrt(squared) / kappa - 1
        if excess < _KAPPA_TOLERANCE:
            return direction
        tilt += excess * squared / fall
    raise ArithmeticError("the covariances are too close to singular: add the same ridge to both")


def _solve_exact(classes: _Classes, beta0: float) -> Hyperplane:
    # For a single beta0, a few Cholesky factorisations cost less than the frontier's eigenvectors.
    def probe(tilt: float) -> tuple[Array, float, float]:
        mixed = tilt * classes.cov_pos + classes.cov_neg
        # The transpose is the same matrix in LAPACK's memory order, which saves a copy.
        factor = linalg.cho_factor(mixed.T, overwrite_a=True, check_finite=False)
        solve = partial(linalg.cho_solve, factor, check_finite=False)
        direction = solve(classes.gap)
        cov_direction = classes.cov_neg @ direction
        return direction, direction @ cov_direction, cov_direction @ solve(classes.cov_pos @ direction)

    return classes.hyperplane(_find_direction(probe, classes.feasible_kappa(beta0)), beta0)


def _solve_cone(classes: _Classes, beta0: float) -> Hyperplane:
    # Test feasibility first: an infeasible beta0 gives the program the optimum a = 0, reported as success.
    kappa = classes.feasible_kappa(beta0)

    import cvxpy as cp  # Takes a second or more to load.

    # The solver's tolerances are absolute, so it gets the problem in whitened units.
    pooled = linalg.cholesky(classes.cov_pos + classes.cov_neg)
    whiten = linalg.solve_triangular(pooled, np.eye(len(pooled)))
    a, t = cp.Variable(len(pooled)), cp.Variable()
    problem = cp.Problem(
        cp.Minimize(t - (classes.gap @ whiten) @ a),
        [
            cp.norm((classes.root_pos @ whiten) @ a) <= 1,
            cp.norm((classes.root_neg @ whiten) @ a) <= t / kappa,
        ],
    )
    problem.solve(solver=cp.CLARABEL)
    if a.value is None:
        raise ArithmeticError(f'the cone program ended as {problem.status}; try solver="eigen"')
    return classes.hyperplane(whiten @ a.value, beta0)


def _kappa(bound: float) -> float:
    """The margin, in standard deviations, that guarantees an accuracy of `bound`."""
    return math.sqrt(bound / (1 - bound))


def _bound(kappa: Array | float) -> Array:
    """The worst-case accuracy at a margin of `kappa` standard deviations."""
    # Kept below 1, so that every bound has a finite kappa.
    return np.asarray(np.minimum(kappa**2 / (1 + kappa**2), 1 - _EPSILON))


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.array(values, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a value that is not finite")
    return array


def _root(name: str, covariance: Array) -> Array:
    """The Cholesky factor: the upper triangular R with RᵀR = covariance."""
    try:
        root: Array = linalg.cholesky(covariance)
    except linalg.LinAlgError:
        raise ValueError(f"{name} is not positive definite: add the same ridge to both covariances") from None
    deviations = np.sqrt(np.diag(covariance))
    if (np.abs(covariance - covariance.T) > _SYMMETRY_TOLERANCE * np.outer(deviations, deviations)).any():
        raise ValueError(f"{name} is not symmetric")
    return root
