"""Payments of which only the frauds are reported, as a timeline of what arrives when."""

import random
from typing import NamedTuple

from tests.support.streams import payments, unlabelled

MINUTE, HOUR, DAY = 60, 3_600, 86_400
START = 1_767_225_600


class Arrival(NamedTuple):
    time: float
    record: dict

    @property
    def is_report(self):
        return "label" in self.record


def payments_of(days, every=MINUTE, seed=0, rate=0.02):
    events = payments(int(days * DAY / every), seed, rate)
    return [event | {"time": START + every * number} for number, event in enumerate(events)]


def within(longest):
    return lambda generator: generator.uniform(0.01, 1) * longest


def reported(events, delay):
    """The events without their labels, and a report of each fraud after a drawn delay."""
    generator = random.Random(1)
    times = [(event["id"], event["time"] + delay(generator)) for event in events if event["label"]]
    reports = [Arrival(time, {"id": key, "label": 1, "time": round(time)}) for key, time in times]
    return in_order([Arrival(event["time"], unlabelled(event)) for event in events] + reports)


def in_order(arrivals):
    return sorted(arrivals, key=lambda arrival: arrival.time)


def records(arrivals):
    return [arrival.record for arrival in arrivals]


def predicted_over_actual(events, probabilities):
    """`probabilities` are by id."""
    return sum(probabilities[event["id"]] for event in events) / sum(event["label"] for event in events)
