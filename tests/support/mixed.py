"""Payments with a category, a text, and a loss that comes with the label."""

import random

from tests.support.streams import payments

TEXT = 'event.text = ["note"]\n'
LATE_COSTS = 'event.outcome = ["loss"]\ncosts = { false_negative = "loss", false_positive = 5 }'


def mixed_events(count):
    rng = random.Random(0)
    words = [["rent", "bill", "book"], ["gift", "card", "bill"]]
    return [
        event
        | {"shop": rng.choice("abcd"[event["label"] :]), "loss": event["amount"]}
        | {"note": " ".join(rng.choices(words[event["label"]], k=3))}
        for event in payments(count, rate=0.25)
    ]
