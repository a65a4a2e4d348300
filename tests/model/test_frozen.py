"""Scoring with a frozen model changes nothing."""

import pytest

from streamcost.state import codec
from tests.support.mixed import LATE_COSTS, TEXT, mixed_events
from tests.support.streams import PAYMENT_COSTS, Driver


@pytest.mark.slow
@pytest.mark.parametrize("config", [TEXT + PAYMENT_COSTS, TEXT + LATE_COSTS], ids=["text", "late costs"])
def test_scoring_changes_nothing_and_agrees_with_a_model_that_is_frozen_afresh(config, tmp_path):
    events = mixed_events(500)
    with Driver(config, tmp_path) as driver:
        driver.send(events[:450])
        state, scored = codec.encode(driver.engine.snapshot()), driver.score(events[450:])
        assert any(prediction.reasons for prediction in scored)
        assert codec.encode(driver.engine.snapshot()) == state
        driver.restart()
        assert driver.score(events[450:]) == scored
