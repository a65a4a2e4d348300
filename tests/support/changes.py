"""A stream of payments with cards, in which one day's labels can be flipped."""

import random

from streamcost.control.service import serve
from streamcost.engine.undo.amendments import Undo
from tests.support.reports import DAY, MINUTE, START, payments_of
from tests.support.streams import expected_savings

EVERY, RATE = 2 * MINUTE, 0.05
A_DAY = DAY // EVERY
BAD_DAY = 5
UNDO = Undo(since=START + BAD_DAY * DAY, until=START + (BAD_DAY + 1) * DAY)
SPAN = ("--since", "2026-01-06", "--until", "2026-01-07")
HISTORY = {"keys": ["card", ["device", "card"]], "values": ["amount"]}


def card_payments(days, seed=0):
    generator = random.Random(seed)
    return [
        event | {"card": f"card-{generator.randrange(150)}", "device": f"device-{generator.randrange(40)}"}
        for event in payments_of(days, EVERY, seed, RATE)
    ]


def is_bad(event):
    return UNDO.since <= event["time"] < UNDO.until


def flipped(events):
    return [event | {"label": 1 - event["label"]} if is_bad(event) else event for event in events]


def never_labelled(events):
    return [{name: value for name, value in e.items() if name != "label" or not is_bad(e)} for e in events]


def saved_by(events, flags):
    return expected_savings(events, flags, RATE)


def ask(driver, request):
    return serve(request, driver.stored, driver.save)
