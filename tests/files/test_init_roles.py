"""`init` goes by the sample's values: line items, the amount, the classes, other answers, codes and times."""

import datetime
import random

import pytest

from tests.support.exports import decoded, orders, save

ORDERS = list(orders(200))
FRAUDS = [order for order in ORDERS if order.is_fraud]
WORDS = ["river", "stone", "cloud", "paper", "glass", "field", "light", "north", "table", "green", "sound"]


@pytest.fixture
def guess(init, tmp_path):
    """Run `init` on a row, or a list of rows, for each order. Gives the config, warnings and batch."""

    def guess(rows_of, name="export.csv"):
        draw = random.Random(2)
        made = (rows_of(order, draw) for order in ORDERS)
        path = save(
            tmp_path / name, (row for rows in made for row in ([rows] if isinstance(rows, dict) else rows))
        )
        _, config, warnings = init(path)
        return config, warnings, decoded(config, path)

    return guess


def with_items(order, repeated):
    """An order's rows, of which the further ones repeat only these fields."""
    whole = {
        "Invoice": f"R{order.number}",
        "Placed": order.time,
        "State": "paid",
        "Tax Amount": round(order.amount / 6, 2),
        "Grand Total": order.amount,
        "Notes": "chargeback" if order.is_fraud else "",
    }
    further = {name: value if name in repeated else "" for name, value in whole.items()}
    rows = [whole, *[further] * (order.number % 3)]
    return [row | {"Item Price": order.amount / (2 + place)} for place, row in enumerate(rows)]


@pytest.mark.parametrize(
    "repeated",
    [
        ["Invoice", "Placed"],
        ["Invoice"],
        [],
        ["Invoice", "Placed", "State", "Tax Amount", "Grand Total", "Notes"],
    ],
    ids=["id and time", "id", "nothing", "everything"],
)
def test_line_items_make_one_event_for_each_order(init, replay, tmp_path, repeated):
    path = save(
        tmp_path / "export.csv", (row for order in ORDERS[:60] for row in with_items(order, repeated))
    )
    text, config, _ = init(path)
    summary, predictions = replay(text, path)
    batch = decoded(config, path)
    misses = dict(zip(batch.keys[batch.labels == 1], batch.costs[batch.labels == 1, 0, 1], strict=True))
    assert summary["events"] - summary["duplicate_events"] == len({p["id"] for p in predictions}) == 60
    assert misses == {f"R{order.number}": order.amount for order in FRAUDS[:6]}


def test_lines_with_labels_of_their_own_stay_events(guess):
    config, _, batch = guess(
        lambda o, _: {"invoice": f"R{o.number // 3}", "amount": o.amount, "label": o.is_fraud}
    )
    assert (config.event.where, len(set(batch.ids))) == (None, len(ORDERS))


@pytest.mark.parametrize(
    "columns",
    [
        lambda o: {"RetentionAmt": 500, "InsuredPartyBilledAmt": None, "PolHolderAmtRequested": o.amount},
        lambda o: {"own_risk_amount": [0, 150, 300][o.number % 3], "billed": o.amount},
        lambda o: {"capital_loss": -9_000 * (o.number % 4), "total_repair_amount": o.amount},
        lambda o: {"vehicle_value": 9_000 + o.number, "parts_amount": o.amount / 2, "claim_amount": o.amount},
        lambda o: {"avg_amount": 900 + o.number, "price": o.amount},
        lambda o: {
            "Amount": o.amount * 7,
            "Currency": "SEK" if o.number % 2 else "DKK",
            "Amount EUR": o.amount,
        },
    ],
    ids=["constant", "few values", "a loss", "a part", "a statistic", "converted"],
)
def test_the_amount_is_the_sum_at_stake(guess, columns):
    _, _, batch = guess(lambda o, _: {"claim_id": o.number, **columns(o), "fraud": o.is_fraud})
    assert batch.costs[:, 0, 1].tolist() == [order.amount for order in ORDERS]


def test_a_rival_amount_and_a_rival_time_are_named(guess):
    _, warnings, _ = guess(
        lambda o, _: {
            "Booked": o.time,
            "Sent": o.reported,
            "Gross": o.amount,
            "Net": o.amount - 1,
            "y": o.is_fraud,
        }
    )
    assert ('Other candidates: "Net"' in warnings, 'Other candidates: "Sent"' in warnings) == (True, True)


