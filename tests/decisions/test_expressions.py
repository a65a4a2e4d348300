import pytest

from streamcost.config import load_config, parse_config
from streamcost.errors import ConfigError
from streamcost.events.decoder import Decoder
from streamcost.events.records import Record
from tests.support.daemon import as_toml
from tests.support.payments import COSTS
from tests.support.streams import Driver, run

EVENT = {"id": 1, "amount": 120, "country": "FR", "card": {"bin": "004921"}, "new": True, "email": None}


def rule(when, **more):
    return as_toml({"costs": COSTS, "rules": [{"name": "r", "when": when, "action": "flag"}], **more})


def holds(config, event=EVENT):
    with Driver(config) as driver:
        return driver.score([event])[0].flag


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("amount > 100 and country == 'fr'", True),
        ("100 < amount <= 119", False),
        ("not amount > 100 or new", True),
        ("abs(100 - amount) * 2 == 40", True),
        ("country in ['DE', 'FR'] and amount not in (1, 2)", True),
        ("card.bin == '004921'", True),
        ("card.bin in ['4921']", False),
        ("country in lists.near and amount in lists.near", True),
        ("amount * rate.get(country, 2) == 240", True),
        ("email == ''", True),
        ("email != 'a'", False),
        ("not absent > 1", False),
        ("absent > 1 or new == true", True),
    ],
)
def test_a_condition(when, expected):
    costs = COSTS | {"tables": {"rate": {"DE": 1}}}
    assert holds(rule(when, lists={"near": [" fr ", 120]}, costs=costs)) is expected


RAW = {
    "amount": 120.5,
    "email": "Ann.Lee@Mail.Example",
    "bin": 457352,
    "code": "X-17",
    "basket": ["Book", "giftcard"],
    "items": [{"sku": "giftcard"}],
    "cell": "book;giftcard",
    "json": '["a", "b", "c"]',
    "pandas": "['gift card', 'book']",
    "nothing": [],
    "blank": None,
}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("round(log(sqrt(amount)), 2)", 2.4),
        ("round(amount) + round(-2.5) + round(bin, -3)", 121 - 3 + 457_000),
        ("1 + amount % 100 * 2", 42),
        ("round(km(48.8566, 2.3522, 51.5074, -0.1278) + 0 * amount)", 344),
        ("log(amount - amount)", None),
        ("sqrt(-amount)", None),
        ("amount % 0", None),
        ("km(amount, 0, 0, 0)", None),
        ("len(basket) * 100 + len(json) * 10 + len(nothing)", 230),
        ("len(email) + len(bin)", 26),
        ("len(blank)", None),
        ("len(pandas)", 2),
        ('"gift card" in pandas and "card" not in pandas', 1),
        ("lower(email)", "ann.lee@mail.example"),
        ('concat(code, " ", bin, "/", 1 + 1)', "X-17 457352/2"),
        ('concat(code, " ", blank)', None),
        ('part(email, "@", 2)', "Mail.Example"),
        ('lower(part(email, ".", -1))', "example"),
        ('part(email, "@", 3)', None),
        ('part(code, "-", 2) + 1', 18),
        ('part(email, "@", 2) in ["mail.example"] and part(code, "-", 2) == 17', 1),
        ('startswith(email, "ann.") and endswith(email, "@mail.example") and startswith(bin, 45)', 1),
        ('contains(email, "LEE") and contains(basket, "gift") and not contains(email, " ")', 1),
        ('contains(blank, "x")', None),
        ('"giftcard" in basket and "giftcard" in items and "giftcard" in cell and "b" in json', 1),
        ('"gift" in basket or "gift" in cell or "x" in nothing or "book" not in basket', 0),
        ('"x" in blank', None),
        ('"big" if amount > 500 else "fair" if amount > 100 else "small"', "fair"),
        ("2 * (amount if blank > 1 else 3)", 6),
        ("code if blank == '' else blank", "X-17"),
        ("(code if amount > 1 else email) == code", 1),
    ],
)
def test_a_function(formula, expected):
    batch = Decoder(parse_config(as_toml({"costs": COSTS, "fields": {"made": formula}}))).decode(
        [Record("test", 0, RAW)]
    )
    assert batch.field(0, "made") == expected


