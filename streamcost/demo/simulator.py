"""A simulated shop: card payments, a vendor that declines some, reviewers' verdicts, and chargebacks.

Fraud is rare, and half way it changes its habits.
"""

import datetime
import heapq
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

CONFIG = """\
name = "demo"

[event]
blocked = 'vendor_decision == "decline"'  # A declined payment is never charged back.
positive = ["opened", "fraud"]
negative = ["reversed", "legit"]

[history]  # Remember what each card and each terminal has done.
keys = ["card", "terminal"]
values = ["amount"]

[costs]  # A missed fraud costs its amount; every flag costs 5 to look into.
false_negative = "amount"
false_positive = 5
true_positive = 5

[baselines]
vendor = 'vendor_decision == "decline"'

[labels]
silence = "negative"
wait = "5d"

[[labels.sources]]
name = "chargebacks"
kind = "report"
topic = "payments"
where = 'reported_at != ""'
id = "payment_id"
time = "reported_at"
label = "status"

[[labels.sources]]
name = "reviews"
kind = "verdict"
topic = "payments"
where = 'reviewed_at != ""'
id = "payment_id"
time = "reviewed_at"
label = "verdict"
"""
"""The config that fits the stream, as TOML. The labels come among the payments."""

DEFAULT_EVENTS = 30_000
FRAUD_RATE = 0.01
"""Apart from the payments at a hacked terminal, which are all frauds."""
VERDICT_HOURS, CHARGEBACK_DAYS = (1, 8), (1, 3)
"""The least and the most that each takes to come. A reversal follows its chargeback within a day."""

_START = datetime.datetime(2025, 1, 6, tzinfo=datetime.UTC).timestamp()
_LATEST_END = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC).timestamp()
"""A long stream starts earlier, since Kafka's timestamps overrule times in the future."""
_SECONDS_APART = 120
_HOUR_SECONDS, _DAY_SECONDS = 3_600, 86_400
_REVIEW_SCORE, _DECLINE_SCORE = 50, 75
"""The vendor sends a payment to review, or declines it, from these scores on."""
_WRONG_VERDICTS = 0.04
_WRONG_CHARGEBACKS = 0.001
"""The share of good payments that are charged back, until the bank reverses that."""
_CARDS, _TERMINALS = 800, 120
_PAYMENTS_IN_A_HACK = 6_000
"""One terminal at a time is hacked, for about eight days."""
_CARD_SPREAD, _AMOUNT_SPREAD = 0.8, 0.6
"""Of the log of an amount: between the cards' usual ones, and within one card's."""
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


def simulate(events: int, seed: int = 0, further: int = 0) -> Iterator[Fields]:
    """Payments, and among them their verdicts and chargebacks as records of their own, in order of time.

    `further` payments go on with the same stream, after those that the fraud's change is half way through.

    >>> sum(map(is_payment, simulate(100)))
    100
    """
    rng = random.Random(f"labels {seed}")
    waiting: list[tuple[float, str, Fields]] = []
    for now, payment, is_fraud in true_payments(events, seed, further):
        while waiting and waiting[0][0] <= now:
            yield heapq.heappop(waiting)[2]
        yield payment
        for time, label in _labels(payment, now, rng, is_fraud=is_fraud):
            heapq.heappush(waiting, (time, payment["id"], {"payment_id": payment["id"]} | label))
    yield from (label for _, _, label in sorted(waiting))


def true_payments(events: int, seed: int = 0, further: int = 0) -> Iterator[tuple[float, Fields, bool]]:
    """Each payment's time in seconds, its fields, and whether it is a fraud."""
    rng, now = random.Random(seed), start_time(events * _SECONDS_APART)
    wealth = [rng.lognormvariate(0, _CARD_SPREAD) for _ in range(_CARDS)]
    for index in range(events + further):
        now += rng.expovariate(1 / _SECONDS_APART)
        if index % _PAYMENTS_IN_A_HACK == 0:
            hacked = rng.randrange(_TERMINALS)
        card, terminal = rng.randrange(_CARDS), rng.randrange(_TERMINALS)
        habits = _HACKED_TERMINAL if terminal == hacked else _CUSTOMER
        if rng.random() < FRAUD_RATE:
            habits = _STOLEN_CARD if index < drift_at(events) else _HIJACKED_ACCOUNT
        payment = _payment(f"p{index}", now, replace(habits, amount=habits.amount * wealth[card]), rng)
        payment |= {"card": f"C{card}", "terminal": f"T{terminal}"}
        yield now, payment | _vendor(payment, rng), habits is not _CUSTOMER


def start_time(seconds: float) -> float:
    """When a simulated stream of this length begins."""
    return min(_START, _LATEST_END - seconds)


def drift_at(events: int) -> int:
    """How many events come before the stream changes, as when stolen cards give way to hijacked accounts."""
    return events // 2


def is_payment(record: Fields) -> bool:
    return "payment_id" not in record


def _payment(key: str, time: float, habits: _Habits, rng: random.Random) -> Fields:
    def around(median: float, spread: float) -> float:
        return median * rng.lognormvariate(0, spread)

    return {
        "id": key,
        "time": iso_time(time),
        "amount": round(around(habits.amount, _AMOUNT_SPREAD), 2),
        "merchant": rng.choices(_MERCHANTS, habits.merchants)[0],
        "country": rng.choices(_COUNTRIES, habits.countries)[0],
        "distance_km": round(around(habits.distance_km, 1.5), 1),
        "card_age_days": round(around(habits.card_age_days, 0.8)),
        "minutes_since_last": round(around(habits.minutes_since_last, 1.4)),
        "new_device": rng.random() < habits.new_device,
    }


def _vendor(payment: Fields, rng: random.Random) -> Fields:
    """The vendor's score from 0 to 99, and its decision. It knows stolen cards best, and never learns."""
    log_odds = (
        0.8 * math.log1p(payment["amount"])
        + 0.4 * math.log1p(payment["distance_km"])
        + 1.2 * (payment["country"] != _HOME)
        + 1.2 * (payment["merchant"] in ("travel", "electronics"))
        + 1.5 * payment["new_device"]
        + rng.gauss(-7.0, 0.3)
    )
    score = int(100 / (1 + math.exp(-log_odds)))
    decision = "decline" if score >= _DECLINE_SCORE else "review" if score >= _REVIEW_SCORE else "approve"
    return {"vendor_score": score, "vendor_decision": decision}


def _labels(
    payment: Fields, now: float, rng: random.Random, *, is_fraud: bool
) -> Iterator[tuple[float, Fields]]:
    """A payment's labels, with their times. One that the vendor or a reviewer stops is never charged back."""
    is_stopped = payment["vendor_decision"] == "decline"
    if payment["vendor_decision"] == "review":
        is_stopped = is_fraud != (rng.random() < _WRONG_VERDICTS)
        time = now + _HOUR_SECONDS * rng.uniform(*VERDICT_HOURS)
        yield time, {"reviewed_at": iso_time(time), "verdict": "fraud" if is_stopped else "legit"}
    if not is_stopped and (is_fraud or rng.random() < _WRONG_CHARGEBACKS):
        time = now + _DAY_SECONDS * rng.uniform(*CHARGEBACK_DAYS)
        yield time, {"reported_at": iso_time(time), "status": "opened"}
        if not is_fraud:
            time += _DAY_SECONDS * rng.uniform(0.5, 1)
            yield time, {"reported_at": iso_time(time), "status": "reversed"}


def iso_time(time: float) -> str:
    return datetime.datetime.fromtimestamp(int(time), datetime.UTC).isoformat()
