"""`init` proposes the history: keys, pairs, entities in two roles, and places."""

import random

import pytest

from tests.support.exports import orders, save


@pytest.fixture
def guess(init, tmp_path):
    def guess(fields):
        draw = random.Random(3)
        rows = (
            {"id": o.number, "amount": o.amount, **fields(o, draw), "label": o.is_fraud} for o in orders(400)
        )
        return init(save(tmp_path / "export.jsonl", rows)).config

    return guess


@pytest.mark.parametrize(
    ("names", "account"),
    [
        (("from_acct", "to_acct"), int),
        (("payer", "payee"), int),
        (("Account", "Counterparty"), lambda n: 40_000_000 + 7_919 * n),
        (("left", "right"), lambda n: 40_000_000 + 7_919 * n),
        (("giver", "taker"), "w{}".format),
    ],
)
def test_accounts_in_two_roles_are_the_same_keys(guess, names, account):
    config = guess(lambda _, draw: {name: account(draw.randrange(60)) for name in names})
    assert (config.history.keys[:2], config.history.same) == (names, (names,))
    assert config.event.categories == (() if isinstance(account(0), str) else names)


def test_things_that_are_only_numbered_alike_are_not_the_same(guess):
    history = guess(
        lambda _, draw: {name: draw.randrange(60) for name in ("customer_id", "terminal_id")}
    ).history
    assert (history.keys, history.same) == (("customer_id", "terminal_id"), ())


def test_a_card_that_is_numbered_within_its_user_is_paired_with_it(guess):
    history = guess(
        lambda o, draw: {
            "Client": o.number // 150,
            "Card No": draw.randrange(3),
            "device": "ab"[o.number % 2],
        }
    ).history
    assert history.keys == ("Client", "Card No", ("Client", "Card No"))


def test_a_pair_is_kept_where_a_shared_thing_tells_and_an_alias_is_left_out(guess):
    def fields(order, draw):
        user = draw.randrange(50)
        device = f"d{50 + draw.randrange(3) if order.is_fraud and draw.random() < 0.7 else user}"
        return {
            "user": f"u{user}",
            "email": f"m{user}@example.com",
            "device": device,
            "shop": f"s{draw.randrange(30)}",
        }

    assert guess(fields).history.keys == ("user", "device", "shop", ("device", "user"))


def test_places_are_paired_by_name_and_lie_on_the_globe(guess):
    def fields(_, draw):
        degrees = [draw.uniform(-80, 80) for _ in range(4)]
        home, shop = (
            {"lng": degrees[0], "lat": degrees[1]},
            {"ShopLatitude": degrees[2], "ShopLongitude": degrees[3]},
        )
        return {"home": home, **shop, "net_lat": draw.uniform(100, 900), "net_long": draw.random()}

    assert guess(fields).history.places == (("home.lat", "home.lng"), ("ShopLatitude", "ShopLongitude"))


def test_an_events_own_costs_are_no_values(init, tmp_path):
    rows = (
        {"user": f"u{o.number % 19}", "cost_fn": o.amount, "cost_fp": 1, "label": o.is_fraud}
        for o in orders()
    )
    history = init(save(tmp_path / "export.csv", rows)).config.history
    assert (history.keys, history.values) == (("user",), ())
