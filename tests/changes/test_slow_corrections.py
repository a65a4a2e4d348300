"""Late labels allow long steps and lags, which a wave of corrections must not have to sit out."""

import pytest

from tests.support.reports import DAY, payments_of, records, reported, within
from tests.support.streams import PAYMENT_COSTS, QuickDriver

pytestmark = pytest.mark.slow

CONFIG = PAYMENT_COSTS + '[labels]\nsilence = "negative"\nwait = "10d"\n'


def test_a_slow_stream_with_late_labels_takes_corrections_in_within_a_day():
    events = payments_of(9, rate=0.04)
    stream = records(reported(events, within(4 * DAY)))
    wrong = [{"id": event["id"]} for event in events[4_000:4_600] if not event["label"]]
    with QuickDriver(CONFIG) as driver:
        driver.send([*stream[:8_000], *(each | {"label": 1} for each in wrong), *stream[8_000:9_500]])
        misled = driver.status.lessons[1]
        driver.send([*(each | {"label": 0} for each in wrong), *stream[9_500:10_940]])
        assert driver.status.lessons[1] < misled - len(wrong) / 2
