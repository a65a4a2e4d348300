"""Amounts as people write them, and their currencies."""

import json
import math

import pandas as pd
import pytest

from streamcost import Stream
from streamcost.errors import ConfigError
from streamcost.events.scalars import read_amount
from tests.support.records import replayed, write

COSTS = '[costs]\nfalse_negative = "{}"\nfalse_positive = 1\n'
FORMATS = pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])


def frauds(amounts, **others):
    return [{"id": n, "total": amount, "label": 1} | others for n, amount in enumerate(amounts)]


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (-7.5, "7.50 DR|7.50Dr.|DR 7.50|$7.50 debit|7,50 € DB|7.50 (Dr)|7.50 D|7,50 S|-7.50 DR"),
        (-7.5, "(7.50)|( $7.50 )|7.50-|7.50 -|- 7.50|$ -7.50|▲7.5|\u200e−7.50|(7.50) EUR"),
        (7.5, "7.50 CR|Cr 7.50|7.50C|7,50 H|7.50+|$7.50 USD|7.5 euros|usd 7.50|RM 7.50|7,50 руб.|٧٫٥"),
        (1_200, "1'200.-|Fr. 1200.–|1200,-- €|Rs. 1200/-|$1.2k|1 200 Ft"),
        (2_500_000, "£2.5m|$2.5 million|2.5E+06"),
    ],
)
def test_spellings_of_one_amount(value, texts):
    assert {text: read_amount(text) for text in texts.split("|")} == dict.fromkeys(texts.split("|"), value)


@pytest.mark.parametrize(
    "text", ["CR 1042", "DR7", "RM12", "4K", "12 C", "65+", "$5 EUR", "DR 1.50 CR", "7 ft"]
)
def test_what_only_resembles_one_is_none(text):
    assert math.isnan(read_amount(text))


@FORMATS
def test_debits_and_credits_have_opposite_signs(tmp_path, name):
    rows = frauds(["1,200.00 DR", "30.00 CR", "4.00 DR"])
    assert replayed(tmp_path, COSTS.format("-total"), rows, name)["never"] == 1_174


def test_where_only_credits_are_marked_they_go_against_the_rest(tmp_path):
    summary = replayed(tmp_path, COSTS.format("total"), frauds(["120.00", "30.00 CR", "4.00"]), "card.csv")
    assert summary["never"] == 94
    assert any("credits in 'total' read as negative" in note for note in summary["notes"])


@FORMATS
@pytest.mark.parametrize(("usual", "stray", "place"), [("€10", "CHF 900", 0), ("10 USD", "900 CAD", 7)])
def test_a_stray_currency_is_a_dead_letter(tmp_path, name, usual, stray, place):
    amounts = [usual] * 12
    amounts[place] = stray
    summary = replayed(tmp_path, COSTS.format("2 * total"), frauds(amounts), name)
    assert (summary["never"], summary["dead_letters"]) == (220, {"bad_cost": 1})


@FORMATS
def test_a_sign_and_its_code_are_one_currency(tmp_path, name):
    assert replayed(tmp_path, COSTS.format("total"), frauds(["€1", "2 EUR", "4"] * 3), name)["never"] == 21


def test_a_label_with_a_stray_currency_is_a_dead_letter(tmp_path):
    config = '[event]\noutcome = ["lost"]\n[labels]\nsilence = "drop"\n' + COSTS.format("lost")
    labels = [{"id": n, "label": 1, "lost": lost} for n, lost in enumerate(["$1", "$2", "¥900", "$4"])]
    summary = replayed(tmp_path, config, [{"id": n, "x": n} for n in range(4)], losses=labels)
    assert (summary["never"], summary["dead_letters"]) == (7, {"bad_cost": 1})


@FORMATS
def test_several_currencies_need_the_table_that_the_error_names(tmp_path, command, name):
    rows = frauds(["€10", "£10", "€10"] * 3)
    (tmp_path / "c.toml").write_text(COSTS.format("total"))
    error = command("replay", tmp_path / "c.toml", write(tmp_path / name, rows), status=2)
    assert "[costs.tables.rate]" in error
    assert "total * rate[total.currency]" in error

    config = (
        COSTS.format("total * rate[total.currency]") + f"tables.rate = {{ {json.dumps('€')} = 1, '£' = 2 }}"
    )
    summary = replayed(tmp_path, config, [*rows, {"id": 9, "total": "$5", "label": 1}], name)
    assert (summary["never"], summary["dead_letters"]) == (120, {"bad_cost": 1})
    assert not any("face value" in warning for warning in summary["warnings"])


@FORMATS
def test_a_formula_that_converts_by_another_field_is_left_alone(tmp_path, name):
    rows = frauds(["$10"] * 3, paid_in="USD") + frauds(["£10"] * 6, paid_in="GBP")[3:]
    config = COSTS.format("total * worth[paid_in]") + "tables.worth = { USD = 1, GBP = 2 }"
    assert replayed(tmp_path, config, rows, name)["never"] == 90


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_backtest_in_python_judges_currencies_as_a_replay_does(form):
    with Stream({"costs": {"false_negative": "total", "false_positive": 1}}) as stream:
        with pytest.raises(ConfigError, match=r"costs\.tables\.rate"):
            stream.process(form(frauds(["$1", "£1"] * 2)))
        answers = stream.process(form(frauds(["$1", "£500", "$2", "$3"])))
    assert [answer.get("reason") for answer in answers] == [None, "bad_cost", None, None]
