"""What clocks and producers do to a stream of payments, one a minute, of which 2% are reported as frauds."""

import re
import statistics
from types import SimpleNamespace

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
    reported,
    within,
)
from tests.support.streams import expected_savings, savings

NEGATIVE = {"silence": "negative"}


def savings_of(events, result):
    return savings(events, [SimpleNamespace(**result.predictions[event["id"]]) for event in events])


def assert_no_report_is_lost(result, events, before):
    """Every fraud up to that time is in the ledger, and so far as events are in it, none counts as good."""
    frauds, early = [event["label"] for event in events], [e for e in events if e["time"] < before]
    assert round(result.booked.total()) >= len(early)
    assert result.booked["frauds"] >= sum(event["label"] for event in early)
    assert result.booked["frauds"] + result.unbooked_frauds == sum(frauds)
    assert result.total("unmatched_labels") == 0
    assert sum(status.labels_waiting for status in result.statuses) == 0
    assert result.positives_taught >= sum(frauds) - 10


def test_a_cold_start_on_a_backlog_learns_on_the_way(run, replay):
    events = payments_of(days=14)
    arrivals = reported(events, within(20 * HOUR))
    result = run(arrivals, wait="1d", **NEGATIVE)
    replayed = replay(arrivals, labels_file=True, wait="1d", **NEGATIVE)
    assert savings_of(events, replayed) > 0.6
    first_day, early, later = events[:1_440], events[1_440:5_040], events[5_040:]
    for span, leeway in ((early, 0.04), (later, 0.01)):
        ours, best = (expected_savings(span, each.flags(span), rate=0.02) for each in (result, replayed))
        assert ours > best - leeway
    assert statistics.mean(result.flags(first_day)) < 0.1  # About twice the share of a mature model.
    assert_no_report_is_lost(result, events, before=START + 8 * DAY)


def test_a_run_of_events_dated_a_year_ahead_ends_no_wait(run):
    events = payments_of(days=16)
    wrong = {event["id"] for event in events[10_000:10_600]}
    arrivals = [
        Arrival(
            time,
            record | {"time": time + 365 * DAY} if record["id"] in wrong and "risk" in record else record,
        )
        for time, record in reported(events, within(6 * DAY))
    ]
    result = run(arrivals, wait="7d", **NEGATIVE)
    assert_no_report_is_lost(result, events, before=START + 8 * DAY)
    assert 0.75 < predicted_over_actual(events[10_600:], result.probabilities) < 1.3
    assert "dated far ahead" in result.log
    assert result.total("misdated_events") == 600


def test_reports_wait_for_the_events_of_a_producer_that_runs_three_days_behind(run):
    events = payments_of(days=10)
    arrivals = in_order(
        Arrival(time + 3 * DAY * ("risk" in record and int(record["id"][1:]) % 2), record)
        for time, record in reported(events, within(20 * HOUR))
    )
    result = run(arrivals, wait="2d", parts=8, **NEGATIVE)
    assert result.total("early_labels") > 100
    assert_no_report_is_lost(result, events, before=START + 3 * DAY)


def test_a_label_dated_2999_holds_up_no_other(run):
    events = payments_of(days=5, rate=0.1)
    labels = [
        Arrival(e["time"] + HOUR, {"id": e["id"], "label": e["label"], "time": e["time"] + HOUR})
        for e in events
    ]
    labels[10].record["time"] = "2999-01-01"
    arrivals = in_order(
        [arrival for arrival in reported(events, within(1)) if not arrival.is_report] + labels
    )
    result = run(arrivals, labels_file=True, wait="1d", silence="drop")
    assert savings_of(events, result) > 0.7
    assert result.booked.total() >= len(events) - 1


def test_a_slow_stream_learns_and_ends_waits_within_an_hour(run):
    events = payments_of(days=30, every=6 * MINUTE)
    arrivals = reported(events, within(4 * HOUR))
    last_report = max(
        arrival.time for arrival in arrivals if arrival.is_report and arrival.time < START + 29 * DAY
    )
    arrivals = [arrival for arrival in arrivals if arrival.time <= last_report + HOUR]
    result = run(arrivals, wait="6h", **NEGATIVE)
    reports = sum(arrival.is_report for arrival in arrivals)
    assert sum(status.delays.reports for status in result.statuses) == reports
    # Each of a group's partitions has half the events, and its watermark is two of those behind.
    assert len(result.predictions) - result.booked.total() <= 10 * (7.5 if run.name == "group" else 7)
    if run.name != "group":  # There, lessons take a round trip through Kafka, and are learned many at once.
        assert result.statuses[0].lessons[1] == reports
        versions = [result.predictions[e["id"]]["model_version"] for e in events[: len(result.predictions)]]
        for report in [arrival for arrival in arrivals if arrival.is_report][:-1]:
            before, after = (int(report.time - START + lag) // (6 * MINUTE) for lag in (0, HOUR))
            assert versions[after] > versions[before]


def test_while_reports_are_down_silence_is_not_learned(run):
    events = payments_of(days=16)
    down, up = START + 7 * DAY, START + 11 * DAY
    arrivals = in_order(
        Arrival(up, record | {"time": up})
        if "label" in record and down < time < up
        else Arrival(time, record)
        for time, record in reported(events, within(12 * HOUR))
    )
    result = run(arrivals, wait="1d", **NEGATIVE)
    assert_no_report_is_lost(result, events, before=START + 13 * DAY)
    assert re.search(r"have dried up, as of 2026-01-(08|09)", result.log)
    for days in (range(8, 11), range(12, 16)):
        some = events[days.start * 1_440 : days.stop * 1_440]
        assert 0.7 < predicted_over_actual(some, result.probabilities) < 1.4
    assert "labels.wait is too short" not in result.log


def test_a_wait_that_is_too_short_is_told_with_the_wait_that_would_do(run):
    events = payments_of(days=16)
    arrivals = reported(
        events, lambda g: g.uniform(0, 0.8 * DAY) if g.random() < 0.75 else g.uniform(1.2, 2.8) * DAY
    )
    # On a backlog, a worker that is days ahead holds its waits for the other, and so meets late reports too.
    result = run(arrivals, wait="1d", parts=48 if run.name == "group" else 1, **NEGATIVE)
    for delays in (status.delays for status in result.statuses if status.delays):
        assert delays.late_share == pytest.approx(0.25, abs=0.08)
        assert 2.4 * DAY < delays.within(99) < 3 * DAY
    shares = re.findall(r'labels.wait is too short for (\d+)% of the reports.*wait = "3d"', result.log)
    assert 12 < statistics.mean(map(int, shares)) < 38