def test_several_currencies_get_a_table_of_rates(guess):
    def row(order, _):
        code, factor = ("HUF", 400) if order.number % 3 == 0 else ("CHF", 1)
        amount = (100 + order.number % 7) * factor
        return {"user": f"u{order.number % 19}", "total": amount, "ccy": code, "fraud": order.is_fraud}

    config, warnings, batch = guess(row)
    assert (config.costs.tables, config.history.values) == ({"rate": {"CHF": 1, "HUF": 0.0025}}, ("chf",))
    assert (batch.costs[:, 0, 1].max(), "costs.tables.rate" in warnings) == (106, True)


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
def test_currencies_that_are_written_in_the_amounts_get_rates_too(guess, name):
    def row(order, _):
        return {"Sum Paid": "¥15000" if order.number % 3 == 0 else "$100.00", "fraud": order.is_fraud}

    config, warnings, batch = guess(row, name)
    assert config.costs.tables == {"rate": {"$": 1, "¥": 0.0067}}
    assert batch.costs[:, 0, 1] == pytest.approx([100] * len(ORDERS), rel=0.01)
    assert "dead letters" not in warnings


@pytest.mark.parametrize(
    ("name", "bad", "good", "unknown"),
    [
        ("class", 1, 2, "unknown"),
        ("label", "illicit", "licit", "Not reviewed"),
        ("is_fraud", "yes", "no", "PENDING_REVIEW"),
        ("target", 1, 0, -1),
        ("label", 1, 0, "u"),
        ("outcome", "fraud", "ok", "?"),
    ],
)
def test_a_label_that_is_not_known_is_scored_and_not_learned(guess, name, bad, good, unknown):
    def row(order, _):
        return {
            "amount": order.amount,
            name: bad if order.is_fraud else unknown if order.number % 2 else good,
        }

    _, _, batch = guess(row)
    assert batch.labels.tolist() == [1 if o.is_fraud else -1 if o.number % 2 else 0 for o in ORDERS]
    assert batch.scorable.all()


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [("Genuine", "Y", "N"), ("not_fraud", True, False), ("isAuthentic", 1, 0), ("went_through", "yes", "no")],
)
def test_where_yes_means_good_the_noes_are_flagged(guess, name, yes, no):
    _, _, batch = guess(lambda o, _: {"mobile": o.number % 2, name: no if o.is_fraud else yes}, "a.jsonl")
    assert batch.labels.tolist() == [order.is_fraud for order in ORDERS]


def test_a_dispute_that_is_still_open_is_a_positive(guess):
    def row(order, _):
        status = ["open", "won", "lost"][order.number % 3] if order.is_fraud else ""
        return {"time": order.time, "amount": order.amount, "dispute_status": status}

    assert (guess(row)[2].labels == 1).tolist() == [order.is_fraud for order in ORDERS]


def test_a_file_of_labels_may_say_which_are_good(init, tmp_path):
    events = save(
        tmp_path / "events.csv", ({"id": o.number, "time": o.time, "amount": o.amount} for o in ORDERS)
    )
    rows = ({"id": o.number, "time": o.reported, "legit": int(not o.is_fraud)} for o in ORDERS)
    config = init(events, "--labels", path := save(tmp_path / "labels.csv", rows)).config
    assert decoded(config, path, config.labels.sources[0]).labels.tolist() == [o.is_fraud for o in ORDERS]


def prose(draw, *words):
    return " ".join([*draw.choices(WORDS, k=8), *words])


def test_of_unnamed_columns_the_label_is_the_one_that_the_text_predicts(guess):
    def row(order, draw):
        text = prose(draw, "trial" if order.is_fraud else "")
        return {
            "abstract": text,
            "keep": int(order.is_fraud),
            "year": 2000 + order.number % 9,
            "seed": int(draw.random() < 0.1),
        }

    config, warnings, _ = guess(row)
    assert (config.event.label, 'Other candidates: "seed"' in warnings) == ("keep", True)


def votes(order, draw):
    against = draw.randint(3, 5) if order.is_fraud else draw.randint(0, 2)
    unsure = draw.randint(0, 5 - against)
    return {
        "rude": against // 2,
        "vile": against - against // 2,
        "skip": unsure,
        "fine": 5 - against - unsure,
    }


def ballots(order, draw):
    yes, no = sorted(draw.sample(range(5), 2), reverse=order.is_fraud)
    return {"yes": yes, "no": no, "total": yes + no}


