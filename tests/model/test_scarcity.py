"""A young model whose labels are scarce."""

import numpy as np
import pytest

from streamcost import Stream

pytestmark = pytest.mark.slow

SETTINGS = {
    "event": {"text": ["text"]},
    "costs": {"false_negative": 5, "false_positive": 1},
    "decision": {"reasons": 0},
}
POSITIVES = (20, 22, 45)
"""Which of the labels are 1. The first two come close together, when the model least expects them."""


def telling_nothing(count, seed):
    """Texts whose words follow Zipf's law, whatever the label."""
    generator = np.random.default_rng(seed)
    words = np.array(["".join(letters) for letters in generator.choice(list("abcdefghij"), (5_000, 6))])
    ranks = generator.zipf(1.2, (count, 60)) % len(words)
    return [{"id": number, "text": " ".join(words[row])} for number, row in enumerate(ranks)]


def run(stream, events):
    """Label one event in 25."""
    predictions = []
    for start in range(0, len(events), 25):
        predictions += stream.process(events[start : start + 25])
        labelled = events[start + 24]["id"]
        stream.process([{"id": labelled, "label": int(labelled // 25 in POSITIVES)}])
    return predictions


@pytest.mark.parametrize("seed", [0, 1])
def test_a_few_unexpected_positives_do_not_get_everything_flagged(seed):
    with Stream(SETTINGS) as stream:
        predictions = run(stream, telling_nothing(1_500, seed))
    assert np.mean([prediction["flag"] for prediction in predictions]) < 0.01
    later = [prediction["probability"] for prediction in predictions[1_200:]]
    assert np.mean(later) == pytest.approx(len(POSITIVES) / 60, rel=0.5)


def test_a_restart_changes_nothing(tmp_path):
    events, cut = telling_nothing(800, seed=2), []
    with Stream(SETTINGS) as stream:
        whole = run(stream, events)
    for part in (events[:550], events[550:]):
        with Stream(SETTINGS, tmp_path) as stream:
            cut += run(stream, part)
    assert cut == whole
