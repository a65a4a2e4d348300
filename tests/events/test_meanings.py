"""What times, labels and written numbers mean, in every format."""

import re
from datetime import datetime

import pytest

from streamcost.config import parse_config
from streamcost.errors import ConfigError
from tests.support.records import FLAT_COSTS, decoded, in_kafka, kinds, replayed
from tests.support.streams import PAYMENT_COSTS, payments

PARTS = '[event]\ntime = ["a", "b", "c"]\n'
ZONES = '[input]\ntime_zones = { BST = "+01:00", CST = "America/Chicago" }\n'
TOPICS = '[event]\npositive = ["acq"]\nnegative = "*"\n'


@pytest.mark.parametrize(
    ("config", "fields", "expected"),
    [
        (PARTS + 'time_format = "%d/%m/%Y"', {"a": "05/01/2026", "b": "01:28:00", "c": "PST"}, "09:28"),
        (PARTS, {"a": "2026-01-05", "b": "10:28", "c": "+01:00"}, "09:28"),
        (PARTS, {"a": "2026-01-05", "b": "10:28", "c": "Europe/Paris"}, "09:28"),
        (PARTS, {"a": "2026-01-05", "b": "9:28 AM"}, "09:28"),
        (PARTS, {"a": 2026, "b": 1, "c": 5}, "00:00"),
        (PARTS + 'time_format = "%Y%m%d %H%M"', {"a": 20260105, "b": "0928"}, "09:28"),
        ("", {"time": [2026, 1, 5, 9, 28]}, "09:28"),
        ("", {"time": [2026, 1, 5, 9, 28, 43, 500_000_000]}, "09:28:43.5"),
        (ZONES, {"time": "Mon, 05 Jan 2026 10:28:00 BST"}, "09:28"),
        (ZONES, {"time": "Mon Jan 5 03:28:00 CST 2026"}, "09:28"),
        (ZONES, {"time": "Mon, 05 Jan 2026 17:28:00 +0800 (CST)"}, "09:28"),
        (ZONES + PARTS, {"a": "2026-01-05", "b": "10:28", "c": "bst"}, "09:28"),
        ('[input]\ntime_unit = "1d"', {"time": 20_458.5}, "12:00"),
        ('[input]\ntime_unit = "1d"', {"time": "20458"}, "00:00"),
        ('[input]\ntime_unit = "1d"', {"time": "2026-01-05T09:28Z"}, "09:28"),
    ],
)
def test_a_time_is_read(config, fields, expected):
    batch = decoded(config, [fields | {"x": 1}])
    assert batch.own_times[0] == datetime.fromisoformat(f"2026-01-05T{expected}Z").timestamp()
    assert len(batch.features.numbers.keys) + len(batch.features.categories.keys) == 1


@pytest.mark.parametrize(
    ("config", "time", "detail"),
    [
        ("", "Mon, 05 Jan 2026 10:28:00 BST", 'input.time_zones = { "BST" = "+01:00" }'),
        (ZONES, "2026-01-05 10:28 IST", "'IST' is ambiguous"),
        ("", "2026-01-05 10:28 Europe/Atlantis", "'Europe/Atlantis' is ambiguous or unknown"),
        ("", [2026, 13, 5], "not a time"),
        ("", [5, 1, 26], "not a time"),
        ("", [10**30, 1, 1], "not a time"),
        ('[input]\ntime_unit = "1d"', 1e300, "too large"),
    ],
)
def test_a_time_that_cannot_be_read_says_why(config, time, detail):
    [letter] = decoded(config, [{"time": time, "x": 1}]).faults
    assert letter.reason == "bad_time"
    assert detail in letter.detail


@pytest.mark.parametrize("setting", ['time_zones.BST = "London"', 'time_unit = "0s"'])
def test_a_bad_time_setting_is_refused(setting):
    with pytest.raises(ConfigError, match=re.escape(f"input.{setting.split()[0]}")):
        parse_config(f"[input]\n{setting}")


