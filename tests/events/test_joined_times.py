"""A time that is spread over several fields."""

import json
from datetime import datetime

import pytest

from tests.support.records import FLAT_COSTS, decoded, kinds, replayed


def config_for(fields, time_format=None):
    stated = f'time_format = "{time_format}"' if time_format else ""
    return f"[event]\ntime = {json.dumps(list(fields))}\n{stated}{FLAT_COSTS}"


def seconds(clock):
    return datetime.fromisoformat(f"2026-03-01T{clock}Z").timestamp()


@pytest.mark.parametrize(
    ("fields", "time_format", "clock"),
    [
        ({"Year": 2026, "Month": 3, "Day": 1, "Time": "09:28"}, None, "09:28"),
        ({"jahr": "2026", "monat": "03", "tag": "1", "zeit": "9:28:07 PM"}, None, "21:28:07"),
        ({"y": 2026.0, "m": "March", "d": 1, "h": 9, "min": 5, "s": 7}, None, "09:05:07"),
        ({"y": 2026, "m": 3, "d": 1, "h": 9, "half": "pm", "zone": "CET"}, None, "20:00"),
        ({"y": 2026, "m": 3, "d": 1, "h": None, "min": 5}, None, "00:00"),
        ({"y": 2026, "m": 3}, None, "00:00"),
        ({"Month": 3, "DayOfMonth": 1, "Year": 2026, "Hour": 0}, None, "00:00"),
        ({"d": 1, "m": 3, "y": 26, "h": 9}, "%d/%m/%y", "09:00"),
        ({"y": 2026, "m": 3, "d": 1, "dep": 115}, "%Y %m %d %H%M", "01:15"),
        ({"date": 20260301, "clock": 928}, "%Y%m%d %H%M%S", "00:09:28"),
        ({"date": 20260301, "clock": "09:28"}, None, "09:28"),
        ({"date": "01/03/2026", "hour": 9, "minute": 28}, "%d/%m/%Y", "09:28"),
        ({"date": "2026-03-01 00:00:00.000", "clock": "1899-12-30 09:28:00"}, None, "09:28"),
    ],
)
def test_the_parts_give_one_time_and_are_no_features(fields, time_format, clock):
    batch = decoded(config_for(fields, time_format), [fields | {"x": 1}])
    assert batch.own_times.tolist() == [seconds(clock)]
    assert len(batch.features.numbers.keys) + len(batch.features.categories.keys) == 1


@pytest.mark.parametrize("parts", [(2026, None, 5, 9), (2026, 2, 30, 9), (2026, 3, 1, 928), (1, 3, 2026, 9)])
def test_a_gap_an_impossible_day_or_an_open_order_is_a_dead_letter(parts):
    fields = dict(zip("abcd", parts, strict=True))
    assert kinds(decoded(config_for(fields), [fields | {"x": 1}])) == ["bad_time"]


def test_a_csv_file_with_four_columns_is_replayed(tmp_path):
    clocks = ["09:28", "15:22"]
    rows = [{"Year": 2026, "Month": 3, "Day": 1, "Time": clock, "x": 1} for clock in clocks]
    predictions = replayed(tmp_path, config_for(list(rows[0])[:4]), rows, "cards.csv")["predictions"]
    assert [prediction["time"] for prediction in predictions] == list(map(seconds, clocks))
