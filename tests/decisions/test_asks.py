"""Asking for the labels that teach most."""

import numpy as np
import pytest

from streamcost import Stream
from streamcost.engine.decide.asks import AskBudget

pytestmark = pytest.mark.slow

COUNT = 3_000


def settings(rate):
    return {"costs": {"false_negative": 9, "false_positive": 1}, "decision": {"ask_rate": rate, "reasons": 0}}


def stream_of(seed):
    generator = np.random.default_rng(seed)
    labels = generator.random(COUNT) < 0.15
    signals = generator.normal(size=(COUNT, 3)) + np.outer(labels, (2.5, 1.0, 0.0))
    return [{"id": n, "a": a, "b": b, "c": c} for n, (a, b, c) in enumerate(signals.tolist())], labels


def run(stream, events, labels, is_labelled):
    predictions = []
    for start in range(0, len(events), 50):
        predictions += (some := stream.process(events[start : start + 50]))
        stream.process([{"id": p["id"], "label": int(labels[p["id"]])} for p in some if is_labelled(p)])
    return predictions


@pytest.mark.parametrize(("rate", "seed"), [(0.03, 0), (0.1, 1)])
def test_it_asks_about_close_calls_within_its_rate_and_claims_no_money_from_them(rate, seed):
    events, labels = stream_of(seed)
    with Stream(settings(rate)) as stream:
        predictions, summary = run(stream, events, labels, lambda p: p["ask"]), stream.summary()
    asks, flags, chances = (np.array([p[key] for p in predictions]) for key in ("ask", "flag", "probability"))
    assert (asks.cumsum() <= rate * np.arange(1, COUNT + 1) + 1e-6).all()
    assert asks.mean() > 0.85 * rate
    later = np.arange(COUNT) >= COUNT // 2
    chosen = asks & (asks.cumsum() % 4 > 0)  # Every fourth ask goes to whichever event comes next.
    assert np.median(chances[chosen & later]) == pytest.approx(0.1, abs=0.03)
    assert (flags * (10 * labels - 1))[later].sum() > 0.5 * 9 * labels[later].sum()
    assert (summary["saved"], summary["unknown_because"], summary["findings"]) == (None, "only_asks", [])


def test_the_money_is_known_where_the_flags_get_labels_too():
    events, labels = stream_of(2)
    with Stream(settings(0.03)) as stream:
        predictions, summary = run(stream, events, labels, lambda p: p["ask"] or p["flag"]), stream.summary()
    flags = np.array([p["flag"] for p in predictions])
    assert summary["never"] - summary["spent"] == pytest.approx((flags * (10 * labels - 1)).sum())
    assert summary["recall"] is None


def test_a_restart_changes_no_ask_and_a_repeat_keeps_its_own(tmp_path):
    events, labels = stream_of(3)
    with Stream(settings(0.05)) as stream:
        whole = run(stream, events[:1_000], labels, lambda p: p["ask"])
    cut = []
    for part in (events[:450], events[450:1_000]):
        with Stream(settings(0.05), tmp_path) as stream:
            cut += run(stream, part, labels, lambda p: p["ask"])
            again = stream.process(part[-100:]) if len(cut) == len(whole) else []
    assert cut == whole
    assert [p["ask"] for p in again] == [p["ask"] for p in whole[-100:]]
    assert any(p["ask"] for p in again)


def test_a_quarter_of_the_asks_go_to_ordinary_events():
    budget, doubts = AskBudget(0.02), -np.random.default_rng(0).random((400, 50))
    asked = []
    for step in doubts:
        asked += step[budget.spend(step, np.ones(len(step), bool))].tolist()
        budget.close_step()
    assert np.mean(np.array(asked) < -0.1) == pytest.approx(0.25 * 0.9, abs=0.04)