def test_a_files_dates_are_made_out_and_then_joined(tmp_path):
    rows = [{"a": f"{day:02}/01/2026", "b": "01:28:00", "c": "PST", "x": 1} for day in (5, 25)]
    [first, _] = replayed(tmp_path, PARTS + FLAT_COSTS, rows, "paypal.csv")["predictions"]
    assert first["time"] == datetime.fromisoformat("2026-01-05T09:28Z").timestamp()


def test_a_delay_that_is_longer_than_the_file_draws_a_warning(tmp_path):
    rows = [event | {"time": hour} for hour, event in enumerate(payments(30))]
    config = PAYMENT_COSTS + '[labels]\ndelay = "2h"\n'
    [warning] = replayed(tmp_path, config, rows)["warnings"]
    assert "labels.delay (2h) is longer than the file" in warning
    assert "input.time_unit" in warning
    assert replayed(tmp_path, config + '[input]\ntime_unit = "1h"', rows)["warnings"] == []


def test_every_other_class_is_negative():
    positives = ["acq", " ACQ", ["earn", "acq"], "earn,acq", "['earn', 'acq']"]
    negatives = ["earn", "acquisitions", ["earn"], [], "earn|grain", 1, "y"]
    batch = decoded(TOPICS, [{"x": 1, "label": label} for label in [*positives, *negatives, None, ""]])
    assert batch.labels.tolist() == [1] * len(positives) + [0] * len(negatives) + [-1, -1]


def test_without_the_star_a_list_needs_known_words():
    config = '[event]\npositive = ["acq"]\nnegative = ["earn"]'
    batch = decoded(
        config, [{"id": 1, "label": label} for label in (["oil", "acq"], ["earn"], ["oil"], [{}])]
    )
    assert kinds(batch) == ["label 1", "label 0", "bad_label", "bad_label"]


def test_under_the_star_a_sources_1_and_a_baselines_yes_keep_their_meaning():
    config = (
        TOPICS + '[baselines]\nold = "old"\n[labels]\nsilence = "drop"\nsources = [{topic = "t", value = 1}]'
    )
    report = in_kafka({"id": 1}, labels=parse_config(config).labels.sources[0])
    batch = decoded(config, [{"x": 1, "old": True}, report])
    assert (batch.baselines[0, 0], batch.labels[1]) == (1, 1)


@pytest.mark.parametrize(
    ("spell", "settings"),
    [
        ("${:,.2f}".format, ""),
        ("({:,.2f})".format, ""),
        ("{:.1f}%".format, ""),
        (lambda amount: f"{amount:_.2f} €".replace(".", ",").replace("_", "."), ""),
        (lambda amount: f"{amount:_.0f}".replace("_", "."), '[input]\ndecimal = ","\n'),
    ],
)
def test_a_written_number_means_the_same_in_json_as_in_csv(tmp_path, spell, settings):
    events = [
        {name: event[name] for name in ("amount", "country", "label")} for event in payments(24, rate=0.4)
    ]
    rows = [event | {"amount": spell(30 * event["amount"])} for event in events]
    config = settings + PAYMENT_COSTS + '[history]\nkeys = ["country"]\nvalues = ["amount"]\n'
    from_csv, from_json = (replayed(tmp_path, config, rows, name) for name in ("a.csv", "a.jsonl"))
    assert from_json["never"] == from_csv["never"] != 0
    assert [p["probability"] for p in from_json["predictions"]] == [
        p["probability"] for p in from_csv["predictions"]
    ]


@pytest.mark.parametrize(
    ("text", "numbers", "categories"),
    [("36 months", [36], 1), ("192.168.100.200", [], 1), ("1,234", [], 1), ("USD 5", [5], 0), ("A5", [], 1)],
)
def test_what_may_be_no_number_stays_a_category(text, numbers, categories):
    found = decoded("", [{"x": text}]).features
    assert (found.numbers.values.tolist(), len(found.categories.keys)) == (numbers, categories)


@pytest.mark.parametrize(("amount", "hint"), [("1,234", "input.decimal"), ("Tdk=", "decimal(amount, 2)")])
def test_a_cost_that_could_be_read_says_how(amount, hint):
    assert hint in decoded(PAYMENT_COSTS, [{"amount": amount}]).faults[0].detail
