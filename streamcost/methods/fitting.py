"""Fitting a BMPM hyperplane from class moments, for both the River and the scikit-learn classifier."""

import math
from numbers import Real
from typing import Literal

from streamcost.methods.bmpm import Frontier, Hyperplane, solve_bmpm
from streamcost.methods.moments import Moments, shrunk

Beta0 = float | Literal["auto"]


def check_settings(beta0: object, ridge: object, solver: object) -> None:
    if beta0 != "auto" and not (isinstance(beta0, Real) and 0 < float(beta0) < 1):
        raise ValueError(f'beta0 must be "auto" or lie strictly between 0 and 1, not {beta0!r}')
    if not (isinstance(ridge, Real) and 0 <= float(ridge) < math.inf):
        raise ValueError(f"ridge must be a number of 0 or more, not {ridge!r}")
    if solver not in ("eigen", "socp"):
        raise ValueError(f'solver must be "eigen" or "socp", not {solver!r}')


def fit_hyperplane(
    positives: Moments,
    negatives: Moments,
    *,
    beta0: Beta0,
    ridge: float,
    solver: str,
    class_costs: tuple[float, float],
) -> Hyperplane:
    """Regularise the covariances and solve.

    `class_costs` are the costs of missing every positive and of flagging every negative. Only
    `beta0="auto"` uses them.
    """
    cov_pos, cov_neg = shrunk(positives.covariance, negatives.covariance, ridge)
    moments = positives.mean, cov_pos, negatives.mean, cov_neg
    if beta0 == "auto":
        cheapest = Frontier(*moments).cheapest(*class_costs)
        return cheapest if solver == "eigen" else solve_bmpm(*moments, cheapest.beta, solver)
    return solve_bmpm(*moments, beta0, solver)
