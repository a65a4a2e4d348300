"""What people could pick instead. Each peer has variants, and is credited with its best on each stream."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import vowpalwabbit
from river import feature_extraction, forest, linear_model, naive_bayes, optim, preprocessing

from benchmarks.streams import Dataset, Flags, Floats

Example = dict[str, Any]
Peer = Callable[[Dataset], Iterator[Flags]]

_WORD = re.compile(r"\w+")
_MOST_VALUES = 100
TUNED_TREES = {"num_leaves": 15, "learning_rate": 0.06, "lambda_l2": 10, "feature_fraction": 0.7}


def river_logistic(stream: Dataset) -> Iterator[Flags]:
    if stream.config.event.text:
        for pairs in (1, 2):
            model = linear_model.LogisticRegression(optim.AdaGrad(1.0))
            vectors = _transformed(feature_extraction.TFIDF(ngram_range=(1, pairs)), _texts(stream))
            yield stream.flags(_river(stream, model, vectors))
        return
    scaled = _transformed(preprocessing.StandardScaler(), _numbers(stream))
    yield stream.flags(_river(stream, linear_model.LogisticRegression(), scaled))
    yield _river(stream, linear_model.LogisticRegression(), scaled, _weights(stream)) > 0.5
    tamed = [{name: math.asinh(value) for name, value in x.items()} for x in _numbers(stream)]
    scaled = _transformed(preprocessing.StandardScaler(), tamed)
    clipped = [{name: max(-8.0, min(value, 8.0)) for name, value in x.items()} for x in scaled]
    for rate, intercept_rate in ((0.1, 0.01), (0.1, 0.1), (0.03, 0.1)):
        model = linear_model.LogisticRegression(optim.AdaGrad(rate), intercept_lr=intercept_rate)
        yield stream.flags(_river(stream, model, clipped))


def river_forest(stream: Dataset) -> Iterator[Flags]:
    if not stream.config.event.text:
        yield stream.flags(_river(stream, forest.ARFClassifier(seed=0), _numbers(stream)))


def river_bayes(stream: Dataset) -> Iterator[Flags]:
    if stream.config.event.text:
        counts = list(map(feature_extraction.BagOfWords().transform_one, _texts(stream)))
        yield stream.flags(_river(stream, naive_bayes.MultinomialNB(), counts))
    else:
        yield stream.flags(_river(stream, naive_bayes.GaussianNB(), _numbers(stream)))


def vowpal_wabbit(stream: Dataset) -> Iterator[Flags]:
    if stream.config.event.text:
        lines = [" ".join(_WORD.findall(text.lower())) for text in _texts(stream)]
    else:
        scaled = _transformed(preprocessing.StandardScaler(), _numbers(stream))
        lines = [" ".join(f"{re.sub('[ :|]', '_', k)}:{v:.6g}" for k, v in x.items()) for x in scaled]
    yield stream.flags(_vowpal(stream, lines, np.ones(len(lines))))
    yield _vowpal(stream, lines, _weights(stream)) > 0.5


def refitted_lightgbm(stream: Dataset) -> Iterator[Flags]:
    """100 trees on all history, refitted whenever that has grown by a quarter or by 20,000 events."""
    if not stream.config.event.text:
        yield from _refitted(stream, pd.DataFrame(_numbers(stream)).to_numpy(float))


def lightgbm_with_history(stream: Dataset) -> Iterator[Flags]:
    if stream.history.size:
        yield from _refitted(
            stream, np.hstack([pd.DataFrame(_numbers(stream)).to_numpy(float), stream.history])
        )


def _refitted(stream: Dataset, table: Floats) -> Iterator[Flags]:
    for parameters in ({}, TUNED_TREES):
        settings = {"objective": "binary", "verbosity": -1, "num_threads": 1} | parameters
        probabilities, history = np.zeros(len(table)), 200
        while (start := np.searchsorted(stream.known, history)) < len(table):
            booster = lightgbm.train(
                settings, lightgbm.Dataset(table[:history], stream.labels[:history]), 100
            )
            history += min(history // 4, 20_000)
            if (end := np.searchsorted(stream.known, history)) > start:
                probabilities[start:end] = booster.predict(table[start:end], num_threads=1)
        yield stream.flags(probabilities)


PEERS: dict[str, Peer] = {
    "River logistic": river_logistic,
    "River forest": river_forest,
    "River Bayes": river_bayes,
    "Vowpal Wabbit": vowpal_wabbit,
    "LightGBM": refitted_lightgbm,
    "LightGBM, our history": lightgbm_with_history,
}


def _progressively(
    stream: Dataset, predict: Callable[[int], float], learn: Callable[[int], object]
) -> Floats:
    probabilities, learned = [], 0
    for row, known in enumerate(stream.known.tolist()):
        for earlier in range(learned, known):
            learn(earlier)
        learned = known
        probabilities.append(predict(row))
    return np.array(probabilities)


def _river(stream: Dataset, model: Any, examples: list[Example], weights: Floats | None = None) -> Floats:
    labels = stream.labels.tolist()
    return _progressively(
        stream,
        lambda row: model.predict_proba_one(examples[row]).get(True, 0.0),
        lambda row: model.learn_one(
            examples[row], labels[row], **{} if weights is None else {"w": weights[row]}
        ),
    )


def _vowpal(stream: Dataset, lines: list[str], weights: Floats) -> Floats:
    model = vowpalwabbit.Workspace("--loss_function logistic --link logistic -b 20 --quiet")
    return _progressively(
        stream,
        lambda row: model.predict(f"| {lines[row]}"),
        lambda row: model.learn(f"{1 if stream.labels[row] else -1} {weights[row]:.6g} | {lines[row]}"),
    )


def _weights(stream: Dataset) -> Floats:
    """Importances relative to their mean so far."""
    importances = stream.importances
    return importances / np.maximum(np.cumsum(importances) / np.arange(1, len(importances) + 1), 1e-12)


def _transformed(transformer: Any, examples: list[Any]) -> list[Example]:
    transformed = []
    for x in examples:
        transformer.learn_one(x)
        transformed.append(transformer.transform_one(x))
    return transformed


def _numbers(stream: Dataset) -> list[Example]:
    """With the commonest categories one-hot. Without zeros, a scaler would take the ones for constants."""
    counts = Counter(f"{k}={v}" for x in stream.features for k, v in x.items() if isinstance(v, str))
    zeros = {name: 0.0 for name, _ in counts.most_common(_MOST_VALUES)}
    return [
        zeros
        | {name: 1.0 for name in (f"{k}={v}" for k, v in x.items() if isinstance(v, str)) if name in zeros}
        | {k: float(v) for k, v in x.items() if not isinstance(v, str)}
        for x in stream.features
    ]


def _texts(stream: Dataset) -> list[str]:
    return [" ".join(x.get(name, "") for name in stream.config.event.text) for x in stream.features]
