"""Where only frauds are reported, the model learns long before any wait ends, and is not skewed by it."""

import math
import random

import pytest

from tests.support.reports import (
    DAY,
    HOUR,
    MINUTE,
    START,
    Arrival,
    in_order,
    payments_of,
    predicted_over_actual,
    records,
    reported,
    within,
)
from tests.support.streams import PAYMENT_COSTS, QuickDriver, assert_same, quick_run, savings, unlabelled

WEEK = PAYMENT_COSTS + '[labels]\nwait = "7d"\nsilence = "negative"\n'
DELAYS = {
    "log-normal": lambda generator: min(generator.lognormvariate(math.log(DAY), 0.8), 6 * DAY),
    "fixed": lambda _: 2 * DAY,
    "quick beside slow": lambda g: g.expovariate(1 / HOUR) if g.random() < 0.4 else g.uniform(2, 4) * DAY,
}


def probabilities(driver):
    return {prediction.id: prediction.probability for prediction in driver.predictions}


@pytest.mark.parametrize("shape", DELAYS)
def test_probabilities_are_right_once_most_reports_have_had_time_to_come(shape):
    events = payments_of(days=11, every=2 * MINUTE, rate=0.05)
    driver = quick_run(records(reported(events, DELAYS[shape])), WEEK)
    assert 0.8 < predicted_over_actual(events[5 * 720 :], probabilities(driver)) < 1.25
    assert savings(events[: 7 * 720], driver.predictions[: 7 * 720]) > 0.55
    assert not driver.warnings


def test_a_sure_fraud_gets_a_high_probability_though_half_are_first_learned_as_good():
    events = [e | {"risk": e["risk"] + 10 * e["label"]} for e in payments_of(6, 2 * MINUTE, rate=0.05)]
    given = probabilities(quick_run(records(reported(events, within(DAY))), WEEK))
    frauds = [event for event in events[-1_500:] if event["label"]]
    assert predicted_over_actual(frauds, given) > 0.85


def test_the_ledger_books_nothing_before_the_wait_ends():
    events = payments_of(days=3)
    status = quick_run(records(reported(events, within(HOUR))), WEEK).status
    assert min(status.lessons) > 50
    assert status.ours.never == status.ours.always == 0


def test_thirty_reports_on_one_terminal_get_it_flagged_within_hours():
    generator = random.Random(0)
    events = [event | {"terminal": f"T{generator.randrange(20)}"} for event in payments_of(days=5)]
    attack = [e for e in events[4 * 1_440 :] if e["terminal"] == "T7"]
    for event in attack:
        event["label"] = 1
    driver = quick_run(records(reported(events, within(2 * HOUR))), WEEK)
    flagged = {prediction.id for prediction in driver.predictions if prediction.flag}
    dear = [event["id"] in flagged for event in attack[36:] if event["amount"] > 50]
    assert sum(dear) > 0.8 * len(dear) > 5


def test_a_model_that_was_warmed_on_labelled_history_stays_calibrated():
    events = payments_of(days=10, every=2 * MINUTE, rate=0.05)
    with QuickDriver(WEEK) as driver:
        driver.send(events[: 5 * 720])
        driver.send(records(reported(events[5 * 720 :], DELAYS["log-normal"])))
    assert 0.7 < predicted_over_actual(events[5 * 720 :], probabilities(driver)) < 1.25


def test_reports_that_go_on_after_the_last_event_do_not_skew_the_model():
    events = payments_of(days=8, every=2 * MINUTE, rate=0.05)
    probes = payments_of(days=3, seed=1, rate=0.05)
    with QuickDriver(WEEK) as driver:
        driver.send(records(reported(events, within(3 * DAY))))
        answers = driver.score([unlabelled(probe) for probe in probes])
    assert 0.8 < predicted_over_actual(probes, {answer.id: answer.probability for answer in answers}) < 1.25


def test_a_verdict_of_0_is_learned_once_and_no_sooner_than_silence():
    events = payments_of(days=2)
    stream = records(reported(events, lambda _: 6 * HOUR))
    verdicts, unreadable = [], []  # Equally many records, so that both end at the same place in a step.
    for record in stream:
        is_judged = record.get("risk", 0) < -1
        verdicts += [record] + is_judged * [{"id": record["id"], "label": 0}]
        unreadable += [record] + is_judged * [b"{"]
    plain, judged = quick_run(unreadable, WEEK).status, quick_run(verdicts, WEEK).status
    assert judged.tally["labels"] > plain.tally["labels"] + 300
    assert judged.lessons == pytest.approx(plain.lessons, rel=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_polls_and_restarts_change_nothing_through_leaps_and_outages(seed, tmp_path):
    events, generator = payments_of(days=6, seed=seed, rate=0.05), random.Random(seed)
    stream = [
        record | {"time": record["time"] + 90 * DAY} if 3 < (time - START) / DAY < 3.1 else record
        for time, record in reported(events, within(DAY))
        if "risk" in record or not 4 < (time - START) / DAY < 5
    ]
    config = PAYMENT_COSTS + '[labels]\nwait = "18h"\nsilence = "negative"'
    whole = quick_run(stream, config)
    with QuickDriver(config, tmp_path) as cut:
        while cut.offset < len(stream):
            cut.send(stream[cut.offset : cut.offset + generator.randint(1, 200)])
            if generator.random() < 0.2:
                cut.restart()
    assert sum(whole.status.lessons) > 3_000
    assert whole.status.tally["misdated_events"] > 100
    assert any("dried up" in warning for warning in whole.warnings)
    assert_same(cut.predictions, whole.predictions)
    assert cut.status.tally == whole.status.tally
    assert cut.status.delays.late_share == pytest.approx(whole.status.delays.late_share)


def test_one_change_of_concept_is_one_drift_however_late_the_labels():
    events = payments_of(days=9, rate=0.1)
    for event in events[4 * 1_440 :]:
        event["risk"] *= -1
    assert quick_run(records(reported(events, lambda _: DAY)), WEEK).status.drifts == 1


@pytest.mark.parametrize(("delay", "is_news"), [(MINUTE, True), (2 * DAY, False)])
def test_a_burst_counts_as_going_on_only_if_its_reports_are_fresh(delay, is_news):
    events = payments_of(days=7, rate=0.03)
    for event in events[4 * 1_440 : 4 * 1_440 + 200 : 2]:
        event["label"] = 1
    arrivals = reported(events, lambda _: delay)
    # The surge falls again once the voters have learned the new rate, so it is watched throughout.
    surges, first_report = [], START + 4 * DAY + delay
    with QuickDriver(WEEK) as driver:
        for minutes in range(20, 201, 20):
            come = [arrival for arrival in arrivals if arrival.time < first_report + minutes * MINUTE]
            driver.send(records(come[driver.offset :]))
            surges.append(driver.engine.task.training.runner.trainer.model.blend.surge)
    assert max(surges) > 1 if is_news else max(map(abs, surges)) < 0.05


def test_a_source_that_sends_once_a_day_is_not_taken_for_dried_up():
    events = payments_of(days=6, every=2 * MINUTE, rate=0.05)
    nightly = in_order(
        Arrival((time // DAY + 1) * DAY, {"id": record["id"], "label": 1})
        if "label" in record
        else Arrival(time, record)
        for time, record in reported(events, within(HOUR))
    )
    driver = quick_run(records(nightly), PAYMENT_COSTS + '[labels]\nwait = "2d"\nsilence = "negative"')
    assert not driver.warnings
    assert driver.status.events_waiting < 2.1 * 720
