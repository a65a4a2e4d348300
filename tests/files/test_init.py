import argparse
import csv
import json
import random

import pytest

from streamcost.cli import init
from streamcost.config import parse_config
from streamcost.errors import InputError


def orders(count=600):
    draw = random.Random(0)
    for n in range(count):
        fraud = n % 12 == 0
        yield {
            "Order No": f"A-{n:05}",
            "Placed On": f"{1 + n // 30:02}/03/2026 10:{n % 30:02}",
            "Order Total": f"{draw.uniform(5, 2_000):.2f} €".replace(".", ","),
            "Customer Email": f"{draw.getrandbits(40):x}@example.com",
            "Zip": draw.choice([75001, 13002, 69003]),
            "Gift": draw.choice(["yes", "no"]),
            "Risk": round(draw.gauss(2 * fraud, 1), 2),
            "Comment": " ".join(
                draw.choices(["please", "leave", "it", "at", "the", "back", "door", "today"], k=6)
            ),
            "Verdict": "Fraud" if fraud else "Genuine",
        }


@pytest.fixture
def guess(tmp_path, capsys):
    def guess(rows):
        rows = list(rows)
        with (path := tmp_path / "export.csv").open("w", encoding="cp1252", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(rows)
        init.main(argparse.Namespace(file=path, labels=[]))
        text, warnings = capsys.readouterr()
        return parse_config(text), warnings

    return guess


def test_keys_values_and_earlier_dates_are_proposed(guess):
    draw = random.Random(1)
    rows = [
        order
        | {
            "Terminal": draw.randrange(40),
            "Card Age": draw.randrange(40),
            "Opened": f"{draw.randint(1, 28):02}/05/2021",
            "Signup": 1_600_000_000 + draw.randrange(10**7),
            "Shipped": f"{draw.randint(1, 28):02}/05/2026",
        }
        for order in orders()
    ]
    config, _ = guess(rows)
    assert (config.history.keys, config.history.values) == (("Customer Email", "Terminal"), ("Order Total",))
    assert (config.event.dates, config.event.categories) == (("Opened", "Signup"), ("Zip", "Terminal"))
    assert "Shipped" in config.event.ignore


def test_every_role_is_found(guess):
    config, warnings = guess(orders())
    event = config.event
    assert (event.id, event.time, event.time_format) == ("Order No", "Placed On", "%d/%m/%Y")
    assert (event.label, event.positive, event.negative) == ("Verdict", ("Fraud",), ("Genuine",))
    assert (event.text, event.categories, event.ignore) == (("Comment",), ("Zip",), ())
    assert config.costs.false_negative.fields == {"order_total"}
    assert (event.outcome, "gives the label away" in warnings) == ((), False)


@pytest.mark.parametrize(
    "telling",
    [
        lambda n, fraud: "closed" if fraud else ["open", "paid"][n % 2],
        lambda n, fraud: n + 1_000 * fraud,
        lambda n, fraud: -n - 1_000 * fraud,
        lambda n, fraud: f"case {n}" if fraud and n % 5 else "",
    ],
    ids=["word", "high", "low", "presence"],
)
def test_a_column_that_gives_the_label_away_is_named_and_kept_out(guess, telling):
    rows = ({"Later": telling(n, row["Verdict"] == "Fraud"), **row} for n, row in enumerate(orders()))
    config, warnings = guess(rows)
    assert config.event.outcome == ("Later",)
    assert '"Later" gives the label away' in warnings


def test_columns_that_only_have_the_default_names_are_not_used(guess):
    rows = (
        {"id": n % 7, "time": "morning", "label": f"box {n % 40}", "fraud": n % 9 == 0} for n in range(200)
    )
    event = guess(rows)[0].event
    assert (event.id, event.time, event.label) == ("no id", "no time", "fraud")


def test_a_count_of_times_is_no_time(guess):
    rows = ({"NumberOfTimeLate": n % 3 if n % 50 == 0 else 0, "label": n % 2} for n in range(600))
    assert guess(rows)[0].event.time == "time"


def test_where_only_positives_are_marked_silence_is_negative(guess):
    rows = (row | {"Verdict": "Y" if row["Verdict"] == "Fraud" else ""} for row in orders())
    assert guess(rows)[0].labels.silence == "negative"


def test_cents_are_divided(guess):
    costs = guess({"amount_cents": 10_000 + n % 3, "label": n % 2} for n in range(50))[0].costs
    assert (costs.false_negative.text, costs.false_positive.text) == ("amount_cents / 100", "20")


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (lambda n: {"amount": n, "city": f"c{n % 20}"}, "no column looks like a label"),
        (lambda n: {"amount": n, "member": n % 2}, "check event.label"),
        (lambda n: {"amount": n, "fraud": "" if n % 9 else "x"}, "fill the blank labels"),
        (lambda n: {"city": n % 3, "label": n > 50}, "sorted by it"),
        (lambda n: {"amount": n, "currency": "EUR" if n % 3 else "JPY", "label": n % 2}, "currencies"),
        (lambda n: {"amount": f"1,{n + 100}", "label": n % 2}, "input.decimal"),
        (lambda n: {"time": f"03/0{1 + n % 9}/2026", "label": n % 2}, "event.time_format"),
    ],
)
def test_doubts_are_told_and_not_decided(guess, row, words):
    config, warnings = guess(map(row, range(100)))
    assert words in warnings
    assert (config.input.decimal, config.event.time_format) == (None, None)


def test_strange_names_stay_text(tmp_path, capsys):
    name = 'is "fraud"\n[x]\\\x7f'
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps({"a": {"amount": n % 7}, name: n % 2}) + "\n" for n in range(20)))
    init.main(argparse.Namespace(file=path, labels=[]))
    config = parse_config(capsys.readouterr().out)
    assert (config.event.label, config.costs.false_negative.text) == (name, "a.amount")


def test_an_empty_file_gets_a_message(tmp_path):
    (path := tmp_path / "export.csv").touch()
    with pytest.raises(InputError, match="holds no records"):
        init.main(argparse.Namespace(file=path, labels=[]))


def test_a_mistyped_year_still_gives_a_config_that_loads(init, tmp_path):
    events, labels = tmp_path / "events.csv", tmp_path / "reports.csv"
    events.write_text("id,time,amount\n" + "".join(f"p{n},2026-04-{n + 10},{n + 5}\n" for n in range(20)))
    labels.write_text("id,time\np1,6026-04-13\np7,2026-04-19\n")
    assert init(events, "--labels", labels).config.labels.wait > 1_000_000 * 86_400
