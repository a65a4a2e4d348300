"""A code is one value, whether it is written as an integer or as a float."""

import json

import pytest

from streamcost import Stream
from tests.support.records import FLAT_COSTS, decoded, replayed

SPELLINGS = [4800, 4800.0, "4800", "4800.0", " 4800.000000", "4800,0", "4.8e+03"]


def test_it_is_one_id_one_key_and_one_category():
    config = '[event]\ncategories = ["branch"]\n[history]\nkeys = ["account"]'
    batch = decoded(config, [{"id": code, "branch": code, "account": code} for code in SPELLINGS])
    assert set(batch.keys) == {"4800"}
    assert len(set(batch.key_hashes[:, 0])) == len(set(batch.features.categories.values)) == 1


@pytest.mark.parametrize("pair", [("1.10", "1.1"), ("12.000", "12"), ("07.0", "7"), ("1e3", "1000")])
def test_codes_that_only_look_alike_stay_apart(pair):
    assert decoded("", [{"id": code, "x": 1} for code in pair]).keys.tolist() == list(pair)


@pytest.mark.parametrize("listed", ["4800", "4800.0"])
def test_lists_tables_and_comparisons_find_it(listed):
    config = f"""
        [costs]
        false_negative = "fee[branch]"
        false_positive = '(branch in lists.risky) + (branch in ["{listed}"]) + (branch == "{listed}")'
        tables.fee = {{ "{listed}" = 9 }}
        [lists]
        risky = ["{listed}"]
    """
    costs = decoded(config, [{"branch": code} for code in SPELLINGS]).costs
    assert (set(costs[:, 0, 1]), set(costs[:, 1, 0])) == ({9}, {3})


def test_a_file_of_labels_with_floats_meets_its_events(tmp_path):
    events, labels = [{"id": n, "x": n} for n in range(3)], [{"id": 1.0, "label": 1.0}]
    assert replayed(tmp_path, '[labels]\nsilence = "drop"' + FLAT_COSTS, events, late=labels)["never"] == 6


@pytest.mark.parametrize(("stored", "asked"), [("17.0", "17"), ("17", "17.0")])
def test_explain_and_forget_find_it(tmp_path, command, stored, asked):
    config, state = tmp_path / "stream.toml", ("--state", tmp_path / "state")
    config.write_text('[event]\ncategories = ["shop"]' + FLAT_COSTS)
    with Stream(config, state[1], backtest=False) as stream:
        stream.process([{"id": stored, "shop": "a"}, {"id": "other", "shop": stored}])
    assert json.loads(command("explain", config, asked, *state, "--json"))["action"] == "pass"
    command("forget", config, f"id={asked}", f"shop={asked}", *state, "--yes")
    for event in (stored, "other"):
        assert "no event with that id" in command("explain", config, event, *state, status=1)
