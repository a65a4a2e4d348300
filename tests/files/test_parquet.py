import datetime
import decimal
import gzip
import io
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcost.errors import InputError
from streamcost.events.times import read_time

NOON = datetime.datetime(2026, 1, 5, 12, tzinfo=datetime.UTC)


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([2**62, None]), [2**62, None]),
        (pa.array([1.5, math.nan, math.inf], pa.float32()), [1.5, None, None]),
        (pa.array([True, None]), [True, None]),
        (pa.array([decimal.Decimal("12.50"), None]), [12.5, None]),
        (pa.array(["FR", None]).dictionary_encode(), ["FR", None]),
        (pa.array([b"FR", b"\xff\x00"]), ["FR", "ff00"]),
        (pa.array([datetime.timedelta(minutes=1), None]), [60, None]),
        (pa.array([["a", "b"], None]), [["a", "b"], None]),
        (pa.array([{"since": NOON.date()}]), [{"since": "2026-01-05"}]),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), [{"a": 1}]),
        (pa.nulls(1), [None]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_every_type_becomes_a_plain_value(read, column, expected):
    assert [row["x"] for row in read(parquet(x=column))[0]] == expected


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ns", "Asia/Kolkata")], ids=str)
def test_a_timestamp_keeps_its_instant(read, kind):
    (row,), _ = read(parquet(time=pa.array([NOON], kind)))
    assert read_time(row["time"], None) == NOON.timestamp()


def test_the_index_of_pandas_is_no_field(read):
    assert read(gzip.compress(parquet(x=[1], __index_level_0__=[7])))[0] == [{"x": 1}]


def test_a_damaged_file_gets_a_message(read):
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read(parquet(x=[1, 2])[:-20])


@pytest.mark.parametrize("kind", [pa.decimal128(38, 9), pa.decimal128(38, 0), pa.decimal256(76, 38)], ids=str)
def test_a_long_id_in_a_decimal_column_stays_exact(read, kind):
    ids = [2**53 + 1, 202601050000000001, 10**25 + 1]
    assert [row["id"] for row in read(parquet(id=pa.array(map(decimal.Decimal, ids), kind)))[0]] == ids


def test_int96_holds_any_year_and_keeps_its_nine_decimals(read):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1), NOON.replace(tzinfo=None), None]
    table = pa.table({"time": times, "valid": [{"to": times[0]}] * 4})
    pq.write_table(table, buffer := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    rows, _ = read(buffer.getvalue())
    assert [row["time"] for row in rows] == [time and f"{time}.000000000" for time in times]
    assert rows[0]["valid"] == {"to": "9999-12-31T00:00:00"}
