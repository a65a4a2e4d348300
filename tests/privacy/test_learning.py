"""What the model learns from personal data, and what it must not."""

import json
import random

import numpy as np
import pytest

from streamcost.events.features import Features
from tests.support.daemon import as_toml
from tests.support.payments import START
from tests.support.personal import COSTS, card_number, personal_payments, spaced
from tests.support.records import decoded
from tests.support.streams import quick_run, run, savings

CONFIG = as_toml({"costs": COSTS})


def strangers(count, value_of):
    """Events in which no value of `x` comes twice."""
    generator = random.Random(0)
    for number in range(count):
        is_fraud = generator.random() < 0.15
        event = {"id": number, "time": START + 60 * number, "amount": 100, "label": int(is_fraud)}
        yield event | {"x": value_of(generator, is_fraud)}


@pytest.mark.slow
@pytest.mark.parametrize("written", [int, str, spaced])
def test_the_model_knows_a_card_again(written):
    events = list(personal_payments(600, lambda person: {"x": written(person["card"])}))
    assert savings(events, quick_run(events, CONFIG).predictions) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value_of", "reason"),
    [
        (
            lambda g, bad: f"u{g.getrandbits(40)}@{'bad' if bad else g.choice('abc')}.example",
            "***@bad.example",
        ),
        (lambda g, bad: int(card_number(g, end="0042" if bad else "")), "****0042"),
        (lambda g, bad: spaced(card_number(g, end="0042" if bad else "")), "****0042"),
        (lambda g, bad: int(card_number(g, "555555" if bad else "411111")), "****"),
    ],
    ids=["domain", "last four of a number", "last four", "issuer"],
)
def test_the_model_learns_from_a_part_of_a_value_that_it_has_never_seen(value_of, reason):
    driver = run(events := list(strangers(600, value_of)), CONFIG)
    assert savings(events, driver.predictions) > 0.7
    last = [prediction for prediction in driver.predictions if prediction.flag][-1]
    assert [cause.value[: len(reason)] for cause in last.reasons if cause.field == "x"] == [reason]


def test_a_missing_value_is_counted_beside_those_that_give_several_features():
    events = personal_payments(50, lambda p: {"a": int(p["card"]), "b": "ann@example.com", "c": None})
    assert quick_run(list(events), CONFIG).status.missing_values == 50


@pytest.mark.parametrize("written", [int, str, float])
def test_no_number_among_the_features_tells_two_cards_of_one_issuer_apart(written):
    generator = random.Random(0)
    features = decoded("", [{"x": written(card_number(generator, "453957"))} for _ in range(20)]).features
    numbers = np.column_stack([bag.values.reshape(20, -1) for bag in (features.numbers, features.derived)])
    assert len(np.unique(numbers, axis=0)) == 1


@pytest.mark.parametrize(
    ("fields", "config"),
    [
        (lambda code: {"cvv": code}, ""),
        (lambda code: {"card": {"CVC": f"{code:03d}"}}, 'event.categories = ["card.cvc"]'),
        (
            lambda code: {"securityCode": code},
            'event.public = ["securityCode"]\nhistory.keys = ["securityCode"]',
        ),
        (lambda code: {"back": code}, 'fields.cvv = "back"\nfields.twice = "2 * back"'),
        (lambda code: {"note": f"my cvv is {code:03d}"}, 'event.text = ["note"]'),
        (lambda code: {"cvv2": code}, 'output.copy = ["cvv2"]'),
    ],
)
def test_a_security_code_changes_nothing_that_is_learned_or_stored(fields, config):
    def kept(code):
        batch = decoded(config, [{"amount": 5} | fields(code)])
        copied = json.dumps(batch.field(0, "cvv2"))
        return Features.pack(batch.features), batch.key_hashes.tolist(), copied

    assert kept(737) == kept(42)
