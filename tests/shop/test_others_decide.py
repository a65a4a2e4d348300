"""A vendor declines payments, and reviewers give verdicts that a report may overturn."""

import pytest

from streamcost import Stream
from tests.support.reports import DAY, START
from tests.support.shop import Shop

DECLINED = 'decision == "decline"'


def shop_with_vendor(seed=0, **vendor):
    return Shop(days=70, per_day=300, seed=seed, day=DAY / 16).with_vendor(**vendor)


def kinds(summary):
    return [(finding["kind"], finding["field"]) for finding in summary["findings"]]


@pytest.mark.parametrize("seed", range(2))
def test_what_a_vendor_blocked_is_neither_learned_nor_booked_and_the_vendor_is_estimated(seed):
    shop = shop_with_vendor(seed)
    summary = shop.run(shop.settings() | {"event": {"blocked": DECLINED}, "baselines": {"vendor": DECLINED}})
    declined, ended = shop.declined, shop.between(0, 40)
    assert shop.flag[declined & shop.fraud & shop.between(20) & (shop.amount > 20)].mean() > 0.95
    assert summary["true_negatives"] + summary["false_positives"] == pytest.approx(
        (ended & ~declined & ~shop.fraud).sum(), abs=150
    )
    blocked, vendor = summary["blocked_elsewhere"], summary["baselines"]["vendor"]
    assert (blocked["events"], blocked["flagged"]) == (declined.sum(), shop.flag[declined].sum())
    assert blocked["expected_positives"] == pytest.approx(shop.fraud[declined].sum(), rel=0.4)
    assert (
        0 < vendor["estimated_saved"]["low"] < shop.saved(ended, declined) < vendor["estimated_saved"]["high"]
    )
    assert vendor["precision"] == pytest.approx(shop.fraud[declined & ended].mean(), rel=0.4)
    assert kinds(summary) == []


@pytest.mark.parametrize(("seed", "median_delay"), [(0, 6), (1, 12)])
def test_the_reviewed_events_are_not_taken_for_the_whole_before_the_first_report(seed, median_delay):
    shop = Shop(days=3, per_day=1_000, seed=seed, day=DAY / 16, median_delay=median_delay).with_vendor()
    shop.labels = [label for label in shop.labels if label[1] == "reviews" or label[0] > 3]
    shop.run(shop.settings() | {"event": {"blocked": DECLINED}})
    assert shop.flag.mean() < 0.05


@pytest.mark.parametrize("reviews", [0.02, 0.0])
def test_a_baseline_that_never_draws_a_report_is_taken_to_block(reviews):
    shop = shop_with_vendor(reviews=reviews)
    summary = shop.run(shop.settings() | {"baselines": {"vendor": DECLINED, "dear": "amount > 200"}})
    assert kinds(summary) == [("flags_block", "vendor")]
    assert "event.blocked" in summary["warnings"][0]
    assert summary["baselines"]["vendor"]["saved"] > 0
    assert "estimated_saved" not in summary["baselines"]["dear"]
    assert shop.flag[shop.declined & shop.fraud & shop.between(30) & (shop.amount > 20)].mean() > 0.9


def test_a_daemon_knows_from_its_backtest_that_a_baseline_blocks(tmp_path):
    shop = shop_with_vendor()
    records, settings = shop.records(), shop.settings() | {"baselines": {"vendor": DECLINED}}
    with Stream(settings, tmp_path, backtest=True) as stream:
        stream.process(records[:12_000])
    with Stream(settings, tmp_path, backtest=False) as stream:
        stream.process(records[12_000:12_500])
        assert kinds(stream.summary()) == [("flags_block", "vendor")]


