"""Sources that come late, come once, or report out of step with each other."""

import numpy as np
import pytest

from streamcost.config import config_of
from streamcost.engine.labels.delays import ReportDelays
from streamcost.engine.labels.sources import Sources
from tests.support.reports import DAY

SETTINGS = {
    "costs": {"false_negative": 10, "false_positive": 1},
    "labels": {"silence": "negative", "sources": [{"topic": name, "value": 1} for name in ("bank", "desk")]},
}


@pytest.mark.parametrize("events_before", [40_000, 3_000_000])
def test_a_source_may_begin_after_any_number_of_events(events_before):
    sources = Sources(config_of(SETTINGS))
    for step in range(3):
        sources.hear(["bank"] * 30)
        sources.close_step(events_before + 500 * step, DAY + 60 * step)
    assert sources.by_name["bank"].pace.labels == 90


@pytest.mark.parametrize("labels", [1, 10, 200])
def test_a_source_that_came_once_is_forgotten(labels):
    sources = Sources(config_of(SETTINGS))
    for day in range(1, 41):
        sources.hear(["bank"] * 30 + ["desk"] * labels * (day == 1))
        sources.close_step(1_000 * day, DAY * day)
    assert list(sources.by_name) == ["bank"]


@pytest.mark.parametrize("age", [100, 400])
def test_one_batch_late_in_a_stream_holds_waits_for_weeks_at_most(age):
    sources = Sources(config_of(SETTINGS))
    for day in range(1, age + 47):
        sources.hear(["bank"] * 30 + ["desk"] * 200 * (day == age))
        sources.close_step(1_000 * day, DAY * day)
    assert list(sources.by_name) == ["bank"]


def test_an_undo_takes_out_the_delays_of_a_file_although_they_were_drawn_before_it_came():
    delays = ReportDelays(30 * DAY)
    delays.add(np.linspace(0, 5 * DAY, 100), np.full(100, 5 * DAY), np.ones(100))
    delays.add_delivery(np.linspace(11 * DAY, 16 * DAY, 900), np.full(900, 10 * DAY), np.full(900, 17 * DAY))
    delays.discard(16.9 * DAY, 17.1 * DAY)
    assert delays.quantiles(np.array([0.1, 0.9])) == pytest.approx(5 * DAY)


@pytest.mark.parametrize("lag", [2 * DAY, 20 * DAY])
def test_delays_are_estimated_when_the_latest_reports_come_from_a_partition_that_lags(lag):
    delays = ReportDelays(30 * DAY)
    delays.add(np.array([lag]), np.array([60.0]), np.ones(1))
    delays.add(np.arange(64.0), np.full(64, 600.0), np.ones(64))
    assert delays.expected_shares(np.array([DAY])) == pytest.approx([1])
