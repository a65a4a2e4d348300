"""The estimate of how late reports come."""

import numpy as np
import pytest

from streamcost.engine.labels.delays import ReportDelays

SHAPES = {
    "log-normal": lambda rng, count: rng.lognormal(np.log(4), 0.8, count),
    "fixed": lambda rng, count: np.full(count, 7.0),
    "quick beside slow": lambda rng, count: np.where(
        rng.random(count) < 0.4, rng.exponential(0.05, count), rng.uniform(10, 25, count)
    ),
}
SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


def estimate(began, delays, heard_from=0.0, until=np.inf):
    """In days, from the reports that arrive in that span."""
    learned, arrivals = ReportDelays(max_delay=30), began + delays
    order = np.argsort(arrivals)
    order = order[(heard_from <= arrivals[order]) & (arrivals[order] <= until) & (delays[order] <= 30)]
    for rows in np.array_split(order, 50):
        learned.add(began[rows], delays[rows], np.ones(len(rows)))
    return learned


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("heard_from", [0, 30])
def test_any_shape_is_found_while_fraud_grows(shape, heard_from):
    """Most reports are then of young events, whose slow reports have not come."""
    rng = np.random.default_rng(0)
    began = heard_from + 40 - rng.exponential(15, 6_000)
    delays = SHAPES[shape](rng, len(began := began[began > 0]))
    learned = estimate(began, delays, heard_from, until=heard_from + 40)
    found = learned.expected_quantiles(SHARES)
    if shape == "fixed":
        assert found == pytest.approx(7)
    else:
        assert [np.mean(delays <= delay) for delay in found] == pytest.approx(SHARES, abs=0.05)
        come = delays[began + delays <= heard_from + 40]
        assert np.mean(delays <= np.median(come)) < 0.42, "the plain median would be far off"


def test_a_young_stream_leaves_room_for_reports_that_cannot_have_come():
    rng = np.random.default_rng(0)
    began = rng.uniform(0, 4, 2_000)
    learned = estimate(began, SHAPES["log-normal"](rng, len(began)), until=4)
    assert learned.expected_shares(np.array([4.0])) == pytest.approx(0.5, abs=0.15)
    assert np.isinf(learned.expected_quantiles(np.array([0.9]))).all()


def test_it_levels_off_and_follows_a_change():
    rng = np.random.default_rng(0)
    began = rng.uniform(0, 300, 60_000)
    learned = estimate(began, rng.exponential(np.where(began < 200, 8, 1)), until=300)
    assert len(learned.reports) <= 4_000
    assert learned.quantiles(np.array([0.5])) == pytest.approx(np.log(2), rel=0.15)