def test_our_own_flags_that_never_draw_a_report_give_no_figure_and_are_not_unlearned(tmp_path):
    shop = Shop(days=60, per_day=300, day=DAY / 16)
    records, flagged, probabilities = shop.records(), set(), {}
    with Stream(shop.settings(wait=15), tmp_path, backtest=True) as stream:
        stream.process(records[:6_000])
    with Stream(shop.settings(wait=15), tmp_path, backtest=False) as stream:
        for start in range(6_000, len(records), 50):
            unblocked = [
                r for r in records[start : start + 50] if "status" not in r or r["id"] not in flagged
            ]
            for prediction in stream.process(unblocked):
                probabilities[prediction["id"]] = prediction["probability"]
                flagged.update([prediction["id"]] if prediction["flag"] else [])
        summary = stream.summary()
    assert (summary["saved"], summary["unknown_because"]) == (None, "flags_seem_to_block")
    assert ("flags_block", "streamcost") in kinds(summary)
    late = [row for row in range(15_000, 18_000) if shop.fraud[row] and shop.amount[row] > 60]
    assert sum(row in flagged for row in late) > 0.6 * len(late)


def reviewed(*labels, silence="drop", costs=(3, 3), sections=None):
    """The summary after one flagged payment of 1,000, and its labels from those sources."""
    settings = {
        "costs": {"false_negative": "amount", "false_positive": costs[0], "true_positive": costs[1]},
        "rules": [{"name": "dear", "when": "amount > 500", "action": "flag"}],
        "labels": {
            "silence": silence,
            "wait": "1d",
            "sources": [
                {"topic": "bank", "where": 'by == "bank"', "value": 1},
                {"topic": "desk", "where": 'by == "desk"'},
            ],
        },
    }
    records = [{"id": "p", "time": START, "amount": 1_000, "routing": "review"}]
    records += [{"id": "p", "by": source, "label": value} for source, value in labels]
    records += [{"id": hour, "time": START + 3_600 * hour, "amount": 0} for hour in range(40)]
    with Stream(settings | (sections or {})) as stream:
        stream.process(records)
        return stream.summary()


@pytest.mark.parametrize("silence", ["drop", "negative"])
@pytest.mark.parametrize(
    ("labels", "spent"),
    [
        ([("desk", 0), ("bank", 1)], 1_003),
        ([("bank", 1), ("desk", 0)], 1_003),
        ([("desk", 1), ("bank", 1), ("desk", 0)], 1_003),
        ([("desk", 0), ("bank", 1), ("desk", 1)], 1_003),
        ([("desk", 0), ("desk", 1)], 3),
        ([("desk", 1), ("bank", 1)], 3),
        ([("bank", 1)], 3),
    ],
)
def test_a_review_that_approved_a_fraud_is_booked_with_the_loss(labels, spent, silence):
    summary = reviewed(*labels, silence=silence)
    assert (summary["spent"], summary["never"], summary["true_positives"]) == (spent, 1_000, 1)


def test_a_failed_review_costs_what_it_does_on_a_good_payment():
    assert reviewed(("desk", 0), ("bank", 1), costs=(8, 2))["spent"] == 1_008


def test_a_failed_review_adds_nothing_to_the_cost_of_a_baseline_that_declines():
    actions = {
        "review": {"if_negative": 3, "if_positive": 3},
        "decline": {"if_negative": 40, "if_positive": 0},
    }
    sections = {
        "costs": {"false_negative": "amount"},
        "actions": actions,
        "rules": [{"name": "dear", "when": "amount > 500", "action": "review"}],
        "baselines": {"review": "routing", "decline": "amount > 500"},
    }
    summary = reviewed(("desk", 0), ("bank", 1), sections=sections)
    spent = {name: summary["baselines"][name]["spent"] for name in actions}
    assert (summary["spent"], spent) == (1_003, {"review": 1_003, "decline": 0})


@pytest.mark.parametrize(("verdict", "would_have_saved"), [(1, 997), (0, -3)])
def test_a_verdict_on_what_the_vendor_stopped_is_no_money_of_ours(verdict, would_have_saved):
    summary = reviewed(("desk", verdict), silence="negative", sections={"event": {"blocked": "amount > 900"}})
    blocked = summary["blocked_elsewhere"]
    assert (summary["saved"], summary["never"]) == (0, 0)
    assert (blocked["events"], blocked["estimated_saved"]["value"]) == (1, would_have_saved)