def test_a_cost_needs_only_the_branch_that_it_takes():
    costs = COSTS | {"false_negative": "limit if credit else amount"}
    events = [{"amount": 7, "credit": "no"}, {"limit": 9, "credit": "yes"}, {"amount": 7, "credit": "yes"}]
    driver = run([event | {"label": 1} for event in events], as_toml({"costs": costs}))
    assert driver.status.ours.never == 7 + 9
    assert ["'limit' is absent" in letter.detail for letter in driver.dead_letters] == [True]


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("amount = 5", "'=='"),
        ("__import__('os')", "only min, max, abs"),
        ("country in lists.nearby", "did you mean 'near'"),
        ("amount + 'a' > 1", "can only be used with"),
        ("label == 1", "known only with the label"),
        ("(" * 5_000 + "1", "nested too deeply|more than 200 parts"),
        ("1 if amount > 5", "needs 'else'"),
        ("'a' if amount > 5 else 'b'", "gives text"),
        ("1 + ('a' if amount > 5 else 2)", "can only be used with"),
        ("part(email, '@', 0) == 'a'", "counts from 1"),
        ("km(1, 2) > 3", "does not fit km"),
        ("country in near", "write lists.near"),
    ],
    ids=range(12),
)
def test_a_bad_condition_is_refused_with_its_cause(when, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(rule(when, lists={"near": ["FR"]}))


@pytest.mark.parametrize(
    "content",
    [
        "ann\nZoë\n".encode(),
        '"ann"\r\n\r\n"zoë" \r\n'.encode("utf-8-sig"),
        "ann\rZOË".encode("utf-16"),
        "ann\r\nZoë\r\n".encode("cp1252"),
    ],
)
def test_a_list_reads_as_people_save_it(tmp_path, content):
    (tmp_path / "names.txt").write_bytes(content)
    (tmp_path / "c.toml").write_text(rule("name in lists.names", lists={"names": "names.txt"}))
    assert load_config(tmp_path / "c.toml").lists["names"].values == {"ann", "zoë"}


@pytest.mark.parametrize("when", ["name in lists.names", "rate.get(name, 0) == 1", 'name == "{}"'])
@pytest.mark.parametrize("other", ["Zoe\u0308 O'Neil", "Zoë\xa0O'Neil", "Zoë  O'Neil", "Zoë O\u2019Neil"])
def test_texts_that_look_the_same_match(when, other):
    def matches(listed, name):
        costs = COSTS | {"tables": {"rate": {listed: 1}}}
        config = rule(when.format(listed), lists={"names": [listed]}, costs=costs)
        return holds(config, EVENT | {"name": name})

    assert matches("Zoë O'Neil", other)
    assert matches(other, "Zoë O'Neil")
    assert not matches(other, "Zoe O'Neil")


def test_a_missing_list_is_named():
    with pytest.raises(ConfigError, match=r"cannot read gone\.txt"):
        parse_config(rule("name in lists.names", lists={"names": "gone.txt"}))


def test_a_baseline_may_be_a_condition_and_a_table_have_a_default():
    costs = COSTS | {"false_negative": "amount * rate.get(currency, 1)", "tables": {"rate": {"USD": 0.5}}}
    events = [{"amount": 300, "currency": "USD"}, {"amount": 100, "currency": "???"}]
    driver = run(
        [e | {"label": 1} for e in events], as_toml({"costs": costs, "baselines": {"big": "amount > 220"}})
    )
    big = driver.status.money.baselines["big"]
    assert (big.spent, big.never) == (5 + 100, 150 + 100)
