"""Strings give their parts and shapes, and lists what their items give."""

import json
import random
import re
import string

import pytest

from streamcost.control.forget import erasure_of
from streamcost.events.parts import parts_of
from streamcost.masking.names import Hint
from tests.support.changes import ask
from tests.support.records import decoded, features, replayed
from tests.support.streams import Driver, QuickDriver, assert_same, quick_run, run

COSTS = "[costs]\nfalse_negative = 2\nfalse_positive = 1\n"
GOODS = ["hat", "pen", "mug", "lamp", "book"]


def stream(value_of, count=200):
    """Events whose only clue is `x`."""
    rng = random.Random(0)
    labels = [rng.random() < 0.25 for _ in range(count)]
    return [
        {"id": number, "amount": 100, "x": value_of(rng, label), "label": int(label)}
        for number, label in enumerate(labels)
    ]


def digits(rng, count):
    return "".join(rng.choices(string.digits, k=count))


def name(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=7))


def basket(rng, bad):
    return [rng.choice(GOODS), "voucher" if bad else rng.choice(GOODS), f"p{digits(rng, 4)}"]


def mail(rng, bad):
    return f"{name(rng)}@{'junk' if bad else rng.choice(['post', 'mail'])}.example"


def address(rng, bad):
    return f"10.{7 if bad else rng.randrange(4, 7)}.{rng.randrange(9)}.{rng.randrange(256)}"


KINDS = {
    "mail": (mail, "x domain: "),
    "mailbox": (
        lambda g, bad: f"{name(g)}{'+' if bad else '.'}{name(g)}@mail.example",
        'x shaped like "a+a@a.a"',
    ),
    "serial": (
        lambda g, bad: f"{name(g)[: g.randint(3, 7)]}{digits(g, 6 if bad else 2)}@a.example",
        "x with 6 digits",
    ),
    "alias": (lambda g, bad: f"{'promo' if bad else name(g)[:5]}.{name(g)}@a.example", 'x containing "***"'),
    "network": (address, 'x starting with "10.7"'),
    "street": (lambda g, bad: f"{digits(g, 2)} {'Mill' if bad else name(g)} Road", 'x containing "mill"'),
    "link": (lambda g, bad: f"https://{'evil' if bad else 'shop'}.example/{name(g)}", "x domain: "),
    "phone": (
        lambda g, bad: f"+{234 if bad else g.choice([233, 441])}{digits(g, 9)}",
        'x starting with "234"',
    ),
    "spaced": (
        lambda g, bad: f"+44 {70 if bad else 77}{digits(g, 2)} {digits(g, 6)}",
        'x starting with "4470"',
    ),
    "code": (lambda g, bad: f"{'GC' if bad else g.choice(['TV', 'PC'])}{digits(g, 4)}", 'x containing "gc"'),
    "joined": (lambda g, bad: ";".join(basket(g, bad)), 'x containing "voucher"'),
    "cell": (lambda g, bad: repr(basket(g, bad)), 'x item "voucher"'),
    "objects": (lambda g, bad: [{"sku": sku} for sku in basket(g, bad)], 'x.sku item "voucher"'),
    "prices": (
        lambda g, bad: [{"price": g.random() + 9 * bad}, {"price": 0.5}],
        "x.price: 2 items, from 0.5 to 9.",
    ),
}


def packed(value, config=""):
    return decoded(config, [{"amount": 1, "x": value}]).features.pack()


