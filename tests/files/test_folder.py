"""Folders of part files, as Spark and Hive write them."""

import pytest

from streamcost.config import parse_config
from streamcost.errors import InputError
from streamcost.events.parse import parse
from streamcost.files import open_records
from tests.support.exports import save
from tests.support.streams import PAYMENT_COSTS, payments

CONFIG = parse_config("")
EVENTS = payments(120)


def records(folder):
    with open_records(folder, CONFIG) as file:
        found = {r.position: parse(r.value, CONFIG.limits) for batch in file.batches() for r in batch}
        assert file.progress == 1
    return found


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_parts_are_read_in_order_with_the_fields_of_their_folders(tmp_path, suffix):
    names = [
        "month=2/shop=a%2Fb/part-9",
        "month=2/shop=a%2Fb/part-10",
        "month=10/shop=__HIVE_DEFAULT_PARTITION__/0",
    ]
    for number, name in enumerate([*names, "_temporary/part-0", "month=2/.part-9"]):
        save(tmp_path / "table" / f"{name}.{suffix}", [{"x": number}])
    (tmp_path / "table/_SUCCESS").write_text("{}")
    (tmp_path / "table/month=2_$folder$").touch()
    assert records(tmp_path / "table") == {
        "table@0": {"x": 0, "month": "2", "shop": "a/b"},
        "table@1": {"x": 1, "month": "2", "shop": "a/b"},
        "table@2": {"x": 2, "month": "10", "shop": None},
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["_SUCCESS"], "no part files"),
        (["a.csv", "b.jsonl"], "several kinds"),
        (["part-0.parquet", "_delta_log/0.json"], "Delta"),
        (["data/0.parquet", "metadata/v1.metadata.json"], "Iceberg"),
    ],
)
def test_what_is_no_folder_of_parts_gets_a_message(tmp_path, names, message):
    for name in names:
        save(tmp_path / name, [{"x": 1}])
    with pytest.raises(InputError, match=message):
        records(tmp_path)


def test_a_damaged_part_is_named(tmp_path):
    save(tmp_path / "table/part-0.parquet", [{"x": 1}])
    (tmp_path / "table/part-1.parquet").write_bytes(b"PAR1\0")
    with pytest.raises(InputError, match=r"table/part-1\.parquet: cannot be read"):
        records(tmp_path / "table")


def test_a_folder_replays_as_one_file_and_may_grow(replay, tmp_path):
    _, expected = replay(PAYMENT_COSTS, save(tmp_path / "whole.parquet", EVENTS))
    for number in (0, 1):
        save(tmp_path / f"table/part-{number}.parquet", EVENTS[40 * number :][:40])
    summary, predictions = replay(PAYMENT_COSTS, "table", "--state", "state")
    assert (predictions, "oldest first" in str(summary["notes"])) == (expected[:80], False)
    save(tmp_path / "table/part-2.parquet", EVENTS[80:])
    _, predictions = replay(PAYMENT_COSTS, "table", "--state", "state")
    assert [row["id"] for row in predictions] == [row["id"] for row in expected[80:]]


def test_parts_that_overlap_in_time_are_merged_and_learned_once(replay, tmp_path):
    for shop in (0, 1):
        save(tmp_path / f"table/shop={shop}/part-0.parquet", EVENTS[shop::2])
    summary, predictions = replay(PAYMENT_COSTS, "table", "--state", "state")
    assert [row["id"] for row in predictions] == [event["id"] for event in EVENTS]
    assert "overlap in time" in str(summary["notes"])
    assert replay(PAYMENT_COSTS, "table", "--state", "state")[1] == []


def test_a_folder_of_labels_takes_the_source_of_its_name(replay, tmp_path):
    sources = '[labels]\nsilence = "drop"\n'
    sources += 'sources = [{topic = "other"}, {topic = "disputes", id = "payment", value = 1}]'
    save(tmp_path / "disputes/part-0.csv", [{"payment": event["id"]} for event in EVENTS[:7]])
    events = save(tmp_path / "events.csv", [event | {"label": None} for event in EVENTS])
    summary, _ = replay(PAYMENT_COSTS + sources, events, "--labels", "disputes")
    assert (summary["lessons"], summary["dead_letters"]) == (7, {})


def test_no_output_is_written_into_the_folder(command, tmp_path):
    part = save(tmp_path / "table/part-0.jsonl", EVENTS)
    (tmp_path / "stream.toml").write_text(PAYMENT_COSTS)
    status, _, errors = command("replay", "stream.toml", "table", "--predictions", part)
    assert (bool(status), "would overwrite" in errors) == (True, True)
