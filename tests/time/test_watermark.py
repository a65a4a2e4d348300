"""How far the stream has come, by what ends its waits."""

import pytest

from streamcost.events.records import Record
from tests.support.reports import DAY, HOUR, MINUTE, START, payments_of, records, reported, within
from tests.support.streams import PAYMENT_COSTS, Driver, run

CONFIG = PAYMENT_COSTS + '[model]\nvoters = ["linear"]\n[labels]\nwait = "1d"\n'


def events_at(times, prefix="e"):
    return [{"id": f"{prefix}{n}", "time": START + time, "amount": 9} for n, time in enumerate(times)]


def span(first_day, last_day, every=5 * MINUTE):
    return range(round(first_day * DAY), round(last_day * DAY), every)


def days_reached(driver):
    return (driver.status.event_time - START) / DAY


def test_a_leap_is_taken_once_it_has_lasted_and_meanwhile_time_goes_on():
    with Driver(CONFIG) as driver:
        driver.send(events_at([*span(0, 2), *span(100, 100.5)]))
        assert days_reached(driver) == pytest.approx(2.5, abs=0.1)
        driver.send(events_at(span(100.5, 101.5), "later"))
        assert days_reached(driver) == pytest.approx(101.5, abs=0.05)
        assert driver.status.events_waiting == pytest.approx(288, abs=15)
        assert (driver.status.tally["misdated_events"], driver.warnings) == (0, [])


@pytest.mark.parametrize("days_ahead", [0.5, 3, 365_000])
def test_a_run_that_is_ahead_by_any_margin_cuts_no_wait_short(days_ahead):
    times = [time + days_ahead * DAY * (2 < time / DAY < 2.3) for time in span(0, 2.8)]
    status = run(events_at(times), CONFIG).status
    assert status.events_waiting >= 288
    assert status.tally["misdated_events"] > 60


def test_an_event_dated_2999_does_not_wait_for_ever():
    events = events_at(span(0, 3))
    events[10]["time"] = "2999-01-01"
    assert (
        run(events, CONFIG).status.events_waiting == run(events_at(span(0, 3)), CONFIG).status.events_waiting
    )


def test_kafkas_timestamps_bound_a_clock_that_stays_wrong():
    events = events_at([*span(0, 1), *span(366, 369)])
    written = [Record("events", n, event, timestamp=START + 300 * n) for n, event in enumerate(events)]
    with Driver(CONFIG) as driver:
        driver.engine.process(driver.decoder.decode(written))
        assert days_reached(driver) == pytest.approx(4, abs=0.05)
        assert driver.status.events_waiting == pytest.approx(288, abs=15)


@pytest.mark.parametrize("hours", [range(9, 17), range(1)], ids=["office hours", "dates alone"])
def test_gaps_that_come_every_day_are_not_leaps(hours):
    times = [day * DAY + hour * HOUR for day in range(10) for hour in hours for _ in range(12)]
    driver = run(events_at(times), CONFIG)
    assert days_reached(driver) > times[-1] / DAY - (1.01 if len(hours) == 1 else 0.1)
    assert not driver.warnings


def test_a_backfill_of_old_events_ends_no_wait_of_the_present():
    with Driver(CONFIG) as driver:
        driver.send(events_at(span(100, 100.5), "live"))
        driver.send(events_at(span(0, 10), "old"))
        driver.send([{"id": "live0", "label": 1}])
        assert driver.status.ours.never == 9


def test_reports_that_come_once_a_day_are_no_outage():
    arrivals = reported(payments_of(days=12, every=2 * MINUTE, rate=0.05), within(DAY))
    batched = sorted(arrivals, key=lambda a: (a.time // DAY + 1) * DAY if a.is_report else a.time)
    config = PAYMENT_COSTS + '[labels]\nwait = "3d"\nsilence = "negative"'
    with Driver(config) as driver:
        driver.send(records(batched[: len(batched) // 3]))
        driver.warnings.clear()  # One batch does not show that they come daily.
        driver.send(records(batched[len(batched) // 3 :]))
        assert not driver.warnings
        assert driver.status.events_waiting < 4.1 * 720
