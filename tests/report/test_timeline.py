"""The numbers behind the charts, against the ledger and against sums over single events."""

import numpy as np
import pytest

from streamcost.config import parse_config
from streamcost.events.labels import tag_key
from streamcost.events.records import Cause, Prediction
from streamcost.report import curves
from streamcost.report.bins import Bins
from streamcost.report.causes import Causes
from streamcost.report.timeline import ReplayTotals
from tests.support.documents import tickets, toml_of
from tests.support.streams import PAYMENT_COSTS, Driver, payments, unlabelled

WITH_RULES = PAYMENT_COSTS + '[baselines]\nrules = "declined"'


def observed(records, config=PAYMENT_COSTS):
    totals, predictions = ReplayTotals(parse_config(config)), []
    with Driver(config) as driver:
        for start in range(0, len(records), 250):
            outputs = driver.engine.process(driver.batch(records[start : start + 250]))
            totals.observe(outputs, driver.engine)
            predictions += outputs.predictions
        return totals, driver.status, predictions


@pytest.fixture(scope="module")
def plain():
    events = payments(3_000)
    return events, *observed(events)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "rival"), [(0.03, "never"), (0.4, "always")])
def test_each_line_ends_at_its_ledger_figure_despite_late_and_reversed_labels(rate, rival):
    events = [event | {"declined": event["risk"] > 2} for event in payments(1_500, rate=rate)]
    late = [{"id": event["id"], "label": event["label"]} for event in events[1_000:1_400]]
    reversed_ = [{"id": event["id"], "label": 1 - event["label"]} for event in events[500:520]]
    records = [*events[:1_000], *map(unlabelled, events[1_000:]), *late, *reversed_]
    totals, status, _ = observed(records, WITH_RULES)

    timeline = totals.timeline()
    assert (status.ours.never < status.ours.always) == (rival == "never")
    assert timeline.sums["events"].sum() == 1_400
    for name, account in ({"streamcost": status.ours} | status.money.baselines | status.money.voters).items():
        assert curves.saved_over_time(timeline, name, [0] if rival == "always" else [])[-1] == pytest.approx(
            account.saved
        ), name


def test_the_line_of_tags_ends_at_the_sum_of_their_savings():
    config = toml_of("tags", costs={"false_negative": 2})
    totals, status, _ = observed(tickets(200, kind="tags"), config)
    assert [own.ours.always < own.ours.never for own in status.money.tags.values()] == [True, False]
    line = curves.saved_over_time(totals.timeline(), "streamcost", [tag_key("urgent")])
    assert line[-1] == pytest.approx(status.ours.saved)


@pytest.mark.slow
def test_the_ranking_equals_a_sort_of_the_predictions(plain):
    events, totals, _, predictions = plain
    pairs = [(p.expected_saving, event) for p, event in zip(predictions, events, strict=True) if p.ready]
    ranked = [event for _, event in sorted(pairs, key=lambda pair: -pair[0])]
    ranking = curves.ranking(totals.by_saving, totals.timeline(), [])
    assert len(ranking.flags) > 100
    for flags, saved, recall in zip(*ranking, strict=True):
        top = ranked[: int(flags)]
        assert saved == pytest.approx(sum(event["amount"] * event["label"] - 5 for event in top))
        assert recall == pytest.approx(sum(e["label"] for e in top) / sum(e["label"] for e in events))


@pytest.mark.parametrize("honesty", [1.0, 0.5])
def test_calibration_shows_how_far_probabilities_come_true(honesty):
    rng = np.random.default_rng(0)
    chances, bins = rng.random(100_000), Bins(width=2**-10)
    positives = rng.random(100_000) < honesty * chances
    bins.add(chances, {"events": np.ones(100_000), "expected": chances, "positives": positives})
    predicted, actual = curves.calibration(bins)
    assert len(predicted) == 10
    assert actual == pytest.approx(honesty * predicted, abs=0.02)


def test_the_field_that_gives_fraud_away_leads(plain):
    assert plain[1].causes.fields.top(1)[0][0] == "risk"


@pytest.mark.slow
def test_a_drift_is_marked_where_it_happened():
    events = payments(2_000, rate=0.4) + payments(1_000, seed=1, rate=0.4, shift=-2.5, start=2_000)
    start, end = observed(events)[0].timeline().drifts[0]
    assert events[1_900]["time"] < start < end < events[2_750]["time"]


def test_one_event_dated_2999_does_not_stretch_the_time_axis():
    events = payments(50)
    events[20]["time"] = "2999-01-01T00:00:00Z"
    timeline = observed(events)[0].timeline()
    assert timeline.timed
    assert timeline.edges[[0, -1]].tolist() == [events[0]["time"], events[-1]["time"] + 1]
    assert timeline.sums["events"].sum() == 50


@pytest.mark.parametrize("times", [[None] * 50, [1_767_225_600] * 50, [*range(49), None]])
def test_without_usable_times_the_axis_counts_records(times):
    events = [event | {"time": time} for event, time in zip(payments(50), times, strict=True)]
    timeline = observed(events)[0].timeline()
    assert (timeline.timed, timeline.edges.tolist()) == (False, list(range(51)))


def test_bins_stay_few_and_lose_nothing():
    bins = Bins(width=1, limit=100)
    for start in range(0, 1_000_000, 10_000):
        bins.add(np.arange(start, start + 10_000.0), {"events": np.ones(10_000)})
        assert 50 <= len(bins.starts) <= 100
    assert bins.sums["events"].sum() == 1_000_000
    assert set(bins.sums["events"][:-1]) == {bins.width}


def test_endless_fresh_words_neither_pile_up_nor_push_out_a_common_one():
    causes = Causes()
    for index in range(20_000):
        reasons = (Cause("body", 1.0, word="prize"), Cause("body", 2.0, word=f"w{index}"))
        causes.count([Prediction(index, True, 0.9, 1.0, True, "cost", 1, False, "test", reasons)])
    kept = causes.details.top(20_000)
    assert len(kept) <= 4_000
    assert kept[0] == ("“prize” in body", 20_000)
