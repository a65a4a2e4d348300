"""The cache of readings changes no feature, and stays bounded."""

import numpy as np

from streamcost.events import readings
from streamcost.events.readings import Readings
from tests.support.streams import Driver

VALUES = ["a@shop.example", "12.50", 1, True, 1.0, [1, 2], [True, 2], ["x", "y"], ["xy"], "2026-01-05", None]


def features_of(values):
    with Driver() as driver:
        events = [{"id": n, "amount": 5, "note": value} for n, value in enumerate(values)]
        features = driver.batch(events).features
    return [[bytes(bag.pack()[row]) for bag in features] for row in range(len(values))]


def test_a_value_reads_the_same_whatever_was_read_before(monkeypatch):
    order = np.random.default_rng(0).integers(len(VALUES), size=60)
    together = features_of([VALUES[n] for n in order])
    monkeypatch.setattr(readings, "_CACHED_READINGS", 0)
    alone = [features_of([value])[0] for value in VALUES]
    assert together == [alone[n] for n in order]


def test_values_that_never_repeat_do_not_fill_memory(monkeypatch):
    monkeypatch.setattr(readings, "_CACHED_READINGS", 100)
    for start in range(0, 1_000, 50):
        features_of([f"order-{n}" for n in range(start, start + 50)])
    assert 0 < sum(map(len, Readings._all.values())) < 200
