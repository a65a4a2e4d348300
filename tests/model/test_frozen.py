"""A frozen model never changes, and scoring with it changes nothing."""

import random

import numpy as np
import pytest

from streamcost.model.freezing import TableCopier
from streamcost.state import codec
from tests.support.streams import PAYMENT_COSTS, Driver, payments

TEXT = 'event.text = ["note"]\n'
LATE_COSTS = 'event.outcome = ["loss"]\ncosts = { false_negative = "loss", false_positive = 5 }'


def mixed_events(count):
    rng = random.Random(0)
    words = [["rent", "bill", "book"], ["gift", "card", "bill"]]
    return [
        event
        | {"shop": rng.choice("abcd"[event["label"] :]), "loss": event["amount"]}
        | {"note": " ".join(rng.choices(words[event["label"]], k=3))}
        for event in payments(count, rate=0.25)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [TEXT + PAYMENT_COSTS, TEXT + LATE_COSTS, 'costing.learner = "naive_bayes"\n' + PAYMENT_COSTS],
    ids=["text", "costs from the label", "any River learner"],
)
def test_a_frozen_model_scores_the_same_after_its_model_has_learned_more(config):
    events = mixed_events(700)
    with Driver(config) as driver:
        driver.send(events[:300])
        task, batch = driver.engine.task, driver.batch(events[650:])
        frozen = task.model

        def predictions(model):
            return task._scorer.score(batch, model, None).predictions(pytest.fail)

        before = predictions(frozen)
        driver.send(events[300:650])
        assert all(frozen.voters.values())
        assert any(prediction.reasons for prediction in before)
        assert predictions(frozen) == before
        assert predictions(task.model) != before


@pytest.mark.slow
@pytest.mark.parametrize("config", [TEXT + PAYMENT_COSTS, TEXT + LATE_COSTS], ids=["text", "late costs"])
def test_the_patched_copies_score_as_a_model_that_is_frozen_afresh(config, tmp_path):
    events = mixed_events(500)
    with Driver(config, tmp_path) as driver:
        driver.send(events[:450])
        state, scored = codec.encode(driver.engine.snapshot()), driver.score(events[450:])
        assert codec.encode(driver.engine.snapshot()) == state
        driver.restart()
        assert driver.score(events[450:]) == scored


def test_a_copy_is_read_only_and_its_memory_is_reused_once_it_is_let_go():
    table, copier = np.zeros(1_000), TableCopier()
    first = copier.copy_of(table)
    with pytest.raises(ValueError, match="read-only"):
        first[0] = 1
    address = first.ctypes.data
    del first
    table[7] = 1
    copier.note_change(np.array([7]))
    second = copier.copy_of(table)
    assert (second.ctypes.data, second.tolist()) == (address, table.tolist())
