"""Lists of numbers as vectors."""

import json

import numpy as np
import pytest

from streamcost import Stream

pytestmark = pytest.mark.slow

SETTINGS = {"costs": {"false_negative": 3, "false_positive": 1}}


def documents(count, length, seed=0, scale=1.0, field="embedding"):
    """The label lies along one direction, about which no summary of the list tells anything."""
    generator = np.random.default_rng(seed)
    direction = generator.normal(size=length)
    direction = (direction - direction.mean()) / np.linalg.norm(direction)
    labels = generator.random(count) < 0.3
    vectors = generator.normal(size=(count, length)) + np.outer(labels - 0.5, 5 * direction)
    return [
        {"id": number, field: vector, "label": int(label)}
        for number, (vector, label) in enumerate(zip((scale * vectors).tolist(), labels, strict=True))
    ]


def accuracy(events, predictions):
    pairs = list(zip(events, predictions, strict=True))[len(events) // 2 :]
    return np.mean([event["label"] == prediction["flag"] for event, prediction in pairs])


@pytest.mark.parametrize(("length", "scale"), [(8, 1.0), (100, 1e4), (384, 0.01)])
def test_a_vector_is_learned_at_any_length_and_scale_and_is_a_reason(length, scale):
    events = documents(800, length, scale=scale)
    with Stream(SETTINGS) as stream:
        predictions, summary = stream.process(events), stream.summary()
    assert accuracy(events, predictions) > 0.93
    assert summary["voters"]["vectors"]["saved"] > 0
    last = next(prediction for prediction in reversed(predictions) if prediction["flag"])
    assert last["reasons"][0]["text"] == "embedding: as a whole, it resembles earlier positives"


def test_a_very_long_vector_is_folded_and_may_be_written_in_a_cell():
    events = documents(500, 100)
    for event in events:
        event["embedding"] = json.dumps(np.round(event["embedding"] * 7, 3).tolist())
    with Stream(SETTINGS | {"decision": {"reasons": 0}}) as stream:
        assert accuracy(events, stream.process(events)) > 0.9


def test_a_vector_of_noise_does_not_drown_an_ordinary_field():
    generator = np.random.default_rng(0)
    events = [
        {
            "id": number,
            "embedding": generator.normal(size=384).tolist(),
            "size": size,
            "label": int(size > 0.5),
        }
        for number, size in enumerate(generator.normal(size=600).tolist())
    ]
    with Stream(SETTINGS | {"decision": {"reasons": 0}}) as stream:
        assert accuracy(events, stream.process(events)) > 0.93


def test_lists_whose_length_varies_are_no_vectors():
    generator = np.random.default_rng(0)
    baskets = [generator.lognormal(3, 1, generator.integers(2, 6)).tolist() for _ in range(300)]
    with Stream(SETTINGS) as stream:
        stream.process([{"prices": prices, "label": int(max(prices) > 80)} for prices in baskets])
        assert "vectors" not in stream.summary()["voters"]


def test_vectors_may_begin_late_and_no_poll_or_restart_changes_a_prediction(tmp_path):
    events, cut = documents(700, 70), []
    for number, event in enumerate(events):
        event["size"] = number % 7
        if number < 200 or number % 50 == 0:
            del event["embedding"]
    with Stream(SETTINGS) as stream:
        whole = stream.process(events)
    for part in (events[:150], events[150:401], events[401:402], events[402:]):
        with Stream(SETTINGS, tmp_path) as stream:
            cut += stream.process(part)
    assert cut == whole
    assert accuracy(events, whole) > 0.9
