"""The command puts off loading some of River and SciPy. Whatever needs them must still get them."""

import json

import pytest

from tests.support.daemon import streamcost
from tests.support.streams import PAYMENT_COSTS, payments, run


@pytest.mark.parametrize(
    "settings",
    [
        '[costing]\nlearner = "naive_bayes"',
        '[costing]\nlearner = "forest.ARFClassifier"\nparameters.n_models = 2\nmembers = 1',
        '[bmpm]\nsolver = "socp"',
    ],
)
def test_the_command_predicts_as_the_library_does(settings, tmp_path):
    config, events = PAYMENT_COSTS + "[decision]\nreasons = 0\n" + settings, payments(200)
    (tmp_path / "stream.toml").write_text(config)
    lines = "\n".join(map(json.dumps, events))
    result = streamcost("replay", tmp_path / "stream.toml", "-", "--predictions", "-", input=lines)
    assert result.returncode == 0, result.stderr
    chances = [json.loads(line)["probability"] for line in result.stdout.splitlines()]
    assert chances == pytest.approx([p.probability for p in run(events, config).predictions], abs=1e-6)
