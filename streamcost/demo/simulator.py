"""Simulated card payments: fraud is rare, its labels come late, and half way it changes its habits."""

import datetime
import heapq
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

CONFIG = """\
name = "demo"

[history]  # Remember what each card and each terminal has done.
keys = ["card", "terminal"]
values = ["amount"]

[costs]  # A missed fraud costs its amount; every flag costs 5 to look into.
false_negative = "amount"
false_positive = 5
true_positive = 5

[baselines]
rules = "rules_declined"

[labels]
wait = "2d"
"""
"""The config that fits the stream, as TOML."""

DEFAULT_EVENTS = 30_000
FRAUD_RATE = 0.01
"""Apart from the payments at a hacked terminal, which are all frauds."""
LABEL_HOURS = (1, 8)
"""The least and the most that a label takes to come."""

_START = datetime.datetime(2026, 1, 5, tzinfo=datetime.UTC).timestamp()
_SECONDS_APART = 60
_HOUR_SECONDS = 3_600
_CARDS, _TERMINALS = 800, 120
_PAYMENTS_IN_A_HACK = 3_000
"""One terminal at a time is hacked, for about two days."""
_CARD_SPREAD, _AMOUNT_SPREAD = 0.8, 0.6
"""Of the log of an amount: between the cards' usual ones, and within one card's."""
_RULE_LIMIT_AT_HOME, _RULE_LIMIT_ABROAD = 400, 100
"""The baseline, a fixed rule, declines payments above these amounts."""
_MERCHANTS = ("groceries", "restaurants", "fuel", "clothing", "travel", "electronics", "gift cards")
_COUNTRIES = ("FR", "DE", "ES", "GB", "US", "BR", "SG")
_HOME = _COUNTRIES[0]

Fields = dict[str, Any]


@dataclass(frozen=True)
class _Habits:
    """Weights for the categories, medians for the numbers, and the chance of a new device."""

    merchants: tuple[int, ...]
    countries: tuple[int, ...]
    amount: float
    distance_km: float
    card_age_days: float
    minutes_since_last: float
    new_device: float


_CUSTOMER = _Habits(
    merchants=(34, 22, 14, 14, 6, 7, 3),
    countries=(80, 6, 5, 4, 3, 1, 1),
    amount=32,
    distance_km=8,
    card_age_days=600,
    minutes_since_last=500,
    new_device=0.06,
)
_STOLEN_CARD = _Habits(
    merchants=(3, 3, 4, 15, 25, 45, 5),
    countries=(20, 5, 5, 10, 25, 20, 15),
    amount=140,
    distance_km=150,
    card_age_days=250,
    minutes_since_last=200,
    new_device=0.3,
)
_HIJACKED_ACCOUNT = replace(
    _CUSTOMER, merchants=(4, 3, 3, 20, 5, 15, 50), amount=110, minutes_since_last=15, new_device=0.75
)
_HACKED_TERMINAL = replace(_CUSTOMER, amount=48)
"""Nothing in such a payment itself gives it away."""


def simulate(events: int, seed: int = 0) -> Iterator[Fields]:
    """Payments, and among them each one's label as a record of its own, in order of time.

    >>> records = list(simulate(100))
    >>> sum("amount" in record for record in records), sum("label" in record for record in records)
    (100, 100)
    """
    rng, now = random.Random(seed), _START
    labels: list[tuple[float, str, int]] = []
    wealth = [rng.lognormvariate(0, _CARD_SPREAD) for _ in range(_CARDS)]
    for index in range(events):
        now += rng.expovariate(1 / _SECONDS_APART)
        yield from _due(labels, now)
        if index % _PAYMENTS_IN_A_HACK == 0:
            hacked = rng.randrange(_TERMINALS)
        card, terminal = rng.randrange(_CARDS), rng.randrange(_TERMINALS)
        habits = _HACKED_TERMINAL if terminal == hacked else _CUSTOMER
        if rng.random() < FRAUD_RATE:
            habits = _STOLEN_CARD if index < drift_at(events) else _HIJACKED_ACCOUNT
        payment = _payment(f"p{index}", now, replace(habits, amount=habits.amount * wealth[card]), rng)
        payment |= {"card": f"C{card}", "terminal": f"T{terminal}"}
        fraud = habits is not _CUSTOMER
        heapq.heappush(labels, (now + _HOUR_SECONDS * rng.uniform(*LABEL_HOURS), payment["id"], int(fraud)))
        yield payment
    yield from _due(labels, math.inf)


def drift_at(events: int) -> int:
    """How many payments come before stolen cards give way to hijacked accounts."""
    return events // 2


def is_payment(record: Fields) -> bool:
    return "label" not in record


def _payment(key: str, time: float, habits: _Habits, rng: random.Random) -> Fields:
    def around(median: float, spread: float) -> float:
        return median * rng.lognormvariate(0, spread)

    amount = round(around(habits.amount, _AMOUNT_SPREAD), 2)
    country = rng.choices(_COUNTRIES, habits.countries)[0]
    return {
        "id": key,
        "time": datetime.datetime.fromtimestamp(int(time), datetime.UTC).isoformat(),
        "amount": amount,
        "merchant": rng.choices(_MERCHANTS, habits.merchants)[0],
        "country": country,
        "distance_km": round(around(habits.distance_km, 1.5), 1),
        "card_age_days": round(around(habits.card_age_days, 0.8)),
        "minutes_since_last": round(around(habits.minutes_since_last, 1.4)),
        "new_device": rng.random() < habits.new_device,
        "rules_declined": amount > (_RULE_LIMIT_AT_HOME if country == _HOME else _RULE_LIMIT_ABROAD),
    }


def _due(labels: list[tuple[float, str, int]], now: float) -> Iterator[Fields]:
    while labels and labels[0][0] <= now:
        _, key, label = heapq.heappop(labels)
        yield {"id": key, "label": label}
