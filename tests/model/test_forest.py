"""The trees as arrays say what LightGBM says."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamcost.model.voters.forest import Forest, trees_of
from streamcost.model.voters.trees import PARAMETERS


def table(rng, missing):
    """Columns of each kind: continuous, a few whole numbers around zero, and huge."""
    rows = np.column_stack([rng.normal(size=2_000), rng.integers(-2, 3, 2_000), 1e30 * rng.random(2_000)])
    return np.where(rng.random(rows.shape) < missing, np.nan, rows).astype(np.float32)


@pytest.mark.parametrize("missing_in_the_fit", [0.0, 0.2])
@pytest.mark.parametrize("fewest_in_a_leaf", [10, 600, 1_500], ids=["full", "small", "no split"])
def test_it_scores_as_lightgbm_does(missing_in_the_fit, fewest_in_a_leaf):
    rng = np.random.default_rng(0)
    seen = table(rng, missing_in_the_fit)
    signal = np.nan_to_num(seen, nan=3.0) @ [1, 1, 1e-30] + 3 * np.isnan(seen[:, 2])
    parameters = PARAMETERS | {"min_data_in_leaf": fewest_in_a_leaf}
    booster = lightgbm.train(parameters, lightgbm.Dataset(seen, signal > rng.normal(size=2_000)), 30)

    events = table(rng, missing=0.1)
    # Right at each threshold, which is a double, and one float32 to either side.
    lines = [line for line in booster.model_to_string().splitlines() if line.startswith("threshold=")]
    edges = np.array(" ".join(line.partition("=")[2] for line in lines).split(), float)
    edges = edges[(abs(edges) > 1e-30) & (abs(edges) < 1e38)].astype(np.float32)
    edges = np.concatenate([edges, *(np.nextafter(edges, np.float32(end)) for end in (-np.inf, np.inf))])
    events = np.vstack([events, np.tile(edges[:, None], 3)])

    forest = Forest(trees_of(booster.model_to_string()))
    scores = forest.scores(events)
    assert_allclose(scores, booster.predict(events, raw_score=True), rtol=0, atol=1e-10)
    assert [forest.scores(event[None])[0] for event in events[:20]] == scores[:20].tolist()
