"""A column's type in a data frame says what its values are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamcost import Stream
from tests.support.records import FLAT_COSTS

COSTS = {"costs": {"false_negative": 6, "false_positive": 1}}
WIDE = {"id": pl.Int128, "x": pl.Int128}
DECLARED = COSTS | {"event": {"categories": ["branch"]}}
BRANCHES = np.random.default_rng(0).integers(100, 106, 80)
FRAME = pd.DataFrame({"id": range(80), "branch": BRANCHES, "label": BRANCHES % 2})


def probabilities(settings, records):
    with Stream(settings) as stream:
        return [prediction["probability"] for prediction in stream.process(records) + stream.score(records)]


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_a_categorical_of_numbers_is_a_category_and_an_id_or_a_label_stays_no_feature(form):
    typed = probabilities(COSTS, form(FRAME.astype("category")))
    assert typed == probabilities(DECLARED, FRAME) != probabilities(COSTS, FRAME)


def test_so_it_is_in_parquet(tmp_path, command):
    def replayed(settings, frame):
        (tmp_path / "c.toml").write_text(settings + FLAT_COSTS)
        frame.to_parquet(tmp_path / "a.parquet")
        command("replay", tmp_path / "c.toml", tmp_path / "a.parquet", "--predictions", tmp_path / "p.jsonl")
        return pd.read_json(tmp_path / "p.jsonl", lines=True)["probability"].tolist()

    declared = replayed('event.categories = ["branch"]', FRAME)
    assert replayed("", FRAME.astype({"branch": "category"})) == declared != replayed("", FRAME)


def test_an_int128_is_a_number():
    frame = pl.DataFrame(FRAME.to_dict("list"))
    assert probabilities(COSTS, frame.cast(pl.Int128)) == probabilities(COSTS, frame)
    with Stream(COSTS) as stream:
        [prediction] = stream.process(pl.DataFrame({"id": [2**100], "x": [2**90]}, schema_overrides=WIDE))
    assert prediction["id"] == 2**100
