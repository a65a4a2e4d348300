"""The costing paper's claims, held against the online sampler."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamcost.methods.sampling import CAP, ImportanceScale, rejection_weights, uniforms

SIZE = 200_000


def stream(seed):
    """Rare, dear positives, whose cost depends on the feature."""
    rng = np.random.default_rng(seed)
    labels = rng.random(SIZE) < 0.1
    x = rng.normal(size=SIZE) + labels
    return x, labels, np.where(labels, 5 * np.exp(0.5 * x), rng.uniform(0, 2, SIZE))


def sample(labels, costs, seed, gates=1.0, interests=1.0):
    """The weight of each example, as Z adapts along the stream."""
    scale, ratios = ImportanceScale(), []
    for batch in np.array_split(np.arange(SIZE), 200):
        scale.update(labels[batch], costs[batch])
        ratios.append(scale.ratios(costs[batch]))
    assert costs.max() < CAP * scale.z
    counts = np.arange(SIZE)
    survives = uniforms(counts, seed, 0) < gates
    return survives * rejection_weights(np.concatenate(ratios), uniforms(counts, seed, 1), gates, interests)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("thinned", [False, True])
def test_the_accepted_sample_follows_the_cost_weighted_distribution(seed, thinned):
    x, labels, costs = stream(seed)
    weights = sample(labels, costs, seed, gates=np.where(labels, 1.0, 0.3) if thinned else 1.0)
    cells = np.digitize(x, [-1, 0, 1, 2]) + 5 * labels
    assert np.count_nonzero(weights) < SIZE / 4
    assert_allclose(
        np.bincount(cells, weights) / weights.sum(), np.bincount(cells, costs) / costs.sum(), atol=0.01
    )


def test_less_interest_takes_fewer_examples_and_leaves_their_distribution_as_it_was():
    x, labels, costs = stream(0)
    all_taken, some_taken = (sample(labels, costs, 0, interests=i) for i in (1.0, np.where(x < 1, 0.25, 1.0)))
    assert np.count_nonzero(some_taken) < 0.7 * np.count_nonzero(all_taken)
    cells = np.digitize(x, [0, 1, 2]) + 4 * labels
    assert_allclose(np.bincount(cells, some_taken), np.bincount(cells, all_taken), rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_error_rate_on_the_sample_is_the_expected_cost_over_the_mean_cost(seed):
    x, labels, costs = stream(seed)
    weights = sample(labels, costs, seed)
    for threshold in (-np.inf, -1, 0, 1, 2, np.inf):
        wrong = (x > threshold) != labels
        assert np.average(wrong, weights=weights) == pytest.approx(
            np.mean(costs * wrong) / costs.mean(), abs=0.01
        )
