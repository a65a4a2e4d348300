"""More events than `labels.max_waiting` holds."""

import numpy as np
import pytest

from streamcost import Stream
from tests.support.history import next_past
from tests.support.reports import DAY
from tests.support.shop import Shop
from tests.support.streams import PAYMENT_COSTS, QuickDriver, payments, unlabelled

SIZES = {"days": 60, "per_day": 500, "day": DAY / 16}


@pytest.mark.parametrize(("seed", "share"), [(0, 0.1), (1, 0.3)])
def test_a_sample_teaches_and_the_ledger_stays_exact(seed, share):
    whole, shop = Shop(seed=seed, **SIZES), Shop(seed=seed, **SIZES)
    whole.run()
    summary = shop.run(shop.settings(max_waiting=int(share * 30 * 500)))
    assert shop.savings(20) == pytest.approx(whole.savings(20), abs=0.05)
    assert 0.7 < shop.predicted_over_true(20) < 1.4
    assert (summary["basis"], summary["dropped_events"]) == ("labels", 0)
    assert summary["evicted_events"] > 15_000
    count = round(30_000 * (1 - summary["unlabelled_share"]))
    assert count > 14_000
    assert summary["saved"] == pytest.approx(shop.saved(slice(count)))


def test_beyond_the_room_for_stubs_the_money_is_an_estimate():
    shop = Shop(**SIZES)
    summary = shop.run(shop.settings(max_waiting=400))
    booked, estimate = shop.between(0, 30), summary["estimated_saved"]
    assert (summary["basis"], summary["dropped_events"] > 5_000) == ("estimate", True)
    assert estimate["low"] < shop.saved(booked) < estimate["high"]
    assert summary["true_negatives"] + summary["false_positives"] == pytest.approx(
        (~shop.fraud[booked]).sum(), rel=0.05
    )


@pytest.mark.parametrize(("before", "after"), [(6_000, 1_200), (20_000, 1_100)])
def test_lowering_the_limit_loses_no_event_and_the_model_goes_on_learning(before, after, tmp_path):
    shop = Shop(days=50, per_day=400, day=DAY / 16)
    records, predictions, lessons = shop.records(), [], []
    for most, part in (
        (before, records[:10_000]),
        (after, records[10_000:14_000]),
        (after, records[14_000:]),
    ):
        with Stream(shop.settings(max_waiting=most), tmp_path, backtest=False) as stream:
            predictions += stream.process(part)
            lessons.append((summary := stream.summary())["lessons"])
    shop.flag, shop.probability = (np.array([p[key] for p in predictions]) for key in ("flag", "probability"))
    assert (summary["basis"], summary["dropped_events"]) == ("labels", 0)
    assert summary["saved"] == pytest.approx(
        shop.saved(slice(round(20_000 * (1 - summary["unlabelled_share"]))))
    )
    assert lessons[2] - lessons[1] > 100
    assert 0.7 < shop.predicted_over_true(30) < 1.4


def test_a_recall_target_holds_although_the_sample_favours_likely_frauds():
    shop = Shop(**SIZES)
    settings = shop.settings(max_waiting=1_500)
    shop.run(settings | {"decision": {"reasons": 0, "min_recall": 0.9}})
    assert shop.flag[shop.fraud & shop.between(20)].mean() > 0.87


def test_a_report_for_an_evicted_event_reaches_the_history():
    config = (
        PAYMENT_COSTS
        + '[history]\nkeys = ["card"]\n[labels]\nsilence = "negative"\nmax_waiting = 300\nwait = "2d"'
    )
    events = [unlabelled(event) | {"card": f"c{number}"} for number, event in enumerate(payments(2_000))]
    with QuickDriver(config) as driver:
        driver.send(events)
        stubs = driver.store.waiting.get([event["id"] for event in events[:100]])
        stubs = stubs.where(stubs.rows["sizes"].sum(axis=1) == 0)
        event = next(event for event in events if event["id"] == stubs.keys[0]) | {"id": "next"}
        before = next_past(driver, event)
        driver.send([{"id": stubs.keys[0], "label": 1}])
        assert next_past(driver, event) != before
        assert driver.status.labels_waiting == 0
        assert driver.status.events_waiting < 400 < driver.status.stubs_waiting


def test_stubs_take_far_less_disk(tmp_path):
    shop = Shop(days=20, per_day=500, day=DAY / 16)
    records = [
        record | {f"x{n}": n * record["a"] for n in range(30) if "a" in record} for record in shop.records()
    ]

    def size(most):
        with Stream(
            shop.settings(max_waiting=most) | {"model": {"learn": False}}, tmp_path / str(most)
        ) as stream:
            stream.process(records)
        return (tmp_path / str(most) / "state.sqlite").stat().st_size

    assert size(1_500) < 0.5 * size(10_000)
