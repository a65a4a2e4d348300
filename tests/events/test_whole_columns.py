"""A column that is read in bulk means what its values mean one by one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcost.config import parse_config
from streamcost.events.decoder import Decoder
from streamcost.events.scalars import are_spelled_out, spelled_out
from tests.support.records import FLAT_COSTS, decoded, in_kafka

CONFIG = '[history]\nkeys = ["x"]\nvalues = ["x"]\n'
ODD_VALUES = [
    5,
    5.0,
    None,
    True,
    "c7 ",
    "c7\nc8",
    "c\ud8007",
    "null",
    "36 months",
    "2026-01-05",
    ["c1", "c2"],
]


def meaning(batch, row):
    features = [bag.pack()[row] for bag in batch.features]
    return features, batch.key_hashes[row].tolist(), batch.history_values[row].tobytes()


@pytest.mark.parametrize("usual", [lambda n: n + 0.5, lambda n: f"c{n % 7}"])
@pytest.mark.parametrize("odd", ODD_VALUES, ids=ascii)
def test_one_odd_value_changes_nothing_for_itself_or_the_others(usual, odd):
    events = [{"id": n, "time": n, "x": odd if n == 500 else usual(n)} for n in range(600)]
    decoder = Decoder(parse_config(CONFIG + FLAT_COSTS))
    polls = [decoder.decode(list(map(in_kafka, events[n : n + 200]))) for n in (0, 200, 400)]
    for number in (0, 300, 499, 500, 501):
        batch, row, alone = polls[number // 200], number % 200, decoded(CONFIG, [events[number]])
        assert meaning(batch, row) == meaning(alone, 0)
        assert repr(batch.field(row, "x")) == repr(alone.field(0, "x"))


@settings(derandomize=True)
@given(st.lists(st.text("c7_- \nNA/é", max_size=3), max_size=2))
def test_ids_that_pass_the_quick_test_are_spelled_as_they_are(values):
    assert not are_spelled_out(values) or all(value and spelled_out(value) == value for value in values)
