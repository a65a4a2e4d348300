"""Costing as a River classifier."""

import secrets
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from river import base

from streamcost.methods.ensemble import Member, RollingEnsemble
from streamcost.methods.examples import check_example
from streamcost.methods.sampling import ImportanceScale


class CostingClassifier(base.Classifier):
    """An ensemble that makes any River classifier cost-sensitive. The weight `w` is the cost of a mistake.

    Each member learns from its own rejection sample, which keeps an example with a probability in
    proportion to its cost. Labels are `True` and `False`. Nothing is flagged until a member has seen both.

    Parameters
    ----------
    model
        The classifier to copy. It need not take weights, nor give probabilities.
    n_models
        The number of members.
    lifetime
        A member is replaced after accepting about this many examples of each class, so that the
        ensemble follows a changing stream.
    seed
        Fixes the samples.

    Examples
    --------
    A missed phishing page costs ten times as much as a false alarm:

    >>> from river import datasets, evaluate, metrics, naive_bayes
    >>> stream = [(x, y, {"w": 10 if y else 1}) for x, y in datasets.Phishing().take(500)]
    >>> model = CostingClassifier(naive_bayes.GaussianNB(), n_models=5, seed=0)
    >>> evaluate.progressive_val_score(stream, model, metrics.Recall()).get() > 0.95
    True

    References
    ----------
    Zadrozny, Langford and Abe, "Cost-Sensitive Learning by Cost-Proportionate Example Weighting", ICDM 2003.
    """

    def __init__(
        self, model: base.Classifier, n_models: int = 10, lifetime: int = 5000, seed: int | None = None
    ) -> None:
        if not isinstance(model, base.Classifier):
            raise TypeError(f"model must be a River classifier, not {model!r}")
        if not (n_models >= 1 and lifetime >= 1):
            raise ValueError(f"n_models and lifetime must be 1 or more, not {n_models!r} and {lifetime!r}")
        self.model = model
        self.n_models = n_models
        self.lifetime = lifetime
        self.seed = seed
        self._seen = 0
        self._scale = ImportanceScale()
        self._ensemble = RollingEnsemble(
            self._spawn, n_models, lifetime, secrets.randbits(32) if seed is None else seed
        )

    def learn_one(self, x: dict[Hashable, Any], y: base.typing.ClfTarget, w: float = 1.0) -> None:
        check_example(y, w)
        labels, costs = np.array([bool(y)]), np.array([w], dtype=float)
        self._scale.update(labels, costs)
        self._ensemble.retire_due()
        self._ensemble.offer(np.array([self._seen]), labels, self._scale.ratios(costs), lambda _: x)
        self._seen += 1

    def predict_proba_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[base.typing.ClfTarget, float]:
        """The members' mean vote that each label is the cheaper choice. It is not the label's probability."""
        # A sum of shares can pass 1 by a rounding error.
        vote = min(max(self._ensemble.probability(x), 0.0), 1.0)
        return {False: 1 - vote, True: vote}

    def _spawn(self, serial: int) -> Member:
        return Member(self.model.clone(), serial)

    def _more_tags(self) -> set[str]:
        return self.model._tags

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river.linear_model import LogisticRegression

        yield {"model": LogisticRegression()}