def raters(order, draw):
    wrong = draw.randrange(4)
    return {f"rater_{n}": int(order.is_fraud != (n == wrong)) for n in range(3)}


def topics(order, _):
    return {"sport": int(order.number % 10 in (0, 1, 2, 4)), "arts": int(order.number % 7 == 0)}


@pytest.mark.parametrize("answers", [votes, ballots, raters, topics])
def test_votes_and_other_tags_are_outcomes(guess, answers):
    def row(order, draw):
        before = {"has_link": draw.randrange(2), "post": prose(draw)}
        return before | answers(order, draw) | {"label": int(order.is_fraud), "length": draw.randrange(500)}

    config, warnings, _ = guess(row)
    assert config.event.outcome == tuple(answers(ORDERS[0], random.Random(0)))
    assert "give it away" in warnings


def test_flags_beside_a_label_stay_features_if_they_only_predict_it(guess):
    def row(order, draw):
        flags = {name: int(draw.random() < 0.2 + 0.4 * order.is_fraud) for name in ("link", "reply")}
        return {"body": prose(draw), **flags, "spam": int(order.is_fraud)}

    assert guess(row)[0].event.outcome == ()


def test_what_is_filled_only_with_the_label_is_an_outcome(guess):
    def row(order, draw):
        judged = {"label": int(order.is_fraud), "minutes": draw.randrange(900)}
        return {"id": order.number, "text": prose(draw), "year": 2000 + order.number % 9} | (
            judged if order.number % 4 else dict.fromkeys(judged)
        )

    assert guess(row)[0].event.outcome == ("minutes",)


def test_codes_are_categories_and_quantities_are_not(guess):
    def row(order, draw):
        return {
            "Diag Code 2": draw.randrange(1, 40),
            "proc": draw.choice([9904, 3893, 8154, 4516, 3722]),
            "dx": draw.choice(["4019", "311", "V4581", "E8859", "2724"]),
            "year": draw.randint(2001, 2020),
            "plan": draw.choice([1999, 2999, 4999]),
            "limit": draw.choice([1000, 2500, 5000]),
            "months_as_customer": draw.randrange(90),
            "miles": draw.randint(1000, 9999),
            "label": order.is_fraud,
        }

    assert guess(row)[0].event.categories == ("Diag Code 2", "proc", "dx")


def test_strings_with_parts_stay_features_and_tokens_do_not(guess):
    def row(order, draw):
        return {
            "id": order.number,
            "contact": f"{draw.getrandbits(40):x}@{draw.choice(WORDS)}.example",
            "booking": f"{draw.choice(['WEB', 'APP'])}{draw.getrandbits(30)}",
            "basket": ["voucher"] if order.is_fraud else draw.sample(WORDS, 2),
            "trace": f"t_{draw.getrandbits(60):x}",
            "label": order.is_fraud,
        }

    event = guess(row, "export.jsonl")[0].event
    assert (event.ignore, event.outcome) == (("trace",), ())


@pytest.mark.parametrize(
    "parts",
    [
        lambda t: {"Year": t.year, "Month": t.month, "Day": t.day, "Time": f"{t:%H:%M}"},
        lambda t: {
            "tx_day": t.day,
            "tx_month": t.month,
            "tx_year": t.year,
            "tx_hour": t.hour,
            "tx_minute": 0,
        },
        lambda t: {"birth_year": 1970, "Jahr": t.year, "Monat": t.month, "Tag": t.day, "Uhrzeit": f"{t:%X}"},
        lambda t: {"yr": t.year, "month": f"{t:%B}", "day_of_week": 1, "day_of_month": t.day, "hour": t.hour},
        lambda t: {"date": f"{t:%Y-%m-%d}", "hour": t.hour},
        lambda t: {"opened": "2021-05-01", "year": t.year, "month": t.month, "day": t.day, "hour": t.hour},
        lambda t: {"picked_up": t, "year": t.year, "month": t.month, "day": t.day},
    ],
)
def test_a_time_is_joined_from_its_parts(guess, parts):
    config, _, batch = guess(lambda o, _: parts(o.time) | {"amount": o.amount, "label": o.is_fraud})
    assert batch.own_times.tolist() == [o.time.replace(tzinfo=datetime.UTC).timestamp() for o in ORDERS]
    assert config.history.keys == ()