def savings(events, predictions):
    """Over the second half."""
    pairs = list(zip(events, predictions, strict=True))[len(events) // 2 :]
    spent = sum(1 - event["label"] if prediction.flag else 2 * event["label"] for event, prediction in pairs)
    return 1 - spent / sum(2 * event["label"] for event, _ in pairs)


def probe(value):
    return {"amount": 100, "x": value}


def reasons_for(value, events, config=COSTS):
    """The savings on the events, and then the reasons for one more."""
    with Driver(config) as driver:
        saved = savings(events, driver.send(events))
        return saved, driver.score([probe(value)])[0].reasons


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_clue_in_a_value_that_is_new_is_learned_and_told(kind):
    value_of, reason = KINDS[kind]
    saved, reasons = reasons_for(value_of(random.Random(1), True), stream(value_of))
    assert saved > 0.9
    assert reasons[0].text.startswith(reason)


@pytest.mark.slow
@pytest.mark.parametrize("value_of", [address, basket])
def test_the_trees_alone_learn_it_too(value_of):
    events = stream(value_of, 400)
    assert savings(events, quick_run(events, f'{COSTS}[model]\nvoters = ["trees"]').predictions) > 0.9


@pytest.mark.slow
def test_a_list_of_objects_in_a_csv_cell_is_learned(tmp_path):
    events = stream(lambda g, bad: json.dumps([{"sku": sku} for sku in basket(g, bad)]), 150)
    predictions = replayed(tmp_path, COSTS, events, "orders.csv")["predictions"]
    assert [p["flag"] for p in predictions[-50:]] == [bool(event["label"]) for event in events[-50:]]


@pytest.mark.parametrize(
    "value", [["a", "b-1"], [{"sku": "a", "n": 2}, {"sku": "it's", "gift": True}], [1.5, 2], []]
)
@pytest.mark.parametrize("written", [json.dumps, repr])
def test_a_list_in_a_cell_is_the_same_as_the_list(value, written):
    assert packed(written(value)) == packed(value)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", {"x", "x.sku", "x.size.cm"}),
        ('event.ignore = ["x.size"]', {"x", "x.sku"}),
        ('event.features = ["x.sku"]', {"x.sku"}),
        ('event.ignore = ["x"]', set()),
        ('event.outcome = ["x"]', set()),
    ],
)
def test_the_fields_of_items_are_named_like_any_other(config, expected):
    batch = decoded(config, [{"x": [{"sku": "a"}, {"size": {"cm": 3}}]}])
    assert features(batch) == expected


@pytest.mark.parametrize(
    "value_of",
    [
        lambda code: [{"cvv": code}],
        lambda code: [{"name": "cvv", "value": code}],
        lambda code: json.dumps({"card": {"cvc": code}}),
    ],
)
def test_a_security_code_in_an_item_is_not_kept(value_of):
    assert packed(value_of(737)) == packed(value_of(142))


@pytest.mark.parametrize(
    ("text", "hint", "secret"),
    [
        ("ann.1984@mail.example", Hint.NONE, "1984"),
        ("paid by 4111 1111 1111 1111, cvv 737", Hint.NONE, "4111|737"),
        ("4539 5712 3456 0000", Hint.CARD, "4539|5712|3456"),
        ("DE89 3704 0044 0532 0130 00", Hint.NONE, "3704|0532"),
    ],
)
def test_digits_that_are_masked_give_no_part(text, hint, secret):
    parts = " ".join(part.text for part in parts_of(text, hint))
    assert parts
    assert not re.search(secret, parts)


@pytest.mark.slow
def test_no_part_of_a_private_value_is_told():
    config = f'{COSTS}[event]\nprivate = ["x"]\n[history]\nkeys = ["x"]'
    _, reasons = reasons_for("10.7.1.1", stream(address, 150), config)
    assert (reasons[0].field, reasons[0].value, reasons[0].word, reasons[0].text) == ("x", None, None, None)


def test_a_serial_gives_its_letter_and_nothing_that_tells_its_age():
    first, later, other = decoded(
        "", [{"x": serial} for serial in ("i7", "i536366", "c7")]
    ).features.parts.pack()
    assert first == later != other


def test_a_field_of_few_values_gets_no_columns_for_its_parts():
    def columns(values):
        events = stream(lambda g, _: g.choice(values), 60)
        return len(quick_run(events).engine.task.model.encoder.columns)

    assert columns(["Sport - Collision", "Sedan - Liability"]) == columns(["a", "b"])


@pytest.mark.slow
def test_polls_and_a_restart_change_no_prediction(tmp_path):
    kinds = [value_of for value_of, _ in KINDS.values()]
    events = stream(lambda g, bad: g.choice(kinds)(g, bad), 120)
    with Driver(COSTS, tmp_path) as driver:
        for start in range(0, len(events), 7):
            driver.send(events[start : start + 7])
            if start == 70:
                driver.restart()
    assert_same(driver.predictions, run(events, COSTS).predictions)


@pytest.mark.slow
def test_forget_erases_the_parts_of_a_value_unless_they_are_common_among_others():
    def value_of(rng, bad):
        return rng.choice(["ann@home.example", mail(rng, True)]) if bad else mail(rng, False)

    with QuickDriver(COSTS) as driver:
        driver.send(events := stream(value_of, 150))
        probes = [probe(f"new@{host}.example") for host in ("home", "cave", "junk")]
        home, unseen, _ = (prediction.probability for prediction in driver.score(probes))
        assert home > unseen
        another = next(event["x"] for event in events if "junk" in event["x"])
        for value in ("ann@home.example", another):
            ask(driver, erasure_of([("x", value)], driver.config))
        home, unseen, shared = (prediction.probability for prediction in driver.score(probes))
    assert home == unseen < shared
