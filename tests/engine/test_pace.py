"""How soon lessons come into force on slow streams, on late labels, and while only one class is known."""

import numpy as np

from tests.support.reports import DAY, MINUTE, payments_of, records, reported
from tests.support.streams import PAYMENT_COSTS, QuickDriver, in_quick_succession, payments, quick_run

LINEAR = 'model.voters = ["linear"]\n' + PAYMENT_COSTS


def versions_of(stream, config=LINEAR):
    return np.array([prediction.model_version for prediction in quick_run(stream, config).predictions])


def test_lessons_of_the_only_class_wait_but_the_first_of_the_other_does_not():
    events = in_quick_succession(payments(400, rate=0))
    events[300]["label"] = 1
    lacking = np.arange(400) - versions_of(events)
    assert lacking[200:300].min() >= 128
    assert lacking[301:340].min() == 0


def test_a_slow_stream_learns_each_label_within_a_day():
    events = [event | {"time": event["time"] + DAY // 2 * n} for n, event in enumerate(payments(600))]
    assert (np.arange(600) - versions_of(events))[100:].max() <= 3


def test_late_labels_get_the_lag_of_a_whole_step_only_once_the_rarer_class_is_well_known():
    def waiting_after_a_step(rate):
        stream = records(reported(payments_of(days=7, every=2 * MINUTE, rate=rate), lambda _: 2 * DAY))
        with QuickDriver(LINEAR + '[labels]\nwait = "30d"\nsilence = "negative"') as driver:
            driver.send(stream)
            start = driver.engine.steps.end
            driver.send([b"{"] * (start - driver.offset + 100))
            assert driver.engine.steps.start == start
            return driver.status.pending_lessons

    assert waiting_after_a_step(rate=0.02) == 0 < waiting_after_a_step(rate=0.2)
